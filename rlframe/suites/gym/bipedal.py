"""BipedalWalker with running observation statistics, which can be kept in a file of their own."""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.checkpoint import atomic
from rlframe.core.checks import Array, finite_array, real
from rlframe.env.base import Step
from rlframe.env.proxy import RawObservations
from rlframe.spaces import Box
from rlframe.suites.gym import saving
from rlframe.suites.gym.gym_env import GymEnv
from rlframe.wrappers.normalizer import Normalizer
from rlframe.wrappers.stats import RunningMeanVar
from rlframe.wrappers.time_limit import TimeLimit

ENV_IDS = ("BipedalWalker-v3", "BipedalWalkerHardcore-v3")
MIN_VARIANCE = 1e-4
TRAINING_CLIP, EVALUATION_CLIP = 20.0, 10.0


def create_env(env_id: str, args: Any = None, *, seed: int | None = None) -> "BipedalEnv":
    """One of the two BipedalWalker tasks. It shows a window if `args.render` is true."""
    if env_id not in ENV_IDS:
        raise ValueError(f"env_id must be {' or '.join(ENV_IDS)}, got {env_id!r}")
    return BipedalEnv(GymEnv(env_id, seed=seed), args)


class BipedalEnv(Normalizer):
    """Standardised float32 observations of shape (1, 24). The task's time limit sets `done`."""

    STATISTICS = ("obs_rms",)

    def __init__(self, env: Any, args: Any = None) -> None:
        env = GymEnv(env, seed=None) if saving.is_gym_env(env) else env
        if getattr(env, "nenvs", None) is not None:
            raise TypeError("BipedalEnv wraps one env. For a batch, use EnvBatcher(create_env, (env_id,), n=n).")
        horizon = getattr(env, "horizon", None)
        super().__init__(TimeLimit(env, horizon) if horizon else env, observations=True, rewards=False)
        self.args = args
        self.obs_rms = RunningMeanVar(shape=self._obs_shape)
        self.observation_space = Box(-TRAINING_CLIP, TRAINING_CLIP, (1, *self._obs_shape), np.float32)

    def reset(self, *args: Any, **kwargs: Any) -> Array:
        return self._shown(super().reset(*args, **kwargs))

    def step(self, action: Any) -> Step:
        observation, reward, done, info = super().step(action)
        return Step(self._shown(observation), reward, done, info)

    def get_current_obs(self) -> Array:
        return super().get_current_obs()[None]

    def obs_norm(self, obs: Any) -> Array:
        """A raw observation as the env would give it now. Nothing is updated."""
        return np.atleast_2d(self._apply_own(obs))

    def save_running_average(self, folder: str | os.PathLike[str]) -> None:
        atomic.write_bytes(self._statistics_file(folder), pickle.dumps(self.obs_rms))

    reset_running_stats = save_running_average

    def load_running_average(self, folder: str | os.PathLike[str]) -> None:
        """Use the statistics saved in `folder`, by rlframe or by other code whose object has mean, var and count."""
        path = self._statistics_file(folder)
        loaded = RunningMeanVar(shape=self._obs_shape)
        with open(path, "rb") as file:
            try:
                saved = _LenientUnpickler(file, encoding="latin1").load()
                fields = saved if isinstance(saved, dict) else {n: getattr(saved, n) for n in ("mean", "var", "count")}
                mean, var = (finite_array(n, np.ravel(fields[n]), self._obs_shape).copy() for n in ("mean", "var"))
                loaded.mean, loaded.var, loaded.count = mean, var, real("count", np.asarray(fields["count"]).item(), 0)
            except Exception as error:
                raise ValueError(f"{path} does not hold this env's mean, var and count: {error}") from error
        self.obs_rms = loaded

    def _statistics_file(self, folder: str | os.PathLike[str]) -> Path:
        return Path(folder).expanduser() / f"obs_rms_{self.env_id}.pkl"

    def _shown(self, observation: Array) -> Array:
        if self.args.get("render") if isinstance(self.args, dict) else getattr(self.args, "render", False):
            self.render(mode="human")
        return observation[None]

    def inner_action(self, action: Any) -> Any:
        return action[0] if np.shape(action) == (1, *self.action_space.shape) else action

    def _update_obs_stats(self, rows: Array) -> None:
        self.obs_rms.update(rows)

    def _standardize(self, observations: Array) -> Array:
        limit = TRAINING_CLIP if self.is_training else EVALUATION_CLIP
        scaled = (observations - self.obs_rms.mean) / np.sqrt(np.maximum(self.obs_rms.var, MIN_VARIANCE))
        return np.clip(scaled, -limit, limit)

    def _scale_rewards(self, rewards: Any, dones: Any, active: Array | None) -> Any:
        return rewards

    def unnormalized_observations(self) -> RawObservations | None:
        return None if self._latest is None else (self._latest[0][None], None)

    def _clone_argument(self, value: Any) -> Any:
        return saving.copy_gym_env(value) if saving.is_gym_env(value) else super()._clone_argument(value)


class _LenientUnpickler(pickle.Unpickler):
    """Takes an empty class in place of one that cannot be imported."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return type(name, (), {"__init__": lambda self, *args: None})
