"""EnvBatcher: the public face of a batch, which keeps track of each member's episode."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from rlframe.batch import copies, placement
from rlframe.batch.backends import Backend, LocalBackend
from rlframe.batch.factory import MemberFactory, check_size, member_seeds, seed_among
from rlframe.batch.member_traits import follows_progress, warn_of_idle_horizon
from rlframe.batch.members import Keywords, Members, active_actions, widened
from rlframe.core import trees
from rlframe.core.aliases import AnyEnv, AnySeed, Integer
from rlframe.core.checks import (
    Array,
    MemberIndexError,
    any_true,
    count,
    member_indices,
    members_as_given,
    optional_count,
    row_mask,
    source_indices,
)
from rlframe.core.randomness import resolve_seed
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, policies
from rlframe.env.base import SPACES, TRUNCATED, Env, Step, default
from rlframe.env.protocols import Path, Policy, Summarize
from rlframe.env.proxy import ProxyEnv
from rlframe.env.rows import is_one_for_all, one_each
from rlframe.physics import mjcf
from rlframe.serializable import SaveError
from rlframe.wrappers.time_limit import TimeLimit

T = TypeVar("T")

PARTLY_DONE = "Some members may have moved on and others not: call reset() first, or load a checkpoint."


class EnvBatcher(Env):
    """Many envs of one kind, stepped together. Each of them is called a member.

    Observations, actions, rewards and the values in `info` have one row for each member, but the batch's spaces are
    those of one member. Call `reset` before the first `step`.

    Args:
        env_class: A class, or any function that returns an env. Each member is made by `env_class(*env_args,
            **env_kwargs)`.
        env_args: Positional arguments for `env_class`.
        env_kwargs: Keyword arguments for `env_class`. Each member gets its own copy of the envs, containers and arrays
            among the arguments. Any other object, such as a network, is shared with members in this process, and copied
            to workers.
        n: The number of members, at most a million.
        seed: Fixes each member's `rng`, its own state behind the global `np.random` and `random`, and what its
            constructor draws. Without it, a `seed` among the env's arguments serves, or else one is drawn from the
            global `np.random`.
        auto_reset: If true, a member restarts in the step that ends its episode, and its last observation is in
            `info["final_observation"]`. If false, a finished member stays done, with zero observations and rewards,
            until `reset` or `restart`.
        max_path_length: The number of steps at which `step` ends a member's episode, as a truncation. None and
            `math.inf` mean no such limit, but None warns if your class has a `horizon`.
        backend: Where the members run. `"native"` steps them on MuJoCo's threads, and needs a class that declares
            `batched`. `"serial"` steps them in a loop, `"process"` in worker processes, and `"ray"` on Ray actors.
            `"auto"` takes `"native"` if a trial shows it to be exact, or else `"process"` if the env is slow enough to
            gain from it and its arguments are plain data, or else `"serial"`.
        workers: The number of threads, processes or actors. By default there is one for each core that can be used, but
            at most one for each member.

    Attributes:
        n: The number of members. `nenvs` is the same.
        auto_reset: As given. It may be changed.
        max_path_length: As given. It may be changed, and `report_progress` may change it.

    Results do not depend on `backend` or `workers`, unless members draw from a source that cannot be split among them,
    such as PyTorch's global generator, or use objects that a worker only has a copy of.
    """

    state_version = 2
    _moves_own_clock = True
    _transient = ("_placed", "_local", "_everyone", "_unfinished")
    _followed_horizon: int | None = None  # A `max_path_length` of this value stands for the members' own horizon.
    _placed = False  # False after a load: the members are in this process, until they are first used.
    _local: Members | None = None  # The group, if there is one alone and it is in this process.
    _everyone: Array  # All members' numbers.
    _unfinished: str | None = None  # Why some members may have moved on and others not.
    _member_names: frozenset[str] = frozenset()
    _members_follow_progress = False

    def __init__(
        self,
        env_class: Callable[..., object],
        env_args: tuple[object, ...] | list[Any] = (),
        env_kwargs: Mapping[str, object] | None = None,
        n: int = 1,
        *,
        seed: Integer | None = None,
        auto_reset: bool = False,
        max_path_length: float | None = None,
        backend: str = "auto",
        workers: int | None = None,
    ) -> None:
        if not callable(env_class):
            raise TypeError(f"env_class must be a class or function that makes an env, got {env_class!r}")
        if not isinstance(env_args, tuple | list):
            raise TypeError(f"env_args must be a tuple of arguments, got {env_args!r}")
        self.n = self.nenvs = count("n", n)
        check_size(self.n)
        self.auto_reset = bool(auto_reset)
        self.max_path_length = optional_count("max_path_length", max_path_length)
        self._workers = placement.checked(backend, workers)
        args, kwargs = tuple(env_args), dict(env_kwargs or {})
        seed = resolve_seed(seed_among(env_class, args, kwargs) if seed is None else seed)
        super().__init__(seed)
        factory = MemberFactory(env_class, args, kwargs, member_seeds(seed, self.n))
        with mjcf.reading_once():
            first = factory.member(0)
            check_size(self.n if backend != "ray" else 1, first.env)
            self._describe(first.env)
            self._followed_horizon = self._member_horizon
            if max_path_length is None:
                warn_of_idle_horizon(first.env)
            self._use(*placement.launch(factory, first, backend, self._workers))
        self._dones = np.ones(self.n, bool)
        self._rlframe_clock = clock.Clock(self.n)
        self._ending: Array | None = None
        self._zero_observation: Tree = None  # One row. None while the batch needs a reset.

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        state[clock.ATTRIBUTE] = clock.Clock(state["n"])
        state[clock.ATTRIBUTE].set(state.pop("_steps"))

    def _describe(self, member: Any) -> None:
        for name in SPACES:
            space = copy.deepcopy(getattr(member, name))
            space.rng = self._space_rng
            setattr(self, name, space)
        self._member_horizon = clock.step_limit(member)
        for name in getattr(getattr(member, "unwrapped", member), "shown_by_batch", ()):
            setattr(self, name, getattr(member, name))
        self._members_train = hasattr(member, "set_training_off")
        self._members_follow_progress = follows_progress(member)
        names: set[str] = set()
        while member is not None:
            names.update(name for name in getattr(member, "__dict__", ()) if name[0] != "_")
            member = member.wrapped_env if isinstance(member, ProxyEnv) else None
        self._member_names = frozenset(names)

    def _use(self, name: str, backend: Backend) -> None:
        self._backend_name, self._backend = name, backend
        self._local = backend.groups()[0] if isinstance(backend, LocalBackend) and len(backend.bounds) == 2 else None
        self._everyone, self._placed = np.arange(self.n), True

    @property
    def backend(self) -> str:
        """The name of the backend in use: `"native"`, `"serial"`, `"process"` or `"ray"`."""
        return self._backend_name

    @property
    def dones(self) -> Array:
        """A boolean for each member: whether it is finished and waits for `reset` or `restart`.

        All are true before the first reset and after a rollout. With `auto_reset`, a step leaves no member waiting.
        """
        return self._dones.copy()

    @default
    def horizon(self) -> int | None:
        """The lesser of `max_path_length` and the members' own horizon, or None if there is neither."""
        return min(filter(None, (self.max_path_length, self._member_horizon)), default=None)

    def set_backend(self, backend: str, workers: int | None = None) -> None:
        """Move the members, as they are, to another backend or number of workers. This also works after a load.

        Args:
            backend: `"auto"`, `"native"`, `"serial"`, `"process"` or `"ray"`.
            workers: The number of threads, processes or actors. None means one for each core that can be used.
        """
        workers = placement.checked(backend, workers)
        old = self._backend
        self._use(*placement.move(old.groups(), backend, workers, self._backend_name))
        self._workers = workers
        old.release()

    def seed(self, seed: AnySeed | Sequence[Integer | None] | Array | None = None) -> None:
        """Restart the members' random streams.

        Args:
            seed: One number, from which all members' seeds are derived, or a list with a seed for each member. None in
                that list leaves a member's stream as it is. With no seed at all, one is drawn from the global
                `np.random`.
        """
        if not isinstance(seed, list | tuple | range) and np.ndim(seed) != 1:  # type: ignore[arg-type]
            seed = resolve_seed(seed)
            super().seed(seed)
            self._run_with_values("seed", np.arange(self.n), member_seeds(seed, self.n))
            return
        seeds = {
            index: resolve_seed(own) for index, own in enumerate(_one_each("seed", seed, self.n)) if own is not None
        }
        if len(seeds) == self.n:
            super().seed(member_seeds(seeds[0], 1)[0])  # So that the batch's own stream is not member 0's.
        self._run_with_values("seed", np.array(list(seeds), int), list(seeds.values()))

    def reset(self, **kwargs: object) -> Tree:
        """Start a new episode in all members.

        Args:
            **kwargs: Keywords for the members' own `reset`, each with one value per member. A single number, string or
                dict goes to all. The restarts of `auto_reset` pass no keywords.

        Returns:
            The first observations, with one row for each member.
        """
        ids = np.arange(self.n)
        arguments = self._checked_keywords(ids, kwargs)
        with self._unusable_on_error("reset"):
            observations = trees.concatenate(self._run_with_keywords("reset", ids, arguments))
            self._zero_observation = trees.zeros_like(trees.take(observations, slice(1)))
            self._dones, self._ending = np.zeros(self.n, bool), None
            self._rlframe_clock.set(0)
        return observations

    def restart(self, mask: ArrayLike, **kwargs: object) -> Tree:
        """Start a new episode in some members, finished or not. The others go on.

        Args:
            mask: A boolean for each member, true for those that restart.
            **kwargs: Keywords as for `reset`, each with one value per member of the whole batch.

        Returns:
            Observations with one row for each member. The rows of those that go on are zero.
        """
        ids = row_mask("mask", mask, self.n).nonzero()[0]
        self._require_reset()
        arguments = self._checked_keywords(ids, kwargs)
        with self._unusable_on_error("restart"):
            parts = self._run_with_keywords("reset", ids, arguments)
            self._dones[ids] = False
            self._rlframe_clock.set(0, ids)
            if self._ending is not None:
                self._ending[ids] = False
        first = trees.concatenate(parts) if parts else trees.take(self._zero_observation, slice(0))
        return trees.spread(first, ids, self.n)

    def step(self, actions: Tree) -> Step:
        """Apply one action to each member that is not finished.

        Args:
            actions: One row for each member. They must be finite, and below 1e100 in magnitude. The rows of finished
                members are not used.

        Returns:
            `(observations, rewards, dones, info)`, each with one row for every member. `info` is a dict of arrays, with
            zero where a member lacks a key. `info["active"]` marks the members that stepped, and
            `info["TimeLimit.truncated"]` those that a time limit ended. With `auto_reset`, `info["final_observation"]`
            has the last observations of those that have restarted.

        Raises:
            MemberError: If a member raises. The batch then refuses to step and to be saved until `reset`.
            RuntimeError: If the batch needs a `reset` first.
        """
        # Every microsecond here shows beside native physics: hence `own`, and no `_unusable_on_error`.
        own, local, n = vars(self), self._local, self.n
        if local is None or self._unfinished or self._zero_observation is None:
            self._require_reset()
            self._running()
        ids = (~self._dones).nonzero()[0] if any_true(self._dones) else self._everyone
        actions = active_actions(self.action_space, actions, ids, n)
        steps, ending = self._rlframe_clock.ages + 1, self._ending
        if self.max_path_length is not None and any_true(late := clock.time_is_up(steps, self.max_path_length)):
            ending = late if ending is None else late | ending
        if ending is not None:
            ending = ending[ids]
        own["_unfinished"] = "its step has not returned"
        try:
            if local is not None and len(ids):
                result = widened(local.advance(ids, actions, ending, self.auto_reset), ids, n)
            else:
                result = widened(self._advance(ids, actions, ending), ids, n)
        except BaseException as error:
            own["_unfinished"] = _stopped_by("step", error)
            raise
        if any_true(dones := result.done):
            steps[dones] = 0
            if not self.auto_reset:
                own["_dones"] = dones.copy()
        self._rlframe_clock.set(steps)
        own["_ending"], own["_unfinished"] = None, None
        return result

    def _advance(self, ids: Array, actions: Tree, ending: Array | None) -> Step:
        if not len(ids):
            nothing = np.zeros(0, bool)
            return Step(trees.take(self._zero_observation, slice(0)), np.zeros(0), nothing, {TRUNCATED: nothing})

        def share(own: Array, rows: slice) -> tuple[object, ...]:
            return own, trees.take(actions, rows), None if ending is None else ending[rows], self.auto_reset

        steps = self._run_on_rows("advance", ids, share)
        if len(steps) == 1:
            return steps[0]
        observations, rewards, dones = trees.concatenate([step[:3] for step in steps])
        return Step(observations, rewards, dones, self._joined_infos(ids, steps))

    def _joined_infos(self, ids: Array, steps: list[Step]) -> Info:
        """The `info` that one group of all these members would have given."""
        added = [key for key in (TRUNCATED, "final_observation") if key == TRUNCATED or self.auto_reset]
        ours = trees.concatenate([{key: step.info.pop(key) for key in added} for step in steps])
        infos, sizes = [step.info for step in steps], [len(step.done) for step in steps]
        if trees.infos_agree(infos):
            return trees.concatenate_infos(infos, sizes) | ours
        rows: list[Info] = []
        latest = self._run_on_rows("latest_infos", ids, lambda own, _: (own,))
        for info, size, apart in zip(infos, sizes, latest, strict=True):
            rows += apart or [trees.take(info, row) for row in range(size)]
        return trees.stack_infos(rows) | ours

    def truncate(self, mask: ArrayLike, *, after_next_step: bool = False) -> Tree | None:
        """End the episodes of some members.

        Args:
            mask: A boolean for each member, true for those whose episodes end.
            after_next_step: If true, they end with the next `step`, which reports it as it would a time limit. If
                false, they end now.

        Returns:
            None, unless `auto_reset` is on and the episodes end now. Then those members restart, and the result is
            their first observations, with zeros in the other rows.
        """
        mask = row_mask("mask", mask, self.n)
        self._require_reset()
        if after_next_step:
            self._ending = mask.copy() if self._ending is None else mask | self._ending
            return None
        if self.auto_reset:
            return self.restart(mask)
        self._rlframe_clock.ages[mask] = 0
        self._dones |= mask
        return None

    @overload
    def rollout(
        self, policy: Policy, max_path_length: float | None = None, *, summarize: None = None
    ) -> list[Path]: ...
    @overload
    def rollout(
        self, policy: Policy, max_path_length: float | None = None, *, summarize: Callable[[Path], T] | None = None
    ) -> list[T]: ...
    def rollout(
        self, policy: Policy, max_path_length: float | None = None, *, summarize: Summarize | None = None
    ) -> list[Any]:
        """Run one new episode of each member, where the members live. Afterwards the batch needs a `reset` to step.

        Args:
            policy: An object with `get_actions` or `get_action`, or a function from observations to actions. Each
                member acts through its own copy, which sees one row. If the policy defines `for_members(slice)`, the
                policy that this returns is called with all those members' rows at once, which is faster.
            max_path_length: The most steps in an episode. The batch's `horizon` applies too.
            summarize: A function of one `Path`. It runs where the member lives, so that only its result travels back.

        Returns:
            A list with each member's `Path`, or with what `summarize` made of it.
        """
        policies.check_policy(policy)
        limit = clock.step_limit(self, max_path_length)
        with self._unusable_on_error("rollout"), self.one_episode_each():
            parts = self._backend.run_on_all("rollout", policy, limit, self.action_space, summarize)
        return _joined(parts)

    @contextlib.contextmanager
    def one_episode_each(self) -> Iterator[None]:
        """Switch `auto_reset` off for a `with` block. Afterwards the batch needs a `reset`.

        Yields:
            Nothing.
        """
        auto_reset, self.auto_reset = self.auto_reset, False
        try:
            yield
        finally:
            self.auto_reset, self._dones, self._zero_observation = auto_reset, np.ones(self.n, bool), None
            self._rlframe_clock.set(0)

    def reset_infos(self, mask: ArrayLike) -> Info:
        """Collect what some members report about their latest reset.

        Args:
            mask: A boolean for each member, true for those that have just been reset.

        Returns:
            The entries of those members' `reset_info()`, as a dict of arrays with one row for each member. The other
            members' rows are zero.
        """
        ids = row_mask("mask", mask, self.n).nonzero()[0]
        parts = self._run_on_rows("reset_infos", ids, lambda own, _: (own,))
        if len(parts) != 1:
            sizes = np.diff(ids.searchsorted(self._backend.bounds))
            parts = [trees.concatenate_infos(parts, sizes[sizes > 0].tolist())]
        return parts[0] if len(ids) == self.n else trees.spread(parts[0], ids, self.n)

    def member_infos(self, mask: ArrayLike) -> dict[int, Info]:
        """Give the members' own `info` from the latest step of each, as they returned it.

        Args:
            mask: A boolean for each member, true for those that are asked.

        Returns:
            Each member's `info` by its number. Native members have none of their own, and are left out.
        """
        ids = row_mask("mask", mask, self.n).nonzero()[0]
        spans = filter(len, np.split(ids, ids.searchsorted(self._backend.bounds[1:-1])))
        pairs = zip(spans, self._run_on_rows("latest_infos", ids, lambda own, _: (own,)), strict=True)
        return {index: info for span, infos in pairs for index, info in zip(span.tolist(), infos or (), strict=False)}

    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call a method of every member.

        Args:
            name: The method's name, which may be dotted. The outermost of a member's layers that has it is called.
            *args: Positional arguments, which are the same for all members.
            **kwargs: Keyword arguments, which are the same for all members.

        Returns:
            A list with each member's result.
        """
        return self.call_members(None, name, *args, **kwargs)

    def call_members(self, members: ArrayLike | None, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call a method of some members, as `call` does of all.

        Args:
            members: An index, several, or a boolean for each member. None means all.
            name: The method's name.
            *args: Positional arguments, which are the same for those members.
            **kwargs: Keyword arguments, which are the same for those members.

        Returns:
            A list with the result of each of those members, in the order given.
        """
        ids, order = _in_given_order(members, self.n)
        found = _joined(self._run_on_rows("call", ids, lambda own, _: (own, _checked_name(name), args, kwargs)))
        if name == "reset":
            self._rlframe_clock.set(0, ids)
        elif any(has_moved for _, has_moved in found):
            clock.note_move(self)
        return [found[row][0] for row in order]

    def get_attr(self, name: str, members: ArrayLike | None = None) -> list[Any]:
        """Read an attribute of the members, from the outermost of their layers that has it.

        Args:
            name: The attribute's name. It may be dotted, as in `"data.qpos"`.
            members: An index, several, or a boolean for each member. None means all.

        Returns:
            A list with the value of each of those members, in the order given. Containers, arrays and random generators
            are copies.
        """
        ids, order = _in_given_order(members, self.n)
        found = _joined(self._run_on_rows("get_attr", ids, lambda own, _: (own, _checked_name(name))))
        return [found[row] for row in order]

    def set_attr(self, name: str, values: object, members: ArrayLike | None = None) -> None:
        """Set an attribute of the members, in the outermost of their layers that has it.

        On the native backend, members can differ only in `data` and in what their class lists in `per_member` and
        `per_member_model`. Anything else is refused, unless all get the same value.

        Args:
            name: The attribute's name. It may be dotted, as in `"model.opt.gravity"`.
            values: One value for each of the members, in the order given. A single number, string or dict goes to all.
            members: An index, several, or a boolean for each member. None means all.
        """
        ids, order = _in_given_order(members, self.n)
        by_row = dict(zip(order, _one_each("values", values, len(order)), strict=True))
        own_values = [by_row[row] for row in range(len(ids))]
        self._run_with_values("check_attr", ids, own_values, _checked_name(name), is_one_for_all(values))
        self._run_with_values("set_attr", ids, own_values, name)
        if name.partition(".")[0] == "data":
            clock.note_move(self)
        elif name in ("horizon", "max_path_length"):
            self._follow_horizons()

    def _follow_horizons(self) -> None:
        """The batch's `horizon` must cut no member's episode short."""
        horizons = _joined(self._running().run_on_all("horizons"))
        self._member_horizon = None if None in horizons else max(horizons)

    def get_env(self, index: int) -> AnyEnv:
        """Copy one member out of the batch.

        Args:
            index: The member's number. A negative one counts from the end.

        Returns:
            A standalone env in exactly that member's state. Using it does not change the batch.
        """
        env = self._run_on_member("get_env", index)
        if not isinstance(env, TimeLimit):
            clock.set_age(env, self._rlframe_clock.ages[index])
        return env

    def set_env(self, env: AnyEnv, members: ArrayLike | None = None) -> None:
        """Put the state of an env into members, which then go on exactly as it would. This is the inverse of `get_env`.

        They take its physics, attributes, model fields, random streams and the age of its episode. Finished members
        run again, and the batch needs no `reset` first, unless it has `auto_reset` and some members are left out.
        The batch's `max_path_length` stays the limit.

        Args:
            env: An env of the members' class and model, bare or in a `TimeLimit` as `make` gives it. It is not changed.
            members: An index, several, or a boolean for each member. None means all.

        Raises:
            ValueError: If `env` is of another class or model, or an index is bad. On the native backend also if it
                would set some members apart in something that they share. Nothing has changed then.
        """
        ids = member_indices(members, self.n)
        if isinstance(env, type) or not hasattr(env, "step") or getattr(env, "nenvs", None) is not None:
            raise TypeError(f"env must be one env, got {env!r}")
        if len(ids) < self.n:  # With `auto_reset`, nothing would ever start the others.
            self._require_reset() if self.auto_reset else self._require_whole()
        member, age = copies.as_member(self._as_members_are(env)), clock.age(env)
        if (zeros := self._zero_observation) is None:
            zeros = trees.zeros_like(trees.stack([copy.deepcopy(self.observation_space).sample()]))
        with self._unusable_on_error("set_env", unless=Exception):
            self._run_on_rows("put", ids, lambda own, _: (own, member))
            self._dones[ids], self._zero_observation = False, zeros
            self._rlframe_clock.set(age or 0, ids)
            if self._ending is not None:
                self._ending[ids] = False
        if clock.step_limit(member.env) != self._member_horizon:
            self._follow_horizons()

    def copy_members(self, sources: ArrayLike) -> None:
        """Make each member go on exactly as another would have: for resampling, branching or selection.

        Args:
            sources: For each member, the index of the one that it is to become. A member may be named often, or never.

        Raises:
            ValueError: If an index is bad, or there are not `n` of them. Nothing has changed then.
        """
        sources = source_indices(sources, self.n)
        self._require_reset()
        is_one_group = len(self._running().bounds) == 2
        with self._unusable_on_error("copy_members", unless=Exception if is_one_group else ()):
            self._backend.run_on_all("copy_members", sources) if is_one_group else self._copy_between_groups(sources)
            self._dones, self._ending = self._dones[sources], None if self._ending is None else self._ending[sources]
            self._rlframe_clock.set(self._rlframe_clock.ages[sources])

    def _copy_between_groups(self, sources: Array) -> None:
        moving = (sources != self._everyone).nonzero()[0]
        wanted = np.unique(sources[moving])
        found = _joined(self._run_on_rows("members", wanted, lambda own, _: (own,)))

        def share(own: Array, rows: slice) -> tuple[object, ...]:
            origins = wanted.searchsorted(sources[moving[rows]])
            return ([(own[origins == origin], found[origin]) for origin in np.unique(origins)],)

        self._run_on_rows("put_each", moving, share)

    def _as_members_are(self, env: AnyEnv) -> AnyEnv:
        """`env`, or the env inside its `TimeLimit` if the members have none. Raises if neither is of their kind."""
        for candidate in (env, *([env.wrapped_env] if type(env) is TimeLimit else [])):
            if not all(reasons := self._running().run_on_all("why_incompatible", candidate)):
                return candidate
        raise ValueError(f"env cannot take the place of a member: {reasons[0]}")

    def draw(self, member: int = 0, **options: object) -> Array:
        """Draw one member. `render(member=3)` leads here.

        Args:
            member: The member's number.
            **options: Keywords for that member's own `render`, such as `width`, `height` and `camera`.

        Returns:
            An RGB image, as a uint8 array of shape (height, width, 3).
        """
        return self._run_on_member("draw", member, options)

    def report_progress(self, env_steps: int) -> None:
        """Call the members' hook `training_progress`, if they have one. A trainer does this after each iteration.

        If `max_path_length` is the `horizon` that the members began with, and the hook changes that, it follows.

        Args:
            env_steps: The number of env steps in the run so far.
        """
        if self._members_follow_progress:
            self._running().run_on_all("report_progress", count("env_steps", env_steps, minimum=0))
            self._follow_horizons()
            if self._followed_horizon and self.max_path_length == self._followed_horizon:
                self.max_path_length = self._followed_horizon = self._member_horizon

    def set_training_on(self) -> None:
        """Let the statistics of the members' own normalising wrappers follow the data, if they have any."""
        if self._members_train:
            self.call("set_training_on")

    def set_training_off(self) -> None:
        """Freeze the statistics of the members' own normalising wrappers, if they have any."""
        if self._members_train:
            self.call("set_training_off")

    def close(self) -> None:
        """Close the members, and end any workers. The batch can still be saved afterwards."""
        super().close()
        self._backend.close()

    def _running(self) -> Backend:
        if not self._placed:
            self.set_backend(self._backend_name, self._workers)
        self._backend.check_usable()
        return self._backend

    @contextlib.contextmanager
    def _unusable_on_error(self, action: str, unless: type[Exception] | tuple[()] = ()) -> Iterator[None]:
        """If the block fails, the batch refuses to step and to be saved until it is reset. `unless` changes nothing."""
        self._running()
        before, self._unfinished = self._unfinished, f"its {action} has not returned"
        try:
            yield
        except unless:
            self._unfinished = before
            raise
        except BaseException as error:
            self._unfinished = _stopped_by(action, error)
            raise
        self._unfinished = None

    def __getstate__(self) -> dict[str, Any]:
        if self._unfinished:
            self._backend.check_usable()  # A dead worker is the greater trouble, and a reset is no cure for it.
            raise SaveError(f"Cannot save this EnvBatcher: {self._unfinished}. {PARTLY_DONE}")
        return super().__getstate__()

    def _require_whole(self) -> None:
        if self._unfinished:
            self._backend.check_usable()
            raise RuntimeError(f"This EnvBatcher cannot go on: {self._unfinished}. {PARTLY_DONE}")

    def _require_reset(self) -> None:
        self._require_whole()
        if self._zero_observation is None:
            raise RuntimeError("Call reset() on the batch first: it is new, or has just done a rollout")

    def _checked_keywords(self, ids: Array, keywords: dict[str, object]) -> Keywords:
        """The values of `reset`'s keywords for the members `ids`. All groups check them before any is reset."""
        given = {name: _one_each(name, values, self.n) for name, values in keywords.items()}
        arguments = {name: [values[index] for index in ids.tolist()] for name, values in given.items()}
        if arguments:
            self._run_with_keywords("check_reset", ids, arguments)
        return arguments

    def _run_with_keywords(self, method: str, ids: Array, arguments: Keywords) -> list[Any]:
        def share(own: Array, rows: slice) -> tuple[object, ...]:
            return own, {name: values[rows] for name, values in arguments.items()}

        return self._run_on_rows(method, ids, share)

    def _run_on_rows(self, method: str, ids: Array, share: Callable[[Array, slice], tuple[object, ...]]) -> list[Any]:
        """Ask the groups that hold any of `ids`. `share(own ids, their rows among ids)` gives each its arguments."""
        backend = self._running()
        cuts = itertools.pairwise(ids.searchsorted(backend.bounds).tolist())
        pairs = zip(backend.bounds[:-1], cuts, strict=True)
        return backend.run(method, [share(ids[a:b] - first, slice(a, b)) if a < b else None for first, (a, b) in pairs])

    def _run_with_values(self, method: str, ids: Array, values: list[Any], *args: object) -> None:
        self._run_on_rows(method, ids, lambda own, rows: (own, *args, values[rows]))

    def _run_on_member(self, method: str, index: int, *args: object) -> Any:
        if not isinstance(index, int | np.integer) or not -self.n <= index < self.n:
            raise MemberIndexError(f"index must be that of one of the {self.n} members, got {index!r}")
        return self._run_on_rows(method, np.array([index % self.n]), lambda own, _: (int(own[0]), *args))[0]

    def holds_attribute(self, name: str) -> bool:
        return name in self._member_names or super().holds_attribute(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self._member_names and not super().holds_attribute(name):
            raise AttributeError(f"{name} belongs to the members: set it with set_attr({name!r}, values)")
        super().__setattr__(name, value)


def _one_each(name: str, values: object, n: int) -> list[Any]:
    return [trees.unshared(value) for value in one_each(name, values, n)]


def _in_given_order(members: object, n: int) -> tuple[Array, list[int]]:
    """The sorted, distinct numbers of `members`, and the row among those of each member as it was given."""
    ids, order = np.unique(members_as_given(members, n), return_inverse=True)
    return ids, order.tolist()


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    return name


def _joined(parts: list[list[T]]) -> list[T]:
    return list(itertools.chain.from_iterable(parts))


def _stopped_by(action: str, error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    return f"its {action} was stopped by {type(error).__name__}" + (f" ({first_line})" if first_line else "")
