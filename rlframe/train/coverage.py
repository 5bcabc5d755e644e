"""Where a robot goes on the ground, and how much of it a set of episodes covers."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlframe.batch import EnvBatcher
from rlframe.core.aliases import AnyEnv
from rlframe.core.checks import Array
from rlframe.env import attributes, clock, policies
from rlframe.env.protocols import Policy

CELL = 1.0  # m
FREE, SLIDE = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)
DRIVES_JOINT = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
DRIVES_SITE = int(mujoco.mjtTrn.mjTRN_SITE)


class Base(NamedTuple):
    """The robot's base is at `origin + qpos @ axes`. Unlike `xpos`, `qpos` is up to date in every env and backend."""

    origin: Array
    axes: Array


def has_ground_position(env: AnyEnv) -> bool:
    """Tell whether `ground_paths` can follow a task's robot.

    Args:
        env: One env or a batch, in any wrappers.

    Returns:
        Whether it is a MuJoCo task whose robot has a free joint at its base, or slides along the ground.
    """
    return _base_of(env) is not None


def ground_paths(env: AnyEnv, policy: Policy, max_path_length: float | None = None) -> list[Array]:
    """Reset an env or a batch, run one episode of each member, and note where its robot goes.

    The robot is the tree of bodies that the model's first actuator drives, and its position is that of its base.

    Args:
        env: One env or a batch, in any wrappers. A batch needs a `reset` afterwards.
        policy: A function from observations to actions, or an object with `get_action` or `get_actions`.
        max_path_length: The most steps in an episode. The env's `horizon` applies too.

    Returns:
        For each member, an array of shape (steps, 2): the robot's x and y in metres after each step.

    Raises:
        ValueError: If the task has no such position. See `has_ground_position`.
    """
    policies.check_policy(policy)
    limit = clock.step_limit(env, max_path_length)
    if (base := _base_of(env)) is None:
        raise ValueError(
            "This task has no position on the ground: that needs a MuJoCo robot whose base has a free joint, or slides"
        )
    inner = attributes.layers(env)[-1]
    batch = inner if isinstance(inner, EnvBatcher) else None
    act = policies.single_actor(policy) if batch is None else policies.batch_actor(policy, batch.n)
    lengths, running = np.zeros(1 if batch is None else batch.n, int), np.True_
    positions: list[Array] = []
    with contextlib.nullcontext() if batch is None else batch.one_episode_each():
        observations = env.reset()
        policies.reset_policy(policy)
        while running.any() and len(positions) != limit:
            observations, _, dones, _ = env.step(act(observations)[0])
            qpos = attributes.get(env, "data.qpos") if batch is None else batch.get_attr("data.qpos")
            positions.append(base.origin + np.reshape(qpos, (len(lengths), -1)) @ base.axes)
            lengths += running
            running = running & np.logical_not(dones)
    return [path[:length] for path, length in zip(np.stack(positions, axis=1), lengths, strict=True)]


def coverage(paths: Iterable[ArrayLike]) -> int:
    """Count the distinct cells of 1 m by 1 m that some paths visit, as METRA's paper does.

    Args:
        paths: Arrays of shape (steps, 2) in metres, as `ground_paths` gives them.

    Returns:
        The number of cells.
    """
    arrays = [np.asarray(path, float) for path in paths]
    for path in arrays:
        if path.shape[1:] != (2,) or not np.isfinite(path).all():
            raise ValueError(f"paths must be finite arrays of shape (steps, 2), got one of shape {path.shape}")
    return len(np.unique(np.floor(np.concatenate(arrays) / CELL), axis=0)) if arrays else 0


def _base_of(env: AnyEnv) -> Base | None:
    if isinstance(batch := attributes.layers(env)[-1], EnvBatcher):
        with contextlib.closing(batch.get_env(0)) as member:
            return _base_of(member)
    model = getattr(attributes.holder(env, "model"), "model", None)
    model = getattr(model, "raw", model)  # rllab's envs show a view of it.
    if not isinstance(model, mujoco.MjModel) or not (joints := _base_joints(model)):
        return None
    data, axes = mujoco.MjData(model), np.zeros((model.nq, 2))
    mujoco.mj_kinematics(model, data)
    for joint in joints:
        rows = np.eye(2) if model.jnt_type[joint] == FREE else data.xaxis[joint, None, :2]
        axes[model.jnt_qposadr[joint] :][: len(rows)] = rows
    if np.allclose(axes, 0):
        return None
    return Base(data.xpos[model.jnt_bodyid[joints[-1]], :2] - model.qpos0 @ axes, axes)


def _base_joints(model: mujoco.MjModel) -> list[int]:
    """The robot's first joints, for as long as they only carry it. Without an actuator, the first tree is the robot."""
    driven = (
        model.site_bodyid[target] if kind == DRIVES_SITE else model.jnt_bodyid[target]
        for kind, (target, _) in zip(model.actuator_trntype, model.actuator_trnid, strict=True)
        if kind in (*DRIVES_JOINT, DRIVES_SITE)
    )
    tree = next((model.body_treeid[body] for body in driven), 0)
    joints = np.flatnonzero(model.body_treeid[model.jnt_bodyid] == tree).tolist()
    if joints and model.jnt_type[joints[0]] == FREE:
        return joints[:1]
    return list(itertools.takewhile(lambda joint: model.jnt_type[joint] == SLIDE, joints))
