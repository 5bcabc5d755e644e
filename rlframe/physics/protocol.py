"""What the engine and a task's hooks ask of the physics, whether that is one simulation or many."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

from rlframe.core.aliases import Bools, Numbers
from rlframe.core.checks import Array

MAX_SANE = 1e6  # A position or velocity beyond this has diverged. MuJoCo itself lets far larger ones pass.

Controls: TypeAlias = Array | Callable[[], Array]
"""Those of a whole step, or what gives them anew before each of its substeps."""


class Physics(Protocol):
    """What hooks get as `data`: an `MjData`, or in a native batch its fields with a leading axis on each.

    These are the usual fields. All others of `MjData` that have a fixed size are there too, and so are the named
    elements, such as `data.body("torso").xpos`.

    Attributes:
        time: The seconds of simulated time since the reset.
        qpos: The joints' positions.
        qvel: The joints' velocities.
        ctrl: The actuators' controls.
        xfrc_applied: The force and then the torque that you apply to each body.
        xpos: The position of each body.
        xmat: The orientation of each body, as the nine numbers of a rotation matrix.
        site_xpos: The position of each site.
        subtree_com: The centre of mass of each body and all that hangs from it.
        subtree_linvel: The velocity of that centre of mass.
        cfrc_ext: The torque and then the force that act on each body from outside, contacts included.
        sensordata: The readings of the model's sensors.
    """

    time: Numbers
    qpos: Array
    qvel: Array
    ctrl: Array
    xfrc_applied: Array
    xpos: Array
    xmat: Array
    site_xpos: Array
    subtree_com: Array
    subtree_linvel: Array
    cfrc_ext: Array
    sensordata: Array

    def __getattr__(self, name: str) -> Any: ...


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a task asks of its physics."""

    has_dynamics: bool = True
    refreshes: bool = True  # False leaves the derived fields as `mj_step` does.
    varying: tuple[str, ...] = ()  # The model's fields in which members differ.
    constant_inputs: tuple[str, ...] = ()  # Those of them from which MuJoCo derives constants.
    keyframe: int | None = None
    has_substep_hook: bool = False


class Divergence(NamedTuple):
    """Which simulations have diverged in a step, and the state of all from before it."""

    mask: Bools
    qpos: Array
    qvel: Array


class NotNative(ValueError):
    """A native batch cannot run this class or model exactly. The message names the cause and the cure."""


class MembersDiffer(NotNative):
    """The members differ, or would, in something that a native batch keeps only once."""


def is_sane(qpos: Array, qvel: Array) -> bool:
    """False if one simulation's state is not finite, or far too large."""
    return math.hypot(*qpos.tolist(), *qvel.tolist()) < MAX_SANE
