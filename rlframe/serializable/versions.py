"""State versions: each class in an object's ancestry has its own, and migrates its own part of the state."""

import pickle
from typing import Any

KEY = "__versions"


def current(cls: type) -> dict[str, int]:
    """The versions of `cls` and its bases, by name. Those still at 1 are left out."""
    return {base.__name__: version for base in cls.__mro__ if (version := vars(base).get("state_version", 1)) != 1}


def migrate(cls: type, state: dict[str, Any]) -> None:
    """Bring `state` up to date in place, from the most basic class to `cls`."""
    if KEY not in state:
        return
    saved, wanted = dict(state[KEY]), current(cls)
    if saved == wanted:
        return
    gone = saved.keys() - {base.__name__ for base in cls.__mro__}
    new = wanted.keys() - saved.keys()
    if len(gone) == len(new) == 1:  # One class was renamed.
        saved[new.pop()] = saved.pop(gone.pop())
    base: Any
    for base in reversed(cls.__mro__):
        was, now = saved.get(base.__name__, 1), wanted.get(base.__name__, 1)
        if was > now:
            raise pickle.UnpicklingError(
                f"{base.__name__} was saved with state_version {was}, and this code has only {now}: upgrade it."
            )
        if was < now and "state_version" in vars(base):
            if "migrate_state" not in vars(base):
                raise pickle.UnpicklingError(
                    f"{base.__name__} was saved with state_version {was} and is now at {now}. "
                    f"Define {base.__name__}.migrate_state(state, version)."
                )
            base.migrate_state(state, was)
    state[KEY] = wanted
