"""A step and a reset of many members, for all of which one env runs the hooks. single.py has the same for one env."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

import mujoco.batch
import numpy as np
from numpy.typing import DTypeLike

from rlframe.core import trees
from rlframe.core.aliases import Action, Observation, Terms
from rlframe.core.checks import FLOAT64, Array, warn
from rlframe.core.trees import Info, Tree
from rlframe.engine import divergence, lost_writes, sameness, single
from rlframe.engine.member_rng import stride
from rlframe.engine.member_state import MemberState, as_numbers, conformed
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env.base import Step
from rlframe.physics.batched import Simulations
from rlframe.physics.protocol import NotNative, Physics
from rlframe.physics.rows import DataRows, ModelRows
from rlframe.physics.simulation import Simulation

T = TypeVar("T")

MemberScope: TypeAlias = Callable[[], contextlib.AbstractContextManager[Callable[[int], None]]]
"""Surrounds the hooks that run for one member at a time. What it gives is called with each member's index first."""

AXIS_ADVICE = (
    "With batched = True, fields have a leading axis: index them as data.qpos[..., 0], and reduce with axis=-1"
)
READ_ONLY_ADVICE = (
    "If a hook writes into an array that the members share, or into data, list that attribute in per_member, and write "
    "the state in before_physics"
)


class _NoRng:
    """`self.rng` in a hook that serves many members."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NotNative("a hook draws from self.rng for all members at once. Use self.member_rng")


class Engine:
    """Runs the hooks of `task` on rows of `state`. `step`, `reset` and `reset_infos` are to be given to `run`.

    The task holds what the members share. The hooks must get that very object as `self`, since its constructor may have
    kept bound methods of it. So for the length of a `run` it has other attributes: the rows that take part in place of
    its `per_member` values, read-only views of its other arrays, and this engine behind `data` and `model`.
    """

    ids: Array | None = None  # The members that take part. None if all.
    size = 0  # How many they are.
    data: Physics

    def __init__(self, task: MujocoEnv, state: MemberState, reads: Iterable[str], threads: int) -> None:
        vars(task).pop("_declared", None)  # It may have been given other hooks.
        self.task: Any = task
        self.state, self.declared = state, task._declared
        self.physics = Simulations(task._sim, self.declared.rules, state, reads, threads)
        self._shown: dict[str, Array] = {}
        self._writable_model: ModelRows | None = None
        arrays = {name: value for name, value in vars(task).items() if type(value) is np.ndarray}
        self._scratch = dict.fromkeys(("_last_position", *state.attributes))  # What hooks may assign.
        self._stand_ins = {name: _read_only(array) for name, array in arrays.items()} | self._scratch
        self._stand_ins.update(_members=self, rng=_NoRng())

    def run(self, work: Callable[..., T], ids: Array, *args: object) -> T:
        """Call `work` for the members `ids`, which are sorted, and write what the hooks change back to their rows."""
        task, resting = self.task, vars(self.task)
        if self.physics.batch is None:
            self.physics.start()
        given = resting | self._stand_ins
        object.__setattr__(task, "__dict__", attributes := given.copy())
        try:
            self._select(None if len(ids) == len(self.state.substeps) else ids)
            result = work(*args)
            self._store()
        except Exception as error:
            if type(error) is ValueError:
                error.add_note(f"This was in a native batch. {READ_ONLY_ADVICE}.")
            if not isinstance(error, NotNative):  # An attribute that is not listed is the likelier cause.
                sameness.take_assignments(task, resting, given, attributes | self._scratch)
            raise
        finally:
            object.__setattr__(task, "__dict__", resting)
            self.data = None  # type: ignore[assignment]  # It would keep the threads alive.
        attributes.update(self._scratch)
        if len(attributes) != len(given) or any(map(operator.is_not, attributes.values(), given.values())):
            sameness.take_assignments(task, resting, given, attributes)
        return result

    def step(self, actions: Action) -> Step:
        """Apply checked `actions`, which the hooks may keep."""
        task, declared, physics = self.task, self.declared, self.physics
        controls = self._before_physics(trees.snapshot(actions)) if declared.before_physics else actions
        if declared.notes_position:
            single.note_position(task, self.data)
        if task.action_noise:
            noise = np.array([rng.standard_normal(controls.shape[1]) for rng in self._rngs()])
            controls = controls + noise * (task.action_noise * task._half_range)
        applied = functools.partial(self._substep, controls) if declared.substep else controls
        before = trees.snapshot(self._shown) if declared.substep else {}
        if diverged := physics.advance(self.ids, applied, task.frame_skip):
            for name, rows in before.items():  # What `substep` has made of a state that blew up goes back with it.
                self._shown[name][diverged.mask] = rows[diverged.mask]
            qpos, qvel = divergence.safe_start(diverged, task.init_qpos, task.init_qvel)
            physics.restart(self._indices()[diverged.mask], qpos[diverged.mask], qvel[diverged.mask])
        data = self.data = physics.data(self.ids)
        rewards, terms = np.zeros(self.size), {}
        for name, value in single.checked_terms(task.reward_terms(data, actions)).items():
            terms[name] = rows = self._one_each("reward_terms", value, FLOAT64)
            rewards += rows
        terms.pop(None, None)
        self._copy_assigned()
        if declared.after_reward:
            task.after_reward(data, actions)
            self._copy_assigned()
        observations, dones, info = self._observe(), self._is_done(), terms
        if declared.diagnostics:
            info = single.with_diagnostics(terms, self._entries(task.diagnostics(data)))
            self._copy_assigned()
        single.refuse_batch_keys(info)
        if "raw_reward" in terms:
            warn("A reward term is called 'raw_reward', which trainers report as the whole reward: rename it.")
        result = tuple.__new__(Step, (observations, rewards, dones, info))
        return divergence.ended(result, diverged.mask, terms) if diverged else result

    def reset(self, keywords: Mapping[str, Sequence[Any]], scope: MemberScope) -> Observation:
        """Start an episode. The checked `keywords`, which may include `init_state`, have a value for each row."""
        task, declared = self.task, self.declared
        if hasattr(task.initial_state, "is_default") and not (keywords or declared.new_episode or declared.per_member):
            qpos, qvel = task._perturbed_start(np.array([task._start_noise(rng) for rng in self._rngs()]))
        else:
            qpos, qvel = self._begin_episodes(keywords, scope)
        self.physics.restart(self.ids, qpos, qvel)
        self.data = self.physics.data(self.ids)
        return self._observe()

    def reset_infos(self) -> Info:
        """What `reset_diagnostics` gives."""
        return self._entries(self.task.reset_diagnostics(self.data))

    @property
    def model(self) -> Any:
        """The task's `model`."""
        if not self.declared.rules.varying:
            return self.physics.sim.model
        return self._writable_model or ModelRows(self.physics, self.ids)

    def take_counters(self, draws: int) -> Array:
        """Where the members' streams for `member_rng` stand. They move on by `draws`."""
        return _take_counters(self.state, slice(None) if self.ids is None else self.ids, draws)

    def cast_rays(self, origins: Array, directions: Array, groups: Array | None, exclude: int) -> Array:
        """The task's `cast_rays`, for checked arguments of one shape."""
        shape = origins.shape[:-1] or (self.size,)
        if shape[0] != self.size:
            raise NotNative(
                f"cast_rays got rays of shape {shape} for {self.size} members. Give origins or directions the leading "
                "axis, as data.xpos[..., 1, None, :] has"
            )
        starts, ways = (rays.reshape(self.size if rays.ndim > 1 else 1, -1, 3) for rays in (origins, directions))
        return self._present_batch().ray(starts, ways, groups, True, exclude, self.ids)[0].reshape(shape)

    def jacobian(self, body: int, point: Array) -> tuple[Array, Array]:
        """The task's `jacobian`, for checked arguments."""
        if point.shape[:-1] not in ((), (self.size,)):
            raise NotNative(f"jacobian got points of shape {point.shape} for {self.size} members. {AXIS_ADVICE}")
        return self._present_batch().jac(body, point, self.ids)

    def _present_batch(self) -> mujoco.batch.Batch:
        """With all that `before_physics` has written so far."""
        if (data := cast(DataRows, self.data)).written is not None:
            self.physics.unwritten = self.physics.unwritten or self.physics.inputs()
            self.physics.write_back(self.ids, data, self._writable_model)
        return self.physics.batch

    def own_simulation(self) -> NoReturn:
        """For methods that need a whole simulation."""
        raise NotNative(
            "a hook that serves all members at once sets the state or steps it. Write data in before_physics"
        )

    def _select(self, ids: Array | None) -> None:
        """Show the task the rows `ids`."""
        self.ids, self.size = ids, len(self.state.substeps if ids is None else ids)
        self.data = self.physics.data(ids)
        if rows := self.state.attributes:
            self._shown = rows.copy() if ids is None else trees.take(rows, ids)
            vars(self.task).update(self._shown)

    def _copy_assigned(self) -> None:
        """Copy the `per_member` attributes that a hook has assigned."""
        for name, shown in self._shown.items():
            if (value := vars(self.task)[name]) is not shown:
                rows = as_numbers(name, conformed(self.task, name, value))
                if rows.shape not in (shown.shape, shown.shape[1:]):
                    raise NotNative(f"{name} is per_member, so it must keep the shape {shown.shape}, got {rows.shape}")
                rows = rows if rows.shape == shown.shape else np.broadcast_to(rows, shown.shape).copy()
                vars(self.task)[name] = self._shown[name] = rows

    def _store(self) -> None:
        for name, rows in self._shown.items():
            self.state.set_attribute(name, self.ids, rows)

    def _before_physics(self, actions: Action) -> Array:
        physics, ids = self.physics, self.ids
        data: Any = DataRows(physics, ids, writable=True)
        model = ModelRows(physics, ids, writable=True) if self.declared.rules.varying else None
        try:
            self.data, self._writable_model = data, model
            controls = self.task.before_physics(data, actions)
        finally:
            self._writable_model = physics.unwritten = None
        controls = single.checked_controls(self.task, controls, (self.size, physics.sim.model.nu))
        self._copy_assigned()
        physics.write_back(ids, data, model)
        self.data = physics.data(ids)
        return controls

    def _substep(self, controls: Array) -> Array:
        self.data = cast(Physics, DataRows(self.physics, self.ids))
        applied = self.task.substep(self.data, np.array(controls, FLOAT64))
        applied = single.checked_controls(self.task, applied, controls.shape, "substep")
        self._copy_assigned()
        return applied

    def _observe(self) -> Observation:
        observations = single.observation(self.task.observe(self.data))
        if type(observations) is dict:
            trees.map_leaves(functools.partial(self._rows, "observe"), observations)
        else:
            self._rows("observe", observations)
        self._copy_assigned()
        return observations

    def _is_done(self) -> Array:
        done = self.task.is_done(self.data)
        self._copy_assigned()
        if (done is True or done is np.True_) and self.size > 1 and not self._each_is_done():
            raise NotNative(f"is_done gave one True for {self.size} members, which would end them all. {AXIS_ADVICE}")
        return self._one_each("is_done", done, np.bool_)

    def _each_is_done(self) -> bool:
        """Whether `is_done` says so of each member alone. What it changes meanwhile is dropped."""
        self._store()
        ids, counters, answers = self.ids, self.state.counters.copy(), []
        for one in self._indices()[:, None]:
            self._select(one)
            answers.append(self.task.is_done(self.data))
        self.state.counters[:] = counters
        self._select(ids)
        return all(answers)

    def _begin_episodes(self, keywords: Mapping[str, Sequence[Any]], scope: MemberScope) -> tuple[Array, Array]:
        """Run `new_episode` and `initial_state` for one member at a time, as on one env."""
        task, state, indices = self.task, self.state, self._indices()
        attributes, model = vars(task), self.physics.lent_model()
        starts, values = [], {name: list[object]() for name in state.attributes}
        state.unshare(indices)
        try:
            with scope() as enter:
                for row, index in enumerate(indices.tolist()):
                    enter(index)
                    known = state.attributes_of(index, task)
                    attributes.update(known, _members=_OneMember(self, index), rng=state.rngs[index])
                    model.load(index)
                    own = {name: given[row] for name, given in keywords.items()}
                    starts.append(single.begin_episode(task, own.pop("init_state", None), own, known))
                    model.store(index)
                    state.rngs[index] = attributes["rng"]
                    for name, found in values.items():
                        found.append(attributes[name])
        finally:
            attributes.update(_members=self, rng=self._stand_ins["rng"])
        for name, found in values.items():
            state.set_attribute(name, self.ids, as_numbers(f"{name} is per_member, so it", found))
        self._select(self.ids)
        self.physics.update_constants(self.ids)
        qpos, qvel = zip(*starts, strict=True)
        return np.array(qpos), np.array(qvel)

    def _indices(self) -> Array:
        return np.arange(self.size) if self.ids is None else self.ids

    def _rngs(self) -> Array:
        self.state.unshare(indices := self._indices())
        return self.state.rngs[indices]

    def _entries(self, diagnostics: Terms) -> Info:
        return {name: self._entry(value) for name, value in diagnostics.items()}

    def _entry(self, value: Tree) -> Tree:
        if isinstance(value, dict | tuple):
            return trees.map_leaves(self._entry, value)
        rows = value.copy() if type(value) is np.ndarray else as_numbers("An entry of diagnostics", value)
        return self._rows("diagnostics", rows) if rows.ndim else rows.repeat(self.size)

    def _one_each(self, hook: str, value: object, dtype: DTypeLike) -> Array:
        rows: Array = np.array(value, dtype)
        if rows.shape == (self.size,):
            return rows
        if rows.ndim:
            raise self._wrong_shape(hook, rows)
        return rows.repeat(self.size)

    def _rows(self, hook: str, rows: Array) -> Array:
        if rows.shape[:1] != (self.size,):
            raise self._wrong_shape(hook, rows)
        return rows

    def _wrong_shape(self, hook: str, rows: Array) -> NotNative:
        return NotNative(f"{hook} gave shape {rows.shape} for {self.size} members. {AXIS_ADVICE}")


class _OneMember:
    """What is behind the task's `data`, `model` and `member_rng` in the hooks that run for member `index` alone."""

    def __init__(self, engine: Engine, index: int) -> None:
        self.engine, self.index, self.model = engine, index, engine.physics.sim.model
        self._is_loaded = False

    @property
    def data(self) -> Physics:
        return self.own_simulation().data

    def own_simulation(self) -> Simulation:
        """The task's simulation, as the member's last episode has left it. Few hooks ask, so it is filled only now."""
        sim, state, rules = self.engine.physics.sim, self.engine.state, self.engine.declared.rules
        if not self._is_loaded:
            edited = sim.fields(rules.varying)  # The data is older than those.
            state.load_model(self.index, sim, rules)
            state.load_data(self.index, sim, rules)
            sim.set_fields(edited)
            lost_writes.watch(sim)
            self._is_loaded = True
        return sim

    def take_counters(self, draws: int) -> Array:
        return _take_counters(self.engine.state, slice(self.index, self.index + 1), draws).reshape(())


def _take_counters(state: MemberState, rows: Array | slice, draws: int) -> Array:
    counters = state.counters[rows].copy()
    state.counters[rows] += np.uint64(stride(draws))
    return counters


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
