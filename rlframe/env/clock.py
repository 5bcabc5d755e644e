"""Time limits: when the time is up, and what that does to the last step. For one episode, or an array of them."""

from typing import TypeVar, overload

from rlframe.core.checks import Array, optional_count
from rlframe.core.trees import Info
from rlframe.env.base import TRUNCATED

Flags = TypeVar("Flags", bool, Array)


def step_limit(env: object, max_path_length: float | None = None) -> int | None:
    """The lesser of `max_path_length` and the env's horizon. None means no limit."""
    try:
        horizon = getattr(env, "horizon", None)
    except NotImplementedError:  # How envs written for rllab say that they have none.
        horizon = None
    limits = (optional_count("max_path_length", max_path_length), optional_count("horizon", horizon))
    return min((limit for limit in limits if limit is not None), default=None)


@overload
def time_is_up(steps: int, limit: int | None) -> bool: ...
@overload
def time_is_up(steps: Array, limit: int | None) -> Array: ...
def time_is_up(steps: int | Array, limit: int | None) -> bool | Array:
    """Whether an episode that has taken `steps` steps has reached `limit`."""
    return steps < 0 if limit is None else steps >= limit


def cut_short(done: Flags, truncated: Flags, is_up: Flags) -> tuple[Flags, Flags]:
    """A step's `(done, truncated)` under a time limit: it ends the episode, and says so unless the task ended too."""
    return done | is_up, truncated | (is_up > done)


def after_step(done: object, info: Info, steps: int, limit: int | None) -> tuple[bool, bool]:
    """`(done, truncated)` for step number `steps` of one episode, for which the env gave `done` and `info`."""
    return cut_short(bool(done), bool(done) and bool(info.get(TRUNCATED)), bool(time_is_up(steps, limit)))
