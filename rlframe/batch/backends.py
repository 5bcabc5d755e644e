"""Where a batch's groups of members live."""

import itertools
import pickle
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsIndex

from rlframe.batch import registrations, streams
from rlframe.batch.factory import grouped
from rlframe.batch.members import Members
from rlframe.checkpoint.packing import Packed, pack
from rlframe.checkpoint.pickling import dumps
from rlframe.physics.protocol import MembersDiffer
from rlframe.serializable import Serializable

Arguments = Sequence[tuple[object, ...] | None]
"""For each group the arguments of a call, or None to leave it out."""

Maker = Members | Callable[[], Members]
"""A group, or a function that makes it where it is to live."""

Answer = tuple[Literal["ok", "warned", "error"], Any]
"""With "ok" the result, with "warned" the result and the warnings' texts, and with "error" the exception."""


class Backend(Serializable):
    """Holds the groups whose members start at `bounds[:-1]`. Whatever its kind, it pickles as a LocalBackend."""

    bounds: list[int]
    _warned: frozenset[str] = frozenset()

    def check_usable(self) -> None:
        """Raise if no request could reach the groups."""

    def run(self, method: str, arguments: Arguments) -> list[Any]:
        """Call `method` on each group that has `arguments`, side by side, and return those results."""
        raise NotImplementedError

    def run_on_all(self, method: str, *args: object) -> list[Any]:
        return self.run(method, [args] * (len(self.bounds) - 1))

    def groups(self) -> list[Members]:
        """The groups in this process: copies, if they live elsewhere."""
        return [group.load() for group in self._packed()]

    def snapshots(self) -> list[bytes]:
        """The groups that live elsewhere, as `pack` gives them there."""
        return self.run_on_all("snapshot")

    def close(self) -> None:
        """Close the members, and end any workers. `groups` still works afterwards, so the batch can be saved."""
        raise NotImplementedError

    def release(self) -> None:
        """End any workers, whose members live on elsewhere."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[type, tuple[Sequence[Members | Packed]]]:
        return LocalBackend, (self._packed(),)  # Loading the groups here would make a model for each member.

    def _packed(self) -> list[Packed]:
        """The groups' snapshots. Each warning about what they lack is given once."""
        groups = list(map(Packed, self.snapshots()))
        for message, category in itertools.chain.from_iterable(group.warnings.items() for group in groups):
            if message not in self._warned:
                self._warned |= {message}
                warnings.warn(message, category, stacklevel=3)
        return groups


class LocalBackend(Backend):
    """In this process."""

    def __init__(self, groups: list[Members]) -> None:
        self._groups = groups
        self.bounds = [0, *itertools.accumulate(map(len, groups))]

    def run(self, method: str, arguments: Arguments) -> list[Any]:
        pairs = zip(self._groups, arguments, strict=True)
        return [getattr(group, method)(*args) for group, args in pairs if args is not None]

    def groups(self) -> list[Members]:
        return list(self._groups)

    def close(self) -> None:
        self.run_on_all("close")

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[type, tuple[list[Members]]]:
        return LocalBackend, (self.groups(),)


def even_bounds(n: int, parts: int) -> list[int]:
    parts = min(n, parts)
    return [n * part // parts for part in range(parts + 1)]


def regrouped(groups: list[Members], bounds: list[int], kind: type | None, native: bool | None) -> list[Members]:
    """The same members in groups with other `bounds`, or of another `kind`."""
    if [group.first for group in groups] == bounds[:-1] and all(isinstance(group, kind or Members) for group in groups):
        return groups
    homes = [group for group in groups for _ in range(len(group))]
    return [
        grouped(lambda index: homes[index].member(index - homes[index].first), start, stop, native)
        for start, stop in itertools.pairwise(bounds)
    ]


class Host:
    """The far end of a remote backend: holds one group, and answers requests."""

    group: Members

    def __init__(self) -> None:
        self._warned: dict[str, type[Warning]] = {}

    def snapshot(self) -> bytes:
        return pack(self.group, self._warned)

    def answer(self, method: str, args: tuple[Any, ...]) -> Answer:
        held: list[str] = []
        token = streams.held_warnings.set(held)
        try:
            status, value = self._answer(method, args)
        finally:
            streams.held_warnings.reset(token)
        return ("warned", (value, held)) if held and status == "ok" else (status, value)

    def _answer(self, method: str, args: tuple[Any, ...]) -> Answer:
        try:
            if method == "start":
                self._start(*args)
                return "ok", None
            if method == "adopt":
                registrations.adopt(*args)
                return "ok", None
            if method == "snapshot":
                return "ok", self.snapshot()
            try:
                return "ok", getattr(self.group, method)(*args)
            except MembersDiffer:  # Nobody asked for a native group here: it was chosen while it was possible.
                group = self.group
                self.group = grouped(
                    lambda i: group.member(i - group.first), group.first, group.first + len(group), False
                )
                return "ok", getattr(self.group, method)(*args)
        except Exception as error:
            return failure(error)

    def _start(self, make: Maker, threads: int) -> None:
        self.group = make if isinstance(make, Members) else make()
        self.group.use_threads(threads)


def failure(error: Exception) -> Answer:
    """The answer that carries `error`, or a plain one in its place if it does not survive pickling."""
    trace = "".join(traceback.format_exception(error))
    try:
        portable = pickle.loads(dumps(error))
        portable.add_note(f"In a worker:\n{trace}")
    except Exception:
        portable = RuntimeError(str(error) if hasattr(error, "index") else trace)
    return "error", portable


def results(answers: Sequence[Answer]) -> list[Any]:
    """The results in `answers`. Raises the first error among them, and gives their warnings."""
    for status, value in answers:
        if status == "error":
            raise value
    for message in dict.fromkeys(text for status, value in answers if status == "warned" for text in value[1]):
        streams.warn(message)
    return [value[0] if status == "warned" else value for status, value in answers]
