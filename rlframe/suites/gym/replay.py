"""Restoring an env by repeating its present episode."""

import copy
from collections.abc import Callable
from typing import Any

from rlframe.core.randomness import global_state_kept
from rlframe.env import attributes
from rlframe.serializable.table import CONTAINERS
from rlframe.suites.gym import internals
from rlframe.suites.gym.fingerprint import fingerprint

ASSIGNMENT = "_rlframe_assignment"  # The key of an entry among the actions that is none.


class Journal:
    """Notes how an episode of `env` began and the actions since. It takes the place of the env's `reset` and `step`."""

    def __init__(self, env: Any, capture_start: Callable[[Any], dict[str, Any] | None]) -> None:
        self.env = env
        self.capture_start = capture_start
        self.resets = 0
        self.start: dict[str, Any] | None = None
        self.reset_arguments: dict[str, Any] = {}
        self.actions: list[Any] = []
        self.outcome = ""  # A digest of all that the episode has returned.
        self._plain_outline: list[object] | None = None  # Of the attributes, when a search last found no handle.
        env.reset, env.step = self.reset, self.step

    @staticmethod
    def owns(value: Any) -> bool:
        return isinstance(getattr(value, "__self__", None), Journal) if callable(value) else False

    @staticmethod
    def of(env: Any) -> Any:
        """The journal of `env`, or None."""
        return vars(env)["step"].__self__ if Journal.owns(vars(env).get("step")) else None

    def is_worth_a_search(self) -> bool:
        """Whether the env may have gained a handle. A search of all that it holds can cost far more than its reset."""
        return self._outline() != self._plain_outline or self.resets.bit_count() == 1  # Ever more rarely, to be sure.

    def note_search(self, found_handles: bool) -> None:
        self._plain_outline = None if found_handles else self._outline()

    def _outline(self) -> list[object]:
        return [(type(value), type(value) in CONTAINERS and bool(value)) for value in vars(self.env).values()]

    def reset(self, **arguments: Any) -> Any:
        internals.renew_box2d_world(self.env)
        _ = self.env.np_random  # It is made on first use, from the system's entropy.
        self.start, self.reset_arguments = self.capture_start(self.env), copy.deepcopy(arguments)
        self.resets += 1
        result = type(self.env).reset(self.env, **arguments)
        self.actions = []  # After the reset, which may itself have called `step`.
        self.outcome = fingerprint(result[0])
        return result

    def step(self, action: Any) -> Any:
        if self.start is None:
            return type(self.env).step(self.env, action)
        given = copy.deepcopy(action)
        result = type(self.env).step(self.env, action)
        self.actions.append(given)
        self.outcome = fingerprint((self.outcome, *result[:3]))
        return result

    def assign(self, name: str, value: object) -> None:
        """Assign an attribute of the env, so that a replay does the same at this point of the episode."""
        attributes.assign(self.env, name, value)
        if self.start is not None:
            self.actions.append({ASSIGNMENT: (name, copy.deepcopy(value))})

    def episode(self) -> tuple[Any, ...] | None:
        return (self.start, self.reset_arguments, self.actions, self.outcome) if self.resets else None

    def replay(self, episode: tuple[Any, ...]) -> bool:
        """Repeat a saved `episode`, and say whether it returned the same."""
        start, reset_arguments, actions, outcome = episode
        vars(self.env).update(start)
        with global_state_kept():
            self.reset(**reset_arguments)
            for action in actions:
                if isinstance(action, dict) and ASSIGNMENT in action:
                    self.assign(*action[ASSIGNMENT])
                else:
                    self.step(action)
        return bool(self.outcome == outcome)
