"""The class behind `to_sb3`. It has a file to itself because Stable-Baselines3 is optional."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlframe.adapters import infos
from rlframe.adapters.vector import ADAPTERS_OWN, GymnasiumVectorAdapter
from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.core.trees import Info, Tree
from rlframe.env.base import TRUNCATED, Env
from rlframe.serializable import Serializable, names

vec_env: Any = require("stable_baselines3.common.vec_env", "sb3")

Indices = int | Iterable[int] | None


class SB3Adapter(Serializable, vec_env.VecEnv):
    """A batch with the calls and results of Stable-Baselines3's `DummyVecEnv`. `to_sb3` makes it.

    Args:
        env: The batch, bare or in wrappers. The adapter keeps it in its attribute `env`.
        render_mode: None, `"rgb_array"`, or `"human"`, which shows one member.
    """

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self.env: Any = env
        self._vector = vector = GymnasiumVectorAdapter(env, render_mode)
        self._actions: Tree = None
        self._has_started = False
        vec_env.VecEnv.__init__(self, env.nenvs, vector.single_observation_space, vector.single_action_space)
        self.metadata["render_fps"] = vector.metadata["render_fps"]

    def reset(self) -> Tree:
        """Start a new episode in all members, with the seeds and keywords that `seed` and `set_options` have left.

        After `seed(s)`, member i gets `s + i`.

        Returns:
            The first observations. The members' infos are in `reset_infos`.
        """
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
        """Keep the actions for `step_wait`, which does the stepping.

        Args:
            actions: One row for each member.
        """
        self._actions = actions

    def step_wait(self) -> tuple[Tree, Array, Array, list[Info]]:
        """Apply the actions that `step_async` was given. A member whose episode ends restarts at once.

        Returns:
            `(observations, rewards, dones, infos)`, with a dict in `infos` for each member. Each has
            `"TimeLimit.truncated"`, and that of a member that has restarted also `"terminal_observation"`. The new
            episode's info is in `reset_infos`.
        """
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
        """Read an attribute of some members.

        Args:
            attr_name: The attribute's name.
            indices: The number of one member, or those of several. None means all.

        Returns:
            A list with the value of each of those members.
        """
        values = self._vector.get_attr(attr_name) if attr_name in ADAPTERS_OWN else self.env.get_attr(attr_name)
        return [values[member] for member in self._members(indices)]

    def set_attr(self, attr_name: str, value: object, indices: Indices = None) -> None:
        """Set an attribute of some members. Those of a native batch can differ only in `per_member` attributes.

        Args:
            attr_name: The attribute's name.
            value: The value that each of those members gets.
            indices: The number of one member, or those of several. None means all.
        """
        members = sorted(set(self._members(indices)))
        if len(members) == self.num_envs:
            self.env.set_attr(attr_name, [value] * self.num_envs)
        elif members:
            self.env.set_attr(attr_name, [value] * len(members), members)

    def env_method(self, method_name: str, *args: object, indices: Indices = None, **kwargs: object) -> list[Any]:
        """Call a method once in each of some members.

        Args:
            method_name: The method's name.
            *args: Positional arguments for the method.
            indices: The number of one member, or those of several. None means all.
            **kwargs: Keyword arguments for the method.

        Returns:
            A list with the result of each of those members.
        """
        asked = self._members(indices)
        members = sorted(set(asked))
        if method_name == "render":
            results = dict(enumerate(self._vector.call("render")))
        elif len(members) == self.num_envs:
            results = dict(enumerate(self.env.call(method_name, *args, **kwargs)))
        else:
            results = dict(zip(members, self.env.call_members(members, method_name, *args, **kwargs), strict=True))
        return [results[member] for member in asked]

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """Say that no member is in a wrapper of Gymnasium's. In place of `Monitor`, use `VecMonitor`.

        Args:
            wrapper_class: The wrapper that is asked about.
            indices: The number of one member, or those of several. None means all.

        Returns:
            A list with False for each of those members.
        """
        return [False] * len(self._members(indices))

    def get_images(self) -> Sequence[Array | None]:
        """Return a list with an image of each member. Unless `render_mode` is `"rgb_array"`, warn and give Nones."""
        if self.render_mode != "rgb_array":
            warnings.warn('There are no images without to_sb3(batch, render_mode="rgb_array").', stacklevel=2)
        return list(self._vector.call("render"))

    def close(self) -> None:
        """Close the batch, and end any workers."""
        self._vector.close()

    def _members(self, indices: Indices) -> list[int]:
        n = self.num_envs
        members = [indices] if isinstance(indices, int | np.integer) else list(range(n) if indices is None else indices)
        if not all(isinstance(member, int | np.integer) and -n <= member < n for member in members):
            raise IndexError(f"indices must be among those of the {n} members, got {indices!r}")
        return [int(member) % n for member in members]


names.publish("rlframe", [SB3Adapter])
