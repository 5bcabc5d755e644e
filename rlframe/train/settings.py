"""The trainers' settings, and those that suit each task."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, Self

from rlframe.catalog import canonical_name, task_class
from rlframe.core.checks import count, positive
from rlframe.train.fields import above_zero, finite, fraction, keys, not_negative, setting, widths


def _like(default: object, value: object) -> object:
    """`value` as a whole number or a tuple if `default` is one, so that 1e6 and [64, 64] serve."""
    if type(default) is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(default) is tuple and isinstance(value, list | int | float):
        return tuple(value) if isinstance(value, list) else (value,)
    return value


@dataclasses.dataclass(frozen=True)
class Settings:
    """The base of a trainer's settings. Each field can be given with `--set`, and is recorded with the run.

    A subclass is a frozen dataclass whose fields all have defaults. One of them is `budget`, the number of env steps.
    To check a field, declare it as `dataclasses.field(default=0.99, metadata={"check": check})`: `check(name, value)`
    returns the value to keep, or raises. A field that only gets a new default keeps the check of its base class.
    """

    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    """By task, the values that take the defaults' place."""

    ATTRIBUTE: ClassVar[str] = ""
    """Under this name an env's class may have such values of its own."""

    CAN_PASS_BUDGET: ClassVar[bool] = False
    """Whether `--iterations` may take a run past its budget. It must not if, say, a learning rate ends there."""

    SAVES_EVERY_ITERATION: ClassVar[bool] = False
    """Whether `rlframe train` saves after each iteration, whatever that costs. Then `--best` is the best of all."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            declared = (vars(base).get("__dataclass_fields__", {}).get(name) for base in type(self).__mro__)
            check = next((each.metadata["check"] for each in declared if each and "check" in each.metadata), None)
            object.__setattr__(self, name, check(name, value) if check else _like(field.default, value))

    @classmethod
    def for_task(cls, task: str, changes: Mapping[str, object] | None = None) -> Self:
        """Make the settings that suit a task.

        Each of these replaces the one before: the defaults, the values in `TUNED` for this task, the dict that the
        env's class has under the name `ATTRIBUTE` (such as `ppo_settings`), and `changes`.

        Args:
            task: Any name that `make` takes.
            changes: New values, by the name of the setting.

        Returns:
            The settings, which cannot be changed afterwards.

        Raises:
            ValueError: If the task or a setting's name is unknown, or a value is out of range.
        """
        task = canonical_name(task)
        values = {**cls.TUNED.get(task, {}), **getattr(task_class(task), cls.ATTRIBUTE, {}), **(changes or {})}
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := [name for name in values if name not in known]:
            raise ValueError(f"Unknown setting {unknown[0]!r}. The settings are {', '.join(known)}.")
        return cls(**values)


@dataclasses.dataclass(frozen=True)
class SearchSettings(Settings):
    """The settings of `RandomSearch`. The defaults are for any env, and `for_task` gives those tuned for one.

    Args:
        directions: How many random changes to the weights an iteration tries. Each is tried with both signs, for one
            episode each.
        best: How many of those changes enter the update: the ones with the highest returns. It must be at most
            `directions`.
        step_size: The size of the update to the weights.
        noise: The standard deviation of the random changes.
        shift: What is subtracted from each step's reward in the update, so that merely staying alive does not pay.
        budget: The number of env steps in a run, including those of evaluation. See `RandomSearch.out_of_budget`.
    """

    directions: int = setting(32, count)
    best: int = setting(16, count)
    step_size: float = setting(0.02, not_negative)
    noise: float = setting(0.03, above_zero)
    shift: float = setting(0.0, finite)
    budget: int = setting(2_000_000, count)

    ATTRIBUTE = "search_settings"
    CAN_PASS_BUDGET = SAVES_EVERY_ITERATION = True
    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {
        "hopper": {"directions": 28, "best": 14, "shift": 1.0, "budget": 5e6},
        "half-cheetah": {"directions": 16, "best": 4, "budget": 5e6},
        "ant": {"directions": 60, "best": 20, "step_size": 0.015, "noise": 0.025, "shift": 0.05, "budget": 1e7},
        "simple-humanoid": {
            "directions": 80,
            "best": 20,
            "step_size": 0.01,
            "noise": 0.025,
            "shift": 0.15,
            "budget": 1e7,
        },
        "inverted-double-pendulum": {"budget": 3e6},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.best > self.directions:
            raise ValueError(f"best must be at most directions, got best={self.best} and directions={self.directions}")


@dataclasses.dataclass(frozen=True)
class PPOSettings(Settings):
    """The settings of `PPO`. The defaults are for any env, and `for_task` gives those tuned for one.

    Args:
        budget: The number of env steps in the run. The learning rate falls linearly to 0 over it.
        members: How many envs collect experience side by side.
        rollout_steps: How many steps each of those envs takes in one iteration.
        epochs: How many times an iteration goes through the steps that it has collected.
        minibatch: How many of those steps make one gradient update.
        learning_rate: Adam's learning rate at the start of the run.
        hidden: The widths of the hidden layers, in the policy and in the critic.
        initial_std: The standard deviation of continuous actions at the start, where 1 is half their range.
        gamma: The discount, from 0 to 1.
        gae_lambda: The decay of the generalised advantage estimate, from 0 to 1.
        clip: How far the ratio of an action's new probability to its old one can move from 1 and still improve the
            objective.
        value_weight: The weight of the critic's squared error in the loss.
        entropy_weight: The weight of the bonus for the policy's entropy in the loss.
        max_grad_norm: A gradient with a larger norm is scaled down to this one.
        actor_keys: The keys of a `Dict` observation that the policy reads, in this order. None means all.
        critic_keys: Likewise for the critic, which only training needs. So it may read what a real robot cannot sense.
    """

    budget: int = setting(1_000_000, count)
    members: int = setting(32, count)
    rollout_steps: int = setting(64, count)
    epochs: int = setting(10, count)
    minibatch: int = setting(512, count)
    learning_rate: float = setting(1e-3, not_negative)
    hidden: tuple[int, ...] = setting((64, 64), widths)
    initial_std: float = setting(0.6, above_zero)
    gamma: float = setting(0.99, fraction)
    gae_lambda: float = setting(0.95, fraction)
    clip: float = setting(0.2, positive)
    value_weight: float = setting(0.5, not_negative)
    entropy_weight: float = setting(0.0, not_negative)
    max_grad_norm: float = setting(0.5, positive)
    actor_keys: tuple[str, ...] | None = setting(None, keys)
    critic_keys: tuple[str, ...] | None = setting(None, keys)

    ATTRIBUTE = "ppo_settings"
    TUNED: ClassVar[Mapping[str, Mapping[str, object]]] = {
        "Hopper-v5": {"budget": 1.5e6, "learning_rate": 6e-4, "initial_std": 0.8, "gamma": 0.995},
        "HalfCheetah-v5": {"members": 16, "rollout_steps": 128},
        "simple-humanoid": {"budget": 5e6, "members": 64, "learning_rate": 6e-4, "initial_std": 0.8},
    }
