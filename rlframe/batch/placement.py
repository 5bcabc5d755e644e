"""Choosing a backend, and putting members on it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from rlframe.batch import ray_actors
from rlframe.batch.backends import Backend, LocalBackend, even_bounds, regrouped
from rlframe.batch.errors import MembersDiffer
from rlframe.batch.members import Member, Members
from rlframe.batch.native import NativeMembers, is_batched
from rlframe.batch.process import ProcessBackend
from rlframe.batch.recipe import Recipe, processes_pay_off
from rlframe.batch.serial import SerialMembers
from rlframe.core.checks import count
from rlframe.core.machine import usable_cores
from rlframe.env.base import close_env

BACKENDS = ("auto", "native", "serial", "process", "ray")
# Whether a backend's groups are native. None: where the members allow it.
NATIVE = {"native": True, "serial": False, "process": False, "ray": None}
KINDS = {True: NativeMembers, False: SerialMembers, None: None}


def checked(backend: str, workers: int | None) -> int | None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, got {backend!r}")
    return None if workers is None else count("workers", workers)


def launch(recipe: Recipe, first: Member, backend: str, workers: int | None) -> tuple[str, Backend]:
    """Make the members on `backend`. `first` is member 0, which has been made here."""
    n = len(recipe.seeds)
    if backend == "native" and not is_batched(recipe.env_class):
        name = getattr(recipe.env_class, "__name__", recipe.env_class)
        raise ValueError(f'backend="native" needs a MujocoEnv class that itself declares batched = True, got {name}')
    if backend == "auto":
        if is_batched(recipe.env_class):
            try:
                return launch(recipe, first, "native", workers)
            except MembersDiffer:
                pass  # Its constructor makes them differ.
        backend = "process" if processes_pay_off(recipe, first.env, min(n, workers or usable_cores())) else "serial"
    if backend in ("native", "serial"):
        return backend, _place(backend, [0, n], [recipe.group(0, n, NATIVE[backend], first)], workers)
    close_env(first.env)
    bounds = _bounds(backend, n, workers)
    makers = [functools.partial(recipe.group, *span, NATIVE[backend]) for span in itertools.pairwise(bounds)]
    return backend, _place(backend, bounds, makers, workers)


def move(groups: list[Members], backend: str, workers: int | None, present: str) -> tuple[str, Backend]:
    """Put existing members, which are on the backend `present`, on `backend`."""
    if backend == "auto":
        try:
            return move(groups, "native", workers, present)
        except MembersDiffer:
            backend = "serial" if present == "serial" or (workers or usable_cores()) == 1 else "process"
    bounds = _bounds(backend, sum(map(len, groups)), workers)
    native = NATIVE[backend]
    return backend, _place(backend, bounds, regrouped(groups, bounds, KINDS[native], native), workers)


def _bounds(backend: str, n: int, workers: int | None) -> list[int]:
    if backend in ("native", "serial"):
        return [0, n]
    return even_bounds(n, workers or (ray_actors.cluster_cores() if backend == "ray" else usable_cores()))


def _place(backend: str, bounds: list[int], groups: Sequence[Any], workers: int | None) -> Backend:
    """`groups` are groups, or for a remote backend functions that make them there."""
    if backend in ("native", "serial"):
        groups[0].use_threads(min(bounds[-1], workers or usable_cores()))
        return LocalBackend(list(groups))
    remote = ProcessBackend() if backend == "process" else ray_actors.RayBackend()
    remote.start(bounds, groups)
    return remote
