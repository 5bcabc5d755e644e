"""ProxyEnv, which forwards to the env inside. All wrappers derive from it."""

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, TypeVar, Unpack, cast

from numpy.random import Generator
from numpy.typing import ArrayLike

from rlframe.core import annotated
from rlframe.core.aliases import Action, AnyEnv, AnySeed, Observation, Paths, any_signature
from rlframe.core.checks import Array, member_indices, row_mask, source_indices
from rlframe.core.randomness import derive_rng, make_rng, resolve_seed
from rlframe.env import assignment, clock, paths, wrapper_state
from rlframe.env.attributes import layers as layers
from rlframe.env.base import Env, Step, cached, close_env, default, defined_no_later, is_written_in, seed_env
from rlframe.env.protocols import Members, Policy, Summarize
from rlframe.serializable import SaveError
from rlframe.spaces.base import AnySpace

F = TypeVar("F", bound=Callable[..., object])

KEPT_ON_WRAPPER = frozenset({"observation_space", "action_space", "spec", "horizon", "rng"})
ASKED_OF_MEMBERS = frozenset(
    {"rng", "_space_rng", "seed", "reset", "reset_info", "step", "get_current_obs", "render", "draw", "close"}
    | {"per_member"}
)
"""What `get_attr`, `set_attr` and `call` never look for in a wrapper, where it would stand for the whole batch."""

RawObservations = tuple[Observation, Observation | None]
"""The latest observation, and on a batch with `auto_reset` the final observations that came with it, or else None."""


class RolloutOptions(TypedDict, total=False):
    """The keywords of a batch's `rollout`."""

    summarize: Summarize | None


def batch_method(method: F) -> F:
    """Marks a wrapper's method for batches. Around one env, the name still leads to whatever that env means by it."""
    return cast(F, _BatchMethod(method))


class _BatchMethod:
    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method
        functools.update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is not None and wrapper.nenvs is None:
            return getattr(wrapper.wrapped_env, self.method.__name__)
        return self.method.__get__(wrapper, owner)


def _from_wrapped(name: str) -> Any:
    inherited = default(lambda self: getattr(self._wrapped_env, name, getattr(Env, name)))
    inherited.__doc__ = f"The `{name}` of the env inside, unless the wrapper is given its own."
    return inherited


class ProxyEnv(Env):
    """Wraps one env or a batch, and forwards the attributes and methods that it does not define.

    Forwarding never skips a layer's effect. A subclass that overrides `step` or `reset` may change anything, so the
    methods whose results depend on every layer raise until it defines them too. `Wrapper` spares you that.

    Args:
        wrapped_env: The env or batch to wrap. Put one of Gymnasium's in a `GymEnv` first.
    """

    _wrapped_env: Any
    _bookkeeping: ClassVar[tuple[str, ...]] = ()  # The attributes on which no member's future depends.
    _is_transparent = True  # Set in a class whose own `step` and `reset` keep no state that this class cannot see.

    if TYPE_CHECKING:  # These are forwarded, but pyright ignores `__getattr__` when it asks whether this is a `Batch`.
        auto_reset: Any
        dones: Any

    horizon = _from_wrapped("horizon")
    nenvs = _from_wrapped("nenvs")
    step_seconds = _from_wrapped("step_seconds")

    def __init__(self, wrapped_env: AnyEnv) -> None:
        if isinstance(wrapped_env, type) or not (hasattr(wrapped_env, "step") and hasattr(wrapped_env, "reset")):
            raise TypeError(f"{type(self).__name__} wraps an env, got {wrapped_env!r}")
        libraries = {base.__module__.partition(".")[0] for base in type(wrapped_env).__mro__}
        if libraries & {"gym", "gymnasium"} and not isinstance(wrapped_env, Env):
            raise TypeError(f"{type(self).__name__} wraps an rlframe env: put {wrapped_env} in a GymEnv first")
        self._wrapped_env = wrapped_env

    @default
    def wrapped_env(self) -> AnyEnv:
        """The env directly inside this wrapper."""
        return self._wrapped_env

    @property
    def unwrapped(self) -> AnyEnv:
        return getattr(self._wrapped_env, "unwrapped", self._wrapped_env)

    @default
    def observation_space(self) -> AnySpace:
        """The space of one env's observations. It is that of the env inside, unless the wrapper assigns its own."""
        return self._wrapped_env.observation_space

    @default
    def action_space(self) -> AnySpace:
        """The space of one env's actions. It is that of the env inside, unless the wrapper assigns its own."""
        return self._wrapped_env.action_space

    @cached
    def rng(self) -> Generator:
        """The wrapper's own stream. The seed of the env inside fixes it."""
        return derive_rng(getattr(vars(self).get("_wrapped_env"), "rng", None), purpose=2)

    def seed(self, seed: AnySeed | None = None) -> None:
        seed = resolve_seed(seed)
        seed_env(self._wrapped_env, seed)
        inner = getattr(self._wrapped_env, "rng", None)
        self._set_stream(derive_rng(inner if isinstance(inner, Generator) else make_rng(seed), purpose=2))
        self._seed_space(vars(self).get("action_space"))

    def reset(self, *args: Any, **kwargs: Any) -> Observation:
        return self._wrapped_env.reset(*args, **kwargs)

    def step(self, action: Action) -> Step:
        return self._wrapped_env.step(action)

    def render(self, *args: Any, **kwargs: Any) -> Array | None:
        """Make a picture, as `Env.render` does.

        Args:
            *args: Passed to the `render` of the env inside, unless this wrapper defines `draw`.
            **kwargs: The same, as keywords, such as `mode` or `width`.

        Returns:
            A uint8 array of shape (height, width, 3), or None if the picture is shown in a window.
        """
        if type(self).draw is not ProxyEnv.draw:
            return super().render(*args, **kwargs)
        return self._wrapped_env.render(*args, **kwargs)

    def draw(self, *args: Any, **options: Any) -> Array:
        return self._wrapped_env.draw(*args, **options)

    def log_diagnostics(self, paths: Paths, *args: Any, **kwargs: Any) -> None:
        """Pass the episodes `paths`, with `args` and `kwargs`, to the `log_diagnostics` of the env inside."""
        self._wrapped_env.log_diagnostics(paths, *args, **kwargs)

    def close(self) -> None:
        super().close()
        close_env(self._wrapped_env)

    def set_training_on(self) -> None:
        """Let the statistics of every layer follow the data."""
        getattr(self._wrapped_env, "set_training_on", lambda: None)()

    def set_training_off(self) -> None:
        """Freeze the statistics of every layer."""
        getattr(self._wrapped_env, "set_training_off", lambda: None)()

    def get_current_obs(self) -> Observation:
        """Return the present observation of the env inside, as this wrapper shows it."""
        self._require_own("get_current_obs")
        return self._wrapped_env.get_current_obs()

    def get_env(self, index: int) -> AnyEnv:
        """Return a standalone copy of member number `index` of the batch inside, in copies of all the wrappers."""
        self._require_own("get_env")
        return self._copy_around(self._wrapped_env.get_env(index))

    @batch_method
    def set_env(self, env: AnyEnv, members: Members = None) -> None:
        """Give members of the batch inside the state of one env, with each wrapper's own. It undoes `get_env`.

        What all members share in a wrapper, such as its statistics, stays as it is. You are warned if `env` differs.

        Args:
            env: One env in wrappers of the same classes, such as `get_env` returns. It is not changed.
            members: An index, several, or a mask. None means all.
        """
        self._require_own("set_env")
        ids = member_indices(members, self.nenvs)
        inside, state = self._state_with_env(env, ids)
        with self._unusable_on_error("set_env"):
            self._wrapped_env.set_env(inside, ids)
            vars(self).update(state)

    @batch_method
    def copy_members(self, sources: ArrayLike) -> None:
        """Let member `i` go on as member `sources[i]` would have, in the batch inside and in every wrapper."""
        self._require_own("copy_members")
        ids = source_indices(sources, self.nenvs)
        wrapper_state.warn_of_shared_stream(self)
        state = self._state_from_sources(ids)
        with self._unusable_on_error("copy_members"):
            self._wrapped_env.copy_members(ids)
            vars(self).update(state)

    @any_signature
    @batch_method
    def get_attr(self, name: str, members: Members = None) -> list[Any]:
        """Read `name` in the outermost layer that has it, and return a value for each of `members`, by default all."""
        if not self._has_for_members(name):
            return self._wrapped_env.get_attr(name, *() if members is None else (members,))
        return wrapper_state.get_attr(self, name, members)

    @any_signature
    @batch_method
    def set_attr(self, name: str, values: object, members: Members = None) -> None:
        """Assign `name` in the outermost layer that has it.

        Args:
            name: The attribute's name, which may be dotted.
            values: One value for each of `members`. A single number, string or dict goes to all. In a wrapper, members
                can differ only in the attributes that it lists in `per_member`.
            members: An index, several, or a mask. None means all.
        """
        if not self._has_for_members(name):
            return self._wrapped_env.set_attr(name, values, *() if members is None else (members,))
        return wrapper_state.set_attr(self, name, values, members)

    @any_signature
    @batch_method
    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call the method `name` of the outermost layer that has it, and return a result for each member."""
        if not self._has_for_members(name):
            return self._wrapped_env.call(name, *args, **kwargs)
        return self.call_members(None, name, *args, **kwargs)

    @batch_method
    def call_members(self, members: Members, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call the method `name` for some `members`. A wrapper's runs once, and the other members keep their state."""
        if not self._has_for_members(name):
            return self._wrapped_env.call_members(members, name, *args, **kwargs)
        return wrapper_state.call(self, members, functools.partial(wrapper_state.whole(self, name), *args, **kwargs))

    def truncate(self, mask: ArrayLike, *, after_next_step: bool = False) -> Observation | None:
        """End the episodes of some members of the batch inside.

        Args:
            mask: One bool for each member, true for those whose episodes end.
            after_next_step: If true, they end with the next `step`, as at a time limit. Otherwise they end now.

        Returns:
            None, unless `auto_reset` restarts them now. Then their first observations, with zeros in the other rows.
        """
        if self.auto_reset and not after_next_step:
            self._require_own("truncate", "after_restart", "_restarted")
        with self._unusable_on_error("truncate"):
            first = self._wrapped_env.truncate(mask, after_next_step=after_next_step)
            return None if first is None else self._restarted(row_mask("mask", mask, self.nenvs), first)

    @batch_method
    def restart(self, mask: ArrayLike, **kwargs: Any) -> Observation:
        """Start a new episode in some members of the batch inside, finished or not. The others go on.

        Args:
            mask: One bool for each member, true for those that restart.
            **kwargs: Keywords for the members' `reset`, each with one value per member of the whole batch.

        Returns:
            The first observations of those members, with zeros in the other rows.
        """
        self._require_own("restart", "after_restart", "_restarted")
        mask = row_mask("mask", mask, self.nenvs)
        with self._unusable_on_error("restart"):
            return self._restarted(mask, self._wrapped_env.restart(mask, **kwargs))

    def rollout(
        self, policy: Policy, max_path_length: int | None = None, **options: Unpack[RolloutOptions]
    ) -> list[Any]:
        """Run one new episode in each member of the batch inside, through every wrapper.

        Wrappers live in this process, so the policy runs here too. For one env, call `rlframe.rollout`.

        Args:
            policy: A function from observations to actions, or an object with `get_action` or `get_actions`.
            max_path_length: The most steps in an episode. The env's `horizon` holds too.
            **options: `summarize`, a function that turns each `Path` into what you want to keep of it.

        Returns:
            The `Path` of each member, or what `summarize` made of it.
        """
        if self.nenvs is None:
            raise TypeError("rollout is a method of batches. For one env, call rlframe.rollout(env, agent, length).")
        return paths.wrapped_batch_paths(self, policy, max_path_length, **options)

    def after_restart(self, mask: Array, observations: Observation) -> Observation:
        """Follow a `restart` or a restarting `truncate`. Define it if your wrapper overrides `step` or `reset`.

        Args:
            mask: One bool for each member, true for those that have restarted.
            observations: What the batch inside gave, with zeros in the rows of the other members.

        Returns:
            This layer's version of `observations`.
        """
        return observations

    def unnormalized_observations(self) -> RawObservations | None:
        """Return the latest observation and final observations before normalisation, or None if no layer normalises."""
        inner = self._wrapped_env
        return inner.unnormalized_observations() if isinstance(inner, ProxyEnv) else None

    def _restarted(self, mask: Array, observations: Any) -> Any:
        # Wrappers written for 1.0.0 override this.
        return self.after_restart(mask, observations)

    def _require_own(self, method: str, *or_hooks: str) -> None:
        cls = type(self)
        for base in cls.__mro__:
            if any(name in vars(base) for name in (method, *or_hooks)):
                return
            if (is_written_in(base, "step") or is_written_in(base, "reset")) and "_is_transparent" not in vars(base):
                raise NotImplementedError(
                    f"{cls.__name__} overrides step or reset, so forwarding {method} would skip its effect. "
                    f"Define {cls.__name__}.{method}."
                )

    def _copy_around(self, member: Any, *shared: Any) -> Any:
        """A copy of this layer around `member`. The objects in `shared` are not copied."""
        single = copy.deepcopy(self, {id(self._wrapped_env): member} | {id(value): value for value in shared})
        clock.set_age(single, clock.age(member) or 0)
        return single

    def _state_with_env(self, env: Any, ids: Array) -> tuple[Any, dict[str, Any]]:
        """What `set_env` passes on, and this layer's attributes once the members `ids` have the state of `env`."""
        state = wrapper_state.with_env(self, env, ids)
        return env._wrapped_env, state

    def _state_from_sources(self, sources: Array) -> dict[str, Any]:
        """This layer's attributes after `copy_members(sources)`."""
        return wrapper_state.from_sources(self, sources)

    def _has_for_members(self, name: str) -> bool:
        """Whether `name` is this layer's, and not just forwarded as by every `ProxyEnv`."""
        first, cls = str(name).partition(".")[0], type(self)
        is_own = first in vars(self) or getattr(cls, first, cls) is not getattr(ProxyEnv, first, cls)
        return (is_own or first in wrapper_state.names(cls)) and first not in ASKED_OF_MEMBERS

    @contextlib.contextmanager
    def _unusable_on_error(self, action: str) -> Iterator[None]:
        """If the block moves the batch inside and then fails, this layer refuses to go on until it is reset."""
        self._require_whole()
        before = clock.reading(self)
        try:
            yield
        except BaseException as error:
            if clock.reading(self) != before:
                self._note_midway(action, error)
            raise

    def _note_midway(self, action: str, error: BaseException) -> None:
        if "_wrapped_env" in vars(self) and self.nenvs is not None:
            self._left_midway = self._left_midway or f"its {action} was stopped by {type(error).__name__}"

    def _require_whole(self, error: type[Exception] = RuntimeError, cannot: str = "go on") -> None:
        if self._left_midway:
            raise error(
                f"This {type(self).__name__} cannot {cannot}: {self._left_midway}. The batch may have moved on without "
                "it: call reset() first, or load a checkpoint."
            )

    def __getstate__(self) -> dict[str, Any]:
        self._require_whole(SaveError, "be saved")
        return super().__getstate__()

    def joined_batch(self, index: int) -> None:
        if isinstance(self._wrapped_env, Env):
            self._wrapped_env.joined_batch(index)

    def holds_attribute(self, name: str) -> bool:
        return super().holds_attribute(name) or self._held_inside(name)

    def _held_inside(self, name: str) -> bool:
        inner = vars(self).get("_wrapped_env")
        return inner.holds_attribute(name) if isinstance(inner, Env) else hasattr(inner, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name) or "_wrapped_env" not in vars(self):
            # A property that raised AttributeError lands here too. This raises its error again.
            return object.__getattribute__(self, name)
        return getattr(self._wrapped_env, name)

    def __dir__(self) -> list[str]:
        inside = dir(self._wrapped_env) if "_wrapped_env" in vars(self) else []
        return list({*super().__dir__(), *(name for name in inside if not name.startswith("_"))})

    def __setattr__(self, name: str, value: Any) -> None:
        own = name[0] == "_" or name in self.__dict__ or name in KEPT_ON_WRAPPER or hasattr(type(self), name)
        if own or not self._held_inside(name) or assignment.is_own(self, name, sys._getframe(1)):
            super().__setattr__(name, value)
        else:
            setattr(self._wrapped_env, name, value)


def check_reset(env: Any, keywords: dict[str, object]) -> object:
    """Raise if `env.reset(**keywords)` is known to. What a user's own `reset` does with them is not known."""
    if hasattr(type(env), "check_reset") and defined_no_later(type(env), "check_reset", than="reset"):
        return env.check_reset(**keywords)
    try:
        signature = annotated.signature(env.reset, follow_wrapped=False)
        bound = signature.bind(**keywords)
    except ValueError:  # A compiled function need not have a signature.
        return None
    except TypeError as error:
        raise TypeError(f"{type(env).__name__}.reset cannot take the keywords {list(keywords)}: {error}") from None
    if isinstance(env, ProxyEnv) and getattr(env.reset, "__module__", "").partition(".")[0] == "rlframe":
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD and (passed_on := bound.arguments.get(name)):
                check_reset(env.wrapped_env, passed_on)
    return None


def reset_info(env: object) -> dict[str, Any]:
    """The `info` of `env`'s latest reset, from the outermost layer that has the method `reset_info`."""
    return next((layer.reset_info() for layer in layers(env) if callable(getattr(type(layer), "reset_info", None))), {})
