"""Metric-Aware Abstraction (Park, Rybkin and Levine, 2024): skills that go far, each in its own direction.

This file uses only rlframe's public names, so you can copy it and change it.
"""

import math

import torch
from torch import Tensor, nn

from rlframe import ContinuousSkillEnv, Env, METRASettings, Minibatch, SkillSAC


class METRA(SkillSAC):
    """Learns a skill for each direction z of an embedding φ, rewarded with (φ(s') - φ(s)) · z.

    The mean square of φ's move in one step is held below 1, so the way to earn more is to reach states that are many
    steps apart. The encoder is φ.

    It takes the arguments of `SAC`, with the fields of `METRASettings` as `settings`.

    Attributes:
        log_multiplier: The logarithm of the Lagrange multiplier that holds φ to its limit.
    """

    settings_class = METRASettings
    settings: METRASettings

    def build(self) -> None:
        super().build()
        self.log_multiplier = nn.Parameter(torch.tensor(math.log(self.settings.multiplier), dtype=torch.float32))
        self.optimizers["encoder"].param_groups[0]["params"].append(self.log_multiplier)

    def with_skills(self, env: Env) -> ContinuousSkillEnv:
        """Return `env`, one env or a batch, with a skill of unit length, which each reset draws anew."""
        return ContinuousSkillEnv(env, self.settings.skill_dim)

    def encoder_loss(self, batch: Minibatch) -> Tensor:
        """Return φ's Lagrangian on `batch`, negated, plus the loss that raises the multiplier if steps are long.

        The paper splits an episode's progress (φ(s_t) - φ(s_0)) · z into single steps, where a robot's wobble drowns
        it. This keeps it whole. The start is independent of z, so any constant can stand for φ(s_0): here, φ's mean.
        """
        here, following = self.embeddings(batch)
        room = (1 - (following - here).square().mean(-1)).clamp(max=self.settings.slack).mean()
        progress = ((following - following.mean(0)) * self.skills(batch.inputs)).sum(-1).mean()
        return -progress - self.log_multiplier.detach().exp() * room + self.log_multiplier * room.detach()

    def skill_rewards(self, batch: Minibatch) -> Tensor:
        """Return how far each transition of `batch` has moved φ in its skill's direction."""
        here, following = self.embeddings(batch)
        return ((following - here) * self.skills(batch.inputs)).sum(-1)

    def embeddings(self, batch: Minibatch) -> tuple[Tensor, Tensor]:
        """Return φ(s) and φ(s') for each transition of `batch`."""
        return self.encode(torch.cat([batch.inputs, batch.next_inputs])).chunk(2)

    def statistics(self) -> dict[str, float]:
        return {**super().statistics(), "multiplier": self.log_multiplier.exp().item()}
