"""What DIAYN and METRA share: SAC on an env with skills, with rewards that the method makes itself.

This file uses only rlframe's public names, so you can copy it and change it.
"""

import math
from typing import ClassVar

import torch
from torch import Tensor

from rlframe import (
    MLP,
    SAC,
    ContinuousSkillEnv,
    Env,
    EnvBatcher,
    Minibatch,
    SkillEnv,
    SkillSettings,
    coverage,
    ground_paths,
    has_ground_position,
    make,
)
from rlframe.typing import AnyEnv, BackendName

COVERAGE_EPISODES = 48  # As in METRA's paper.


class SkillSAC(SAC):
    """The base of methods that learn skills without the task's reward. It takes the arguments of `SAC`.

    A subclass gives `with_skills`, `encoder_loss` and `skill_rewards`. Rewards are worked out anew whenever a
    transition is sampled, since the encoder keeps changing.

    Attributes:
        encoder: The network that tells skills apart by the `features`. It has an output for each number of a skill.
        progress: As in `SAC`, where the returns are the task's own, which nothing here learns from. `skill_reward` is
            the mean of the method's reward. A MuJoCo robot also has `coverage`, which is `nan` where not measured.
    """

    settings_class: ClassVar[type[SkillSettings]] = SkillSettings
    settings: SkillSettings

    def build(self) -> None:
        if not isinstance(self.env, SkillEnv | ContinuousSkillEnv):
            raise TypeError(f"with_skills must put the skill's wrapper outermost, got a {type(self.env).__name__}")
        self.features = torch.tensor(self.settings.feature_indices(self.env.wrapped_env.observation_space))
        self.skill_width = self.spec.observation_space.flat_dim - self.env.wrapped_env.observation_space.flat_dim
        self.encoder = MLP([len(self.features), *self.settings.hidden, self.skill_width], self.generator)
        self.optimizers["encoder"] = torch.optim.Adam(self.encoder.parameters(), fused=True)
        self.skill_reward = math.nan
        self.coverage_batch = None
        if has_ground_position(self.training_batch):
            backend: BackendName = "native" if self.training_batch.backend == "native" else "serial"
            self.coverage_batch = make(
                self.task, COVERAGE_EPISODES, seed=self.seed, backend=backend, env_kwargs=self.env_kwargs
            )
            self.coverage_batch.max_path_length = self.training_batch.horizon

    def with_skills(self, env: Env) -> SkillEnv | ContinuousSkillEnv:
        """Return `env`, one env or a batch, in the wrapper that appends a random skill to its observations."""
        raise NotImplementedError

    def encoder_loss(self, batch: Minibatch) -> Tensor:
        """Return the loss on `batch` that `optimizers["encoder"]` lowers."""
        raise NotImplementedError

    def skill_rewards(self, batch: Minibatch) -> Tensor:
        """Return the reward of each transition of `batch` for following its skill."""
        raise NotImplementedError

    def time_limit(self, horizon: int | None) -> int:
        return min(horizon or self.settings.episode_steps, self.settings.episode_steps)

    def with_wrappers(self, env: AnyEnv) -> AnyEnv:
        return self.with_skills(env)

    def encode(self, inputs: Tensor) -> Tensor:
        """Return what the encoder makes of the `features` in each row of `inputs`."""
        return self.encoder(inputs[:, self.features])

    def skills(self, inputs: Tensor) -> Tensor:
        """Return the skill in each row of `inputs`."""
        return inputs[:, -self.skill_width :]

    def update(self, batch: Minibatch) -> None:
        """Take a gradient step for the encoder on `batch`, and then SAC's with the encoder's rewards."""
        self.descend("encoder", self.encoder_loss(batch))
        with torch.no_grad():
            rewards = self.skill_rewards(batch)
        self.skill_reward = rewards.mean().item()
        super().update(batch._replace(rewards=rewards))

    def statistics(self) -> dict[str, float]:
        row = {**super().statistics(), "skill_reward": self.skill_reward}
        if self.coverage_batch is not None:
            self.coverage_batch.report_progress(self.env_steps)
            self.coverage_batch.max_path_length = self.training_batch.horizon
            is_due = (self.iteration + 1) % self.settings.coverage_every == 0 or self.out_of_budget
            row["coverage"] = self._coverage(self.coverage_batch) if is_due else math.nan
        return row

    def _coverage(self, batch: EnvBatcher) -> int:
        """Normalisers, in the members or around them, get the statistics of training."""
        env = self.with_wrappers(batch)
        with self.training_batch.get_env(0) as member:
            if hasattr(member, "copy_stats_from"):
                batch.call("copy_stats_from", member)
        if hasattr(env, "copy_stats_from"):
            env.copy_stats_from(self.env)
        env.set_training_off()
        return coverage(ground_paths(env, self.actor))

    def close(self) -> None:
        super().close()
        if self.coverage_batch is not None:
            self.coverage_batch.close()
