"""Actions that take effect some steps late."""

from typing import Any, ClassVar

import numpy as np

from rlframe.core import trees
from rlframe.core.aliases import Action, Observation
from rlframe.core.checks import Array, count
from rlframe.env.base import Env
from rlframe.spaces import Box, Dict, Discrete, Product, Space
from rlframe.wrappers.wrapper import Wrapper


class ActionDelay(Wrapper):
    """Gives the env each action some steps late, and zeros at the start of each episode.

    Where actions are whole numbers and 0 is not among them, the nearest one takes its place. A bad action is refused at
    once, and not when it is due.

    Args:
        env: The env or batch to wrap.
        steps: How many steps late each action is applied. 0 means no delay.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_waiting",)

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env)
        self._delay = count("steps", steps, minimum=0)
        self._idle = _idle_action(env.action_space)
        self.episode_started(None)

    def episode_started(self, observation: Observation) -> None:
        shape = (*self.leading_shape, self._delay)
        self._waiting = trees.map_leaves(lambda idle: np.full(shape + idle.shape, idle), self._idle)

    def inner_action(self, action: Action) -> Action:
        if not self._delay:
            return action
        members: Any = (slice(None),) * len(self.leading_shape)

        def oldest(waiting: Array) -> Any:
            due = waiting[*members, 0]
            return due.item() if isinstance(due, np.integer) else due

        def moved_up(waiting: Array, new: Any) -> Array:
            new = np.asarray(new)[*members, None]
            return np.concatenate([waiting[*members, 1:], new], len(members), dtype=waiting.dtype)

        waiting = self._waiting
        self._waiting = trees.map_leaves(moved_up, waiting, self._checked(action))
        return trees.map_leaves(oldest, waiting)

    def _checked(self, action: Any) -> Any:
        """A bad action is refused now, and not when it is due. Finished members may be given anything."""
        space, n = self.action_space, self._n
        if n is None:
            return space.checked("action", action)
        if isinstance(action, list) and isinstance(space, Dict | Product):
            action = trees.stack(action)
        try:
            return space.checked("actions", action, (n,))
        except ValueError:
            ids = (~self.dones).nonzero()[0]
            action = trees.map_leaves(np.asarray, action)
            trees.map_leaves(lambda leaf: _require_rows(leaf, n), action)
            return trees.spread(space.checked("actions", trees.take(action, ids), ids.shape), ids, n)


def _require_rows(actions: Array, n: int) -> None:
    if actions.shape[:1] != (n,):
        raise ValueError(f"actions must have a leading axis of {n}, got shape {actions.shape}") from None


def _idle_action(space: Space) -> Any:
    if isinstance(space, Discrete):
        return np.array(min(max(0, space.start), space.start + space.n - 1), np.int64)
    if isinstance(space, Box):
        zeros = np.zeros(space.shape)
        return zeros if space.dtype.kind == "f" else np.asarray(zeros.clip(space.low, space.high), space.dtype)
    if isinstance(space, Dict):
        return {name: _idle_action(part) for name, part in space.spaces.items()}
    if isinstance(space, Product):
        return tuple(map(_idle_action, space.components))
    raise TypeError(f"ActionDelay needs Box, Discrete, Dict or Product actions, got {space}")
