"""The `rlframe` command."""

import argparse
import io
import os
import re
import select
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from rlframe import __version__
from rlframe.cli import check, export, inspect, play, plot, tasks, train

COMMANDS = {
    "tasks": tasks,
    "check": check,
    "train": train,
    "play": play,
    "plot": plot,
    "export": export,
    "inspect": inspect,
}
STDOUT = 1  # The file descriptor.


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="rlframe", description="Check tasks, and train and watch runs that resume bit for bit.")
    parser.add_argument("--version", action="version", version=f"rlframe {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(_with_values_attached(sys.argv[1:] if argv is None else argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A locale may lack a sign such as ±.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = COMMANDS[options.command].run(options)
        print(end="", flush=True)  # Otherwise a closed pipe would show only as Python exits.
        return status
    except KeyboardInterrupt:
        print("rlframe: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        if isinstance(error, BrokenPipeError) and _reader_has_left():
            os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)  # Python flushes once more as it exits.
            return 128 + signal.SIGPIPE
        if os.environ.get("RLFRAME_TRACEBACK"):
            raise
        print(f"rlframe {options.command}: {_one_line(error)}", file=sys.stderr)
        return 1


def _with_values_attached(words: Sequence[str]) -> list[str]:
    """With `--skill -1,0` as `--skill=-1,0`, since argparse would take that value for an option."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-\.?\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _reader_has_left() -> bool:
    """Whether the output goes to a closed pipe, as after `| head`. Any other broken pipe is a fault to report."""
    if not hasattr(select, "poll"):
        return False
    output = select.poll()
    output.register(STDOUT, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))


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
