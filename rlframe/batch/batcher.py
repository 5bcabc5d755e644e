"""EnvBatcher: the public face of a batch, which keeps track of each member's episode."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlframe.batch import chosen, placement
from rlframe.batch.backends import Backend, LocalBackend
from rlframe.batch.members import Members, active_actions, widened
from rlframe.batch.recipe import Recipe, member_seeds, seed_among
from rlframe.core import trees
from rlframe.core.checks import Array, any_true, count, optional_count, row_mask
from rlframe.core.randomness import resolve_seed
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, policies
from rlframe.env.base import SPACES, TRUNCATED, Env, Step, default
from rlframe.env.protocols import Policy, Summarize
from rlframe.env.proxy import ProxyEnv
from rlframe.serializable import SaveError

PARTLY_DONE = "Some members may have moved on and others not: call reset() first, or load a checkpoint."


class EnvBatcher(Env):
    """`n` envs made by `env_class(*env_args, **env_kwargs)`, stepped together. Spaces are those of one member.

    A finished member stays done, with zero observations and rewards, until `reset`. With `auto_reset` it restarts
    in the same step, and its last observation is in `info["final_observation"]`. `backend` is "auto", "native",
    "serial", "process" or "ray"; neither it nor `workers` changes any result. See docs/batches.md.
    """

    _transient = ("_placed", "_local", "_everyone", "_unfinished")
    _placed = False  # False after a load: the members are in this process, until they are first used.
    _local: Members | None = None  # The group, if there is one alone and it is in this process.
    _everyone: Array  # All members' numbers.
    _unfinished: str | None = None  # Why some members may have moved on and others not.
    _member_names: frozenset[str] = frozenset()

    def __init__(
        self,
        env_class: Callable[..., Any],
        env_args: tuple[object, ...] | list[Any] = (),
        env_kwargs: Mapping[str, Any] | None = None,
        n: int = 1,
        *,
        seed: int | None = None,
        auto_reset: bool = False,
        max_path_length: int | None = None,
        backend: str = "auto",
        workers: int | None = None,
    ) -> None:
        if not callable(env_class):
            raise TypeError(f"env_class must be a class or function that makes an env, got {env_class!r}")
        if not isinstance(env_args, tuple | list):
            raise TypeError(f"env_args must be a tuple of arguments, got {env_args!r}")
        self.n = self.nenvs = count("n", n)
        self.auto_reset = bool(auto_reset)
        self.max_path_length = optional_count("max_path_length", max_path_length)
        self._workers = placement.checked(backend, workers)
        args, kwargs = tuple(env_args), dict(env_kwargs or {})
        seed = resolve_seed(seed_among(env_class, args, kwargs) if seed is None else seed)
        super().__init__(seed)
        recipe = Recipe(env_class, args, kwargs, member_seeds(seed, self.n))
        first = recipe.member(0)
        self._describe(first.env)
        self._use(*placement.launch(recipe, first, backend, self._workers))
        self._dones = np.ones(self.n, bool)
        self._steps = np.zeros(self.n, int)
        self._ending: Array | None = None
        self._zero_observation: Tree = None  # One row. None while the batch needs a reset.

    def _describe(self, member: Any) -> None:
        for name in SPACES:
            space = copy.deepcopy(getattr(member, name))
            space.rng = self._space_rng
            setattr(self, name, space)
        self._member_horizon = clock.step_limit(member)
        for name in getattr(getattr(member, "unwrapped", member), "shown_by_batch", ()):
            setattr(self, name, getattr(member, name))
        self._members_train = hasattr(member, "set_training_off")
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
        """The backend in use."""
        return self._backend_name

    @property
    def dones(self) -> Array:
        """Which members are finished and wait for `reset`. With `auto_reset`, none ever is."""
        return self._dones.copy()

    @default
    def horizon(self) -> int | None:
        return min(filter(None, (self.max_path_length, self._member_horizon)), default=None)

    def set_backend(self, backend: str, workers: int | None = None) -> None:
        """Move the members, as they are, to another backend or number of workers."""
        workers = placement.checked(backend, workers)
        old = self._backend
        self._use(*placement.move(old.groups(), backend, workers, self._backend_name))
        self._workers = workers
        old.release()

    def seed(self, seed: int | Sequence[int | None] | Array | None = None) -> None:
        """Derive all members' seeds from one number, or give each its own from a list, where None keeps its stream."""
        if not isinstance(seed, list | tuple | range) and np.ndim(seed) != 1:  # type: ignore[arg-type]
            seed = resolve_seed(seed)
            super().seed(seed)
            self._run_split("seed", member_seeds(seed, self.n))
            return
        seeds = {
            index: resolve_seed(own) for index, own in enumerate(self._per_member("seed", seed)) if own is not None
        }
        if len(seeds) == self.n:
            super().seed(member_seeds(seeds[0], 1)[0])  # So that the batch's own stream is not member 0's.
            self._run_split("seed", list(seeds.values()))
        elif seeds:
            chosen.seed(self, seeds)

    def reset(self, **kwargs: object) -> Tree:
        """Start a new episode in all members, and return their observations. Each keyword has one value per member."""
        ids = np.arange(self.n)
        arguments = self._checked_keywords(ids, kwargs)
        with self._all_or_none("reset"):
            observations = trees.concatenate(self._run_with_keywords("reset", ids, arguments))
            self._zero_observation = trees.zeros_like(trees.take(observations, slice(1)))
            self._dones, self._steps, self._ending = np.zeros(self.n, bool), np.zeros(self.n, int), None
        return observations

    def restart(self, mask: ArrayLike, **kwargs: object) -> Tree:
        """Start a new episode in the members in `mask`, finished or not. The others go on.

        Each keyword has one value per member of the whole batch. Returns observations whose other rows are zero.
        """
        ids = row_mask("mask", mask, self.n).nonzero()[0]
        self._require_reset()
        arguments = self._checked_keywords(ids, kwargs)
        with self._all_or_none("restart"):
            parts = self._run_with_keywords("reset", ids, arguments)
            self._dones[ids], self._steps[ids] = False, 0
            if self._ending is not None:
                self._ending[ids] = False
        first = trees.concatenate(parts) if parts else trees.take(self._zero_observation, slice(0))
        return trees.spread(first, ids, self.n)

    def step(self, actions: Tree) -> Step:
        """Apply one row of `actions` to each member that is not finished. Results have a row for every member."""
        # Every microsecond here shows beside native physics: hence `own`, and no `_all_or_none`.
        own, local, n = vars(self), self._local, self.n
        if local is None or self._unfinished or self._zero_observation is None:
            self._require_reset()
            self._running()
        ids = (~self._dones).nonzero()[0] if any_true(self._dones) else self._everyone
        actions = active_actions(self.action_space, actions, ids, n)
        steps, ending = self._steps + 1, self._ending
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
        own["_steps"], own["_ending"], own["_unfinished"] = steps, None, None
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
        for info, size, apart in zip(infos, sizes, self._run_on_rows("latest_infos", ids, lambda *_: ()), strict=True):
            rows += apart or [trees.take(info, row) for row in range(size)]
        return trees.stack_infos(rows) | ours

    def truncate(self, mask: ArrayLike, *, after_next_step: bool = False) -> Tree | None:
        """End the episodes of the members in `mask`: now, or as a time limit would with the next `step`.

        With `auto_reset`, ending them now restarts them, and returns their first observations (other rows are zero).
        """
        mask = row_mask("mask", mask, self.n)
        self._require_reset()
        if after_next_step:
            self._ending = mask.copy() if self._ending is None else mask | self._ending
            return None
        if self.auto_reset:
            return self.restart(mask)
        self._steps[mask] = 0
        self._dones |= mask
        return None

    def rollout(
        self, policy: Policy, max_path_length: int | None = None, *, summarize: Summarize | None = None
    ) -> list[Any]:
        """One new episode per member, run where the members live, as a list of paths. Afterwards all are done.

        Each member acts through its own copy of `policy`; see docs/batches.md. With `summarize`, the results are
        `summarize(path)`, so that only those travel back.
        """
        policies.check_policy(policy)
        limit = clock.step_limit(self, max_path_length)
        with self._all_or_none("rollout"), self.one_episode_each():
            parts = self._backend.run_on_all("rollout", policy, limit, self.action_space, summarize)
        return list(itertools.chain.from_iterable(parts))

    @contextlib.contextmanager
    def one_episode_each(self) -> Iterator[None]:
        """No member restarts by itself in the block, and afterwards the batch needs a reset."""
        auto_reset, self.auto_reset = self.auto_reset, False
        try:
            yield
        finally:
            self.auto_reset, self._dones, self._zero_observation = auto_reset, np.ones(self.n, bool), None

    def reset_infos(self, mask: ArrayLike) -> Info:
        """The `reset_info()` of the members in `mask`, which have just been reset. Other rows are zero."""
        ids = row_mask("mask", mask, self.n).nonzero()[0]
        parts = self._run_on_rows("reset_infos", ids, lambda own, _: (own,))
        if len(parts) != 1:
            sizes = np.diff(ids.searchsorted(self._backend.bounds))
            parts = [trees.concatenate_infos(parts, sizes[sizes > 0].tolist())]
        return parts[0] if len(ids) == self.n else trees.spread(parts[0], ids, self.n)

    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call a method of every member, and return the results."""
        return list(itertools.chain.from_iterable(self._running().run_on_all("call", name, args, kwargs)))

    def get_attr(self, name: str) -> list[Any]:
        """Every member's value of the attribute `name`."""
        return list(itertools.chain.from_iterable(self._running().run_on_all("get_attr", name)))

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute to one value per member. A single number or string goes to all."""
        self._run_split("set_attr", self._per_member("values", values), name)

    def get_env(self, index: int) -> Any:
        """An exact, standalone copy of member `index`."""
        return self._run_on_member("get_env", index)

    def draw(self, member: int = 0, **options: object) -> Array:
        return self._run_on_member("draw", member, options)

    def set_training_on(self) -> None:
        if self._members_train:
            self.call("set_training_on")

    def set_training_off(self) -> None:
        if self._members_train:
            self.call("set_training_off")

    def close(self) -> None:
        super().close()
        self._backend.close()

    def _running(self) -> Backend:
        if not self._placed:
            self.set_backend(self._backend_name, self._workers)
        self._backend.check_usable()
        return self._backend

    @contextlib.contextmanager
    def _all_or_none(self, action: str) -> Iterator[None]:
        """Unless the block completes, the batch refuses to step and to be saved until it is reset."""
        self._running()
        self._unfinished = f"its {action} has not returned"
        try:
            yield
        except BaseException as error:
            self._unfinished = _stopped_by(action, error)
            raise
        self._unfinished = None

    def __getstate__(self) -> dict[str, Any]:
        if self._unfinished:
            self._backend.check_usable()  # A dead worker is the greater trouble, and a reset is no cure for it.
            raise SaveError(f"Cannot save this EnvBatcher: {self._unfinished}. {PARTLY_DONE}")
        return super().__getstate__()

    def _require_reset(self) -> None:
        if self._unfinished:
            self._backend.check_usable()
            raise RuntimeError(f"This EnvBatcher cannot go on: {self._unfinished}. {PARTLY_DONE}")
        if self._zero_observation is None:
            raise RuntimeError("Call reset() on the batch first: it is new, or has just done a rollout")

    def _per_member(self, name: str, values: Any) -> list[Any]:
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
            values = [values] * self.n
        if len(values) != self.n:
            raise ValueError(f"{name} must have one value for each of the {self.n} members, got {len(values)}")
        return [trees.unshared(value) for value in values]

    def _checked_keywords(self, ids: Array, keywords: dict[str, object]) -> dict[str, list[Any]]:
        """The values of `reset`'s keywords for the members `ids`. All groups check them before any is reset."""
        given = {name: self._per_member(name, values) for name, values in keywords.items()}
        arguments = {name: [values[index] for index in ids.tolist()] for name, values in given.items()}
        if arguments:
            self._run_with_keywords("check_reset", ids, arguments)
        return arguments

    def _run_with_keywords(self, method: str, ids: Array, arguments: dict[str, list[Any]]) -> list[Any]:
        def share(own: Array, rows: slice) -> tuple[object, ...]:
            return own, {name: values[rows] for name, values in arguments.items()}

        return self._run_on_rows(method, ids, share)

    def _run_on_rows(self, method: str, ids: Array, share: Callable[[Array, slice], tuple[object, ...]]) -> list[Any]:
        """Ask the groups that hold any of `ids`. `share(own ids, their rows among ids)` gives each its arguments."""
        backend = self._running()
        cuts = itertools.pairwise(ids.searchsorted(backend.bounds).tolist())
        pairs = zip(backend.bounds[:-1], cuts, strict=True)
        return backend.run(method, [share(ids[a:b] - first, slice(a, b)) if a < b else None for first, (a, b) in pairs])

    def _run_split(self, method: str, values: list[Any], *args: object) -> None:
        self._run_on_rows(method, np.arange(self.n), lambda _, rows: (*args, values[rows]))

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


def _stopped_by(action: str, error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    return f"its {action} was stopped by {type(error).__name__}" + (f" ({first_line})" if first_line else "")


class MemberIndexError(IndexError, ValueError):
    """No member has this index."""
