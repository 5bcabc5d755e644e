"""The members of a native batch as ordinary envs, one after the other."""

import copy
from collections.abc import Callable, Collection
from typing import TypeVar

from rlframe.checkpoint.copying import exact_copy
from rlframe.core.checks import Array
from rlframe.core.randomness import GLOBAL_GENERATORS
from rlframe.engine import sameness
from rlframe.engine.assembly import Member
from rlframe.engine.member_state import MemberState
from rlframe.engine.mujoco_env import MujocoEnv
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
