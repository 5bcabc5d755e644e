"""Errors from the members of a batch."""

import contextlib
import traceback
from typing import Any


class MemberError(Exception):
    """A member of a batch has raised an exception. The message has its traceback.

    Where Python allows it, the error is also an instance of the original type, so `except KeyError` still catches a
    member's `KeyError`.

    Attributes:
        index: The member's number.
        kind: The type of the exception that the member raised.
    """

    index: int
    kind: type[BaseException]

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> Any:
        return member_error, (self.index, self.kind, str(self))


def member_error(index: int, kind: type[BaseException], message: str) -> MemberError:
    cls: Any = MemberError
    with contextlib.suppress(TypeError):  # Not every exception class can be combined with another.
        cls = type("MemberError", (MemberError, kind, *([] if issubclass(kind, RuntimeError) else [RuntimeError])), {})
    try:
        error = cls.__new__(cls)
    except TypeError:
        error = MemberError()
    error.args, error.index, error.kind = (message,), index, kind
    return error


def blame(index: int, error: Exception) -> MemberError:
    """The MemberError for an `error` that member `index` has just raised."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    kind = error.kind if isinstance(error, MemberError) else type(error)
    return member_error(index, kind, f"member {index} raised {kind.__name__}: {error}\n\n{trace}")
