"""The episode clock, and the rule for a time limit.

Every `Env` has a clock, which is saved with it. It holds the episode's age, which is the number of steps since the
reset, and it shows a new `reading` whenever the env has been stepped, reset or given a state.

One env keeps the pair `(age, starts)`, where `starts` counts its resets and the states put in. The pair is replaced and
never edited, so no copy of the env can share it. A batch keeps a `Clock`.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from rlframe.core.checks import Array, count, optional_count
from rlframe.core.trees import Info, Rows
from rlframe.env.attributes import layers

Flags = TypeVar("Flags", bool, Array)

TRUNCATED = "TimeLimit.truncated"
ATTRIBUTE = "_rlframe_clock"


class Clock:
    """The clock of a batch of `n` members.

    Attributes:
        ages: The age of each member's episode.
        moves: How often any member has been stepped, reset or given a state.
    """

    def __init__(self, n: int) -> None:
        self.ages: Array = np.zeros(n, int)
        self.moves = 0

    def set(self, ages: Array | int, members: Rows = slice(None)) -> None:
        """Note that `members`, by default all, have moved, and that their episodes now have these `ages`."""
        self.ages[members] = ages
        self.moves += 1


def age(env: object) -> Any:
    """The number of steps in `env`'s episode, or None if it counts none. A batch gives a copy of its members' ages.

    The steps are `env`'s own, each of which may be several of the env inside.
    """
    if getattr(env, "nenvs", None) is not None:
        *wrappers, batch = layers(env)
        return getattr(batch, ATTRIBUTE).ages // math.prod(vars(each).get("_steps_per_action", 1) for each in wrappers)
    return getattr(env, ATTRIBUTE)[0] if hasattr(type(env), ATTRIBUTE) else None


def set_age(env: object, age: int) -> None:
    """Note that one `env` has been given a state of this `age`. The envs inside a wrapper keep theirs."""
    if hasattr(type(env), ATTRIBUTE):
        vars(env)[ATTRIBUTE] = count("age", age, minimum=0), getattr(env, ATTRIBUTE)[1] + 1


def note_move(env: object) -> None:
    """Note that `env` has been given a state in mid-episode, so that a reader such as a `Sampler` sees it."""
    if isinstance(clock := getattr(env, "__dict__", {}).get(ATTRIBUTE), Clock):
        clock.moves += 1
    elif clock is not None:
        set_age(env, clock[0])


def confirm_age(env: object, expected: int) -> None:
    """For a caller that has just stepped or reset one `env`, whose method may have been patched since."""
    if age(env) != expected:
        set_age(env, expected)


def reading(env: object) -> list[object]:
    """A value that changes whenever any layer of `env` is stepped, reset or given a state."""
    clocks = (getattr(layer, ATTRIBUTE, None) for layer in layers(env))
    return [clock.moves if isinstance(clock, Clock) else clock for clock in clocks]


def install(cls: type, name: str) -> None:
    """Make the method `name` of `cls`, which is `"step"` or `"reset"`, move the clock."""
    owner = next(base for base in cls.__mro__ if name in vars(base))
    method = vars(owner)[name]
    if inspect.isfunction(method) and (owner is cls or not hasattr(owner, ATTRIBUTE)):
        counted = functools.wraps(method)(_counted_step(method) if name == "step" else _counted_reset(method))
        vars(counted).update(counts=method, is_inherited=owner is not cls)
        setattr(cls, name, counted)


# These two read the clock before the call and write it after. So a call counts once, whatever it calls in turn, such as
# `super().step`, and not at all if it raises. They use no globals, since a script's class is saved with their bytecode.


def _counted_step(step: Callable[..., Any]) -> Callable[..., Any]:
    def counted_step(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._left_midway:
            self._require_whole()
        age, starts = self._rlframe_clock
        try:
            result = step(self, args[0]) if len(args) == 1 and not kwargs else step(self, *args, **kwargs)  # For speed.
        except (KeyboardInterrupt, SystemExit) as error:
            self._note_midway("step", error)
            raise
        self.__dict__["_rlframe_clock"] = age + 1, starts
        return result

    return counted_step


def _counted_reset(reset: Callable[..., Any]) -> Callable[..., Any]:
    def counted_reset(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        own = self.__dict__
        starts, left_midway = self._rlframe_clock[1], own.pop("_left_midway", None)
        try:
            observation = reset(self, *args, **kwargs)
        except BaseException as error:
            if left_midway or not isinstance(error, Exception):
                self._note_midway("reset", error)
            raise
        own["_rlframe_clock"] = 0, starts + 1
        return observation

    return counted_reset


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
