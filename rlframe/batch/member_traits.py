"""What a batch learns from looking at its first member."""

from rlframe.core.checks import warn
from rlframe.engine.declarations import has_hook
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env import attributes, clock
from rlframe.serializable import names
from rlframe.wrappers.time_limit import TimeLimit


def follows_progress(member: object) -> bool:
    """Whether the outermost layer that has the name `training_progress` has it as a hook."""
    return has_hook(attributes.holder(member, "training_progress"), MujocoEnv, "training_progress", "env_steps")


def warn_of_idle_horizon(member: object) -> None:
    """For a batch without `max_path_length`. `make` would apply a class's `horizon`, and so users expect that."""
    layers = attributes.layers(member)
    is_users = not names.is_library_class(type(getattr(member, "unwrapped", member)))
    if is_users and (horizon := clock.step_limit(member)) and not any(isinstance(each, TimeLimit) for each in layers):
        warn(
            f"The members have a horizon of {horizon}, but this batch's step does not end episodes there. "
            f"Give it max_path_length={horizon}, or max_path_length=math.inf for no limit."
        )
