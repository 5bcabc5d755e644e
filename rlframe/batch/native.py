"""Members of a `batched` class: one env for the hooks, and the physics of all in `mujoco.batch`."""

import contextlib
import copy
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import mujoco
import numpy as np
from numpy.random.mtrand import set_bit_generator

from rlframe.batch.errors import MembersDiffer, blame
from rlframe.batch.members import Member, Members
from rlframe.batch.serial import SerialMembers
from rlframe.core.checks import Array, finite_array
from rlframe.core.randomness import make_rng, numpy_stream_set_aside, overwrite_rng
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.engine.sameness import differing_attribute, same
from rlframe.env.base import Step, seed_env
from rlframe.physics import state
from rlframe.physics.native import ROW_FIELDS, FieldRecorder, NativePhysics


def is_batched(env_class: Any) -> bool:
    return isinstance(env_class, type) and issubclass(env_class, MujocoEnv) and env_class.batched


def is_ours(function: Any) -> bool:
    """Whether rlframe defines `function`, which then is known not to draw from the global np.random."""
    return isinstance(function, types.FunctionType) and function.__globals__["__name__"].startswith("rlframe.")


class NativeMembers(Members):
    env: Any  # Runs the hooks. Its `per_member` attributes have a leading axis.
    rngs: list[np.random.Generator]
    physics: NativePhysics

    @classmethod
    def of(cls, first: int, members: Iterable[Member]) -> Self:
        """Raises MembersDiffer unless they differ only in physics state, random stream and `per_member`."""
        group = cls(first)
        group.rngs = []
        rows: dict[str, list[Any]] = {name: [] for name in ROW_FIELDS}
        attributes: dict[str, list[Any]] = {}
        for env, seed, stream in members:
            if not group.rngs:
                group.env = _checked_copy(env)
            elif name := differing_attribute(group.env, env):
                raise _refusal(env, name)
            group.seeds.append(seed)
            group.streams.append(stream)
            group.rngs.append(copy.deepcopy(env.rng))
            for name, values in rows.items():
                values.append(np.array(getattr(env.data, name), float))
            for name in env.per_member:
                attributes.setdefault(name, []).append(copy.copy(getattr(env, name)))
        group._start({name: np.array(values) for name, values in rows.items()})
        for name, values in attributes.items():
            group.set_attr(name, values)
        return group

    @classmethod
    def alike(cls, first: int, env: Any, seeds: list[int]) -> Self:
        """New members of a class whose constructor is known to draw nothing, without constructing each."""
        group = cls(first)
        group.env = _checked_copy(env)
        group.seed(seeds)
        group._start({name: np.array([getattr(env.data, name)] * len(seeds), float) for name in ROW_FIELDS})
        return group

    def _start(self, rows: dict[str, Array]) -> None:
        env = self.env
        self.physics = NativePhysics(env._sim, len(self))
        self.physics.rows = rows
        trial, recorder = copy.deepcopy(env), FieldRecorder(env.data)
        trial._batch_data = recorder
        # Only a forecast: a hook that fails here fails again where its error is of use.
        with contextlib.suppress(Exception), numpy_stream_set_aside():
            set_bit_generator(np.random.PCG64(0))
            trial.observe(recorder)
            trial.is_done(recorder)
            trial.reward_terms(recorder, np.zeros_like(env.data.ctrl))
        self.physics.reads = recorder.reads

    def use_threads(self, threads: int) -> None:
        if threads != self.physics.threads:
            self.physics.stop()
            self.physics.threads = threads

    def seed(self, seeds: list[int]) -> None:
        super().seed(seeds)
        self.rngs = [make_rng(seed) for seed in seeds]

    def reset(self, ids: Array, arguments: dict[str, list[Any]]) -> Array:
        env, model = self.env, self.env.model
        self.physics.start()
        if arguments or env.per_member or not is_ours(type(env).initial_state):
            qpos, qvel = self._initial_states(ids, arguments)
        elif type(env).initial_state is MujocoEnv.initial_state:
            noise = np.empty((len(ids), model.nq + model.nv))
            for row, index in enumerate(ids.tolist()):
                self.rngs[index].standard_normal(out=noise[row])
            qpos, qvel = env._perturbed_start(noise)
        else:
            qpos, qvel = zip(*[env.initial_state(self.rngs[index]) for index in ids.tolist()], strict=True)
        self.physics.set_states(ids, qpos, qvel)
        env._batch_data = self.physics.data
        try:
            return self._rows("observe", env.observe(self.physics.data), 2).take(ids, axis=0)
        finally:
            env._batch_data = None

    def _initial_states(self, ids: Array, arguments: dict[str, list[Any]]) -> tuple[Any, Any]:
        """The general case: the user's hook, with each member's own streams and `per_member` values."""
        env, model = self.env, self.env.model
        env._check_reset_keywords(arguments)
        given = [
            None if value is None else finite_array("init_state", value, (model.nq + model.nv,))
            for value in arguments.get("init_state", [None] * len(ids))
        ]
        kept = {name: vars(env)[name] for name in ("rng", *env.per_member)}
        values = {
            name: copy.deepcopy(arguments.get(name, [])) or [_row(kept[name], i) for i in ids]
            for name in env.per_member
        }
        starts: list[Any] = []
        try:
            with contextlib.nullcontext() if (ours := is_ours(type(env).initial_state)) else numpy_stream_set_aside():
                for row, (index, init_state) in enumerate(zip(ids.tolist(), given, strict=True)):
                    if not ours:
                        self.enter_stream(index)
                    vars(env).update({name: rows[row] for name, rows in values.items()}, rng=self.rngs[index])
                    starts.append(
                        self._initial_state(index) if init_state is None else np.split(init_state, [model.nq])
                    )
                    for name, rows in values.items():
                        rows[row] = vars(env)[name]
        finally:
            vars(env).update(kept)
        vars(env).update({name: _replaced(name, kept[name], ids, rows) for name, rows in values.items()})
        qpos, qvel = zip(*starts, strict=True)
        return qpos, qvel

    def _initial_state(self, index: int) -> tuple[Array, Array]:
        model = self.env.model
        try:
            qpos, qvel = self.env.initial_state(self.rngs[index])
            return finite_array("qpos", qpos, (model.nq,)).copy(), finite_array("qvel", qvel, (model.nv,)).copy()
        except Exception as error:
            raise blame(self.first + index, error) from None

    def step(self, ids: Array, actions: Array) -> Step:
        env, physics, n = self.env, self.physics, len(self.seeds)
        physics.start()
        actions = np.asarray(actions, np.float64)
        diverged = self._simulate(ids, actions)
        if len(ids) < n:
            actions, given = np.zeros((n, actions.shape[1])), actions
            actions[ids] = given
        env._batch_data = physics.data
        try:
            terms = env.reward_terms(physics.data, actions)
            info = {name: self._rows("reward_terms", value, 1) for name, value in terms.items()}
            observations = self._rows("observe", env.observe(physics.data), 2)
            dones = self._rows("is_done", env.is_done(physics.data), 1, bool)
        finally:
            env._batch_data = None
        if len(ids) < n:
            observations, dones, info = observations[ids], dones[ids], {name: rows[ids] for name, rows in info.items()}
        if diverged is not None:
            info = {name: np.where(diverged, 0.0, rows) for name, rows in info.items()}
        rewards = np.zeros(len(ids))
        for rows in info.values():
            rewards += rows
        if diverged is None:
            return Step(observations, rewards, dones, info)
        observations[diverged] = np.nan_to_num(observations[diverged])
        return Step(observations, rewards, dones | diverged, info, diverged=diverged)

    def _simulate(self, ids: Array, actions: Array) -> Array | None:
        """Step the physics, and return which of `ids` diverged, if any did. Those are put back."""
        env, physics = self.env, self.physics
        if env.action_noise:
            noise = np.array([self.rngs[index].standard_normal(actions.shape[1]) for index in ids.tolist()])
            actions = actions + noise * (env.action_noise * env._half_range)
        before = physics.motion.copy()
        physics.step(None if len(ids) == len(before) else ids, actions, env.frame_skip)
        if (diverged := physics.take_divergences()) is None or not (diverged := diverged[ids]).any():
            return None
        restored = (env._last_sane_state(*np.split(before[index], [env.model.nq])) for index in ids[diverged])
        physics.set_states(ids[diverged], *zip(*restored, strict=True))
        return diverged

    def _rows(self, hook: str, value: Any, ndim: int, dtype: type = float) -> Array:
        """A hook's result as an array of our own, with one row per member."""
        n = len(self.seeds)
        rows: Array = np.array(value, dtype)
        if ndim == 1 and rows.ndim == 0:
            return rows.repeat(n)
        if rows.shape[:1] != (n,) or (ndim == 1 and rows.ndim > 1):
            raise ValueError(
                f"{type(self.env).__name__}.{hook} gave shape {rows.shape} for a batch of {n}. With batched = True, "
                "the fields of data have a leading axis: index them as data.qpos[..., 0], and reduce with axis=-1."
            )
        return rows

    def member(self, index: int) -> Member:
        return Member(self.get_env(index), self.seeds[index], self.streams[index])

    def get_env(self, index: int) -> Any:
        return self._become(copy.deepcopy(self.env), index, self.physics.state_rows())

    def _become(self, env: Any, index: int, rows: dict[str, Array]) -> Any:
        """Turn `env`, a copy of `self.env`, into member `index`."""
        seed_env(env, self.seeds[index])
        env.rng = overwrite_rng(env.rng, copy.deepcopy(self.rngs[index]))
        vars(env).update({name: _row(vars(self.env)[name], index) for name in env.per_member})
        _load_row(env, rows, index)
        return env

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return self._one_by_one(lambda single: single.call(name, args, kwargs))

    def get_attr(self, name: str) -> list[Any]:
        if name in self.env.per_member:
            return [_row(vars(self.env)[name], index) for index in range(len(self))]
        return self._one_by_one(lambda single: single.get_attr(name))

    def set_attr(self, name: str, values: list[Any]) -> None:
        if name in self.env.per_member:
            vars(self.env)[name] = _stacked(name, values)
        elif all(same(value, values[0]) for value in values):
            setattr(self.env, name, copy.deepcopy(values[0]))
            self.physics.stop()
        else:
            raise _refusal(self.env, name)

    def _one_by_one(self, work: Callable[[SerialMembers], list[Any]]) -> list[Any]:
        """Run `work` on each member as an ordinary env, and take in what it changed, or else nothing."""
        results = []

        def worked_on() -> Iterator[Member]:
            env, rows = None, self.physics.state_rows()
            for index, (seed, stream) in enumerate(zip(self.seeds, copy.deepcopy(self.streams), strict=True)):
                if env is None or differing_attribute(self.env, env):
                    env = copy.deepcopy(self.env)
                single = SerialMembers.of(self.first + index, [Member(self._become(env, index, rows), seed, stream)])
                results.extend(copy.deepcopy(work(single)))
                yield single.member(0)

        changed = self.of(self.first, worked_on())
        changed.use_threads(self.physics.threads)
        vars(self).update(vars(changed))
        return results

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        _load_row(self.env, self.physics.state_rows(), index)
        return self.env.draw(**options)

    def close(self) -> None:
        self.physics.stop()
        self.env.close()


def _checked_copy(env: Any) -> Any:
    if not is_batched(type(env)):
        raise MembersDiffer(f"The native backend needs a MujocoEnv class with batched = True, got {type(env).__name__}")
    if env.model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP:
        raise MembersDiffer("The native backend cannot run a model with sleep enabled")
    if missing := [name for name in env.per_member if not hasattr(env, name)]:
        raise TypeError(f"{type(env).__name__}.per_member lists {missing}, which its constructor does not set")
    return copy.deepcopy(env)


def _load_row(env: Any, rows: dict[str, Array], index: int) -> None:
    own = {name: values[index] for name, values in rows.items()}
    state.restore(env.model, env.data, {"time": own.pop("time", 0.0), "state": own})


def _refusal(env: Any, name: str) -> MembersDiffer:
    return MembersDiffer(
        f"The members would differ in {name}, but the native backend keeps one for all. "
        f'List it in {type(env).__name__}.per_member, or use backend="serial" or "process".'
    )


def _stacked(name: str, values: list[Any]) -> Array:
    with contextlib.suppress(ValueError):
        if (rows := np.array(values)).dtype.kind in "biuf":
            return rows
    raise MembersDiffer(f"{name} is per_member, so it must be numbers of one shape in all members, got {values}")


def _replaced(name: str, rows: Array, ids: Array, values: list[Any]) -> Array:
    new = _stacked(name, values)
    if len(ids) == len(rows):
        return new
    if new.shape[1:] != rows.shape[1:]:
        raise MembersDiffer(f"{name} is per_member, so it must keep the shape {rows.shape[1:]}, got {new.shape[1:]}")
    rows = rows.astype(np.result_type(rows, new))
    rows[ids] = new
    return rows


def _row(rows: Array, index: int) -> Any:
    return rows[index].item() if rows.ndim == 1 else rows[index].copy()
