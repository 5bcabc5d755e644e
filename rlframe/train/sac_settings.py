"""The settings of `SAC`, and of the skill methods that build on it."""

import dataclasses
import itertools
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import ClassVar, TypeAlias

from rlframe.core.checks import count
from rlframe.spaces import Dict, Space
from rlframe.train.settings import Settings, _fraction, _number, _setting, _size, _weight, _widths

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
        n_step: How many rewards a target adds up before it takes the critics' word.
        reward_scale: The factor on rewards, which have been divided by the root of their mean square.
        entropy_weight: The weight of the bonus for entropy at the start. It is then learnt.
        target_entropy: The entropy that this weight aims for, per number in an action.
    """

    budget: int = _setting(1_000_000, count)
    members: int = _setting(16, count)
    rollout_steps: int = _setting(64, count)
    updates: int = _setting(128, count)
    minibatch: int = _setting(256, count)
    random_steps: int = _setting(10_000, _count_from_zero)
    buffer_size: int = _setting(1_000_000, count)
    learning_rate: float = _setting(1e-3, _weight)
    hidden: tuple[int, ...] = _setting((128, 128), _widths)
    critics: int = _setting(2, count)
    actor_delay: int = _setting(2, count)
    tau: float = _setting(0.02, _fraction)
    gamma: float = _setting(0.99, _fraction)
    n_step: int = _setting(3, count)
    reward_scale: float = _setting(0.1, _size)
    entropy_weight: float = _setting(0.02, _size)
    target_entropy: float = _setting(-1.0, _number)

    ATTRIBUTE = "sac_settings"
    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {
        "HalfCheetah-v5": {"critics": 1, "gamma": 0.98, "n_step": 1, "updates": 256},
    }


def _features(name: str, value: Feature | Iterable[Feature] | None) -> tuple[Feature, ...] | None:
    if value is None:
        return None
    parts = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)
    if not parts or any(isinstance(part, bool) or not isinstance(part, numbers.Integral | str) for part in parts):
        raise ValueError(f'{name} must list indices, ranges such as "0:2" or keys of the observation, got {value!r}')
    return tuple(part if isinstance(part, str) else int(part) for part in parts)


@dataclasses.dataclass(frozen=True)
class SkillSettings(SACSettings):
    """The settings that the skill methods share. They have those of `SACSettings` too, some with other defaults.

    Args:
        features: The parts of the observation that skills are told apart by. Each is an index into the flattened
            observation, a range of them such as `"0:2"`, or a key of a `Dict`. None means all.
        episode_steps: The most steps in an episode. Each episode has one skill.
        coverage_every: `coverage` is measured in every this-many-th iteration, and in the last.
    """

    features: tuple[Feature, ...] | None = _setting(None, _features)
    episode_steps: int = _setting(200, count)
    coverage_every: int = _setting(50, count)
    members: int = 32
    rollout_steps: int = 50
    updates: int = 150
    critics: int = 1
    gamma: float = 0.97
    n_step: int = 4
    target_entropy: float = -0.3

    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {}

    def feature_indices(self, space: Space) -> list[int]:
        """Return where `features` are in a flattened observation of `space`.

        Raises:
            ValueError: If a feature is not in `space`, or is named twice.
        """
        everything, by_key = range(space.flat_dim), {}
        if isinstance(space, Dict):
            ends = itertools.accumulate(part.flat_dim for part in space.components)
            by_key = {key: range(end - space[key].flat_dim, end) for key, end in zip(space.spaces, ends, strict=True)}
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

    skills: int = _setting(16, _at_least_two)

    ATTRIBUTE = "diayn_settings"


@dataclasses.dataclass(frozen=True)
class METRASettings(SkillSettings):
    """The settings of `METRA`. It has those of `SkillSettings` and `SACSettings` too.

    Args:
        skill_dim: How many numbers a skill has. It has unit length.
        multiplier: The Lagrange multiplier at the start. It is then learnt.
        slack: How far below its limit a step's length in the embedding still earns something.
    """

    skill_dim: int = _setting(2, count)
    multiplier: float = _setting(3.0, _size)
    slack: float = _setting(0.2, _weight)

    ATTRIBUTE = "metra_settings"
