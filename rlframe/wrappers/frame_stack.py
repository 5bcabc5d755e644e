"""The latest observations, as one."""

from typing import ClassVar

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array, count
from rlframe.core.trees import Tree
from rlframe.env.base import Env
from rlframe.spaces.stacked import stacked
from rlframe.wrappers.wrapper import Info, Wrapper


class FrameStack(Wrapper):
    """Observes the last `n` observations of `env` along a new first axis of each member, oldest first.

    A reset fills the stack with the first one. Each part of a dict or tuple is stacked by itself. A replay buffer
    stores each frame once.

    Args:
        env: One env, or a batch.
        n: How many observations a stack has.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_frames",)
    _needs_copies = False

    def __init__(self, env: Env, n: int) -> None:
        super().__init__(env)
        self._depth = count("n", n)  # `n` is the number of members of a batch inside.
        self._frames: Tree = None
        self.observation_space = stacked(env.observation_space, self._depth)

    def episode_started(self, observation: Tree) -> None:
        axis = len(self.leading_shape)
        self._frames = trees.map_leaves(lambda leaf: np.expand_dims(leaf, axis).repeat(self._depth, axis), observation)

    def episode_stepped(self, action: Tree, observation: Tree, reward: Tree, done: Tree, info: Info) -> Tree:
        self._frames = self._joined(slice(1, None), observation)
        return reward

    def outer_observation(self, observation: Tree) -> Tree:
        return self._joined(slice(-1), observation)

    def _awaits_reset(self) -> bool:
        return self._frames is None

    def _joined(self, kept: slice, newest: Tree) -> Tree:
        """The frames `kept`, and then `newest`."""
        if self._frames is None:
            raise RuntimeError(f"Call reset() on the {type(self).__name__} first: it has no frames yet")
        members = (slice(None),) * len(self.leading_shape)

        def join(frames: Array, frame: Tree) -> Array:
            return np.concatenate([frames[*members, kept], np.asarray(frame)[*members, None]], len(members))

        return trees.map_leaves(join, self._frames, newest)
