from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.env.proxy import ProxyEnv


class ToTorch(ProxyEnv):
    """The form that model-based code expects: tensors in, and `(observation, reward, done)` out.

    Observations are float32 tensors with a leading batch axis, of 1 for one env. The reward and `done` are a float
    and a bool for one env, and tensors for a batch. The last step's info is in `last_info`.
    """

    def __init__(self, env: Any) -> None:
        require("torch", "torch")
        super().__init__(env)
        self.last_info: dict[str, Any] = {}

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self._batched(self.wrapped_env.reset(*args, **kwargs))

    def step(self, action: Any) -> Any:
        action = trees.map_leaves(lambda x: x.detach().cpu().numpy() if hasattr(x, "detach") else x, action)
        shape = getattr(self.action_space, "shape", None)
        if self.nenvs is None and shape is not None and np.shape(action) == (1, *shape):
            action = action[0]
        observation, reward, done, self.last_info = self.wrapped_env.step(action)
        if self.nenvs is None:
            return self._batched(observation), float(reward), bool(done)
        return self._batched(observation), _tensor(reward), _tensor(done).bool()

    def get_current_obs(self) -> Any:
        return self._batched(self.wrapped_env.get_current_obs())

    def get_original_frame(self) -> Any:
        return self._batched(self.wrapped_env.get_original_frame())

    def sample_random_action(self) -> Any:
        """One action, or on a batch one per member."""
        if self.nenvs is None:
            return _tensor(self.action_space.sample())
        return _tensor(trees.stack([self.action_space.sample() for _ in range(self.nenvs)]))

    def get_env(self, index: int) -> Any:
        return ToTorch(self.wrapped_env.get_env(index))

    def rollout(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("Paths hold arrays, not tensors: call rollout on the env inside ToTorch")

    def after_restart(self, mask: Array, observations: Any) -> Any:
        return _tensor(observations)

    def _batched(self, observation: Any) -> Any:
        return _tensor(trees.stack([observation]) if self.nenvs is None else observation)


def _tensor(tree: Any) -> Any:
    torch = require("torch", "torch")
    return trees.map_leaves(lambda leaf: torch.from_numpy(np.array(leaf, np.float32)), tree)
