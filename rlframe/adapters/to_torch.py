"""Our envs with PyTorch's tensors in place of arrays."""

from typing import Any, NoReturn

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.core.trees import Tree
from rlframe.env import clock
from rlframe.env.base import Env
from rlframe.env.protocols import Batch
from rlframe.env.proxy import ProxyEnv


class ToTorch(ProxyEnv):
    """Gives an env the form that model-based code expects: tensors in, and `(observation, reward, done)` out.

    Observations are float32 tensors with a leading batch axis, whose length is 1 for one env. It needs the `torch`
    extra.

    Args:
        env: One env or a batch, bare or in wrappers. Put `ToTorch` outermost.

    Attributes:
        last_info: The `info` of the latest step.
    """

    _is_transparent = True

    def __init__(self, env: Env | Batch) -> None:
        require("torch", "torch")
        super().__init__(env)
        self.last_info: dict[str, Any] = {}

    def reset(self, *args: object, **kwargs: object) -> Tree:
        """Start an episode.

        Args:
            *args: Positional arguments for the `reset` of the env inside.
            **kwargs: Keyword arguments for it.

        Returns:
            The first observation, as a tensor with a leading batch axis.
        """
        return self._batched(self.wrapped_env.reset(*args, **kwargs))

    def step(self, action: Tree) -> tuple[Tree, Any, Any]:  # type: ignore[override]
        """Apply one action, and keep the step's info in `last_info`.

        Args:
            action: A tensor on any device, or an array. For one env, it may have a leading axis of length 1.

        Returns:
            `(observation, reward, done)`. The last two are a float and a bool for one env, and tensors for a batch.
        """
        action = trees.map_leaves(lambda x: x.detach().cpu().numpy() if hasattr(x, "detach") else x, action)
        shape = getattr(self.action_space, "shape", None)
        if self.nenvs is None and shape is not None and np.shape(action) == (1, *shape):
            action = action[0]
        observation, reward, done, self.last_info = self.wrapped_env.step(action)
        if self.nenvs is None:
            return self._batched(observation), float(reward), bool(done)
        return self._batched(observation), _tensor(reward), _tensor(done).bool()

    def get_current_obs(self) -> Tree:
        """Return the present observation, as a tensor with a leading batch axis."""
        return self._batched(self.wrapped_env.get_current_obs())

    def get_original_frame(self) -> Tree:
        """Return the `get_original_frame()` of the env inside, as a float32 tensor with a leading batch axis."""
        return self._batched(self.wrapped_env.get_original_frame())

    def sample_random_action(self) -> Tree:
        """Return a sample of `action_space` as a float32 tensor. For a batch, it has one row for each member."""
        if self.nenvs is None:
            return _tensor(self.action_space.sample())
        return _tensor(trees.stack([self.action_space.sample() for _ in range(self.nenvs)]))

    def get_env(self, index: int) -> "ToTorch":
        """Copy one member out of the batch inside.

        Args:
            index: The member's number.

        Returns:
            A standalone copy of that member, in a `ToTorch` of its own.
        """
        single = ToTorch(member := self.wrapped_env.get_env(index))
        clock.set_age(single, clock.age(member) or 0)
        return single

    def _state_with_env(self, env: Any, ids: Array) -> tuple[Any, dict[str, Any]]:
        return env.wrapped_env if isinstance(env, ToTorch) else env, {}

    def rollout(self, *args: object, **kwargs: object) -> NoReturn:
        """Refuse, because paths hold arrays and not tensors. Call `rollout` on the env inside.

        Args:
            *args: Ignored.
            **kwargs: Ignored.

        Raises:
            NotImplementedError: Always.
        """
        raise NotImplementedError("Paths hold arrays, not tensors: call rollout on the env inside ToTorch")

    def after_restart(self, mask: Array, observations: Tree) -> Tree:
        return _tensor(observations)

    def _batched(self, observation: Tree) -> Tree:
        return _tensor(trees.stack([observation]) if self.nenvs is None else observation)


def _tensor(tree: Tree) -> Tree:
    torch = require("torch", "torch")
    return trees.map_leaves(lambda leaf: torch.from_numpy(np.array(leaf, np.float32)), tree)
