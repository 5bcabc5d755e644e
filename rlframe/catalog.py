"""From the name of a task to its env."""

import difflib
import filecmp
import importlib
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, Union, overload

from rlframe.batch import EnvBatcher
from rlframe.batch.placement import BackendName
from rlframe.core import annotated
from rlframe.core.aliases import AnyEnv, Integer
from rlframe.core.checks import optional_count
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env.base import seed_env
from rlframe.env.clock import step_limit
from rlframe.suites.gym.gym_env import GymEnv, is_gymnasium_class
from rlframe.tasks.registry import NAMED, SHORT_NAMES, time_limit_of
from rlframe.wrappers.time_limit import TimeLimit

BATCH_KEYWORDS = ("auto_reset", "backend", "workers")


@overload
def make(
    task: str,
    n: None = None,
    *,
    seed: Integer | None = None,
    max_path_length: float | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    **kwargs: Any,
) -> Union[TimeLimit, AnyEnv]: ...  # noqa: UP007  # Notebooks complete nothing after `TimeLimit | AnyEnv`.
@overload
def make(
    task: str,
    n: int,
    *,
    seed: Integer | None = None,
    max_path_length: float | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    auto_reset: bool = False,
    backend: BackendName = "auto",
    workers: int | None = None,
    **kwargs: Any,
) -> EnvBatcher: ...
def make(
    task: str,
    n: int | None = None,
    *,
    seed: Integer | None = None,
    max_path_length: float | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    **kwargs: Any,
) -> EnvBatcher | TimeLimit | AnyEnv:
    """Make a task by its name, as one env or a batch. Its `step` sets `done` at the task's time limit.

    Args:
        task: A name such as "hopper" or "Hopper-v5", or "gym:ID", "module:Class" or "file.py:Class". A subclass of
            `gymnasium.Env` comes in a `GymEnv`.
        n: The number of members of a batch. None gives one env.
        seed: The seed of the env or the batch. Without it, one is drawn from the global `np.random`.
        max_path_length: The most steps in an episode, in place of the task's own limit. `math.inf` means no limit.
        env_kwargs: Keywords for the env's constructor, even if they are named like these arguments.
        **kwargs: `auto_reset`, `backend` and `workers` go to the batch, and all others to the env's constructor.

    Returns:
        With `n`, an `EnvBatcher`. Otherwise the env in a `TimeLimit`, or the bare env if it has no limit.

    Raises:
        ValueError: If there is no such task. The message suggests a name that is close.
    """
    maker, args = env_maker(canonical_name(task))
    limit = time_limit_of(maker) if max_path_length is None else optional_count("max_path_length", max_path_length)
    for_batch = {name: kwargs.pop(name) for name in BATCH_KEYWORDS if name in kwargs}
    kwargs.update(env_kwargs or {})
    if maker is GymEnv:
        kwargs["seed"] = None  # Its own default is 1.
        if max_path_length is not None:
            kwargs["max_episode_steps"] = limit or -1
    if n is not None:
        batch = EnvBatcher(maker, args, kwargs, n, seed=seed, max_path_length=limit or math.inf, **for_batch)
        batch.max_path_length = limit if max_path_length is not None else batch.horizon
        return batch
    if for_batch:
        raise TypeError(f"{', '.join(for_batch)} can only be given for a batch: pass n too")
    takes_seed = seed is not None and _takes_seed(maker)
    env = maker(*args, **kwargs | ({"seed": seed} if takes_seed else {}))
    if seed is not None and not takes_seed:
        seed_env(env, seed)
    limit = limit if max_path_length is not None else step_limit(env, limit)
    return env if limit is None else TimeLimit(env, limit)


def _takes_seed(maker: Callable[..., object]) -> bool:
    parameters = annotated.signature(maker).parameters
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return "seed" in parameters or (passes_on and isinstance(maker, type) and issubclass(maker, MujocoEnv))


def canonical_name(task: str) -> str:
    """The usual spelling of one of our tasks. "gym:ID" and "module:Class" stay as they are."""
    if not isinstance(task, str):
        raise TypeError(f"task must be a name such as 'Hopper-v5', got {task!r}. For a class, see EnvBatcher.")
    if ":" in task:
        return task.strip()
    known = {_plain(name): name for name in NAMED} | SHORT_NAMES
    if _plain(task) in known:
        return known[_plain(task)]
    close = difflib.get_close_matches(_plain(task), known, n=1)
    hint = f"Did you mean {known[close[0]]}?" if close else f"Choose {', '.join(NAMED)}, gym:ID or module:Class."
    if re.search(r"-v\d+$", task):
        hint += f" For Gymnasium's own env, write gym:{task}."
    raise ValueError(f"Unknown task {task!r}. {hint}")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower()).removesuffix("env")


def env_maker(task: str, role: str = "task") -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """What makes the env of a canonical `task`, and its arguments. Errors call it by its `role`."""
    if task in NAMED:
        return NAMED[task], ()
    source, _, name = task.partition(":")
    if source == "gym":
        return GymEnv, (name,)
    folder, module_name = os.path.split(source.removesuffix(".py"))
    if os.path.abspath(folder) not in sys.path:
        sys.path.insert(0, os.path.abspath(folder))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        if source != module_name and isinstance(error, ModuleNotFoundError) and error.name == module_name:
            file = os.path.abspath(os.path.join(folder, f"{module_name}.py"))
            raise ValueError(f"Cannot import {source} for the {role} {task}: there is no file {file}") from None
        raise ValueError(f"Cannot import {source} for the {role} {task}: {type(error).__name__}: {error}") from error
    if source != module_name and _is_other_file(module, os.path.join(folder, f"{module_name}.py")):
        raise ValueError(
            f"Cannot import {source} for the {role} {task}: its name is taken by {module}. Rename the file."
        )
    if not callable(maker := getattr(module, name, None)):
        close = difflib.get_close_matches(name, dir(module), n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        if source == "__main__" and not close:
            hint = " In a launcher's job, __main__ is the launcher: put the class in a module, and name that."
        raise ValueError(f"{source} has no class {name!r}.{hint}")
    return (GymEnv, (maker,)) if is_gymnasium_class(maker) else (maker, ())


def task_class(task: str) -> Callable[..., Any]:
    """The class or function that a canonical `task` names, without the `GymEnv` around a user's."""
    maker, args = env_maker(task)
    return args[0] if args and is_gymnasium_class(args[0]) else maker


def _is_other_file(module: object, file: str) -> bool:
    """Whether Python gave another module of the same name, as it does if it has imported one already."""
    imported = getattr(module, "__file__", None)
    if not os.path.isfile(file):
        return False
    return imported is None or (os.path.isfile(imported) and not filecmp.cmp(imported, file, shallow=False))
