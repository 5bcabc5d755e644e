"""A batch as a vector env of Gymnasium."""

import contextlib
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlframe.adapters import five_values, infos
from rlframe.batch.factory import member_seeds
from rlframe.core import trees
from rlframe.core.aliases import AnyEnv
from rlframe.core.checks import Array, all_true, any_true, row_mask
from rlframe.core.randomness import resolve_seed
from rlframe.core.trees import Info, Tree
from rlframe.env import clock
from rlframe.env.base import TRUNCATED, Env, close_env
from rlframe.rendering.video import DEFAULT_FPS
from rlframe.serializable import Serializable
from rlframe.serializable.table import Reduction, by_attributes, saves
from rlframe.suites.gym.spaces import to_gym_space

Seeds = int | Sequence[int | None] | Array | None
ADAPTERS_OWN = ("render_mode", "metadata", "spec")  # Attributes of Gymnasium's envs that members lack.


class GymnasiumVectorAdapter(Serializable, VectorEnv):
    """A batch with the calls and results of Gymnasium's `SyncVectorEnv`. `to_gymnasium` makes it.

    Args:
        env: The batch, bare or in wrappers. The adapter keeps it in its attribute `env`.
        render_mode: None, `"rgb_array"`, `"rgb_array_list"`, or `"human"`, which shows one member.
        autoreset_mode: When a member whose episode has ended restarts. See `to_gymnasium`.
    """

    state_version = 2
    _reports_both_flags: ClassVar[bool] = False  # For a task that ends on its last allowed step.
    _reading: list[object] | None = None  # Of the batch's clock, when the adapter last moved it.

    def __init__(
        self, env: Env, render_mode: str | None = None, autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP
    ) -> None:
        five_values.check_render_mode(render_mode)
        self.autoreset_mode = checked_mode(autoreset_mode)
        self.env: Any = env
        self.num_envs = env.nenvs
        self.render_mode = render_mode
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": list(five_values.RENDER_MODES),
            "render_fps": _frames_per_second(env),
        }
        self.single_observation_space = to_gym_space(env.observation_space, gymnasium)
        self.single_action_space = to_gym_space(env.action_space, gymnasium)
        five_values.seed_samplers(env, self.single_observation_space, self.single_action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        five_values.seed_samplers(env, self.observation_space, self.action_space)
        env.unwrapped.auto_reset = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._reading = clock.reading(env)
        self._steps = np.zeros(self.num_envs, int)  # The ages in the adapter's steps: a wrapper may repeat actions.
        self._finished = np.zeros(self.num_envs, bool)  # The members that wait for their restart.
        self._observations: Tree = None  # The latest, for the rows that a `reset_mask` leaves out.
        self._frames: list[list[Array]] = [[] for _ in range(self.num_envs)]  # For "rgb_array_list".

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        n = state["num_envs"]
        state.update(autoreset_mode=AutoresetMode.SAME_STEP, _finished=np.zeros(n, bool), _observations=None)
        state["_frames"] = [[] for _ in range(n)]
        state["metadata"] = {"render_fps": DEFAULT_FPS} | state["metadata"]

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        """Start new episodes, in all members or in some.

        Args:
            seed: One number, from which the members get their seeds as in an `EnvBatcher`, or a list with a seed for
                each member. None, alone or in the list, lets a stream go on.
            options: `options["reset_mask"]` has a boolean for each member, true for those to reset. The other options
                are keywords for the batch's `reset`, each with one value per member.

        Returns:
            The observations of all members, and the infos of those that were reset.
        """
        keywords = dict(options or {})
        mask = row_mask(
            "options['reset_mask']", keywords.pop("reset_mask", np.ones(self.num_envs, bool)), self.num_envs
        )
        if not any_true(mask):
            raise ValueError("options['reset_mask'] must pick at least one member, but is False for all")
        self._catch_up()
        if self._observations is None and not all_true(mask):
            self._observations = self._current_observations()
        if seed is not None:
            self._seed(seed, mask)
        if all_true(mask):
            observations = five_values.typed(self.env, self.env.reset(**keywords))
        else:
            observations = trees.snapshot(self._observations)
            trees.put(observations, mask, trees.take(self.env.restart(mask, **keywords), mask))
        self._steps[mask], self._finished[mask] = 0, False
        self._observations, self._reading = trees.snapshot(observations), clock.reading(self.env)
        if self.render_mode is not None:
            self._show(mask, mask)
        return observations, infos.of_reset(self.env.unwrapped, mask)

    def _catch_up(self) -> None:
        """Follow whatever else has moved the batch, such as its `set_env`."""
        if self._reading not in (None, reading := clock.reading(self.env)):
            self._steps, self._observations, self._reading = clock.age(self.env), None, reading
            self._finished = self.env.dones & (self.autoreset_mode is not AutoresetMode.SAME_STEP)

    def _current_observations(self) -> Tree:
        """What the members show now, for when the adapter has not seen them get there."""
        advice = "Call reset() for all members before using options['reset_mask']"
        if all_true(self.env.dones):
            raise RuntimeError(advice)
        try:
            found = [self.env.get_env(member).get_current_obs() for member in range(self.num_envs)]
        except (AttributeError, NotImplementedError) as error:
            raise RuntimeError(f"{advice}, or give the env a get_current_obs") from error
        return five_values.typed(self.env, trees.stack(found))

    def _seed(self, seed: Seeds, mask: Array) -> None:
        if is_one_seed(seed):
            seed = resolve_seed(seed)
            super().reset(seed=seed)
            if all_true(mask):
                self.env.seed(seed)
                return
            seed = member_seeds(seed, self.num_envs)
        seeds = picked_seeds(seed, mask)
        if None not in seeds and self.env is not self.env.unwrapped:
            self.env.seed(seeds[0])  # For the wrappers' own streams.
        self.env.unwrapped.seed(seeds)

    def step(self, actions: Tree) -> tuple[Tree, Array, Array, Array, Info]:
        """Apply one action to each member.

        Args:
            actions: One row for each member.

        Returns:
            `(observations, rewards, terminations, truncations, infos)`, with one row for each member. `infos["_key"]`
            says which members gave `infos["key"]`.
        """
        self._catch_up()
        env, waiting = self.env, self._finished
        restarts = any_true(waiting)
        if restarts and self.autoreset_mode is AutoresetMode.DISABLED:
            raise RuntimeError(
                f"The members {waiting.nonzero()[0].tolist()} have finished, and autoreset is disabled: "
                "call reset(options={'reset_mask': mask}) before step()"
            )
        steps = self._steps + 1
        if any_true(late := self._is_time_up(steps) > waiting):
            env.truncate(late, after_next_step=True)
        observations, rewards, dones, ours = env.step(actions)
        observations, truncated = five_values.typed(env, observations), ours[TRUNCATED]
        info, started = self._step_info(ours), waiting
        if restarts:
            dones = dones > waiting
            trees.put(observations, waiting, trees.take(env.restart(waiting), waiting))
            infos.add(info, infos.of_reset(env.unwrapped, waiting))
            steps[waiting] = 0
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._finished = dones.copy()
        elif any_true(dones):
            info, started = self._with_finals(info, ours["final_observation"], dones), dones
        steps[dones] = 0
        self._steps, self._observations, self._reading = steps, trees.snapshot(observations), clock.reading(env)
        if self.render_mode is not None:
            self._show(np.ones(self.num_envs, bool), started)
        terminated = dones > truncated
        return observations, rewards, terminated, truncated | late if self._reports_both_flags else truncated, info

    def _is_time_up(self, steps: Array) -> Array:
        return clock.time_is_up(steps, clock.step_limit(self.env))

    def _step_info(self, ours: Info) -> Info:
        return infos.of_step(self.env.unwrapped, ours)

    def _with_finals(self, stepped: Info, last_observations: Tree, dones: Array) -> Info:
        """A member that has restarted has the step's entries in "final_info", and the reset's in their place."""
        final = np.full(self.num_envs, None)
        for member in dones.nonzero()[0].tolist():
            final[member] = five_values.typed(self.env, trees.take(last_observations, member))
        info = infos.restricted(stepped, ~dones)
        infos.add(info, infos.of_reset(self.env.unwrapped, dones))
        info.update(final_obs=final, _final_obs=dones.copy())
        info.update(final_info=infos.restricted(stepped, dones), _final_info=dones.copy())
        return info

    def _show(self, moved: Array, started: Array) -> None:
        if self.render_mode == "human":
            self.env.render(mode="human")
        elif self.render_mode == "rgb_array_list":
            for member in moved.nonzero()[0].tolist():
                if started[member]:
                    self._frames[member] = []
                self._frames[member].append(self.env.render(member=member))

    def render(self) -> Any:
        """Draw the members as `render_mode` says.

        Returns:
            A tuple with an image of each member for `"rgb_array"`, or with a list of each one's images since its reset
            or the last call for `"rgb_array_list"`. Otherwise None.
        """
        if self.render_mode == "rgb_array_list":
            frames, self._frames = self._frames, [[] for _ in range(self.num_envs)]
            return tuple(frames)
        if self.render_mode != "rgb_array":
            return None
        return tuple(self.env.render(member=member) for member in range(self.num_envs))

    def call(self, name: str, /, *args: object, **kwargs: object) -> tuple[Any, ...]:
        """Call a method of every member.

        Args:
            name: The method's name. For an attribute that is no method, its values are returned.
            *args: Positional arguments, which are the same for all members.
            **kwargs: Keyword arguments, which are the same for all members.

        Returns:
            A tuple with each member's result.
        """
        if name == "render":
            return self.render() or (None,) * self.num_envs
        if name in ADAPTERS_OWN:
            return (getattr(self, name),) * self.num_envs
        values = self.env.get_attr(self._stream_name() if name == "np_random" else name)
        return tuple(self.env.call(name, *args, **kwargs) if callable(values[0]) else values)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of every member.

        Args:
            name: The attribute's name. As in Gymnasium, a method is called.

        Returns:
            A tuple with each member's value. Containers and arrays are copies.
        """
        return self.call(name)

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute of every member.

        Args:
            name: The attribute's name.
            values: A list or tuple with one value for each member. Anything else, even an array, goes whole to all.
        """
        if name == "np_random":
            if isinstance(values, np.random.Generator):  # Members cannot share one, and copies would all draw alike.
                values = [np.random.default_rng(seed) for seed in values.integers(2**62, size=self.num_envs)]
            name = self._stream_name()
        self.env.set_attr(name, values if isinstance(values, list | tuple) else [values] * self.num_envs)

    def _stream_name(self) -> str:
        """Members that are Gymnasium's envs draw from `np_random`, and ours from `rng`."""
        return "np_random" if self.env.call("has_wrapper_attr", "np_random")[0] else "rng"

    @property
    def np_random(self) -> np.random.Generator:
        """The adapter's random stream. Assigning one seeds the members from it."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._seed(five_values.seed_from(generator), np.ones(self.num_envs, bool))
        self._np_random, self._np_random_seed = generator, -1

    def close_extras(self, **kwargs: object) -> None:
        """Close the batch. Gymnasium's `close` calls this.

        Args:
            **kwargs: Ignored.
        """
        close_env(self.env)


@saves("gymnasium.VectorWrapper")
def _reduce_wrapper(wrapper: VectorEnv) -> Reduction | None:
    """`HumanRendering` is saved without its window, and opens a new one for its next frame."""
    if not isinstance(wrapper, gymnasium.wrappers.vector.HumanRendering):
        return None
    return by_attributes(wrapper, vars(wrapper) | {"window": None, "clock": None})


def checked_mode(autoreset_mode: AutoresetMode | str) -> AutoresetMode:
    """The `AutoresetMode` that is given, or whose value is."""
    try:
        return AutoresetMode(autoreset_mode)
    except ValueError:
        names = [mode.value for mode in AutoresetMode]
        raise ValueError(f"autoreset_mode must be an AutoresetMode or one of {names}, got {autoreset_mode!r}") from None


def is_one_seed(seed: object) -> bool:
    """Whether `seed` is meant for all members together."""
    return not isinstance(seed, list | tuple | range) and getattr(seed, "ndim", 0) == 0


def picked_seeds(seeds: Any, mask: Array) -> list[int | None]:
    """The checked list `seeds`, with None for the members outside `mask`."""
    if len(seeds) != len(mask):
        raise ValueError(f"seed must have one value for each of the {len(mask)} members, got {len(seeds)}")
    return [resolve_seed(own) if picked and own is not None else None for own, picked in zip(seeds, mask, strict=True)]


def _frames_per_second(env: AnyEnv) -> float:
    with contextlib.suppress(AttributeError):
        if dt := env.get_attr("dt", [0])[0]:
            return round(1 / dt, 3)
    if (batch := env.unwrapped).holds_attribute("env_id"):  # A GymEnv.
        return batch.get_attr("env")[0].metadata.get("render_fps") or DEFAULT_FPS
    return DEFAULT_FPS
