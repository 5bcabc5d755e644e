"""Trying a native group on copies of a few members, side by side with the same members as ordinary envs."""

import copy
from typing import Any

import mujoco
import numpy as np

from rlframe.batch.members import Member, Members
from rlframe.batch.native import ONLY, NativeMembers, explained
from rlframe.batch.serial import SerialMembers
from rlframe.core import trees
from rlframe.core.checks import Array, warn
from rlframe.core.randomness import global_state_kept
from rlframe.engine import audit, turns
from rlframe.engine.batched import AXIS_ADVICE, READ_ONLY_ADVICE
from rlframe.physics.protocol import NotNative

SIZE = 5  # Unlike the 3 or 4 numbers of a position or an orientation, so that a wrong axis does not fit by chance.
ROUNDING = 1e-9
CAST_ADVICE = "If a per_member attribute is to hold fractions, have the constructor set it to 0.0 and not 0"

Operation = tuple[Array, Any]  # The members that take part, and all members' actions, or None for a reset.
Outcome = dict[str, Any]  # By the hook that gives it.


class RoundsDifferently(NotNative):
    """The hooks are right for a batch, but give other last digits there."""


def try_out(group: NativeMembers, size: int = SIZE, rounds: int = 1, *, always: bool = False) -> None:
    """Raise NotNative unless `size` members give the same natively as alone. rlframe's own tasks need `always`."""
    if not (always or audit.is_needed(group.task)):
        return
    picks, env = [index % len(group) for index in range(size)], turns.copy_of(group.task)
    native, alone = (group.reseeded(picks, range(size), env) for _ in range(2))
    native.audit_every_step()
    with global_state_kept(), np.errstate(all="ignore"):
        script, found, failure = _script(env, size, rounds), [], None
        try:
            found = [_perform(native, ids, actions and trees.take(actions[0], ids)) for ids, actions in script]
        except NotNative:
            raise
        except Exception as error:
            native.check_shared()  # An attribute that is not listed is the likelier cause.
            failure = error
        finally:
            group.reads = native.derived_fields()
            native.stop()
        expected = _alone(alone, env, script)
    if isinstance(expected, Exception):
        if failure is None:
            warn(
                f"{type(env).__name__} runs natively but not as one env, where {_headline(expected)}. So its results "
                "are unchecked, and get_env and the other backends will fail. Write hooks that also take one member."
            )
        return  # Otherwise it fails on any backend, and does so again where its error is of use.
    if failure is not None:
        raise explained(NotNative(_cause_and_cure(failure)), env) from failure
    for (ids, _), natively, each in zip(script, found, expected, strict=True):
        for row, index in enumerate(ids.tolist()):
            _compare(env, trees.take(natively, row), each[index])


def _cause_and_cure(error: Exception) -> str:
    """For an `error` that only a batch raises."""
    if callable(getattr(mujoco, call := _headline(error).partition("(")[0], None)):
        return f"a hook calls mujoco.{call}, which takes one simulation. Read a field or a sensor instead"
    likely = [
        advice for kind, advice in ((TypeError, CAST_ADVICE), (ValueError, READ_ONLY_ADVICE)) if isinstance(error, kind)
    ]
    return ". ".join([f"a batch raised {type(error).__name__}: {_headline(error)}", *likely, AXIS_ADVICE])


def _headline(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _script(env: Any, size: int, rounds: int) -> list[Operation]:
    """Steps of all members and of some, as when the others have finished, and a restart of some."""
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    everyone = np.arange(size)

    def actions() -> list[Any]:
        return [trees.stack([space.sample() for _ in range(size)])]

    script: list[Operation] = [(everyone, None)]
    for _ in range(rounds):
        script += [(everyone, actions()), (everyone[1::2], actions()), (everyone[::3], None), (everyone, actions())]
    return script


def _alone(sample: NativeMembers, env: Any, script: list[Operation]) -> list[dict[int, Outcome]] | Exception:
    """For each operation, what each member that takes part gives as an ordinary env. Or else what one raises."""
    outcomes: list[dict[int, Outcome]] = [{} for _ in script]
    try:
        for index, seed in enumerate(sample.state.seeds):
            sample.state.load(index, env)
            single = SerialMembers.of(0, [Member(env, seed, None)], 1)
            for (ids, actions), found in zip(script, outcomes, strict=True):
                if index in ids:
                    found[index] = trees.take(_perform(single, ONLY, actions and trees.take(actions[0], [index])), 0)
    except Exception as error:
        return error
    return outcomes


def _perform(group: Members, ids: Array, actions: Any) -> Outcome:
    if actions is None:
        return {"observe": group.reset(ids, {})}
    observations, rewards, dones, info = group.step(ids, actions)
    info.pop("diverged", None)
    return {"is_done": dones, "reward_terms": rewards, "observe": observations, "diagnostics": info}


def _compare(env: object, natively: Outcome, alone: Outcome) -> None:
    for hook in natively:
        ours, theirs = _leaves(natively[hook]), _leaves(alone[hook])
        pairs = list(zip(ours, theirs, strict=False))
        if len(ours) != len(theirs) or not all(
            np.shape(a) == np.shape(b) and np.allclose(a, b, ROUNDING, ROUNDING, equal_nan=True) for a, b in pairs
        ):
            cause = f"{hook} gives other results on a batch than member by member. {AXIS_ADVICE}"
            raise explained(NotNative(cause), env)
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
            raise RoundsDifferently(
                f"{type(env).__name__}.{hook} gives other last digits on the native backend than member by member. "
                "Matrix products round by the number of rows: write them with np.einsum, or as (a * b).sum(-1)."
            )


def _leaves(tree: object) -> list[Any]:
    found: list[Any] = []
    trees.map_leaves(found.append, tree)
    return found
