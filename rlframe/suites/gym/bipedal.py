"""BipedalWalker with running observation statistics, which can be kept in a file of their own."""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlframe.checkpoint import atomic
from rlframe.core.aliases import Integer
from rlframe.core.checks import Array, finite_array, real
from rlframe.env.base import Env, Step
from rlframe.env.proxy import RawObservations
from rlframe.spaces import Box
from rlframe.suites.gym import saving
from rlframe.suites.gym.gym_env import GymEnv, ReadyEnv
from rlframe.wrappers.normalizer import Normalizer
from rlframe.wrappers.stats import RunningMeanVar
from rlframe.wrappers.time_limit import TimeLimit

ENV_IDS = ("BipedalWalker-v3", "BipedalWalkerHardcore-v3")
MIN_VARIANCE = 1e-4
TRAINING_CLIP, EVALUATION_CLIP = 20.0, 10.0


def create_env(env_id: str, args: object = None, *, seed: Integer | None = None) -> "BipedalEnv":
    """Make one of the two BipedalWalker tasks, with standardised observations. It needs the `box2d` extra.

    Args:
        env_id: `"BipedalWalker-v3"` or `"BipedalWalkerHardcore-v3"`.
        args: Your program's options, as a dict or an object such as an `argparse.Namespace`. If their `render` is true,
            each step is shown in a window.
        seed: Fixes the episodes. Without it, one is drawn from the global `np.random`.

    Returns:
        The env.
    """
    if env_id not in ENV_IDS:
        raise ValueError(f"env_id must be {' or '.join(ENV_IDS)}, got {env_id!r}")
    return BipedalEnv(GymEnv(env_id, seed=seed), args)


class BipedalEnv(Normalizer):
    """A BipedalWalker whose observations are standardised by running statistics. `create_env` makes one.

    Observations are float32 of shape (1, 24): `(x - mean) / sqrt(max(var, 1e-4))`, clipped to ±20, or to ±10 after
    `set_training_off()`. The task's time limit sets `done`.

    Args:
        env: One walker, as a `GymEnv` or as an env of Gymnasium or gym.
        args: Your program's options, as a dict or an object such as an `argparse.Namespace`. If their `render` is true,
            each step is shown in a window.

    Attributes:
        obs_rms: The running mean and variance of the raw observations.
    """

    STATISTICS = ("obs_rms",)

    def __init__(self, env: Env | ReadyEnv, args: object = None) -> None:
        inner: Any = GymEnv(env, seed=None) if saving.is_gym_env(env) else env
        if getattr(inner, "nenvs", None) is not None:
            raise TypeError("BipedalEnv wraps one env. For a batch, use EnvBatcher(create_env, (env_id,), n=n).")
        horizon = getattr(inner, "horizon", None)
        super().__init__(TimeLimit(inner, horizon) if horizon else inner, observations=True, rewards=False)
        self.args = args
        self.obs_rms = RunningMeanVar(shape=self._obs_shape)
        self.observation_space = Box(-TRAINING_CLIP, TRAINING_CLIP, (1, *self._obs_shape), np.float32)

    def reset(self, *args: object, **kwargs: object) -> Array:
        """Start an episode.

        Args:
            *args: Positional arguments for the `reset` of the env inside.
            **kwargs: Keyword arguments for it.

        Returns:
            The first observation, standardised, of shape (1, 24).
        """
        return self._shown(super().reset(*args, **kwargs))

    def step(self, action: ArrayLike) -> Step:
        """Apply one action.

        Args:
            action: The four motors' commands, of shape (4,) or (1, 4).

        Returns:
            `(observation, reward, done, info)`, with a standardised observation of shape (1, 24) and the raw reward.
        """
        observation, reward, done, info = super().step(action)
        return Step(self._shown(observation), reward, done, info)

    def get_current_obs(self) -> Array:
        return super().get_current_obs()[None]

    def obs_norm(self, obs: ArrayLike) -> Array:
        """Standardise and clip an observation as the env would now. The statistics are not updated.

        Args:
            obs: One raw observation, or rows of them.

        Returns:
            A float32 array with one row for each observation.
        """
        return np.atleast_2d(self._apply_own(obs))

    def save_running_average(self, folder: str | os.PathLike[str]) -> None:
        """Write `obs_rms` to the file `obs_rms_{env_id}.pkl`. `reset_running_stats` is another name for this.

        Args:
            folder: The folder that gets the file.
        """
        atomic.write_bytes(self._statistics_file(folder), pickle.dumps(self.obs_rms))

    reset_running_stats = save_running_average

    def load_running_average(self, folder: str | os.PathLike[str]) -> None:
        """Replace `obs_rms` by the statistics in the file `obs_rms_{env_id}.pkl`.

        Other code may have written the file, as any object with `mean`, `var` and `count`, even one whose class is
        gone. It is a pickle, so load only what you trust.

        Args:
            folder: The folder that holds the file.

        Raises:
            ValueError: If the file holds no such statistics, or those of another shape.
        """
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
