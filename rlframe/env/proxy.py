"""ProxyEnv, the base of all wrappers."""

import copy
import sys
from types import FrameType
from typing import Any

from numpy.random import Generator

from rlframe.core.checks import Array, row_mask
from rlframe.core.randomness import derive_rng, make_rng, resolve_seed
from rlframe.env import paths
from rlframe.env.base import Env, Step, cached, close_env, default, defined_no_later, seed_env

KEPT_ON_WRAPPER = frozenset({"observation_space", "action_space", "spec", "horizon", "rng"})


def _from_wrapped(name: str) -> Any:
    return default(lambda self: getattr(self._wrapped_env, name, getattr(Env, name)))


class ProxyEnv(Env):
    """Wraps one env or a batch, and forwards whatever it does not define.

    Forwarding never skips a layer's effect. A subclass that overrides `step` or `reset` may change anything, so
    the methods whose results depend on every layer raise until it defines them too.
    """

    _wrapped_env: Any

    horizon = _from_wrapped("horizon")
    nenvs = _from_wrapped("nenvs")
    step_seconds = _from_wrapped("step_seconds")

    def __init__(self, wrapped_env: Any) -> None:
        if isinstance(wrapped_env, type) or not (hasattr(wrapped_env, "step") and hasattr(wrapped_env, "reset")):
            raise TypeError(f"{type(self).__name__} wraps an env, got {wrapped_env!r}")
        libraries = {base.__module__.partition(".")[0] for base in type(wrapped_env).__mro__}
        if libraries & {"gym", "gymnasium"} and not isinstance(wrapped_env, Env):
            raise TypeError(f"{type(self).__name__} wraps an rlframe env: put {wrapped_env} in a GymEnv first")
        self._wrapped_env = wrapped_env

    @default
    def wrapped_env(self) -> Any:
        return self._wrapped_env

    @property
    def unwrapped(self) -> Any:
        return getattr(self._wrapped_env, "unwrapped", self._wrapped_env)

    @default
    def observation_space(self) -> Any:
        return self._wrapped_env.observation_space

    @default
    def action_space(self) -> Any:
        return self._wrapped_env.action_space

    @cached
    def rng(self) -> Any:
        """The wrapper's own stream. The seed of the env inside fixes it."""
        return derive_rng(getattr(vars(self).get("_wrapped_env"), "rng", None), purpose=2)

    def seed(self, seed: int | None = None) -> None:
        seed = resolve_seed(seed)
        seed_env(self._wrapped_env, seed)
        inner = getattr(self._wrapped_env, "rng", None)
        self._set_stream(derive_rng(inner if isinstance(inner, Generator) else make_rng(seed), purpose=2))
        self._seed_space(vars(self).get("action_space"))

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self._wrapped_env.reset(*args, **kwargs)

    def step(self, action: Any) -> Step:
        return self._wrapped_env.step(action)

    def render(self, *args: Any, **kwargs: Any) -> Array | None:
        if type(self).draw is not ProxyEnv.draw:
            return super().render(*args, **kwargs)
        return self._wrapped_env.render(*args, **kwargs)

    def draw(self, *args: Any, **options: Any) -> Array:
        return self._wrapped_env.draw(*args, **options)

    def log_diagnostics(self, paths: Any, *args: Any, **kwargs: Any) -> None:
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

    def get_current_obs(self) -> Any:
        self._require_own("get_current_obs")
        return self._wrapped_env.get_current_obs()

    def get_env(self, index: int) -> Any:
        """A standalone copy of one member of the batch inside, in copies of all the wrappers."""
        self._require_own("get_env")
        return self._copy_around(self._wrapped_env.get_env(index))

    def truncate(self, mask: Any, *, after_next_step: bool = False) -> Any:
        """See `EnvBatcher.truncate`."""
        if self.auto_reset and not after_next_step:
            self._require_own("truncate", "_restarted")
        observations = self._wrapped_env.truncate(mask, after_next_step=after_next_step)
        return None if observations is None else self._restarted(row_mask("mask", mask, self.nenvs), observations)

    def rollout(self, policy: Any, max_path_length: int | None = None, **options: Any) -> list[Any]:
        """See `EnvBatcher.rollout`. Wrappers live in this process, so the policy stays here too."""
        if self.nenvs is None:
            raise TypeError("rollout is a method of batches. For one env, call rlframe.rollout(env, agent, length).")
        return paths.wrapped_batch_paths(self, policy, max_path_length, **options)

    def _restarted(self, mask: Array, observations: Any) -> Any:
        """This layer's version of the `observations` that `truncate` got from the batch inside."""
        return observations

    def _unnormalized(self) -> tuple[Any, Any] | None:
        """The latest observation and final observation without normalisation. None if no layer normalises."""
        inner = self._wrapped_env
        return inner._unnormalized() if isinstance(inner, ProxyEnv) else None

    def _require_own(self, method: str, *or_hooks: str) -> None:
        cls = type(self)
        if not any(
            defined_no_later(cls, name, than="step") and defined_no_later(cls, name, than="reset")
            for name in (method, *or_hooks)
        ):
            raise NotImplementedError(
                f"{cls.__name__} overrides step or reset, so forwarding {method} would skip its effect. "
                f"Define {cls.__name__}.{method}."
            )

    def _copy_around(self, member: Any, *shared: Any) -> Any:
        """A copy of this layer around `member`. The objects in `shared` are not copied."""
        return copy.deepcopy(self, {id(self._wrapped_env): member} | {id(value): value for value in shared})

    def _join_batch(self, index: int) -> None:
        if isinstance(self._wrapped_env, Env):
            self._wrapped_env._join_batch(index)

    def _holds(self, name: str) -> bool:
        return super()._holds(name) or self._held_inside(name)

    def _held_inside(self, name: str) -> bool:
        inner = vars(self).get("_wrapped_env")
        return inner._holds(name) if isinstance(inner, Env) else hasattr(inner, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name) or "_wrapped_env" not in vars(self):
            # A property that raised AttributeError lands here too. This raises its error again.
            return object.__getattribute__(self, name)
        return getattr(self._wrapped_env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = name[0] == "_" or name in self.__dict__ or name in KEPT_ON_WRAPPER or hasattr(type(self), name)
        if own or not self._held_inside(name) or _is_method_of(self, sys._getframe(1)):
            super().__setattr__(name, value)
        else:
            setattr(self._wrapped_env, name, value)


def _is_method_of(wrapper: ProxyEnv, frame: FrameType) -> bool:
    """Whether `frame` runs code of the wrapper's class, on this wrapper."""
    scopes = frame.f_code.co_qualname.split(".")[:-1]
    if not any(base.__name__ in scopes for base in type(wrapper).__mro__):
        return False
    first_argument = frame.f_code.co_varnames[0] if frame.f_code.co_argcount else "self"
    return frame.f_locals.get("self", frame.f_locals.get(first_argument)) is wrapper
