"""Gymnasium and EnvPool on our model files, with our frame skips, and ending episodes as our tasks do."""

import os
import warnings
from pathlib import Path

import gymnasium

import rlframe
from rlframe.physics.locate import ASSETS

EPISODE_STEPS = 500
IDS = {
    rlframe.HopperEnv: "Hopper-v5",
    rlframe.HalfCheetahEnv: "HalfCheetah-v5",
    rlframe.AntEnv: "Ant-v5",
    rlframe.InvertedDoublePendulumEnv: "InvertedDoublePendulum-v5",
}


def gymnasium_env(robot, bare=False):
    # Their hopper takes qpos[1] for its height. In our model that is x, so the check would end every episode at once.
    options = {"healthy_z_range": (-1e9, 1e9)} if robot is rlframe.HopperEnv else {}
    with warnings.catch_warnings(action="ignore"):
        env = gymnasium.make(
            IDS[robot],
            xml_file=str(ASSETS / robot.FILE),
            frame_skip=robot().frame_skip,
            max_episode_steps=EPISODE_STEPS,
            disable_env_checker=True,
            **options,
        )
    return env.unwrapped if bare else env


def envpool_batch(robot, n, threads):
    import envpool
    import envpool_assets

    base = Path(envpool_assets.__file__).parent / "mujoco" / "assets_gym"
    options = {"healthy_z_min": -1e9} if robot is rlframe.HopperEnv else {}
    return envpool.make_gymnasium(
        IDS[robot],
        num_envs=n,
        num_threads=threads,
        xml_file=os.path.relpath(ASSETS / robot.FILE, base),
        frame_skip=robot().frame_skip,
        max_episode_steps=EPISODE_STEPS,
        **options,
    )
