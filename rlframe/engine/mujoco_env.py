"""MujocoEnv, the base of the robots."""

import copy
import functools
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, TypedDict, TypeVar

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlframe.core import trees
from rlframe.core.aliases import Action, Bools, Integer, Observation, Terms, any_signature
from rlframe.core.checks import FLOAT64, MAX_ACTION, Array, count, finite_array, real
from rlframe.core.randomness import global_state_kept
from rlframe.core.trees import Info
from rlframe.engine import divergence, lost_writes, numbers, rays, single
from rlframe.engine.declarations import OPTIONAL_HOOKS, Declarations, declarations_of
from rlframe.engine.divergence import BIG as BIG
from rlframe.engine.member_rng import MemberRng, first_counter, stride
from rlframe.engine.terms import sum_of_squares
from rlframe.env import clock
from rlframe.env.base import Env, Step, cached, default
from rlframe.physics import models, queries, specs, state
from rlframe.physics.locate import find_model, folder_of
from rlframe.physics.mjcf import ModelSource, read_model
from rlframe.physics.protocol import Divergence, Physics
from rlframe.physics.simulation import Simulation
from rlframe.serializable.declared import keep_declared
from rlframe.spaces import Box, Dict, Space
from rlframe.spaces.base import AnySpace

Model: TypeAlias = str | os.PathLike[str] | mujoco.MjSpec
"""The path of an MJCF or URDF file, MJCF text, or an `MjSpec`."""

CameraChoice: TypeAlias = str | int | mujoco.MjvCamera | None
"""The name or number of one of the model's cameras, a free camera, or None for the env's usual view."""

F = TypeVar("F", bound=Callable[..., object])

POSITION_NOISE, VELOCITY_NOISE = 0.01, 0.1  # Standard deviations at a reset.
BODY = int(mujoco.mjtObj.mjOBJ_BODY)
PER_STEP_METHODS = ("step", "reset", "get_current_obs", "forward_dynamics", "inject_action_noise", "set_state")


class CommonKeywords(TypedDict, total=False):
    """The keywords of `MujocoEnv` that every task passes on to it."""

    file_path: Model | None
    action_noise: float
    seed: Integer | None
    keyframe: str | None


class MujocoKeywords(CommonKeywords, total=False):
    """All keywords of `MujocoEnv`. Written `**kwargs: Unpack[MujocoKeywords]`, a type checker finds a wrong one."""

    frame_skip: int | None


def _default(method: F) -> F:
    """Marks a method for which the engine has a quicker way, unless a subclass overrides it."""
    method.is_default = True  # type: ignore[attr-defined]
    return method


def _reporting_divergence(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a subclass's own `step`, so that it too ends the episode when the physics diverges."""

    @functools.wraps(step)
    def checked_step(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = self._divergences
        return self._end_if_diverged(step(self, *args, **kwargs), before)

    checked_step.reports_divergence = True  # type: ignore[attr-defined]
    return checked_step


class MujocoEnv(Env):
    """An env that simulates a MuJoCo model. `model` and `data` are MuJoCo's own objects.

    A subclass defines hooks, which can serve one env and a whole batch alike. A reset calls `new_episode`,
    `initial_state` and `observe`. A step calls `before_physics`, runs the physics with `substep` before each
    of its steps, and calls `reward_terms`, `after_reward`, `observe`, `is_done` and `diagnostics`. Or, as in rllab, it
    overrides `step`, `reset` and `get_current_obs`, and calls `forward_dynamics`.

    Args:
        file_path: The model, in place of `FILE`: a path, MJCF text or an `MjSpec`.
        action_noise: The standard deviation of noise on the controls, as a share of half their range.
        frame_skip: Physics steps per step. By default the class's, or the model's numeric of that name, or 1.
        seed: Fixes `rng` and `member_rng`. Without it they come from the global `np.random`.
        keyframe: The model's key that episodes start from, with its controls, activations and mocap bodies.

    Attributes:
        init_qpos: The positions that an episode starts from, before noise.
        init_qvel: The velocities that an episode starts from, before noise.
    """

    FILE: ClassVar[Model | None] = None
    """The default model. A relative path is looked for beside the class's source file, then in assets/."""

    batched: ClassVar[bool] = False
    """True if the hooks accept a leading batch axis, so that members can be stepped natively. Not inherited."""

    per_member: ClassVar[tuple[str, ...]] = ()
    """The attributes in which members differ. Hooks may assign them, and `reset` takes them as keywords."""

    per_member_model: ClassVar[tuple[str, ...]] = ()
    """The model's fields in which members differ, such as "body_mass". Constants derived from them follow."""

    has_dynamics: ClassVar[bool] = True
    """False for a robot that `before_physics` moves by writing `qpos`. A step then only refreshes derived fields."""

    refresh_after_step: ClassVar[bool] = True
    """False leaves derived fields such as `xpos` as `mj_step` does, one substep behind. Gymnasium reads them so."""

    step_seconds = 5e-5
    frame_skip: int
    """The number of physics steps in one step."""

    _transient: ClassVar[tuple[str, ...]] = ("_members", "_declared", "_last_position")
    _script_folder: ClassVar[str | None] = None  # Where a script's class looks for its FILE.
    _divergences = 0
    _last_position: Any = 0.0
    _number_types: dict[str, str] | None = None  # Of the `per_member` attributes, as the constructor left them.
    _start_key: int | None = None
    _members: Any = None  # Whom this env stands for while a native batch runs its hooks (batched.py).

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.batched = vars(cls).get("batched", False)
        keep_declared(cls, "batched")
        if cls.__module__ == "__main__":  # In a worker or a launcher's job, `__main__` is another file.
            cls._script_folder = folder_of(cls)
        overridden = [name for name in PER_STEP_METHODS if getattr(cls, name) is not getattr(MujocoEnv, name)]
        if cls.batched and overridden:
            raise TypeError(
                f"{cls.__name__} declares batched = True but overrides {', '.join(overridden)}, which a native batch "
                "never calls. Use the hooks (new_episode, before_physics, reward_terms and so on), or remove `batched`."
            )
        if "step" in overridden and not hasattr(cls.step, "reports_divergence"):
            # Notebooks would take `cls.step = ...` for the method's definition, and lose what it returns.
            setattr(cls, "step", _reporting_divergence(cls.step))  # noqa: B010

    def __init__(
        self,
        file_path: Model | None = None,
        *,
        action_noise: float = 0.0,
        frame_skip: int | None = None,
        seed: Integer | None = None,
        keyframe: str | None = None,
    ) -> None:
        super().__init__(seed)
        self.action_noise = real("action_noise", action_noise, low=0)
        if "_sim" not in vars(self):  # It is there when the constructor runs again on load.
            self._sim = self._simulation_of(file_path)
        if frame_skip is None and getattr(self, "frame_skip", None) is None:
            in_model = models.custom_numeric(self._sim.model, "frame_skip")
            frame_skip = 1 if in_model is None else in_model[0]
        if frame_skip is not None:
            self.frame_skip = count("frame_skip", frame_skip)
        self._adopt_model(_key_index(self._sim.model, keyframe))

    def load_model(self, file_path: Model) -> None:
        """Switch to another model, at its initial state.

        Args:
            file_path: The path of an MJCF or URDF file, MJCF text, or an `MjSpec`.
        """
        sim = self._simulation_of(file_path)
        key = _key_index(sim.model, None if self._start_key is None else self._sim.model.key(self._start_key).name)
        self._sim = sim
        for name in ("observation_space", *([] if self._declared.before_physics else ["action_space"])):
            vars(self).pop(name, None)
        self._adopt_model(key)

    @property
    def model(self) -> mujoco.MjModel:
        """The `MjModel`. In a hook of a native batch, the fields in `per_member_model` have a leading axis."""
        return self._sim.model if self._members is None else self._members.model

    @model.setter
    def model(self, model: mujoco.MjModel) -> None:
        self._sim.model = model

    @property
    def data(self) -> Physics:
        """The `MjData`, or in a hook of a native batch the `data` that the hook is given."""
        return self._physics()

    @data.setter
    def data(self, data: mujoco.MjData) -> None:
        self._sim.data = data

    @default
    def dt(self) -> float:
        """The seconds of simulated time in one step."""
        return (self._sim if self._members is None else self._members).model.opt.timestep * self.frame_skip

    @default
    def member_rng(self) -> MemberRng:
        """Random numbers for hooks that serve one member or many: `random`, `uniform`, `normal` and `integers`."""
        return MemberRng(self._take_counters)

    @cached
    def action_space(self) -> AnySpace:
        """A `Box` of the actuators' ranges. A class with `before_physics` may assign a space of its own."""
        model = self._sim.model
        limited = model.actuator_ctrllimited.astype(bool)[:, None]
        return Box(*np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf]).T)

    @cached
    def observation_space(self) -> AnySpace:
        """A wide `Box` of the observation's shape, or a `Dict` of them."""
        try:
            observation = self.get_current_obs()
        except AttributeError:  # It needs something that `reset` sets.
            with global_state_kept():
                observation = copy.deepcopy(self).reset()
        return _space_around(observation, self._observation_bound(), self._declared.keeps_types)

    @default
    def action_bounds(self) -> tuple[Array, Array]:
        """The least and the greatest action."""
        return self.action_space.bounds

    def new_episode(self, rng: np.random.Generator) -> None:
        """Hook: draw this episode's `per_member` attributes and model fields. It is the first thing that a reset does.

        It runs for one member at a time, so nothing has a leading axis here.

        Args:
            rng: That member's random stream.
        """

    @_default
    def initial_state(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Hook: choose the state that an episode starts from. It runs for one member at a time.

        By default that is `init_qpos` and `init_qvel` with a little noise.

        Args:
            rng: That member's random stream.

        Returns:
            The positions and the velocities, `(qpos, qvel)`.
        """
        return self._perturbed_start(self._start_noise(rng))

    def before_physics(self, data: Physics, action: Action) -> Array:
        """Hook: turn an action into controls. It alone may write the state, such as applied forces or velocities.

        Args:
            data: The state before the step. In a batch its fields have a leading axis.
            action: The action that `step` was given.

        Returns:
            The actuators' controls. By default these are the action itself.
        """
        return action

    def substep(self, data: Physics, controls: Array) -> Array:
        """Hook: choose the controls for one of a step's `frame_skip` physics steps, as a motor model or a delay does.

        Args:
            data: The state before that physics step, which the hook must not write. In a batch its fields have a
                leading axis.
            controls: The step's controls, from `before_physics`. Each call gets a copy of the same ones.

        Returns:
            The controls to apply. By default they are unchanged, and the hook is not even called.
        """
        return controls

    def reward_terms(self, data: Physics, action: Action) -> Terms:
        """Hook: compute the named parts of the reward, which are summed and listed in `info`.

        Args:
            data: The state after the step. In a batch its fields have a leading axis.
            action: The action that `step` was given.

        Returns:
            A number for each name, or in a batch an array of them. A part under the key None is summed but not listed.
        """
        return {}

    def after_reward(self, data: Physics, action: Action) -> None:
        """Hook: update `per_member` attributes, after `reward_terms` has read them and before `observe` shows them.

        Args:
            data: The state after the step. In a batch its fields have a leading axis.
            action: The action that `step` was given, as a copy that the hook may keep.
        """

    def observe(self, data: Physics) -> Observation:
        """Hook: compute the observation. In `MujocoEnv` itself, that is all positions and then all velocities.

        Args:
            data: The present state. In a batch its fields have a leading axis.

        Returns:
            An array or a dict of arrays, with the same leading axis. An array of a narrow type, such as uint8 or
            float32, keeps it. All else becomes float64.
        """
        return np.concatenate([data.qpos, data.qvel], axis=-1)

    def is_done(self, data: Physics) -> Bools:
        """Hook: decide whether the episode ends. In `MujocoEnv` itself it never does.

        Args:
            data: The state after the step. In a batch its fields have a leading axis.

        Returns:
            A bool, or in a batch one for each member.
        """
        return False

    def diagnostics(self, data: Physics) -> Terms:
        """Hook: compute more entries for a step's `info`, which are not summed into the reward.

        Args:
            data: The state after the step. In a batch its fields have a leading axis.

        Returns:
            The entries by name, with the same leading axis.
        """
        return {}

    def reset_diagnostics(self, data: Physics) -> Terms:
        """Hook: compute the `info` of a reset, which Gymnasium's adapters return.

        Args:
            data: The episode's first state. In a batch its fields have a leading axis.

        Returns:
            The entries by name, with the same leading axis.
        """
        return {}

    def training_progress(self, env_steps: int) -> None:
        """Hook: follow a curriculum. The built-in trainers call it after each iteration, as on one env.

        It may change any attribute, if all members change it alike. An env that is no `MujocoEnv` may have it too.

        Args:
            env_steps: The number of env steps in the run so far.
        """

    def reset_info(self) -> Info:
        """Return the entries that `reset_diagnostics` gives for the present state."""
        return single.entries(self.reset_diagnostics(self._physics()))

    @any_signature
    def reset(self, init_state: ArrayLike | None = None, **attributes: object) -> Observation:
        """Start an episode.

        Args:
            init_state: `qpos` followed by `qvel`, in place of what `initial_state` would choose.
            **attributes: Values for `per_member` attributes. They win over those of `new_episode`.

        Returns:
            The episode's first observation.
        """
        start = None if init_state is None and not attributes else self.check_reset(init_state, **attributes)
        return single.reset(self, start, attributes)

    def check_reset(self, init_state: ArrayLike | None = None, **attributes: object) -> Array | None:
        """Check the arguments of a `reset`, and change nothing.

        Args:
            init_state: As for `reset`.
            **attributes: As for `reset`.

        Returns:
            A copy of `init_state` as an array, or None if there is none.

        Raises:
            TypeError: If `per_member` does not list one of the attributes.
            ValueError: If `init_state` has the wrong length or is not finite, or an attribute would change its shape.
        """
        if unknown := attributes.keys() - {*self._declared.per_member}:
            message = f"reset() got {sorted(unknown)}, which {type(self).__name__}.per_member does not list"
            if unknown & {"seed", "options"}:
                message += (
                    ". To seed an env, call env.seed(1) before reset(). "
                    "For Gymnasium's reset(seed=, options=), use rlframe.to_gymnasium(env)."
                )
            raise TypeError(message)
        for name, value in attributes.items():
            numbers.check_per_member(self, name, value)
        model = self._sim.model
        return None if init_state is None else finite_array("init_state", init_state, (model.nq + model.nv,)).copy()

    def step(self, action: Action) -> Step[float, bool]:
        """Apply one action for `frame_skip` physics steps.

        If the physics diverges, the episode ends with a reward of 0 and `info["diverged"]`.

        Args:
            action: An element of `action_space`.

        Returns:
            The next observation, the reward, whether the episode has ended, and `info` with the reward's parts.

        Raises:
            ValueError: If the action has the wrong shape or is not finite. The state is then unchanged.
        """
        return single.step(self, self._checked_action(action))

    def get_current_obs(self) -> Observation:
        """Return the observation of the present state, as a copy that the caller may keep."""
        if self._number_types and self._members is None:
            numbers.conform_all(vars(self), self._number_types)
        observed = self.observe(self._sim.data if self._members is None else self._members.data)
        return single.observation(observed, self._declared.keeps_types)

    @_default
    def forward_dynamics(self, action: Action) -> None:
        """Run the physics for one step, and bring all of `data` up to date. A `step` of your own calls this.

        If the physics diverges, the state is put back to where it was, and `step` ends the episode.

        Args:
            action: An element of `action_space`. It passes through `before_physics`, and is then applied for
                `frame_skip` physics steps.
        """
        self._own_simulation()
        single.simulate(self, self._checked_action(action), single.own_attributes(self))

    def inject_action_noise(self, action: Array) -> Array:
        """Return the controls `action` with the noise that `action_noise` asks for, which is drawn from `rng`."""
        if not self.action_noise:
            return action
        return action + self.rng.standard_normal(len(action)) * (self.action_noise * self._half_range)

    @_default
    def set_state(self, qpos: ArrayLike, qvel: ArrayLike) -> None:
        """Start afresh from a state: at time zero, with a cold solver, and with no controls but a keyframe's.

        Args:
            qpos: The positions, `model.nq` numbers.
            qvel: The velocities, `model.nv` numbers.
        """
        sim = self._own_simulation()
        position, velocity = finite_array("qpos", qpos, (sim.model.nq,)), finite_array("qvel", qvel, (sim.model.nv,))
        lost_writes.refuse(self)
        sim.restart(position.copy(), velocity.copy(), self._declared.rules)
        clock.note_move(self)

    def effort(self, action: Array) -> Array:
        """Measure the size of an action, for a control cost.

        Args:
            action: A value for each actuator. It may have a leading axis.

        Returns:
            The sum over the actuators of (action / half of its range)². An actuator without limits counts as ±1.
        """
        return sum_of_squares(action / self._half_range)

    def get_body_com(self, body_name: str) -> Array:
        """Return the centre of mass (x, y, z) of the body called `body_name` and all that hangs from it."""
        return self._physics().subtree_com[..., self._body_id(body_name), :].copy()

    def get_body_comvel(self, body_name: str) -> Array:
        """Return the velocity of the centre of mass of the body called `body_name` and all that hangs from it."""
        return self._physics().subtree_linvel[..., self._body_id(body_name), :].copy()

    def get_body_xmat(self, body_name: str) -> Array:
        """Return the orientation of the body called `body_name`, as a 3 by 3 rotation matrix."""
        flat = self._physics().xmat[..., self._body_id(body_name), :]
        return flat.reshape(*flat.shape[:-1], 3, 3).copy()

    def cast_rays(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        groups: int | Iterable[int] | None = None,
        exclude: str | int | None = None,
    ) -> Array:
        """Measure the distance to the nearest geom along some rays, as `mj_ray` does in the present state.

        Args:
            origins: Points in the world's frame, with x, y and z in the last axis.
            directions: Vectors likewise. The two broadcast together. In a batch, the result's first axis must be the
                members', unless there is only one ray.
            groups: The numbers of the geom groups that rays can hit. None means all.
            exclude: The name or number of a body whose own geoms rays pass through.

        Returns:
            A distance for each ray, in lengths of its direction, or -1 where it hits nothing.
        """
        body = -1 if exclude is None else rays.body_index(self._sim.model, "exclude", exclude)
        starts, ways = rays.broadcast(origins, directions)
        if hasattr(self._members, "cast_rays"):
            return self._members.cast_rays(starts, ways, rays.group_flags(groups), body)
        sim, rows = self._current_simulation(), (starts.reshape(-1, 3), ways.reshape(-1, 3))
        found = queries.ray_distances(sim.model, sim.data, *rows, rays.group_flags(groups), body)
        return found.reshape(starts.shape[:-1])[()]

    def jacobian(self, body: str | int, point: ArrayLike) -> tuple[Array, Array]:
        """Compute how a point that moves with a body depends on `qvel`, as `mj_jac` does in the present state.

        Args:
            body: The body's name or number.
            point: Its x, y and z in the world's frame. In a batch it may have the leading axis.

        Returns:
            The linear and the angular Jacobian, each of shape (3, nv), and in a batch with the leading axis.
        """
        index, where = rays.body_index(self._sim.model, "body", body), rays.vectors("point", point)
        if hasattr(self._members, "jacobian"):
            return self._members.jacobian(index, where)
        if where.ndim > 1:
            raise ValueError(f"point must be one point, got shape {where.shape}")
        sim = self._current_simulation()
        return queries.jacobians(sim.model, sim.data, index, where)

    def draw(self, width: int = 480, height: int = 360, camera: CameraChoice = None) -> Array:
        """Make a picture of the present state.

        Args:
            width: The picture's width in pixels.
            height: Its height in pixels.
            camera: The name or number of one of the model's cameras, or an `MjvCamera`. By default the view follows the
                robot.

        Returns:
            A uint8 array of shape (height, width, 3).
        """
        return self._sim.draw(width, height, camera)

    def close(self) -> None:
        super().close()
        self._sim.close()

    def _physics(self) -> Physics:
        return self._sim.data if self._members is None else self._members.data

    def _control_range(self) -> tuple[Array, ...]:
        if self._declared.rules.varying:
            return tuple(np.moveaxis(self.model.actuator_ctrlrange, -1, 0))
        return self._sim.control_range()

    def _own_simulation(self) -> Simulation:
        return self._sim if self._members is None else self._members.own_simulation()

    def _current_simulation(self) -> Simulation:
        """With constants that follow what a hook has just written to the model."""
        (sim := self._own_simulation()).update_constants(self._declared.rules)
        return sim

    @cached
    def _declared(self) -> Declarations:
        return declarations_of(self, MujocoEnv, self._start_key)

    @cached
    def _member_counter(self) -> int:
        return first_counter(self.rng)

    def _take_counters(self, draws: int) -> Array:
        if self._members is not None:
            return self._members.take_counters(draws)
        counter = self._member_counter
        vars(self)["_member_counter"] = (counter + stride(draws)) % 2**64
        return np.array(counter, np.uint64)

    def _set_stream(self, rng: Any) -> None:
        super()._set_stream(rng)
        vars(self)["_member_counter"] = first_counter(rng)

    def _construct(self, run_constructor: Callable[[], None]) -> None:
        super()._construct(run_constructor)
        attributes = vars(self)
        attributes.pop("_declared", None)
        if "_sim" not in attributes:
            return
        if isinstance(self.rng, np.random.Generator):  # Now, so that it does not depend on when it is first used.
            attributes["_member_counter"] = self._member_counter
        declared = self._declared
        self._sim.update_constants(declared.rules)
        found = {name: attributes.get(name, getattr(type(self), name, None)) for name in declared.per_member}
        # As in a batch, each is no view, and not the array of another attribute or of the class.
        attributes.update({name: value.copy() for name, value in found.items() if isinstance(value, np.ndarray)})
        # Classes from before these hooks existed may rely on Python's own numbers.
        if self.batched and any(getattr(declared, hook) for hook in OPTIONAL_HOOKS):
            types = {name: dtype.char for name, value in found.items() if (dtype := numbers.type_of(value)) is not None}
            attributes.update(
                {name: numbers.conformed(found[name], types[name]) for name in types}, _number_types=types
            )

    def _body_id(self, name: str) -> int:
        model = self._sim.model
        index = mujoco.mj_name2id(model, BODY, name)
        if index < 0:
            raise ValueError(
                f"body_name must be one of {[model.body(i).name for i in range(model.nbody)]}, got {name!r}"
            )
        return index

    def _read_model(self, file_path: Any) -> ModelSource:
        return read_model(find_model(self, file_path))

    def _simulation_of(self, model: Model | None) -> Simulation:
        given = self.FILE if model is None else model
        if isinstance(given, mujoco.MjSpec):
            return specs.simulation_of(given)
        if isinstance(given, str) and given.lstrip().startswith("<"):
            return Simulation(read_model(Path.cwd() / "model.xml", given))
        return Simulation(self._read_model(model))

    def _adopt_model(self, key: int | None) -> None:
        model = self._sim.model
        low, high = model.actuator_ctrlrange.T
        self._half_range = np.where(model.actuator_ctrllimited, (high - low) / 2, 1.0)
        vars(self).pop("_declared", None)
        self._start_key = key
        in_model = models.custom_numeric(model, "init_qpos") if key is None else model.key_qpos[key].copy()
        self.init_qpos = model.qpos0.copy() if in_model is None else in_model
        if len(self.init_qpos) != model.nq:
            self.init_qpos = self._fitted_init_qpos(self.init_qpos)
        self.init_qvel = np.zeros(model.nv) if key is None else model.key_qvel[key].copy()
        MujocoEnv.set_state(self, self.init_qpos, self.init_qvel)

    def _fitted_init_qpos(self, given: Array) -> Array:
        """A model that includes a robot and adds joints of its own has an `init_qpos` for the robot alone."""
        rest = self._sim.model.qpos0[len(given) :]
        if not len(rest):
            raise ValueError(
                f"init_qpos in {self._sim.source.name} has {len(given)} numbers for {self._sim.model.nq} positions"
            )
        return np.concatenate([given, rest])

    def _start_noise(self, rng: np.random.Generator) -> Array:
        """One member's draws for the default start."""
        model = self._sim.model
        return rng.standard_normal(model.nq + model.nv)

    def _position_to_note(self) -> Callable[[Physics], Array] | None:
        """For tasks that reward a velocity as a difference of positions."""
        return None

    def _observation_bound(self) -> float:
        return BIG

    def _perturbed_start(self, noise: Array) -> tuple[Array, Array]:
        """The default start for `noise`, which may have a leading axis."""
        nq = self._sim.model.nq
        qpos = np.asarray(self.init_qpos).ravel() + POSITION_NOISE * noise[..., :nq]
        return qpos, np.asarray(self.init_qvel).ravel() + VELOCITY_NOISE * noise[..., nq:]

    def _checked_action(self, action: Any) -> Any:
        """`action` as the hooks get it: a copy that they may keep."""
        if self._declared.before_physics:
            action = trees.snapshot(self.action_space.checked("action", action))
            if not (isinstance(action, np.ndarray) and action.dtype.kind == "f"):
                return trees.map_leaves(numbers.as_numpy, action) if self.batched else action
        else:
            shape = self._sim.controls_shape()
            if not (type(action) is np.ndarray and action.dtype.kind == "f" and action.shape == shape):
                action = finite_array("action", action, shape)
            action = action.astype(FLOAT64)
        if not math.hypot(*(action if action.ndim == 1 else action.ravel()).tolist()) < MAX_ACTION:
            raise ValueError(f"action must be finite, and below {MAX_ACTION:g}, got {action}")
        return action

    def _end_if_diverged(self, result: Any, divergences_before: int) -> Any:
        """For a subclass's own `step`. Saved bytecode calls this too, so its name and arguments stay."""
        if "_sim" in vars(self) and self._sim.has_diverged():  # The subclass called mj_step itself.
            single.recover(self, Divergence(True, self._sim.data.qpos, self._sim.data.qvel))
        return result if self._divergences == divergences_before else divergence.ended(result, True)

    def _rebuild(self, attributes: dict[str, Any]) -> None:
        # The constructor gets the loaded simulation: it needs no file then, and what it makes refers to that one.
        sim = vars(self)["_sim"] = attributes["_sim"]
        model, data = sim.model, sim.data
        original, saved = copy.copy(model), state.capture(model, data)
        super()._rebuild(attributes)
        sim.model, sim.data = model, data
        models.apply_edits(model, models.find_edits(original, model))
        state.restore(model, data, saved)


def _key_index(model: mujoco.MjModel, keyframe: str | None) -> int | None:
    names = [model.key(index).name for index in range(model.nkey)]
    if keyframe is not None and keyframe not in names:
        raise ValueError(f"keyframe must be one of the model's keys {names}, got {keyframe!r}")
    return None if keyframe is None else names.index(keyframe)


def _space_around(observation: Any, bound: float, keeps_types: bool) -> Space:
    if isinstance(observation, dict):
        return Dict({name: _space_around(part, bound, keeps_types) for name, part in observation.items()})
    dtype: np.dtype[Any] = observation.dtype if keeps_types else FLOAT64
    if dtype.kind == "f":
        return Box(-bound, bound, np.shape(observation), dtype)
    return Box(np.iinfo(dtype).min, np.iinfo(dtype).max, observation.shape, dtype)
