"""Our envs and batches as Gymnasium's."""

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from rlframe.adapters import five_values
from rlframe.adapters.native_ids import register_native_ids
from rlframe.adapters.vector import GymnasiumVectorAdapter as GymnasiumVectorAdapter
from rlframe.batch import EnvBatcher
from rlframe.env.base import Env
from rlframe.tasks.registry import EPISODE_STEPS, TASKS


def to_gymnasium(env: Env, render_mode: str | None = None, *, autoreset_mode: AutoresetMode | str | None = None) -> Any:
    """A `gymnasium.Env`, or for a batch a `gymnasium.vector.VectorEnv`. See docs/trainers.md.

    `render_mode` is None, "rgb_array", "rgb_array_list" or "human". `autoreset_mode` says when a batch's members
    restart: by default in the step that ends their episode. The batch's `auto_reset` is set to suit it.
    """
    if not isinstance(env, Env):
        raise TypeError(f"env must be an rlframe env, got {env!r}")
    if env.nenvs is not None:
        mode = AutoresetMode.SAME_STEP if autoreset_mode is None else autoreset_mode
        return GymnasiumVectorAdapter(env, render_mode, mode)
    if autoreset_mode is not None:
        raise TypeError(f"autoreset_mode is for a batch, and this is one env: {env!r}")
    return GymnasiumAdapter(env, render_mode)


class GymnasiumAdapter(five_values.FiveValueEnv, gymnasium.Env):
    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self._adapt(env, render_mode, gymnasium)


def make_task(task: str, render_mode: str | None = None, **kwargs: Any) -> Any:
    return to_gymnasium(TASKS[task](**kwargs), render_mode)


def make_task_batch(
    task: str,
    num_envs: int,
    max_episode_steps: int = EPISODE_STEPS,
    render_mode: str | None = None,
    *,
    autoreset_mode: AutoresetMode | str | None = None,
    **kwargs: Any,
) -> Any:
    batch = EnvBatcher(TASKS[task], (), kwargs, num_envs, max_path_length=max_episode_steps)
    return to_gymnasium(batch, render_mode, autoreset_mode=autoreset_mode)


def register_tasks() -> None:
    """Make `gymnasium.make("rlframe/Hopper-v0")` and `"native/Hopper-v5"`, and their siblings, work."""
    register_native_ids()
    for task, env_class in TASKS.items():
        if (env_id := f"rlframe/{env_class.__name__.removesuffix('Env')}-v0") not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="rlframe:make_task",
                vector_entry_point="rlframe:make_task_batch",
                max_episode_steps=EPISODE_STEPS,
                kwargs={"task": task},
            )
