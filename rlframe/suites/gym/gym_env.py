"""GymEnv: an env of Gymnasium or gym as one of ours."""

import os
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlframe.core import trees
from rlframe.core.aliases import AnySeed, Integer
from rlframe.core.checks import Array
from rlframe.core.extras import missing, require
from rlframe.core.randomness import resolve_seed, with_seed
from rlframe.core.trees import Info, Tree
from rlframe.env import attributes
from rlframe.env.base import TRUNCATED, Env, Step
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.rendering.video import DEFAULT_FPS
from rlframe.spaces import Box
from rlframe.suites.gym import saving, time_limits
from rlframe.suites.gym.fingerprint import lasting_fingerprint, matches
from rlframe.suites.gym.painter import Painter
from rlframe.suites.gym.recording import CappedCubicVideoSchedule, EpisodeRecorder, NoVideoSchedule
from rlframe.suites.gym.replay import Journal
from rlframe.suites.gym.spaces import from_gym


class ReadyEnv(Protocol):
    """An env that Gymnasium or gym 0.26 has made. The two libraries have no base class in common."""

    @property
    def unwrapped(self) -> object:
        """The env inside all wrappers."""


class GymEnv(Env):
    """An env of Gymnasium or gym 0.26 as one of ours, which can be wrapped, batched and saved in mid-episode.

    Args:
        env_name: An id such as `"CartPole-v1"`, a subclass of `gymnasium.Env`, or an env that is already made.
        record_video: Whether to film episodes, as MP4 files in `log_dir`. It needs `record_log` and the `video` extra.
        video_schedule: A function that takes an episode's number, counted from 0, and says whether to film it. The
            default is a `CappedCubicVideoSchedule`.
        log_dir: The folder for the log and the videos. The members of a batch record into subfolders of it.
        record_log: Whether to write each episode's number, return and length to `episodes.csv` in `log_dir`. After a
            resume, the rows from beyond the checkpoint are replaced.
        force_reset: If false, it is an error to reset while an unfinished episode is being recorded.
        seed: Seeds the env at its first `reset`. The default is 1, so all envs that are given no seed have the same
            episodes. None draws a seed from the global `np.random`.
        library: Whose `make` is given the id: `"gymnasium"`, which is the default, or `"gym"`.
        env_kwargs: Keywords for `make` whose names `GymEnv` has too, such as `{"env_name": "reach-v3"}`.
        **make_kwargs: Other keywords for `make`, and so for the env's constructor. An env that is made takes none.

    Attributes:
        env: The library's env, in its wrappers.
        env_id: The env's id.
        horizon: The env's time limit, or None. Reaching it does not set `done`, except below a wrapper that repeats
            actions or restarts episodes.
    """

    step_seconds = 3e-5
    _transient = ("_painter",)
    _painter: Painter | None = None
    _reset_info: dict[str, Any] | None = None
    _inner_limits: tuple[Any, ...] = ()
    _episode_steps = 0

    if not TYPE_CHECKING:  # An editor should show the constructor's arguments, and not these.

        def __new__(cls, /, *args: object, **kwargs: object) -> Self:
            if cls is GymEnv and args and "env_name" in kwargs:
                cure = f"env_kwargs={{'env_name': {kwargs['env_name']!r}}}"
                raise TypeError(f"env_name is GymEnv's own first argument. To give one to {args[0]!r}, write {cure}")
            return super().__new__(cls, *args, **kwargs)

    def __init__(
        self,
        env_name: str | type[gymnasium.Env[Any, Any]] | ReadyEnv,
        record_video: bool = False,
        video_schedule: Callable[[int], bool] | None = None,
        log_dir: str | os.PathLike[str] | None = None,
        record_log: bool = False,
        force_reset: bool = True,
        seed: Integer | None = 1,
        *,
        library: str | None = None,
        env_kwargs: Mapping[str, object] | None = None,
        **make_kwargs: object,
    ) -> None:
        if record_video and not (record_log and log_dir is not None):
            raise ValueError("record_video=True needs record_log=True and a log_dir")
        if record_log and log_dir is None:
            raise ValueError("record_log=True needs a log_dir")
        if not (video_schedule is None or callable(video_schedule)):
            raise TypeError(f"video_schedule must be a function of the episode's number, got {video_schedule!r}")
        if not (env_kwargs is None or isinstance(env_kwargs, Mapping)):
            raise TypeError(f"env_kwargs must be a dict of keywords for the env, got {env_kwargs!r}")
        if twice := sorted(make_kwargs.keys() & (env_kwargs or {}).keys()):
            raise TypeError(f"{', '.join(twice)} is given both as a keyword and in env_kwargs")
        if record_video:
            require("imageio_ffmpeg", "video")
        self._next_seed: int | None = resolve_seed(seed)
        super().__init__(self._next_seed)
        env = _made(env_name, library, {**make_kwargs, **(env_kwargs or {})})
        self.observation_space = from_gym(env.observation_space, "observation_space")
        self.action_space = from_gym(env.action_space, "action_space")
        self.env_id = env_name if isinstance(env_name, str) else getattr(env.spec, "id", type(env.unwrapped).__name__)
        self.env, self.horizon = time_limits.without_outer_limits(env), time_limits.horizon_of(env)
        self._inner_limits = tuple(time_limits.inner_limits(self.env))
        saving.prepare(self.env.unwrapped)
        self.force_reset = force_reset
        self._observation: Any = None
        self._recorder = None
        if record_log and log_dir is not None:
            schedule = (video_schedule or CappedCubicVideoSchedule()) if record_video else NoVideoSchedule()
            fps = env.metadata.get("render_fps") or DEFAULT_FPS
            self._recorder = EpisodeRecorder(Path(log_dir).expanduser().absolute(), schedule, fps)

    def seed(self, seed: AnySeed | None = None) -> None:
        """Seed the library's env at the next `reset`, and restart the stream of `action_space.sample()` now.

        Args:
            seed: A whole number that is not negative. None draws one from the global `np.random`.
        """
        self._next_seed = resolve_seed(seed)
        super().seed(self._next_seed)

    def reset(self, **options: Any) -> Tree:
        """Start an episode.

        Args:
            **options: `seed` seeds the env first. Other keywords go to the library's env as its `options`, and may also
                be given together, as `options={...}`.

        Returns:
            The first observation. The info that came with it is in `reset_info()`.
        """
        if (recorder := self._recorder) is not None:
            unfinished = not recorder.over and 0 < recorder.length < (self.horizon or np.inf)
            if unfinished and not self.force_reset:
                raise RuntimeError(f"Episode {recorder.episode} is being recorded and is not over; see force_reset")
            recorder.next_episode()
        if (seed := options.pop("seed", None)) is not None:
            self.seed(seed)
        options = options.pop("options", None) or options
        keywords = {"options": options} if options else {}
        observation, info = with_seed(lambda seed: self.env.reset(seed=seed, **keywords), self._next_seed)
        self._next_seed, self._reset_info = None, trees.detached(dict(info or {}))
        self._episode_steps = 0
        return self._observed(observation)

    def reset_info(self) -> Info:
        """Return a copy of the `info` that the library's env gave with its latest reset."""
        return trees.detached(self._reset_info or {})

    def step(self, action: Tree) -> Step:
        """Apply one action.

        Args:
            action: An element of `action_space`.

        Returns:
            `(observation, reward, done, info)`. `done` is true if the library's env has terminated or truncated the
            episode. If it has only truncated it, `info["TimeLimit.truncated"]` is true.
        """
        checked = self.action_space.checked("action", action)
        if isinstance(self.action_space, Box):  # An env's results depend on the precision that it is given.
            checked = checked.astype(np.float32 if getattr(action, "dtype", None) == np.float32 else checked.dtype)
        if self._observation is None:
            raise RuntimeError("Call reset() on the GymEnv before step()")
        if self._recorder is not None:
            self._recorder.before_step(self.draw)
        if self._inner_limits:
            result = time_limits.step_with_limits(self.env, self._inner_limits, checked, self._episode_steps + 1)
            self._episode_steps += 1
        else:
            result = self.env.step(checked)
        observation, reward, terminated, truncated, info = result
        reward, done, info = float(reward), bool(terminated or truncated), dict(info)
        if truncated and not terminated:
            info[TRUNCATED] = True
        if self._recorder is not None:
            self._recorder.after_step(reward, done, self.horizon, self.draw)
        return Step(self._observed(observation), reward, done, info)

    def get_current_obs(self) -> Tree:
        """Return a copy of the latest observation, or None before the first reset."""
        return trees.snapshot(self._observation)

    def _observed(self, observation: Any) -> Any:
        self._observation = trees.snapshot(observation)
        return trees.snapshot(observation)

    def draw(self, **options: object) -> Array:
        """Draw the env, whatever `render_mode` it was made with.

        Args:
            **options: For a MuJoCo task, `width`, `height` and `camera`. Other envs draw at their own size, and take no
                options.

        Returns:
            An RGB image, as a uint8 array of shape (height, width, 3).
        """
        self._painter = self._painter or Painter(self.env)
        return self._painter.draw(**options)

    def close(self) -> None:
        """Finish the log and the video of the present episode, and close the library's env."""
        super().close()
        self._painter = None
        if self._recorder is not None:
            self._recorder.flush()
        self.env.close()

    def joined_batch(self, index: int) -> None:
        if self._recorder is not None:
            self._recorder.folder /= f"member-{index}"

    def _foreign_layers(self) -> list[Any]:
        return saving.layers(self.env) if "env" in vars(self) else []

    def _assign_foreign(self, layer: object, name: str, value: object) -> None:
        if (journal := Journal.of(layer)) is None:
            return attributes.assign(layer, name, value)
        if "." in name and name.partition(".")[0] in saving.split(layer)[1]:
            raise ValueError(
                f"{name} is in a part of {type(layer).__name__} that cannot be pickled, so a save would lose the "
                "change. Give it to the env's constructor."
            )
        return journal.assign(name, value)

    def _clone_argument(self, value: Any) -> Any:
        return saving.copy_gym_env(value) if saving.is_gym_env(value) else super()._clone_argument(value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        make, args, state, *rest = super().__reduce_ex__(protocol)
        fingerprints = {name: lasting_fingerprint(value) for name, value in self._foreign_attributes().items()}
        return make, args, state | {"_fingerprints": fingerprints}, *rest

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("_fingerprints", {})
        super().__setstate__(state)
        now = self._foreign_attributes() if saved else {}
        for name in saved:
            if name in now and not matches(now[name], saved[name]):
                raise pickle.UnpicklingError(
                    f"Cannot restore {name.partition(':')[2]}: it differs from what was saved. {saving.ADVICE}"
                )

    def _foreign_attributes(self) -> dict[str, object]:
        """Those of the layers that are not the library's own, whose parts may pickle incompletely."""
        found = {}
        for depth, layer in enumerate(saving.layers(self.env)):
            if saving.library_of(type(layer)) not in saving.LIBRARIES and not saving.registration(type(layer)):
                values = saving.attributes(layer)
                for name in saving.split(layer)[0]:
                    found[f"{depth}:{type(layer).__name__}.{name}"] = values[name]
        return found


def is_gymnasium_class(maker: object) -> bool:
    """Whether `maker` is a class of envs that need a `GymEnv` around them."""
    return isinstance(maker, type) and issubclass(maker, gymnasium.Env) and not issubclass(maker, Env)


def _made(env_name: Any, library: str | None, make_kwargs: dict[str, Any]) -> Any:
    if library not in (None, *saving.LIBRARIES):
        raise ValueError(f'library must be "gymnasium" or "gym", got {library!r}')
    if saving.is_gym_env(env_name):
        if make_kwargs:
            raise TypeError(f"{', '.join(make_kwargs)} can only be given with an id, and this env is already made")
        return env_name
    if is_gymnasium_class(env_name):
        env_name, library = EnvSpec(env_name.__name__, entry_point=env_name), None
    elif not isinstance(env_name, str):
        raise TypeError(f"env_name must be an id or a Gymnasium or gym env, or Gymnasium's class, got {env_name!r}")
    module = require("gym", "gym") if library == "gym" else gymnasium
    try:
        # gym's checker fails under NumPy 2.
        with callbacks_suspended():
            return module.make(env_name, **{"disable_env_checker": True} | make_kwargs)
    except module.error.DependencyNotInstalled as error:
        if "box2d" in str(error).lower() or "pygame" in str(error).lower():
            raise missing("Box2D or pygame", "box2d") from None
        raise
    except module.error.Error as error:
        raise ValueError(f"Cannot make {env_name!r}: {error}") from None
