"""How the members of a batch are made, and which backend suits them."""

import copy
import dataclasses
import functools
import os
import random
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.batch import trial
from rlframe.batch.members import Member, Members
from rlframe.batch.native import NativeMembers, is_batched
from rlframe.batch.serial import SerialMembers
from rlframe.batch.streams import constructor_streams
from rlframe.checkpoint.scripts import global_names
from rlframe.core import annotated
from rlframe.core.machine import usable_memory
from rlframe.engine.assembly import state_bytes
from rlframe.env.base import Env, seed_env
from rlframe.physics import mjcf
from rlframe.physics.protocol import NotNative
from rlframe.serializable.table import ATOMS
from rlframe.suites.gym import saving
from rlframe.tasks.registry import NAMED

MIN_SECONDS_FOR_PROCESSES = 1e-3  # Per step of the whole batch. A round trip to the workers costs a fifth of that.
MAX_MEMBERS = 1_000_000
MIN_MEMBER_BYTES = 1500  # Beside its physics: mostly its random streams.


@dataclasses.dataclass
class MemberFactory:
    """Makes member `index` the same way in any process."""

    env_class: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    seeds: list[int]

    def member(self, index: int) -> Member:
        with constructor_streams(seed := self.seeds[index]):
            env = self.env_class(*_unshared(self.args), **_unshared(self.kwargs))
            if not (hasattr(env, "step") and hasattr(env, "reset")) or saving.is_gym_env(env):
                raise TypeError(f"env_class must return an rlframe env (see GymEnv for gym's), got {env!r}")
            if getattr(env, "nenvs", None) is not None:
                raise TypeError("env_class must return one env, got a batch")
            _ = env.observation_space  # Working it out may draw numbers, so every member does so, and now.
            if isinstance(env, Env):
                env.joined_batch(index)
            seed_env(env, seed)
        return Member(env, seed, None)

    def group(self, start: int, stop: int, native: bool | None, first: Member | None = None) -> Members:
        """Members `start` to `stop`, as `grouped` has them. `first` is member `start`, if that has been made."""
        made = first or self.member(start)

        def member(index: int) -> Member:
            return made if index == start else self.member(index)

        if native is not False and self.env_class in NAMED.values():
            # These constructors draw nothing, so one env serves for all.
            return NativeMembers.of(start, [made], 1).reseeded([0] * (stop - start), self.seeds[start:stop], made.env)
        wanted = False if native is None and not is_batched(self.env_class) else native
        with mjcf.reading_once():
            return grouped(member, start, stop, wanted, are_new=True)

    def shares_a_generator(self) -> bool:
        """Whether an argument is a random generator, from which all members would draw in turn."""
        return _has_generator((self.env_class, self.args, self.kwargs), set())

    def is_self_contained(self) -> bool:
        """Whether the members share no object, such as a network, with their maker. A process would get a copy."""
        return _is_plain((self.env_class, self.args, self.kwargs), set())


def grouped(
    member: Callable[[int], Member], start: int, stop: int, native: bool | None, *, are_new: bool = False
) -> Members:
    """A native group, a serial one, or for None a native one if that is exact. `are_new`: `member` makes them."""
    if native is not False:
        try:
            members, n = functools.partial(map, member, range(start, stop)), stop - start
            group = NativeMembers.of_new(start, members, n) if are_new else NativeMembers.of(start, members(), n)
            trial.try_out(group)
            return group
        except trial.RoundsDifferently as error:
            if native:
                group.objection = error
                return group
        except NotNative:
            if native:
                raise
    return SerialMembers.of(start, map(member, range(start, stop)), stop - start)


def check_size(n: int, env: object | None = None) -> None:
    """Refuse a number of members that is beyond the limit, or whose states, if like that of `env`, cannot fit."""
    if n > MAX_MEMBERS:
        raise ValueError(f"n must be at most {MAX_MEMBERS:,}, got {n:,}")
    least = MIN_MEMBER_BYTES + state_bytes(env)
    if n * least > (memory := usable_memory()):
        raise ValueError(
            f"n is too large: {n:,} members need over {n * least / 1e9:.1f} GB, and this process may use "
            f"{memory / 1e9:.1f} GB"
        )


def member_seeds(seed: int, n: int) -> list[int]:
    """Member i's seed does not depend on `n`."""
    return np.random.default_rng([seed, 3]).integers(2**63, size=n).tolist()


def seed_among(env_class: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
    """The `seed` that these constructor arguments give, if any. Those of a `partial` count too."""
    if isinstance(env_class, functools.partial):
        return seed_among(env_class.func, (*env_class.args, *args), env_class.keywords | kwargs)
    try:
        function = types.MethodType(env_class.__init__, env_class) if isinstance(env_class, type) else env_class  # type: ignore[misc]
        seed = kwargs.get("seed", annotated.signature(function).bind_partial(*args).arguments.get("seed"))
    except (TypeError, ValueError):
        return None
    return int(seed) if isinstance(seed, int | np.integer) else None


def processes_pay_off(factory: MemberFactory, env: Any, workers: int) -> bool:
    work = len(factory.seeds) * getattr(env, "step_seconds", Env.step_seconds)
    return workers > 1 and work >= MIN_SECONDS_FOR_PROCESSES and factory.is_self_contained()


def _unshared(value: Any) -> Any:
    """`value` with its envs, containers and arrays copied. Other objects, such as networks, stay shared."""
    if type(value) in (list, tuple):
        return type(value)(map(_unshared, value))
    if type(value) is dict:
        return {key: _unshared(item) for key, item in value.items()}
    if isinstance(value, Env | np.ndarray):
        return copy.deepcopy(value)
    return saving.copy_gym_env(value) if saving.is_gym_env(value) else value


def _has_generator(value: object, seen: set[int]) -> bool:
    if id(value) in seen:
        return False
    seen.add(id(value))
    if isinstance(value, functools.partial):
        return any(_has_generator(part, seen) for part in (value.func, value.args, value.keywords))
    if isinstance(value, list | tuple | dict):
        return any(_has_generator(part, seen) for part in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.random.Generator | np.random.RandomState | random.Random)


def _is_plain(value: Any, seen: set[int]) -> bool:
    if id(value) in seen or isinstance(value, type | types.ModuleType | np.ndarray | np.generic | os.PathLike):
        return True
    seen.add(id(value))
    if isinstance(value, functools.partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, types.FunctionType):
        used = [value.__globals__[name] for name in global_names(value.__code__) if name in value.__globals__]
        parts = [*(cell.cell_contents for cell in value.__closure__ or ()), *(value.__defaults__ or ()), *used]
    elif type(value) in (list, tuple, dict):
        parts = list(value.values() if isinstance(value, dict) else value)
    else:
        return type(value) in ATOMS and not isinstance(value, np.random.Generator)
    return all(_is_plain(part, seen) for part in parts)
