"""Drawing a MuJoCo simulation."""

import contextlib
import weakref
from typing import Any

import mujoco
import numpy as np

from rlframe.checks import Array, count
from rlframe.rendering import RenderError, gl

SPARE_GEOMS = 1000  # For sites, tendons and the like.


class Renderer:
    """Draws one model off-screen. It changes neither the model nor the data."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.scene = mujoco.MjvScene(model, maxgeom=model.ngeom + SPARE_GEOMS)
        self.options = mujoco.MjvOption()
        self.options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        with gl.current():
            self.context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        weakref.finalize(self, _free, self.context).atexit = False  # By then the display may be gone.
        self._heights = model.hfield_data.copy()

    def draw(self, data: Any, width: int, height: int, camera: Any = None) -> Array:
        """`camera` is a name, a number or an MjvCamera. By default the view follows the robot."""
        viewport = mujoco.MjrRect(0, 0, count("width", width), count("height", height))
        view = camera if isinstance(camera, mujoco.MjvCamera) else make_camera(self.model, camera)
        image = np.empty((viewport.height, viewport.width, 3), np.uint8)
        # An endless floor is laid out around the scene's camera, which would otherwise be that of the last frame.
        mujoco.mjv_updateCamera(self.model, data, view, self.scene)
        mujoco.mjv_updateScene(self.model, data, self.options, None, view, mujoco.mjtCatBit.mjCAT_ALL, self.scene)
        with gl.current():
            self._prepare(viewport)
            mujoco.mjr_render(viewport, self.scene, self.context)
            mujoco.mjr_readPixels(image, None, viewport, self.context)
        return image[::-1].copy()

    def _prepare(self, viewport: Any) -> None:
        context = self.context
        if viewport.width > context.offWidth or viewport.height > context.offHeight:
            size = max(viewport.width, context.offWidth), max(viewport.height, context.offHeight)
            mujoco.mjr_resizeOffscreen(*size, context)
        if self.model.nhfield and not np.array_equal(self._heights, self.model.hfield_data):
            self._heights = self.model.hfield_data.copy()
            for field in range(self.model.nhfield):
                mujoco.mjr_uploadHField(self.model, context, field)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)


def make_camera(model: Any, camera: int | str | None) -> Any:
    """The model's `camera`. For None, the one named "track", or else one that follows the robot."""
    names = [model.camera(index).name for index in range(model.ncam)]
    if camera is None and "track" not in names:
        return following_camera(model)
    if camera is not None and camera not in names and camera not in range(model.ncam):
        raise ValueError(f"camera must be one of {names} or its number, got {camera!r}")
    view = mujoco.MjvCamera()
    view.type = mujoco.mjtCamera.mjCAMERA_FIXED
    view.fixedcamid = camera if isinstance(camera, int) else names.index(camera or "track")
    return view


def following_camera(model: Any) -> Any:
    """A camera that looks at the first body with a joint."""
    view = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, view)
    if model.njnt:
        view.type, view.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, model.jnt_bodyid[0]
        view.distance, view.elevation = 1.5 * model.stat.extent, -20
    return view


def _free(context: Any) -> None:
    with contextlib.suppress(RenderError), gl.current():
        context.free()
