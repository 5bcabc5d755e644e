"""The settings of `SAC`, and of the skill methods that build on it."""

import dataclasses
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import ClassVar, TypeAlias

from rlframe.core.checks import count
from rlframe.spaces import Dict, Space
from rlframe.train.fields import above_zero, finite, fraction, not_negative, setting, widths
from rlframe.train.settings import Settings

Feature: TypeAlias = int | str


def _at_least_two(name: str, value: int) -> int:
    return count(name, value, minimum=2)


def _count_from_zero(name: str, value: int) -> int:
    return count(name, value, minimum=0)


@dataclasses.dataclass(frozen=True)
class SACSettings(Settings):
    """The settings of `SAC`. The defaults are for any env, and `for_task` gives those tuned for one.

    Args:
        budget: The number of env steps in the run. The learning rate falls linearly to 0 over it.
        members: How many envs collect experience side by side.
        rollout_steps: How many steps each of those envs takes in one iteration.
        updates: How many gradient updates of the critics follow those steps.
        minibatch: How many transitions make one update.
        random_steps: For this many env steps at the start, actions are uniform and nothing is updated.
        buffer_size: How many transitions the replay buffer holds.
        learning_rate: Adam's learning rate at the start of the run.
        hidden: The widths of the hidden layers, in every network.
        critics: How many critics there are. An action's value is the lowest that they give it.
        actor_delay: The actor and the target critics move once in this many updates.
        tau: The share of the way that the target critics then move towards the critics.
        gamma: The discount, from 0 to 1.
        n_step: How many rewards a target adds up before it bootstraps from the critics.
        reward_scale: The factor on rewards, which have been divided by the root of their mean square.
        entropy_weight: The weight of the bonus for entropy at the start. It is then learnt.
        target_entropy: The entropy that this weight aims for, per number in an action.
    """

    budget: int = setting(1_000_000, count)
    members: int = setting(16, count)
    rollout_steps: int = setting(64, count)
    updates: int = setting(128, count)
    minibatch: int = setting(256, count)
    random_steps: int = setting(10_000, _count_from_zero)
    buffer_size: int = setting(1_000_000, count)
    learning_rate: float = setting(1e-3, not_negative)
    hidden: tuple[int, ...] = setting((128, 128), widths)
    critics: int = setting(2, count)
    actor_delay: int = setting(2, count)
    tau: float = setting(0.02, fraction)
    gamma: float = setting(0.99, fraction)
    n_step: int = setting(3, count)
    reward_scale: float = setting(0.1, above_zero)
    entropy_weight: float = setting(0.02, above_zero)
    target_entropy: float = setting(-1.0, finite)

    ATTRIBUTE = "sac_settings"
    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {
        "HalfCheetah-v5": {"critics": 1, "gamma": 0.98, "n_step": 1, "updates": 256, "budget": 1.2e6},
        "Hopper-v5": {"gamma": 0.994, "budget": 7e5},  # At 0.99 it may sprint and fall, and at 0.997 stand still.
        "Walker2d-v5": {"budget": 8e5},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.budget <= self.random_steps:
            raise ValueError(
                f"budget must be above random_steps={self.random_steps}, or nothing is learnt, got {self.budget}"
            )
        if self.buffer_size < (steps := self.members * self.rollout_steps):
            raise ValueError(f"buffer_size must hold the {steps} steps of an iteration, got {self.buffer_size}")


def _features(name: str, value: Feature | Iterable[Feature] | None) -> tuple[Feature, ...] | None:
    if value is None:
        return None
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    parts = tuple(value) if isinstance(value, Iterable) else (value,)
    if not parts or any(isinstance(part, bool) or not isinstance(part, numbers.Integral | str) for part in parts):
        raise ValueError(f'{name} must list indices, ranges such as "0:2" or keys of the observation, got {value!r}')
    return tuple(part if isinstance(part, str) else int(part) for part in parts)


@dataclasses.dataclass(frozen=True)
class SkillSettings(SACSettings):
    """The settings that the skill methods share. They have those of `SACSettings` too.

    Some of those have other defaults here, which were chosen on the ant. There are 32 `members`, so that many skills
    are tried at once, for 50 `rollout_steps` and 150 `updates`, within a `budget` of 1.2 million. `n_step` is 4, and
    `tau` is 0.04, since the rewards keep changing. Those rewards are not divided by their size: `reward_scale` is 1.
    `target_entropy` is -0.3, so that the robot keeps moving.

    Args:
        features: The parts of the observation that skills are told apart by. Each is an index into the flattened
            observation, a range of them such as `"0:2"`, or a key of a `Dict`. None means all.
        episode_steps: The most steps in an episode. Each episode has one skill.
        coverage_every: `coverage` is measured in every this-many-th iteration, and in the last.
    """

    features: tuple[Feature, ...] | None = setting(None, _features)
    episode_steps: int = setting(200, count)
    coverage_every: int = setting(50, count)
    members: int = 32
    rollout_steps: int = 50
    updates: int = 150
    budget: int = 1_200_000
    n_step: int = 4
    tau: float = 0.04
    reward_scale: float = 1.0
    target_entropy: float = -0.3

    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {}

    def feature_indices(self, space: Space) -> list[int]:
        """Return where `features` are in a flattened observation of `space`.

        Raises:
            ValueError: If a feature is not in `space`, or is named twice.
        """
        everything, by_key = range(space.flat_dim), space.flat_indices() if isinstance(space, Dict) else {}
        chosen: list[int] = []
        for part in self.features or [":"]:
            ends_given = re.fullmatch(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*", str(part))
            if part in by_key:
                chosen += by_key[part]
            elif re.fullmatch(r"-?\d+", str(part)) and -len(everything) <= int(part) < len(everything):
                chosen.append(everything[int(part)])
            elif ends_given and (span := _span(everything, *ends_given.groups())):
                chosen += span
            else:
                keys = f", or the keys {', '.join(by_key)}" if by_key else ""
                raise ValueError(f"features has {part!r}, but the observation has 0 to {len(everything) - 1}{keys}")
        if len(set(chosen)) < len(chosen):
            raise ValueError(f"features names a part of the observation twice: {self.features}")
        return chosen


def _span(indices: range, start: str | None, stop: str | None) -> range | None:
    """None if an end lies outside `indices`, which a slice would pass over in silence."""
    ends = [None if end is None else int(end) for end in (start, stop)]
    return None if any(abs(end or 0) > len(indices) for end in ends) else indices[ends[0] : ends[1]]


@dataclasses.dataclass(frozen=True)
class DIAYNSettings(SkillSettings):
    """The settings of `DIAYN`. It has those of `SkillSettings` and `SACSettings` too.

    Args:
        skills: How many skills there are.
    """

    skills: int = setting(16, _at_least_two)

    ATTRIBUTE = "diayn_settings"


@dataclasses.dataclass(frozen=True)
class METRASettings(SkillSettings):
    """The settings of `METRA`. It has those of `SkillSettings` and `SACSettings` too.

    Args:
        skill_dim: How many numbers a skill has. It has unit length.
        multiplier: The Lagrange multiplier at the start. It is then learnt.
        slack: How far below its limit a step's length in the embedding still earns something.
    """

    skill_dim: int = setting(2, count)
    multiplier: float = setting(3.0, above_zero)
    slack: float = setting(0.2, not_negative)

    ATTRIBUTE = "metra_settings"
