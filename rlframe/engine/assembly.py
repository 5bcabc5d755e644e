"""From many envs to one of them and the state of all."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import mujoco

from rlframe.engine import sameness
from rlframe.engine.member_state import MemberState
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.physics import models, snapshots
from rlframe.physics.protocol import MembersDiffer


class Member(NamedTuple):
    """All of one member, in the form that any group can take in."""

    env: Any
    seed: Any  # None for an env that comes from outside, and has no global random state of its own.
    stream: Any  # Its global random state; None until first used.


class AssetsEdited(Exception):
    """A constructor may have edited the model's assets, so each member must be made with a model of its own."""


def assembled(first: Member, rest: Iterable[Member], n: int, *, meshes: bool = True) -> tuple[MujocoEnv, MemberState]:
    """The env of the `first` of `n` members, and the state of all. Raises NotNative unless they can be one batch."""
    sameness.check_batchable(task := first.env)
    model = sameness.shared_model(task)

    def rows() -> Iterator[MemberState]:
        yield MemberState.of(*first)
        for member in rest:
            if refusal := sameness.difference(task, model, member.env, meshes=meshes):
                raise refusal
            yield MemberState.of(*member)

    return task, MemberState.joined(rows(), n)


def assembled_new(first: Member, rest: Iterable[Member], n: int) -> tuple[MujocoEnv, MemberState]:
    """The same for members that are being constructed. If the model is large, the `rest` take turns with one."""

    def has_own_assets(model: mujoco.MjModel) -> bool:
        changed = models.pristine_snapshot(first.env._sim.source).changed(model)
        return not {"structure", *snapshots.fields_of(model).assets}.isdisjoint(changed)

    is_large = isinstance(first.env, MujocoEnv) and snapshots.fields_of(first.env._sim.model).assets
    if not is_large or has_own_assets(first.env._sim.model):
        return assembled(first, rest, n)
    with models.recycling() as spares:

        def taking_turns() -> Iterator[Member]:
            for member in rest:
                yield member
                spares[member.env._sim.source] = member.env._sim.model

        try:
            found = assembled(first, taking_turns(), n, meshes=False)
        except MembersDiffer:
            raise AssetsEdited from None
    if any(map(has_own_assets, spares.values())):
        raise AssetsEdited
    return found


def state_bytes(env: object) -> int:
    """The size of the physical state of `env`, if it is a MujocoEnv."""
    if not isinstance(env, MujocoEnv):
        return 0
    return 8 * mujoco.mj_stateSize(env._sim.model, int(mujoco.mjtState.mjSTATE_INTEGRATION))
