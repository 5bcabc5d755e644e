"""The checkpoints in a run's folder: their numbers and scores, and the newest or the best that is not damaged."""

import os
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rlframe.checkpoint import container
from rlframe.checkpoint.errors import CheckpointError, Damaged

T = TypeVar("T")

NUMBERED = re.compile(r"checkpoint-(\d{6,})\.rlf")


class Ranking(NamedTuple):
    """What a run's checkpoints and spares say of themselves."""

    numbers: dict[Path, int]  # Of each file that could be read.
    scores: dict[int, float]  # By number.
    keep_best: int


def numbered_files(folder: Path) -> dict[int, Path]:
    """A run's checkpoints by their numbers, newest first."""
    found = [(int(match[1]), folder / name) for name in os.listdir(folder) if (match := NUMBERED.fullmatch(name))]
    return dict(sorted(found, reverse=True))


def manifests(folder: Path) -> dict[Path, dict[str, Any] | None]:
    """The manifests of a run's checkpoints, newest first, and then of its spares. None for a damaged file."""
    found: dict[Path, dict[str, Any] | None] = {}
    for path in (*numbered_files(folder).values(), *_spares(folder)):
        try:
            with open(path, "rb") as file:
                found[path] = container.Reader(file, path).manifest
        except (CheckpointError, OSError):
            found |= {path: None} if os.path.lexists(path) else {}
    return found


def ranking(folder: Path, damaged: Collection[Path] = ()) -> Ranking:
    """The ranking of the checkpoints in `folder`. The files in `damaged` count as unreadable."""
    found = {path: each for path, each in manifests(folder).items() if each and "number" in each}
    newest = max(found.values(), key=lambda each: each["number"], default={})
    good = {path: each for path, each in found.items() if path not in damaged}
    return Ranking(
        {path: each["number"] for path, each in good.items()},
        {each["number"]: each["score"] for each in good.values() if each.get("score") is not None},
        newest.get("keep_best", 0),
    )


def by_score(scores: Mapping[int, float]) -> list[int]:
    """The checkpoints' numbers, from the best. Of equal ones the earlier comes first."""
    return sorted(scores, key=lambda number: (-scores[number], number))


def newest_good(folder: Path, read: Callable[[container.Reader], T]) -> T:
    """What `read` makes of the newest checkpoint in `folder` that is not damaged."""

    def listed() -> tuple[list[Path], list[str]]:
        paths = list(numbered_files(folder).values())
        if not (paths or _spares(folder)):
            raise CheckpointError(f"{folder} holds no checkpoint")
        faults = []
        if spares := _spares(folder):  # Each takes the place of its original, before any older checkpoint.
            numbers = {path: each.get("number", 0) for path, each in manifests(folder).items() if each}
            numbers |= {path: number for number, path in numbered_files(folder).items()}
            paths = sorted([*paths, *spares], key=lambda path: -numbers.get(path, 0))
            if paths[0] in spares:
                faults.append(f"The newest checkpoint in {folder} is missing")
        return paths, faults

    return _first_good(folder, listed, read, "earlier")


def best_good(folder: Path, read: Callable[[container.Reader], T]) -> T:
    """What `read` makes of the checkpoint in `folder` with the highest score that is not damaged."""

    def listed() -> tuple[list[Path], list[str]]:
        found = manifests(folder)
        scored = {path: each for path, each in found.items() if each and each.get("score") is not None}
        if not scored:
            raise CheckpointError(
                f"No checkpoint in {folder} has a score, so none is the best. Take the newest, or train on. "
                "`rlframe train` scores its checkpoints. Your own loop needs keep_best= and score=."
            )
        faults = [f"{path} is damaged, and may have been the best" for path, each in found.items() if each is None]
        newest = max(scored.values(), key=lambda each: each["number"])
        if not newest["keep_best"] and newest["number"] > len(numbered_files(folder)):
            faults.append(f"The run in {folder} has no keep_best, so its best checkpoint may have been deleted")
        return sorted(scored, key=lambda path: (-scored[path]["score"], scored[path]["number"])), faults

    return _first_good(folder, listed, read, "best good checkpoint,")


def _spares(folder: Path) -> list[Path]:
    return [path for name in (container.SPARE_FILE, container.BEST_SPARE_FILE) if (path := folder / name).exists()]


def _first_good(
    folder: Path, listed: Callable[[], tuple[list[Path], list[str]]], read: Callable[[container.Reader], T], kind: str
) -> T:
    """`listed` gives the files to try, and the faults that are known already."""
    while True:
        paths, faults = listed()
        for path in paths:
            try:
                with open(path, "rb") as file:
                    result = read(container.Reader(file, path))
            except (Damaged, OSError) as error:
                if not os.path.lexists(path):
                    break  # A running job has replaced it with newer ones: look again.
                if not isinstance(error, Damaged):
                    raise
                faults.append(str(error))
            else:
                which = kind if NUMBERED.fullmatch(path.name) else "spare copy"
                for fault in faults:
                    warnings.warn(f"{fault}. Using the {which} {path.name}.", stacklevel=4)
                return result
        else:
            raise CheckpointError(f"All checkpoints in {folder} are damaged. " + "; ".join(faults))
