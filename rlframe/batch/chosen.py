"""Work on some members of a batch, which leaves the others as they are."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rlframe.batch import placement
from rlframe.batch.backends import LocalBackend
from rlframe.batch.members import Members
from rlframe.batch.native import NativeMembers
from rlframe.batch.serial import SerialMembers
from rlframe.core.checks import Array
from rlframe.core.randomness import make_rng
from rlframe.core.trees import Info
from rlframe.engine.member_rng import first_counter
from rlframe.engine.mujoco_env import MujocoEnv

if TYPE_CHECKING:
    from rlframe.batch.batcher import EnvBatcher

Work = Callable[[SerialMembers], list[Any] | None]
"""What to do with a group of one member, whose number is the group's `first`."""


def seed(batch: "EnvBatcher", seeds: Mapping[int, int]) -> None:
    """Give the members that are keys of `seeds` those seeds."""
    group = batch._local
    if isinstance(group, NativeMembers) and type(group.crowd.task).seed is MujocoEnv.seed:
        crowd = group.crowd
        for index, own in seeds.items():
            crowd.rngs[index], crowd.samplers[index] = make_rng(own), own
            crowd.counters[index] = first_counter(crowd.rngs[index])
            group.seeds[index], group.streams[index] = own, None
    else:
        _run(batch, list(seeds), lambda single: single.seed([seeds[single.first]]))


def call(
    batch: "EnvBatcher", members: Sequence[int], name: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> list[Any]:
    """The results of the method `name` of the `members`, which are distinct and in order."""
    return _run(batch, members, lambda single: single.call(name, args, kwargs))


def set_attr(batch: "EnvBatcher", members: Sequence[int], name: str, value: object) -> None:
    """Set the attribute `name` of the `members` to `value`."""
    _run(batch, members, lambda single: single.set_attr(name, [value]))


def latest_infos(batch: "EnvBatcher", stepped: Array) -> dict[int, Info]:
    """The own `info` of each member in the mask `stepped` from the latest step. Native members have none apart."""
    ids = stepped.nonzero()[0]
    spans = np.split(ids, ids.searchsorted(batch._backend.bounds[1:-1]))
    found: dict[int, Info] = {}
    for span, infos in zip(filter(len, spans), batch._run_on_rows("latest_infos", ids, lambda *_: ()), strict=True):
        if infos is not None:
            found.update(zip(span.tolist(), infos, strict=True))
    return found


def _run(batch: "EnvBatcher", members: Sequence[int], work: Work) -> list[Any]:
    """Members that live in workers are brought here for it, and then go to new workers."""
    backend = batch._running()
    groups, wanted = backend.groups(), set(members)
    results = [result for group in groups for result in _run_in(group, wanted, work)]
    if not isinstance(backend, LocalBackend):
        batch._use(*placement.move(groups, batch.backend, batch._workers, batch.backend))
        backend.release()
    return results


def _run_in(group: Members, wanted: set[int], work: Work) -> list[Any]:
    if isinstance(group, NativeMembers):
        return group._one_by_one(lambda single: work(single) if single.first in wanted else None)
    results: list[Any] = []
    for index in range(len(group)):
        if group.first + index in wanted:
            single = SerialMembers.of(group.first + index, [group.member(index)])
            results += work(single) or []
            _, group.seeds[index], group.streams[index] = single.member(0)
    return results
