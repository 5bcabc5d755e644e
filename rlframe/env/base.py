"""The interface that every environment keeps."""

import collections
import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

from rlframe.core.checks import Array
from rlframe.core.randomness import derive_rng, make_rng, overwrite_rng
from rlframe.rendering.window import Window
from rlframe.serializable import Serializable, SerializableBase
from rlframe.spaces import Space
from rlframe.spaces.base import sampling_from

TRUNCATED = "TimeLimit.truncated"
SPACES = ("observation_space", "action_space")


class Step(collections.namedtuple("Step", "observation reward done info")):
    """What `step` returns. Build it as `Step(observation, reward, done, **info)`, or with `info` as a fourth value."""

    __slots__ = ()

    def __new__(cls, observation: Any, reward: Any, done: Any, _info: Any = None, **info: Any) -> Self:
        if _info is not None:
            info = {**_info, **info} if info else _info
        return tuple.__new__(cls, (observation, reward, done, info))


class EnvSpec(Serializable):
    """The two spaces of an env, which is all that a policy or a replay buffer needs to know of it."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and all(getattr(self, name) == getattr(other, name) for name in SPACES)

    def __hash__(self) -> int:
        return hash((self.observation_space, self.action_space))


class default:
    """Like `property`, except that assigning to the attribute replaces it."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self.compute(instance)


class cached(default):
    """A `default` that is computed once. Spaces made meanwhile sample from the env's stream."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with sampling_from(lambda: instance._space_rng):
            value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


class SpaceProperty(property):
    """A subclass's `action_space` property. It may build a new space on each call; all share the env's stream."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with sampling_from(lambda: instance._space_rng):
            return super().__get__(instance, owner)

    def __reduce__(self) -> Any:
        return SpaceProperty, (self.fget, self.fset, self.fdel)


@Serializable.register
class Env(SerializableBase):
    """An environment. Subclasses define `reset`, `step`, `observation_space` and `action_space`."""

    observation_space: Any
    action_space: Any

    horizon: Any = None
    """The most steps that samplers take in one episode, or None."""

    nenvs: Any = None
    """The number of members, if this is a batch or wraps one."""

    step_seconds: Any = 5e-6
    """Roughly how long a step takes. From it an EnvBatcher judges whether worker processes would pay off."""

    shown_by_batch: ClassVar[tuple[str, ...]] = ()
    """Attributes that are equal in all members of an EnvBatcher, which then has them too."""

    _cloned_as_argument = True
    _transient: ClassVar[tuple[str, ...]] = ("_window",)
    _window: Window | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in SPACES:
            if type(found := getattr(cls, name, None)) is property:
                setattr(cls, name, SpaceProperty(found.fget, found.fset, found.fdel))

    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            self._set_stream(make_rng(seed))

    def _construct(self, run_constructor: Callable[[], None]) -> None:
        with sampling_from(lambda: self._space_rng):
            super()._construct(run_constructor)
        stream = self._space_rng  # Both streams must exist before the first pickle, or its copies would differ.
        for name in SPACES:
            if name not in vars(self) and isinstance(shared := getattr(type(self), name, None), Space):
                vars(self)[name] = copy.copy(shared)
                vars(self)[name].rng = stream

    @cached
    def rng(self) -> Any:
        """The env's own random stream, a `numpy.random.Generator`."""
        return make_rng(None)

    @cached
    def _space_rng(self) -> Any:
        # Apart from `rng`, so that sampling an action does not change the next reset.
        return derive_rng(self.rng, purpose=1)

    def seed(self, seed: int | None = None) -> None:
        """Restart the env's random stream, and that of `action_space.sample()`."""
        self._set_stream(make_rng(seed))
        self._seed_space(getattr(self, "action_space", None))

    def _seed_space(self, space: Any) -> None:
        if isinstance(space, Space):
            space.rng = overwrite_rng(space.rng, self._space_rng)

    def _set_stream(self, rng: Any) -> None:
        own = vars(self)
        own["rng"] = overwrite_rng(own.get("rng"), rng)
        own["_space_rng"] = overwrite_rng(own.get("_space_rng"), derive_rng(rng, purpose=1))

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        """Start an episode and return its first observation."""
        raise NotImplementedError(f"{type(self).__name__} must define reset()")

    def step(self, action: Any) -> Step:
        """Apply one action."""
        raise NotImplementedError(f"{type(self).__name__} must define step(action)")

    @default
    def spec(self) -> EnvSpec:
        return EnvSpec(self.observation_space, self.action_space)

    @default
    def action_dim(self) -> int:
        return self.action_space.flat_dim

    @property
    def unwrapped(self) -> Any:
        """The env inside all wrappers."""
        return self

    def render(self, mode: str = "rgb_array", **options: Any) -> Array | None:
        """Return a (height, width, 3) uint8 image, or with `mode="human"` show it in a window."""
        if mode == "rgb_array":
            return self.draw(**options)
        if mode != "human":
            raise ValueError(f'mode must be "rgb_array" or "human", got {mode!r}')
        if self._window is None:
            self._window = Window(type(self).__name__)
        self._window.show(self.draw(**options))
        return None

    def draw(self, *args: Any, **options: Any) -> Array:
        """The image that `render` returns or shows."""
        raise NotImplementedError(f"{type(self).__name__} has no picture: define draw() to return an RGB array")

    def log_diagnostics(self, paths: Any) -> None:
        """A hook for logging figures about a list of paths."""

    def close(self) -> None:
        """Free windows, renderers and workers."""
        if self._window is not None:
            self._window.close()
            self._window = None

    def terminate(self) -> None:
        """rllab's name for `close`."""
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        close_env(self)

    def holds_attribute(self, name: str) -> bool:
        """Whether assigning `name` on a wrapper is meant for this env."""
        return name in vars(self) or hasattr(type(self), name)

    def joined_batch(self, index: int) -> None:
        """Called when the env becomes member `index` of an EnvBatcher."""


def close_env(env: Any) -> None:
    """Close `env` once, by whichever of the two names its class overrides."""
    if not isinstance(env, Env):
        getattr(env, "close", lambda: None)()
    elif type(env).terminate is Env.terminate or defined_no_later(type(env), "close", than="terminate"):
        env.close()
    else:
        env.terminate()


def seed_env(env: Any, seed: int) -> None:
    # Through the class, because research code often keeps a number in `self.seed`.
    if callable(method := getattr(type(env), "seed", None)):
        method(env, seed)


def defined_no_later(cls: type, name: str, than: str) -> bool:
    """Whether looking up the bases of `cls` finds `name` before `than`, or in the same class."""
    return next((name in vars(base) for base in cls.__mro__ if name in vars(base) or than in vars(base)), False)
