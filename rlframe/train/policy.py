"""The policy that random search trains."""

from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.env.base import EnvSpec
from rlframe.serializable import Serializable
from rlframe.spaces import Box, Discrete


class LinearPolicy(Serializable):
    """A policy that multiplies the standardised, flattened observation by a matrix.

    For `Box` actions, the product is clipped to ±1 and scaled to the action's bounds, where those are finite. For
    `Discrete` actions, the action with the largest product is chosen.

    Args:
        spec: The env's spaces.
        weights: A matrix of shape (actions, observations). With one more leading axis, each member of a batch has its
            own.
        mean: What is subtracted from each number of the observation.
        std: What each number is then divided by. Infinity makes the policy ignore that number.
    """

    def __init__(self, spec: EnvSpec, weights: Array, mean: Array, std: Array) -> None:
        self.spec, self.weights, self.mean, self.std = spec, weights, mean, std
        space = spec.action_space
        if not (isinstance(space, Discrete) or (isinstance(space, Box) and space.dtype.kind == "f")):
            raise ValueError(f"A linear policy needs continuous or Discrete actions, got {space}")
        low, high = (np.ravel(bound).astype(float) for bound in space.bounds)
        bounded = np.isfinite(low) & np.isfinite(high)
        self.limit = np.where(bounded, 1.0, np.inf)
        low, high = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
        self.middle, self.half_range = (high + low) / 2, (high - low) / 2

    def for_members(self, members: slice) -> "LinearPolicy":
        """Give the policy of some members. Having this method tells `EnvBatcher.rollout` that rows are independent.

        Args:
            members: Which members of the batch.

        Returns:
            A policy with only those members' weights, or this one if all members share them.
        """
        return self if self.weights.ndim == 2 else LinearPolicy(self.spec, self.weights[members], self.mean, self.std)

    def get_actions(self, observations: Tree) -> tuple[Array, Info]:
        """Choose an action for each observation.

        Args:
            observations: Raw observations with a leading axis, as a batch returns them.

        Returns:
            The actions, with the same leading axis, and an empty dict as the info.
        """
        inputs = (self.spec.observation_space.flatten_n(observations) - self.mean) / self.std
        # Not `@`: BLAS rounds differently for different numbers of rows, and so for different numbers of workers.
        outputs = np.einsum("...ao,...o->...a", self.weights, inputs)
        space: Any = self.spec.action_space
        if isinstance(space, Discrete):
            return space.unflatten_n(outputs), {}
        actions = self.middle + self.half_range * np.maximum(np.minimum(outputs, self.limit), -self.limit)
        return actions.reshape(len(actions), *space.shape), {}
