"""Time limits: when the time is up, and what that does to the last step. For one episode, or an array of them."""

from typing import Any

from rlframe.core.checks import optional_count


def step_limit(env: object, max_path_length: float | None = None) -> int | None:
    """The lesser of `max_path_length` and the env's horizon. None means no limit."""
    try:
        horizon = getattr(env, "horizon", None)
    except NotImplementedError:  # How envs written for rllab say that they have none.
        horizon = None
    limits = (optional_count("max_path_length", max_path_length), optional_count("horizon", horizon))
    return min((limit for limit in limits if limit is not None), default=None)


def time_is_up(steps: Any, limit: int | None) -> Any:
    """Whether an episode that has taken `steps` steps has reached `limit`."""
    return steps < 0 if limit is None else steps >= limit


def cut_short(done: Any, truncated: Any, is_up: Any) -> tuple[Any, Any]:
    """A step's `(done, truncated)` under a time limit: it ends the episode, and says so unless the task ended too."""
    return done | is_up, truncated | (is_up > done)
