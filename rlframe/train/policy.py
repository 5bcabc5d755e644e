from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.env.base import EnvSpec
from rlframe.serializable import Serializable
from rlframe.spaces import Box, Discrete


class LinearPolicy(Serializable):
    """`weights` times the standardised observation, with ±1 scaled to the action's bounds, or the largest chosen.

    `weights` is (actions, observations), or has a leading axis to give each member of a batch its own.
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
        """The policy of some members. Defining this tells `EnvBatcher.rollout` that rows are independent."""
        return self if self.weights.ndim == 2 else LinearPolicy(self.spec, self.weights[members], self.mean, self.std)

    def get_actions(self, observations: Any) -> tuple[Array, dict[str, Any]]:
        inputs = (self.spec.observation_space.flatten_n(observations) - self.mean) / self.std
        # Not `@`: BLAS rounds differently for different numbers of rows, and so for different numbers of workers.
        outputs = np.einsum("...ao,...o->...a", self.weights, inputs)
        space: Any = self.spec.action_space
        if isinstance(space, Discrete):
            return space.unflatten_n(outputs), {}
        actions = self.middle + self.half_range * np.maximum(np.minimum(outputs, self.limit), -self.limit)
        return actions.reshape(len(actions), *space.shape), {}
