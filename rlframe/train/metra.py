"""Metric-Aware Abstraction (Park, Rybkin and Levine, 2024): skills that go far, each in its own direction.

This file uses only rlframe's public names, so you can copy it and change it.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rlframe import ContinuousSkillEnv, Env, METRASettings, Minibatch, SkillSAC
from rlframe.typing import BackendName


class METRA(SkillSAC):
    """Learns a skill for each direction z of an embedding φ, rewarded with (φ(s') - φ(s)) · z.

    One step may move φ by at most 1, so the way to earn more is to reach states that are many steps apart. The encoder
    is φ. It takes the arguments of `SAC`, with the fields of `METRASettings` as `settings`.

    Attributes:
        log_multiplier: The logarithm of the Lagrange multiplier that holds φ to its limit.
    """

    settings_class = METRASettings
    settings: METRASettings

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
        self.log_multiplier = nn.Parameter(torch.tensor(math.log(self.settings.multiplier), dtype=torch.float32))
        self.optimizers["encoder"] = torch.optim.Adam([*self.encoder.parameters(), self.log_multiplier], fused=True)

    def with_skills(self, env: Env) -> ContinuousSkillEnv:
        """Return one env or a batch of the task with a skill of unit length, which each reset draws anew."""
        return ContinuousSkillEnv(env, self.settings.skill_dim)

    def encoder_loss(self, batch: Minibatch) -> Tensor:
        """Return φ's Lagrangian, negated, plus the loss that raises the multiplier while steps are too long.

        The paper splits an episode's progress (φ(s_T) - φ(s_0)) · z into single steps. In one step a robot's wobble
        drowns its progress, so this measures it from each state to a random later one of the same episode.
        """
        later = self.inputs(self.pool.get(self.pool.later_indices(batch.indices))["next_observations"])
        here, following, further = self.encode(torch.cat([batch.inputs, batch.next_inputs, later])).chunk(3)
        room = (1 - (following - here).square().mean(-1)).clamp(max=self.settings.slack).mean()
        progress = ((further - here) * self.skills(batch.inputs)).sum(-1).mean()
        return -progress - self.log_multiplier.detach().exp() * room + self.log_multiplier * room.detach()

    def skill_rewards(self, batch: Minibatch) -> Tensor:
        """Return how far each transition has moved φ in its skill's direction."""
        here, following = self.encode(torch.cat([batch.inputs, batch.next_inputs])).chunk(2)
        return ((following - here) * self.skills(batch.inputs)).sum(-1)

    def statistics(self) -> dict[str, float]:
        return {**super().statistics(), "multiplier": self.log_multiplier.exp().item()}
