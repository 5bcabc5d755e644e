"""What this program has registered, which its workers must know too."""

import contextlib
import pickle
from collections.abc import Callable

from rlframe.checkpoint.pickling import dumps
from rlframe.serializable import SaveError, register_saver, table
from rlframe.suites.gym import saving

Registration = tuple[Callable[..., None], *tuple[object, ...]]
"""A function that registers something, and its arguments."""


class Registrations:
    """Keeps track of what one worker, or a set of them, has been told."""

    def __init__(self) -> None:
        self._told: list[Registration] = []

    def news(self) -> list[bytes]:
        """The registrations since the last call, for `adopt`."""
        if not (table.registered or saving.registered):
            return []
        now: list[Registration] = [(register_saver, *entry) for entry in table.registered.items()]
        now += [(saving.register_gym_state, cls, *functions) for cls, functions in saving.registered.items()]
        pickled = []
        for registration in now:
            if registration not in self._told:
                with contextlib.suppress(SaveError):  # If the worker needs it, its own error says so.
                    pickled.append(dumps(registration))
        self._told = now
        return pickled


def adopt(news: list[bytes]) -> None:
    """In a worker: register the same."""
    for pickled in news:
        with contextlib.suppress(ImportError):  # A class that the worker cannot import is not among its members.
            register, *arguments = pickle.loads(pickled)
            register(*arguments)
