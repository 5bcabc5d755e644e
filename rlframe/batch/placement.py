"""Choosing a backend, and putting members on it."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, get_args

from rlframe.batch import ray_actors
from rlframe.batch.backends import Backend, LocalBackend, even_bounds, regrouped
from rlframe.batch.factory import MemberFactory, processes_pay_off
from rlframe.batch.members import Member, Members
from rlframe.batch.native import NativeMembers, is_batched
from rlframe.batch.process import ProcessBackend
from rlframe.batch.serial import SerialMembers
from rlframe.core.checks import count, warn
from rlframe.core.machine import usable_cores
from rlframe.env.base import close_env
from rlframe.physics.callbacks import python_callbacks
from rlframe.physics.protocol import NotNative

BackendName: TypeAlias = Literal["auto", "native", "serial", "process", "ray"]
"""Where the members of a batch run."""

BACKENDS: tuple[BackendName, ...] = get_args(BackendName)
# Whether a backend's groups are native. None: where the members allow it.
NATIVE = {"native": True, "serial": False, "process": False, "ray": None}
KINDS = {True: NativeMembers, False: SerialMembers, None: None}
FALLING_BACK = "A slower backend is used."


def checked(backend: str, workers: int | None) -> int | None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, got {backend!r}")
    return None if workers is None else count("workers", workers)


def launch(factory: MemberFactory, first: Member, backend: str, workers: int | None) -> tuple[str, Backend]:
    """Make the members on `backend`. `first` is member 0, which has been made here."""
    n = len(factory.seeds)
    if backend == "native" and not is_batched(factory.env_class):
        name = getattr(factory.env_class, "__name__", factory.env_class)
        raise ValueError(f'backend="native" needs a MujocoEnv class that itself declares batched = True, got {name}')
    if backend == "auto":
        if is_batched(factory.env_class) and (groups := _if_exact(lambda: [factory.group(0, n, True, first)])):
            return "native", _place("native", [0, n], groups, workers)
        pays = processes_pay_off(factory, first.env, min(n, workers or usable_cores()))
        backend = "process" if pays and not python_callbacks() else "serial"
    if backend in ("native", "serial"):
        return backend, _place(backend, [0, n], [factory.group(0, n, NATIVE[backend], first)], workers)
    if factory.shares_a_generator():
        warn(
            f"An argument of the members' constructor is a random generator. On the {backend} backend each worker gets "
            "a copy, so members draw the same numbers, and results depend on the workers. Draw from self.rng instead."
        )
    close_env(first.env)
    bounds = _bounds(backend, n, workers)
    makers = [functools.partial(factory.group, *span, NATIVE[backend]) for span in itertools.pairwise(bounds)]
    return backend, _place(backend, bounds, makers, workers)


def move(groups: list[Members], backend: str, workers: int | None, present: str) -> tuple[str, Backend]:
    """Put existing members, which are on the backend `present`, on `backend`."""
    n = sum(map(len, groups))
    if backend == "auto":
        could_be_native = isinstance(groups[0], NativeMembers) or is_batched(type(groups[0].member(0).env))
        if could_be_native and (native := _if_exact(lambda: regrouped(groups, [0, n], NativeMembers, True))):
            return "native", _place("native", [0, n], native, workers)
        stays = present == "serial" or (workers or usable_cores()) == 1 or python_callbacks()
        backend = "serial" if stays else "process"
    bounds = _bounds(backend, n, workers)
    return backend, _place(backend, bounds, regrouped(groups, bounds, KINDS[NATIVE[backend]], NATIVE[backend]), workers)


def _if_exact(form: Callable[[], list[Members]]) -> list[Any] | None:
    """The native group that `form` makes, or else None and a warning."""
    try:
        groups: list[Any] = form()
        objection = groups[0].objection
    except NotNative as error:
        objection = error
    if objection is None:
        return groups
    warn(f"{objection} {FALLING_BACK}")
    return None


def _bounds(backend: str, n: int, workers: int | None) -> list[int]:
    if backend in ("native", "serial"):
        return [0, n]
    return even_bounds(n, workers or (ray_actors.cluster_cores() if backend == "ray" else usable_cores()))


def _place(backend: str, bounds: list[int], groups: Sequence[Any], workers: int | None) -> Backend:
    """`groups` are groups, or for a remote backend functions that make them there."""
    if backend in ("native", "serial"):
        if objection := vars(groups[0]).pop("objection", None):
            warn(str(objection))
        groups[0].use_threads(min(bounds[-1], workers or usable_cores()))
        return LocalBackend(list(groups))
    if callbacks := python_callbacks():
        warn(f'Workers lack {callbacks[0]}, so their physics differs. Use backend="serial".')
    remote = ProcessBackend() if backend == "process" else ray_actors.RayBackend()
    remote.start(bounds, groups)
    return remote
