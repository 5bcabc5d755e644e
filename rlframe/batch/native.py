"""Members of a `batched` class, stepped by the engine on `mujoco.batch`."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from rlframe.batch import copies, routing, streams
from rlframe.batch.errors import blame
from rlframe.batch.members import Called, Keywords, Member, Members
from rlframe.batch.serial import SerialMembers
from rlframe.core import trees
from rlframe.core.aliases import AnyEnv
from rlframe.core.checks import FLOAT64, Array, optional_count
from rlframe.core.trees import Info, Tree
from rlframe.engine import assembly, audit, migration, sameness, turns
from rlframe.engine.batched import Engine
from rlframe.engine.member_state import MemberState, own_value, stacked
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env import clock
from rlframe.env.base import Step
from rlframe.physics.batched import Simulations
from rlframe.physics.protocol import NotNative
from rlframe.serializable.table import ATOMS

T = TypeVar("T")

STEPS_PER_AUDIT = 128  # Before that, steps 1, 2, 4, 8 and so on are audited.
STEPS_IN_DOUBT = 1024
ONLY = np.zeros(1, int)  # The `ids` of a group of one.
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


@contextlib.contextmanager
def _explaining(task: object) -> Iterator[None]:
    try:
        yield
    except NotNative as error:
        raise explained(error, task)  # noqa: B904 (it is the same error)


class NativeMembers(Members):
    """One env, the `task`, has all that the members share. `state` has the rest, with a row for each member."""

    state_version = 3
    migrate_state = staticmethod(migration.migrate)
    _transient = ("_engine", "_audit", "_steps", "_threads", "_turns", "_is_checked", "_in_doubt_until")
    _engine: Engine | None = None
    _audit: audit.Audit | None = None  # Built-in tasks have none.
    _steps = 0  # Since the audit was made.
    _is_checked = True  # Whether no hook has run since the last audit.
    _in_doubt_until = 0  # Up to this step all are audited, since a global stream has moved in one.
    _threads = 1
    _turns: turns.Turns | None = None

    objection: NotNative | None = None  # Why it is not quite exact, until the user has been told.

    task: MujocoEnv
    state: MemberState
    reads: list[str]  # The derived fields that the hooks are known to read.

    @classmethod
    def _around(cls, first: int, task: MujocoEnv, state: MemberState, reads: Iterable[str] = ()) -> Self:
        group = cls()  # The arguments of a constructor would be recorded, and saved long after they are replaced.
        group.first, group.task, group.state, group.reads = first, task, state, list(reads)
        return group

    @classmethod
    def of(cls, first: int, members: Iterable[Member], n: int) -> Self:
        """The group of `n` members, whose first env it keeps. Raises NotNative, and then has changed none."""
        return cls._assembled(first, assembly.assembled, members, n)

    @classmethod
    def of_new(cls, first: int, make: Callable[[], Iterable[Member]], n: int) -> Self:
        """As `of`, for members that nothing else holds. `make` may be called twice."""
        with contextlib.suppress(assembly.AssetsEdited):
            return cls._assembled(first, assembly.assembled_new, make(), n)
        return cls.of(first, make(), n)

    @classmethod
    def _assembled(cls, first: int, assemble: Callable[..., Any], members: Iterable[Member], n: int) -> Self:
        rest = iter(members)
        head = next(rest)
        with _explaining(head.env):
            return cls._around(first, *assemble(head, rest, n))

    def reseeded(self, rows: Sequence[int], seeds: Sequence[int], task: MujocoEnv) -> Self:
        """A group of copies of the members `rows` with new `seeds`, around `task`: this group's, or a copy of it."""
        state = self.state.take(np.array(rows))
        state.seed(range(len(rows)), seeds)
        return self._around(self.first, task, state, self.derived_fields())

    def __len__(self) -> int:
        return len(self.state)

    def __getstate__(self) -> dict[str, Any]:
        self.check_shared()
        return super().__getstate__() | {"state": self.state.compact(), "reads": self.derived_fields()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)
        self.state = MemberState.from_compact(vars(self)["state"])

    def step(self, ids: Array, actions: Tree) -> Step:
        engine = self._engine or self._started()
        is_float = type(actions) is np.ndarray and actions.dtype.kind == "f"
        actions = actions.astype(FLOAT64) if is_float or not engine.declared.before_physics else trees.snapshot(actions)
        try:
            return engine.run(engine.step, ids, actions) if self._audit is None else self._guarded_step(ids, actions)
        except NotNative as error:
            raise explained(error, self.task)  # noqa: B904 (it is the same error)

    def _guarded_step(self, ids: Array, actions: Tree) -> Step:
        """Step a user's class. An audit takes long, so it comes only now and then."""
        engine, steps = cast(Engine, self._engine), self._steps + 1
        self._steps, self._is_checked = steps, False
        if steps % STEPS_PER_AUDIT and steps & (steps - 1) and steps > self._in_doubt_until:
            before = routing.positions()
            result = engine.run(engine.step, ids, actions)
            if (after := routing.positions()) != before:
                streams.refuse_moves(before, after)
                self._in_doubt_until = steps + STEPS_IN_DOUBT
            return result
        with streams.refusing_draws():
            result = engine.run(engine.step, ids, actions)
        cast(audit.Audit, self._audit).check()
        return result

    def audit_every_step(self) -> None:
        """For a trial."""
        self._started()
        self._in_doubt_until = sys.maxsize

    def check_reset(self, ids: Array, keywords: Keywords) -> None:
        for row in range(len(ids)):
            self.task.check_reset(**{name: values[row] for name, values in keywords.items()})

    def reset(self, ids: Array, keywords: Keywords) -> Tree:
        engine = self._engine or self._started()
        self._is_checked = False
        if "init_state" in keywords:
            keywords = keywords | {"init_state": list(map(self.task.check_reset, keywords["init_state"]))}
        try:
            return engine.run(engine.reset, ids, keywords, self._member_scope)
        except NotNative as error:
            raise explained(error, self.task)  # noqa: B904 (it is the same error)

    def reset_infos(self, ids: Array) -> Info:
        engine = self._engine or self._started()
        with _explaining(self.task):
            return engine.run(engine.reset_infos, ids)

    def check_shared(self) -> None:
        """Raise NotNative if the hooks have changed anything that the members share."""
        if self._audit is not None and not self._is_checked:
            with _explaining(self.task):
                self._audit.check()
            self._is_checked = True

    def derived_fields(self) -> list[str]:
        """The names of those that the hooks have read so far."""
        return self.reads if self._engine is None else sorted(self._engine.physics.reads)

    def member(self, index: int) -> Member:
        self.check_shared()
        return turns.as_member(self.state, index, turns.copy_of(self.task))

    def get_env(self, index: int) -> AnyEnv:
        self.check_shared()
        return copies.with_streams(turns.as_member(self.state, index, turns.copy_of(self.task, standalone=True)))

    def why_incompatible(self, env: AnyEnv) -> str | None:
        return copies.why_incompatible(self.task, env)

    def put(self, ids: Array, member: Member) -> None:
        self.check_shared()
        state, env = self.state, member.env
        with _explaining(self.task):
            if difference := sameness.difference(self.task, self._taking_turns().model, env):
                [env] = copies.for_members(env, 1, [self.task], all_shared=True)
                difference = sameness.difference(self.task, self._taking_turns().model, env)
            if difference and len(ids) < len(self):
                raise difference
            if difference:
                sameness.check_batchable(env)
            rows = MemberState.of(env, member.seed, member.stream, self.derived_fields())
            if member.seed is None:  # It was never in a batch, so the members keep their global streams.
                state.unshare(ids[state.global_streams[ids].nonzero()])
                rows = rows.take(np.zeros(len(ids), int))
                rows.seeds, rows.global_streams = state.seeds[ids], state.global_streams[ids]
            if difference:
                self._replace_task(env, rows.take(np.arange(len(ids)) % len(rows)))
            else:
                self._put(ids, rows)

    def copy_members(self, sources: Array) -> None:
        self._physics()
        self._put(np.arange(len(self)), self.state.take(sources))

    def seed(self, ids: Array, seeds: list[int]) -> None:
        if type(self.task).seed is MujocoEnv.seed:
            self.state.seed(ids.tolist(), seeds)
        else:
            self._one_by_one(ids, lambda one, row: one.seed(ONLY, [seeds[row]]))

    def call(self, ids: Array, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> list[Called]:
        return self._one_by_one(ids, lambda one, _: one.call(ONLY, name, args, kwargs))

    def report_progress(self, env_steps: int) -> None:
        def report(env: MujocoEnv) -> None:
            with streams.refusing_draws():
                env.training_progress(env_steps)

        self.check_shared()
        if (task := turns.changed_for_all(self.task, report)) is None:
            super().report_progress(env_steps)
        elif sameness.difference(self.task, self._taking_turns().model, task, assets=False):
            with _explaining(self.task):
                sameness.check_batchable(task)
            self._replace_task(task, self.state)

    def get_attr(self, ids: Array, name: str) -> list[Any]:
        owner, _, field = name.partition(".")
        if name in self.state.attributes:
            return [own_value(self.task, self.state.attributes[name], index) for index in ids.tolist()]
        if owner == "data" and field in self.state.data and field not in ("time", "eq_active"):
            return list(self.state.data[field][ids])
        if name not in sameness.OWN_TO_EACH and _is_data(value := inspect.getattr_static(self.task, name, self)):
            return [trees.unshared(value) for _ in ids]
        return self._one_by_one(ids, lambda one, _: one.get_attr(ONLY, name), keep=False)

    def check_attr(self, ids: Array, name: str, is_one_for_all: bool, values: list[Any]) -> None:
        for value in values:
            copies.check_value(self.task, name, value, is_one_for_all)
        if "." in name and not name.startswith(("model.", "data.")):
            copies.check_owner(self.task, turns.copy_of(self.task), name, values, len(self))

    def set_attr(self, ids: Array, name: str, values: list[Any]) -> None:
        is_plain = name not in sameness.OWN_TO_EACH and _is_data(inspect.getattr_static(self.task, name, None))
        if name in self.state.attributes:
            with _explaining(self.task):
                self.state.set_attribute(name, ids, stacked(self.task, name, values))
        elif is_plain and "." not in name and len(ids) == len(self):
            if not all(sameness.same(value, values[0]) for value in values):
                raise explained(sameness.differing(name), self.task)
            self.check_shared()
            setattr(self.task, name, trees.unshared(values[0]))
            self._replace_task(self.task, self.state)
        else:
            self._one_by_one(ids, lambda one, row: one.set_attr(ONLY, name, [values[row]]), meshes="model" in name)

    def horizons(self) -> list[int | None]:
        if "horizon" in self.state.attributes:
            return [optional_count("horizon", own) for own in self.state.attributes["horizon"].tolist()]
        return [clock.step_limit(self.task)]

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        """The task draws the member, and so keeps one renderer for all."""
        self.state.show(index, self.task)
        return self.task.draw(**options)

    def global_streams(self, ids: Array) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        self.state.unshare(ids)
        return streams.own_streams(self.state.seeds, self.state.global_streams)

    def use_threads(self, threads: int) -> None:
        if threads != self._threads:
            self.check_shared()
            self._threads = threads
            self._replace_task(self.task, self.state)

    def close(self) -> None:
        self.stop()
        self._turns = None
        self.task.close()

    def stop(self) -> None:
        """End the threads. The next use starts new ones."""
        if self._engine is not None:
            self._engine.physics.stop()

    def _started(self) -> Engine:
        self._engine = Engine(self.task, self.state, self.reads, self._threads)
        self._audit, self._steps = audit.Audit(self.task) if audit.is_needed(self.task) else None, 0
        self._in_doubt_until = 0
        return self._engine

    def _physics(self) -> Simulations:
        physics = (self._engine or self._started()).physics
        if physics.batch is None:
            physics.start()
        return physics

    def _put(self, ids: Array, rows: MemberState) -> None:
        physics = self._physics()
        self.state.put(ids, rows)
        physics.update_constants(ids)

    def _replace_task(self, task: MujocoEnv, state: MemberState) -> None:
        """Go on with another task, or with the same after a change of what the members share."""
        self.reads = self.derived_fields()
        self.stop()
        self.task, self.state = task, state
        self._engine = self._audit = self._turns = None

    def _taking_turns(self) -> turns.Turns:
        self._turns = self._turns or turns.Turns(self.task)
        return self._turns

    def _member_scope(self) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        return _NO_SCOPE if self._audit is None else self._as_each_member()

    @contextlib.contextmanager
    def _as_each_member(self) -> Iterator[Callable[[int], None]]:
        """A hook for one member has that member's global random state, and its errors name the member."""
        entered = 0
        with streams.own_streams(self.state.seeds, self.state.global_streams) as enter_stream:

            def enter(index: int) -> None:
                nonlocal entered
                entered = index
                enter_stream(index)

            try:
                yield enter
            except NotNative:
                raise
            except Exception as error:
                raise blame(self.first + entered, error) from None

    def _one_by_one(
        self,
        ids: Array,
        work: Callable[[SerialMembers, int], list[T] | None],
        *,
        keep: bool = True,
        meshes: bool = False,
    ) -> list[T]:
        """Run `work(group of one, row)` on each of `ids` as an ordinary env. With `keep`, take in all that it changes.

        If that is refused, or raises for any member, nothing has changed. `meshes`: whether it may edit those.
        """
        results: list[T] = []

        def on_one(member: Member, row: int) -> Member:
            one = SerialMembers.of(self.first + int(ids[row]), [member], 1)
            results.extend(copies.of_results(work(one, row) or [], self.task))
            return one.member(0)

        self.check_shared()
        if not keep:
            self._taking_turns().visit(self.state, ids, on_one)
            return results
        with _explaining(self.task):
            task, rows = self._taking_turns().change(self.state, ids, on_one, self.derived_fields(), meshes)
            if task is self.task:
                self._put(ids, rows)
            else:
                sameness.check_batchable(task)
                self._replace_task(task, rows)
        return results


def _is_data(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return type(value) in ATOMS or isinstance(value, np.ndarray | np.generic)
