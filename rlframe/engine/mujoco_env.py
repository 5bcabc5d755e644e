"""MujocoEnv, the base of the robots."""

import copy
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import mujoco
import numpy as np

from rlframe.core.checks import Array, count, finite_array, real
from rlframe.core.randomness import global_state_kept
from rlframe.engine.terms import Physics, sum_of_squares
from rlframe.env.base import Env, Step, cached, default
from rlframe.physics import models, state
from rlframe.physics.locate import find_model
from rlframe.physics.mjcf import ModelSource, read_model
from rlframe.physics.profiler import unprofiled
from rlframe.physics.simulation import Simulation, is_sane
from rlframe.spaces import Box

BIG = 1e6  # The bound of observations.
POSITION_NOISE, VELOCITY_NOISE = 0.01, 0.1  # Standard deviations at a reset.
BODY = int(mujoco.mjtObj.mjOBJ_BODY)
PER_STEP_METHODS = ("step", "reset", "get_current_obs", "forward_dynamics", "inject_action_noise", "set_state")


def _reporting_divergence(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a subclass's own `step`, so that it too ends the episode when the physics diverges."""

    @functools.wraps(step)
    def checked_step(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = self._divergences
        return self._end_if_diverged(step(self, *args, **kwargs), before)

    checked_step.reports_divergence = True  # type: ignore[attr-defined]
    return checked_step


class MujocoEnv(Env):
    """An env that simulates an MJCF model. `model` and `data` are MuJoCo's own objects.

    Subclasses either override `step`, `reset` and `get_current_obs` and call `forward_dynamics`, or define the
    hooks `observe`, `reward_terms`, `is_done` and `initial_state`. See docs/environments.md.
    """

    FILE: ClassVar[Any] = None
    """The default model. A relative path is looked for beside the class's source file, then in assets/."""

    batched: ClassVar[bool] = False
    """True if the hooks accept a leading batch axis, and members differ only in physics state. Not inherited."""

    per_member: ClassVar[tuple[str, ...]] = ()
    """Attributes in which members may differ all the same. `reset` takes them as keywords."""

    step_seconds = 5e-5
    frame_skip: int
    _divergences = 0
    _transient = ("_batch_data",)
    _batch_data: Physics = None  # What `data` is while a native batch runs the hooks.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.batched = vars(cls).get("batched", False)
        overridden = [name for name in PER_STEP_METHODS if getattr(cls, name) is not getattr(MujocoEnv, name)]
        if cls.batched and overridden:
            raise TypeError(
                f"{cls.__name__} declares batched = True but overrides {', '.join(overridden)}, which a native batch "
                "never calls. Use the hooks (observe, reward_terms, is_done, initial_state), or remove `batched`."
            )
        if "step" in overridden and not hasattr(cls.step, "reports_divergence"):
            cls.step = _reporting_divergence(cls.step)  # type: ignore[method-assign]

    def __init__(
        self,
        file_path: str | os.PathLike[str] | None = None,
        *,
        action_noise: float = 0.0,
        frame_skip: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self.action_noise = real("action_noise", action_noise, low=0)
        if "_sim" not in vars(self):  # It is there when the constructor runs again on load.
            self._sim = Simulation(self._read_model(file_path))
        if frame_skip is None and getattr(self, "frame_skip", None) is None:
            in_model = models.custom_numeric(self._sim.model, "frame_skip")
            frame_skip = 1 if in_model is None else in_model[0]
        if frame_skip is not None:
            self.frame_skip = count("frame_skip", frame_skip)
        self._adopt_model()

    def load_model(self, file_path: str | os.PathLike[str]) -> None:
        """Switch to another MJCF file, at its initial state."""
        self._sim = Simulation(self._read_model(file_path))
        for name in ("observation_space", "action_space"):
            vars(self).pop(name, None)
        self._adopt_model()

    @property
    def model(self) -> Any:
        return self._sim.model

    @model.setter
    def model(self, model: Any) -> None:
        self._sim.model = model

    @property
    def data(self) -> Physics:
        return self._sim.data if self._batch_data is None else self._batch_data

    @data.setter
    def data(self, data: Any) -> None:
        self._sim.data = data

    @default
    def dt(self) -> float:
        """The seconds of simulated time in one step."""
        return self._sim.model.opt.timestep * self.frame_skip

    @cached
    def action_space(self) -> Box:
        model = self._sim.model
        limited = model.actuator_ctrllimited.astype(bool)[:, None]
        return Box(*np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf]).T)

    @cached
    def observation_space(self) -> Box:
        try:
            observation = self.get_current_obs()
        except AttributeError:  # It needs something that `reset` sets.
            with global_state_kept():
                observation = copy.deepcopy(self).reset()
        return Box(-BIG, BIG, np.shape(observation))

    @default
    def action_bounds(self) -> tuple[Array, Array]:
        return self.action_space.bounds

    def observe(self, data: Physics) -> Array:
        """The observation. By default, all positions and velocities."""
        return np.concatenate([data.qpos, data.qvel], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> dict[str, Any]:
        """The named parts of the reward, at the state after the step. They are summed, and listed in `info`."""
        return {}

    def is_done(self, data: Physics) -> Any:
        return False

    def initial_state(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """One `(qpos, qvel)` to start an episode from."""
        model = self._sim.model
        return self._perturbed_start(rng.standard_normal(model.nq + model.nv))

    def reset(self, init_state: Any = None, **attributes: Any) -> Array:
        """Start an episode, from `init_state` (qpos followed by qvel) if given. Keywords are `per_member` values."""
        model = self._sim.model
        self._check_reset_keywords(attributes)
        if init_state is not None:
            init_state = finite_array("init_state", init_state, (model.nq + model.nv,))
        for name, value in attributes.items():
            setattr(self, name, copy.copy(value))
        self.set_state(*(self.initial_state(self.rng) if init_state is None else np.split(init_state, [model.nq])))
        return self.get_current_obs()

    def step(self, action: Any) -> Step:
        data, divergences = self._sim.data, self._divergences
        action = self._checked_action(action)
        if type(self).forward_dynamics is MujocoEnv.forward_dynamics:
            self._simulate(action)  # Spares checking the action again.
        else:
            self.forward_dynamics(action)
        terms, reward = {}, 0.0
        for name, value in self.reward_terms(data, action).items():
            terms[name] = value = float(value)
            reward += value  # Not `sum`, which rounds differently from a batch since Python 3.12.
        result = Step(self.get_current_obs(), reward, bool(self.is_done(data)), terms)
        if self._divergences != divergences:
            return Step(np.nan_to_num(result.observation), 0.0, True, dict.fromkeys(terms, 0.0), diverged=True)
        return result

    def get_current_obs(self) -> Array:
        return np.array(self.observe(self._sim.data), dtype=np.float64)

    def forward_dynamics(self, action: Any) -> None:
        """Apply `action` for `frame_skip` physics steps, and bring all of `data` up to date.

        If the physics diverges, the state is put back to where it was, and `step` ends the episode.
        """
        self._simulate(self._checked_action(action))

    def _simulate(self, action: Array) -> None:
        sim = self._sim
        model, data = sim.model, sim.data
        before = data.qpos.copy(), data.qvel.copy()
        data.ctrl[:] = self.inject_action_noise(action)
        with unprofiled:
            mujoco.mj_step(model, data, self.frame_skip)
            if sim.has_diverged():
                self._recover(*before)
            else:
                state.refresh(model, data)

    def inject_action_noise(self, action: Array) -> Array:
        if not self.action_noise:
            return action
        return action + self.rng.standard_normal(len(action)) * (self.action_noise * self._half_range)

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Start afresh from this position and velocity: time zero, no controls, and a cold solver."""
        model, data = self._sim.model, self._sim.data
        qpos, qvel = finite_array("qpos", qpos, (model.nq,)).copy(), finite_array("qvel", qvel, (model.nv,)).copy()
        with unprofiled:
            mujoco.mj_resetData(model, data)
            data.qpos[:], data.qvel[:] = qpos, qvel
            state.refresh(model, data)

    def effort(self, action: Array) -> Array:
        """Σ (action / half of its range)²."""
        return sum_of_squares(action / self._half_range)

    def get_body_com(self, body_name: str) -> Array:
        """The centre of mass of the body and all that hangs from it."""
        return self._physics().subtree_com[..., self._body_id(body_name), :].copy()

    def get_body_comvel(self, body_name: str) -> Array:
        """The velocity of `get_body_com`."""
        return self._physics().subtree_linvel[..., self._body_id(body_name), :].copy()

    def get_body_xmat(self, body_name: str) -> Array:
        """The body's orientation, as a 3 by 3 matrix."""
        flat = self._physics().xmat[..., self._body_id(body_name), :]
        return flat.reshape(*flat.shape[:-1], 3, 3).copy()

    def draw(self, width: int = 480, height: int = 360, camera: Any = None) -> Array:
        return self._sim.draw(width, height, camera)

    def close(self) -> None:
        super().close()
        self._sim.close()

    def _physics(self) -> Physics:
        return self._sim.data if self._batch_data is None else self._batch_data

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

    def _adopt_model(self) -> None:
        model = self._sim.model
        low, high = model.actuator_ctrlrange.T
        self._half_range = np.where(model.actuator_ctrllimited, (high - low) / 2, 1.0)
        in_model = models.custom_numeric(model, "init_qpos")
        self.init_qpos = model.qpos0.copy() if in_model is None else in_model
        if len(self.init_qpos) != model.nq:
            self.init_qpos = self._fitted_init_qpos(self.init_qpos)
        self.init_qvel = np.zeros(model.nv)
        MujocoEnv.set_state(self, self.init_qpos, self.init_qvel)

    def _fitted_init_qpos(self, given: Array) -> Array:
        """A model that includes a robot and adds joints of its own has an `init_qpos` for the robot alone."""
        rest = self._sim.model.qpos0[len(given) :]
        if not len(rest):
            raise ValueError(
                f"init_qpos in {self._sim.source.name} has {len(given)} numbers for {self._sim.model.nq} positions"
            )
        return np.concatenate([given, rest])

    def _perturbed_start(self, noise: Array) -> tuple[Array, Array]:
        """The default start for standard normal `noise`, which may have a leading axis."""
        nq = self._sim.model.nq
        qpos = np.asarray(self.init_qpos).ravel() + POSITION_NOISE * noise[..., :nq]
        return qpos, np.asarray(self.init_qvel).ravel() + VELOCITY_NOISE * noise[..., nq:]

    def _checked_action(self, action: Any) -> Array:
        return finite_array("action", action, self._sim.data.ctrl.shape)

    def _check_reset_keywords(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name != "init_state" and name not in self.per_member]:
            raise TypeError(f"reset() got {sorted(unknown)}, which {type(self).__name__}.per_member does not list")

    def _recover(self, qpos: Array, qvel: Array) -> None:
        self._divergences += 1
        MujocoEnv.set_state(self, *self._last_sane_state(qpos, qvel))

    def _last_sane_state(self, qpos: Array, qvel: Array) -> tuple[Array, Array]:
        return (qpos, qvel) if is_sane(qpos, qvel) else (np.ravel(self.init_qpos), np.ravel(self.init_qvel))

    def _end_if_diverged(self, result: Any, divergences_before: int) -> Any:
        if "_sim" in vars(self) and self._sim.has_diverged():  # The subclass called mj_step itself.
            self._recover(self._sim.data.qpos, self._sim.data.qvel)
        if self._divergences == divergences_before:
            return result
        observation, _, _, info = result
        finite = {name: np.nan_to_num(v) if isinstance(v, float | np.ndarray) else v for name, v in info.items()}
        return Step(np.nan_to_num(observation).clip(-BIG, BIG), 0.0, True, finite, diverged=True)

    def _rebuild(self, attributes: dict[str, Any]) -> None:
        # The constructor gets the loaded simulation: it needs no file then, and what it makes refers to that one.
        sim = vars(self)["_sim"] = attributes["_sim"]
        model, data = sim.model, sim.data
        original, saved = copy.copy(model), state.capture(model, data)
        super()._rebuild(attributes)
        sim.model, sim.data = model, data
        models.apply_edits(model, models.find_edits(original, model))
        state.restore(model, data, saved)
