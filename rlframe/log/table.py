"""A log's CSV file as a whole: reading it back, replacing it, and keeping it under another name."""

import codecs
import itertools
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import xxhash

from rlframe.checkpoint import atomic
from rlframe.log import cells


def read(path: Path, header: list[str], limit: int) -> list[bytes] | None:
    """Up to `limit` whole rows, cut to the columns of `header`. None if there is no file that starts with those."""
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except FileNotFoundError:
        return None
    lines = list(itertools.islice(_whole_lines(content), limit + 1))
    found = cells.split(lines[0]) if lines else []
    if found[: len(header)] != header:
        return None
    if len(found) == len(header):
        return lines[1:]
    return [",".join(cells.split(line)[: len(header)]).encode() for line in lines[1:]]


def _whole_lines(content: bytes) -> Iterable[bytes]:
    """A line break within quotes ends no line, and what follows the last line break was cut short."""
    parts, quotes = [], 0
    for part in content.split(b"\n")[:-1]:
        parts.append(part)
        quotes += part.count(b'"')
        if quotes % 2 == 0:
            yield b"\n".join(parts).removesuffix(b"\r")
            parts = []


def replace(path: Path, header: list[str], rows: list[bytes]) -> None:
    """Write the file anew. A crash leaves the old one or the new one."""
    atomic.write_bytes(path, b"".join(line + b"\n" for line in (cells.join(header), *rows)))


def checksum(rows: Iterable[bytes], start: int = 0) -> int:
    """The checksum of the rows that gave `start`, followed by `rows`. Columns added later do not change it."""
    for row in rows:
        start = xxhash.xxh3_64_intdigest(row.rstrip(b","), start)
    return start


def reaches_any(path: Path, marks: Collection[tuple[int, int]]) -> bool:
    """Whether the file begins with the rows that one of `marks` stands for, by their number and checksum."""
    running = 0
    for number, row in enumerate(itertools.islice(_whole_lines(path.read_bytes()), 1, None), 1):
        running = checksum([row], running)
        if (number, running) in marks:
            return True
    return False


def count_rows(path: Path) -> int:
    """How many whole rows follow the header."""
    return sum(1 for _ in _whole_lines(path.read_bytes())) - 1


def next_name(path: Path) -> Path:
    """For log.csv, log.1.csv, or the number after the highest in use."""
    return path.with_stem(f"{path.stem}.{max(kept_files(path), default=0) + 1}")


def set_aside(path: Path) -> Path:
    """Give the file its `next_name`, and return that."""
    return path.rename(next_name(path))


def kept_files(path: Path) -> dict[int, Path]:
    """The files that `set_aside` has made of `path`, by their numbers."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.([0-9]+){re.escape(path.suffix)}")
    names = os.listdir(path.parent) if path.parent.is_dir() else []
    return {int(match[1]): path.with_name(name) for name in names if (match := pattern.fullmatch(name))}
