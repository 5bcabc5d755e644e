"""EnvBatcher: the public face of a batch, which keeps track of each member's episode."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rlframe.batch import placement
from rlframe.batch.backends import Backend
from rlframe.batch.members import active_actions, widened
from rlframe.batch.recipe import Recipe, member_seeds, seed_among
from rlframe.core import trees
from rlframe.core.checks import Array, any_true, count, optional_count, row_mask
from rlframe.core.randomness import resolve_seed
from rlframe.env import paths, policies
from rlframe.env.base import SPACES, TRUNCATED, Env, Step, default


class EnvBatcher(Env):
    """`n` envs made by `env_class(*env_args, **env_kwargs)`, stepped together. Spaces are those of one member.

    A finished member stays done, with zero observations and rewards, until `reset`. With `auto_reset` it restarts
    in the same step, and its last observation is in `info["final_observation"]`. `backend` is "auto", "native",
    "serial", "process" or "ray"; neither it nor `workers` changes any result. See docs/batches.md.
    """

    _transient = ("_placed",)
    _placed = False  # False after a load: the members are in this process, until they are first used.
    _member_names: frozenset[str] = frozenset()

    def __init__(
        self,
        env_class: Callable[..., Any],
        env_args: Any = (),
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
        self._backend_name, self._backend = placement.launch(recipe, first, backend, self._workers)
        self._placed = True
        self._dones = np.ones(self.n, bool)
        self._steps = np.zeros(self.n, int)
        self._ending: Array | None = None
        self._zero_observation: Any = None  # One row. None while the batch needs a reset.

    def _describe(self, member: Any) -> None:
        for name in SPACES:
            space = copy.deepcopy(getattr(member, name))
            space.rng = self._space_rng
            setattr(self, name, space)
        self._member_horizon = paths.step_limit(member, None)
        for name in getattr(getattr(member, "unwrapped", member), "shown_by_batch", ()):
            setattr(self, name, getattr(member, name))
        self._members_train = hasattr(member, "set_training_off")
        names: set[str] = set()
        while member is not None:
            names.update(name for name in getattr(member, "__dict__", ()) if name[0] != "_")
            member = getattr(member, "__dict__", {}).get("_wrapped_env")
        self._member_names = frozenset(names)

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
        self._backend_name, self._backend = placement.move(old.groups(), backend, workers, self._backend_name)
        self._workers, self._placed = workers, True
        old.release()

    def seed(self, seed: int | None = None) -> None:
        seed = resolve_seed(seed)
        super().seed(seed)
        self._run_split("seed", member_seeds(seed, self.n))

    def reset(self, **kwargs: Any) -> Any:
        """Start a new episode in all members. Each keyword has one value per member."""
        arguments = {name: self._per_member(name, values) for name, values in kwargs.items()}
        observations = self._reset_rows(np.arange(self.n), arguments)
        self._zero_observation = trees.zeros_like(trees.take(observations, slice(1)))
        self._dones, self._steps, self._ending = np.zeros(self.n, bool), np.zeros(self.n, int), None
        return observations

    def restart(self, mask: Any, **kwargs: Any) -> Any:
        """Start a new episode in the members in `mask`, finished or not. The others go on.

        Each keyword has one value per member of the whole batch. Returns observations whose other rows are zero.
        """
        mask = row_mask("mask", mask, self.n)
        self._require_reset()
        ids = mask.nonzero()[0]
        given = {name: self._per_member(name, values) for name, values in kwargs.items()}
        arguments = {name: [values[index] for index in ids] for name, values in given.items()}
        first = self._reset_rows(ids, arguments) if len(ids) else trees.take(self._zero_observation, slice(0))
        self._dones[mask], self._steps[mask] = False, 0
        if self._ending is not None:
            self._ending[mask] = False
        return trees.spread(first, ids, self.n)

    def step(self, actions: Any) -> Step:
        self._require_reset()
        ending = self._ending
        ids, steps = (~self._dones).nonzero()[0], self._steps + 1
        actions = active_actions(self.action_space, actions, ids, self.n)
        if self.max_path_length is not None and any_true(late := steps >= self.max_path_length):
            ending = late if ending is None else late | ending
        result = widened(self._advance(ids, actions, None if ending is None else ending[ids]), ids, self.n)
        steps[result.done] = 0
        vars(self).update(_steps=steps, _ending=None)
        if not self.auto_reset:
            self._dones = result.done.copy()
        return result

    def _advance(self, ids: Array, actions: Any, ending: Array | None) -> Step:
        backend = self._running()
        if not len(ids):
            nothing = np.zeros(0, bool)
            return Step(trees.take(self._zero_observation, slice(0)), np.zeros(0), nothing, {TRUNCATED: nothing})
        if len(backend.bounds) == 2:
            return backend.run("advance", [(ids, actions, ending, self.auto_reset)])[0]

        def share(own: Array, rows: slice) -> tuple[Any, ...]:
            return own, trees.take(actions, rows), None if ending is None else ending[rows], self.auto_reset

        steps = self._run_on_rows("advance", ids, share)
        observations, rewards, dones = trees.concatenate([step[:3] for step in steps])
        infos = trees.concatenate_infos([step.info for step in steps], [len(step.done) for step in steps])
        return Step(observations, rewards, dones, infos)

    def truncate(self, mask: Any, *, after_next_step: bool = False) -> Any:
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
        self, policy: Any, max_path_length: int | None = None, *, summarize: Callable[[paths.Path], Any] | None = None
    ) -> list[Any]:
        """One new episode per member, run where the members live, as a list of paths. Afterwards all are done.

        Each member acts through its own copy of `policy`; see docs/batches.md. With `summarize`, the results are
        `summarize(path)`, so that only those travel back.
        """
        policies.check_policy(policy)
        limit = paths.step_limit(self, max_path_length)
        with self.one_episode_each():
            parts = self._running().run_on_all("rollout", policy, limit, self.action_space, summarize)
        return list(itertools.chain.from_iterable(parts))

    @contextlib.contextmanager
    def one_episode_each(self) -> Iterator[None]:
        """No member restarts by itself in the block, and afterwards the batch needs a reset."""
        auto_reset, self.auto_reset = self.auto_reset, False
        try:
            yield
        finally:
            self.auto_reset, self._dones, self._zero_observation = auto_reset, np.ones(self.n, bool), None

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of every member, and return the results."""
        return list(itertools.chain.from_iterable(self._running().run_on_all("call", name, args, kwargs)))

    def get_attr(self, name: str) -> list[Any]:
        return list(itertools.chain.from_iterable(self._running().run_on_all("get_attr", name)))

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute to one value per member. A single number or string goes to all."""
        self._run_split("set_attr", self._per_member("values", values), name)

    def get_env(self, index: int) -> Any:
        """An exact, standalone copy of member `index`."""
        return self._run_on_member("get_env", index)

    def draw(self, member: int = 0, **options: Any) -> Array:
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
        return self._backend

    def _require_reset(self) -> None:
        if self._zero_observation is None:
            raise RuntimeError("Call reset() on the batch first: it is new, or has just done a rollout")

    def _per_member(self, name: str, values: Any) -> list[Any]:
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
            return [values] * self.n
        if len(values) != self.n:
            raise ValueError(f"{name} must have one value for each of the {self.n} members, got {len(values)}")
        return [value.copy() if isinstance(value, np.ndarray) else value for value in values]

    def _reset_rows(self, ids: Array, arguments: dict[str, list[Any]]) -> Any:
        def share(own: Array, rows: slice) -> tuple[Any, ...]:
            return own, {name: values[rows] for name, values in arguments.items()}

        return trees.concatenate(self._run_on_rows("reset", ids, share))

    def _run_on_rows(self, method: str, ids: Array, share: Callable[[Array, slice], tuple[Any, ...]]) -> list[Any]:
        """Ask the groups that hold any of `ids`. `share(own ids, their rows among ids)` gives each its arguments."""
        backend = self._running()
        cuts = itertools.pairwise(ids.searchsorted(backend.bounds).tolist())
        pairs = zip(backend.bounds[:-1], cuts, strict=True)
        return backend.run(method, [share(ids[a:b] - first, slice(a, b)) if a < b else None for first, (a, b) in pairs])

    def _run_split(self, method: str, values: list[Any], *args: Any) -> None:
        self._run_on_rows(method, np.arange(self.n), lambda _, rows: (*args, values[rows]))

    def _run_on_member(self, method: str, index: int, *args: Any) -> Any:
        if not isinstance(index, int | np.integer) or not -self.n <= index < self.n:
            raise MemberIndexError(f"index must be that of one of the {self.n} members, got {index!r}")
        return self._run_on_rows(method, np.array([index % self.n]), lambda own, _: (int(own[0]), *args))[0]

    def holds_attribute(self, name: str) -> bool:
        return name in self._member_names or super().holds_attribute(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._member_names and not super().holds_attribute(name):
            raise AttributeError(f"{name} belongs to the members: set it with set_attr({name!r}, values)")
        super().__setattr__(name, value)


class MemberIndexError(IndexError, ValueError):
    """No member has this index."""
