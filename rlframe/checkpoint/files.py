"""`save` and `load`."""

import contextlib
import os
import pickle
import pickletools
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from rlframe.checkpoint import atomic, blobs, container, contents, listing, manifest, origin
from rlframe.checkpoint.errors import CheckpointError, Damaged
from rlframe.checkpoint.unpickling import Unpickler
from rlframe.core.randomness import capture_global_state, global_state_kept, restore_global_state
from rlframe.savers import random_streams, torch_internals

T = TypeVar("T")
AnyPath = str | os.PathLike[str]


class Loaded(NamedTuple):
    obj: Any
    random_state: dict[str, Any]
    reader: container.Reader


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
        pick = listing.best_good if best else listing.newest_good
        loaded = pick(path, lambda reader: unpack(reader, rename, restore_rng))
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
    if (last := reader.manifest.get("last_hook")) is not None and torch_internals.last_hook_id() is not None:
        torch_internals.reserve_hook_ids(last)
    return Loaded(obj, random_state, reader)


def verified_manifest(path: Path) -> tuple[Path, dict[str, Any]]:
    """The manifest of a file or of a folder's newest good checkpoint, with every checksum verified."""

    def verify(reader: container.Reader) -> tuple[Path, dict[str, Any]]:
        reader.verify()
        return reader.path, reader.manifest

    return read_newest(path, verify)


def read_newest(path: Path, read: Callable[[container.Reader], T]) -> T:
    """What `read` makes of a checkpoint file, or of a folder's newest good one."""
    if path.is_dir():
        return listing.newest_good(path, read)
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
