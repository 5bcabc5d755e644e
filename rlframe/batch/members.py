"""A group of members, whichever way it is stepped."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from rlframe.batch import held_generators
from rlframe.batch.streams import Streams, own_streams
from rlframe.core import trees
from rlframe.core.checks import FLOAT64, MAX_ACTION, Array, all_true, any_true, shaped_array
from rlframe.core.randomness import derive_rng
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, paths, policies
from rlframe.env.base import TRUNCATED, Step
from rlframe.env.protocols import Path, Policy, Summarize
from rlframe.serializable import Serializable
from rlframe.spaces import Box, Space


class Member(NamedTuple):
    """All of one member, in the form that any group can take in."""

    env: Any
    seed: int
    stream: Streams  # Its global random state; None until first used.


class Members(Serializable):
    """The members of a batch from number `first` on. `ids` count from 0 in the group; results have their rows."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.seeds: list[int] = []
        self.streams: list[Streams] = []

    @classmethod
    def of(cls, first: int, members: Iterable[Member]) -> Self:
        raise NotImplementedError

    def member(self, index: int) -> Member:
        """Member `index`, for moving it to another group."""
        raise NotImplementedError

    def get_env(self, index: int) -> Any:
        raise NotImplementedError

    def reset(self, ids: Array, arguments: dict[str, list[Any]]) -> Tree:
        """`arguments` has one value per id for each keyword."""
        raise NotImplementedError

    def check_reset(self, ids: Array, arguments: dict[str, list[Any]]) -> None:
        """Raise, and change nothing, if `reset` is known to refuse these arguments."""

    def step(self, ids: Array, actions: Tree) -> Step:
        raise NotImplementedError

    def latest_infos(self) -> list[Info] | None:
        """Each row's own `info` from the latest `step`, if the group has them apart."""
        return None

    def reset_infos(self, ids: Array) -> dict[str, Any]:
        raise NotImplementedError

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        raise NotImplementedError

    def get_attr(self, name: str) -> list[Any]:
        raise NotImplementedError

    def set_attr(self, name: str, values: list[Any]) -> None:
        raise NotImplementedError

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        raise NotImplementedError

    def seed(self, seeds: list[int]) -> None:
        self.seeds, self.streams = list(seeds), [None] * len(seeds)

    def use_threads(self, threads: int) -> None:
        """How many threads the group may step on."""

    def close(self) -> None:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.seeds)

    def __getstate__(self) -> dict[str, Any]:
        held = held_generators.held_by(self)
        return super().__getstate__() | ({"held_generators": held} if held else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        held_generators.rejoin(self, state.get("held_generators", {}))

    def itself(self) -> Self:
        return self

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
            if (infos := self.latest_infos()) is not None:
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
        with own_streams(self.seeds, self.streams) as enter:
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
            with own_streams(self.seeds, self.streams) as enter:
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
