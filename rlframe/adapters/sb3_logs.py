"""The files that Stable-Baselines3 logs to, put back as they were at a checkpoint so that no row comes twice."""

import dataclasses
import io
import itertools
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rlframe.checkpoint.origin import Origin
from rlframe.log import table
from rlframe.savers.files import path_of
from rlframe.serializable import relocation

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger


@dataclasses.dataclass
class SB3Logs:
    """The open text files and TensorBoard writers of a run. Once `marked`, it also knows what they held."""

    files: list[io.TextIOWrapper]
    writers: list[Any]
    contents: list[tuple[io.TextIOWrapper, bytes]] = dataclasses.field(default_factory=list)
    sizes: list[tuple[Any, str, int]] = dataclasses.field(default_factory=list)
    keeps_later_rows: bool = False  # They are a later checkpoint's or another run's, so a rewind sets them aside.
    timestep: int | None = None  # Of the mark.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(origin := relocation.current.get(), Origin):
            paths = [*filter(None, map(path_of, self.files)), *(writer.log_dir for writer in self.writers)]
            is_shared = origin.moves and not all(
                Path(path).resolve().is_relative_to(origin.path.parent) for path in paths
            )
            self.keeps_later_rows |= bool(is_shared) or origin.has_successor()

    @classmethod
    def of(cls, logger: "Logger", envs: list[object], held: list[object]) -> Self:
        """Those of a logger, of the monitors in `envs`, and among what the callbacks have `held`."""
        outputs = logger.output_formats
        files = [getattr(output, "file", None) for output in outputs if getattr(output, "own_file", True)]
        files += [file for env in envs for file in _monitor_files(env)]
        files += filter(_is_own_file, held)
        writers: list[Any] = [*(getattr(output, "writer", None) for output in outputs), *held]
        files, writers = (list({id(each): each for each in found}.values()) for found in (files, writers))
        return cls(
            [file for file in files if isinstance(file, io.TextIOWrapper)],
            [writer for writer in writers if hasattr(writer, "_get_file_writer") and "://" not in str(writer.log_dir)],
        )

    def marked(self, timestep: int | None) -> Self:
        """A copy that can rewind to now. A length would not do for text: a new CSV column rewrites all rows."""
        if self.timestep is not None and self.timestep == timestep:
            return self  # Loaded and saved again, as in going back to the best.
        contents, sizes = [], []
        for file in self.files:
            if not file.closed and (path := path_of(file)) and os.path.isfile(path):
                file.flush()
                contents.append((file, Path(path).read_bytes()))
        for writer in self.writers:
            writer.flush()
            if writer.file_writer and (events := _event_file(writer)).is_file():
                sizes.append((writer, events.name, events.stat().st_size))
        return dataclasses.replace(self, contents=contents, sizes=sizes, keeps_later_rows=False, timestep=timestep)

    def refill(self) -> None:
        """Put back the rows of a finished run, if a constructor has emptied their file. Later rows stay."""
        for file, content in self.contents:
            if (path := path_of(file)) and not Path(path).read_bytes().startswith(content):
                _rewrite(file, content)

    def overlaps(self, other: Self) -> bool:
        """Whether the two have a file or a writer in common."""
        return not set(map(id, self.files + self.writers)).isdisjoint(map(id, other.files + other.writers))

    def rewind(self, results: Iterable[Path]) -> None:
        """Drop what was written after the mark. `results` are files that the run will replace as a whole."""
        for result in filter(Path.is_file, results) if self.keeps_later_rows else ():
            shutil.copy2(result, table.next_name(result))
        for file, content in self.contents:
            if self.keeps_later_rows and (path := path_of(file)) and not content.startswith(Path(path).read_bytes()):
                shutil.copy2(path, table.next_name(Path(path)))
            _rewrite(file, content)
        for writer, name, size in self.sizes:
            if self.keeps_later_rows:
                _set_aside_events(Path(writer.log_dir), name, size)
            if (events := Path(writer.log_dir, name)).is_file() and events.stat().st_size > size:
                os.truncate(events, size)
            # The next file starts now, so that the next mark has it. TensorBoard reads files in the order of their
            # names, which hold the time in seconds and then the process's id.
            if (following := _event_file(writer)).name < name:
                writer.close()
                following.unlink()
                time.sleep(1)
                _event_file(writer)


def _set_aside_events(folder: Path, name: str, size: int) -> None:
    """If events follow the first `size` bytes of the file `name`, keep them all as another run, in a subfolder."""
    files = sorted(folder.glob("events.out.tfevents.*"))
    if any(file.name > name or (file.name == name and file.stat().st_size > size) for file in files):
        kept = next(path for number in itertools.count(1) if not (path := folder / f"earlier.{number}").exists())
        kept.mkdir()
        for file in files:
            (shutil.move if file.name > name else shutil.copy2)(file, kept)


def _is_own_file(file: object) -> bool:
    """Whether one writer has begun this text file. Others may share the console, or a file in append mode."""
    is_written = isinstance(file, io.TextIOWrapper) and not file.closed and "w" in getattr(file, "mode", "")
    return is_written and file not in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)


def _rewrite(file: io.TextIOWrapper, content: bytes) -> None:
    file.seek(0)
    file.truncate()
    file.buffer.write(content)
    file.seek(0, os.SEEK_END)


def _event_file(writer: Any) -> Path:
    """The file that a `SummaryWriter` writes to. A loaded one starts it now. There is no public way to ask."""
    return Path(writer._get_file_writer().event_writer._file_name)


def _monitor_files(env: object) -> Iterator[object]:
    attributes = getattr(env, "__dict__", {})
    if writer := attributes.get("results_writer"):
        yield getattr(writer, "file_handler", None)
    members = attributes.get("envs")
    for inner in (attributes.get("venv"), attributes.get("env"), *(members if isinstance(members, list) else ())):
        if inner is not None:
            yield from _monitor_files(inner)
