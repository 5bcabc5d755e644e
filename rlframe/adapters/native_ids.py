"""The ids "native/Hopper-v5" and so on, which stand in for Gymnasium's own."""

import functools
import inspect
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from rlframe.adapters import five_values
from rlframe.adapters.vector import GymnasiumVectorAdapter, Seeds, checked_mode, is_one_seed, picked_seeds
from rlframe.batch import EnvBatcher
from rlframe.core.checks import Array, count, finite_array
from rlframe.core.randomness import make_rng, resolve_seed
from rlframe.core.trees import Info, Tree
from rlframe.serializable import Serializable
from rlframe.suites.gym.spaces import to_gym_space
from rlframe.tasks.v5 import TASKS

RENDER_MODES = ["human", "rgb_array", "depth_array", "rgbd_tuple"]
DEPTH_MODES = ("depth_array", "rgbd_tuple")
WHOLE_NUMBERS = {"InvertedPendulum-v5": "reward_survive"}  # An integer in Gymnasium's info. Reward terms are floats.
GYMNASIUMS_OWN = frozenset({"env", "metadata", "render_mode", "spec", "observation_space", "action_space", "np_random"})
KEYWORDS = frozenset(name for task in TASKS.values() for name in inspect.signature(task.__init__).parameters)


def _our_name(name: str) -> str:
    """Gymnasium keeps a keyword such as `ctrl_cost_weight` in `_ctrl_cost_weight`, where curricula change it."""
    return name[1:] if name[:1] == "_" and name[1:] in KEYWORDS else name


class NativeEnv(Serializable, gymnasium.Env):
    """One of the v5 tasks as a Gymnasium env: what `gymnasium.make("rlframe:native/Hopper-v5")` wraps.

    The task is in the attribute `env`. Its public attributes, such as `data`, can be read and set here too.

    Args:
        task: The name of the task, such as `"Hopper-v5"`.
        render_mode: None, `"human"`, `"rgb_array"`, `"depth_array"` or `"rgbd_tuple"`.
        seed: Fixes the episodes until `reset` gets another seed. Without it, one is drawn from the global `np.random`.
        **kwargs: Keywords for the task, which are those of Gymnasium's own.
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # `gymnasium.make` reads it from the class.
    _transient = ("_depth_renderer",)
    _depth_renderer: Any = None

    def __init__(self, task: str, render_mode: str | None = None, seed: int | None = None, **kwargs: Any) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise ValueError(f"render_mode must be None or one of {RENDER_MODES}, got {render_mode!r}")
        self._np_random_seed = resolve_seed(seed)
        self.env = env = TASKS[task](seed=self._np_random_seed, **kwargs)
        self._whole_number = WHOLE_NUMBERS.get(task)
        self.render_mode = render_mode
        self.metadata = {"render_modes": list(RENDER_MODES), "render_fps": round(1 / env.dt)}
        self.observation_space = to_gym_space(env.observation_space, gymnasium)
        self.action_space = to_gym_space(env.action_space, gymnasium)
        five_values.seed_samplers(env, self.observation_space, self.action_space)

    @property
    def _np_random(self) -> np.random.Generator:
        return self.env.rng

    @_np_random.setter
    def _np_random(self, rng: np.random.Generator) -> None:
        self.env.rng = rng

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, Info]:
        """Start an episode.

        Args:
            seed: Seeds the task first. None lets its random stream go on.
            options: Ignored, as by Gymnasium's own tasks.

        Returns:
            The first observation, and an info dict.
        """
        if seed is not None:
            self._np_random_seed = resolve_seed(seed)
            self.env.rng = make_rng(seed)  # Seeding works in place, and the caller may hold the old generator.
            self.env.seed(seed)
        observation = self.env.reset()
        if self.render_mode == "human":
            self.render()
        return observation, self.env.reset_info()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        """Apply one action.

        Args:
            action: An element of `action_space`.

        Returns:
            `(observation, reward, terminated, False, info)`. Truncation is left to Gymnasium's `TimeLimit`.
        """
        observation, reward, done, info = self.env.step(action)
        if self._whole_number:
            info[self._whole_number] = int(info[self._whole_number])
        if self.render_mode == "human":
            self.render()
        return observation, reward, done, False, info

    def set_state(self, qpos: Array, qvel: Array) -> None:
        """Set the position and velocity. As in Gymnasium, the time, the controls and the solver's warm start stay.

        Args:
            qpos: The joint positions, `model.nq` numbers.
            qvel: The joint velocities, `model.nv` numbers.
        """
        model, data = self.env.model, self.env.data
        data.qpos[:], data.qvel[:] = finite_array("qpos", qpos, (model.nq,)), finite_array("qvel", qvel, (model.nv,))
        mujoco.mj_forward(model, data)

    def state_vector(self) -> Array:
        """Return the joint positions followed by the joint velocities, as one new array."""
        return np.concatenate([self.env.data.qpos, self.env.data.qvel])

    def _get_obs(self) -> Array:
        """Private in Gymnasium too, but it is how scripts observe after `set_state`."""
        return self.env.get_current_obs()

    def render(self) -> Any:
        """Draw the task as `render_mode` says.

        Returns:
            An image for `"rgb_array"`, a depth image for `"depth_array"`, both for `"rgbd_tuple"`, and otherwise None.
        """
        if self.render_mode not in DEPTH_MODES:
            return None if self.render_mode is None else self.env.render(mode=self.render_mode)
        if self._depth_renderer is None:
            from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer  # It loads GLFW.

            env = self.env
            buffer = env.model.vis.global_
            buffer.offwidth, buffer.offheight = max(buffer.offwidth, env.width), max(buffer.offheight, env.height)
            self._depth_renderer = MujocoRenderer(
                env.model, env.data, env.default_camera_config, env.width, env.height,
                camera_id=env.camera_id, camera_name=env.camera_name, visual_options=env.visual_options,
            )  # fmt: skip
        else:
            self._depth_renderer.viewer.make_context_current()
        return self._depth_renderer.render(self.render_mode)

    def close(self) -> None:
        """Free the task's windows and renderers."""
        if self._depth_renderer is not None:
            self._depth_renderer.close()
            self._depth_renderer = None
        self.env.close()

    def __getattr__(self, name: str) -> Any:
        name = _our_name(name)
        if name.startswith("_") or name == "seed" or "env" not in vars(self):  # Gymnasium warns of a `seed` method.
            return object.__getattribute__(self, name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: object) -> None:
        name = _our_name(name)
        if name[0] != "_" and name not in GYMNASIUMS_OWN and name not in vars(self) and self._is_the_tasks(name):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    def _is_the_tasks(self, name: str) -> bool:
        return "env" in vars(self) and not hasattr(type(self), name) and self.env.holds_attribute(name)


class NativeVectorEnv(GymnasiumVectorAdapter):
    """A batch of one of the v5 tasks: what `gymnasium.make_vec("rlframe:native/Hopper-v5", n)` returns.

    It follows Gymnasium's rules for seeds and options, and a task that ends on its last allowed step is both terminated
    and truncated.

    Args:
        task: The name of the task, such as `"Hopper-v5"`.
        env: A batch of that task.
        render_mode: None, `"rgb_array"`, `"rgb_array_list"`, or `"human"`, which shows one member.
        mode: When a member whose episode has ended restarts. See `to_gymnasium`.
        seed: Member i gets `seed + i`.
    """

    _reports_both_flags = True

    def __init__(self, task: str, env: EnvBatcher, render_mode: str | None, mode: AutoresetMode, seed: int) -> None:
        super().__init__(env, render_mode, mode)
        self._whole_number = WHOLE_NUMBERS.get(task)
        listed = ["rgb_array_list"] if render_mode == "rgb_array_list" else []
        self.metadata.update(render_modes=RENDER_MODES + listed, render_fps=round(self.metadata["render_fps"]))
        self._seeds = [seed] * self.num_envs
        self._seed(seed, np.ones(self.num_envs, bool))

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        """Start new episodes, in all members or in some, as `SyncVectorEnv` does.

        Args:
            seed: One number, of which member i gets `seed + i`, or a list with a seed for each member. None, alone or
                in the list, lets a stream go on.
            options: `options["reset_mask"]` has a boolean for each member, true for those to reset. Other options are
                ignored.

        Returns:
            The observations of all members, and the infos of those that were reset.
        """
        return super().reset(seed=seed, options={k: v for k, v in (options or {}).items() if k == "reset_mask"})

    def _step_info(self, ours: Info) -> Info:
        if self._whole_number in ours:
            ours[self._whole_number] = ours[self._whole_number].astype(int)
        return super()._step_info(ours)

    def _seed(self, seed: Seeds, mask: Array) -> None:
        if is_one_seed(seed):
            seed = range(first := resolve_seed(seed), first + self.num_envs)
        seeds = picked_seeds(seed, mask)
        self.env.seed(seeds)
        self._seeds = [old if new is None else new for old, new in zip(self._seeds, seeds, strict=True)]

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """A copy of each member's stream."""
        return tuple(self.env.get_attr("rng"))

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """Each member's latest seed."""
        return tuple(self._seeds)

    def call(self, name: str, /, *args: object, **kwargs: object) -> tuple[Any, ...]:
        name = _our_name(name)
        return getattr(self, name) if name in ("np_random", "np_random_seed") else super().call(name, *args, **kwargs)

    def set_attr(self, name: str, values: object) -> None:
        super().set_attr("rng" if name == "np_random" else _our_name(name), values)
        if name == "np_random":
            self._seeds = [-1] * self.num_envs  # Gymnasium's mark for an unknown seed.


def make_native_batch(
    task: str,
    num_envs: int,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    disable_env_checker: bool | None = None,
    seed: int | None = None,
    backend: str = "auto",
    workers: int | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """Make the vector env of a native id. `gymnasium.make_vec` calls this with its own keywords.

    Args:
        task: The name of the task, such as `"Hopper-v5"`.
        num_envs: The number of members.
        max_episode_steps: The time limit. None means the task's own, and -1 means none.
        render_mode: As in Gymnasium. `"human"` shows one member.
        autoreset_mode: When a member whose episode has ended restarts. See `to_gymnasium`.
        disable_env_checker: Passed to `gymnasium.make`, which only the depth modes use.
        seed: Member i gets `seed + i`. Without it, one is drawn from the global `np.random`.
        backend: Where the members run, as in `EnvBatcher`.
        workers: The number of threads, processes or actors, as in `EnvBatcher`.
        **kwargs: Keywords for the task, which are those of Gymnasium's own.

    Returns:
        A `NativeVectorEnv`, or for `"depth_array"` and `"rgbd_tuple"` a `SyncVectorEnv` of single envs.
    """
    mode, seed = checked_mode(autoreset_mode), resolve_seed(seed)
    steps = TASKS[task].time_limit if max_episode_steps is None else max_episode_steps
    limit = None if steps == -1 else count("max_episode_steps", steps)
    if render_mode is not None and render_mode.removesuffix("_list") in DEPTH_MODES:  # A batch draws only colours.
        make = functools.partial(gymnasium.make, f"native/{task}", steps, disable_env_checker, render_mode=render_mode)
        makers = [functools.partial(make, seed=seed + member, **kwargs) for member in range(num_envs)]
        return SyncVectorEnv(makers, autoreset_mode=mode)
    five_values.check_render_mode(render_mode)
    batch = EnvBatcher(TASKS[task], (), kwargs, num_envs, seed=seed, backend=backend, workers=workers)
    batch.horizon = limit  # The adapter ends episodes there, and so knows of both flags.
    return NativeVectorEnv(task, batch, render_mode, mode, seed)


def register_native_ids() -> None:
    """Make `gymnasium.make("native/Hopper-v5")` and its siblings work."""
    for task, env_class in TASKS.items():
        if (env_id := f"native/{task}") not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="rlframe:NativeEnv",
                vector_entry_point="rlframe:make_native_batch",
                reward_threshold=getattr(gymnasium.registry.get(task), "reward_threshold", None),
                max_episode_steps=env_class.time_limit,
                kwargs={"task": task},
            )
