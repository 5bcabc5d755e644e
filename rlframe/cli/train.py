"""Train a policy or a set of skills, with one of our trainers or your own. The same command resumes."""

import argparse
import contextlib
import dataclasses
import filecmp
import math
import os
import shlex
import sys
from collections.abc import Callable

from tqdm import tqdm

from rlframe.batch.placement import BACKENDS
from rlframe.catalog import canonical_name, env_maker
from rlframe.checkpoint import Checkpointer, listing, manifest
from rlframe.cli import algos, options, values
from rlframe.log import events
from rlframe.spaces import Dict
from rlframe.tasks.registry import NAMED
from rlframe.train import progress, protocol, runs
from rlframe.train.protocol import Trainer
from rlframe.train.saving import PacedSaver
from rlframe.train.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = f"{', '.join(NAMED)}, gym:ID, module:Class or file.py:Class. A resume needs none."
    parser.add_argument("task", metavar="TASK", nargs="?", help=tasks)
    parser.add_argument("--dir", type=options.path, required=True, help="the run's folder")
    parser.add_argument("--algo", type=algos.algo, help=f"{algos.CHOICES}. The default is random search, ars.")
    parser.add_argument("--steps", type=options.whole_number(1), help="the budget of env steps, such as 1e6")
    parser.add_argument("--iterations", type=options.whole_number(1), help="stop after this one, not at the budget")
    parser.add_argument("--seed", type=options.whole_number(0), help="default: the run's own, and 0 for a new one")
    options.add_assignments(parser, "--env-arg", "for the env's constructor")
    options.add_assignments(parser, "--set", "a setting of the algorithm")
    parser.add_argument("--tensorboard", action="store_true", help="write progress.csv's rows there too")
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help="where the envs run")
    parser.add_argument("--workers", type=options.whole_number(1), help="threads, processes or actors")


def run(given: argparse.Namespace) -> int:
    if given.dir.exists() and not given.dir.is_dir():
        raise ValueError(f"--dir must be a folder, and {given.dir} is a file")
    if given.tensorboard:
        events.check_installed()
    imported: str | None
    if given.task is not None:
        imported = given.task = canonical_name(given.task)
        env_maker(given.task)  # Imports the user's module, which a checkpoint needs too.
    elif given.dir.exists():
        imported = runs.import_task(given.dir)
    else:
        raise _no_task(given)
    kind = algos.trainer_class(given.algo or algos.DEFAULT)
    saved_algo = runs.described(given.dir).algo if given.dir.exists() else None
    if saved_algo and runs.short_name(saved_algo) != runs.short_name(given.algo or ""):  # Else `kind` is its class.
        runs.import_trainer(given.dir)
    with Checkpointer(given.dir) as checkpoints:
        checkpoints.keep_best = listing.ranking(checkpoints.folder).keep_best or 1
        saved = checkpoints.load()
        trainer = _new_run(kind, given) if saved is None else _resumed(saved, kind, given, imported)
        with contextlib.closing(trainer):
            _train(trainer, checkpoints, given, is_saved=saved is not None)
    if checkpoints.stop_signal is not None:
        print(f"Stopped by {checkpoints.stop_signal.name} and saved after iteration {trainer.iteration}.")
        print(f"To resume, run the same command: {_command(trainer, given)}")
        return 128 + checkpoints.stop_signal
    if given.iterations and trainer.iteration < given.iterations:
        print(
            f"The budget ends this run before iteration {given.iterations}. "
            "A run's budget is fixed: for a longer one, give more --steps and another --dir."
        )
    reached = f"mean return {trainer.progress[-1][progress.RETURN]:.1f}{_coverage(trainer)}"
    print(f"{trainer.task}: {reached} after iteration {trainer.iteration} and {trainer.env_steps:,} steps.")
    paths = " --paths paths.png" if hasattr(trainer, "with_skills") and _coverage(trainer) else ""
    print(f"To watch it: rlframe play {shlex.quote(str(given.dir))} --video run.mp4{paths}")
    return 0


def _no_task(given: argparse.Namespace) -> ValueError:
    return ValueError(f"{given.dir} holds no run to resume. To start one, name a TASK.")


def _choices(
    task: str, algo: str, settings_class: type[Settings] | None, given: argparse.Namespace
) -> tuple[dict[str, object], dict[str, object]]:
    """The env's keywords and the algorithm's settings, as far as the command gives them."""
    defaults = dataclasses.asdict(settings_class()) if settings_class else {}
    settings = values.read_all("--set", given.set + [("budget", str(given.steps))] * bool(given.steps), defaults)
    if settings_class and (unknown := [name for name in settings if name not in defaults]):
        raise values.unknown_name(f"--set, with --algo {algo},", unknown[0], defaults)
    return values.env_kwargs(task, given.env_arg), settings


def _new_run(kind: Callable[..., Trainer], given: argparse.Namespace) -> Trainer:
    if given.task is None:
        raise _no_task(given)
    if (given.dir / progress.FILE_NAME).exists():
        raise ValueError(f"{given.dir} has a {progress.FILE_NAME} but no checkpoint: move it, or use another --dir")
    algo, settings_class = given.algo or algos.DEFAULT, getattr(kind, "settings_class", None)
    if not (settings_class is None or (isinstance(settings_class, type) and issubclass(settings_class, Settings))):
        raise ValueError(f"{algo} is not a trainer: its settings_class must be a subclass of rlframe.Settings")
    env_kwargs, settings = _choices(given.task, algo, settings_class, given)
    keywords = {"env_kwargs": env_kwargs, "settings": settings, "backend": given.backend, "workers": given.workers}
    with values.naming_unknown_keywords(given.task, env_kwargs):
        trainer = kind(given.task, given.seed or 0, **keywords)
    if missing := protocol.missing_parts(trainer):
        raise ValueError(f"{algo} is not a trainer: it lacks {', '.join(missing)}. See rlframe.Trainer.")
    if runs.own_class(algo):  # The manifest takes these two, and so a resume finds the user's files.
        vars(trainer)["trainer_source"] = algo
    if runs.own_class(algo) or runs.own_class(given.task):
        vars(trainer)["task_folder"] = os.getcwd()
    if isinstance(whole := protocol.training_batch(trainer).observation_space, Dict):
        read = getattr(trainer.policy(), "spec", trainer.spec).observation_space
        keys = ", ".join(map(str, (read if isinstance(read, Dict) else whole).spaces))
        can_choose = getattr(trainer.settings, "actor_keys", ()) is None
        print(f"The actor reads the keys {keys}." + " To choose fewer, give --set actor_keys=KEY,KEY." * can_choose)
    return trainer


def _resumed(
    trainer: Trainer, kind: Callable[..., Trainer], given: argparse.Namespace, imported: str | None
) -> Trainer:
    """`trainer`, if the command asks for nothing else. `imported` is its task under a name that holds from here."""
    if protocol.missing_parts(trainer):
        raise ValueError(f"{given.dir} holds a {type(trainer).__name__}, not a run of this command: use another --dir")
    other_task = runs.short_name(given.task or trainer.task) != runs.short_name(trainer.task)
    if other_task or given.seed not in (None, trainer.seed):
        asked = f"the task {given.task}" if other_task else f"seed {given.seed}"
        raise ValueError(f"{given.dir} holds {trainer.task} with seed {trainer.seed}: for {asked}, use another --dir")
    algo = algos.name_of(type(trainer))
    is_copy = "trainer_source" not in vars(trainer) and type(trainer.settings) is getattr(kind, "settings_class", None)
    if given.algo and not (kind is type(trainer) or (is_copy and given.algo in algos.CLASSES)):
        raise ValueError(f"{given.dir} holds a run of {algo}: for {given.algo}, use another --dir")
    for old, new in ((trainer.task, given.task), (vars(trainer).get("trainer_source"), given.algo)):
        files = runs.own_file(old or "", vars(trainer).get("task_folder")), runs.own_file(new or "")
        found = [file for file in files if file and file.is_file()]
        if len(found) == 2 and not filecmp.cmp(found[0], found[1], shallow=False):
            raise ValueError(
                f"{given.dir} holds a run of {found[0]}, and {found[1]} differs: for it, use another --dir"
            )
    task = imported or trainer.task
    env_kwargs, settings = _choices(task, algo, type(trainer.settings), given)
    wanted = dataclasses.asdict(dataclasses.replace(trainer.settings, **settings))
    for had, asked_for in ((trainer.env_kwargs, env_kwargs), (dataclasses.asdict(trainer.settings), wanted)):
        saved_texts = manifest.texts(had)
        for name, text in manifest.texts(asked_for).items():
            if (saved := saved_texts.get(name)) != text:
                held = f"{name}={saved}" if saved else f"no {name}"
                raise ValueError(f"{given.dir} holds a run with {held}: for {name}={text}, use another --dir")
    protocol.training_batch(trainer).set_backend(given.backend, given.workers)
    usual = vars(trainer.settings.for_task(task))
    own = {name: value for name, value in vars(trainer.settings).items() if value != usual.get(name)}
    pairs = [*manifest.texts(own).items(), *manifest.texts(trainer.env_kwargs).items()]
    listed = "".join(f", {name}={text}" for name, text in pairs)
    print(f"Resuming {trainer.task} after iteration {trainer.iteration}{listed.replace(',', ', with', 1)}.")
    return trainer


def _train(trainer: Trainer, checkpoints: Checkpointer, given: argparse.Namespace, *, is_saved: bool) -> None:
    saver = PacedSaver(checkpoints, given.tensorboard)

    def position() -> int:
        return trainer.iteration if given.iterations else trainer.env_steps

    def finished() -> bool:
        if given.iterations and (trainer.iteration >= given.iterations or trainer.settings.CAN_PASS_BUDGET):
            return trainer.iteration >= given.iterations
        return trainer.iteration > 0 and trainer.out_of_budget

    if is_saved:
        saver.write_table(trainer)
    else:
        saver.save(trainer)
    if finished():
        return
    with tqdm(
        desc=trainer.task,
        initial=position(),
        total=given.iterations or trainer.settings.budget,
        unit="it" if given.iterations else "step",
        unit_scale=not given.iterations,
        mininterval=0.1 if sys.stderr.isatty() else 10,
    ) as bar:
        is_saved = True
        while not finished() and not checkpoints.stop_requested:
            _iterate(trainer)
            if is_saved := saver.is_due(trainer):
                saver.save(trainer)
            bar.set_postfix_str(
                f"return {trainer.progress[-1][progress.RETURN]:.0f}{_coverage(trainer)}", refresh=False
            )
            bar.update(position() - bar.n)
        if not is_saved:
            saver.save(trainer)
        if finished():
            bar.total = bar.n


def _iterate(trainer: Trainer) -> None:
    rows = len(trainer.progress)
    trainer.iterate()
    row = trainer.progress[-1] if len(trainer.progress) > rows else {}
    if missing := [name for name in progress.COLUMNS if name not in row]:
        raise ValueError(f"{type(trainer).__name__}.iterate must add a row to progress, with {', '.join(missing)}")


def _coverage(trainer: Trainer) -> str:
    """The latest one that was measured, as the end of a sentence."""
    cells = (row.get(progress.COVERAGE, math.nan) for row in reversed(trainer.progress))
    return next((f", coverage {count:g}" for count in cells if not math.isnan(count)), "")


def _command(trainer: Trainer, given: argparse.Namespace) -> str:
    words = ["rlframe", "train", *filter(None, [given.task]), "--dir", str(given.dir), "--seed", str(trainer.seed)]
    for name in ("algo", "steps", "iterations", "backend", "workers"):
        if (value := getattr(given, name)) not in (None, "auto"):
            words += [f"--{name}", str(value)]
    for option, pairs in (("--env-arg", given.env_arg), ("--set", given.set)):
        words += [word for name, text in pairs for word in (option, f"{name}={text}")]
    return shlex.join(words + ["--tensorboard"] * given.tensorboard)
