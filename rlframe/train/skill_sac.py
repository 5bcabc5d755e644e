"""What DIAYN and METRA share: SAC on an env with skills, with rewards that the method makes itself.

This file uses only rlframe's public names, so you can copy it and change it.
"""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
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
    Wrapper,
    coverage,
    ground_paths,
    has_ground_position,
    make,
)
from rlframe.typing import BackendName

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
        super().__init__(task, seed, env_kwargs=env_kwargs, settings=settings, backend=backend, workers=workers)
        space = self.training_batch.observation_space
        self.features = torch.tensor(self.settings.feature_indices(space))
        self.skill_width = self.spec.observation_space.flat_dim - space.flat_dim
        self.encoder = MLP([len(self.features), *self.settings.hidden, self.skill_width], self.generator)
        self.optimizers["encoder"] = torch.optim.Adam(self.encoder.parameters(), fused=True)
        self.skill_reward = math.nan
        self.coverage_batch = None
        if has_ground_position(self.training_batch):
            limit = self.training_batch.horizon
            self.coverage_batch = make(task, COVERAGE_EPISODES, seed=seed, max_path_length=limit, env_kwargs=env_kwargs)

    def with_skills(self, env: Env) -> SkillEnv | ContinuousSkillEnv:
        """Return one env or a batch of the task in the wrapper that appends a random skill to its observations."""
        raise NotImplementedError

    def encoder_loss(self, batch: Minibatch) -> Tensor:
        """Return the loss that `optimizers["encoder"]` lowers."""
        raise NotImplementedError

    def skill_rewards(self, batch: Minibatch) -> Tensor:
        """Return the reward of each transition for following its skill."""
        raise NotImplementedError

    def wrap(self, batch: EnvBatcher) -> Wrapper:
        batch.max_path_length = min(batch.horizon or self.settings.episode_steps, self.settings.episode_steps)
        return self.with_skills(batch)

    def encode(self, inputs: Tensor) -> Tensor:
        """Return what the encoder makes of the `features` in each row of `inputs`."""
        return self.encoder(inputs[:, self.features])

    def skills(self, inputs: Tensor) -> Tensor:
        """Return the skill in each row of `inputs`."""
        return inputs[:, -self.skill_width :]

    def update(self, batch: Minibatch) -> None:
        """Take a gradient step for the encoder, and then SAC's with the encoder's rewards."""
        self.descend("encoder", self.encoder_loss(batch))
        with torch.no_grad():
            rewards = self.skill_rewards(batch)
        self.skill_reward = rewards.mean().item()
        super().update(batch._replace(rewards=rewards))

    def statistics(self) -> dict[str, float]:
        row = {**super().statistics(), "skill_reward": self.skill_reward}
        if self.coverage_batch is not None:
            is_due = (self.iteration + 1) % self.settings.coverage_every == 0 or self.out_of_budget
            paths = ground_paths(self.with_skills(self.coverage_batch), self.actor) if is_due else None
            row["coverage"] = coverage(paths) if paths else math.nan
        return row

    def close(self) -> None:
        super().close()
        if self.coverage_batch is not None:
            self.coverage_batch.close()
