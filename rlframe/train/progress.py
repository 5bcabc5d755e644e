"""progress.csv: written from a run's state, and read back even after a spreadsheet has been at it."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from rlframe.checkpoint import atomic

FILE_NAME = "progress.csv"
COLUMNS = ("iteration", "env_steps", "mean_return", "std_return", "mean_length", "seconds")
DELIMITERS = ",;\t|"


def write_progress(folder: Path, rows: Sequence[dict[str, float]]) -> None:
    lines = [",".join(COLUMNS), *(",".join(repr(row[name]) for name in COLUMNS) for row in rows)]
    atomic.write_bytes(folder / FILE_NAME, "".join(f"{line}\n" for line in lines).encode())


def read_curve(path: Path) -> tuple[list[float], list[float]]:
    """The columns env_steps and mean_return, in the order of env_steps."""
    rows, delimiter = _table(path)
    steps = _numbers(path, "env_steps", [(line, row[0]) for line, row in rows], _grouping_mark)
    mark = _decimal_mark(path, [(line, row[1]) for line, row in rows], delimiter)
    returns = _numbers(path, "mean_return", [(line, row[1]) for line, row in rows], lambda _: mark)
    ordered = sorted(zip(steps, returns, strict=True))
    return [step for step, _ in ordered], [value for _, value in ordered]


def _text(path: Path) -> str:
    raw = path.read_bytes()
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    if b"\0" in raw[:2]:
        return raw.decode("utf-16-be" if raw[0] == 0 else "utf-16-le", errors="replace")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def _table(path: Path) -> tuple[list[tuple[int, tuple[str, str]]], str]:
    """The two cells of each data row, with its line number, and the delimiter that gave them."""
    text = _text(path).replace("\0", "").rstrip("\x1a")
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=delimiter != "\t")
        header, rows = None, []
        try:
            for cells in reader:
                names = [re.sub(r"[\W_]+", "", cell.lower()) for cell in cells]
                if "envsteps" in names and "meanreturn" in names:
                    header = names
                elif (
                    header and any(char.isdigit() for char in "".join(cells)) and not cells[0].lstrip().startswith("#")
                ):
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise ValueError(f"{path}, line {reader.line_num}: it has more cells than the header")
                    row = dict(zip(header, map(_tidied, cells), strict=False))
                    if row.get("envsteps") or row.get("meanreturn"):
                        rows.append((reader.line_num, (row.get("envsteps", ""), row.get("meanreturn", ""))))
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
        if header and not rows:
            raise ValueError(f"{path} has no rows yet")
        if header:
            return rows, delimiter
    raise ValueError(f"{path} has no header with the columns env_steps and mean_return")


def _tidied(cell: str) -> str:
    """Without spaces and apostrophes, which group digits, and with an ordinary minus."""
    cell = re.sub(r"[\s'\u2019\u200b\ufeff]", "", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
    return re.sub(r"^\((.*)\)$|^(.*)-$", lambda match: f"-{match[1] or match[2]}", cell)


def _grouping_mark(cell: str) -> str:
    """The decimal mark of a count, in which 1.500 and 1,500 can only mean fifteen hundred."""
    if grouped := re.fullmatch(r"\d{1,3}([.,])\d{2,3}(\1\d{2,3})*(?<=\d{3})", cell):
        return "," if grouped[1] == "." else "."
    return "," if cell.rfind(",") > cell.rfind(".") else "."


def _decimal_mark(path: Path, cells: list[tuple[int, str]], delimiter: str) -> str:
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
            f"{path}, line {unclear[0]}: mean_return {unclear[1]} may be a decimal or in thousands. "
            "Save the file without thousands separators, with another number of decimals."
        )
    return "," if delimiter == ";" else "."


def _numbers(path: Path, column: str, cells: list[tuple[int, str]], mark_of: Callable[[str], str]) -> list[float]:
    values = []
    for line, cell in cells:
        mark = mark_of(cell)
        grouping = ",."[mark == ","]
        whole = rf"\d+|\d{{1,3}}([{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}"
        if not re.fullmatch(rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,2}})?", cell):
            raise ValueError(f"{path}, line {line}: {column} must be a number, got {cell!r}")
        values.append(float(cell.replace(grouping, "").replace(mark, ".")))
    return values
