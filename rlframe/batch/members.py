"""A group of members, whichever way it is stepped."""

import contextlib
import copy
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeAlias

import numpy as np

from rlframe.batch import held_generators
from rlframe.core import trees
from rlframe.core.aliases import AnyEnv
from rlframe.core.checks import FLOAT64, MAX_ACTION, Array, all_true, any_true, shaped_array
from rlframe.core.randomness import derive_rng
from rlframe.core.trees import Info, Tree
from rlframe.engine.assembly import Member as Member
from rlframe.env import clock, paths, policies
from rlframe.env.base import TRUNCATED, Step
from rlframe.env.protocols import Path, Policy, Summarize
from rlframe.serializable import Serializable
from rlframe.spaces import Box, Space

Called: TypeAlias = tuple[Any, bool]
"""What a member's method has returned, and whether it has stepped or reset the member, or set its state."""

Keywords: TypeAlias = dict[str, list[Any]]
"""The keywords of a `reset`, each with a value for every member that takes part."""


class Members(Serializable):
    """The members of a batch from number `first` on. `ids` are sorted, and count from 0 in the group.

    Lists and results have an entry for each of `ids`. A method that has no docstring is that of `EnvBatcher`.
    """

    first: int

    @classmethod
    def of(cls, first: int, members: Iterable[Member], n: int) -> Self:
        """The group of these `n` members."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def step(self, ids: Array, actions: Tree) -> Step:
        """Step the members, with no regard to time limits or restarts."""
        raise NotImplementedError

    def reset(self, ids: Array, keywords: Keywords) -> Tree:
        raise NotImplementedError

    def check_reset(self, ids: Array, keywords: Keywords) -> None:
        """Raise, and change nothing, if `reset` is known to refuse these `keywords`."""

    def reset_infos(self, ids: Array) -> Info:
        raise NotImplementedError

    def latest_infos(self, ids: Array) -> list[Info] | None:
        """Each member's own `info` from its latest `step`, if the group has them apart."""
        return None

    def member(self, index: int) -> Member:
        """Member `index`, for moving it to another group."""
        raise NotImplementedError

    def why_incompatible(self, env: AnyEnv) -> str | None:
        """Why `env` is of another kind than the members, or None."""
        raise NotImplementedError

    def put(self, ids: Array, member: Member) -> None:
        """Make the members `ids` copies of `member`. If it raises, nothing has changed."""
        raise NotImplementedError

    def get_env(self, index: int) -> AnyEnv:
        raise NotImplementedError

    def copy_members(self, sources: Array) -> None:
        raise NotImplementedError

    def call(self, ids: Array, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> list[Called]:
        raise NotImplementedError

    def report_progress(self, env_steps: int) -> None:
        """Call each member's `training_progress`."""
        self.call(np.arange(len(self)), "training_progress", (env_steps,), {})

    def get_attr(self, ids: Array, name: str) -> list[Any]:
        raise NotImplementedError

    def check_attr(self, ids: Array, name: str, is_one_for_all: bool, values: list[Any]) -> None:
        """Raise, and change nothing, if `set_attr` is known to refuse these `values`."""
        raise NotImplementedError

    def set_attr(self, ids: Array, name: str, values: list[Any]) -> None:
        raise NotImplementedError

    def horizons(self) -> list[int | None]:
        """Each member's own `horizon`, or one for all."""
        raise NotImplementedError

    def seed(self, ids: Array, seeds: list[int]) -> None:
        raise NotImplementedError

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        raise NotImplementedError

    def global_streams(self, ids: Array) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        """Gives `enter(index)`, after which this thread's global random state is that of this one of `ids`."""
        raise NotImplementedError

    def use_threads(self, threads: int) -> None:
        """How many threads the group may step on."""

    def close(self) -> None:
        raise NotImplementedError

    def members(self, ids: Array) -> list[Member]:
        """Several of `member`."""
        return [self.member(index) for index in ids.tolist()]

    def put_each(self, placed: list[tuple[Array, Member]]) -> None:
        """Several of `put`."""
        for ids, member in placed:
            self.put(ids, member)

    def __getstate__(self) -> dict[str, Any]:
        held = held_generators.held_by(self)
        return super().__getstate__() | ({"held_generators": held} if held else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        held_generators.rejoin(self, state.get("held_generators", {}))

    def advance(self, ids: Array, actions: Tree, ending: Array | None, restart: bool) -> Step:
        """Step, end the episodes of the rows `ending` if they go on, and with `restart` reset all that are over."""
        step = observations, rewards, dones, info = self.step(ids, actions)
        truncated = info[TRUNCATED].astype(bool) & dones if TRUNCATED in info else np.zeros(len(ids), bool)
        if ending is not None:
            dones, truncated = clock.cut_short(dones, truncated, ending)
            step = Step(observations, rewards, dones, info)
        info[TRUNCATED] = truncated
        if restart:
            info["final_observation"] = final = trees.zeros_like(observations)
            if any_true(dones):
                ended = dones.nonzero()[0]
                trees.put(final, ended, trees.take(observations, ended))
                trees.put(observations, ended, self.reset(ids[ended], {}))
        return step

    def rollout(self, policy: Policy, limit: int | None, space: Space, summarize: Summarize | None) -> list[object]:
        n = len(self)
        active = np.ones(n, bool)
        own_infos: list[list[Info]] = [[] for _ in range(n)]

        def step(actions: Tree, t: int) -> Step:
            ids = active.nonzero()[0]
            ending = np.ones(len(ids), bool) if clock.time_is_up(t, limit) else None
            result = self.advance(ids, active_actions(space, actions, ids, n), ending, False)
            if (infos := self.latest_infos(ids)) is not None:
                for index, info in zip(ids.tolist(), infos, strict=True):
                    own_infos[index].append(paths.without_batch_keys(info))
                result = Step(*result[:3], {TRUNCATED: result.info[TRUNCATED]})
            result = widened(result, ids, n)
            np.logical_not(result.done, out=active)
            return result

        observations = self.reset(np.arange(n), {})
        if hasattr(policy, "for_members"):
            act = policies.batch_actor(policy.for_members(slice(self.first, self.first + n)), n)
        else:
            act = self._actor_per_member(policy, space, active)
        found = map(_with_own_infos, paths.batch_paths(observations, n, act, step), own_infos)
        return list(map(summarize, found) if summarize else found)

    def _actor_per_member(self, policy: Policy, space: Space, active: Array) -> policies.Actor:
        """Each member acts through its own copy of the policy, so that no result depends on how members are grouped."""
        actors = []
        with self.global_streams(np.arange(len(self))) as enter:
            for index in range(len(self)):
                enter(index)
                own = copy.deepcopy(policy)
                owner = getattr(own, "__self__", own)
                for name, value in list(getattr(owner, "__dict__", {}).items()):
                    if isinstance(value, np.random.Generator):
                        vars(owner)[name] = derive_rng(value, purpose=np.random.randint(2**62))
                policies.reset_policy(own)
                actors.append(policies.member_actor(own, getattr(space, "shape", None)))

        def act(observations: Tree) -> tuple[Tree, Info]:
            ids, chosen = active.nonzero()[0], []
            with self.global_streams(ids) as enter:
                for index in ids.tolist():
                    enter(index)
                    chosen.append(actors[index](trees.take(observations, index)))
            actions, infos = zip(*chosen, strict=True)
            return trees.spread((trees.stack(actions), trees.stack_infos(infos)), ids, len(self))

        return act


def _with_own_infos(path: Path, infos: list[Info]) -> Path:
    """`path` with nothing in its `env_infos` that is due to the other members of its group."""
    if infos:
        path["env_infos"] = trees.stack_infos(infos)
    elif "diverged" in path["env_infos"] and not path["env_infos"]["diverged"].any():
        del path["env_infos"]["diverged"]
    return path


def active_actions(space: Space, actions: Tree, ids: Array, n: int) -> Tree:
    """The checked rows `ids` of `actions`, which has `n`. Members that are done may be given anything."""
    if isinstance(space, Box) and space.dtype.kind == "f":
        shape = (n, *space.shape)
        is_ready = type(actions) is np.ndarray and actions.dtype is FLOAT64 and actions.shape == shape
        rows = np.ascontiguousarray(actions if is_ready else shaped_array("actions", actions, shape))
        rows = rows if len(ids) == n else rows[ids]
        if not all_true(allowed := np.abs(rows) < MAX_ACTION):
            bad = ids[~allowed.reshape(len(ids), -1).all(axis=1)]
            raise ValueError(
                f"actions must be finite and smaller than {MAX_ACTION:g} in magnitude, "
                f"but are not for the members {bad.tolist()}"
            )
        # A member gets the precision that it would get alone.
        return rows if is_ready or getattr(actions, "dtype", None) != np.float32 else rows.astype(np.float32)
    if isinstance(actions, list) and not hasattr(space, "shape"):
        actions = trees.stack(actions)
    actions = trees.map_leaves(np.asarray, actions) if not hasattr(space, "shape") else np.asarray(actions)

    def rows_of(leaf: Array) -> Array:
        if leaf.shape[:1] != (n,):
            raise ValueError(f"actions must have a leading axis of {n}, got shape {leaf.shape}")
        return leaf[ids]

    return space.checked("actions", trees.map_leaves(rows_of, actions), (len(ids),))


def widened(step: Step, ids: Array, n: int) -> Step:
    """The `step` of the members `ids` among all `n`. The others are done, and zero."""
    if len(ids) == n:
        step.info["active"] = ~np.zeros(n, bool)  # Twice as fast as np.ones.
        return step
    observations, rewards, goes_on, info = trees.spread((step.observation, step.reward, ~step.done, step.info), ids, n)
    return Step(observations, rewards, ~goes_on, info, active=trees.spread(np.ones(len(ids), bool), ids, n))
