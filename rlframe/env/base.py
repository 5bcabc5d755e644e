"""The interface that every environment keeps."""

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

from numpy.random import Generator

from rlframe.core.aliases import Action, AnyEnv, AnySeed, Integer, Observation, Paths
from rlframe.core.checks import Array
from rlframe.core.randomness import derive_rng, make_rng, overwrite_rng, with_seed
from rlframe.core.trees import Info
from rlframe.env import attributes, clock
from rlframe.env.clock import TRUNCATED as TRUNCATED
from rlframe.rendering.window import Window
from rlframe.serializable import Serializable, SerializableBase
from rlframe.spaces import Space
from rlframe.spaces.base import AnySpace, GlobalUntilSeeded, sampling_from

T_co = TypeVar("T_co", covariant=True)

rllab_bases: dict[str, type] = {}
"""For each module that has imported `Env` from rllab, the base that its subclasses get in place of `Env` itself."""

if TYPE_CHECKING:  # Type variables have defaults from Python 3.13 on. Type checkers bring typing_extensions along.
    import typing_extensions

    Reward = typing_extensions.TypeVar("Reward", covariant=True, default=Any)
    Done = typing_extensions.TypeVar("Done", covariant=True, default=Any)
else:
    Reward, Done = TypeVar("Reward", covariant=True), TypeVar("Done", covariant=True)

SPACES = ("observation_space", "action_space")


class _StepFields(NamedTuple, Generic[Reward, Done]):
    observation: Observation
    reward: Reward
    done: Done
    info: Info


class Step(_StepFields[Reward, Done]):
    """What `step` returns, as the named tuple `(observation, reward, done, info)`.

    Build it as `Step(observation, reward, done, **info)`, or with the dict `info` as a fourth value.

    Args:
        observation: What the env shows after the step.
        reward: The step's reward. It is a float for one env, and on a batch an array with one for each member.
        done: Whether the episode has ended. It is a bool for one env, and on a batch an array.
        _info: The entries of `info`, as a dict.
        **info: Entries of `info`, as keywords. They win over those of the dict.
    """

    __slots__ = ()

    def __new__(
        cls, observation: Observation, reward: Reward, done: Done, _info: Info | None = None, **info: object
    ) -> Self:
        if _info is not None:
            info = {**_info, **info} if info else _info
        return tuple.__new__(cls, (observation, reward, done, info))


class EnvSpec(Serializable):
    """The two spaces of an env, which is all that a policy or a replay buffer needs to know of it.

    Args:
        observation_space: The space of the env's observations.
        action_space: The space of its actions.
    """

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space: AnySpace = observation_space
        self.action_space: AnySpace = action_space

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and all(getattr(self, name) == getattr(other, name) for name in SPACES)

    def __hash__(self) -> int:
        return hash((self.observation_space, self.action_space))


class default(Generic[T_co]):
    """Like `property`, except that assigning to the attribute replaces it."""

    def __init__(self, compute: Callable[[Any], T_co]) -> None:
        self.compute = self.__wrapped__ = compute  # `inspect.getsource` follows the second.
        self.__doc__ = compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T_co: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | T_co:
        return self if instance is None else self.compute(instance)

    if TYPE_CHECKING:  # At run time it has none, which is what lets an instance's own attribute win.

        def __set__(self, instance: object, value: Any) -> None: ...


class cached(default[T_co]):
    """A `default` that is computed once. Spaces made meanwhile sample from the env's stream."""

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T_co: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Self | T_co:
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
    """An environment. A subclass defines `reset`, `step`, `observation_space` and `action_space`.

    It draws its random numbers from `self.rng`. All its attributes are saved when it is pickled, so it needs no saving
    code. In a `with` statement, it is closed at the end of the block.

    Args:
        seed: Fixes `rng` and the samples of the env's spaces. Without it, one is drawn from the global `np.random`.
    """

    if TYPE_CHECKING:  # Declared so, a subclass may define each by assignment, in its class body or as a property.

        @default
        def observation_space(self) -> AnySpace:
            """The space of one env's observations."""
            raise NotImplementedError

        @default
        def action_space(self) -> AnySpace:
            """The space of one env's actions."""
            raise NotImplementedError

    horizon: Any = None
    """The most steps that samplers take in one episode, or None."""

    nenvs: int | Any = None
    """The number of members, if this is a batch or wraps one. Otherwise None."""

    step_seconds: float = 5e-6
    """Roughly how long a step takes. From it an EnvBatcher judges whether worker processes would pay off."""

    shown_by_batch: ClassVar[tuple[str, ...]] = ()
    """Attributes that are equal in all members of an EnvBatcher, which then has them too."""

    _cloned_as_argument = True
    _spaces_sample_globally = False  # True in rllab's `Env`.
    _transient: ClassVar[tuple[str, ...]] = ("_window",)
    _window: Window | None = None
    _rlframe_clock: Any = (0, 0)  # See clock.py.
    _moves_own_clock: ClassVar[bool] = False  # True where `step` and `reset` do so themselves, as in a batch.
    _left_midway: str | None = None  # In a wrapper around a batch: what has stopped a step or a reset half way.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if cls.__module__ in rllab_bases and [base for base in cls.__bases__ if issubclass(base, Env)] == [Env]:
            cls.__bases__ = tuple(rllab_bases[cls.__module__] if base is Env else base for base in cls.__bases__)
        super().__init_subclass__(**kwargs)
        for name in SPACES:
            if type(found := getattr(cls, name, None)) is property:
                setattr(cls, name, SpaceProperty(found.fget, found.fset, found.fdel))
        for name in () if cls._moves_own_clock else ("step", "reset"):
            clock.install(cls, name)

    def __init__(self, seed: Integer | None = None) -> None:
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
    def rng(self) -> Generator:
        """The env's own random stream, a `numpy.random.Generator`."""
        return make_rng(None)

    @cached
    def _space_rng(self) -> Any:
        # Apart from `rng`, so that sampling an action does not change the next reset.
        own = derive_rng(self.rng, purpose=1)
        is_inside_global = isinstance(getattr(vars(self).get("_wrapped_env"), "_space_rng", None), GlobalUntilSeeded)
        return GlobalUntilSeeded() if self._spaces_sample_globally or is_inside_global else own

    def seed(self, seed: AnySeed | None = None) -> None:
        """Restart the env's random stream, and that of `action_space.sample()`. On a wrapper it reaches every layer.

        Args:
            seed: A whole number of at least 0. Without it, one is drawn from the global `np.random`.
        """
        self._set_stream(make_rng(seed))
        self._seed_space(getattr(self, "action_space", None))

    def _seed_space(self, space: Any) -> None:
        if isinstance(space, Space):
            space.rng = overwrite_rng(space.rng, self._space_rng)

    def _set_stream(self, rng: Any) -> None:
        own = vars(self)
        own["rng"] = overwrite_rng(own.get("rng"), rng)
        shared = own.get("_space_rng")
        own["_space_rng"] = overwrite_rng(shared, derive_rng(rng, purpose=1))
        if isinstance(shared, GlobalUntilSeeded):
            shared.source = own["_space_rng"]

    def reset(self, *args: Any, **kwargs: Any) -> Observation:
        """Start an episode.

        Args:
            *args: Whatever the env's own class takes, such as a state to start from. Wrappers pass them on.
            **kwargs: The same, as keywords.

        Returns:
            The episode's first observation.
        """
        raise NotImplementedError(f"{type(self).__name__} must define reset()")

    def step(self, action: Action) -> Step:
        """Apply one action.

        Args:
            action: An element of `action_space`. A batch takes one row for each member.

        Returns:
            The next observation, the reward, whether the episode has ended, and a dict of further information.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step(action)")

    @default
    def spec(self) -> EnvSpec:
        """The env's two spaces, as an `EnvSpec`."""
        return EnvSpec(self.observation_space, self.action_space)

    @default
    def action_dim(self) -> int:
        """The length of a flattened action."""
        return self.action_space.flat_dim

    @property
    def unwrapped(self) -> AnyEnv:
        """The env inside all wrappers."""
        return self

    def render(self, mode: str = "rgb_array", **options: Any) -> Array | None:
        """Make a picture of the env as it is now. This never changes a trajectory.

        Args:
            mode: `"rgb_array"` returns the picture, and `"human"` shows it in a window.
            **options: Passed to `draw`. MuJoCo envs take `width`, `height` and `camera`.

        Returns:
            A uint8 array of shape (height, width, 3), or None if the picture is shown.

        Raises:
            RenderError: If the machine has no OpenGL that the env needs, or no display for a window.
        """
        if mode == "rgb_array":
            return self.draw(**options)
        if mode != "human":
            raise ValueError(f'mode must be "rgb_array" or "human", got {mode!r}')
        if self._window is None:
            self._window = Window(type(self).__name__)
        self._window.show(self.draw(**options))
        return None

    def draw(self, *args: Any, **options: Any) -> Array:
        """Make the picture that `render` returns or shows. Define this to give an env of your own both.

        Args:
            *args: Whatever the env's own class takes.
            **options: The keywords that `render` was given.

        Returns:
            A uint8 array of shape (height, width, 3).
        """
        raise NotImplementedError(f"{type(self).__name__} has no picture: define draw() to return an RGB array")

    def log_diagnostics(self, paths: Paths, *args: Any, **kwargs: Any) -> None:
        """Log figures about episodes. By default it does nothing; rllab's trainers call it.

        Args:
            paths: A list of episodes.
            *args: Whatever the trainer adds, such as a prefix for the figures' names.
            **kwargs: The same, as keywords.
        """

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

    def get_wrapper_attr(self, name: str) -> Any:
        """Read an attribute from the outermost layer that has it: a wrapper, the env, or one inside a `GymEnv`.

        Args:
            name: The attribute's name. It may be dotted, as in `"model.opt.gravity"`.

        Returns:
            The attribute itself, and not a copy.
        """
        return attributes.get(self, name)

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        """Assign an attribute in the outermost layer that has it: a wrapper, the env, or one inside a `GymEnv`.

        Args:
            name: The attribute's name. It may be dotted, as in `"data.qpos"`. An array of MuJoCo's is written into.
            value: Its new value.
            force: Whether this env gets the attribute if no layer has it.

        Returns:
            Whether the attribute has been assigned.
        """
        if force and attributes.holder(self, name) is None:
            attributes.warn_if_misnamed(self, name)
        if is_assigned := force or self.has_wrapper_attr(name):
            attributes.set(self, name, value)
            if name.partition(".")[0] == "data":
                clock.note_move(attributes.layers(self)[-1])
        return is_assigned

    def has_wrapper_attr(self, name: str) -> bool:
        """Return whether `get_wrapper_attr` finds `name`."""
        try:
            attributes.get(self, name)
        except AttributeError:
            return False
        return True

    def holds_attribute(self, name: str) -> bool:
        """Return whether this env has the attribute `name`, so that assigning it on a wrapper is meant for this env."""
        return attributes.defines(self, name)

    def joined_batch(self, index: int) -> None:
        """Called when the env becomes member number `index` of an `EnvBatcher`. By default it does nothing."""

    def _note_midway(self, action: str, error: BaseException) -> None:
        """`error` has stopped a step or a reset. One env has no members that could be left at different points."""

    def _foreign_layers(self) -> list[Any]:
        """The wrappers and the env of another library that this env stands for, from the outside in."""
        return []

    def _assign_foreign(self, layer: object, name: str, value: object) -> None:
        """Assign `name` in one of those layers."""
        attributes.assign(layer, name, value)


def close_env(env: Any) -> None:
    """Close `env` once, by whichever of the two names its class overrides."""
    if not isinstance(env, Env):
        getattr(env, "close", lambda: None)()
    elif type(env).terminate is Env.terminate or defined_no_later(type(env), "close", than="terminate"):
        env.close()
    else:
        env.terminate()


def seed_env(env: Any, seed: Integer) -> None:
    # Through the class, because research code often keeps a number in `self.seed`.
    if callable(method := getattr(type(env), "seed", None)):
        with_seed(functools.partial(method, env), seed)


def defined_no_later(cls: type, name: str, than: str) -> bool:
    """Whether looking up the bases of `cls` finds `name` before `than`, or in the same class."""
    first = next((base for base in cls.__mro__ if is_written_in(base, name) or is_written_in(base, than)), object)
    return is_written_in(first, name)


def is_written_in(cls: type, name: str) -> bool:
    """Whether the body of `cls` defines `name`. A method of a base that only moves the clock there does not count."""
    return name in vars(cls) and getattr(vars(cls)[name], "is_inherited", False) is not True
