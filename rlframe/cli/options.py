"""Types of command-line options."""

import argparse
from collections.abc import Callable
from pathlib import Path

from rlframe.cli import values
from rlframe.core.checks import count


def whole_number(minimum: int) -> Callable[[str], int]:
    """Takes 1e6 and 1_000 too."""

    def parse(text: str) -> int:
        try:
            return count("it", text, minimum)
        except ValueError:
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {minimum}, got {text!r}") from None

    return parse


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_assignments(parser: argparse.ArgumentParser, option: str, purpose: str) -> None:
    """An option that takes NAME=VALUE, any number of times."""
    parser.add_argument(
        option, metavar="NAME=VALUE", type=values.assignment, action="append", default=[], help=f"{purpose}; repeats"
    )
