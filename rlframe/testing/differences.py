"""Comparing two snapshots, and saying what probably made them differ."""

import itertools
import re
from collections.abc import Iterator

from rlframe.testing.snapshot import SAME_OBJECT, SHARED_MEMORY, Snapshot

ABSENT = "missing"
OTHERS_LISTED = 5
CLOCK_NAME = re.compile(r"time|second|elapsed|clock|duration|fps|start|^t0$", re.IGNORECASE)
OUTSIDE_STATE = (
    "The copy loaded correctly, so `advance` depends on something outside the experiment: a class attribute or a "
    "global that changes, a random generator that is unseeded or global, the order of a set, or a file's content. "
    "Keep that state in an attribute of the experiment."
)


class ResumeCheckError(AssertionError):
    """`check_resume` found that a loaded copy does not continue as the original does.

    Args:
        message: What differs, and the likely cause.
        path: The way to the differing attribute that is nearest to the experiment, such as `"Experiment.average"`. It
            is None if the copy failed instead. The error keeps it as an attribute.
        advances: How many times both had been advanced since the save, where 0 means that they differed on loading. The
            error keeps it as an attribute too.
    """

    def __init__(self, message: str, path: str | None = None, advances: int = 0) -> None:
        super().__init__(message)
        self.path, self.advances = path, advances


def moment(advances: int) -> str:
    return f"only later, in advance {advances} after loading" if advances else "on loading"


def compare(original: Snapshot, copy: Snapshot, advances: int) -> None:
    """Raise a ResumeCheckError if the snapshots, taken `advances` after the save, differ."""
    paths = list(itertools.islice(_differing(original.texts, copy.texts), OTHERS_LISTED + 1))
    if not paths:
        return
    path, *others = paths
    was, now = original.texts.get(path, ABSENT), copy.texts.get(path, ABSENT)
    lines = [f"{path} differs {moment(advances)}.", f"  original: {was}", f"  copy:     {now}"]
    if others:
        lines.append(f"Also different: {', '.join(others)}")
    lines.append(_later_cause(paths) if advances else _cause_on_loading(path, was, now, original))
    raise ResumeCheckError("\n".join(lines), path, advances)


def _is_within(path: str, outer: str) -> bool:
    return path.startswith((f"{outer}.", f"{outer}[", f"{outer}("))


def _differing(original: dict[str, str], copy: dict[str, str]) -> Iterator[str]:
    """The paths that differ, without those that lie within one that does. The order of a dict's keys comes last."""
    changed = (path for path, text in original.items() if copy.get(path) != text)
    added = (path for path in copy if path not in original)
    found: list[str] = []
    for path in sorted(itertools.chain(changed, added), key=lambda path: path.endswith(".keys()")):
        outer = path.removesuffix(".keys()")
        if not any(_is_within(path, other) or (outer != path and _is_within(other, outer)) for other in found):
            found.append(path)
            yield path


def _last_name(path: str) -> str:
    """The innermost attribute or text key in `path`, which is what `ignore` takes."""
    names = re.findall(r"\.(\w+)\b(?!\()|\['([^']*)'\]", path)
    return "".join(names[-1]) if names else ""


def _later_cause(paths: list[str]) -> str:
    clocks = tuple(dict.fromkeys(name for name in map(_last_name, paths) if CLOCK_NAME.search(name)))
    if clocks and CLOCK_NAME.search(_last_name(paths[0])):
        return f"It looks like a clock. If so, pass ignore={clocks!r}."
    return f"{OUTSIDE_STATE} If it is a clock, pass ignore={(clocks or (_last_name(paths[0]),))!r}."


def _cause_on_loading(path: str, was: str, now: str, original: Snapshot) -> str:
    owners = [outer for outer in original.saved_by if outer == path or _is_within(path, outer)]
    method = original.saved_by[max(owners, key=len)] if owners else None
    is_apart = was.startswith(SAME_OBJECT) or (SHARED_MEMORY in was and was.startswith(now.split(SHARED_MEMORY)[0]))
    if is_apart and now != ABSENT:
        cause = f"{method} may save a copy of it. " if method else ""
        return (
            f"The two came back apart, so a change to one no longer reaches the other. {cause}"
            "Save the shared object itself, or join them again in __setstate__."
        )
    if method:
        cause = f"{method} probably drops or changes it: keep it in the saved state."
    else:
        cause = "It was probably made anew instead of being saved: keep its state in attributes that can be pickled."
    return f"{cause} If it is only a cache, pass ignore={(_last_name(path),)!r}."
