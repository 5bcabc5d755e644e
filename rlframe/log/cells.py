"""Values as the cells of a CSV file."""

import datetime
import numbers
import os
import re

import numpy as np

TEXT_MARK = "'"  # A spreadsheet takes a cell that starts with it for text.
BOOLEANS = {"True": 1.0, "False": 0.0}

_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_WORDS_IN_VALUES = re.compile(rf"{_MONTHS}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|[ap]m?|(?<=[\d.])[etz]")
_SPECIAL = re.compile(r"\s*[-=+@#'\uff0d\uff1d\uff0b\uff20]|[\t\r\n]|\s*(true|false|nan|inf|infinity)\s*\Z")


def to_cell(column: str, value: object) -> str:
    """`value` as it stands in the file. Numbers keep every bit, and None is an empty cell."""
    if isinstance(value, np.datetime64):
        value = str(value)
    elif hasattr(value, "shape") and hasattr(value, "item"):
        if any(length != 1 for length in value.shape):
            raise ValueError(f"{column} must be one value, got shape {tuple(value.shape)}. Give each a column.")
        value = value.item()
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str):
        return text_cell(value)
    if isinstance(value, os.PathLike | datetime.date):
        return text_cell(str(value))
    raise TypeError(f"{column} must be a number, text, a boolean or None, got {type(value).__name__}")


def text_cell(text: str) -> str:
    """`text`, marked if a spreadsheet would take it for a formula, a number or a date, and quoted if need be."""
    lower = text.lower()
    is_like_value = any(map(str.isdigit, lower)) and not any(map(str.isalpha, _WORDS_IN_VALUES.sub("", lower)))
    if is_like_value or _SPECIAL.match(lower):
        text = TEXT_MARK + text
    text = text.encode(errors="backslashreplace").decode()
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]|\A ', text) else text


def to_number(cell: str) -> float | None:
    """The number in `cell`, or None if it is empty or holds text."""
    try:
        return BOOLEANS[cell] if cell in BOOLEANS else float(cell)
    except ValueError:
        return None


def join(cells: list[str]) -> bytes:
    """A row, without its line end. Readers skip a blank line, so a lone empty cell is quoted."""
    return (",".join(cells) or '""').encode()


def split(row: bytes) -> list[str]:
    """The cells that `join` was given."""
    return [cell[1:] for cell in re.findall(r',(?:"[^"]*")+|,[^,]*', "," + row.decode(errors="replace"))]
