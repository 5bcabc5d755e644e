"""Our envs and batches as Gymnasium's."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlframe.adapters import five_values
from rlframe.batch import EnvBatcher
from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, paths
from rlframe.env.base import TRUNCATED, Env, close_env
from rlframe.serializable import Serializable
from rlframe.suites.gym.spaces import to_gym_space
from rlframe.tasks.registry import EPISODE_STEPS, TASKS


def to_gymnasium(env: Env, render_mode: str | None = None) -> Any:
    """A `gymnasium.Env`, or for a batch a `gymnasium.vector.VectorEnv`, which turns the batch's `auto_reset` on."""
    if not isinstance(env, Env):
        raise TypeError(f"env must be an rlframe env, got {env!r}")
    return GymnasiumAdapter(env, render_mode) if env.nenvs is None else GymnasiumVectorAdapter(env, render_mode)


class GymnasiumAdapter(five_values.FiveValueEnv, gymnasium.Env):
    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self._adapt(env, render_mode, gymnasium)


class GymnasiumVectorAdapter(Serializable, VectorEnv):
    """Members restart in the step that ends their episode; `info["final_obs"]` then has its last observation."""

    def __init__(self, env: Any, render_mode: str | None = None) -> None:
        five_values.check_render_mode(render_mode)
        self.env = env
        env.unwrapped.auto_reset = True
        self.num_envs = env.nenvs
        self.render_mode = render_mode
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": five_values.RENDER_MODES}
        self.single_observation_space = to_gym_space(env.observation_space, gymnasium)
        self.single_action_space = to_gym_space(env.action_space, gymnasium)
        five_values.seed_samplers(env, self.single_observation_space, self.single_action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        five_values.seed_samplers(env, self.observation_space, self.action_space)
        self._steps = np.zeros(self.num_envs, int)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        if seed is not None:
            self.env.seed(seed)
        super().reset(seed=seed)
        self._steps[:] = 0
        return five_values.typed(self.env, self.env.reset(**(options or {}))), {}

    def step(self, actions: Tree) -> tuple[Tree, Array, Array, Array, Info]:
        if (ending := clock.time_is_up(self._steps + 1, clock.step_limit(self.env))).any():
            self.env.truncate(ending, after_next_step=True)
        observations, rewards, dones, ours = self.env.step(actions)
        self._steps = np.where(dones, 0, self._steps + 1)
        values = paths.without_batch_keys(ours)
        info = _with_masks(values, np.ones(self.num_envs, bool))
        if dones.any():
            final = np.full(self.num_envs, None)
            for member in dones.nonzero()[0]:
                final[member] = five_values.typed(self.env, trees.take(ours["final_observation"], member))
            info.update(final_obs=final, _final_obs=dones.copy())
            info.update(final_info=_with_masks(values, dones), _final_info=dones.copy())
        if self.render_mode == "human":
            self.env.render(mode="human")
        return five_values.typed(self.env, observations), rewards, dones & ~ours[TRUNCATED], ours[TRUNCATED], info

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None
        return tuple(self.env.render(member=member) for member in range(self.num_envs))

    def close_extras(self, **kwargs: object) -> None:
        close_env(self.env)


def _with_masks(values: Info, mask: Array) -> Info:
    """Gymnasium pairs each key with "_key", which says which members have it."""
    info = {key: _with_masks(value, mask) if isinstance(value, dict) else value for key, value in values.items()}
    return info | {f"_{key}": mask.copy() for key in values}


def make_task(task: str, render_mode: str | None = None, **kwargs: Any) -> Any:
    return to_gymnasium(TASKS[task](**kwargs), render_mode)


def make_task_batch(
    task: str, num_envs: int, max_episode_steps: int = EPISODE_STEPS, render_mode: str | None = None, **kwargs: Any
) -> Any:
    return to_gymnasium(EnvBatcher(TASKS[task], (), kwargs, num_envs, max_path_length=max_episode_steps), render_mode)


def register_tasks() -> None:
    """Make `gymnasium.make("rlframe/Hopper-v0")` and its siblings work."""
    for task, env_class in TASKS.items():
        if (env_id := f"rlframe/{env_class.__name__.removesuffix('Env')}-v0") not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="rlframe:make_task",
                vector_entry_point="rlframe:make_task_batch",
                max_episode_steps=EPISODE_STEPS,
                kwargs={"task": task},
            )
