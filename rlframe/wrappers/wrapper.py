"""Wrapper: hooks that are written once, and run for one env or for the members of a batch."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core import annotated, trees
from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import Array, all_true, any_true
from rlframe.core.trees import Info as Info
from rlframe.env import rows, wrapper_state
from rlframe.env.base import TRUNCATED, Env, Step, default
from rlframe.env.proxy import ProxyEnv, RawObservations, batch_method, check_reset, layers
from rlframe.serializable.arguments import inherited


class Wrapper(ProxyEnv):
    """The base of your own wrappers. Override any of its hooks, which serve one env and a batch alike.

    A reset calls `episode_started`. A step calls `inner_action`, steps the env inside, and calls `episode_stepped` and
    `ends_episode`. Both then call `update_statistics` and `outer_observation`.

    On a batch, the hooks' arguments and the `per_member` attributes have a leading axis, with one row for each member
    that the hook is called for. Restarts, finished members and final observations need no code.

    Args:
        env: The env or batch to wrap.
    """

    per_member: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold a value for each member: arrays, or dicts and tuples of them. Bases' names count too.

    `reset` and `restart` take them as keywords.
    """

    shared_by_copies: ClassVar[tuple[str, ...]] = ()
    """The attributes, such as a network, that `get_env` shares with its result and does not copy."""

    _n: Any = default(lambda self: self.nenvs)
    _active: Array | None = None  # The members that took the last step or have restarted since. None if all.
    _rows: Array | None = None  # The members that the running hook is called for. None if all.
    _reset_keywords: dict[str, Any] | None = None  # The `per_member` attributes that the running reset has as keywords.
    _bookkeeping: ClassVar[tuple[str, ...]] = ("_n", "_active", "_rows")
    _is_transparent = True
    _checks_overrides: ClassVar[bool] = True  # False in classes whose released subclasses may rely on no check.

    # Hooks get and give copies, so that they may keep and edit any array. A class whose hooks do neither spares itself
    # the time. Its subclasses do not inherit that.
    _needs_copies: ClassVar[bool] = False
    _reads_reached: ClassVar[bool] = True  # Whether such a class looks at the observation that a step has led to.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._needs_copies = vars(cls).get("_needs_copies", True)

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._n = self.nenvs

    def episode_started(self, observation: Observation) -> None:
        """Hook: set the `per_member` attributes for a new episode. It runs at each reset or restart.

        Args:
            observation: The episode's first observation, as the env inside gave it.
        """

    def inner_action(self, action: Action) -> Action:
        """Hook: change an action on its way in. By default it stays as it is.

        Args:
            action: The action that the caller gave.

        Returns:
            The action for the env inside.
        """
        return action

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        """Hook: follow a step of the env inside, and give its reward.

        Args:
            action: The action that the caller gave.
            observation: The inner observation that the step led to, even if the member has since restarted.
            reward: The reward of the env inside.
            done: Whether the env inside has ended the episode.
            info: The step's `info`, to which entries may be added.

        Returns:
            The reward that the caller gets. By default it is `reward`.
        """
        return reward

    def ends_episode(self, observation: Observation) -> Bools:
        """Hook: decide whether the task is over, although the env inside may go on. By default it never is.

        Args:
            observation: The inner observation that the step led to.

        Returns:
            A bool, or on a batch one for each member.
        """
        return False

    def update_statistics(self, observations: Observation) -> None:
        """Hook: learn from observations that are about to be handed on. It runs once for each reset, restart and step.

        Args:
            observations: The inner observations. They have a leading axis, even those of one env.
        """

    def outer_observation(self, observation: Observation) -> Observation:
        """Hook: change an observation on its way out. It may run at any time, so it must change no attribute.

        Args:
            observation: An observation of the env inside, which may be a final one.

        Returns:
            What the caller sees. By default it is `observation`.
        """
        return observation

    @property
    def leading_shape(self) -> tuple[int, ...]:
        """The leading axes of the running hook's arrays: `()` for one env, and on a batch `(number of rows,)`."""
        if self._n is None:
            return ()
        return (self._n if self._rows is None else len(self._rows),)

    def reset(self, *args: Any, **kwargs: Any) -> Observation:
        given = self._take_keywords(kwargs) if kwargs else None
        observation = self._wrapped_env.reset(*args, **kwargs)
        try:
            self._active = None
            self._start_with_keywords(
                trees.snapshot(observation) if wrapper_state.names(type(self)) else observation, given
            )
            if self._n is not None:
                vars(self).update(self._state())
            self._receive(observation, None, None)
            return self._shown_to_caller(observation)
        except Exception as error:
            self._note_midway("reset", error)
            raise

    def step(self, action: Action) -> Step:
        if self._awaits_reset():
            raise RuntimeError(f"Call reset() on the {type(self).__name__} before step()")
        copies = self._needs_copies
        before = self._state_copy() if copies and type(self).inner_action is not Wrapper.inner_action else None
        try:
            inner = (
                self.inner_action(action)
                if before is None
                else self._copy_if_aliased(self.inner_action(rows.copied(action)))
            )
            result = self._step_inside(inner)
        except BaseException:
            vars(self).update(before or {})  # A refused step changes nothing.
            raise
        if self._n is not None:
            try:
                return self._finish_batch_step(action, result, before)
            except Exception as error:
                self._note_midway("step", error)
                raise
        observation, reward, done, info = result
        info = {**info}
        reward = (self._stepped_on_copies if copies else self.episode_stepped)(action, observation, reward, done, info)
        if self.ends_episode(observation):
            done = True
            if TRUNCATED in info:  # The end of the task takes precedence over a time limit.
                info[TRUNCATED] = False
        self._receive(observation, None, None)
        return tuple.__new__(Step, (self._shown_to_caller(observation), reward, done, info))

    def _step_inside(self, action: Action) -> Step:
        return self._wrapped_env.step(action)

    def _finish_batch_step(self, action: Any, result: Step, before: dict[str, Any] | None) -> Step:
        """The same hooks in the same order, for members of which some may be finished and some have restarted."""
        observations, rewards, dones, inner_info = result
        info, final = {**inner_info}, inner_info.get("final_observation")
        active = self.__dict__["_active"] = None if all_true(info["active"]) else info["active"].copy()
        if active is not None and before is None:
            before = self._state_copy()
        ended = dones.nonzero()[0] if final is not None and any_true(dones) else None
        reached = observations
        if ended is not None and (self._needs_copies or self._reads_reached):
            reached = rows.replaced(observations, ended, rows.taken(final, ended))

        stepped = self._stepped_on_copies if self._needs_copies else self.episode_stepped
        rewards = stepped(action, reached, rewards, dones, info)
        if type(rewards) is not np.ndarray:
            rewards = np.full(self._n, rewards, float)
        if active is not None:
            rewards = np.where(active, rewards, rewards.dtype.type(0))
            info.update(rows.zeroed_entries(info, inner_info, active))
            wrapper_state.restore(self, before or {}, (~active).nonzero()[0])

        if (ends := self.ends_episode(reached)) is not False and any_true(terminal := self._terminal_rows(ends, info)):
            if any_true(new := terminal > dones) and (first := self._wrapped_env.truncate(new)) is not None:
                final = rows.replaced(final, ids := new.nonzero()[0], rows.taken(observations, ids))
                observations = rows.replaced(observations, ids, rows.taken(first, ids))
            dones, info[TRUNCATED] = dones | terminal, info[TRUNCATED] > terminal
            if final is not None:
                info["final_observation"], ended = final, dones.nonzero()[0]

        self._receive(observations, final, active)
        shows = self._changes_observations()
        last = None if ended is None else self._restart_rows(ended, final if shows else None, observations)
        if shows:
            observations = self._shown_to_caller(observations)
            if active is not None:
                observations = rows.zeroed(observations, active)
            if final is not None:
                info["final_observation"] = final = trees.zeros_like(observations)
                if last is not None:
                    trees.put(final, ended, last)
        return tuple.__new__(Step, (observations, rewards, dones, info))

    @batch_method
    def restart(self, mask: ArrayLike, **kwargs: Any) -> Observation:
        self._reset_keywords = self._take_keywords(kwargs)
        try:
            return super().restart(mask, **kwargs)
        finally:
            del self._reset_keywords

    def after_restart(self, mask: Array, observations: Observation) -> Observation:
        if not any_true(mask):
            return trees.zeros_like(self._shown_to_caller(observations))
        if self._active is not None:
            self._active = self._active | mask
        self._receive_restart(observations, mask)
        self._restart_rows(mask.nonzero()[0], None, observations)
        return rows.zeroed(self._shown_to_caller(observations), mask)

    def check_reset(self, *args: Any, **kwargs: Any) -> Any:
        """Raise, and change nothing, if `reset(*args, **kwargs)` is known to."""
        self._take_keywords(kwargs)
        return self._wrapped_env.check_reset(*args, **kwargs) if args else check_reset(self._wrapped_env, kwargs)

    def get_current_obs(self) -> Observation:
        if self._checks_overrides:
            self._require_own("get_current_obs")
        observation = self._shown_to_caller(self._wrapped_env.get_current_obs())
        return observation if self._active is None else rows.zeroed(observation, self._active)

    def get_env(self, index: int) -> Self:
        if self._checks_overrides:
            self._require_own("get_env")
        member, state = self._wrapped_env.get_env(index), self._state()
        shared = [getattr(self, name) for name in inherited(type(self), "shared_by_copies")]
        single = self._copy_around(member, *shared, *state.values())
        vars(single).update({name: rows.one_row(value, index) for name, value in state.items()}, _n=None, _active=None)
        return single

    def unnormalized_observations(self) -> RawObservations | None:
        raw = super().unnormalized_observations()
        if raw is not None and self._changes_observations():
            raise ValueError(
                f"store_raw cannot undo the normalisation: {type(self).__name__} changes observations outside the "
                "normaliser. Put the normaliser outermost."
            )
        return raw

    def _awaits_reset(self) -> bool:
        """Whether the wrapper cannot step yet."""
        return False

    def _changes_observations(self) -> bool:
        return type(self).outer_observation is not Wrapper.outer_observation

    def _state_with_env(self, env: Any, ids: Array) -> tuple[Any, dict[str, Any]]:
        inside, state = super()._state_with_env(env, ids)
        return inside, state | {"_active": None if self._active is None else rows.replaced(self._active, ids, np.True_)}

    def _state_from_sources(self, sources: Array) -> dict[str, Any]:
        return super()._state_from_sources(sources) | {
            "_active": None if self._active is None else self._active[sources]
        }

    def _take_keywords(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Check the `keywords` of a reset that are this layer's, and take out those that no env inside wants too."""
        given = {}
        for name in keywords.keys() & wrapper_state.names(type(self)):
            given[name] = wrapper_state.checked_keyword(self, name, keywords[name])
            if not any(_takes_keyword(layer, name) for layer in layers(self._wrapped_env)):
                del keywords[name]
        return given

    def _start_with_keywords(self, observation: Any, given: dict[str, Any] | None) -> None:
        """`episode_started` sees the attributes that are `given` as keywords, and they win over what it assigns."""
        if not given:
            return self.episode_started(observation)
        own = {name: value if self._rows is None else rows.taken(value, self._rows) for name, value in given.items()}
        vars(self).update(rows.copied(own))
        self.episode_started(observation)
        for name, value in self._state().items():  # At the first reset, only the hook tells their shapes.
            if name in own:
                rows.require_alike(f"{type(self).__name__}.{name}", own[name], value, len(self.leading_shape))
        return vars(self).update(own)

    def _restart_rows(self, ids: Array, final: Any, first: Any) -> Any:
        """Start the next episode of the members `ids`, and return their rows of `final` as the last one shows them."""
        if final is None and not self._reset_keywords and type(self).episode_started is Wrapper.episode_started:
            return None
        own, whole = self.__dict__, self._state()
        try:
            own["_rows"] = ids
            for name, value in whole.items():
                own[name] = rows.taken(value, ids)
            last = None if final is None else self._shown_to_caller(rows.taken(final, ids))
            self._start_with_keywords(rows.taken(first, ids), self._reset_keywords)
            for name, new in wrapper_state.of(self, ids.shape).items():
                whole[name] = rows.replaced(whole[name], ids, new) if name in whole else trees.spread(new, ids, self._n)
            own.update(whole, _rows=None)
        except BaseException:  # Not `finally`, which an interrupt could itself cut short.
            own.update(whole, _rows=None)
            raise
        return last

    def _stepped_on_copies(self, action: Any, seen: Any, reward: Any, done: Any, info: Info) -> Any:
        if type(self).episode_stepped is Wrapper.episode_stepped:
            return reward
        given = rows.copied(action), trees.snapshot(seen), rows.copied(reward), rows.copied(done)
        reward = self.episode_stepped(*given, info)
        if reward is None:
            raise TypeError(f"{type(self).__name__}.episode_stepped must return the reward, got None")
        for key, value in info.items():
            if type(value) is np.ndarray:
                info[key] = self._copy_if_aliased(value)
        return self._copy_if_aliased(reward)

    def _terminal_rows(self, ends: Any, info: Info) -> Array:
        terminal = np.asarray(ends, bool)
        if terminal.shape not in ((), (self._n,)):
            raise ValueError(f"{type(self).__name__}.ends_episode must give a bool per member, got {terminal.shape}")
        return terminal & info["active"]

    def _receive(self, observations: Any, final: Any, active: Array | None) -> None:
        """Take note of what the env inside has given. Only the rows `active` count."""
        if type(self).update_statistics is Wrapper.update_statistics:
            return
        if self._n is None:
            self.update_statistics(
                observations[None] if type(observations) is np.ndarray else trees.stack([observations])
            )
        elif active is None or any_true(active):
            self.update_statistics(observations if active is None else trees.take(observations, active))

    def _receive_restart(self, observations: Any, mask: Array) -> None:
        self._receive(observations, None, mask)

    def _shown_to_caller(self, observation: Any) -> Any:
        shown = self.outer_observation(observation)
        return self._copy_if_aliased(shown) if self._needs_copies and self._changes_observations() else shown

    def _state(self) -> dict[str, Any]:
        return wrapper_state.of(self, self.leading_shape)

    def _state_copy(self) -> dict[str, Any]:
        return {name: rows.copied(value) for name, value in self._state().items()}

    def _copy_if_aliased(self, value: Any) -> Any:
        """`value`, or a copy if it may share memory with a `per_member` attribute."""
        if type(value) is not np.ndarray or value.base is not None:
            return rows.copied(value)
        for name in wrapper_state.names(type(self)):
            kept = self.__dict__.get(name)
            if kept is value or isinstance(kept, dict | tuple):
                return value.copy()
        return value


def _takes_keyword(layer: Any, name: str) -> bool:
    """Whether the `reset` of `layer` takes `name`. Of a batch's members it is known only whether they have it."""
    if not isinstance(layer, ProxyEnv) and getattr(layer, "nenvs", None) is not None:
        return layer.holds_attribute(name)
    return name in wrapper_state.names(type(layer)) or name in annotated.signature(layer.reset).parameters
