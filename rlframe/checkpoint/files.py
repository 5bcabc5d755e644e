"""`save` and `load`."""

import contextlib
import os
import pickle
import pickletools
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from rlframe.checkpoint import atomic, blobs, container, contents, manifest, origin
from rlframe.checkpoint.errors import CheckpointError, Damaged
from rlframe.checkpoint.unpickling import Unpickler
from rlframe.core.randomness import capture_global_state, global_state_kept, restore_global_state
from rlframe.savers import random_streams, torch_internals

T = TypeVar("T")
AnyPath = str | os.PathLike[str]

NUMBERED = re.compile(r"checkpoint-(\d{6,})\.rlf")


class Loaded(NamedTuple):
    obj: Any
    random_state: dict[str, Any]
    reader: container.Reader


class Ranking(NamedTuple):
    """The scores of a run's checkpoints by their numbers, how many of the best it keeps, and its newest number."""

    scores: dict[int, float]
    keep_best: int
    newest: int


def save(obj: object, path: AnyPath) -> None:
    """Write an object, and the global random states, to one self-contained file.

    Whatever happens, the file holds either its old content or all of the new. To save a run again and again, use a
    `Checkpointer`, which writes only what has changed.

    Args:
        obj: Any object. It is not changed.
        path: The file, whose usual suffix is `.rlf`. Missing folders are made.

    Raises:
        SaveError: If a part of `obj` cannot be saved. The message gives the path to that part.
        IsADirectoryError: If `path` is a folder.
    """
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give save a file's name, or use a Checkpointer")
    atomic.make_folder(path.parent)
    atomic.clear_leftovers(path.parent, path.name)
    with atomic.replacing(path) as file:
        writer = container.Writer(file)
        writer.finish(store(obj, writer.put) | origin.describe(path))


def store(obj: object, put: blobs.Put) -> dict[str, Any]:
    """Pass `obj` and the global random state to `put` in chunks, and return the manifest."""
    entries = contents.write(obj, capture_global_state(), put)
    size = entries["pickle"]["bytes"] + sum(array["bytes"] for array in entries["arrays"])
    return {**manifest.describe(obj), "bytes": size, "last_hook": torch_internals.last_hook_id(), **entries}


def load(
    path: AnyPath, *, restore_rng: bool = False, rename: Mapping[str, str] | None = None, best: bool = False
) -> Any:
    """Read a saved object. Loading runs code from the file, so load only what you trust.

    Args:
        path: A file written by `save`, a plain pickle, or the folder of a `Checkpointer`, of which the newest good
            checkpoint is read.
        restore_rng: Whether to set the global random states of Python, NumPy and PyTorch to those at the time of
            saving. By default they are left alone.
        rename: The new names of classes or whole modules that have moved since the save, such as `{"old.module.Class":
            "new.module.Class"}`.
        best: Whether to read the folder's checkpoint with the highest score, and not its newest.

    Returns:
        The object, as it was when it was saved.

    Raises:
        CheckpointError: If the file is damaged, which is found before anything is unpickled, or if the folder holds no
            good checkpoint.
        FileNotFoundError: If there is nothing at `path`.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        loaded = (best_good if best else newest_good)(path, lambda reader: unpack(reader, rename, restore_rng))
    else:
        with open(path, "rb") as file:
            if best:
                raise ValueError(f"best=True picks among the checkpoints of a run's folder, and {path} is a file")
            if not container.resembles_checkpoint(file.read(len(container.MAGIC))):
                return _load_plain_pickle(file, path, restore_rng, rename)
            loaded = unpack(container.Reader(file, path), rename, restore_rng)
    if restore_rng:
        restore_global_state(loaded.random_state)
    return loaded.obj


def unpack(reader: container.Reader, rename: Mapping[str, str] | None, restoring_rng: bool = True) -> Loaded:
    """Read and verify everything, and only then unpickle. `restoring_rng` says what the caller goes on to do."""
    unpickler = contents.unpickler(reader, rename)
    manifest.warn_of_other_versions(reader.manifest, reader.path)
    try:
        with global_state_kept(), random_streams.rejoined() if restoring_rng else contextlib.nullcontext():
            random_state, obj = unpickler.load()
    except pickle.UnpicklingError as error:
        raise CheckpointError(f"Cannot load {reader.path}: {error}") from error
    if None not in (last := reader.manifest.get("last_hook"), torch_internals.last_hook_id()):
        torch_internals.reserve_hook_ids(last)
    return Loaded(obj, random_state, reader)


def numbered_files(folder: Path) -> dict[int, Path]:
    """A run's checkpoints by their numbers, newest first."""
    found = [(int(match[1]), folder / name) for name in os.listdir(folder) if (match := NUMBERED.fullmatch(name))]
    return dict(sorted(found, reverse=True))


def readable(folder: Path) -> dict[Path, dict[str, Any] | None]:
    """The manifests of a run's checkpoints, newest first, and then of its spares. None for a damaged file."""
    found: dict[Path, dict[str, Any] | None] = {}
    for path in (*numbered_files(folder).values(), *_spares(folder)):
        try:
            with open(path, "rb") as file:
                found[path] = container.Reader(file, path).manifest
        except (CheckpointError, OSError):
            found |= {path: None} if os.path.lexists(path) else {}
    return found


def ranking(folder: Path, leaving_out: Collection[int] = ()) -> Ranking:
    """What the checkpoints in `folder` say of their scores. The numbers in `leaving_out` count as having none."""
    found = {each["number"]: each for each in readable(folder).values() if each and "number" in each}
    scores = {number: each.get("score") for number, each in found.items() if number not in leaving_out}
    newest = max(found, default=0)
    keep_best = found.get(newest, {}).get("keep_best", 0)
    return Ranking({number: score for number, score in scores.items() if score is not None}, keep_best, newest)


def by_score(scores: Mapping[int, float]) -> list[int]:
    """The checkpoints' numbers, from the best. Of equal ones the earlier comes first."""
    return sorted(scores, key=lambda number: (-scores[number], number))


def newest_good(folder: Path, read: Callable[[container.Reader], T]) -> T:
    """What `read` makes of the newest checkpoint in `folder` that is not damaged."""

    def listed() -> tuple[list[Path], list[str]]:
        paths = list(numbered_files(folder).values())
        if not (paths or _spares(folder)):
            raise CheckpointError(f"{folder} holds no checkpoint")
        faults = [] if paths else [f"The checkpoint in {folder} is missing"]
        if spares := _spares(folder):  # Each takes the place of its original, before any older checkpoint.
            numbers = {path: each.get("number", 0) for path, each in readable(folder).items() if each}
            numbers |= {path: number for number, path in numbered_files(folder).items()}
            paths = sorted([*paths, *spares], key=lambda path: -numbers.get(path, 0))
        return paths, faults

    return _first_good(folder, listed, read, "earlier")


def best_good(folder: Path, read: Callable[[container.Reader], T]) -> T:
    """What `read` makes of the checkpoint in `folder` with the highest score that is not damaged."""

    def listed() -> tuple[list[Path], list[str]]:
        found = readable(folder)
        scored = {path: each for path, each in found.items() if each and each.get("score") is not None}
        if not scored:
            raise CheckpointError(f"No checkpoint in {folder} has a score: save with score=, and keep_best= to keep it")
        faults = [f"{path} is damaged, and may have been the best" for path, each in found.items() if each is None]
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


def verified_manifest(path: Path) -> tuple[Path, dict[str, Any]]:
    """The manifest of a file or of a folder's newest good checkpoint, with every checksum verified."""

    def verify(reader: container.Reader) -> tuple[Path, dict[str, Any]]:
        reader.verify()
        return reader.path, reader.manifest

    return read_newest(path, verify)


def read_newest(path: Path, read: Callable[[container.Reader], T]) -> T:
    """What `read` makes of a checkpoint file, or of a folder's newest good one."""
    if path.is_dir():
        return newest_good(path, read)
    with open(path, "rb") as file:
        return read(container.Reader(file, path))


def _load_plain_pickle(file: BinaryIO, path: Path, restore_rng: bool, rename: Mapping[str, str] | None) -> Any:
    file.seek(0)
    try:
        for _ in pickletools.genops(file):  # Parses it without running it.
            pass
    except (ValueError, OverflowError, MemoryError) as error:
        raise Damaged(f"{path} is not a checkpoint, nor a whole pickle ({error})") from None
    file.seek(0)
    try:
        with global_state_kept():
            obj = Unpickler(file, path, rename).load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise CheckpointError(f"{path} is not a checkpoint, and does not load as a pickle: {error}") from error
    if restore_rng:
        warnings.warn(f"{path} is a plain pickle, which holds no global random state to restore.", stacklevel=3)
    return obj
