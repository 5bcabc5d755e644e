"""The new process of `check_resume`: it loads the copy, advances it, and compares it with the original's snapshots."""

import collections
import dataclasses
import gc
import os
import pickle
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path

from rlframe.batch import registrations
from rlframe.checkpoint import load
from rlframe.savers import random_streams
from rlframe.testing.differences import ResumeCheckError, compare, moment
from rlframe.testing.snapshot import Walk

CHECKPOINT, JOB, VERDICT = "experiment.rlf", "job.pickle", "verdict.pickle"


@dataclasses.dataclass
class Job:
    """What the new process needs, besides the checkpoint and the snapshots."""

    program: bytes
    """A pickle of `advance` and the script's definitions, as they were before the experiment was made."""

    registered: list[bytes]
    """The calls to `register_saver` and `register_gym_state`."""

    torch_settings: tuple[int, str, bool] | None
    after: int
    ignore: frozenset[str]


def snapshot_path(folder: Path, advances: int) -> Path:
    return folder / f"snapshot-{advances}.pickle"


def torch_settings() -> tuple[int, str, bool] | None:
    """What a script sets at its start, and changes the bits of results."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads(), str(torch.get_default_dtype()), torch.are_deterministic_algorithms_enabled()
    return None


def main(folder_name: str) -> None:
    """Write the verdict into the folder: None, or a ResumeCheckError."""
    folder, verdict = Path(folder_name), None
    try:
        _check(folder, pickle.loads((folder / JOB).read_bytes()))
    except ResumeCheckError as error:
        verdict = error
    (folder / VERDICT).write_bytes(pickle.dumps(verdict))
    gc.collect()  # Closes the copy's files, and ends its workers.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # A thread that the copy has started must not hold up the check.


def _check(folder: Path, job: Job) -> None:
    advances = 0
    try:
        advance = _start_program(job)
        experiment = load(folder / CHECKPOINT, restore_rng=True)
        for advances in range(job.after + 1):
            if advances:
                advance(experiment)
            original = pickle.loads(snapshot_path(folder, advances).read_bytes())
            compare(original, Walk(experiment, job.ignore).snapshot, advances)
    except ResumeCheckError:
        raise
    except Exception as error:
        raise ResumeCheckError(
            f"The copy failed {moment(advances)}, with {type(error).__name__}: {error}\nIt may need something that "
            f"only `factory` or the rest of the script sets up.\n\n{traceback.format_exc()}",
            advances=advances,
        ) from None


def _start_program(job: Job) -> Callable[[object], object]:
    """Become like a script that has been started again, up to where it would load its checkpoint."""
    if job.torch_settings:
        import torch

        threads, dtype, deterministic = job.torch_settings
        torch.set_num_threads(threads)
        torch.set_default_dtype(getattr(torch, dtype.removeprefix("torch.")))
        if deterministic:
            torch.use_deterministic_algorithms(True)
    with random_streams.rejoined():
        advance, _factory = pickle.loads(job.program)
    _define_in_main()
    registrations.adopt(job.registered)
    return advance


def _define_in_main() -> None:
    """Give the script's classes and functions their names. A load then uses these, and not its saved copies.

    The saved copies would bring along class attributes and globals, which a script that starts again has lost.
    """
    found = collections.defaultdict(list)
    for value in gc.get_objects():
        is_definition = issubclass(type(value), type | types.FunctionType)
        if is_definition and value.__module__ == "__main__" and value.__qualname__.isidentifier():
            found[value.__qualname__].append(value)
    vars(sys.modules["__main__"]).update({name: values[0] for name, values in found.items() if len(values) == 1})
