"""Finding a hook or a declaration whose name is slightly wrong, so that nothing ever uses it."""

import difflib
import types
from collections.abc import Iterator

from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.serializable import names

MEANT = (
    *("new_episode", "initial_state", "before_physics", "substep", "reward_terms", "after_reward", "observe"),
    *("is_done", "diagnostics", "reset_diagnostics", "training_progress", "per_member", "per_member_model"),
)
SETTINGS = ("frame_skip", "horizon", "refresh_after_step")
GYMNASIUMS = {"reset_model": "initial_state", "_get_obs": "observe"}  # What a port may have left as it was.
LIKENESS = 0.85


def misspelt_hook(cls: type) -> tuple[str, str] | None:
    """A name in a user's subclass of `MujocoEnv` that its own code never uses, and the name that was meant."""
    if not issubclass(cls, MujocoEnv):
        return None
    own = [vars(base) for base in cls.__mro__[:-1] if not names.is_library_class(base)]
    used = {name for base in cls.__mro__ for value in vars(base).values() for name in _names_in(value)}
    for number, attributes in enumerate(own):
        missing = [name for name in (*MEANT, *SETTINGS) if not any(name in each for each in own[: number + 1])]
        for name, value in attributes.items():
            if name in used or name.isupper() or hasattr(MujocoEnv, name):  # A constant may be read from outside.
                continue
            if GYMNASIUMS.get(name) in missing:
                return name, GYMNASIUMS[name]
            for meant in difflib.get_close_matches(name.lower(), missing, 1, LIKENESS):
                if _arity(value) == _arity(getattr(MujocoEnv, meant, None)):
                    return name, meant
    return None


def _arity(value: object) -> int | None:
    return value.__code__.co_argcount if isinstance(value, types.FunctionType) else None


def _names_in(value: object) -> Iterator[str]:
    code = getattr(getattr(value, "fget", value), "__code__", value)
    if isinstance(code, types.CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names_in(constant)
