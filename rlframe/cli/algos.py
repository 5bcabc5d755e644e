"""From what `--algo` takes to a trainer's class, and back."""

import argparse
from collections.abc import Callable

import rlframe
from rlframe.catalog import env_maker
from rlframe.core import annotated
from rlframe.serializable import names
from rlframe.train import runs
from rlframe.train.protocol import Trainer

CLASSES = {"ars": "RandomSearch", "ppo": "PPO", "sac": "SAC", "diayn": "DIAYN", "metra": "METRA"}
"""The names that `rlframe` has for its own trainers. It imports those that need PyTorch on first use."""

DEFAULT = "ars"
CHOICES = f"{', '.join(CLASSES)}, file.py:Class or module:Class"
KEYWORDS = ("env_kwargs", "settings", "backend", "workers")


def algo(text: str) -> str:
    """The type of the option."""
    if not (text.lower() in CLASSES or runs.own_class(text)):
        raise argparse.ArgumentTypeError(f"must be {CHOICES}, got {text!r}")
    return text if ":" in text else text.lower()


def trainer_class(name: str) -> Callable[..., Trainer]:
    """The class that `--algo` names, if it can be built as a trainer is."""
    if name in CLASSES:
        return getattr(rlframe, CLASSES[name])
    if not isinstance(found := env_maker(name, "trainer")[0], type):
        raise ValueError(f"--algo must name a class, and {name} is a {type(found).__name__}")
    try:
        annotated.signature(found.__init__).bind("self", "task", "seed", **dict.fromkeys(KEYWORDS))  # type: ignore[misc]
    except TypeError as error:
        expected = f"(task, seed, *, {', '.join(KEYWORDS)})"
        raise ValueError(f"{name} is not a trainer: its constructor must take {expected} ({error})") from None
    return found


def name_of(kind: Callable[..., Trainer]) -> str:
    """The name of a trainer's class in `CLASSES`, or else "module:Class"."""
    module = names.stable_module(kind)
    ours = (name for name, own in CLASSES.items() if (module, kind.__qualname__) == ("rlframe", own))
    return next(ours, f"{module}:{kind.__qualname__}")
