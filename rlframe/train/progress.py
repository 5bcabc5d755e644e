"""Writing a run's progress.csv, and reading curves from it or a log, even after a spreadsheet has been at it."""

import contextlib
import csv
import io
import math
import numbers
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlframe.checkpoint import atomic
from rlframe.core.text import decoded
from rlframe.log import table
from rlframe.log.cells import join, split, text_cell

FILE_NAME = "progress.csv"
COLUMNS = ("iteration", "env_steps", "mean_return", "std_return", "mean_length", "seconds")
STEPS, RETURN, COVERAGE = "env_steps", "mean_return", "coverage"
DELIMITERS = ",;\t|"
BOOLEANS = {"true": "1", "false": "0"}
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]\Z|N/A\Z)")  # But not a spreadsheet's error, such as #REF!
NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)


def write_progress(folder: Path, rows: Sequence[dict[str, float]]) -> None:
    """Write the table anew. One with rows that `rows` lack, as after a return to an older checkpoint, is kept."""
    path = folder / FILE_NAME
    columns = list(dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)]))
    content = _as_csv(rows, columns)
    if path.is_file() and not content.startswith(old := path.read_bytes()):
        had = columns[: max(len(COLUMNS), len(split(old.partition(b"\n")[0])))]  # Later rows may add columns.
        if not _as_csv(rows, had).startswith(old):
            with atomic.writing_to(folder):
                table.set_aside(path)
    atomic.write_bytes(path, content)


def _as_csv(rows: Sequence[dict[str, float]], columns: list[str]) -> bytes:
    text = io.StringIO()
    values = ([_plain(row.get(name, math.nan)) for name in columns] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(values)
    return join([text_cell(str(name)) for name in columns]) + b"\n" + text.getvalue().encode()


def _plain(value: object) -> object:
    """A number of NumPy's or PyTorch's as Python's own."""
    return float(value) if hasattr(value, "__float__") and not isinstance(value, numbers.Integral) else value


class NoEpisodeYet(ValueError):
    """A run is too young to have a curve."""


def read_curve(path: Path, x: str = STEPS, y: str = RETURN) -> tuple[list[float], list[float]]:
    """The columns `x` and `y` of a CSV file, in the order of `x`.

    Rows that lack either are left out. So are those in which either is not finite, with a warning, unless that is a
    trainer's further column, where `nan` means "not measured".
    """
    text = decoded(path.read_bytes()).replace("\0", "").rstrip("\x1a")
    with _cells_up_to(len(text)):  # Another column may hold long text.
        rows, delimiter = _table(path, text, x, y)
    rows = [(line, pair) for line, pair in rows if all(pair)]
    if path.name == FILE_NAME:
        further = [place for place, name in enumerate((x, y)) if name not in COLUMNS]
        rows = [(line, pair) for line, pair in rows if all(pair[place] != "nan" for place in further)]
    while rows and path.name == FILE_NAME and rows[0][1][1] == "nan":  # No episode had ended yet.
        del rows[0]
        if not rows:
            raise NoEpisodeYet(f"{path} has no row with a number in {y}, since no episode has ended yet")
    if odd := [line for line, pair in rows if any(map(NOT_FINITE.fullmatch, pair))]:
        warnings.warn(
            f"{path}: {x} or {y} is not finite in {len(odd)} of {len(rows)} rows, first on line {odd[0]}. "
            "They are left out.",
            stacklevel=2,
        )
        rows = [(line, pair) for line, pair in rows if not any(map(NOT_FINITE.fullmatch, pair))]
    if not rows:
        raise ValueError(f"{path} has no row with a number in both {x} and {y}")
    xs = _column(path, x, [(line, pair[0]) for line, pair in rows], delimiter)
    ys = _column(path, y, [(line, pair[1]) for line, pair in rows], delimiter)
    ordered = sorted(zip(xs, ys, strict=True))
    return [step for step, _ in ordered], [value for _, value in ordered]


def _column(path: Path, column: str, cells: list[tuple[int, str]], delimiter: str) -> list[float]:
    if column == STEPS:
        return _numbers(path, column, cells, _grouping_mark)
    mark = _decimal_mark(path, column, cells, delimiter)
    return _numbers(path, column, cells, lambda _: mark)


@contextlib.contextmanager
def _cells_up_to(length: int) -> Iterator[None]:
    """The `csv` module has one limit for the whole process."""
    before = csv.field_size_limit(max(csv.field_size_limit(), length))
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _table(path: Path, text: str, x: str, y: str) -> tuple[list[tuple[int, tuple[str, str]]], str]:
    """The two cells of each data row, with its line number, and the delimiter that gave them.

    That is the one with which a row names both columns. `csv.Sniffer` is misled by titles and by decimal commas.
    """
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=delimiter != "\t")
        header: list[str] = []
        places: list[int] = []
        rows = []
        try:
            for cells in reader:
                if not header or cells == header or not any(map(str.isdigit, "".join(cells))):
                    found = [_place(cells, column) for column in (x, y)]
                    if None not in found:
                        header, places = cells, [place for place in found if place is not None]
                        continue
                if not header or not cells or COMMENT.match(cells[0]):
                    continue
                first, second = (_tidied(cells[place]) if place < len(cells) else "" for place in places)
                if any(map(str.isdigit, "".join([*cells, first, second]))):
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise ValueError(f"{path}, line {reader.line_num}: it has more cells than the header")
                    rows.append((reader.line_num, (first, second)))
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
        if header and not rows:
            raise ValueError(f"{path} has no rows yet")
        if header:
            return rows, delimiter
    first_line = text.strip().partition("\n")[0].strip()[:300]
    raise ValueError(
        f"{path} has no header with the columns {x} and {y}. Choose columns with --x and --y. It begins: {first_line}"
    )


def _place(header: list[str], column: str) -> int | None:
    """Where `column` is. Case, spaces and punctuation matter only if it is there just as written."""
    for simplified in (lambda name: name.removeprefix("'"), lambda name: re.sub(r"[\W_]+", "", name.lower())):
        names = list(map(simplified, header))
        if simplified(column) and simplified(column) in names:
            return names.index(simplified(column))
    return None


def _tidied(cell: str) -> str:
    """Without spaces and apostrophes, which group digits, with an ordinary minus, and with booleans as numbers."""
    cell = re.sub(r"[\s'\u2019\u200b\ufeff]", "", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
    cell = BOOLEANS.get(cell.lower(), cell)
    return re.sub(r"^\((.*)\)$|^(.*)-$", lambda match: f"-{match[1] or match[2]}", cell)


def _grouping_mark(cell: str) -> str:
    """The decimal mark of a count, in which 1.500 and 1,500 can only mean fifteen hundred."""
    if grouped := re.fullmatch(r"\d{1,3}([.,])\d{2,3}(\1\d{2,3})*(?<=\d{3})", cell):
        return "," if grouped[1] == "." else "."
    return "," if cell.rfind(",") > cell.rfind(".") else "."


def _decimal_mark(path: Path, column: str, cells: list[tuple[int, str]], delimiter: str) -> str:
    """The mark that a column's own values prove, such as the comma of 12,5 or of 1.234,567."""
    unclear = None
    for line, cell in cells:
        marks = re.findall(r"[.,]", cell)
        if len(marks) > 1:
            return marks[-1] if marks[0] != marks[-1] else ",."[marks[0] == ","]
        if marks and not re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
            return marks[0]
        if marks and (marks[0], delimiter) not in ((".", ","), (",", ";")):
            unclear = line, cell
    if unclear:
        raise ValueError(
            f"{path}, line {unclear[0]}: {column} {unclear[1]} may be a decimal or in thousands. "
            "Save the file without thousands separators, with another number of decimals."
        )
    return "," if delimiter == ";" else "."


def _numbers(path: Path, column: str, cells: list[tuple[int, str]], mark_of: Callable[[str], str]) -> list[float]:
    values = []
    for line, cell in cells:
        mark = mark_of(cell)
        grouping = ",."[mark == ","]
        whole = rf"\d+|\d{{1,3}}([{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}"
        if not re.fullmatch(rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,3}})?", cell):
            raise ValueError(f"{path}, line {line}: {column} must be a number, got {cell!r}")
        values.append(float(cell.replace(grouping, "").replace(mark, ".")))
    return values
