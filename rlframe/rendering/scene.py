"""Drawing a MuJoCo simulation."""

import contextlib
import operator
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
import xxhash

from rlframe.core.checks import Array, count
from rlframe.rendering import RenderError, gl

SPARE_GEOMS = 1000  # For sites, tendons and the like.

# What MuJoCo copies out of a model when it makes a context or a scene, and does not read again.
_ASSETS = {  # These can be uploaded again, which is quicker than making a context.
    "ntex": (mujoco.mjr_uploadTexture, ("tex_data",)),
    "nmesh": (mujoco.mjr_uploadMesh, ("mesh_vert", "mesh_normal", "mesh_texcoord", "mesh_face")),
    "nhfield": (mujoco.mjr_uploadHField, ("hfield_data", "hfield_size")),
}
_ARRAYS = operator.attrgetter(
    *("tex_type", "tex_colorspace", "tex_adr", "tex_width", "tex_height", "tex_nchannel"),
    *("mat_texid", "mat_texuniform", "mat_texrepeat", "hfield_adr", "hfield_nrow", "hfield_ncol"),
    *("mesh_facenormal", "mesh_facetexcoord", "mesh_faceadr", "mesh_facenum", "mesh_vertadr", "mesh_vertnum"),
    *("mesh_normaladr", "mesh_texcoordadr", "skin_face", "skin_faceadr", "skin_facenum", "skin_vertadr"),
    *("skin_vertnum", "skin_texcoord", "skin_texcoordadr", "flex_edge", "vis.rgba.fog", "vis.rgba.haze"),
)
_SETTINGS = operator.attrgetter(
    *("stat.extent", "vis.global_.linewidth", "vis.map.fogstart", "vis.map.fogend", "vis.map.zfar"),
    *("vis.map.shadowclip", "vis.map.shadowscale", "vis.quality.shadowsize", "vis.quality.offsamples"),
    *("vis.quality.numslices", "vis.quality.numstacks", "vis.quality.numquads", "vis.map.haze"),
)


class Ball(NamedTuple):
    """Something to draw that is no part of the model."""

    centre: tuple[float, float, float]
    radius: float
    rgba: tuple[float, float, float, float]


class Renderer:
    """Draws one model off-screen, as it is now. It changes neither the model nor the data."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.options = mujoco.MjvOption()
        self.options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._make_context()

    def draw(self, data: Any, width: int, height: int, camera: Any = None, balls: Sequence[Ball] = ()) -> Array:
        """`camera` is a name, a number or an MjvCamera. By default the view follows the robot."""
        viewport = mujoco.MjrRect(0, 0, count("width", width), count("height", height))
        view = camera if isinstance(camera, mujoco.MjvCamera) else make_camera(self.model, camera)
        image = np.empty((viewport.height, viewport.width, 3), np.uint8)
        self._take_in_edits()
        # An endless floor is laid out around the scene's camera, which would otherwise be that of the last frame.
        mujoco.mjv_updateCamera(self.model, data, view, self.scene)
        mujoco.mjv_updateScene(self.model, data, self.options, None, view, mujoco.mjtCatBit.mjCAT_ALL, self.scene)
        for (centre, radius, rgba), geom in zip(
            balls, self.scene.geoms[self.scene.ngeom :] if balls else (), strict=False
        ):
            mujoco.mjv_initGeom(geom, mujoco.mjtGeom.mjGEOM_SPHERE, [radius] * 3, centre, np.eye(3).ravel(), rgba)
            self.scene.ngeom += 1
        with gl.current():
            self._prepare(viewport)
            mujoco.mjr_render(viewport, self.scene, self.context)
            mujoco.mjr_readPixels(image, None, viewport, self.context)
        return image[::-1].copy()

    def _make_context(self) -> None:
        model = self.model
        self.scene = mujoco.MjvScene(model, maxgeom=model.ngeom + SPARE_GEOMS)
        with gl.current():
            self.context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        self._free_context = weakref.finalize(self, _free, self.context)
        self._free_context.atexit = False  # By then the display may be gone.
        self._setup, self._assets = _setup_of(model), _assets_of(model)

    def _take_in_edits(self) -> None:
        if _setup_of(self.model) != self._setup:
            free_old = self._free_context
            self._make_context()
            free_old()
        elif (assets := _assets_of(self.model)) != self._assets:
            with gl.current():
                for kind, (upload, _) in _ASSETS.items():
                    for index in range(getattr(self.model, kind)) if assets[kind] != self._assets[kind] else ():
                        upload(self.model, self.context, index)
            self._assets = assets

    def _prepare(self, viewport: Any) -> None:
        context = self.context
        if viewport.width > context.offWidth or viewport.height > context.offHeight:
            size = max(viewport.width, context.offWidth), max(viewport.height, context.offHeight)
            mujoco.mjr_resizeOffscreen(*size, context)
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


def _setup_of(model: mujoco.MjModel) -> tuple[object, ...]:
    """It changes with each edit that needs a new context."""
    planes = np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE))
    return _SETTINGS(model), _digest(*_ARRAYS(model), planes, model.geom_size[planes], model.geom_matid[planes])


def _assets_of(model: mujoco.MjModel) -> dict[str, int]:
    return {kind: _digest(*(getattr(model, name) for name in names)) for kind, (_, names) in _ASSETS.items()}


def _digest(*arrays: Array) -> int:
    digest = xxhash.xxh3_64()
    for array in arrays:
        digest.update(array.data)
    return digest.intdigest()


def _free(context: Any) -> None:
    with contextlib.suppress(RenderError), gl.current():
        context.free()
