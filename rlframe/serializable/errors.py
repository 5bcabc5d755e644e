"""The error for what cannot be saved."""

import pickle
from typing import Self


class SaveError(pickle.PicklingError, TypeError):
    """Something cannot be saved. The message gives the path to it from the saved object, and the cure."""

    detail: str | None = None
    """The message from the end of the holder's name on, so that whoever holds the holder can prolong the path."""

    @classmethod
    def inside(cls, holder: str, detail: str) -> Self:
        """Make the error for a value that lies inside another object.

        Args:
            holder: The name of the outer object, such as `"Experiment"`.
            detail: The rest of the message, starting with the path from there, such as `".client: ..."`.

        Returns:
            An error with the message "Cannot save", then `holder` and `detail`.
        """
        error = cls(f"Cannot save {holder}{detail}")
        error.detail = detail
        return error


def kind_of(value: object) -> str:
    """The name of `value`'s type, as messages give it."""
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
