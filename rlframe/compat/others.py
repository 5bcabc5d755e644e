"""rllab's decorators, its rollout, and its GymEnv's defaults."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import rlframe
from rlframe.compat import logger

T = TypeVar("T")


def overrides(method: T) -> T:
    return method


def arg(*args: Any, **kwargs: Any) -> Callable[[T], T]:
    return overrides


inherit = arg


class _Animated(rlframe.ProxyEnv):
    def step(self, action: Any) -> rlframe.Step:
        result = super().step(action)
        self.render(mode="human")
        return result


def rollout(
    env: Any,
    agent: Any,
    max_path_length: float = math.inf,
    animated: bool = False,
    speedup: float = 1,
    always_return_paths: bool = False,
) -> dict[str, Any]:
    """`rlframe.rollout`, with observations and actions flattened as rllab has them."""
    path: dict[str, Any] = dict(rlframe.rollout(_Animated(env) if animated else env, agent, max_path_length))
    spaces = {"observations": env.observation_space, "next_observations": env.observation_space}
    return path | {key: space.flatten_n(path[key]) for key, space in (spaces | {"actions": env.action_space}).items()}


class GymEnv(rlframe.GymEnv):
    """As in rllab, it records into the logger's snapshot folder, and not at all if there is none."""

    def __init__(
        self,
        env_name: Any,
        record_video: bool = True,
        video_schedule: Any = None,
        log_dir: Any = None,
        record_log: bool = True,
        force_reset: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        if log_dir is None and logger.get_snapshot_dir() is not None:
            log_dir = f"{logger.get_snapshot_dir()}/gym_log"
        record_log = record_log and log_dir is not None
        super().__init__(
            env_name, record_video and record_log, video_schedule, log_dir, record_log, force_reset, seed, **kwargs
        )
