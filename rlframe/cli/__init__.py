"""The `rlframe` command."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from rlframe.cli import export, inspect, play, plot, train

COMMANDS = {"train": train, "play": play, "plot": plot, "export": export, "inspect": inspect}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="rlframe", description="Train, watch and inspect runs that resume bit for bit.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A locale may lack a sign such as ±.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return COMMANDS[options.command].run(options)
    except KeyboardInterrupt:
        print("rlframe: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("RLFRAME_TRACEBACK"):
            raise
        print(f"rlframe {options.command}: {_one_line(error)}", file=sys.stderr)
        return 1


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    text = " ".join(str(error).partition("\n\nTraceback")[0].split())
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    explained = frame and frame.tb_frame.f_globals["__name__"].startswith("rlframe.") and not hasattr(error, "index")
    return text if explained else f"{type(error).__name__}: {text} (set RLFRAME_TRACEBACK=1 to see where)"


def _show_warning(message: Any, *details: Any, **more: Any) -> None:
    print(f"rlframe: warning: {message}", file=sys.stderr)
