"""Run a trained policy and print its returns, or show its skills."""

import argparse
import copy
import functools
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from rlframe.adapters.five_values import frames_per_second
from rlframe.catalog import make
from rlframe.cli import options, skills, values
from rlframe.core.aliases import AnyEnv
from rlframe.env.base import Step, seed_env
from rlframe.env.protocols import Policy
from rlframe.env.proxy import ProxyEnv
from rlframe.rendering.paths import PathsFigure
from rlframe.rendering.video import VideoWriter, filming_stride
from rlframe.sampling.rollout import rollout
from rlframe.spaces import Dict, Space
from rlframe.tasks.v5 import V5Env
from rlframe.train import protocol, runs
from rlframe.train.coverage import has_ground_position
from rlframe.wrappers.time_limit import TimeLimit

CAMERA = mujoco.mjtObj.mjOBJ_CAMERA


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", metavar="DIR", type=options.path, help="a folder that `rlframe train` wrote")
    parser.add_argument("--best", action="store_true", help="take the checkpoint with the highest mean return")
    filmed = "film the first episode, or all skills side by side, as .mp4 or .gif"
    parser.add_argument("--video", metavar="FILE", type=options.path, help=filmed)
    parser.add_argument("--skill", metavar="Z", help="follow one skill: its index, or a vector such as -1,0")
    parser.add_argument("--paths", metavar="FILE", type=options.path, help="draw the robot's path for each skill")
    parser.add_argument("--window", action="store_true", help="show the episodes in a window")
    parser.add_argument("--episodes", type=options.whole_number(1), default=3, help="with --paths, of each skill")
    options.add_assignments(parser, "--env-arg", "try the policy on the task with this keyword changed")
    parser.add_argument("--seed", type=options.whole_number(0), default=0)


class Watched(ProxyEnv):
    def __init__(self, env: Any, video: Path | None, window: bool) -> None:
        super().__init__(env)
        self._stride = filming_stride(frames_per_second(env))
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
        if given.env_arg:
            env, horizon = _changed(env, trainer, given)
    if isinstance(env, V5Env) and env.camera_id is None and mujoco.mj_name2id(env.model, CAMERA, "track") >= 0:
        env.camera_name = env.camera_name or "track"  # Gymnasium's view stays behind.
    np.random.seed(given.seed % 2**32)
    wrap = functools.partial(protocol.as_policy_expects, trainer)
    if hasattr(trainer, "with_skills"):
        _play_skills(skills.Showcase(env, wrap, policy, [], horizon, given.seed), trainer.task, given)
    elif given.skill is None and given.paths is None:
        _play(wrap(_limited(env, horizon)) if hasattr(trainer, "with_wrappers") else env, policy, horizon, given)
    else:
        option = "--skill" if given.paths is None else "--paths"
        raise ValueError(f"{option} needs a run with skills, such as one of --algo metra, and {given.dir} has none")
    return 0


def _changed(trained: AnyEnv, trainer: protocol.Trainer, given: argparse.Namespace) -> tuple[AnyEnv, int | None]:
    """A new env with the keywords of `--env-arg`, and its time limit. It has what `trained` has learnt of the data."""
    task = runs.import_task(given.dir) or trainer.task
    changes, limit = values.env_kwargs(task, given.env_arg), protocol.evaluation_batch(trainer).horizon
    with values.naming_unknown_keywords(task, changes):
        old, new = (
            make(task, 1, seed=given.seed, backend="serial", env_kwargs=trainer.env_kwargs | each)
            for each in ({}, changes)
        )
    with old, new:
        read = getattr(trainer.policy(), "spec", old).observation_space
        if _layouts(old, read) != _layouts(new, read):
            raise ValueError(
                f"--env-arg changes the task's spaces from {old.spec} to {new.spec}: the policy cannot fit"
            )
        env = new.get_env(0)
    if hasattr(env, "copy_stats_from"):
        env.copy_stats_from(trained)
    return env, limit if new.horizon in (None, old.horizon) else new.horizon


def _layouts(env: AnyEnv, read: Space) -> list[object]:
    """Those of the env's spaces, without the keys of the observation that the policy does not `read`."""
    observed = _layout(env.observation_space)
    if isinstance(observed, dict) and isinstance(read, Dict):
        observed = {key: observed.get(key) for key in read.spaces}
    else:
        observed = repr(observed)  # A wrapper flattens it, so the order of the keys counts.
    return [observed, _layout(env.action_space)]


def _layout(space: Space) -> object:
    return {key: _layout(part) for key, part in space.spaces.items()} if isinstance(space, Dict) else space.flat_dim


def _limited(env: AnyEnv, horizon: int | None) -> AnyEnv:
    """The limit goes inside the trainer's wrappers, as in training, since one of their steps may be several."""
    return env if horizon is None else TimeLimit(env, horizon)


def _play_skills(showcase: skills.Showcase, task: str, given: argparse.Namespace) -> None:
    env = showcase.with_skills(_limited(copy.deepcopy(showcase.env), showcase.horizon))
    skill = None if given.skill is None else skills.chosen(env.skill_space, given.skill)
    showcase = showcase._replace(skills=[skill] if skill else skills.spread(env.skill_space))
    if given.paths and not has_ground_position(env):
        raise ValueError(f"--paths needs a MuJoCo robot that moves over the ground, and {task} has none: try --video")
    figure = given.paths and PathsFigure(given.paths)
    if given.video and not skill:
        showcase.film(given.video)
    if figure:
        showcase.draw_paths(figure, given.episodes, runs.short_name(task))
    if skill or given.window or not (given.paths or given.video):
        following = skills.Following(env, skill.z if skill else "random")
        _play(following, showcase.policy, showcase.horizon, given, is_filmed=bool(skill))


def _play(env: AnyEnv, policy: Policy, horizon: int | None, given: argparse.Namespace, is_filmed: bool = True) -> None:
    seed_env(env, given.seed)
    video, returns = given.video if is_filmed else None, []
    with Watched(env, video, given.window) as watched:
        for episode in range(given.episodes):
            path = rollout(watched, policy, horizon)
            watched.finish_video()
            returns.append(path["env_infos"].get("raw_reward", path["rewards"]).sum())
            skill = f", skill {skills.labelled(env.z).label}" if isinstance(env, skills.Following) else ""
            print(f"episode {episode + 1}{skill}: return {returns[-1]:.1f} in {len(path['rewards'])} steps")
    print(f"mean return: {np.mean(returns):.1f}")
    if video:
        print(f"Wrote {video}")
