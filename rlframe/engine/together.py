"""The cast of a native batch: one env runs the hooks, and shows them only the rows that take part."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from rlframe.core import trees
from rlframe.core.checks import FLOAT64, Array
from rlframe.engine import order
from rlframe.engine.member_rng import stride
from rlframe.engine.single import Single, checked_controls
from rlframe.physics.native import Selection
from rlframe.physics.protocol import NotNative, Physics
from rlframe.physics.rows import DataRows, ModelRows

if TYPE_CHECKING:
    from rlframe.engine.crowd import Crowd

MemberScope = Callable[[], contextlib.AbstractContextManager[Callable[[int], None]]]
"""Surrounds the hooks that run for one member at a time. What it gives is called with each member's index first."""

AXIS_ADVICE = (
    "With batched = True, fields have a leading axis: index them as data.qpos[..., 0], and reduce with axis=-1"
)


class _NoRng:
    """`self.rng` in a hook that serves many members."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NotNative("a hook draws from self.rng for all members at once. Use self.member_rng")


NO_RNG = _NoRng()


class Together:
    """An `order.Cast` of the members `ids`, or of all. Inside `with`, the crowd's task stands for those."""

    def __init__(self, crowd: "Crowd", ids: Array | None, scope: MemberScope) -> None:
        self.crowd, self.task, self.plan = crowd, crowd.task, crowd.plan
        self.ids, self.size = ids, crowd.n if ids is None else len(ids)
        self.physics: Selection = crowd.physics.select(ids)
        self._scope = scope
        self._shown: dict[str, Array] = {}
        self._writable: tuple[DataRows, ModelRows | None] | None = None

    def __enter__(self) -> Self:
        attributes = vars(self.task)
        self._resting = {name: attributes[name] for name in self.crowd.swapped}
        attributes["_members"], attributes["rng"] = self, NO_RNG
        self._show_rows()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        attributes, crowd = vars(self.task), self.crowd
        rng = attributes["rng"]
        attributes.update(self._resting)
        if kind is None:
            for name, rows in self._shown.items():
                crowd.store(name, self.ids, rows)
            if rng is not NO_RNG:
                raise NotNative("a hook assigns self.rng")

    def _show_rows(self) -> None:
        if self.plan.per_member:
            self._shown = {
                name: rows if self.ids is None else rows[self.ids] for name, rows in self.crowd.values.items()
            }
            vars(self.task).update(self._shown)

    @property
    def data(self) -> Physics:
        """The task's `data`."""
        return self.physics.data if self._writable is None else self._writable[0]

    @property
    def model(self) -> Any:
        """The task's `model`."""
        if not self.plan.rules.varying:
            return self.task._sim.model
        return ModelRows(self.crowd.physics, self.ids) if self._writable is None else self._writable[1]

    def take_counters(self, draws: int) -> Array:
        """Where the members' streams for `member_rng` stand. They move on by `draws`."""
        rows = slice(None) if self.ids is None else self.ids
        counters = self.crowd.counters[rows].copy()
        self.crowd.counters[rows] += np.uint64(stride(draws))
        return counters

    def own_simulation(self) -> NoReturn:
        """For methods that need a whole simulation."""
        raise NotNative(
            "a hook that serves all members at once sets the state or steps it. Write data in before_physics"
        )

    def move(self, action: Any) -> Array | None:
        return order.simulate(self, action)

    def controls(self, action: Any) -> Array:
        physics = self.crowd.physics
        data = DataRows(physics, self.ids, writable=True)
        self._writable = data, ModelRows(physics, self.ids, writable=True) if self.plan.rules.varying else None
        returned = self.task.before_physics(data, action)
        controls = checked_controls(self.task, returned, (self.size, self.task._sim.model.nu))
        self.keep()
        self.physics.write_back(*self._writable)
        self._writable = None
        return controls

    def noisy(self, controls: Array) -> Array:
        task = self.task
        if not task.action_noise:
            return controls
        return controls + self._standard_normal(controls.shape[1]) * (task.action_noise * task._half_range)

    def keep(self) -> None:
        attributes = vars(self.task)
        for name, shown in self._shown.items():
            if (value := attributes[name]) is not shown:
                rows = numbers_of(name, self.crowd.conformed(name, value))
                if rows.shape not in (shown.shape, shown.shape[1:]):
                    raise NotNative(f"{name} is per_member, so it must keep the shape {shown.shape}, got {rows.shape}")
                rows = rows if rows.shape == shown.shape else np.broadcast_to(rows, shown.shape).copy()
                attributes[name] = self._shown[name] = rows

    def reward(self, terms: Mapping[Any, Any]) -> tuple[Array, dict[str, Array]]:
        numbers, total = {}, np.zeros(self.size)
        for name, value in terms.items():
            numbers[name] = rows = self._one_each("reward_terms", value, FLOAT64)
            total += rows
        numbers.pop(None, None)
        return total, numbers

    def observation(self) -> Any:
        observed = self.task.observe(self.physics.data)
        if type(observed) is dict:
            return trees.map_leaves(lambda leaf: self._rows("observe", np.array(leaf, np.float64)), observed)
        return self._rows("observe", np.array(observed, np.float64))

    def flags(self, done: Any) -> Array:
        if (done is True or done is np.True_) and self.size > 1 and not _is_constant(self.task.is_done):
            raise NotNative(f"is_done gave one True for {self.size} members, which would end them all. {AXIS_ADVICE}")
        return self._one_each("is_done", done, np.bool_)

    def entries(self, diagnostics: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._entry(value) for name, value in diagnostics.items()}

    def _entry(self, value: Any) -> Any:
        if isinstance(value, dict | tuple):
            return trees.map_leaves(self._entry, value)
        rows = value.copy() if type(value) is np.ndarray else numbers_of("An entry of diagnostics", value)
        return self._rows("diagnostics", rows) if rows.ndim else rows.repeat(self.size)

    def starts(self, init_state: Sequence[Array | None] | None, keywords: Mapping[str, Any]) -> tuple[Array, Array]:
        """`init_state` and each keyword have one value per member."""
        task, plan, crowd = self.task, self.plan, self.crowd
        is_default = getattr(task.initial_state, "is_default", False)
        if is_default and not (init_state or plan.new_episode or plan.per_member):
            return task._perturbed_start(np.array([task._start_noise(crowd.rngs[index]) for index in self._indices()]))
        starts, values = [], {name: list[Any]() for name in plan.per_member}
        try:
            with self._scope() as enter:
                for row, index in enumerate(self._indices()):
                    enter(index)
                    own = {name: given[row] for name, given in keywords.items()}
                    starts.append(Alone(crowd, index).begin_episode(init_state[row] if init_state else None, own))
                    for name, found in values.items():
                        found.append(vars(task)[name])
        finally:
            vars(task).update(_members=self, rng=NO_RNG)
        for name, found in values.items():
            crowd.store(name, self.ids, stacked(name, found))
        self._show_rows()
        if plan.rules.varying:
            crowd.physics.flush_model(self.ids)
        qpos, qvel = zip(*starts, strict=True)
        return np.array(qpos), np.array(qvel)

    def place(self, qpos: Array, qvel: Array) -> None:
        self.physics.restart(qpos, qvel, self.plan.rules)

    def _standard_normal(self, size: int) -> Array:
        rngs = self.crowd.rngs
        return np.array([rngs[index].standard_normal(size) for index in self._indices()])

    def _indices(self) -> Sequence[int]:
        return range(self.size) if self.ids is None else self.ids.tolist()

    def _one_each(self, hook: str, value: Any, dtype: DTypeLike) -> Array:
        rows: Array = np.array(value, dtype)
        if rows.shape == (self.size,):
            return rows
        if rows.ndim:
            raise NotNative(f"{hook} gave shape {rows.shape} for {self.size} members. {AXIS_ADVICE}")
        return rows.repeat(self.size)

    def _rows(self, hook: str, rows: Array) -> Array:
        if rows.shape[:1] != (self.size,):
            raise NotNative(f"{hook} gave shape {rows.shape} for {self.size} members. {AXIS_ADVICE}")
        return rows


class Alone:
    """Makes the crowd's task stand for member `index`, in the hooks that run for one member at a time."""

    def __init__(self, crowd: "Crowd", index: int) -> None:
        self.crowd, self.index = crowd, index
        self.sim = crowd.task._sim
        self.model = self.sim.model
        self._has_data = False

    def begin_episode(self, init_state: Array | None, keywords: Mapping[str, Any]) -> tuple[Array, Array]:
        """`order.begin_episode`. It leaves the member's `per_member` values in the task's attributes."""
        crowd, index = self.crowd, self.index
        task, varies = crowd.task, crowd.plan.rules.varying
        attributes = vars(task)
        attributes["_members"], attributes["rng"] = self, crowd.rngs[index]
        for name in crowd.values:
            attributes[name] = crowd.value_of(name, index)
        if varies:
            crowd.physics.load_model(index, self.sim)
        start = order.begin_episode(Single(task, crowd.plan), init_state, keywords)
        crowd.rngs[index] = attributes["rng"]
        if varies:
            self.sim.update_constants(crowd.plan.rules)
            crowd.physics.store_model(index, self.sim)
        return start

    @property
    def data(self) -> Physics:
        """The task's `data`, as the last episode has left it."""
        return self.own_simulation().data

    def own_simulation(self) -> Any:
        """The task's simulation, holding this member. Few hooks ask, so it is filled only now."""
        if not self._has_data:
            physics, self._has_data = self.crowd.physics, True
            edited = {name: np.array(self.sim.field(name)) for name in physics.fields}  # The data is older than those.
            physics.load_model(self.index, self.sim)
            physics.load_data(self.index, self.sim)
            self.sim.set_fields(edited)
        return self.sim

    def take_counters(self, draws: int) -> Array:
        """Where the member's stream for `member_rng` stands. It moves on by `draws`."""
        counter = np.array(self.crowd.counters[self.index])
        self.crowd.counters[self.index : self.index + 1] += np.uint64(stride(draws))
        return counter


def _is_constant(hook: Callable[..., object]) -> bool:
    """Whether `hook` looks nothing up, as in `return True`."""
    return hasattr(hook, "__code__") and not hook.__code__.co_names


def numbers_of(name: str, value: Any) -> Array:
    """`value` as a new array."""
    with contextlib.suppress(ValueError):
        if (rows := np.array(value)).dtype.kind in "biuf":
            return rows
    raise NotNative(f"{name} must be numbers of one shape in all members, got {value!r}")


def stacked(name: str, values: Sequence[Any]) -> Array:
    """The members' values of a `per_member` attribute, as one array."""
    return numbers_of(f"{name} is per_member, so it", values)
