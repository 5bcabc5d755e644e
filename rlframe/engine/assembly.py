"""Other ways to come by a `Crowd` than `Crowd.of`."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from rlframe.engine.crowd import Crowd, MembersDiffer
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.physics import layout, mjcf, models
from rlframe.physics.native import NativePhysics


class AssetsEdited(Exception):
    """A constructor may have edited the model's assets, so each member must be made with a model of its own."""


def of_new(envs: Iterable[MujocoEnv], n: int) -> Crowd:
    """`Crowd.of`, for envs that are being constructed. If the model is large, all but the first take turns with one."""
    rest = iter(envs)
    first = next(rest)
    if not (isinstance(first, MujocoEnv) and layout.has_assets(first._sim.model)):
        return Crowd.of(itertools.chain([first], rest), n)
    original = models.pristine(first._sim.source)
    assets = layout.ModelSnapshot(original, layout.all_but_assets(original))
    if assets.changed_field(first._sim.model, assets=True):
        return Crowd.of(itertools.chain([first], rest), n)
    with mjcf.reading_once(), layout.recycling() as spares:

        def taking_turns() -> Iterator[MujocoEnv]:
            yield first
            for env in rest:
                yield env
                spares[id(models.pristine(env._sim.source))] = env._sim.model

        try:
            crowd = Crowd.of(taking_turns(), n, compare_meshes=False)
        except MembersDiffer:
            raise AssetsEdited from None
    if any(assets.changed_field(model, assets=True) for model in spares.values()):
        raise AssetsEdited
    return crowd


def from_first_release(env: Any, physics: NativePhysics, rngs: list[Any], seeds: list[int]) -> Crowd:
    """The crowd of a native group that 1.0.0 saved. Its env holds the `per_member` values of all members."""
    crowd = Crowd(env, len(seeds))
    crowd.seed(seeds)
    crowd.physics, crowd.rngs = physics, rngs
    crowd.values = {name: vars(env)[name] for name in env.per_member}
    vars(env).update({name: rows[0].copy() for name, rows in crowd.values.items()})
    return crowd
