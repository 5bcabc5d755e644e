"""rllab's decorators, its rollout, and its GymEnv's defaults."""

import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

import rlframe
from rlframe.compat import logger
from rlframe.core.aliases import Integer
from rlframe.suites.gym.gym_env import ReadyEnv

T = TypeVar("T")


def overrides(method: T) -> T:
    """Return `method` as it is. In rllab, this decorator checked that a base class has the method too."""
    return method


def arg(*args: object, **kwargs: object) -> Callable[[T], T]:
    """Return a decorator that changes nothing. In rllab, `args` and `kwargs` described an option of a command."""
    return overrides


inherit = arg


class _Animated(rlframe.ProxyEnv):
    def step(self, action: Any) -> rlframe.Step:
        result = super().step(action)
        self.render(mode="human")
        return result


def rollout(
    env: rlframe.Env,
    agent: rlframe.Policy,
    max_path_length: float = math.inf,
    animated: bool = False,
    speedup: float = 1,
    always_return_paths: bool = False,
) -> dict[str, Any]:
    """Run one episode as `rlframe.rollout` does, and flatten its observations and actions as rllab did.

    Args:
        env: One env.
        agent: The policy.
        max_path_length: The most steps to take. The env's `horizon` applies too.
        animated: Whether to show each step in a window.
        speedup: Ignored.
        always_return_paths: Ignored, since the path is always returned.

    Returns:
        The episode, as a dict of arrays with one row for each step.
    """
    path: dict[str, Any] = dict(rlframe.rollout(_Animated(env) if animated else env, agent, max_path_length))
    spaces = {"observations": env.observation_space, "next_observations": env.observation_space}
    return path | {key: space.flatten_n(path[key]) for key, space in (spaces | {"actions": env.action_space}).items()}


class GymEnv(rlframe.GymEnv):
    """`rlframe.GymEnv` with rllab's defaults: it records by default, if it has a folder to record into.

    Args:
        env_name: An id such as `"CartPole-v1"`, or an env that is already made.
        record_video: Whether to film episodes, as MP4 files in `log_dir`. It needs `record_log` and the `video` extra.
        video_schedule: A function that takes an episode's number, counted from 0, and says whether to film it. The
            default is a `CappedCubicVideoSchedule`.
        log_dir: The folder for the log and the videos. The default is `gym_log` in the logger's snapshot folder. With
            neither, nothing is recorded.
        record_log: Whether to write each episode's number, return and length to `episodes.csv` in `log_dir`. After a
            resume, the rows from beyond the checkpoint are replaced.
        force_reset: If false, it is an error to reset while an unfinished episode is being recorded.
        seed: Seeds the env at its first `reset`. None draws a seed from the global `np.random`.
        **kwargs: `library`, `env_kwargs` and keywords for `make`, as in `rlframe.GymEnv`.
    """

    def __init__(
        self,
        env_name: str | ReadyEnv,
        record_video: bool = True,
        video_schedule: Callable[[int], bool] | None = None,
        log_dir: str | os.PathLike[str] | None = None,
        record_log: bool = True,
        force_reset: bool = True,
        seed: Integer | None = None,
        **kwargs: Any,
    ) -> None:
        if log_dir is None and logger.get_snapshot_dir() is not None:
            log_dir = f"{logger.get_snapshot_dir()}/gym_log"
        record_log = record_log and log_dir is not None
        super().__init__(
            env_name, record_video and record_log, video_schedule, log_dir, record_log, force_reset, seed, **kwargs
        )
