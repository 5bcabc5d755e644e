"""Run a trained policy and print its returns."""

import argparse
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from rlframe.adapters.five_values import frames_per_second
from rlframe.cli import options
from rlframe.env.base import Step, seed_env
from rlframe.env.proxy import ProxyEnv
from rlframe.rendering.video import VideoWriter
from rlframe.sampling.rollout import rollout
from rlframe.tasks.v5 import V5Env
from rlframe.train import protocol, runs

CAMERA = mujoco.mjtObj.mjOBJ_CAMERA
MAX_FPS = 50  # A faster simulation is filmed at every second or third step.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", metavar="DIR", type=options.path, help="a folder that `rlframe train` wrote")
    parser.add_argument("--best", action="store_true", help="take the checkpoint with the highest mean return")
    parser.add_argument("--video", metavar="FILE", type=options.path, help="film the first episode, as .mp4 or .gif")
    parser.add_argument("--window", action="store_true", help="show the episodes in a window")
    parser.add_argument("--episodes", type=options.whole_number(1), default=3)
    parser.add_argument("--seed", type=options.whole_number(0), default=0)


class Watched(ProxyEnv):
    def __init__(self, env: Any, video: Path | None, window: bool) -> None:
        super().__init__(env)
        self._stride = max(1, round(frames_per_second(env) / MAX_FPS))
        self._video = video and VideoWriter(video, frames_per_second(env) / self._stride)
        self._in_window = window
        self._steps = 0

    def step(self, action: Any) -> Step:
        result = super().step(action)
        if self._video and self._steps % self._stride == 0:
            self._video.add(self.wrapped_env.render(mode="rgb_array"))
        if self._in_window and self._steps % self._stride == 0:
            self.render(mode="human")
        self._steps += 1
        return result

    def finish_video(self) -> None:
        if self._video:
            self._video.close()
        self._video = None


def run(given: argparse.Namespace) -> int:
    with runs.opened(given.dir, best=given.best) as trainer:
        batch = protocol.evaluation_batch(trainer)
        env, policy, horizon = batch.get_env(0), trainer.policy(), batch.horizon
    if isinstance(env, V5Env) and env.camera_id is None and mujoco.mj_name2id(env.model, CAMERA, "track") >= 0:
        env.camera_name = env.camera_name or "track"  # Gymnasium's view stays behind.
    seed_env(env, given.seed)
    np.random.seed(given.seed % 2**32)
    returns = []
    with Watched(env, given.video, given.window) as watched:
        for episode in range(given.episodes):
            path = rollout(watched, policy, horizon)
            watched.finish_video()
            returns.append(path["env_infos"].get("raw_reward", path["rewards"]).sum())
            print(f"episode {episode + 1}: return {returns[-1]:.1f} in {len(path['rewards'])} steps")
    print(f"mean return: {np.mean(returns):.1f}")
    if given.video:
        print(f"Wrote {given.video}")
    return 0
