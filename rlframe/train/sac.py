"""Soft Actor-Critic (Haarnoja et al., 2018), as one object that holds a whole experiment.

This file uses only rlframe's public names, so you can copy it and change it. It has no saving code: all that the next
iteration depends on is an attribute.
"""

import copy
import math
import time
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlframe import (
    MLP,
    RunningMeanVar,
    SACSettings,
    Sampler,
    Serializable,
    SimpleReplayBuffer,
    SquashedGaussianPolicy,
    make,
    one_thread,
)
from rlframe.typing import AnyEnv, BackendName

EPISODES_IN_MEAN = 100
FALLBACK_TIME_LIMIT = 500  # For a task that has none.


class Minibatch(NamedTuple):
    """Transitions from the replay buffer, as the networks take them."""

    inputs: Tensor
    choices: Tensor
    rewards: Tensor
    next_inputs: Tensor
    discounts: Tensor  # What the next state's value counts for. It is 0 where the task has ended.


class SAC(Serializable):
    """Trains a neural policy by Soft Actor-Critic. Call `iterate` until `out_of_budget`.

    An env step is cheap and an update is dear, so it takes several steps for each update. To learn more from each
    update than the paper's version, it standardises observations, scales rewards, normalises the critics' layers, and
    lowers the learning rate over the run.

    Args:
        task: Any name that `make` takes, such as `"Hopper-v5"` or `"file.py:Class"`. Its actions must be a `Box` of
            floats with finite bounds.
        seed: Fixes the envs and every random choice, and so the whole run.
        env_kwargs: Keywords for the env's constructor.
        settings: Values for fields of `SACSettings`, by name. The other fields get the values that suit the task.
        backend: Where the envs run, as in `EnvBatcher`.
        workers: The number of threads, processes or actors, as in `EnvBatcher`.

    Attributes:
        settings: The `SACSettings` in use.
        training_batch: The envs.
        pool: The replay buffer.
        updates: The number of the critics' updates so far.
        progress: A dict for each iteration, with the keys that `PPO` has, and `updates` and `entropy_weight`.
    """

    settings_class: ClassVar[type[SACSettings]] = SACSettings
    skill_width = 0  # The numbers at the end of an observation that are a skill, and so are not standardised.

    def __init__(
        self,
        task: str,
        seed: int | np.integer = 0,
        *,
        env_kwargs: Mapping[str, object] | None = None,
        settings: Mapping[str, object] | None = None,
        backend: BackendName = "auto",
        workers: int | None = None,
    ) -> None:
        self.task, self.seed, self.env_kwargs = task, seed, dict(env_kwargs or {})
        self.settings = chosen = self.settings_class.for_task(task, settings)
        env_seed, pool_seed, torch_seed = np.random.default_rng(seed).integers(2**63, size=3).tolist()
        self.generator = torch.Generator().manual_seed(torch_seed)
        self.training_batch = batch = make(
            task,
            chosen.members,
            seed=env_seed,
            env_kwargs=env_kwargs,
            auto_reset=True,
            backend=backend,
            workers=workers,
        )
        batch.max_path_length = self.time_limit(batch.horizon)
        self.env = self.with_wrappers(batch)
        self.spec = self.env.spec
        width, action_width = self.spec.observation_space.flat_dim, self.spec.action_space.flat_dim

        self.actor = SquashedGaussianPolicy(self.spec, chosen.hidden, self.generator)
        sizes = [width + action_width, *chosen.hidden, 1]
        self.critics = MLP(sizes, self.generator, copies=chosen.critics, layer_norm=True)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_entropy_weight = nn.Parameter(torch.tensor(math.log(chosen.entropy_weight), dtype=torch.float32))
        self.optimizers = {
            "critics": torch.optim.Adam(self.critics.parameters(), fused=True),
            "actor": torch.optim.Adam([*self.actor.parameters(), self.log_entropy_weight], fused=True),
        }

        self.pool = SimpleReplayBuffer(self.spec, min(chosen.buffer_size, chosen.budget), seed=pool_seed)
        self.sampler = Sampler(self.env, self.explore, self.pool)
        self.observed, self.rewarded = RunningMeanVar(shape=width), RunningMeanVar()
        self.updates, self.seconds = 0, 0.0
        self.progress: list[dict[str, float]] = []
        self.build()

    @property
    def iteration(self) -> int:
        """How many iterations are done."""
        return len(self.progress)

    @property
    def env_steps(self) -> int:
        """The number of env steps so far."""
        return self.sampler.total_steps

    @property
    def out_of_budget(self) -> bool:
        """Whether the budget of env steps is used up, and with it the learning rate."""
        return self.env_steps >= self.settings.budget

    def policy(self) -> SquashedGaussianPolicy:
        """Return the policy that is being trained. It is no copy, so further iterations change it."""
        return self.actor

    def close(self) -> None:
        """Close the envs, and end any workers. The trainer can still be saved."""
        self.env.close()

    def time_limit(self, horizon: int | None) -> int:
        """Return the most steps in an episode, for a task with this `horizon`."""
        return horizon or FALLBACK_TIME_LIMIT

    def with_wrappers(self, env: AnyEnv) -> AnyEnv:
        """Return `env`, one env or a batch, in the wrappers that the policy acts through. Here there are none."""
        return env

    def build(self) -> None:
        """Make a subclass's own networks. The constructor calls this last."""

    def iterate(self) -> None:
        """Collect experience, learn from the replay buffer, and add a row to `progress`.

        Raises:
            RuntimeError: If the budget is used up.
            FloatingPointError: If the weights are no longer finite.
            ValueError: If the env gives an observation or a reward that is not finite.
        """
        started, settings = time.perf_counter(), self.settings
        if self.out_of_budget:
            raise RuntimeError(f"The budget of {settings.budget:,} steps is used up, and the learning rate is 0")
        steps_left = settings.budget - self.env_steps
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = settings.learning_rate * steps_left / settings.budget
        with one_thread():
            self.collect(min(settings.rollout_steps, math.ceil(steps_left / settings.members)))
            for _ in range(settings.updates if self.env_steps >= settings.random_steps else 0):
                self.update(self.minibatch())
        if not all(weights.isfinite().all() for weights in [*self.actor.parameters(), *self.critics.parameters()]):
            raise FloatingPointError(
                f"The weights are not finite after iteration {self.iteration + 1}: "
                f"try a learning_rate below {settings.learning_rate:g}"
            )
        batch, limit = self.training_batch, self.training_batch.max_path_length
        batch.report_progress(self.env_steps)
        if batch.max_path_length != limit:  # A curriculum has changed the task's horizon.
            batch.max_path_length = self.time_limit(batch.max_path_length)
        more = self.statistics()
        returns = self.sampler.episode_returns[-EPISODES_IN_MEAN:] or [math.nan]
        lengths = self.sampler.episode_lengths[-EPISODES_IN_MEAN:]
        self.seconds += time.perf_counter() - started
        self.progress.append(
            {
                "iteration": self.iteration + 1,
                "env_steps": self.env_steps,
                "mean_return": float(np.mean(returns)),
                "std_return": float(np.std(returns)),
                "mean_length": float(np.mean(lengths)) if lengths else math.nan,
                "seconds": round(self.seconds, 2),
                **more,
            }
        )

    def statistics(self) -> dict[str, float]:
        """Return the further columns of this iteration's row of `progress`."""
        return {"updates": self.updates, "entropy_weight": self.log_entropy_weight.exp().item()}

    def collect(self, steps: int) -> None:
        """Add `steps` steps of each env to the replay buffer, and to the statistics of observations and rewards."""
        self.sampler.sample(steps)
        new = self.pool.get(self.pool.stored_indices()[-steps * self.settings.members :])
        self.rewarded.update(new["rewards"])
        self.observed.update(self.spec.observation_space.flatten_n(new["observations"]))
        width = len(self.actor.mean) - self.skill_width
        self.actor.mean[:width] = torch.tensor(self.observed.mean[:width])
        self.actor.std[:width] = torch.tensor(np.sqrt(self.observed.var[:width] + 1e-8))

    @torch.no_grad()
    def explore(self, observations: object) -> NDArray[np.float64]:
        """Draw actions for the members' `observations`: uniformly at first, and later from the policy."""
        if self.env_steps < self.settings.random_steps:
            choices = torch.empty(self.settings.members, self.spec.action_space.flat_dim, dtype=torch.float32)
            choices.uniform_(-1, 1, generator=self.generator)
        else:
            choices, _ = self.actor.sample(self.inputs(observations), self.generator)
        return self.actor.actions(choices).numpy()

    def inputs(self, observations: object) -> Tensor:
        """Turn raw `observations` with a leading axis into the rows that the networks take."""
        return self.actor.inputs(torch.from_numpy(self.spec.observation_space.flatten_n(observations)))

    def minibatch(self) -> Minibatch:
        """Draw transitions from the replay buffer. Rewards are divided by the root of their mean square so far."""
        settings = self.settings
        drawn = self.pool.random_batch(settings.minibatch, n_step=settings.n_step, gamma=settings.gamma)
        size = math.sqrt(self.rewarded.var + self.rewarded.mean**2 + 1e-8)
        return Minibatch(
            self.inputs(drawn["observations"]),
            self.actor.choices(torch.from_numpy(drawn["actions"])),
            torch.from_numpy(drawn["rewards"] / size),
            self.inputs(drawn["next_observations"]),
            torch.from_numpy(drawn["discounts"] * (1 - drawn["dones"])),
        )

    def update(self, batch: Minibatch) -> None:
        """Take a gradient step for the critics on `batch`. Every `actor_delay`-th time, move actor and targets too."""
        self.descend("critics", self.critic_loss(batch))
        self.updates += 1
        if self.updates % self.settings.actor_delay == 0:
            self.descend("actor", self.actor_loss(batch.inputs))
            for target, weights in zip(self.target_critics.parameters(), self.critics.parameters(), strict=True):
                target.lerp_(weights.detach(), self.settings.tau)

    def descend(self, name: str, loss: Tensor) -> None:
        """Take a step of the optimiser called `name` down the gradient of `loss`."""
        optimizer = self.optimizers[name]
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.param_groups[0]["params"])
        optimizer.step()

    def critic_loss(self, batch: Minibatch) -> Tensor:
        """Return the mean squared error of the critics on `batch`, against the soft Bellman target."""
        with torch.no_grad():
            values, _ = self.soft_values(self.target_critics, batch.next_inputs)
            targets = self.settings.reward_scale * batch.rewards + batch.discounts * values
        return (self.critics(torch.cat([batch.inputs, batch.choices], -1))[..., 0] - targets).square().mean()

    def actor_loss(self, inputs: Tensor) -> Tensor:
        """Return the actor's loss on `inputs`, plus the one that steers the entropy's weight to its target."""
        values, log_densities = self.soft_values(self.critics, inputs)
        surplus = -log_densities.detach().mean() - self.settings.target_entropy * self.spec.action_space.flat_dim
        return self.log_entropy_weight * surplus - values.mean()

    def soft_values(self, critics: MLP, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Draw actions for `inputs`. Return their lowest soft values by `critics`, and their log-densities."""
        choices, log_densities = self.actor.sample(inputs, self.generator)
        lowest = critics(torch.cat([inputs, choices], -1))[..., 0].amin(0)
        return lowest - self.log_entropy_weight.detach().exp() * log_densities, log_densities
