"""Members of a `batched` class, stepped by the engine on `mujoco.batch`."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from rlframe.batch.errors import blame
from rlframe.batch.members import Member, Members
from rlframe.batch.serial import SerialMembers
from rlframe.batch.streams import noting_draws, own_streams
from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.engine import assembly, watch
from rlframe.engine.crowd import Crowd
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env.base import Step
from rlframe.physics.protocol import NotNative

T = TypeVar("T")

_NO_SCOPE = contextlib.nullcontext(lambda index: None)


def is_batched(env_class: object) -> bool:
    """Whether `env_class` declares that its members can be stepped natively. It may be a `partial` of the class."""
    while isinstance(env_class, functools.partial):
        env_class = env_class.func
    return isinstance(env_class, type) and issubclass(env_class, MujocoEnv) and env_class.batched


def explained(error: NotNative, task: object) -> NotNative:
    """`error`, which gives a cause and a cure, as a whole message."""
    advice = 'or use backend="serial" or "process"'
    error.args = (f"{type(task).__name__} cannot run on the native backend: {error}, {advice}.",)
    return error


class NativeMembers(Members):
    """A `Crowd`, with its members' seeds and global random streams."""

    state_version = 2
    crowd: Crowd
    objection: NotNative | None = None  # Why it is not quite exact, until the user has been told.

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        env, physics, rngs = (state.pop(name) for name in ("env", "physics", "rngs"))
        state["crowd"] = assembly.from_first_release(env, physics, rngs, state["seeds"])

    @classmethod
    def of(cls, first: int, members: Iterable[Member], n: int | None = None) -> Self:
        """The group of `n` members. Raises NotNative unless they can be one."""
        members = list(members) if n is None else members
        return cls._formed(first, members, len(members) if n is None else n, Crowd.of)  # type: ignore[arg-type]

    @classmethod
    def of_new(cls, first: int, make: Callable[[], Iterable[Member]], n: int) -> Self:
        """As `of`, for members that nothing else holds. `make` may be called twice."""
        with contextlib.suppress(assembly.AssetsEdited):
            return cls._formed(first, make(), n, assembly.of_new)
        return cls.of(first, make(), n)

    @classmethod
    def alike(cls, first: int, env: MujocoEnv, seeds: list[int]) -> Self:
        """New members of a class whose constructor is known to draw nothing, without constructing each."""
        group = cls.of(first, [Member(env, 0, None)])
        return cls.around(first, group.crowd.picked([0] * len(seeds), env), seeds)

    @classmethod
    def around(cls, first: int, crowd: Crowd, seeds: list[int]) -> Self:
        """The group of `crowd`, newly seeded."""
        group = cls(first)
        group.crowd = crowd
        Members.seed(group, seeds)
        crowd.seed(seeds)
        return group

    @classmethod
    def _formed(
        cls, first: int, members: Iterable[Member], n: int, form: Callable[[Iterable[Any], int], Crowd]
    ) -> Self:
        group, rest = cls(first), iter(members)
        head = next(rest)

        def envs() -> Iterator[Any]:
            for env, seed, stream in itertools.chain([head], rest):
                group.seeds.append(seed)
                group.streams.append(stream)
                yield env

        with _explaining(head.env):
            group.crowd = form(envs(), n)
        return group

    def use_threads(self, threads: int) -> None:
        if threads != self.crowd.physics.threads:
            self.crowd.physics.stop()
            self.crowd.physics.threads = threads

    def seed(self, seeds: list[int]) -> None:
        if type(self.crowd.task).seed is MujocoEnv.seed:
            self.crowd.seed(seeds)
            super().seed(seeds)
        else:
            self._one_by_one(lambda single: single.seed([seeds[single.first - self.first]]))

    def check_reset(self, ids: Array, arguments: dict[str, list[Any]]) -> None:
        with _explaining(self.crowd.task):
            self.crowd.checked_starts(ids, arguments)

    def reset(self, ids: Array, arguments: dict[str, list[Any]]) -> Any:
        return self._run(self.crowd.reset, ids, arguments)

    def step(self, ids: Array, actions: Any) -> Step:
        is_float = type(actions) is np.ndarray and actions.dtype.kind == "f"
        own = actions.astype(np.float64) if is_float or not self.crowd.plan.before_physics else trees.snapshot(actions)
        return self._run(self.crowd.step, ids, own)

    def _run(self, work: Callable[..., T], ids: Array, given: object) -> T:
        draws = self.crowd.global_draws
        try:
            if draws is None or not draws.are_in_doubt:
                return work(ids, given, self._member_scope)
            with noting_draws() as used:  # It tells threads apart, but takes too long to be the rule.
                result = work(ids, given, self._member_scope)
            if used[0] is not None:
                raise watch.drawn_from("the module random" if isinstance(used[0], tuple) else "np.random")
            return result
        except NotNative as error:
            raise explained(error, self.crowd.task)  # noqa: B904 (it is the same error)

    def reset_infos(self, ids: Array) -> dict[str, Any]:
        return self.crowd.reset_infos(ids, self._member_scope)

    def _member_scope(self) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        return _NO_SCOPE if self.crowd.plan.is_ours else self._as_each_member()

    @contextlib.contextmanager
    def _as_each_member(self) -> Iterator[Callable[[int], None]]:
        """A hook for one member has that member's global random state, and its errors name the member."""
        entered = 0
        with self.crowd.drawing_globally(), own_streams(self.seeds, self.streams) as enter_stream:

            def enter(index: int) -> None:
                nonlocal entered
                entered = index
                enter_stream(index)

            try:
                yield enter
            except Exception as error:
                if isinstance(error, NotNative) or "read-only" in str(error):
                    raise
                raise blame(self.first + entered, error) from None

    def member(self, index: int) -> Member:
        return Member(self.crowd.become(self.crowd.copy_of_task(), index), self.seeds[index], self.streams[index])

    def get_env(self, index: int) -> Any:
        return self.crowd.become(self.crowd.copy_of_task(standalone=True), index)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return self._one_by_one(lambda single: single.call(name, args, kwargs))

    def get_attr(self, name: str) -> list[Any]:
        found = self.crowd.attribute(name)
        return self._one_by_one(lambda single: single.get_attr(name), keep=False) if found is None else found

    def set_attr(self, name: str, values: list[Any]) -> None:
        with _explaining(self.crowd.task):
            if self.crowd.set_attribute(name, values):
                return
        self._one_by_one(lambda single: single.set_attr(name, [values[single.first - self.first]]))

    def _one_by_one(self, work: Callable[[SerialMembers], list[Any] | None], *, keep: bool = True) -> list[Any]:
        """Run `work` on each member as an ordinary env. With `keep`, take in all that it changed, or else nothing."""
        results: list[Any] = []

        def worked_on() -> Iterator[Member]:
            for index, env in enumerate(self.crowd.one_by_one()):
                member = Member(env, self.seeds[index], copy.deepcopy(self.streams[index]))
                single = SerialMembers.of(self.first + index, [member])
                results.extend(self.crowd.detached(work(single) or []))
                yield single.member(0)

        if not keep:
            for _ in worked_on():
                pass
            return results
        changed = self.of(self.first, worked_on(), len(self))
        changed.crowd.physics.reads = self.crowd.physics.reads
        changed.use_threads(self.crowd.physics.threads)
        vars(self).update(vars(changed))
        return results

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        return self.crowd.draw(index, options)

    def close(self) -> None:
        self.crowd.physics.stop()
        self.crowd.task.close()


@contextlib.contextmanager
def _explaining(task: object) -> Iterator[None]:
    try:
        yield
    except NotNative as error:
        raise explained(error, task)  # noqa: B904 (it is the same error)
