"""The class behind `to_sb3`. It has a file to itself because Stable-Baselines3 is optional."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlframe.adapters import infos
from rlframe.adapters.vector import ADAPTERS_OWN, GymnasiumVectorAdapter
from rlframe.batch import chosen
from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.core.trees import Info, Tree
from rlframe.env.base import TRUNCATED, Env
from rlframe.serializable import Serializable, names

vec_env: Any = require("stable_baselines3.common.vec_env", "sb3")

Indices = int | Iterable[int] | None


class SB3Adapter(Serializable, vec_env.VecEnv):
    """A batch, which is in `env`, with the calls and results of Stable-Baselines3's `DummyVecEnv`."""

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self.env: Any = env
        self._vector = vector = GymnasiumVectorAdapter(env, render_mode)
        self._actions: Tree = None
        self._has_started = False
        vec_env.VecEnv.__init__(self, env.nenvs, vector.single_observation_space, vector.single_action_space)
        self.metadata["render_fps"] = vector.metadata["render_fps"]

    def reset(self) -> Tree:
        """Reset all members, with what `seed` and `set_options` have left for it, and return their observations."""
        options = self._options
        kinds = list(dict.fromkeys(frozenset(own) for own in options))
        if len(kinds) > 1 and not self._has_started:
            self._vector.reset()  # Members can be reset apart only in a batch that has started.
        for keys in kinds:
            mask = np.array([own.keys() == keys for own in options])
            keywords = {key: [own.get(key) for own in options] for key in keys}
            observations, info = self._vector.reset(seed=self._seeds, options={**keywords, "reset_mask": mask})
            for member, own in enumerate(infos.per_member(info, self.num_envs)):
                if mask[member]:
                    self.reset_infos[member] = own
        self._has_started = True
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Tree) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Tree, Array, Array, list[Info]]:
        observations, rewards, terminated, truncated, info = self._vector.step(self._actions)
        dones, last_observations, final = terminated | truncated, info.pop("final_obs", ()), info.pop("final_info", {})
        rows = infos.per_member(info, self.num_envs)
        if len(last_observations):
            last_infos = infos.per_member(final, self.num_envs)
            for member in dones.nonzero()[0].tolist():
                self.reset_infos[member] = rows[member]
                rows[member] = {**last_infos[member], "terminal_observation": last_observations[member]}
        for row, flag in zip(rows, truncated.tolist(), strict=True):
            row[TRUNCATED] = flag
        return observations, rewards.astype(np.float32), dones, rows

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        """The attribute's value in each of the members `indices`, or in all."""
        values = self._vector.get_attr(attr_name) if attr_name in ADAPTERS_OWN else self.env.get_attr(attr_name)
        return [values[member] for member in self._members(indices)]

    def set_attr(self, attr_name: str, value: object, indices: Indices = None) -> None:
        """Set the attribute to `value` in the members `indices`, or in all."""
        members = sorted(set(self._members(indices)))
        if len(members) == self.num_envs:
            self.env.set_attr(attr_name, [value] * self.num_envs)
        elif members:
            chosen.set_attr(self.env.unwrapped, members, attr_name, value)

    def env_method(self, method_name: str, *args: object, indices: Indices = None, **kwargs: object) -> list[Any]:
        """Call a method once in each of the members `indices`, or in all, and return the results."""
        asked = self._members(indices)
        members = sorted(set(asked))
        if method_name == "render":
            results = dict(enumerate(self._vector.call("render")))
        elif len(members) == self.num_envs:
            results = dict(enumerate(self.env.call(method_name, *args, **kwargs)))
        else:
            results = dict(
                zip(members, chosen.call(self.env.unwrapped, members, method_name, args, kwargs), strict=True)
            )
        return [results[member] for member in asked]

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """False for all: members are not Gymnasium's envs. In place of `Monitor`, use `VecMonitor`."""
        return [False] * len(self._members(indices))

    def get_images(self) -> Sequence[Array | None]:
        """A frame of each member."""
        if self.render_mode != "rgb_array":
            warnings.warn('There are no images without to_sb3(batch, render_mode="rgb_array").', stacklevel=2)
        return list(self._vector.call("render"))

    def close(self) -> None:
        self._vector.close()

    def _members(self, indices: Indices) -> list[int]:
        n = self.num_envs
        members = [indices] if isinstance(indices, int | np.integer) else list(range(n) if indices is None else indices)
        if not all(isinstance(member, int | np.integer) and -n <= member < n for member in members):
            raise IndexError(f"indices must be among those of the {n} members, got {indices!r}")
        return [int(member) % n for member in members]


names.publish("rlframe", [SB3Adapter])
