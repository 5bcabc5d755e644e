"""Proximal Policy Optimization (Schulman et al., 2017), as one object that holds a whole experiment.

This file uses only rlframe's public names, so you can copy it and change it. It has no saving code: all that the next
iteration depends on is an attribute.
"""

import collections
import itertools
import math
import time
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from rlframe import (
    Box,
    Dict,
    Discrete,
    EnvBatcher,
    EnvSpec,
    PPOSettings,
    RunningMeanVar,
    RunningNormalize,
    Serializable,
    Space,
    make,
    one_thread,
)

EPISODES_IN_MEAN = 100
FALLBACK_TIME_LIMIT = 500  # For a task that has none.
NOT_AVERAGED = ("active", "final_observation", "TimeLimit.truncated", "raw_reward", "diverged")  # Of `info`.
MAX_INPUT = 10.0  # Standardised observations are clipped to this.


def network(sizes: list[int], last_gain: float, generator: torch.Generator) -> nn.Sequential:
    """Layers of these sizes with tanh between them, and orthogonal weights."""
    layers: list[nn.Module] = []
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes), start=2):
        layer: Any = nn.utils.skip_init(nn.Linear, inputs, outputs, dtype=torch.float32)  # No draw from global state.
        nn.init.orthogonal_(layer.weight, last_gain if number == len(sizes) else math.sqrt(2), generator)
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.Tanh()]
    return nn.Sequential(*layers[:-1])


class NeuralPolicy(nn.Module):
    """A Gaussian over Box actions or a softmax over Discrete ones, with the normalisation of its observations.

    Calling it on raw, flat observations gives the most likely actions, in the env's own units.

    Args:
        spec: The env's spaces.
        settings: Gives the widths of the hidden layers, and the spread of the first actions.
        generator: Draws the first weights.
    """

    mean: Tensor
    std: Tensor
    middle: Tensor
    half_range: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, spec: EnvSpec, settings: PPOSettings, generator: torch.Generator) -> None:
        super().__init__()
        self.spec, space = spec, spec.action_space
        if not (isinstance(space, Discrete) or (isinstance(space, Box) and space.dtype.kind == "f")):
            raise ValueError(f"PPO needs continuous or Discrete actions, got {space}")
        self.discrete = isinstance(space, Discrete)
        self.network = network([spec.observation_space.flat_dim, *settings.hidden, space.flat_dim], 0.01, generator)
        self.log_std = nn.Parameter(torch.full([space.flat_dim], math.log(settings.initial_std), dtype=torch.float32))

        low, high = (np.ravel(bound).astype(float) for bound in space.bounds)
        bounded = np.isfinite(low) & np.isfinite(high)  # There the network's ±1 stands for the bounds.
        buffers = {
            "mean": np.zeros(spec.observation_space.flat_dim),
            "std": np.ones(spec.observation_space.flat_dim),
            "middle": (np.where(bounded, high, 0) + np.where(bounded, low, 0)) / 2,
            "half_range": (np.where(bounded, high, 1) - np.where(bounded, low, -1)) / 2,
            "low": low,
            "high": high,
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values))

    def inputs(self, observations: Tensor) -> Tensor:
        """Standardise and clip raw, flat `observations`, and return them as the float32 rows that networks take."""
        return ((observations - self.mean) / self.std).clamp(-MAX_INPUT, MAX_INPUT).float()

    def sample(self, inputs: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a choice for each row of `inputs` from `generator`: an index, or numbers on the network's scale."""
        outputs = self.network(inputs)
        if self.discrete:
            return torch.multinomial(outputs.softmax(-1), 1, generator=generator)[:, 0]
        return outputs + self.log_std.exp() * torch.randn(outputs.shape, dtype=outputs.dtype, generator=generator)

    def judge(self, inputs: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of `choices` given `inputs`, and the mean entropy. Both leave out constants."""
        outputs = self.network(inputs)
        if self.discrete:
            logs = outputs.log_softmax(-1)
            return logs.gather(-1, choices[:, None])[:, 0], -(logs.exp() * logs).sum(-1).mean()
        entropy = self.log_std.sum()
        return -0.5 * ((choices - outputs) / self.log_std.exp()).square().sum(-1) - entropy, entropy

    def actions(self, choices: Tensor) -> Tensor:
        """Turn `choices`, as `sample` gives them, into actions in the env's own units and within its bounds."""
        space: Any = self.spec.action_space
        if self.discrete:
            return choices + space.start
        return (self.middle + self.half_range * choices).clamp(self.low, self.high).reshape(-1, *space.shape)

    def forward(self, observations: Tensor) -> Tensor:
        """Return the most likely action for each row of raw, flat `observations`."""
        outputs = self.network(self.inputs(observations))
        return self.actions(outputs.argmax(-1) if self.discrete else outputs)

    @torch.no_grad()
    def get_actions(self, observations: ArrayLike | Mapping[str, object]) -> tuple[NDArray[Any], dict[str, Any]]:
        """Return the most likely actions for a batch's `observations`, and an empty info, as `rollout` expects."""
        space = self.spec.observation_space
        if isinstance(space, Dict) and isinstance(observations, Mapping):  # Only some keys may be the policy's.
            observations = {key: observations[key] for key in space.spaces if key in observations}
        return self(torch.tensor(space.flatten_n(observations))).numpy(), {}


def chosen_parts(space: Space, name: str, settings: PPOSettings) -> "tuple[Space, slice | Tensor]":
    """The parts of `space` that the setting `name` chooses, and their columns in a flat observation."""
    if (keys := getattr(settings, name)) is None:
        return space, slice(None)
    if not (isinstance(space, Dict) and set(keys) <= space.spaces.keys()):
        found = f"the keys {list(space.spaces)}" if isinstance(space, Dict) else "no keys, since it is no Dict"
        raise ValueError(f"{name} is {list(keys)}, but the observation has {found}")
    columns = [index for key in keys for index in space.flat_indices()[key]]
    return Dict({key: space[key] for key in keys}), torch.tensor(columns)


class Experience(NamedTuple):
    """What one iteration has collected. The leading axes are the step and the member."""

    observations: Tensor
    choices: Tensor
    rewards: Tensor
    next_observations: Tensor  # At the end of an episode, its last one.
    dones: Tensor
    truncated: Tensor


class PPO(Serializable):
    """Trains a neural policy by Proximal Policy Optimization. Call `iterate` until `out_of_budget`.

    Args:
        task: Any name that `make` takes, such as `"Hopper-v5"` or `"file.py:Class"`. Its actions must be a `Box` of
            floats, or `Discrete`.
        seed: Fixes the envs and every random choice, and so the whole run.
        env_kwargs: Keywords for the env's constructor.
        settings: Values for fields of `PPOSettings`, by name. The other fields get the values that suit the task.
        backend: Where the envs run, as in `EnvBatcher`.
        workers: The number of threads, processes or actors, as in `EnvBatcher`.

    Attributes:
        settings: The `PPOSettings` in use.
        training_batch: The envs, inside the wrapper that scales their rewards.
        env_steps: The number of env steps so far.
        progress: A dict for each iteration, with the keys `iteration`, `env_steps`, `mean_return`, `std_return`,
            `mean_length` and `seconds`. Returns and lengths are those of the last 100 training episodes, and are `nan`
            until one has ended. Then come the means per step of the reward terms and diagnostics.
    """

    settings_class: ClassVar[type[PPOSettings]] = PPOSettings

    def __init__(
        self,
        task: str,
        seed: int | np.integer = 0,
        *,
        env_kwargs: Mapping[str, object] | None = None,
        settings: Mapping[str, object] | None = None,
        backend: str = "auto",
        workers: int | None = None,
    ) -> None:
        self.task, self.seed, self.env_kwargs = task, seed, dict(env_kwargs or {})
        self.settings = self.settings_class.for_task(task, settings)
        env_seed, torch_seed = np.random.default_rng(seed).integers(2**63, size=2).tolist()
        keywords: dict[str, Any] = {"env_kwargs": self.env_kwargs, "backend": backend, "workers": workers}
        self.training_batch = make(task, self.settings.members, seed=env_seed, auto_reset=True, **keywords)
        self.training_batch.max_path_length = self.training_batch.horizon or FALLBACK_TIME_LIMIT
        self.env = RunningNormalize(self.training_batch, obs=False, gamma=self.settings.gamma)  # Scales the rewards.
        self.spec = self.training_batch.spec
        self.observed = RunningMeanVar(shape=self.spec.observation_space.flat_dim)
        self.input_scales = torch.tensor(self.observed.mean), torch.tensor(np.sqrt(self.observed.var))  # Mean and s.d.
        self.observations = self._flat(self.env.reset())
        actor_space, self.actor_columns = chosen_parts(self.spec.observation_space, "actor_keys", self.settings)
        critic_space, self.critic_columns = chosen_parts(self.spec.observation_space, "critic_keys", self.settings)

        self.generator = torch.Generator().manual_seed(torch_seed)
        with one_thread():
            self.actor = NeuralPolicy(EnvSpec(actor_space, self.spec.action_space), self.settings, self.generator)
            self.critic = network([critic_space.flat_dim, *self.settings.hidden, 1], 1.0, self.generator)
        parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(parameters, eps=1e-5, fused=True)

        self.returns, self.lengths = np.zeros(self.settings.members), np.zeros(self.settings.members)
        self.episodes = collections.deque[tuple[float, float]](maxlen=EPISODES_IN_MEAN)  # Returns and lengths.
        self.env_steps, self.seconds = 0, 0.0
        self.progress: list[dict[str, float]] = []

    @property
    def iteration(self) -> int:
        """How many iterations are done."""
        return len(self.progress)

    @property
    def out_of_budget(self) -> bool:
        """Whether the budget of env steps is used up, and with it the learning rate."""
        return self.env_steps >= self.settings.budget

    def policy(self) -> NeuralPolicy:
        """Return the policy that is being trained. It is no copy, so further iterations change it."""
        return self.actor

    def iterate(self) -> None:
        """Collect experience, learn from it, and add a row to `progress`.

        Raises:
            RuntimeError: If the budget is used up.
            FloatingPointError: If the weights are no longer finite.
            ValueError: If the env gives an observation or a reward that is not finite.
        """
        started, settings = time.perf_counter(), self.settings
        if self.out_of_budget:
            raise RuntimeError(f"The budget of {settings.budget:,} steps is used up, and the learning rate is 0")
        steps_left = settings.budget - self.env_steps
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * steps_left / settings.budget
        steps = min(settings.rollout_steps, math.ceil(steps_left / settings.members))
        with one_thread():
            experience, totals = self._collect(steps)
            self._learn(experience)
        if not all(weights.isfinite().all() for weights in self.optimizer.param_groups[0]["params"]):
            raise FloatingPointError(
                f"The weights are not finite after iteration {self.iteration + 1}: "
                f"try a learning_rate below {settings.learning_rate:g}"
            )
        self.observed.update(experience.observations.flatten(0, 1).numpy())
        self.input_scales = torch.tensor(self.observed.mean), torch.tensor(np.sqrt(self.observed.var + 1e-8))
        self.actor.mean, self.actor.std = (scale[self.actor_columns] for scale in self.input_scales)

        returns, lengths = np.transpose(self.episodes or [(math.nan, math.nan)])
        self.env_steps += experience.rewards.numel()
        self.training_batch.report_progress(self.env_steps)
        self.seconds += time.perf_counter() - started
        row = {
            "iteration": self.iteration + 1,
            "env_steps": self.env_steps,
            "mean_return": float(returns.mean()),
            "std_return": float(returns.std()),
            "mean_length": float(lengths.mean()),
            "seconds": round(self.seconds, 2),
        }
        means = {f"info_{name}" if name in row else name: total / steps for name, total in totals.items()}
        self.progress.append(row | means)

    def close(self) -> None:
        """Close the envs, and end any workers. The trainer can still be saved."""
        self.env.close()

    @torch.no_grad()
    def _collect(self, steps: int) -> tuple[Experience, dict[str, float]]:
        """Also returns the reward terms and diagnostics: their means over the members, summed over the steps."""
        rows, totals = [], collections.defaultdict[str, float](float)
        for _ in range(steps):
            before = self.observations
            choices = self.actor.sample(
                self.actor.inputs(torch.from_numpy(before)[:, self.actor_columns]), self.generator
            )
            observations, rewards, dones, info = self.env.step(self.actor.actions(choices).numpy())
            self.observations = after = self._flat(observations)
            self.returns += info["raw_reward"]
            self.lengths += 1
            for name, values in info.items():
                is_one_each = isinstance(values, np.ndarray) and values.size == len(dones)
                if name not in NOT_AVERAGED and is_one_each and values.dtype.kind in "biuf":
                    totals[str(name)] += float(values.sum(dtype=float)) / len(dones)
            if dones.any():
                after = np.where(dones[:, None], self._flat(info["final_observation"]), after)
                self.episodes.extend(zip(self.returns[dones].tolist(), self.lengths[dones].tolist(), strict=True))
                self.returns[dones] = self.lengths[dones] = 0
            rows.append((before, choices.numpy(), rewards, after, dones, info["TimeLimit.truncated"]))
        return Experience(*(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))), totals

    def _learn(self, experience: Experience) -> None:
        settings = self.settings
        inputs, next_inputs = map(self._inputs, (experience.observations, experience.next_observations))
        rows, choices = inputs.flatten(0, 1), experience.choices.flatten(0, 1)
        with torch.no_grad():
            old_logs, _ = self.actor.judge(rows[:, self.actor_columns], choices)
        for _ in range(settings.epochs):
            advantages, targets = self._estimate(experience, inputs, next_inputs)  # Afresh, as the critic improves.
            order = torch.randperm(len(rows), generator=self.generator)
            columns = (
                column[order].split(settings.minibatch) for column in (rows, choices, old_logs, advantages, targets)
            )
            for minibatch in zip(*columns, strict=True):
                self.optimizer.zero_grad()
                self._loss(*minibatch).backward()
                nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], settings.max_grad_norm, foreach=True)
                self.optimizer.step()

    @torch.no_grad()
    def _estimate(self, experience: Experience, inputs: Tensor, next_inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised advantages (Schulman et al., 2016), and the critic's targets."""
        gamma = self.settings.gamma
        values, next_values = (self.critic(rows[..., self.critic_columns])[..., 0] for rows in (inputs, next_inputs))
        goes_on = ~experience.dones | experience.truncated  # A time limit does not end what a state is worth.
        advantages = (experience.rewards.float() + gamma * goes_on.float() * next_values - values).numpy()
        decays = (gamma * self.settings.gae_lambda * (~experience.dones).float()).numpy()
        for step in reversed(range(len(advantages) - 1)):
            advantages[step] += decays[step] * advantages[step + 1]
        standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return torch.from_numpy(standardised).flatten(), (values + torch.from_numpy(advantages)).flatten()

    def _loss(self, inputs: Tensor, choices: Tensor, old_logs: Tensor, advantages: Tensor, targets: Tensor) -> Tensor:
        settings = self.settings
        logs, entropy = self.actor.judge(inputs[:, self.actor_columns], choices)
        ratios = (logs - old_logs).exp()
        gain = torch.minimum(ratios * advantages, ratios.clamp(1 - settings.clip, 1 + settings.clip) * advantages)
        error = nn.functional.mse_loss(self.critic(inputs[:, self.critic_columns])[:, 0], targets)
        return settings.value_weight * error - gain.mean() - settings.entropy_weight * entropy

    def _inputs(self, observations: Tensor) -> Tensor:
        """All columns, standardised as the actor does its own."""
        if self.settings.actor_keys is None:
            return self.actor.inputs(observations)
        mean, std = self.input_scales
        return ((observations - mean) / std).clamp(-MAX_INPUT, MAX_INPUT).float()

    def _flat(self, observations: object) -> NDArray[np.float64]:
        rows = np.array(self.spec.observation_space.flatten_n(observations), float)
        if not np.isfinite(rows).all():
            raise ValueError(f"The env gave an observation that is not finite in iteration {self.iteration + 1}")
        return rows

    # The rest of this class serves the runs and programs of rlframe 1.1.0. A copy of this file can do without it.

    state_version = 3

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        if version == 1:
            state["training_batch"] = state.pop("explorers")
        state["actor_columns"] = state["critic_columns"] = slice(None)
        state["input_scales"] = state["actor"].mean, state["actor"].std

    @property
    def explorers(self) -> EnvBatcher:
        """The former name of `training_batch`."""
        return self.training_batch

    @explorers.setter
    def explorers(self, batch: EnvBatcher) -> None:
        self.training_batch = batch
