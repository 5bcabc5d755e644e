"""What this program has registered, which its workers must know too."""

import contextlib
import pickle
from collections.abc import Callable

from rlframe.checkpoint.pickling import dumps
from rlframe.savers.random_streams import become_worker
from rlframe.serializable import SaveError, register_saver, table
from rlframe.suites.gym import registry, saving

Registration = tuple[Callable[..., None], *tuple[object, ...]]
"""A function that registers something, and its arguments."""

_setups: dict[Callable[..., None], tuple[object, ...]] = {}


def repeat_in_workers(setup: Callable[..., None], *args: object) -> None:
    """Have each worker, which does not run the user's script, call `setup(*args)` before it gets any further env.

    A later call with the same `setup` replaces its `args`.
    """
    _setups[setup] = args


class Registrations:
    """Keeps track of what one worker, or a set of them, has been told."""

    def __init__(self) -> None:
        self._told: list[Registration] = []
        self._specs: list[object] = []
        self._is_first = True

    def news(self) -> list[bytes]:
        """The registrations since the last call, for `adopt`."""
        first, self._is_first = [dumps((become_worker,))] if self._is_first else [], False
        return first + self._new_calls() + self._new_ids()

    def _new_ids(self) -> list[bytes]:
        specs = registry.current_specs()
        with contextlib.suppress(ValueError, RuntimeError):  # From comparing arrays in a replaced spec's keywords.
            if specs == self._specs:  # Asked at every step. Lists compare by identity first, which is quick.
                return []
        told, self._specs = set(map(id, self._specs)), specs
        return [dumps((registry.register_specs, *registry.packed([spec for spec in specs if id(spec) not in told])))]

    def _new_calls(self) -> list[bytes]:
        if not (_setups or table.registered or saving.registered):
            return []
        # Setups come first, since the classes of the others may be importable only afterwards.
        now: list[Registration] = [(setup, *args) for setup, args in _setups.items()]
        now += [(register_saver, *entry) for entry in table.registered.items()]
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
