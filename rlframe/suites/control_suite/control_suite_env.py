"""The tasks of the DeepMind Control Suite, from pixels or from their state."""

from typing import Any, Literal

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import AnySeed, Integer
from rlframe.core.checks import Array, count, finite_array, warn
from rlframe.core.randomness import derive_rng, resolve_seed
from rlframe.env import clock
from rlframe.env.base import TRUNCATED, Env, Step, default
from rlframe.spaces import Box
from rlframe.suites.control_suite.pixels import checked_bit_depth, preprocess_observation
from rlframe.suites.control_suite.suite import SuiteTask, split_name

CONTROL_SUITE_ENVS = [
    *("cartpole-balance", "cartpole-swingup", "reacher-easy", "reacher-hard"),
    *("finger-spin", "cheetah-run", "ball_in_cup-catch", "walker-walk"),
]
ACTION_REPEATS = {"cartpole": 8, "reacher": 4, "finger": 2, "cheetah": 4, "ball_in_cup": 6, "walker": 2}
OTHER_ACTION_REPEAT = 2
IMAGE_SIZE = 64
FULL_WIDTH, FULL_HEIGHT = 320, 240  # dm_control's default.


class ControlSuiteEnv(Env):
    """A dm_control task, seen through camera 0 or as its state.

    Args:
        env_name: The domain and the task, such as `"cheetah-run"`.
        seed: Decides the starts and the pixels' noise. Without it, one is drawn from `np.random`.
        max_episode_length: The time limit, in the suite's steps.
        bit_depth: How many bits of each pixel are kept, with `pixels=True`.
        action_repeat: How many of the suite's steps an action lasts. Without it, the domain's usual number.
        pixels: With `True`, an observation is an image of shape (3, 64, 64) as `preprocess_observation` makes it. With
            `"uint8"` it is the plain image, and with `False` the task's state as a float32 vector.
    """

    shown_by_batch = ("action_repeat", "observation_size", "action_size", "action_range")

    def __init__(
        self,
        env_name: str,
        seed: Integer | None = None,
        max_episode_length: int = 1000,
        bit_depth: int = 5,
        *,
        action_repeat: int | None = None,
        pixels: bool | Literal["uint8"] = True,
    ) -> None:
        domain, task = split_name(env_name)
        self.env_name = env_name
        self.max_episode_length = count("max_episode_length", max_episode_length)
        self.bit_depth = checked_bit_depth(bit_depth)
        repeat = ACTION_REPEATS.get(domain, OTHER_ACTION_REPEAT) if action_repeat is None else action_repeat
        self.action_repeat = count("action_repeat", repeat)
        if isinstance(pixels, np.dtype) or pixels not in (True, False, None, "uint8"):
            warn(f"pixels should be True, False or 'uint8', got {pixels!r}: it is taken as {bool(pixels)}")
            pixels = bool(pixels)
        self.pixels = pixels
        self.step_seconds = 1e-2 if pixels else 2e-4
        seed = resolve_seed(seed)
        super().__init__(seed)
        self._suite = SuiteTask(domain, task, seed)
        actions = self._suite.env.action_spec()
        self.action_space = Box(actions.minimum, actions.maximum, actions.shape)
        if pixels == "uint8":
            self.observation_space = Box(0, 255, (3, IMAGE_SIZE, IMAGE_SIZE), np.uint8)
        elif pixels:
            self.observation_space = Box(-0.5, 0.5, (3, IMAGE_SIZE, IMAGE_SIZE), np.float32)
        else:
            size = sum(int(np.prod(part.shape)) for part in self._suite.env.observation_spec().values())
            self.observation_space = Box(-np.inf, np.inf, (size,), np.float32)
        self._suite_steps = 0
        self._observation: Array | None = None
        self._over = True

    @property
    def physics(self) -> Any:
        """dm_control's Physics. Edits to its model and state are saved."""
        return self._suite.env.physics

    @default
    def horizon(self) -> int:
        """How many actions an episode has at most."""
        return -(-self.max_episode_length // self.action_repeat)

    @default
    def dt(self) -> float:
        """The seconds that one action lasts, with its repeats."""
        return self._suite.env.control_timestep() * self.action_repeat

    @default
    def observation_size(self) -> int | tuple[int, ...]:
        """(3, 64, 64), or without pixels the length of the vector."""
        return self.observation_space.shape if self.pixels else self.observation_space.flat_dim

    @default
    def action_size(self) -> int:
        """The length of an action."""
        return self.action_space.flat_dim

    @default
    def action_range(self) -> tuple[float, float]:
        """The least and the greatest value in an action."""
        return float(self.action_space.low.min()), float(self.action_space.high.max())

    def sample_random_action(self) -> Array:
        """An action that is drawn uniformly from the action space."""
        return self.action_space.sample()

    def seed(self, seed: AnySeed | None = None) -> None:
        seed = resolve_seed(seed)
        super().seed(seed)
        self._suite.seed(seed)

    def reset(self) -> Array:
        self._suite_steps, self._over = 0, False
        return self._observed(self._suite.env.reset())

    def step(self, action: ArrayLike) -> Step:
        action = finite_array("action", action, self.action_space.shape)
        if self._over:
            raise RuntimeError(
                "Call reset() on the ControlSuiteEnv: its episode has not begun, or the task has ended it"
            )
        self._take_in_edits()
        reward = 0.0
        for _ in range(self.action_repeat):
            time_step = self._suite.env.step(action)
            reward += float(time_step.reward)
            self._suite_steps += 1
            self._over = time_step.last()
            is_up = clock.time_is_up(self._suite_steps, self.max_episode_length)
            done, truncated = clock.cut_short(self._over, False, is_up)
            if done:
                break
        return Step(self._observed(time_step), reward, done, {TRUNCATED: True} if truncated else {})

    def get_current_obs(self) -> Array:
        """A copy of the latest observation. Nothing is rendered again."""
        if self._observation is None:
            raise RuntimeError("Call reset() on the ControlSuiteEnv first")
        return self._observation.copy()

    def get_original_frame(self) -> Array:
        """The full-size frame, (3, 240, 320), in the form of the observations. The env's stream does not advance."""
        return self._preprocessed(self.draw(), derive_rng(self.rng, purpose=4))

    def draw(self, width: int = FULL_WIDTH, height: int = FULL_HEIGHT, camera: int | str = 0) -> Array:
        """A uint8 picture of shape (`height`, `width`, 3), from the `camera` with this name or number."""
        return self._suite.draw(width, height, camera)

    def close(self) -> None:
        super().close()
        self._suite.close()

    def _take_in_edits(self) -> None:
        """dm_control ends a step with the first half of the next, which an edit of the state or model outdates."""
        physics = self.physics
        with physics.check_invalid_state():
            mujoco.mj_step1(physics.model.ptr, physics.data.ptr)

    def _observed(self, time_step: Any) -> Array:
        if self.pixels:
            self._observation = self._preprocessed(self._suite.draw(IMAGE_SIZE, IMAGE_SIZE, 0), self.rng)
        else:
            self._observation = np.concatenate(list(time_step.observation.values()), axis=None, dtype=np.float32)
        return self._observation.copy()

    def _preprocessed(self, image: Array, rng: np.random.Generator) -> Array:
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        return planes if self.pixels == "uint8" else preprocess_observation(planes, self.bit_depth, rng)
