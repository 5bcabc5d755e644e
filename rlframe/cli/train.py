"""Train a linear policy by Augmented Random Search. The same command resumes."""

import argparse
import contextlib
import shlex
import sys

from tqdm import tqdm

from rlframe.batch.placement import BACKENDS
from rlframe.checkpoint import Checkpointer
from rlframe.cli import options
from rlframe.tasks.registry import NAMED
from rlframe.train import progress, tasks
from rlframe.train.random_search import RandomSearch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=f"{', '.join(NAMED)}, gym:ID or module:Class")
    parser.add_argument("--dir", type=options.path, required=True, help="the run's folder")
    parser.add_argument("--iterations", type=options.whole_number(1), help="default: the task's budget of env steps")
    parser.add_argument("--seed", type=options.whole_number(0), help="default: the run's own, and 0 for a new one")
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help="changes no result")
    parser.add_argument("--workers", type=options.whole_number(1), help="threads, processes or actors")


def run(given: argparse.Namespace) -> int:
    task = tasks.canonical_name(given.task)
    tasks.env_maker(task)  # Imports the user's module, which a checkpoint needs too.
    if given.dir.exists() and not given.dir.is_dir():
        raise ValueError(f"--dir must be a folder, and {given.dir} is a file")
    with Checkpointer(given.dir) as checkpoints, contextlib.closing(_open_run(checkpoints, task, given)) as search:
        progress.write_progress(given.dir, search.progress)
        _train(search, checkpoints, given)
    if checkpoints.stop_signal is not None:
        print(f"Stopped by {checkpoints.stop_signal.name} and saved after iteration {search.iteration}.")
        print(f"To resume, run the same command: {_command(task, search.seed, given)}")
        return 128 + checkpoints.stop_signal
    last = search.progress[-1]["mean_return"]
    print(f"{task}: mean return {last:.1f} after iteration {search.iteration} and {search.env_steps:,} steps.")
    print(f"To watch it: rlframe play {shlex.quote(str(given.dir))} --video run.mp4")
    return 0


def _open_run(checkpoints: Checkpointer, task: str, given: argparse.Namespace) -> RandomSearch:
    search = checkpoints.load()
    if search is None:
        if (given.dir / progress.FILE_NAME).exists():
            raise ValueError(f"{given.dir} has a {progress.FILE_NAME} but no checkpoint: move it, or use another --dir")
        search = RandomSearch(task, given.seed or 0, backend=given.backend, workers=given.workers)
        checkpoints.save(search)
        return search
    if not isinstance(search, RandomSearch):
        raise ValueError(f"{given.dir} holds a {type(search).__name__}, not a run of this command: use another --dir")
    if search.task != task or given.seed not in (None, search.seed):
        asked = f"the task {task}" if search.task != task else f"seed {given.seed}"
        raise ValueError(f"{given.dir} holds {search.task} with seed {search.seed}: for {asked}, use another --dir")
    search.explorers.set_backend(given.backend, given.workers)
    print(f"Resuming {task} after iteration {search.iteration}.")
    return search


def _train(search: RandomSearch, checkpoints: Checkpointer, given: argparse.Namespace) -> None:
    def position() -> int:
        return search.iteration if given.iterations else search.env_steps

    def finished() -> bool:
        return search.iteration >= given.iterations if given.iterations else search.out_of_budget

    if finished():
        return
    with tqdm(
        desc=search.task,
        initial=position(),
        total=given.iterations or search.settings.budget,
        unit="it" if given.iterations else "step",
        unit_scale=not given.iterations,
        mininterval=0.1 if sys.stderr.isatty() else 10,
    ) as bar:
        while not finished() and not checkpoints.stop_requested:
            search.iterate()
            checkpoints.save(search)
            progress.write_progress(given.dir, search.progress)  # After the save: it never runs ahead of it.
            bar.set_postfix_str(f"return {search.progress[-1]['mean_return']:.0f}", refresh=False)
            bar.update(position() - bar.n)
        if finished():
            bar.total = bar.n


def _command(task: str, seed: int, given: argparse.Namespace) -> str:
    words = ["rlframe", "train", task, "--dir", str(given.dir), "--seed", str(seed)]
    for name in ("iterations", "backend", "workers"):
        if (value := getattr(given, name)) not in (None, "auto"):
            words += [f"--{name}", str(value)]
    return shlex.join(words)
