"""The private names of Gymnasium and gym that saving and drawing need. They have no public way to any of these."""

import copy
from typing import Any

VIEWERS = "_viewers"
"""The attribute in which a renderer of MuJoCo keeps its viewers, by render mode."""


def recorded_arguments(env: Any) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The constructor's arguments, if `env` is an `EzPickle`."""
    return (env._ezpickle_args, env._ezpickle_kwargs) if hasattr(env, "_ezpickle_args") else None


def visual_flags(env: Any) -> dict[int, bool]:
    """The `visual_options` that a MujocoEnv was made with."""
    return getattr(getattr(env, "mujoco_renderer", None), "_vopt", {})


def copy_generator(source: Any, target: Any) -> None:
    """Give `target` a copy of the generator of `source`. Reading `np_random` would make one where there is none."""
    vars(target)["_np_random"] = copy.deepcopy(source._np_random)


def renew_box2d_world(env: Any) -> None:
    """A Box2D world remembers earlier episodes, in the order of its contacts. A replay could not know those."""
    world: Any = vars(env).get("world")
    if type(world).__name__ == "b2World" and hasattr(env, "_destroy"):
        env._destroy()
        env.world = type(world)(gravity=tuple(world.gravity))
