"""What the adapters to Gymnasium and to gym share: their `reset`, and their five-value `step`."""

import copy
from types import ModuleType
from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.randomness import derive_rng
from rlframe.core.trees import Info, Tree
from rlframe.env import clock
from rlframe.env.base import TRUNCATED, Env, close_env, seed_env
from rlframe.env.proxy import reset_info
from rlframe.rendering.video import DEFAULT_FPS
from rlframe.serializable import Serializable
from rlframe.spaces import Box
from rlframe.suites.gym.spaces import to_gym_space

RENDER_MODES = ["rgb_array", "human", "rgb_array_list"]


def frames_per_second(env: Env) -> float:
    if dt := getattr(env, "dt", None):
        return round(1 / dt, 3)
    return getattr(getattr(env, "env", None), "metadata", {}).get("render_fps") or DEFAULT_FPS


def check_render_mode(render_mode: str | None) -> None:
    if render_mode not in (None, *RENDER_MODES):
        raise ValueError(f"render_mode must be None or one of {RENDER_MODES}, got {render_mode!r}")


def seed_samplers(env: Env, *spaces: Any) -> None:
    """gym's spaces would seed themselves from the system on first use, each copy differently."""
    rng = derive_rng(env.rng, purpose=5)
    for space in spaces:
        space.seed(int(rng.integers(2**31)))


def seed_from(generator: np.random.Generator | np.random.RandomState) -> int:
    """A seed that follows from the state of `generator`, which stays as it is."""
    if isinstance(generator, np.random.RandomState):
        return int(copy.deepcopy(generator).randint(2**31))
    if not isinstance(generator, np.random.Generator):
        raise TypeError(f"np_random must be a numpy.random.Generator, got {generator!r}")
    return int(copy.deepcopy(generator).integers(2**31))


def typed(env: Env, observation: Tree) -> Tree:
    space = env.observation_space
    return np.asarray(observation, space.dtype) if isinstance(space, Box) else observation


def migrate_state(state: dict[str, Any], version: int) -> None:
    """At version 1, the adapter counted the episode's age itself."""
    clock.confirm_age(state["env"], state.pop("_steps"))


class FiveValueEnv(Serializable):
    """A base beside `gymnasium.Env` or `gym.Env`. The env is in `env`; its horizon truncates episodes."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}
    render_mode: str | None
    observation_space: Any
    action_space: Any
    _np_random_seed: int | None
    _frames: list[Array | None]  # For "rgb_array_list".

    def _adapt(self, env: Env, render_mode: str | None, library: ModuleType) -> None:
        check_render_mode(render_mode)
        self.env = env
        self.render_mode = render_mode
        self.metadata = {"render_modes": list(RENDER_MODES), "render_fps": frames_per_second(env)}
        self.observation_space = to_gym_space(env.observation_space, library)
        self.action_space = to_gym_space(env.action_space, library)
        seed_samplers(env, self.observation_space, self.action_space)
        self._np_random: Any = np.random.default_rng(derive_rng(env.rng, purpose=6).integers(2**31))
        self._frames = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        """Start an episode.

        Args:
            seed: Seeds the env first. None lets its random stream go on.
            options: Keywords for the env's own `reset`.

        Returns:
            The first observation, and an info dict: what the env's `reset_info()` returns, if it has that method.
        """
        assigned = self._np_random
        super().reset(seed=seed)  # type: ignore[misc]
        if seed is not None:
            self._seed_env(seed, assigned)
        observation = self.env.reset(**(options or {}))
        self._frames = []
        clock.confirm_age(self.env, 0)
        self._show()
        return typed(self.env, observation), dict(reset_info(self.env))

    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, Info]:
        """Apply one action.

        Args:
            action: An element of `action_space`.

        Returns:
            `(observation, reward, terminated, truncated, info)`. A task that ends on its last allowed step is
            terminated, and not truncated.
        """
        age = clock.age(self.env) + 1
        observation, reward, done, info = self.env.step(action)
        clock.confirm_age(self.env, age)
        over, truncated = clock.after_step(done, info, age, clock.step_limit(self.env))
        info = {key: value for key, value in info.items() if key != TRUNCATED}
        self._show()
        return typed(self.env, observation), float(reward), over and not truncated, truncated, info

    def render(self) -> Any:
        """Draw the env as `render_mode` says.

        Returns:
            An image for `"rgb_array"`, the list of images since the last reset or call for `"rgb_array_list"`, and
            otherwise None.
        """
        if self.render_mode == "rgb_array_list":
            frames, self._frames = self._frames, []
            return frames
        return None if self.render_mode is None else self.env.render(mode=self.render_mode)

    def close(self) -> None:
        """Close the env inside."""
        close_env(self.env)

    @property
    def np_random(self) -> np.random.Generator:
        """The adapter's random stream. The env draws from one that you assign, and its wrappers are seeded from it."""
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._seed_env(seed_from(generator), self._np_random)
        if (inner := self.env.unwrapped).has_wrapper_attr("np_random"):
            inner.set_wrapper_attr("np_random", generator)
        elif isinstance(generator, np.random.Generator):  # A RandomState only seeds it.
            inner.set_wrapper_attr("rng", generator)
        self._np_random, self._np_random_seed = generator, -1  # Gymnasium's mark for an unknown seed.

    def _seed_env(self, seed: int, assigned: np.random.Generator) -> None:
        """Seeding works in place, and must not change a generator that the caller has `assigned`."""
        if (inner := self.env.unwrapped).rng is assigned:
            inner.rng = copy.deepcopy(assigned)
        seed_env(self.env, seed)

    def has_wrapper_attr(self, name: str) -> bool:
        """Return whether the adapter, or a layer of the env inside, has the attribute `name`."""
        return hasattr(self, name) or self.env.has_wrapper_attr(name)

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute `name` of the adapter, or else of the outermost layer inside that has it."""
        return getattr(self, name) if hasattr(self, name) else self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        """Assign an attribute of the adapter, or else of the outermost layer inside that has it.

        Args:
            name: The attribute's name.
            value: Its new value.
            force: Whether the adapter gets the attribute if nothing has it.

        Returns:
            Whether the attribute has been assigned.
        """
        if not hasattr(self, name) and self.env.set_wrapper_attr(name, value, force=False):
            return True
        if is_assigned := force or hasattr(self, name):
            setattr(self, name, value)
        return is_assigned

    def _show(self) -> None:
        if self.render_mode == "human":
            self.render()
        elif self.render_mode == "rgb_array_list":
            self._frames.append(self.env.render(mode="rgb_array"))
