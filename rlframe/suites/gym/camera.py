"""The view that a Gymnasium MujocoEnv was given through `default_camera_config`, `visual_options` and the like."""

from typing import Any

import mujoco
import numpy as np

from rlframe.core import annotated
from rlframe.suites.gym.fingerprint import same_data

CHOSEN = "_rlframe_view_is_chosen"  # An attribute of the env's MujocoRenderer.


def note_choice(env: Any, is_librarys_own: bool) -> None:
    """Record whether `env` was given a view. One that is merely the default of a Gymnasium task does not count."""
    renderer = getattr(env, "mujoco_renderer", None)
    if not (config := getattr(renderer, "default_cam_config", None)):
        return
    parameter = annotated.signature(type(env)).parameters.get("default_camera_config")
    is_given = "default_camera_config" in getattr(env.spec, "kwargs", {})
    if is_given or not is_librarys_own or (parameter is not None and not same_data(parameter.default, config)):
        setattr(renderer, CHOSEN, True)


def chosen_camera(env: Any) -> mujoco.MjvCamera | None:
    """The camera with which Gymnasium would draw `env`, if that was given a view."""
    renderer: Any = getattr(env, "mujoco_renderer", None)
    if not getattr(renderer, CHOSEN, False):
        return None
    if "lookat" not in renderer.default_cam_config:  # Gymnasium keeps looking where the geoms were at its first frame.
        renderer.default_cam_config = {"lookat": np.median(env.data.geom_xpos, axis=0), **lasting_view(renderer)}
    camera = mujoco.MjvCamera()
    camera.distance = env.model.stat.extent
    for name, value in renderer.default_cam_config.items():
        setattr(camera, name, value)
    camera.type = mujoco.mjtCamera.mjCAMERA_FREE if renderer.camera_id == -1 else mujoco.mjtCamera.mjCAMERA_FIXED
    camera.fixedcamid = renderer.camera_id
    return camera


def lasting_view(renderer: Any) -> dict[str, Any]:
    """The `default_cam_config` from which a new viewer of a MujocoRenderer gets the view that its present one has."""
    config = dict(renderer.default_cam_config or {})
    if (viewer := renderer.viewer) is not None:
        config["lookat"] = viewer.cam.lookat.copy()
        config |= {name: getattr(viewer.cam, name) for name in ("distance", "azimuth", "elevation")}
    return config
