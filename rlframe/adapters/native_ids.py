"""The ids "native/Hopper-v5" and so on, which stand in for Gymnasium's own, and their vector form."""

import copy
import functools
import inspect
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from rlframe.adapters import five_values
from rlframe.adapters.native_env import RENDER_MODES, VIEW, fresh_seed, gymnasiums_class, names_in_task, task_id
from rlframe.adapters.native_env import NativeEnv as NativeEnv  # Pickles name it in this module.
from rlframe.adapters.vector import (
    ADAPTERS_OWN,
    GymnasiumVectorAdapter,
    Seeds,
    checked_mode,
    is_one_seed,
    picked_seeds,
)
from rlframe.batch import EnvBatcher
from rlframe.core.checks import Array, count, warn
from rlframe.core.randomness import resolve_seed
from rlframe.core.trees import Info, Tree
from rlframe.env.rows import one_each
from rlframe.tasks.v5 import TASKS, V5Env

DEPTH_MODES = ("depth_array", "rgbd_tuple")
WHOLE_NUMBERS = {"InvertedPendulum-v5": "reward_survive"}  # An integer in Gymnasium's info. Reward terms are floats.
CONSTRUCTED = ("fullpath", "observation_structure")  # Gymnasium's constructor makes them, and our tasks lack them.
NOT_IN_A_BATCH = ("mujoco_renderer", "_elapsed_steps", "set_wrapper_attr", "goal", "goal_pos", "cylinder_pos")
TASKS_OWN = ("step", "reset", "render", "close")  # Programs call them for the results of our tasks.
SPACES = ("observation_space", "action_space")
CURE = 'Pass vectorization_mode="sync" to make_vec, which steps single envs, or subclass the task in rlframe.v5.'


class NativeVectorEnv(GymnasiumVectorAdapter):
    """A batch of one of the v5 tasks: what `gymnasium.make_vec("rlframe:native/Hopper-v5", n)` returns.

    It follows Gymnasium's rules for seeds and options, and a task that ends on its last allowed step is both terminated
    and truncated.

    Args:
        task: The name of the task, such as `"Hopper-v5"`.
        env: A batch of that task.
        render_mode: None, `"rgb_array"`, `"rgb_array_list"`, or `"human"`, which shows one member.
        mode: When a member whose episode has ended restarts. See `to_gymnasium`.
        seed: Member i gets `seed + i`.
    """

    _reports_both_flags = True
    _limits: Array | None = None  # Each member's time limit, once `_max_episode_steps` has been set.

    def __init__(self, task: str, env: EnvBatcher, render_mode: str | None, mode: AutoresetMode, seed: int) -> None:
        super().__init__(env, render_mode, mode)
        _warn_of_patches(task)
        self._whole_number = WHOLE_NUMBERS.get(task)
        listed = ["rgb_array_list"] if render_mode == "rgb_array_list" else []
        self.metadata.update(render_modes=RENDER_MODES + listed, render_fps=round(self.metadata["render_fps"]))
        self._seeds = [seed] * self.num_envs
        self._seed(seed, np.ones(self.num_envs, bool))

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        """Start new episodes, in all members or in some, as `SyncVectorEnv` does.

        Args:
            seed: One number, of which member i gets `seed + i`, or a list with a seed for each member. None, alone or
                in the list, lets a stream go on.
            options: `options["reset_mask"]` has a boolean for each member, true for those to reset. Other options are
                ignored.

        Returns:
            The observations of all members, and the infos of those that were reset.
        """
        return super().reset(seed=seed, options={k: v for k, v in (options or {}).items() if k == "reset_mask"})

    def _step_info(self, ours: Info) -> Info:
        if self._whole_number in ours:
            ours[self._whole_number] = ours[self._whole_number].astype(int)
        return super()._step_info(ours)

    def _seed(self, seed: Seeds, mask: Array) -> None:
        if is_one_seed(seed):
            seed = range(first := resolve_seed(seed), first + self.num_envs)
        seeds = picked_seeds(seed, mask)
        self.env.seed(seeds)
        self._seeds = [old if new is None else new for old, new in zip(self._seeds, seeds, strict=True)]

    def _is_time_up(self, steps: Array) -> Array:
        return super()._is_time_up(steps) if self._limits is None else steps >= self._limits

    @property  # type: ignore[override]
    def np_random(self) -> tuple[np.random.Generator, ...]:
        """A copy of each member's stream. Assigning it is `set_attr("np_random", ...)`."""
        return tuple(self.env.get_attr("rng"))

    @np_random.setter
    def np_random(self, generators: object) -> None:
        self.set_attr("np_random", generators)

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """Each member's latest seed."""
        return tuple(self._seeds)

    @functools.cached_property
    def _task(self) -> str:
        return task_id(self.env.get_env(0))

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of every member, by its name in Gymnasium's class or else in our task.

        Args:
            name: The method's name. For an attribute that is no method, copies of its values are returned.
            *args: Positional arguments, which are the same for all members.
            **kwargs: Keyword arguments, which are the same for all members.

        Returns:
            A tuple with each member's result.

        Raises:
            AttributeError: For what only a single env has, such as `mujoco_renderer`.
        """
        n = self.num_envs
        if name in NOT_IN_A_BATCH:
            raise AttributeError(f"The members of a native vector env have no {name}. {CURE}")
        if name in ("np_random", "np_random_seed"):
            return getattr(self, name)
        if name in SPACES:
            return (getattr(self, f"single_{name}"),) * n
        if name == "_max_episode_steps":
            return (self.env.horizon,) * n if self._limits is None else tuple(self._limits.tolist())
        if name in CONSTRUCTED:
            return (getattr(self._single(0), name),) * n
        if name == "unwrapped":
            return tuple(map(self._single, range(n)))
        if name not in (*TASKS_OWN, *ADAPTERS_OWN, *names_in_task(self._task)) and self._is_gymnasiums(name):
            return tuple(self.env.call("_apply", _as_gymnasiums, name, args, kwargs))
        return super().call(names_in_task(self._task).get(name, name), *args, **kwargs)

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute of every member, by its name in Gymnasium's class or else in our task.

        Args:
            name: The attribute's name.
            values: A list or tuple with one value for each member. Anything else, even an array, goes whole to all.

        Raises:
            AttributeError: For what a batch would ignore, such as a replacement for `_get_obs`.
        """
        if name in ("np_random", "_np_random"):
            super().set_attr("np_random", values)
            self._seeds = [-1] * self.num_envs  # Gymnasium's mark for an unknown seed.
        elif name == "_max_episode_steps":
            self._limits = np.array([count(name, limit) for limit in one_each(name, values, self.num_envs)])
            self.env.horizon = int(self._limits.max())
        elif name in names_in_task(self._task) or name in (*VIEW, "healthy_reward"):
            super().set_attr(names_in_task(self._task).get(name, name), values)
        elif name in (*NOT_IN_A_BATCH, *CONSTRUCTED, *SPACES) or self._is_gymnasiums(name):
            raise AttributeError(f"A native vector env cannot set its members' {name}. {CURE}")
        else:
            super().set_attr(name, values)

    def _is_gymnasiums(self, name: str) -> bool:
        return hasattr(gymnasiums_class(self._task), name)

    def _single(self, member: int) -> NativeEnv:
        """A copy of one member, as a single env."""
        env = NativeEnv._around(self.env.get_env(member))
        env._construct_gymnasiums()
        env._np_random_seed = self._seeds[member]
        return env


def _as_gymnasiums(task: V5Env, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """What Gymnasium's method or property `name` gives for one member. Its arrays serve the next member too."""
    found, start = getattr(NativeEnv._around(task), name), task.init_qpos
    task.init_qpos = start.copy()  # The members share it, and Pusher's `reset_model` writes into it.
    result = copy.deepcopy(found(*args, **kwargs) if callable(found) else found)
    task.init_qpos = start
    return result


def _warn_of_patches(task: str) -> None:
    """A batch runs our task, whatever the program has put into Gymnasium's class."""
    module, _, name = str(gymnasium.registry[task].entry_point).partition(":")
    for cls in getattr(sys.modules[module], name).__mro__ if module in sys.modules else ():
        for method, value in vars(cls).items() if cls.__module__.startswith("gymnasium.envs.") else ():
            function = getattr(value, "fget", value)
            if inspect.isfunction(function) and function.__globals__["__name__"] != cls.__module__:
                warn(
                    f"Gymnasium's {cls.__name__}.{method} has been replaced, which a native vector env ignores. {CURE}"
                )


def make_native_batch(
    task: str,
    num_envs: int,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    disable_env_checker: bool | None = None,
    seed: int | None = None,
    backend: str = "auto",
    workers: int | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """Make the vector env of a native id. `gymnasium.make_vec` calls this with its own keywords.

    Args:
        task: The name of the task, such as `"Hopper-v5"`.
        num_envs: The number of members.
        max_episode_steps: The time limit. None means the task's own, and -1 means none.
        render_mode: As in Gymnasium. `"human"` shows one member.
        autoreset_mode: When a member whose episode has ended restarts. See `to_gymnasium`.
        disable_env_checker: Passed to `gymnasium.make`, which only the depth modes use.
        seed: Member i gets `seed + i`. Without it, one comes from the system.
        backend: Where the members run, as in `EnvBatcher`.
        workers: The number of threads, processes or actors, as in `EnvBatcher`.
        **kwargs: Keywords for the task, which are those of Gymnasium's own.

    Returns:
        A `NativeVectorEnv`, or for `"depth_array"` and `"rgbd_tuple"` a `SyncVectorEnv` of single envs.
    """
    mode, seed = checked_mode(autoreset_mode), fresh_seed() if seed is None else resolve_seed(seed)
    steps = TASKS[task].time_limit if max_episode_steps is None else max_episode_steps
    limit = None if steps == -1 else count("max_episode_steps", steps)
    if render_mode is not None and render_mode.removesuffix("_list") in DEPTH_MODES:  # A batch draws only colours.
        make = functools.partial(gymnasium.make, f"native/{task}", steps, disable_env_checker, render_mode=render_mode)
        makers = [functools.partial(make, seed=seed + member, **kwargs) for member in range(num_envs)]
        return SyncVectorEnv(makers, autoreset_mode=mode)
    five_values.check_render_mode(render_mode)
    batch = EnvBatcher(TASKS[task], (), kwargs, num_envs, seed=seed, backend=backend, workers=workers)
    batch.horizon = limit  # The adapter ends episodes there, and so knows of both flags.
    return NativeVectorEnv(task, batch, render_mode, mode, seed)


def register_native_ids() -> None:
    """Make `gymnasium.make("native/Hopper-v5")` and its siblings work."""
    for task, env_class in TASKS.items():
        if (env_id := f"native/{task}") not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="rlframe:NativeEnv",
                vector_entry_point="rlframe:make_native_batch",
                reward_threshold=getattr(gymnasium.registry.get(task), "reward_threshold", None),
                max_episode_steps=env_class.time_limit,
                kwargs={"task": task},
            )
