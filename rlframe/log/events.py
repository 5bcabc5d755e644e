"""A log's rows as TensorBoard events, one event for each row.

TensorBoard's own rewind drops every point from some step on, which is wrong where rows share a step or steps go back.
So a rewind replaces the event file with one that holds only the rows to keep. For a TensorBoard that is running, and
has read the old file, the new one begins by telling it to drop everything. The old file is emptied and not deleted,
since a reader whose file has gone never moves on to the next.
"""

import io
import itertools
import re
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlframe.checkpoint import atomic
from rlframe.core.extras import require
from rlframe.log import cells

STEP = "step"
STEPS = range(-(2**63), 2**63)
FILE_NAME = re.compile(r"events\.out\.tfevents\.(\d+)\.rlframe")
OPENING_RECORDS = 3
LENGTH = struct.Struct("<Q")
FRAME_BYTES = 16  # A record's length, and two checksums.


def check_installed() -> None:
    require("tensorboard.compat.proto.event_pb2", "tensorboard")


def folder_of(log: Path) -> Path:
    """Each log has a folder to itself, since TensorBoard merges the files of one folder and rewinds them together."""
    return log.parent / "tensorboard" / log.stem


def step_of(row: dict[str, str], number: int) -> int | None:
    """The row's step, or `number` if it has none. None if its step is no whole number."""
    cell = row.get(STEP, "")
    if cell in ("", '""'):
        return number
    value = cells.to_number(cell)
    if value is None or not value.is_integer():
        return None
    step = int(cell) if cell.lstrip("-").isdigit() else int(value)
    return step if step in STEPS else None


def record(row: dict[str, str], number: int) -> bytes:
    """The event of the row with this `number`, whose cells are given by column. Text is left out."""
    values = [
        {"tag": column, "simple_value": value}
        for column, cell in row.items()
        if column != STEP and (value := cells.to_number(cell)) is not None
    ]
    step = step_of(row, number)
    return _record(step=number if step is None else step, summary={"value": values})


def read(folder: Path, limit: int) -> list[bytes]:
    """The records of the first rows, up to `limit`."""
    files = _files(folder)
    content = files[max(files)].read_bytes() if files else b""
    return list(itertools.islice(_whole_records(content), OPENING_RECORDS, OPENING_RECORDS + limit))


def replace(folder: Path, records: Iterable[bytes]) -> Path:
    """Make `records` all that TensorBoard shows of `folder`, and return the file to append to."""
    old = _files(folder)
    # TensorBoard reads files in the order of their names, and one of its readers passes over the first restart.
    path = folder / f"events.out.tfevents.{max(int(time.time()), max(old, default=0) + 1)}.rlframe"
    restart = _record(step=STEPS[0], session_log={"status": "START"})
    if folder.is_dir():
        atomic.clear_leftovers(folder)
    atomic.write_bytes(path, b"".join((_record(file_version="brain.Event:2"), restart, restart, *records)))
    for file in old.values():
        file.write_bytes(b"")
    return path


def set_aside(log: Path, kept: Path) -> None:
    """Let the events of the file `log` follow it to its new name `kept`."""
    for file in _files(folder_of(log)).values():
        atomic.make_folder(folder_of(kept))
        file.rename(folder_of(kept) / file.name)
        file.touch()


def _files(folder: Path) -> dict[int, Path]:
    return {int(match[1]): path for path in folder.glob("*") if (match := FILE_NAME.fullmatch(path.name))}


def _record(**fields: object) -> bytes:
    event = require("tensorboard.compat.proto.event_pb2", "tensorboard").Event(wall_time=time.time(), **fields)
    framed = io.BytesIO()
    writer = require("tensorboard.summary.writer.record_writer", "tensorboard").RecordWriter(framed)
    writer.write(event.SerializeToString())
    return framed.getvalue()


def _whole_records(content: bytes) -> Iterator[bytes]:
    start = 0
    while start + FRAME_BYTES <= len(content):
        [length] = LENGTH.unpack_from(content, start)
        end = start + FRAME_BYTES + length
        if not length or end > len(content):  # A power cut can leave zeros.
            return
        yield content[start:end]
        start = end
