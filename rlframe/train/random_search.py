"""Augmented Random Search (Mania, Guy and Recht, 2018), as one object that holds a whole experiment.

There is no saving code here. All that the next iteration depends on is an attribute, so a pickle resumes exactly.
"""

import functools
import time
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlframe.batch import EnvBatcher
from rlframe.catalog import canonical_name, env_maker
from rlframe.core.aliases import Integer
from rlframe.core.checks import Array
from rlframe.core.randomness import make_rng
from rlframe.env.paths import Path, step_limit
from rlframe.serializable import Serializable
from rlframe.spaces import Space
from rlframe.tasks.registry import EPISODE_STEPS, time_limit_of
from rlframe.train.policy import LinearPolicy
from rlframe.train.settings import SearchSettings
from rlframe.wrappers.stats import RunningMeanVar

EVALUATION_EPISODES = 8
MIN_STD = 1e-4  # An observation that varies less than this is taken to be constant, and ignored.


class RandomSearch(Serializable):
    """Trains a linear policy by Augmented Random Search. Call `iterate` until `out_of_budget`, or for longer.

    Args:
        task: Any name that `make` takes, such as `"Hopper-v5"` or `"file.py:Class"`. Its actions must be a `Box` of
            floats, or `Discrete`.
        seed: Fixes the envs and every random choice, and so the whole run.
        env_kwargs: Keywords for the env's constructor.
        settings: Values for fields of `SearchSettings`, by name. The other fields get the values that suit the task.
        backend: Where the envs run, as in `EnvBatcher`.
        workers: The number of threads, processes or actors, as in `EnvBatcher`.

    Attributes:
        settings: The `SearchSettings` in use.
        training_batch: The envs that try the changed weights, two for each direction.
        evaluation_batch: The envs that score the updated policy.
        env_steps: The number of env steps so far, including those of evaluation.
        progress: A dict for each iteration, with the keys `iteration`, `env_steps`, `mean_return`, `std_return`,
            `mean_length` and `seconds`. Returns and lengths are those of 8 episodes of the updated policy.
    """

    settings_class: ClassVar[type[SearchSettings]] = SearchSettings
    state_version = 2

    def __init__(
        self,
        task: str,
        seed: Integer = 0,
        *,
        env_kwargs: Mapping[str, object] | None = None,
        settings: Mapping[str, object] | None = None,
        backend: str = "auto",
        workers: int | None = None,
    ) -> None:
        self.task, self.seed, self.env_kwargs = canonical_name(task), seed, dict(env_kwargs or {})
        self.settings = self.settings_class.for_task(self.task, settings)
        self.rng = make_rng(seed)
        maker, args = env_maker(self.task)
        limit = time_limit_of(maker) or EPISODE_STEPS
        make_batch = functools.partial(EnvBatcher, maker, args, self.env_kwargs, max_path_length=limit)
        first, second = self.rng.integers(2**63, size=2)
        self.training_batch = make_batch(n=2 * self.settings.directions, seed=first, backend=backend, workers=workers)
        self.evaluation_batch = make_batch(n=EVALUATION_EPISODES, seed=second)
        self.spec = self.training_batch.spec
        self.weights = np.zeros((self.spec.action_space.flat_dim, self.spec.observation_space.flat_dim))
        self.observed = RunningMeanVar(shape=self.weights.shape[1])
        self.env_steps = 0
        self.seconds = 0.0
        self.progress: list[dict[str, float]] = []
        self.policy()  # Refuses an action space that it cannot serve.

    @property
    def iteration(self) -> int:
        """How many iterations are done."""
        return len(self.progress)

    @property
    def out_of_budget(self) -> bool:
        """Whether one more iteration could take the run past its budget of env steps."""
        most = (self.training_batch.n + self.evaluation_batch.n) * (step_limit(self.training_batch, None) or 0)
        return self.env_steps + most > self.settings.budget

    def policy(self, weights: Array | None = None) -> LinearPolicy:
        """Make a policy that standardises observations by the statistics gathered so far.

        Args:
            weights: A matrix of shape (actions, observations), or one such for each member of a batch. By default, the
                weights learned so far.

        Returns:
            The policy, for `rollout` or a `Sampler`.
        """
        std = np.sqrt(self.observed.var)
        weights = self.weights if weights is None else weights
        return LinearPolicy(self.spec, weights, self.observed.mean, np.where(std < MIN_STD, np.inf, std))

    def iterate(self) -> None:
        """Try random changes to the weights, move towards the best, evaluate, and add a row to `progress`."""
        started, settings = time.perf_counter(), self.settings
        directions = self.rng.standard_normal((settings.directions, *self.weights.shape))
        explored = self._episodes(
            self.training_batch, self.weights + settings.noise * np.concatenate([directions, -directions])
        )

        if not np.isfinite([episode.reward for episode in explored]).all():
            warnings.warn("The env gave rewards that are not finite: the search cannot learn from them.", stacklevel=2)
        plus, minus = np.split(np.array([e.reward - settings.shift * e.length for e in explored]), 2)
        best = np.argsort(-np.maximum(plus, minus), kind="stable")[: settings.best]
        if (spread := np.std([plus[best], minus[best]])) > 0:
            gradient = np.einsum("d,dao->ao", plus[best] - minus[best], directions[best]) / (settings.best * spread)
            self.weights = self.weights + settings.step_size * gradient
        for episode in explored:
            self.observed.update_from_moments(episode.observation_mean, episode.observation_var, episode.length)

        evaluated = self._episodes(self.evaluation_batch, self.weights)
        for batch in (self.training_batch, self.evaluation_batch):
            batch.report_progress(self.env_steps)
        self.seconds += time.perf_counter() - started
        self.progress.append(
            {
                "iteration": self.iteration + 1,
                "env_steps": self.env_steps,
                "mean_return": float(np.mean([e.raw_reward for e in evaluated])),
                "std_return": float(np.std([e.raw_reward for e in evaluated])),
                "mean_length": float(np.mean([e.length for e in evaluated])),
                "seconds": round(self.seconds, 2),
            }
        )

    def close(self) -> None:
        """Close the envs, and end any workers. The search can still be saved."""
        self.training_batch.close()
        self.evaluation_batch.close()

    def _episodes(self, batch: EnvBatcher, weights: Array) -> list["Episode"]:
        episodes = batch.rollout(
            self.policy(weights), summarize=functools.partial(summarize, self.spec.observation_space)
        )
        self.env_steps += sum(episode.length for episode in episodes)
        return episodes

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        state.setdefault("env_kwargs", {})  # 1.0.0 had none.
        state["training_batch"], state["evaluation_batch"] = state.pop("explorers"), state.pop("evaluators")

    @property
    def explorers(self) -> EnvBatcher:
        """The former name of `training_batch`."""
        return self.training_batch

    @explorers.setter
    def explorers(self, batch: EnvBatcher) -> None:
        self.training_batch = batch

    @property
    def evaluators(self) -> EnvBatcher:
        """The former name of `evaluation_batch`."""
        return self.evaluation_batch

    @evaluators.setter
    def evaluators(self, batch: EnvBatcher) -> None:
        self.evaluation_batch = batch


class Episode(NamedTuple):
    """All that the search needs of a path. It is worked out where the episode ran, so that little travels back."""

    reward: float
    raw_reward: float
    length: int
    observation_mean: Array
    observation_var: Array


def summarize(space: Space, path: Path) -> Episode:
    observations, rewards = space.flatten_n(path["observations"]).astype(float, copy=False), path["rewards"]
    raw = path["env_infos"].get("raw_reward", rewards)
    return Episode(rewards.sum(), raw.sum(), len(rewards), observations.mean(axis=0), observations.var(axis=0))
