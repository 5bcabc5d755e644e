"""What the normalising wrappers share: when statistics are updated and applied, frozen and copied."""

import copy
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from rlframe.core import trees
from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import Array, all_finite
from rlframe.env import rows
from rlframe.env.base import Env
from rlframe.env.proxy import ProxyEnv, RawObservations, layers
from rlframe.spaces import Box, Dict, Product, Space
from rlframe.spaces.stacked import one_hot_width, within
from rlframe.wrappers import parts
from rlframe.wrappers.parts import Key
from rlframe.wrappers.skill import warn_if_skill_is_inside
from rlframe.wrappers.stats import RunningMeanVar
from rlframe.wrappers.wrapper import Info, Wrapper


class Normalizer(Wrapper):
    """Subclasses hold the statistics that `STATISTICS` names, and define how those are updated and applied.

    A `Box` has one set of statistics. A `Dict` or a `Product` has a dict of them, with an entry for each of `_parts`.
    """

    STATISTICS: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold the statistics. `copy_stats_from` and `Serializable.clone` copy these."""

    _checks_overrides = _reads_reached = False
    _bookkeeping = ("_latest", "_nested_space", "_parts")
    _nested_space: Dict | Product | None = None  # The space inside, if it is normalised part by part.
    _parts: Mapping[Key, Box] = MappingProxyType({})  # The parts of it that are normalised.

    def __init__(self, env: Env, *, observations: bool, rewards: bool) -> None:
        super().__init__(env)
        self.is_training = True
        self._normalize_obs, self._normalize_reward = bool(observations), bool(rewards)
        self._latest: RawObservations | None = None
        space = env.observation_space
        if observations and not isinstance(space, Box):
            if not (boxes := parts.float_boxes(space)):
                raise TypeError(
                    f"{type(self).__name__} can normalise only Box observations, or a Dict or Product that has a Box "
                    f"of floats, got {space}"
                )
            self._nested_space, self._parts = space, boxes
        self._obs_shape = space.shape if isinstance(space, Box) else (space.flat_dim,)
        self._one_hot_dims = one_hot_width(space)
        self._obs_dtype = _normalized_dtype(space)
        if observations:
            warn_if_skill_is_inside(self)

    def _new_obs_stats(self, make: Callable[[tuple[int, ...]], object]) -> Any:
        """What `make` gives for the observations' shape, or a dict of what it gives for each part's."""
        return {key: make(box.shape) for key, box in self._parts.items()} or make(self._obs_shape)

    def _update_obs_stats(self, rows: Array) -> None:
        raise NotImplementedError

    def _standardize(self, observations: Array) -> Array:
        """A new float64 array."""
        raise NotImplementedError

    def _update_part_stats(self, rows: dict[Key, Array]) -> None:
        """Update the statistics of all parts, or raise and update none."""
        raise NotImplementedError

    def _standardize_part(self, key: Key, values: Array) -> Array:
        """A new float64 array."""
        raise NotImplementedError

    def _scale_rewards(self, rewards: Any, dones: Any, active: Array | None) -> Any:
        """Update the reward statistics if training, and apply them. `active` is None when all rows count."""
        raise NotImplementedError

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        info.setdefault("raw_reward", reward)
        if self._normalize_reward and not all_finite(reward):
            raise ValueError(f"{type(self).__name__} got a reward that is not finite: {reward}")
        return self._scale_rewards(reward, done, self._active)

    def update_statistics(self, observations: Observation) -> None:
        if self._nested_space is None:
            values = np.asarray(observations, np.float64)
            if values.shape[1:] != self._obs_shape or not all_finite(values):
                self._refuse("observation", values, self._obs_shape)
            if self.is_training:
                self._update_obs_stats(values)
            return
        given = parts.split(self._nested_space, observations)
        floats = {key: np.asarray(given[key], np.float64) for key in self._parts}
        for key, box in self._parts.items():
            if floats[key].shape[1:] != box.shape or not all_finite(floats[key]):
                self._refuse(f"observation[{key!r}]", floats[key], box.shape)
        if self.is_training:
            self._update_part_stats(floats)

    def _refuse(self, name: str, values: Array, shape: tuple[int, ...]) -> NoReturn:
        if values.shape[1:] != shape:
            raise ValueError(f"The env's {name} has shape {values.shape[1:]}, but its space has {shape}")
        raise ValueError(f"{type(self).__name__} got an {name} that is not finite: {values}")

    def outer_observation(self, observation: Observation) -> Observation:
        return self._apply_latest(observation) if self._normalize_obs else observation

    def _apply_latest(self, observation: Observation) -> Observation:
        if self._nested_space is not None:
            return self._apply_to_parts(self._nested_space, observation)
        return self._apply(np.asarray(observation, np.float64))

    def _changes_observations(self) -> bool:
        return self._normalize_obs or type(self).outer_observation is not Normalizer.outer_observation

    def _state_with_env(self, env: Any, ids: Array) -> tuple[Any, dict[str, Any]]:
        inside, state = super()._state_with_env(env, ids)
        return inside, state | {"_latest": None}

    def _state_from_sources(self, sources: Array) -> dict[str, Any]:
        return super()._state_from_sources(sources) | {"_latest": None}

    def _receive(self, observations: Any, final: Any, active: Array | None) -> None:
        if self._normalize_obs:
            Wrapper._receive(self, observations, final, active)
            vars(self)["_latest"] = observations, final

    def _receive_restart(self, observations: Any, mask: Array) -> None:
        latest = self._latest
        self._receive(observations, None, mask)
        if latest is not None:  # The other members' rows still hold, and these members' are now final.
            ids, (before, final) = mask.nonzero()[0], latest
            final = None if final is None else rows.replaced(final, ids, rows.taken(before, ids))
            self._latest = rows.replaced(before, ids, rows.taken(observations, ids)), final

    def _apply(self, observations: Array) -> Array:
        result = self._standardize(observations)
        if self._one_hot_dims:
            result[..., -self._one_hot_dims :] = observations[..., -self._one_hot_dims :]
        return np.asarray(result, self._obs_dtype)

    def _apply_to_parts(self, space: Space, x: Observation) -> Observation:
        shown = parts.split(space, x)
        for key, part in shown.items():
            if (box := self._parts.get(key)) is None:
                shown[key] = trees.snapshot(part)
                continue
            values = _with_trailing_shape(f"x[{key!r}]", part, box.shape)
            result = self._standardize_part(key, values)
            if width := one_hot_width(box):
                result[..., -width:] = values[..., -width:]
            shown[key] = np.asarray(result, _normalized_dtype(box))
        return parts.joined(space, shown)

    def _normalized_space(self, limit: float) -> Space:
        if self._nested_space is None:
            return within(self._wrapped_env.observation_space, limit, self._obs_dtype)
        boxes = {key: within(box, limit, _normalized_dtype(box)) for key, box in self._parts.items()}
        return parts.replaced(self._nested_space, boxes)

    def apply_obs_stats(self, x: Observation) -> Observation:
        """Normalise raw observations by the present statistics of every layer. Nothing is updated.

        Args:
            x: One raw observation, or many with leading axes, such as a sample from a replay buffer.

        Returns:
            The normalised observations, as a new array, or as new arrays in the structure of a `Dict` or `Product`.
        """
        if hasattr(self._wrapped_env, "apply_obs_stats"):
            x = self._wrapped_env.apply_obs_stats(x)
        return self._apply_own(x)

    def _apply_own(self, x: Any) -> Any:
        if not self._normalize_obs:
            return copy.deepcopy(x)
        if self._nested_space is not None:
            return self._apply_to_parts(self._nested_space, x)
        return self._apply(_with_trailing_shape("x", x, self._obs_shape))

    def get_current_obs(self) -> Observation:
        return self._apply_own(self._wrapped_env.get_current_obs())

    def unnormalized_observations(self) -> RawObservations | None:
        return ProxyEnv.unnormalized_observations(self) or self._latest

    def get_env(self, index: int) -> Self:
        single = super().get_env(index)
        single._latest = None
        return single

    def set_training_on(self) -> None:
        self.is_training = True
        super().set_training_on()

    def set_training_off(self) -> None:
        self.is_training = False
        super().set_training_off()

    def copy_stats_from(self, other: Env) -> None:
        """Replace the statistics of every layer by a copy of another env's, as an env for evaluation needs.

        Args:
            other: An env or batch with the same kinds of normalisers, in the same order.

        Raises:
            ValueError: If the normalisers, or the shapes or keys of their observations, differ.
        """
        ours, theirs = normalizers(self), normalizers(other)
        kinds = [[(layer.STATISTICS, layer._shapes()) for layer in each] for each in (ours, theirs)]
        if kinds[0] != kinds[1]:
            wanted, given = ([f"{type(layer).__name__}{layer._shapes()}" for layer in each] for each in (ours, theirs))
            raise ValueError(f"other must have the normalisers {wanted}, got {given}")
        copy_statistics(ours, theirs)

    def _shapes(self) -> object:
        return self._new_obs_stats(tuple)

    def __getstate__(self) -> dict[str, Any]:
        # Named here so that `Serializable.clone` carries them.
        state = super().__getstate__()
        state.update({name: vars(self)[name] for name in (*self.STATISTICS, "_normalize_obs") if name in vars(self)})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # A clone may turn the normalisation of observations on or off. While it is off, there are no parts.
        switched = "_normalize_obs" in state and state["_normalize_obs"] != self._normalize_obs
        for name in state.keys() & self.STATISTICS:
            saved, fresh = state[name], vars(self).get(name, state[name])
            if not (switched and isinstance(saved, dict) != isinstance(fresh, dict)):
                vars(self)[name] = _fitted(name, saved, fresh)


def _normalized_dtype(space: Space) -> np.dtype:
    return np.dtype(np.float32 if getattr(space, "dtype", None) == np.float32 else np.float64)


def _with_trailing_shape(name: str, x: Observation, shape: tuple[int, ...]) -> Array:
    values = np.asarray(x, np.float64)
    if values.shape[values.ndim - len(shape) :] != shape:
        raise ValueError(f"{name} must be observations of shape {shape}, got an array of shape {values.shape}")
    return values


def _shape_of(statistic: Any) -> object:
    if isinstance(statistic, dict):
        return {key: _shape_of(part) for key, part in statistic.items()}
    return np.shape(statistic.mean if isinstance(statistic, RunningMeanVar) else statistic)


def _fitted(name: str, saved: Any, fresh: Any) -> Any:
    """A saved statistic in the shape of a new one. They differ after a clone with another env, and rllab's are flat."""
    if isinstance(saved, dict) or isinstance(fresh, dict):
        if _shape_of(saved) != _shape_of(fresh):
            raise ValueError(f"The saved {name} has shape {_shape_of(saved)}, but this env needs {_shape_of(fresh)}")
        return saved
    old, new = (value.mean if isinstance(value, RunningMeanVar) else value for value in (saved, fresh))
    if np.size(old) != np.size(new):
        raise ValueError(f"The saved {name} has shape {np.shape(old)}, but this env needs {np.shape(new)}")
    return saved.reshape(fresh.shape) if isinstance(saved, np.ndarray) and saved is not fresh else saved


def copy_statistics(targets: list[Normalizer], sources: list[Normalizer]) -> None:
    """Give each of `targets` a copy of the statistics of its counterpart in `sources`."""
    for target, source in zip(targets, sources, strict=True):
        for name in target.STATISTICS:
            setattr(target, name, copy.deepcopy(getattr(source, name)))


def normalizers(env: Any) -> list[Normalizer]:
    return [layer for layer in layers(env) if isinstance(layer, Normalizer)]
