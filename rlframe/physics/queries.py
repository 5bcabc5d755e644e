"""Rays and Jacobians of one simulation, from its state and not its derived fields, as `mujoco.batch` has them."""

import mujoco
import numpy as np

from rlframe.core.checks import Array
from rlframe.physics import models


def ray_distances(
    model: mujoco.MjModel, data: mujoco.MjData, origins: Array, directions: Array, groups: Array | None, exclude: int
) -> Array:
    """`mj_ray` for each row of `origins` and `directions`."""
    posed = _posed(model, data)
    if model.nflex:
        mujoco.mj_flex(model, posed)
    rays = zip(origins, directions, strict=True)
    return np.array(
        [mujoco.mj_ray(model, posed, start, way, groups, True, exclude, None) for start, way in rays], float
    )


def jacobians(model: mujoco.MjModel, data: mujoco.MjData, body: int, point: Array) -> tuple[Array, Array]:
    """`mj_jac`."""
    posed, linear, angular = _posed(model, data), np.zeros((3, model.nv)), np.zeros((3, model.nv))
    mujoco.mj_comPos(model, posed)
    mujoco.mj_jac(model, posed, linear, angular, point, body)
    return linear, angular


def _posed(model: mujoco.MjModel, data: mujoco.MjData) -> mujoco.MjData:
    posed = models.scratch_data(model)
    posed.qpos, posed.mocap_pos, posed.mocap_quat = data.qpos, data.mocap_pos, data.mocap_quat
    mujoco.mj_kinematics(model, posed)
    return posed
