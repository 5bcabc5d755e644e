"""Log: a table of results that goes back to where its checkpoint was."""

import contextlib
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlframe.checkpoint import atomic, origin
from rlframe.log import cells, events, table
from rlframe.serializable import Serializable, relocation

_WRITERS_CALLER = 4  # A warning's stack level, from a method that `_rewind` calls.
_ADDED_TO_STATE = ("checksum", "real_path", "later_marks", "checkpoint_folders")


class Log(Serializable, origin.Marked):
    """Writes rows to a CSV file. After a load, its first write drops the rows from beyond the checkpoint.

    Keep it in the experiment that you save, and a resumed run logs no row twice. Making or loading a log touches no
    file, and it holds none open, so there is nothing to close. If a later checkpoint has seen the rows that are
    dropped, the whole file is first kept under another name.

    Args:
        path: The CSV file. If there is one already, the first write renames it: `log.csv` becomes `log.1.csv`.
        tensorboard: Whether to write the numbers for TensorBoard too. Those of `run/log.csv` go to
            `run/tensorboard/log/`. It needs the `tensorboard` extra.

    Attributes:
        path: The file's absolute path. If it lies in the checkpoint's folder, it follows a copy or move of that.
        columns: The names of the columns, in the order in which they first appeared.
        rows: How many rows have been written.
    """

    # The checksum is saved apart from the attributes: it stands for the file's content, which may hold clock times,
    # and which check_resume does not compare.
    _transient = ("_is_new", "_left_as", "_event_file", "_checksum", "_later_marks", "_checkpoint_folders")
    _is_new = False  # Made by the constructor, and not by a load.
    _left_as: list[tuple[Path, int, int]] | None = None  # The files after the last write. If they differ, it rewinds.
    _event_file: Path | None = None
    # From a load until the next write. They are saved too, since the later checkpoints may be deleted by then.
    _later_marks: Sequence[origin.Mark] = ()
    _checkpoint_folders: Sequence[str] = ()

    def __init__(self, path: str | os.PathLike[str], *, tensorboard: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be the name of a CSV file, got {path!r}")
        if not isinstance(tensorboard, bool):
            raise TypeError(f"tensorboard must be True or False, got {tensorboard!r}")
        if tensorboard:
            events.check_installed()
        self.path = os.path.abspath(os.path.expanduser(path))
        self.tensorboard = tensorboard
        self.columns: list[str] = []
        self.rows = 0
        self._lost_rows = 0  # Written, but found missing from the file.
        self._checksum = 0  # Of the rows in the file.
        self._is_new = True

    def write(self, /, **row: object) -> None:
        """Add one row. It has reached the operating system on return, so `kill -9` does not lose it.

        Args:
            **row: The value of each column: a number, a boolean, text, a path, a date, None, or an array or tensor of
                one element. Columns may be left out, and new ones may appear. For a name that is no Python identifier,
                write `**{"loss/value": 0.1}`. TensorBoard's step is the column `step`, which must then be a whole
                number, or else the row's number.

        Raises:
            TypeError: If a value is of another kind. Nothing is written then.
            ValueError: If an array has several elements, or the row is empty. Nothing is written then either.
        """
        given = self._checked_cells(row)
        path = self._real_path()
        columns = self.columns + [column for column in given if column not in self.columns]
        line = cells.join([given.get(column, "") for column in columns])
        is_untouched = self._left_as == self._look_at_files(path)
        self._left_as = None  # If this write is cut short, the next one clears up.
        if not is_untouched or columns != self.columns:
            self._rewind(path, columns, with_events=not is_untouched)
        _append(path, line + b"\n")
        if self._event_file:
            _append(self._event_file, events.record(given, self.rows))
        self.columns, self.rows, self._checksum = columns, self.rows + 1, table.checksum([line], self._checksum)
        self._left_as, self._later_marks, self._checkpoint_folders = self._look_at_files(path), (), ()

    def __getstate__(self) -> dict[str, Any]:
        # After a power cut, the files must hold all the rows that a checkpoint counts on.
        for path, *_ in self._left_as or ():
            with contextlib.suppress(OSError):
                atomic.sync(path)
        return super().__getstate__() | {
            "checksum": self._checksum,
            "real_path": str(self._real_path()),
            "later_marks": self._later_marks,
            "checkpoint_folders": self._checkpoint_folders,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name not in _ADDED_TO_STATE})
        self._checksum = state["checksum"]
        if has_moved := relocation.has_moved(real_path := state.get("real_path", self.path)):
            # A link in `path` may be gone.
            self.path = relocation.followed(self.path if relocation.has_moved(self.path) else real_path)
        marks = set(state.get("later_marks", ()))
        folders = {relocation.followed(folder) for folder in state.get("checkpoint_folders", ())}
        if isinstance(source := relocation.current.get(), origin.Origin):
            marks, folders = marks | source.marks, folders.union(source.folders)
            if source.moves and not has_moved:  # The original run has the same file, and may be writing to it.
                relocation.warn_if_left_behind(real_path)
                marks.add(origin.UNKNOWN_MARK)
        self._later_marks, self._checkpoint_folders = sorted(filter(self._is_later, marks)), sorted(folders)

    def _real_path(self) -> Path:
        return Path(os.path.realpath(os.path.expanduser(self.path)))

    def _marks(self) -> list[origin.Mark]:
        return [(self.rows - self._lost_rows, self._checksum)]

    def _is_later(self, mark: origin.Mark) -> bool:
        return mark[0] > self.rows - self._lost_rows or mark == origin.UNKNOWN_MARK

    def _holds_saved_rows(self, path: Path) -> bool:
        """Whether a checkpoint has seen more of the file's rows than this log has."""
        if not path.exists() or table.count_rows(path) <= self.rows - self._lost_rows:
            return False
        marks = origin.marks_in([*self._checkpoint_folders, *origin.folders_around(path)]).union(self._later_marks)
        return origin.UNKNOWN_MARK in marks or table.reaches_any(path, set(filter(self._is_later, marks)))

    def _checked_cells(self, row: dict[str, object]) -> dict[str, str]:
        if not row or "" in row:
            raise ValueError("write needs columns with names, as in write(step=1, loss=0.5)")
        given = {column: cells.to_cell(column, value) for column, value in row.items()}
        if self.tensorboard:
            events.check_installed()
            if events.step_of(given, self.rows) is None:
                raise ValueError(f"step must be a whole number for TensorBoard, got {row[events.STEP]!r}")
        return given

    def _look_at_files(self, path: Path) -> list[tuple[Path, int, int]]:
        found: list[tuple[Path, int, int]] = []
        for file in filter(None, (path, self._event_file)):
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                found.append((file, status.st_ino, status.st_size))
        return found

    def _rewind(self, path: Path, columns: list[str], with_events: bool) -> None:
        """Make the files hold the rows written so far and no others, under `columns`."""
        if path.exists() and not path.is_file():
            raise ValueError(f"A Log's path must name a CSV file, but {path} is a folder or a device")
        if not self.rows:
            self._set_aside_found_file(path)
        rows = self._own_rows(path) if self.rows else []
        records = events.read(events.folder_of(path), self.rows) if self.tensorboard and with_events else []
        if self._holds_saved_rows(path):
            events.set_aside(path, table.set_aside(path))
        padding = b"," * (len(columns) - len(self.columns))
        table.replace(path, _header(columns), [row + padding for row in rows])
        self._lost_rows, self._checksum = self.rows - len(rows), table.checksum(rows)
        if self.tensorboard and with_events:
            for number in range(len(records), self.rows):  # The table fills in what the event file has lost.
                row = cells.split(rows[number - self._lost_rows]) if number >= self._lost_rows else []
                records.append(events.record(dict(zip(self.columns, row, strict=False)), number))
            self._event_file = events.replace(events.folder_of(path), records)

    def _set_aside_found_file(self, path: Path) -> None:
        # After a load, the file may hold rows from beyond the checkpoint or another run's. Nothing tells which.
        if path.exists() and (self.rows or path.stat().st_size):
            keeps_events = (self._is_new and not self.rows) or self._holds_saved_rows(path)
            kept = table.set_aside(path)
            if keeps_events:
                events.set_aside(path, kept)

    def _own_rows(self, path: Path) -> list[bytes]:
        """The rows written so far, as far as they can be found. A file that holds others is set aside."""
        header, expected = _header(self.columns), self.rows - self._lost_rows
        rows = table.read(path, header, expected)
        if rows is not None and table.checksum(rows) == self._checksum:
            return rows
        for _, earlier in sorted(table.kept_files(path).items(), reverse=True):  # A new Log has taken the name since.
            found = table.read(earlier, header, expected)
            if found and table.checksum(found) == self._checksum:
                if path.exists():
                    events.set_aside(path, table.set_aside(path))
                return found
        rows = rows or []
        if not path.exists():
            fault = "is missing. If it has moved, set the Log's `path` before writing"
        elif len(rows) < expected:
            fault = f"holds only {len(rows)} of them"
        else:
            fault = "holds other values in them"
        kept = f" The file as it was is kept as {table.next_name(path).name}." if path.exists() else ""
        warnings.warn(
            f"The Log has written {expected} rows, but {path} {fault}. It goes on after {len(rows)} rows.{kept}",
            stacklevel=_WRITERS_CALLER,
        )
        if kept:
            self._set_aside_found_file(path)
        return rows


def _header(columns: list[str]) -> list[str]:
    return [cells.text_cell(column) for column in columns]


def _append(path: Path, content: bytes) -> None:
    with open(path, "ab") as file:
        file.write(content)
