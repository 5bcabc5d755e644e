"""Native batches as 1.0.0 and 1.1.0 saved them."""

from typing import Any

import numpy as np

from rlframe.core.randomness import make_rng
from rlframe.core.trees import Tree
from rlframe.engine.member_rng import first_counter


class NativePhysics:
    """The members' physics. It only holds the saved attributes."""


class Crowd:
    """1.1.0's env for the hooks, with the rest of the members' state. It only holds the saved attributes."""


def migrate(state: dict[str, Any], version: int) -> None:
    """Bring the saved attributes of a `NativeMembers` from `version` up to version 3."""
    seeds = state.pop("seeds")
    if version == 1:  # Its env held the `per_member` values of all members.
        task = state.pop("env")
        crowd = {"task": task, "physics": state.pop("physics"), "rngs": state.pop("rngs"), "samplers": seeds}
        crowd["counters"] = np.array([first_counter(make_rng(seed)) for seed in seeds], np.uint64)
        crowd["values"] = {name: vars(task)[name] for name in task.per_member}
        vars(task).update({name: values[0].copy() for name, values in crowd["values"].items()})
    else:
        crowd = vars(state.pop("crowd"))
    physics, n = vars(crowd["physics"]), len(seeds)
    rows: dict[str, Tree] = {
        "data": physics["rows"],
        "model": physics.get("fields", {}),
        "derived": {},
        "substeps": physics.get("substeps", np.zeros(n, int)),
        "before": physics.get("rows_before", {}),
        "captured": [physics.get("held", {}).get(index) for index in range(n)],
        "attributes": crowd["values"],
        "rngs": crowd["rngs"],
        "counters": crowd["counters"],
        "space_streams": crowd["samplers"],
        "seeds": seeds,
        "global_streams": state.pop("streams"),
        "shares_streams": np.zeros(n, bool),
    }
    state.update(task=crowd["task"], state=rows, reads=sorted(physics["reads"]))
