"""A gym env's TimeLimit wrappers, which become GymEnv's `horizon`. The caller's stack of wrappers is left as it is."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from rlframe.suites.gym import saving

FiveValues = tuple[Any, ...]

NOTED_HORIZON = "_rlframe_horizon"
# Gymnasium's wrappers that take several steps for one, each with the attribute that says how many.
REPEATS = {"MaxAndSkipObservation": "_skip", "RepeatAction": "num_repeats", "AtariPreprocessing": "frame_skip"}


def without_outer_limits(env: Any) -> Any:
    """`env` from its first layer that is no TimeLimit."""
    return next(layer for layer in saving.layers(env) if not saving.is_a(layer, "TimeLimit"))


def inner_limits(env: Any) -> list[Any]:
    """The TimeLimit wrappers in `env`."""
    return [layer for layer in saving.layers(env) if saving.is_a(layer, "TimeLimit")]


def horizon_of(env: Any) -> int | None:
    """After how many steps of `env` its first limit is reached. A repeat by an unknown wrapper is not seen."""
    stack, repeat, horizons = saving.layers(env), 1, []
    for layer in stack:
        if saving.is_a(layer, "TimeLimit") and layer._max_episode_steps:
            horizons.append(math.ceil(layer._max_episode_steps / repeat))
        repeat *= next((getattr(layer, name) for kind, name in REPEATS.items() if saving.is_a(layer, kind)), 1)
    # Noted on the env, for a GymEnv that is made from another's `env`.
    horizon = vars(stack[-1])[NOTED_HORIZON] = min(horizons, default=vars(stack[-1]).get(NOTED_HORIZON))
    return horizon


def step_with_limits(env: Any, limits: Sequence[Any], action: Any, number: int) -> FiveValues:
    """Step `number` of the episode, counting from 1, of an `env` that has `limits` below other wrappers.

    Those wrappers see a limit as in Gymnasium. If it has counted the caller's own steps, `horizon` stands for it: it is
    left out of the result, and is silent from then on. Otherwise the caller cannot foresee it, and gets the truncation.
    """
    hidden = False

    def step_limit(limit: Any, inner_action: Any) -> FiveValues:
        nonlocal hidden
        observation, reward, terminated, truncated, info = limit.env.step(inner_action)
        limit._elapsed_steps += 1
        if not truncated and limit._elapsed_steps >= (limit._max_episode_steps or math.inf):
            restarts = any(saving.is_a(layer, "Autoreset") for layer in saving.layers(env))
            if limit._elapsed_steps != number or restarts:
                truncated, hidden = True, False
            elif number == limit._max_episode_steps:
                truncated = hidden = True
        return observation, reward, terminated, truncated, info

    try:
        for limit in limits:
            limit.step = functools.partial(step_limit, limit)
        observation, reward, terminated, truncated, info = env.step(action)
    finally:
        for limit in limits:
            vars(limit).pop("step", None)
    return observation, reward, terminated, truncated and not hidden, info
