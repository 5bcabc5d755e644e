"""The forms that a policy may take, each turned into one function from observations to (actions, info)."""

from collections.abc import Callable

import numpy as np

from rlframe.core import annotated, trees
from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.env.protocols import Policy

Actor = Callable[[Tree], tuple[Tree, Info]]


def check_policy(policy: object) -> None:
    if not (callable(policy) or hasattr(policy, "get_action") or hasattr(policy, "get_actions")):
        raise TypeError(f"A policy is a function, or has get_action(observation) -> (action, info); got {policy!r}")


def reset_policy(policy: Policy) -> None:
    getattr(policy, "reset", lambda: None)()


def reset_rows(policy: Policy, dones: Array) -> None:
    """rllab's convention for policies with a state per member: `reset(dones)`."""
    if hasattr(policy, "reset") and "dones" in annotated.signature(policy.reset).parameters:
        policy.reset(dones=dones)


def single_actor(policy: Policy) -> Actor:
    """For one env: `get_action(observation)`, `get_actions` on one row, or a plain function."""
    if hasattr(policy, "get_action"):
        return lambda observation: _pair("get_action", policy.get_action(observation))
    if hasattr(policy, "get_actions"):
        return member_actor(policy)
    return lambda observation: (policy(observation), {})


def batch_actor(policy: Policy, n: int) -> Actor:
    """For `n` rows: `get_actions(observations)`, `get_action` row by row, or a plain function of all rows."""
    if hasattr(policy, "get_actions"):
        return lambda observations: _pair("get_actions", policy.get_actions(observations))
    if hasattr(policy, "get_action"):
        act = single_actor(policy)

        def row_by_row(observations: Tree) -> tuple[Tree, Info]:
            actions, infos = zip(*(act(trees.take(observations, row)) for row in range(n)), strict=True)
            return trees.stack(actions), trees.stack_infos(infos)

        return row_by_row
    return lambda observations: (policy(observations), {})


def member_actor(policy: Policy, action_shape: tuple[int, ...] | None = None) -> Actor:
    """For one member of a batch: `get_action`, or else a policy for many rows, which is given one."""
    if hasattr(policy, "get_action"):
        return single_actor(policy)
    act = batch_actor(policy, 1)

    def on_one_row(observation: Tree) -> tuple[Tree, Info]:
        actions, info = act(trees.stack([observation]))
        has_no_rows = action_shape is not None and np.shape(actions) == action_shape
        return actions if has_no_rows else trees.take(actions, 0), trees.take(info, 0)

    return on_one_row


def _pair(method: str, result: object) -> tuple[Tree, Info]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict | None)):
        raise TypeError(f"{method} must return (action, info dict), got {result!r}")
    return result[0], result[1] or {}
