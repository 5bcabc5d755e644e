"""Where a checkpoint was saved, whether its folder has moved since, and what the checkpoints beside it have seen."""

import contextlib
import functools
import glob
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from rlframe.checkpoint import container
from rlframe.checkpoint.errors import CheckpointError
from rlframe.serializable.relocation import Move, Relocation

Mark: TypeAlias = tuple[int, int]
"""How far a log had come at a save: the number of rows in its file, and their checksum."""

UNKNOWN_MARK: Mark = (-1, 0)  # Of a later checkpoint that does not say how far its logs had come.
LOCK_FILE = ".rlframe-lock"
SUFFIXES = (".rlf", ".rlspare")
MAX_NEIGHBOURS = 16


class Marked:
    """An object whose marks go into the manifest: a log, or something that holds pickled ones."""

    def _marks(self) -> list[Mark]:
        raise NotImplementedError


def marks_of(objects: Iterable[object]) -> list[Mark]:
    """The marks of the logs among `objects`."""
    return [mark for obj in objects if issubclass(type(obj), Marked) for mark in obj._marks()]  # type: ignore[attr-defined]


def describe(path: Path) -> dict[str, object]:
    """The manifest's entry for a checkpoint that is being saved as `path`, which has no symbolic link in it."""
    neighbours: list[str] = []
    with contextlib.suppress(OSError), os.scandir(path.parent) as entries:
        names = (entry.name for entry in entries if entry.name[0] != "." and not entry.name.endswith(SUFFIXES))
        neighbours = list(itertools.islice((name for name in names if name != path.name), MAX_NEIGHBOURS))
    return {"origin": {"folder": str(path.parent), "name": path.name, "neighbours": neighbours}}


class Origin(Relocation):
    """The relocation of a checkpoint that is being loaded from `path`."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        super().__init__()
        self.path, self.manifest = Path(os.path.realpath(path)), manifest
        self.folders = [str(self.path.parent)]  # Those in which the run's other checkpoints lie.
        saved = manifest.get("origin")
        if saved and saved["folder"] != str(self.path.parent):
            if self._came_with_folder(**saved):
                self.moves.append(Move(saved["folder"], str(self.path.parent)))
            else:
                self.folders.append(saved["folder"])

    def _came_with_folder(self, folder: str, name: str, neighbours: list[str]) -> bool:
        """False for a file that was taken out of its folder, which has left its neighbours behind."""
        here = self.path.parent
        if os.path.lexists(here / LOCK_FILE):
            return True
        if any(_is_copied_log(here / each, Path(folder, each)) for each in neighbours):
            return True
        came = sum(os.path.lexists(here / each) for each in neighbours)
        stayed = sum(os.path.lexists(Path(folder, each)) and not os.path.lexists(here / each) for each in neighbours)
        return came >= stayed if came or stayed else name == self.path.name

    def may_have_moved(self) -> bool:
        return bool(self.moves) or "origin" not in self.manifest

    def follow(self, path: str, *, is_written: bool = True) -> str:
        if not self.moves and "origin" not in self.manifest and (old := self._former_folder(path, is_written)):
            self.moves.append(Move(str(old), str(self.path.parent)))
        return super().follow(path)

    def _former_folder(self, path: str, is_written: bool) -> Path | None:
        """Versions 1.0 and 1.1 record no folder. This is the one around `path` of which ours is a copy, if any."""
        here, real = self.path.parent, Path(os.path.realpath(path))
        if real.is_relative_to(here):
            return None
        for folder in (*reversed(real.parents), real):
            twin = folder / self.path.name
            if os.path.isfile(twin) and _header(twin) == _header(self.path):
                return folder if os.path.exists(here / LOCK_FILE) or self._has_copy(real, folder) else None
            held_checkpoints = os.path.exists(folder / LOCK_FILE) or os.path.exists(twin)
            if self._has_copy(real, folder) and (not os.path.exists(folder) or (is_written and held_checkpoints)):
                return folder
        return None

    def _has_copy(self, path: Path, folder: Path) -> bool:
        return path != folder and os.path.exists(self.path.parent / path.relative_to(folder))

    @functools.cached_property
    def marks(self) -> set[Mark]:
        """Those of the checkpoints in `folders`."""
        found: set[Mark] = set()
        for other in _manifests(self.folders, self.path.suffix):
            found.update(map(tuple, other.get("logs", ())))
            if "logs" not in other and self._is_successor(other):
                found.add(UNKNOWN_MARK)
        return found

    def has_successor(self) -> bool:
        """Whether a later checkpoint of the same run is in `folders`."""
        return any(map(self._is_successor, _manifests(self.folders, self.path.suffix)))

    def _is_successor(self, other: dict[str, Any]) -> bool:
        is_later = (other["time"], other.get("number", 0)) > (self.manifest["time"], self.manifest.get("number", 0))
        return is_later and other["object"] == self.manifest["object"]


def _is_copied_log(here: Path, there: Path) -> bool:
    """Whether `here` is a CSV file with rows, which the one `there` begins with."""
    with contextlib.suppress(OSError):
        content = here.read_bytes() if here.suffix == ".csv" else b""
        return content.count(b"\n") > 1 and there.read_bytes().startswith(content)
    return False


def marks_in(folders: Iterable[str]) -> set[Mark]:
    """The marks of the checkpoints that are now in `folders`."""
    return {(rows, checksum) for manifest in _manifests(folders) for rows, checksum in manifest.get("logs", ())}


def folders_around(log: Path) -> list[str]:
    """Where checkpoints may lie that have seen `log`: its folder, and those in it, such as `checkpoints/step9`."""
    patterns = ("*/", "*/*/")
    return [
        str(log.parent),
        *(found for each in patterns for found in glob.glob(f"{glob.escape(str(log.parent))}/{each}")),
    ]


def _manifests(folders: Iterable[str], *other_suffixes: str) -> Iterator[dict[str, Any]]:
    for folder in set(folders):
        for path in Path(folder).glob("[!.]*"):  # Closing the lock's file would end the lock.
            if path.suffix in (*SUFFIXES, *other_suffixes) and os.path.isfile(path):
                with contextlib.suppress(CheckpointError, OSError), open(path, "rb") as file:
                    yield container.Reader(file, path).manifest


def _header(path: Path) -> bytes | None:
    """It includes the manifest's checksum, and so tells one checkpoint from another."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(container.HEADER_BYTES)
    return None
