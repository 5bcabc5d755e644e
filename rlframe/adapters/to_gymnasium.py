"""Our envs and batches as Gymnasium's."""

from typing import Any, overload

import gymnasium
from gymnasium.vector import AutoresetMode

from rlframe.adapters import five_values
from rlframe.adapters.native_ids import register_native_ids
from rlframe.adapters.vector import GymnasiumVectorAdapter as GymnasiumVectorAdapter
from rlframe.batch import EnvBatcher
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env.base import Env
from rlframe.env.protocols import Batch
from rlframe.tasks.registry import EPISODE_STEPS, TASKS


@overload
def to_gymnasium(
    env: EnvBatcher, render_mode: str | None = None, *, autoreset_mode: AutoresetMode | str | None = None
) -> GymnasiumVectorAdapter: ...
@overload
def to_gymnasium(env: MujocoEnv, render_mode: str | None = None) -> "GymnasiumAdapter": ...
@overload  # The type of a wrapper does not tell whether it holds one env or a batch.
def to_gymnasium(
    env: Env | Batch, render_mode: str | None = None, *, autoreset_mode: AutoresetMode | str | None = None
) -> Any: ...
def to_gymnasium(
    env: Env | Batch, render_mode: str | None = None, *, autoreset_mode: AutoresetMode | str | None = None
) -> Any:
    """Adapt an env or a batch for code that expects Gymnasium's.

    Args:
        env: An rlframe env or batch, bare or in wrappers. Its `horizon` truncates episodes.
        render_mode: `"rgb_array"` makes `render` return an image, `"rgb_array_list"` makes it return the images since
            the last reset or call, and `"human"` shows each step in a window. None draws nothing.
        autoreset_mode: For a batch only: when a member whose episode has ended restarts, as a
            `gymnasium.vector.AutoresetMode` or its value. With `SAME_STEP`, the default, it restarts at once, and its
            last observation and info are in `info["final_obs"]` and `info["final_info"]`. With `NEXT_STEP` it restarts
            in the next step, which ignores its action and gives no reward. With `DISABLED` it waits for
            `reset(options={"reset_mask": mask})`. The batch's `auto_reset` is set to suit the mode.

    Returns:
        A `gymnasium.Env`, or for a batch a `gymnasium.vector.VectorEnv`. Both pickle exactly.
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
    """An rlframe env as one of Gymnasium. `to_gymnasium` makes it.

    Args:
        env: The rlframe env. Its `horizon` truncates episodes. The adapter keeps it in its attribute `env`.
        render_mode: `"rgb_array"` makes `render` return an image, `"rgb_array_list"` makes it return the images since
            the last reset or call, and `"human"` shows each step in a window. None draws nothing.
    """

    state_version = 2
    migrate_state = staticmethod(five_values.migrate_state)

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
