"""The members of a native batch as ordinary envs, one after the other."""

import copy
from collections.abc import Callable, Collection
from typing import NoReturn, TypeVar

from rlframe.checkpoint.copying import exact_copy
from rlframe.core.checks import Array
from rlframe.core.randomness import GLOBAL_GENERATORS
from rlframe.engine import sameness
from rlframe.engine.assembly import Member
from rlframe.engine.member_state import MemberState
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.physics.protocol import NotNative
from rlframe.physics.simulation import Simulation

T = TypeVar("T")


def copy_of(task: MujocoEnv, sim: Simulation | None = None, *, standalone: bool = False) -> MujocoEnv:
    """A copy of `task`, around `sim` if given. Unless `standalone`, it shares what the task does with its maker."""
    shared = () if standalone else (*sameness.shared_arguments(task), *GLOBAL_GENERATORS.values())
    kept: dict[int, object] = {id(value): value for value in shared}
    if sim is not None:
        kept |= {id(task._sim): sim, id(task._sim.model): sim.model, id(task._sim.data): sim.data}
    return exact_copy(task, kept)


def as_member(state: MemberState, index: int, env: MujocoEnv) -> Member:
    """Member `index` of `state`, in `env`, which is a copy of the task."""
    state.load(index, env)
    return Member(env, state.seeds[index], copy.deepcopy(state.global_streams[index]))


class _Hidden:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotNative(f"{name} is a member's own")


def changed_for_all(task: MujocoEnv, work: Callable[[MujocoEnv], object]) -> MujocoEnv | None:
    """A copy of `task` as `work` leaves it. None if `work` needs the model or anything that a member has of its own.

    It is run with all that hidden. What succeeds so would do the same in every member, and once is enough.
    """
    env, own = copy_of(task, task._sim), task._declared.per_member
    if any(hasattr(type(task), name) for name in own):  # The class's value would show through.
        return None
    kept, spaces = {name: vars(env).pop(name) for name in (*own, "rng")}, env._space_rng.bit_generator.state
    vars(env).update(_members=_Hidden(), rng=(rng := _Hidden()))
    try:
        work(env)
    except Exception:  # If it is a fault of its own, the members' turns raise it again.
        return None
    is_alike = env.rng is rng and env._sim is task._sim and env._space_rng.bit_generator.state == spaces
    if not (is_alike and vars(env).keys().isdisjoint(own)):
        return None
    vars(env).update(kept, _members=None)
    return env


class Turns:
    """Lends members copies of `task`. They take turns with one simulation, so no model is copied for each."""

    def __init__(self, task: MujocoEnv) -> None:
        self.task, self.model = task, sameness.shared_model(task)
        self._spare: Simulation | None = None  # Its model is as the task's.

    def visit(self, state: MemberState, ids: Array, work: Callable[[Member, int], object]) -> None:
        """Call `work(member, row)` for each of `ids`, and drop what it changes."""
        for row, index in enumerate(ids.tolist()):
            self._turn(state, index, work, row, row == len(ids) - 1)

    def change(
        self,
        state: MemberState,
        ids: Array,
        work: Callable[[Member, int], Member],
        derived: Collection[str],
        meshes: bool,
    ) -> tuple[MujocoEnv, MemberState]:
        """The task and the rows `ids` as `work` leaves them. Raises MembersDiffer if it sets the members apart.

        Meshes take long to compare, and an edit of them lasts. So unless `meshes`, only the first and last turns do.
        """
        task, model, changed = self.task, self.model, []
        for row, index in enumerate(ids.tolist()):
            member = self._turn(state, index, work, row, meshes or row in (0, len(ids) - 1))
            if difference := sameness.difference(task, model, member.env, assets=self._spare is None):
                if row or len(ids) < len(state):
                    raise difference
                task, model = member.env, sameness.shared_model(member.env)  # The others must change alike.
            changed.append(MemberState.of(*member, derived))
        return task, MemberState.joined(changed, len(ids))

    def _turn(self, state: MemberState, index: int, work: Callable[[Member, int], T], row: int, meshes: bool) -> T:
        spare, self._spare = self._spare, None
        env = copy_of(self.task, spare)
        sim, model, data = env._sim, env._sim.model, env._sim.data
        result = work(as_member(state, index, env), row)
        is_edited = self.model.changed(model, meshes=meshes)
        if not is_edited and env._sim is sim and sim.model is model and sim.data is data:
            self._spare = sim
        return result
