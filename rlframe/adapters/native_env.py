"""Gymnasium's own v5 classes, with their state kept in one of our tasks, which pickles exactly."""

import contextlib
import functools
import inspect
import os
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator
from numpy.typing import ArrayLike

from rlframe.adapters import five_values
from rlframe.core.checks import Array, warn
from rlframe.core.randomness import resolve_seed
from rlframe.core.trees import Info
from rlframe.engine.mujoco_env import Model
from rlframe.physics import models
from rlframe.rendering import gl
from rlframe.serializable import Serializable, arguments
from rlframe.tasks.v5 import TASKS, V5Env

RENDER_MODES = ["human", "rgb_array", "depth_array", "rgbd_tuple"]
SHARED = ("model", "data", "frame_skip", "init_qpos", "init_qvel", "rng", "action_noise")  # Under the task's names.
VIEW = ("width", "height", "camera_id", "camera_name", "visual_options")
HOOKS = ("new_episode", "initial_state", "before_physics", "reward_terms", "observe", "is_done", "diagnostics")


def fresh_seed() -> int:
    """A seed from the system. As in Gymnasium, the global `np.random` is left alone."""
    return int(np.random.default_rng().integers(2**62))


def task_id(task: V5Env) -> str:
    """Gymnasium's id for `task`."""
    return next(name for name, cls in TASKS.items() if isinstance(task, cls))


@functools.cache
def gymnasiums_class(task: str) -> Any:
    """The class behind Gymnasium's id `task`. It is imported on first use, because that loads GLFW."""
    return load_env_creator(str(gymnasium.registry[task].entry_point))


def keywords(task: str) -> list[str]:
    """The keywords that Gymnasium keeps under a private name, as `ctrl_cost_weight` in `_ctrl_cost_weight`."""
    others = ("self", "xml_file", "frame_skip", "default_camera_config", "kwargs")
    return [name for name in inspect.signature(TASKS[task].__init__).parameters if name not in others]


@functools.cache
def names_in_task(task: str) -> dict[str, str]:
    """For each attribute that is kept in the task, its name there."""
    public = {name: name for name in (*SHARED, *keywords(task)) if not hasattr(gymnasiums_class(task), name)}
    return public | {f"_{name}": name for name in keywords(task)} | {"_np_random": "rng"}


def _kept_in_task(name: str) -> property:
    return property(lambda self: getattr(self.env, name), lambda self, value: setattr(self.env, name, value))


@functools.cache
def _joined(base: "type[NativeEnv]", task: str) -> Any:
    """The class that derives from `base` and from Gymnasium's class for `task`."""
    if base._task == task:
        return base
    if base._task is not None:
        if "_base" not in vars(base):
            raise ValueError(f"{base.__name__} is a class for {base._task}, and cannot run {task}")
        return _joined(vars(base)["_base"], task)
    theirs = gymnasiums_class(task)
    body = {name: _kept_in_task(ours) for name, ours in names_in_task(task).items()}
    if "healthy_reward" in keywords(task) and hasattr(theirs, "healthy_reward"):  # Assigning it sets the keyword.
        body["healthy_reward"] = property(theirs.healthy_reward.fget, body["_healthy_reward"].fset)
    name = (theirs if base is NativeEnv else base).__name__
    return type(name, (base, theirs), {**body, "_task": task, "_base": base, "__module__": __name__})


class NativeEnv(Serializable, gymnasium.Env):
    """What `gymnasium.make("rlframe:native/Hopper-v5")` wraps: an instance of Gymnasium's class that pickles exactly.

    Gymnasium's code steps, resets and draws it. Its model, data, keywords and random stream are those of the
    `rlframe.v5` task in the attribute `env`, whose other public attributes can be read here too.

    Args:
        task: The name of the task, such as `"Hopper-v5"`. The class of an existing env needs none.
        render_mode: None, `"human"`, `"rgb_array"`, `"depth_array"` or `"rgbd_tuple"`.
        seed: Fixes the episodes until `reset` gets another seed. Without it, one comes from the system.
        **kwargs: Keywords for the task, which are those of Gymnasium's own.
    """

    state_version = 2
    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # `gymnasium.make` reads it from the class.
    _task: ClassVar[str | None] = None
    _keyframe: str | None = None

    def __init__(
        self, task: str | None = None, render_mode: str | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        if (task := task or type(self)._task) not in TASKS:
            raise ValueError(f"task must be one of {list(TASKS)}, got {task!r}")
        if render_mode not in (None, *RENDER_MODES):
            raise ValueError(f"render_mode must be None or one of {RENDER_MODES}, got {render_mode!r}")
        self._np_random_seed = fresh_seed() if seed is None else resolve_seed(seed)
        self.env = TASKS[task](seed=self._np_random_seed, **kwargs)
        self.render_mode = render_mode
        self._construct_gymnasiums()
        mujoco.mj_resetData(self.model, self.data)  # Gymnasium computes nothing before the first reset.
        five_values.seed_samplers(self.env, self.observation_space, self.action_space)

    @classmethod
    def _blank(cls, task: str) -> Self:
        """Pickles call this, since the joined class has no name to import it by."""
        return object.__new__(_joined(cls, task))

    @classmethod
    def _around(cls, task: V5Env) -> Self:
        """An env with Gymnasium's methods and properties, which work on `task` itself."""
        env = cls._blank(task_id(task))
        env.env, env._keyframe = task, dict(arguments.named(task)).get("keyframe")
        return env

    def _construct_gymnasiums(self) -> None:
        """Become an instance of Gymnasium's class, and run its constructor. The task's state stays as it is."""
        task, name = self.env, task_id(self.env)
        self.__class__ = _joined(type(self), name)
        given = dict(arguments.named(task))
        self._keyframe = given.get("keyframe")
        passed = {key: getattr(task, key) for key in ("frame_skip", *VIEW, *keywords(name))}
        camera = {key: np.array(v) if isinstance(v, tuple) else v for key, v in task.default_camera_config.items()}
        passed.update(default_camera_config=camera or None, max_geom=given.get("max_geom", 1000))
        if path := _model_path(given.get("file_path") or given["xml_file"]):
            passed["xml_file"] = path
        start = task.init_qpos, task.init_qvel
        self.metadata = NativeEnv.metadata
        vars(self).pop("mujoco_renderer", None)
        gymnasiums_class(name).__init__(self, render_mode=self.render_mode, **passed)
        task.init_qpos, task.init_qvel = start

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        if "mujoco_renderer" in vars(self):  # A program calls this to compile `fullpath` again.
            return super()._initialize_simulation()  # type: ignore[misc]
        self._fit_buffer()
        return self.model, self.data

    def _fit_buffer(self) -> None:
        buffer = self.model.vis.global_
        buffer.offwidth, buffer.offheight = max(buffer.offwidth, self.width), max(buffer.offheight, self.height)

    def _step_mujoco_simulation(self, ctrl: Array, n_frames: int) -> None:
        super()._step_mujoco_simulation(self.env.inject_action_noise(ctrl), n_frames)  # type: ignore[misc]

    def reset_model(self) -> Array:
        """Choose the state that an episode starts from, and return its observation."""
        if self._keyframe is not None:
            for name, value in models.keyframe_fields(self.model, self.model.key(self._keyframe).id).items():
                getattr(self.data, name)[...] = value
        return super().reset_model()  # type: ignore[misc]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, Info]:
        """Start an episode.

        Args:
            seed: Seeds the env first. None lets its random stream go on.
            options: Ignored, as by Gymnasium's own tasks.

        Returns:
            The first observation, and an info dict.
        """
        self._warn_of_hooks(vars(self.env))
        return super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed, options=options)

    def step(self, action: Array) -> tuple[Array, Any, bool, bool, Info]:
        """Apply one action.

        Args:
            action: An element of `action_space`.

        Returns:
            `(observation, reward, terminated, False, info)`. Truncation is left to Gymnasium's `TimeLimit`.
        """
        return super().step(action)

    def set_state(self, qpos: ArrayLike, qvel: ArrayLike) -> None:
        """Set the position and velocity. The time, the controls and the solver's warm start stay.

        Args:
            qpos: The joint positions, `model.nq` numbers.
            qvel: The joint velocities, `model.nv` numbers.
        """
        super().set_state(np.asarray(qpos), np.asarray(qvel))  # type: ignore[misc]

    def state_vector(self) -> Array:
        """Return the joint positions followed by the joint velocities, as one new array."""
        return super().state_vector()  # type: ignore[misc]

    def get_body_comvel(self, body_name: str) -> Array:
        """Return the velocity of the centre of mass of the body called `body_name` and all that hangs from it."""
        mujoco.mj_subtreeVel(self.model, self.data)  # Gymnasium's step leaves it out.
        return self.env.get_body_comvel(body_name)

    def load_model(self, file_path: Model) -> None:
        """Switch to another model, at its initial state.

        Args:
            file_path: The path of an MJCF or URDF file, MJCF text, or an `MjSpec`.
        """
        self.env.load_model(file_path)
        self.close()
        self._construct_gymnasiums()
        five_values.seed_samplers(self.env, self.observation_space, self.action_space)

    def render(self) -> Any:
        """Draw the env as `render_mode` says.

        Returns:
            An image for `"rgb_array"`, a depth image for `"depth_array"`, both for `"rgbd_tuple"`, and otherwise None.
        """
        if self.render_mode is None:
            return None
        if (viewer := self.mujoco_renderer.viewer) is not None and self.render_mode != "human":
            viewer.make_context_current()  # Another env may have drawn since.
        with _working_gl():
            return super().render()

    def close(self) -> None:
        """Free the windows and renderers."""
        super().close()
        self.env.close()

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        del state["_whole_number"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if type(self)._task is None:  # Version 1 was no instance of Gymnasium's class.
            saved = dict(vars(self))
            self._construct_gymnasiums()
            vars(self).update(saved)
            self._warn_of_hooks(vars(self.env))

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced = super().__reduce_ex__(protocol)
        base = vars(type(self)).get("_base")
        return reduced if base is None else (base._blank, (type(self)._task,), *reduced[2:])

    def __getattr__(self, name: str) -> Any:
        # Gymnasium warns of a `seed` method.
        if name[:1] == "_" or name == "seed" or hasattr(type(self), name) or "env" not in vars(self):
            return object.__getattribute__(self, name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._warn_of_hooks({name: value})
        super().__setattr__(name, value)
        if name in VIEW and "mujoco_renderer" in vars(self):
            setattr(self.env, name, value)
            self._renew_renderer()

    @staticmethod
    def _warn_of_hooks(attributes: dict[str, object]) -> None:
        for name in filter(lambda name: callable(attributes.get(name)), HOOKS):
            warn(f"A native id runs Gymnasium's code, which never calls {name}. Use rlframe.to_gymnasium(task).")

    def _renew_renderer(self) -> None:
        """Gymnasium's renderer reads the view's settings only when it is made."""
        old = self.mujoco_renderer
        old.close()
        self._fit_buffer()
        self.mujoco_renderer: Any = type(old)(
            self.model,
            self.data,
            old.default_cam_config,
            max_geom=old.max_geom,
            **{name: getattr(self, name) for name in VIEW} | ({} if self.camera_id is None else {"camera_name": None}),
        )


def _model_path(model: object) -> str | None:
    """The file that `model` names, as Gymnasium would find it. None for MJCF text or an `MjSpec`."""
    from gymnasium.envs.mujoco.mujoco_env import expand_model_path  # It loads GLFW.

    if not isinstance(model, str | os.PathLike):
        return None
    try:
        expand_model_path(os.fspath(model))
    except OSError:
        return os.path.abspath(model) if os.path.isfile(model) else None
    return os.fspath(model)


@contextlib.contextmanager
def _working_gl() -> Iterator[None]:
    """Without MUJOCO_GL, Gymnasium tries GLFW first, which fails on a machine that has no screen."""
    if "MUJOCO_GL" in os.environ or gl.backend() not in gl.HEADLESS or os.environ.get("DISPLAY"):
        yield
        return
    os.environ["MUJOCO_GL"] = str(gl.backend())
    try:
        yield
    finally:
        del os.environ["MUJOCO_GL"]
