"""Many members of a `batched` class: one env for the hooks, the physics of all, and what each has of its own."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.randomness import GLOBAL_GENERATORS, make_rng, overwrite_rng
from rlframe.engine import numbers, order, sameness, watch
from rlframe.engine.member_rng import first_counter
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.engine.plan import Plan
from rlframe.engine.together import MemberScope, Together, stacked
from rlframe.env.base import Step
from rlframe.physics import demands, layout, models
from rlframe.physics.native import NativePhysics
from rlframe.physics.protocol import NotNative
from rlframe.serializable import Serializable
from rlframe.serializable.table import ATOMS

_ABSENT = object()


class MembersDiffer(NotNative):
    """The members differ, or would, in something that a native batch keeps only once. Nothing has changed."""


class Crowd(Serializable):
    """`n` members, for which `task` runs the hooks. It is the crowd's from now on. `ids` are sorted indices."""

    _transient = ("_watch", "_plan", "global_draws", "_is_ready", "swapped")
    _is_ready = False
    _watch: watch.Watch | None = None
    _plan: Plan | None = None
    global_draws: watch.GlobalDraws | None = None

    def __init__(self, task: MujocoEnv, n: int) -> None:
        self.task: Any = task
        self.n = n
        self.physics = NativePhysics(task._sim, n)
        self.values: dict[str, Array] = {}  # The `per_member` attributes.
        self.rngs: list[Any] = []
        self.counters = np.zeros(n, np.uint64)  # Of `member_rng`.
        self.samplers: list[Any] = []  # The state of each member's stream for its spaces, or else its seed.

    @classmethod
    def of(cls, envs: Iterable[MujocoEnv], n: int, *, compare_meshes: bool = True) -> Self:
        """The crowd of `n` envs, of which it keeps the first. Raises NotNative, and then has changed none."""
        values: dict[str, list[Any]] = {}
        for index, env in enumerate(envs):
            if index == 0:
                crowd = cls._around(env, n)
                plan, physics = crowd.plan, crowd.physics
                model = crowd.model_snapshot()
            elif name := sameness.differing_attribute(crowd.task, env, plan):
                raise differing(name)
            elif name := model.changed_field(env._sim.model, assets=True, meshes=compare_meshes):
                raise MembersDiffer(f"the members would differ in the model's {name}. List it in per_member_model")
            physics.store_model(index, env._sim)
            physics.store_data(index, env._sim)
            crowd.rngs.append(copy.deepcopy(env.rng))
            crowd.counters[index] = env._member_counter
            crowd.samplers.append(env._space_rng.bit_generator.state)
            for name in plan.per_member:
                values.setdefault(name, []).append(copy.copy(getattr(env, name)))
        for name, found in values.items():
            crowd.set_values(name, found)
        return crowd

    @classmethod
    def _around(cls, env: MujocoEnv, n: int) -> Self:
        if not (isinstance(env, MujocoEnv) and type(env).batched):
            raise NotNative("it is not a MujocoEnv class that itself declares batched = True")
        crowd = cls(env, n)
        demands.check_model(env._sim.model, crowd.plan.rules)
        sameness.check_attributes(env, crowd.plan)
        return crowd

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            self._plan = self.task._engine_plan
            self.physics.rules = self._plan.rules
        return self._plan

    def picked(self, indices: list[int], task: MujocoEnv) -> Self:
        """A crowd of copies of some members, around `task`, which is this crowd's or a copy of it."""
        new = type(self)(task, len(indices))
        new.physics = self.physics.picked(indices, task._sim)
        new.values = {name: rows[indices] for name, rows in self.values.items()}
        new.rngs, new.samplers = [self.rngs[index] for index in indices], [self.samplers[index] for index in indices]
        new.counters = self.counters[indices]
        return new

    def seed(self, seeds: Sequence[int]) -> None:
        """As `seed` on each member, for a class that does not override it."""
        self.rngs, self.samplers = [make_rng(seed) for seed in seeds], list(seeds)
        self.counters = np.array([first_counter(rng) for rng in self.rngs], np.uint64)

    def step(self, ids: Array, actions: Any, scope: MemberScope) -> Step:
        """Step the members `ids`. The hooks may keep `actions`."""
        return self._run(order.step, ids, scope, actions)

    def reset(self, ids: Array, arguments: Mapping[str, Sequence[Any]], scope: MemberScope) -> Any:
        """Start an episode in the members `ids`. `arguments` has one value per id for each keyword."""
        if not arguments:
            return self._run(order.reset, ids, scope, None, arguments)
        init_states = self.checked_starts(ids, arguments)
        return self._run(
            order.reset, ids, scope, init_states, {k: v for k, v in arguments.items() if k != "init_state"}
        )

    def reset_infos(self, ids: Array, scope: MemberScope) -> dict[str, Array]:
        """`reset_info` of the members `ids`."""
        return self._run(lambda cast: cast.entries(self.task.reset_diagnostics(cast.data)), ids, scope)

    def checked_starts(self, ids: Array, arguments: Mapping[str, Sequence[Any]]) -> list[Array | None]:
        """Each member's `init_state`. Raises if `reset` would refuse the `arguments`."""
        rows = [{name: values[row] for name, values in arguments.items()} for row in range(len(ids))]
        starts = [self.task.check_reset(**row) for row in rows]
        for name in arguments.keys() & self.values.keys():
            shape, wanted = _as_members(name, arguments[name]).shape[1:], self.values[name].shape[1:]
            if len(ids) < self.n and shape != wanted:
                raise MembersDiffer(f"{name} is per_member, so it must keep the shape {wanted}, got {shape}")
        return starts

    def _run(self, work: Callable[..., Any], ids: Array, scope: MemberScope, *args: Any) -> Any:
        plan = self.plan
        if not self._is_ready:
            self._get_ready()
        cast = Together(self, None if len(ids) == self.n else ids, scope)
        if plan.is_ours:
            with cast:
                return work(cast, *args)
        assert self._watch is not None and self.global_draws is not None
        self.global_draws.mark()
        try:
            result = self._with_arrays_locked(self._watch, work, cast, args)
        except NotNative:
            raise
        except Exception as error:
            if isinstance(error, ValueError) and "read-only" in str(error):
                raise NotNative(
                    "a hook writes into an array that the members would share, or into data. List an attribute in "
                    "per_member, and write the state in before_physics"
                ) from error
            self._watch.check()  # An attribute that is not listed is the likelier cause.
            raise
        self.global_draws.check(type(self.task))
        self._watch.check()
        return result

    @staticmethod
    def _with_arrays_locked(
        watching: watch.Watch, work: Callable[..., Any], cast: Together, args: tuple[Any, ...]
    ) -> Any:
        try:
            watching.lock_arrays(True)
            with cast:
                return work(cast, *args)
        finally:
            watching.lock_arrays(False)

    def _get_ready(self) -> None:
        attributes = vars(self.task)
        attributes.setdefault("_members", None)
        for name in self.values:
            attributes.setdefault(name, self.value_of(name, 0))
        self._watch = None if self.plan.is_ours else watch.Watch(self.task, self.plan)
        self.global_draws = self.global_draws or watch.GlobalDraws()
        self.swapped = ("_members", "rng", *self.values)  # The task's attributes that stand for members in a hook.
        self._is_ready = True

    def release(self) -> None:
        """Stop the physics and the watch, so that the task may be changed. Both start again with the next use."""
        self.physics.stop()
        self._watch, self._plan, self._is_ready = None, None, False
        vars(self.task).pop("_engine_plan", None)

    def store(self, name: str, ids: Array | None, rows: Array) -> None:
        """Make `rows`, which nothing else holds, the values of a `per_member` attribute in the members `ids`."""
        known = self.values[name]
        if ids is None:
            self.values[name] = rows
            return
        if rows.shape[1:] != known.shape[1:]:
            raise NotNative(f"{name} is per_member, so it must keep the shape {known.shape[1:]}, got {rows.shape[1:]}")
        if rows.dtype != known.dtype:
            if rows.dtype.kind == known.dtype.kind == "f":
                raise NotNative(f"{name} is per_member, so it must keep the type {known.dtype}, got {rows.dtype}")
            known = self.values[name] = known.astype(np.result_type(known, rows))
        known[ids] = rows

    def set_values(self, name: str, values: Sequence[Any]) -> None:
        """Set a `per_member` attribute of all members."""
        self.values[name] = _as_members(name, [self.conformed(name, value) for value in values])

    def conformed(self, name: str, value: Any) -> Any:
        """`value` with the type that the `per_member` attribute `name` would have on one env."""
        types = self.task._number_types
        return numbers.conformed(value, types[name]) if types and name in types else value

    def value_of(self, name: str, index: int) -> Any:
        """One member's value of a `per_member` attribute, as an env of its own would hold it."""
        rows = self.values[name]
        if rows.ndim > 1:
            return rows[index].copy()
        is_narrow = rows.dtype.kind != "b" and rows.itemsize < 8
        return rows[index] if is_narrow or self.task._number_types else rows.item(index)

    def copy_of_task(self, *, standalone: bool = False) -> Any:
        """An env for `become`. Unless it is `standalone`, it shares with this crowd's maker what the task does."""
        shared = () if standalone else (*sameness.shared_arguments(self.task), *GLOBAL_GENERATORS.values())
        return copy.deepcopy(self.task, {id(value): value for value in shared})

    def become(self, env: Any, index: int) -> Any:
        """Turn `env`, a copy of the task, into member `index`."""
        if isinstance(sampler := self.samplers[index], int):
            env._set_stream(make_rng(sampler))
        else:
            env._space_rng.bit_generator.state = sampler
        env.rng = overwrite_rng(env.rng, copy.deepcopy(self.rngs[index]))
        vars(env).update({name: self.value_of(name, index) for name in self.values})
        vars(env)["_member_counter"] = int(self.counters[index])
        self.show(index, env)
        return env

    def show(self, index: int, env: Any) -> None:
        """Give `env`, which is the task or a copy of it, the model and data of member `index`."""
        self.physics.rules = self.plan.rules
        self.physics.load_model(index, env._sim)
        self.physics.load_data(index, env._sim)

    def one_by_one(self) -> Iterator[Any]:
        """Each member as an ordinary env. One serves for the next too, unless it is the first or has been changed."""
        model, env = self.model_snapshot(), self.task
        for index in range(self.n):
            if (
                index < 2
                or sameness.differing_attribute(self.task, env, self.plan)
                or model.changed_field(env._sim.model, assets=True)
            ):
                env = self.copy_of_task()
            yield self.become(env, index)

    def detached(self, results: list[Any]) -> list[Any]:
        """A copy of what an env of `one_by_one` has returned, which may be a part of it."""
        return copy.deepcopy(results, {id(value): value for value in sameness.shared_arguments(self.task)})

    def attribute(self, name: str) -> list[Any] | None:
        """Each member's value of a plain attribute. None if it takes whole envs to find out."""
        if name in self.values:
            return [self.value_of(name, index) for index in range(self.n)]
        if name == "rng":
            return copy.deepcopy(self.rngs)
        value = inspect.getattr_static(self.task, name, _ABSENT)
        if name in sameness.OWN_TO_EACH or not _is_data(value):
            return None
        return [value] * self.n if type(value) in ATOMS else [copy.deepcopy(value) for _ in range(self.n)]

    def set_attribute(self, name: str, values: Sequence[Any]) -> bool:
        """Set a plain attribute of each member. False, and nothing has changed, if that takes whole envs."""
        if name in self.values:
            self.set_values(name, values)
        elif name == "rng":
            self.rngs = [copy.deepcopy(value) for value in values]
        elif name in sameness.OWN_TO_EACH or not _is_data(inspect.getattr_static(self.task, name, None)):
            return False
        elif all(sameness.same(value, values[0]) for value in values):
            self.release()
            setattr(self.task, name, copy.deepcopy(values[0]) if _is_data(values[0]) else values[0])
        else:
            raise differing(name)
        return True

    def draw(self, index: int, options: Mapping[str, Any]) -> Array:
        """A picture of member `index`. The task draws it, and so keeps one renderer for all."""
        self.show(index, self.task)
        vars(self.task).update({name: self.value_of(name, index) for name in self.values})
        return self.task.draw(**options)

    @contextlib.contextmanager
    def drawing_globally(self) -> Iterator[None]:
        """In the block, hooks may draw from the global random sources."""
        assert self.global_draws is not None
        self.global_draws.check(type(self.task))
        yield
        self.global_draws.mark()

    def model_snapshot(self) -> layout.ModelSnapshot:
        """What the members share of the model."""
        return layout.ModelSnapshot(self.task._sim.model, models.following_from(self.plan.rules.varying))

    def __getstate__(self) -> dict[str, Any]:
        if self._watch is not None:
            self._watch.check(thorough=True)
        return super().__getstate__()


def differing(name: str) -> MembersDiffer:
    """The refusal for an attribute that `per_member` does not list."""
    return MembersDiffer(f"the members would differ in {name}, of which a batch keeps one. List it in per_member")


def _is_data(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return type(value) in ATOMS or isinstance(value, np.ndarray | np.generic)


def _as_members(name: str, values: Sequence[Any]) -> Array:
    try:
        return stacked(name, values)
    except NotNative as error:
        raise MembersDiffer(*error.args) from None
