"""`check_resume`: a proof that an experiment of the user's own resumes bit for bit."""

import contextlib
import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from rlframe.batch.registrations import Registrations
from rlframe.checkpoint import save
from rlframe.checkpoint.pickling import dumps
from rlframe.core.randomness import global_state_kept
from rlframe.testing import resumed_copy
from rlframe.testing.differences import ResumeCheckError
from rlframe.testing.snapshot import Walk

T = TypeVar("T")

SHOWN_OUTPUT = 2000  # The last characters that a process printed before it died.


def check_resume(
    factory: Callable[[], T],
    advance: Callable[[T], object],
    *,
    before: int = 2,
    after: int = 2,
    ignore: Iterable[str] = (),
) -> None:
    """Check that an experiment, saved and loaded in a new process, continues bit for bit.

    The copy gets the global random states, and the caller's are left as they were. Files are compared by path and mode
    only, and both runs write to them, so give the experiment a scratch folder.

    Args:
        factory: Makes the experiment, which may be any object. It is called with no arguments.
        advance: Takes the experiment, and runs it a little further. It may be a lambda.
        before: How many times the experiment is advanced before it is saved.
        after: How many times the original and the copy are then advanced. They are compared on loading and after each
            advance. Choose `before` and `after` large enough to reach all of your code, such as the end of an episode
            and the first update.
        ignore: Names of attributes and dict keys that are not compared, at any depth, such as those of clocks.

    Raises:
        ResumeCheckError: If the copy differs or fails. The message has the path, the moment and the likely cause.
        SaveError: If the experiment cannot be saved.
    """
    for name, function in (("factory", factory), ("advance", advance)):
        if not callable(function):
            raise TypeError(f"{name} must be a function, got a {type(function).__name__}")
    for name, number in (("before", before), ("after", after)):
        if isinstance(number, bool) or not hasattr(number, "__index__"):
            raise TypeError(f"{name} must be an integer, got {number!r}")
        if number < 0:
            raise ValueError(f"{name} must not be negative, got {number}")
    names = frozenset([ignore] if isinstance(ignore, str) else ignore)
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"ignore must hold names of attributes, got {wrong[0]!r}")

    with tempfile.TemporaryDirectory(prefix="rlframe-check-") as folder_name, global_state_kept():
        folder, start = Path(folder_name), os.getcwd()
        program = _program(factory, advance)
        _run_original(factory, advance, before, after, names, folder)
        gc.collect()  # The original lets go of its files and workers before the copy starts.
        job = resumed_copy.Job(program, Registrations().news(), resumed_copy.torch_settings(), after, names)
        (folder / resumed_copy.JOB).write_bytes(pickle.dumps(job))
        _run_copy(folder, start)


def _program(factory: Callable[[], T], advance: Callable[[T], object]) -> bytes:
    """The factory is never called over there. It only brings the script's classes, so the check can do without it."""
    with contextlib.suppress(Exception):
        return dumps((advance, factory))
    try:
        return dumps((advance, None))
    except Exception as error:
        raise TypeError(
            f"advance cannot be sent to a new process ({error}). Let it reach what it needs through its argument."
        ) from error


def _run_original(
    factory: Callable[[], T],
    advance: Callable[[T], object],
    before: int,
    after: int,
    ignore: frozenset[str],
    folder: Path,
) -> None:
    """Write the checkpoint and the snapshots into `folder`."""

    def record(advances: int) -> None:
        walk = Walk(experiment, ignore)
        resumed_copy.snapshot_path(folder, advances).write_bytes(pickle.dumps(walk.snapshot))

    experiment = factory()
    if experiment is None:
        raise TypeError("factory must return the experiment, and returned None")
    for _ in range(before):
        advance(experiment)
    record(0)  # Before the save, since a faulty __getstate__ may change the original too.
    save(experiment, folder / resumed_copy.CHECKPOINT)
    for advances in range(1, after + 1):
        advance(experiment)
        record(advances)


def _run_copy(folder: Path, working_folder: str) -> None:
    """The script itself is not run again, so it needs neither a main guard nor a file."""
    search_path = [os.path.abspath(entry) for entry in sys.path]
    code = (
        f"import sys; sys.path[:], sys.argv[:] = {search_path!r}, {sys.argv!r}; "
        f"__import__('importlib').import_module({resumed_copy.__name__!r}).main({str(folder)!r})"
    )
    with open(folder / "output", "w+", errors="replace") as output:
        process = subprocess.run(
            [sys.executable, "-c", code], cwd=working_folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        if not (folder / resumed_copy.VERDICT).exists():
            output.seek(0)
            printed = output.read()[-SHOWN_OUTPUT:]
            raise ResumeCheckError(f"The copy's process ended early, with status {process.returncode}.\n{printed}")
    if verdict := pickle.loads((folder / resumed_copy.VERDICT).read_bytes()):
        raise verdict
