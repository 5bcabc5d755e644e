"""Check a task, resume it in a new process, and say how a batch would run it and how fast."""

import argparse
import contextlib
import functools
import os
import re
import sysconfig
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import rlframe
from rlframe.batch import EnvBatcher
from rlframe.batch.native import is_batched
from rlframe.batch.placement import FALLING_BACK
from rlframe.catalog import canonical_name, env_maker, make, task_class
from rlframe.cli import options, tasks, values
from rlframe.core import trees
from rlframe.engine.declarations import OPTIONAL_HOOKS, has_hook
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env.base import seed_env
from rlframe.physics.locate import ASSETS, find_model
from rlframe.sampling.sampler import Sampler
from rlframe.serializable import names
from rlframe.suites.gym.fingerprint import fingerprint
from rlframe.testing.check_env import check_env
from rlframe.testing.check_resume import check_resume
from rlframe.testing.misspelt import MEANT

MEMBERS, SECONDS = 64, 1.0
STEPS_PER_ADVANCE, EPISODE_STEPS = 15, 20  # So that the save falls in mid-episode, and a reset follows it.
CURES = {
    "truth value of an array": "In a batch, write &, |, ~ and np.where in place of and, or, not, if and a < x < b",
    "could not be broadcast": "In a batch, a number for each member needs [..., None] to go with a vector for each",
    "(float|int|bool)' object is not subscriptable": "If that is an attribute that changes, list it in per_member",
    "attribute 'np_random'": "Draw from rng in the hooks of a reset, and from self.member_rng in those of a step",
    "'MemberRng' object has no": "It has random, uniform, normal and integers",
}
"""For the errors of Python and NumPy that a port from Gymnasium usually meets."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "task", metavar="TASK", help="a name from `rlframe tasks`, gym:ID, module:Class or file.py:Class"
    )
    options.add_assignments(parser, "--env-arg", "for the env's constructor")


def run(given: argparse.Namespace) -> int:
    with _step("The task cannot be made"):
        env_maker(task := canonical_name(given.task))
        keywords = values.env_kwargs(task, given.env_arg)
        with values.naming_unknown_keywords(task, keywords):
            env = make(task, seed=0, env_kwargs=keywords)
        if not isinstance(env, rlframe.Env):
            raise TypeError(f"{task} gives a {type(env).__name__}: derive it from rlframe.Env or gymnasium.Env")
    with _step("check_env fails"), contextlib.closing(env):
        check_env(env)
        limit = f"a time limit of {env.horizon} steps" if env.horizon else "no time limit"
        print(f"Observations: {tasks.described(env.observation_space)}")
        print(f"Actions:      {tasks.described(env.action_space, with_bounds=True)}, and {limit}")
        if isinstance(env.unwrapped, MujocoEnv):
            print(f"Hooks:        {', '.join(_own_hooks(env.unwrapped)) or 'none'}")
        _warn_of_surprises(env)
    print("check_env:    passed", flush=True)
    with _step("A resume in a new process fails"):
        check_resume(functools.partial(_sampler, task, keywords), _advance)
    print("Resume:       exact in a new process", flush=True)
    with _step("A batch fails"):
        with warnings.catch_warnings(record=True) as caught:
            batch = make(task, MEMBERS, seed=0, auto_reset=True, env_kwargs=keywords)
        with batch:
            print(f"Backend:      {batch.backend}, because {_reason(task, batch, [str(w.message) for w in caught])}")
            print(f"Speed:        {_steps_per_second(batch):,.0f} steps per second, with {MEMBERS} members")
            batch.report_progress(1000)
    return 0


@contextlib.contextmanager
def _step(failure: str) -> Iterator[None]:
    """An error in the block says which check it has stopped, and the line of the user's code if there is one."""
    try:
        yield
    except Exception as error:
        text = str(error).partition("\n\nTraceback")[0]
        if place := _users_line(error):
            if cure := next((cure for pattern, cure in CURES.items() if re.search(pattern, text)), None):
                text = f"{_first_cause(error)}".partition(". Use a.any()")[0].rstrip(". ") + f". {cure}."
            text = f"{type(_first_cause(error)).__name__} in {place}: {text}"
        raise ValueError(f"{failure}. {text}") from error


def _first_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _first_cause(error.__cause__)


def _users_line(error: BaseException | None) -> str | None:
    """The innermost frame, of the error or of its causes, that is neither rlframe's nor an installed library's."""
    if error is None:
        return None
    libraries = (
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        f"{Path(rlframe.__file__).parent}{os.sep}",
        "<",
    )
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    here = f"{own[-1].name} ({os.path.relpath(own[-1].filename)}, line {own[-1].lineno})" if own else None
    return _users_line(error.__cause__) or here


def _own_hooks(task: MujocoEnv) -> list[str]:
    """Those that are called."""
    methods = (name for name in MEANT if callable(getattr(MujocoEnv, name)))
    own = [name for name in methods if getattr(type(task), name) is not getattr(MujocoEnv, name)]
    parameters = OPTIONAL_HOOKS | {"training_progress": "env_steps"}
    return [name for name in own if name not in parameters or has_hook(task, MujocoEnv, name, parameters[name])]


def _warn_of_surprises(env: rlframe.Env) -> None:
    """Of what is allowed, but seldom meant."""
    task = env.unwrapped
    if isinstance(task, MujocoEnv) and "FILE" in vars(type(task)) and not names.is_library_class(type(task)):
        file = task.FILE if isinstance(task.FILE, str) and task.FILE.endswith(".xml") else None
        if file and Path(find_model(task, None)).parent == ASSETS:
            warnings.warn(f"There is no {file} beside the class, so it has rllab's model of that name.", stacklevel=1)
    starts = []
    for _ in range(2):
        seed_env(env, 0)
        starts.append(fingerprint(env.reset()))
        for _ in range(STEPS_PER_ADVANCE):
            if env.step(env.action_space.sample())[2]:
                break
    if starts[0] != starts[1]:
        warnings.warn(
            "With the same seed, a second episode starts otherwise than the first, so something carries over. That "
            "suits a curriculum. Otherwise reset that attribute, and do not read self.data in the hooks of a reset.",
            stacklevel=1,
        )


def _sampler(task: str, keywords: Mapping[str, object]) -> Sampler:
    env = make(task, seed=0, env_kwargs=keywords)
    return Sampler(env, functools.partial(_random_action, env), max_path_length=EPISODE_STEPS)


def _random_action(env: rlframe.Env, observation: object) -> object:
    return env.action_space.sample()


def _advance(sampler: Sampler) -> None:
    sampler.sample(STEPS_PER_ADVANCE)


def _reason(task: str, batch: EnvBatcher, warned: list[str]) -> str:
    objections = [text for text in warned if text.endswith(FALLING_BACK)]
    for text in warned:
        if text not in objections:
            warnings.warn(text, stacklevel=1)
    if batch.backend == "native":
        return "its hooks give the same results for many members at once as for one"
    if objections:
        raise ValueError(objections[0].removesuffix(FALLING_BACK).strip())
    maker = task_class(task)
    if not isinstance(maker, type):
        cause = "a function makes the env, and only a class can run natively"
    elif issubclass(maker, MujocoEnv) and not is_batched(maker):
        cause = f"{maker.__name__} does not itself declare batched = True. If it is written as hooks, add that"
    else:
        cause = "it is no rlframe.MujocoEnv. Written as hooks of one, a MuJoCo task runs natively"
    rest = (
        "Worker processes pay off for it" if batch.backend == "process" else "Worker processes would not pay off here"
    )
    return f"{cause}. {rest}."


def _steps_per_second(batch: EnvBatcher) -> float:
    actions = [trees.stack([batch.action_space.sample() for _ in range(batch.n)]) for _ in range(8)]
    batch.reset()
    batch.step(actions[0])
    started, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < SECONDS:
        batch.step(actions[steps % len(actions)])
        steps += 1
    return steps * batch.n / seconds
