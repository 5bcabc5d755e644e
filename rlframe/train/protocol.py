"""What the commands need of a trainer."""

from typing import Any, Protocol

from rlframe.batch import EnvBatcher
from rlframe.core.aliases import AnyEnv, Integer
from rlframe.env.attributes import layers
from rlframe.env.base import EnvSpec
from rlframe.train.settings import Settings
from rlframe.wrappers.normalizer import Normalizer, copy_statistics, normalizers

MEMBERS = ("task", "seed", "env_kwargs", "settings", "spec", "env_steps", "progress", "iteration", "out_of_budget")
METHODS = ("iterate", "policy", "close")


class Trainer(Protocol):
    """What `rlframe train`, `play` and `export` need of a trainer. A class need not inherit from this.

    It is built as `Class(task, seed, env_kwargs=..., settings=..., backend=..., workers=...)`, where `settings` is a
    dict of changes. Three members are optional. The class attribute `settings_class`, a subclass of `Settings`, lets
    `--set` check names and values early. A trainer of skills has a method `with_skills(env)`, which wraps one env or a
    batch of the task in the `SkillEnv` or `ContinuousSkillEnv` that its policy expects. One whose policy acts through
    other wrappers has `with_wrappers(env)`, which adds them all, the skill's too. If a normaliser is among them, the
    attribute `env` must be the wrapped batch that has learnt the statistics.

    Attributes:
        task: The task's name, as given.
        seed: The seed, as given.
        env_kwargs: The keywords for the env's constructor, as a dict.
        settings: The `Settings` in use, which have a `budget` of env steps.
        spec: The spaces of the policy.
        training_batch: The bare `EnvBatcher` that it learns from.
        progress: A dict for each iteration, with the keys `iteration`, `env_steps`, `mean_return`, `std_return`,
            `mean_length` and `seconds`. Further keys become further columns, with `nan` for "not measured".
    """

    task: str
    seed: Integer
    env_kwargs: dict[str, object]
    settings: Any
    spec: EnvSpec
    training_batch: EnvBatcher
    progress: list[dict[str, float]]

    @property
    def env_steps(self) -> int:
        """The number of env steps so far."""

    @property
    def iteration(self) -> int:
        """How many iterations are done."""

    @property
    def out_of_budget(self) -> bool:
        """Whether the run is over."""

    def iterate(self) -> None:
        """Learn for a while, and add a row to `progress`. Runs are saved and stopped only between iterations."""

    def policy(self) -> Any:
        """Return an object with `get_actions` and `spec`. `rlframe export` needs it to be a PyTorch module."""

    def close(self) -> None:
        """Close the envs."""


def missing_parts(trainer: object) -> list[str]:
    """The members of the protocol that `trainer` lacks."""
    missing = [name for name in MEMBERS if not hasattr(trainer, name)]
    missing += [f"{name}()" for name in METHODS if not callable(getattr(trainer, name, None))]
    if not isinstance(_first_of(trainer, "training_batch", "explorers"), EnvBatcher):
        missing.append("training_batch (a bare EnvBatcher)")
    settings = getattr(trainer, "settings", None)
    if "settings" not in missing and not (isinstance(settings, Settings) and hasattr(settings, "budget")):
        missing.append("settings (a subclass of rlframe.Settings, with a budget)")
    return missing


def training_batch(trainer: Trainer) -> EnvBatcher:
    """The envs that `trainer` learns from. A user's copy of a trainer of 1.1.0 has the former name."""
    return _first_of(trainer, "training_batch", "explorers")


def evaluation_batch(trainer: Trainer) -> EnvBatcher:
    """The envs that score `trainer`'s policy. Not every trainer has separate ones."""
    return _first_of(trainer, "evaluation_batch", "evaluators", "training_batch", "explorers")


def as_policy_expects(trainer: Trainer, env: AnyEnv) -> AnyEnv:
    """`env` in the trainer's wrappers, whose normalisers have the statistics of training, and keep them."""
    if (wrap := _first_of(trainer, "with_wrappers", "with_skills")) is None:
        return env
    wrapped = wrap(env)
    if added := [layer for layer in layers(wrapped)[: -len(layers(env))] if isinstance(layer, Normalizer)]:
        if not hasattr(trainer, "env"):
            raise ValueError(f"{type(trainer).__name__} wraps a normaliser: keep the one that it trains in `self.env`")
        copy_statistics(added, normalizers(trainer.env))  # Those of the task itself are in the batch's members.
        wrapped.set_training_off()
    return wrapped


def _first_of(trainer: object, *names: str) -> Any:
    return next((getattr(trainer, name) for name in names if hasattr(trainer, name)), None)
