"""Diversity Is All You Need (Eysenbach, Gupta, Ibarz and Levine, 2019): skills that a classifier can tell apart.

This file uses only rlframe's public names, so you can copy it and change it.
"""

import math

from torch import Tensor, nn

from rlframe import DIAYNSettings, Env, Minibatch, SkillEnv, SkillSAC


class DIAYN(SkillSAC):
    """Learns a number of skills, each rewarded for reaching states that give it away.

    The encoder is the paper's discriminator q(z | s). It takes the arguments of `SAC`, with the fields of
    `DIAYNSettings` as `settings`.
    """

    settings_class = DIAYNSettings
    settings: DIAYNSettings

    def with_skills(self, env: Env) -> SkillEnv:
        """Return `env`, one env or a batch, with a one-hot skill, which each reset draws anew."""
        return SkillEnv(env, self.settings.skills, skill="random")

    def encoder_loss(self, batch: Minibatch) -> Tensor:
        """Return the discriminator's cross-entropy on `batch`."""
        return -self.log_posteriors(batch).mean()

    def skill_rewards(self, batch: Minibatch) -> Tensor:
        """Return log q(z | s') - log p(z) for `batch`, where all skills are equally likely."""
        return self.log_posteriors(batch) + math.log(self.settings.skills)

    def log_posteriors(self, batch: Minibatch) -> Tensor:
        """Return log q(z | s') for the own skill z of each transition of `batch`."""
        return (nn.functional.log_softmax(self.encode(batch.next_inputs), -1) * self.skills(batch.inputs)).sum(-1)
