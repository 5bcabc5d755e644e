"""Wrapper: hooks that are written once, and run for one env or for the members of a batch."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from rlframe.core import trees
from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import Array, all_true, any_true
from rlframe.core.trees import Info as Info
from rlframe.env.base import TRUNCATED, Env, Step, default
from rlframe.env.proxy import ProxyEnv, RawObservations
from rlframe.serializable.arguments import inherited
from rlframe.wrappers import rows

Hook = TypeVar("Hook", bound=Callable[..., Any])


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
    """The attributes that hold a value for each member: arrays, or dicts and tuples of them. Bases' names count too."""

    shared_by_copies: ClassVar[tuple[str, ...]] = ()
    """The attributes, such as a network, that `get_env` shares with its result and does not copy."""

    _n: Any = default(lambda self: self.nenvs)
    _active: Array | None = None  # The members that took the last step or have restarted since. None if all.
    _rows: Array | None = None  # The members that the running hook is called for. None if all.
    _changes_observations = True  # False where `outer_observation` is switched off.
    _checks_overrides: ClassVar[bool] = True  # False in classes whose released subclasses may rely on no check.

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
        observation = self._wrapped_env.reset(*args, **kwargs)
        plan = _plan(type(self))
        self._active = None
        self.episode_started(trees.snapshot(observation) if plan.state else observation)
        if self._n is not None:
            vars(self).update(self._state(plan))
        self._receive(plan, observation, None, None)
        return self._shown_to_caller(plan, observation)

    def step(self, action: Action) -> Step:
        plan, before = _plan(type(self)), None
        if plan.has_shortcut and self._n is None:
            return self._shortcut(action)
        if plan.needs_reset and self._awaits_reset():
            raise RuntimeError(f"Call reset() on the {type(self).__name__} before step()")
        if plan.acts_with_state:
            before = self._state_copy(plan)
            try:
                result = self._wrapped_env.step(self._apart(plan, self.inner_action(rows.copied(action))))
            except BaseException:
                vars(self).update(before)
                raise
        else:
            result = self._wrapped_env.step(self.inner_action(action) if plan.acts else action)
        if self._n is not None:
            return self._finish_batch_step(plan, action, result, before)
        observation, reward, done, info = result
        info = {**info}
        reward = self._follow(plan, action, observation, reward, done, info)
        done = self._ended(plan, observation, done, info)
        self._receive(plan, observation, None, None)
        return Step(self._shown_to_caller(plan, observation), reward, done, info)

    def _shortcut(self, action: Any) -> Step:
        """One env's whole step, without the hooks. It serves only the class that defines it, and no subclass."""
        raise NotImplementedError

    def after_restart(self, mask: Array, observations: Observation) -> Observation:
        plan = _plan(type(self))
        if not any_true(mask):
            return trees.zeros_like(self._shown_to_caller(plan, observations))
        if self._active is not None:
            self._active = self._active | mask
        self._receive_restart(plan, observations, mask)
        self._turn_over(plan, mask.nonzero()[0], None, observations)
        return rows.zeroed(self._shown_to_caller(plan, observations), mask)

    def get_current_obs(self) -> Observation:
        if self._checks_overrides:
            self._require_own("get_current_obs")
        observation = self._shown_to_caller(_plan(type(self)), self._wrapped_env.get_current_obs())
        return observation if self._active is None else rows.zeroed(observation, self._active)

    def get_env(self, index: int) -> Self:
        if self._checks_overrides:
            self._require_own("get_env")
        member, state = self._wrapped_env.get_env(index), self._state(_plan(type(self)))
        shared = [getattr(self, name) for name in inherited(type(self), "shared_by_copies")]
        single = self._copy_around(member, *shared, *state.values())
        vars(single).update({name: rows.one_row(value, index) for name, value in state.items()}, _n=None, _active=None)
        return single

    def unnormalized_observations(self) -> RawObservations | None:
        raw = super().unnormalized_observations()
        if raw is not None and _plan(type(self)).shows and self._changes_observations:
            raise ValueError(
                f"store_raw cannot undo the normalisation: {type(self).__name__} changes observations outside the "
                "normaliser. Put the normaliser outermost."
            )
        return raw

    def _awaits_reset(self) -> bool:
        """Whether the wrapper cannot step yet."""
        return False

    def _reads_reached(self) -> bool:
        """Whether a marked `episode_stepped` needs the last observations of the members that have restarted."""
        return False

    def _finish_batch_step(self, plan: "Plan", action: Any, result: Step, before: dict[str, Any] | None) -> Step:
        observations, rewards, dones, inner_info = result
        info, final = {**inner_info}, inner_info.get("final_observation")
        active = None if all_true(info["active"]) else info["active"].copy()
        if active is not self._active:
            self._active = active
        if active is not None and before is None:
            before = self._state_copy(plan)
        ended = dones.nonzero()[0] if final is not None and any_true(dones) else None
        reached = observations
        if ended is not None and (plan.copies or plan.ends or self._reads_reached()):
            reached = rows.replaced(observations, ended, rows.taken(final, ended))
        if plan.copies:
            rewards = self._follow(plan, action, reached, rewards, dones, info)
        else:
            rewards = self.episode_stepped(action, reached, rewards, dones, info)
        if type(rewards) is not np.ndarray:
            rewards = np.full(self._n, rewards, float)
        if active is not None:
            rewards = np.where(active, rewards, rewards.dtype.type(0))
            info.update(rows.zeroed_entries(info, inner_info, active))
            self._keep_finished(plan, before or {}, active)
        if plan.ends and any_true(terminal := self._terminal_rows(reached, info)):
            observations, final = self._end_episodes(terminal > dones, observations, final)
            dones, info[TRUNCATED] = dones | terminal, info[TRUNCATED] > terminal
            if final is not None:
                info["final_observation"], ended = final, dones.nonzero()[0]
        if plan.learns:
            self._receive(plan, observations, final, active)
        shows = plan.shows and self._changes_observations
        last = None if ended is None else self._turn_over(plan, ended, final if shows else None, observations)
        if shows:
            observations = self._shown_to_caller(plan, observations)
            if active is not None:
                observations = rows.zeroed(observations, active)
            if final is not None:
                info["final_observation"] = final = trees.zeros_like(observations)
                if last is not None:
                    trees.put(final, ended, last)
        return tuple.__new__(Step, (observations, rewards, dones, info))

    def _follow(self, plan: "Plan", action: Any, seen: Any, reward: Any, done: Any, info: Info) -> Any:
        if not plan.copies:
            return self.episode_stepped(action, seen, reward, done, info)
        given = rows.copied(action), trees.snapshot(seen), rows.copied(reward), rows.copied(done)
        reward = self.episode_stepped(*given, info)
        if reward is None:
            raise TypeError(f"{type(self).__name__}.episode_stepped must return the reward, got None")
        for key, value in info.items():
            if type(value) is np.ndarray:
                info[key] = self._apart(plan, value)
        return self._apart(plan, reward)

    def _ended(self, plan: "Plan", observation: Any, done: Any, info: Info) -> Any:
        """One env's `done`. The end of the task takes precedence over a time limit on the same step."""
        if not (plan.ends and self.ends_episode(observation)):
            return done
        if TRUNCATED in info:
            info[TRUNCATED] = False
        return True

    def _terminal_rows(self, observations: Any, info: Info) -> Array:
        terminal = np.asarray(self.ends_episode(observations), bool)
        if terminal.shape not in ((), (self._n,)):
            raise ValueError(f"{type(self).__name__}.ends_episode must give a bool per member, got {terminal.shape}")
        return terminal & info["active"]

    def _end_episodes(self, mask: Array, observations: Any, final: Any) -> tuple[Any, Any]:
        """End the episodes `mask` in the batch. Gives the step's observations and final observations after that."""
        if not any_true(mask) or (first := self._wrapped_env.truncate(mask)) is None:
            return observations, final
        ids = mask.nonzero()[0]
        final = rows.replaced(final, ids, rows.taken(observations, ids))
        return rows.replaced(observations, ids, rows.taken(first, ids)), final

    def _turn_over(self, plan: "Plan", ids: Array, final: Any, first: Any) -> Any:
        """Start the next episode of the members `ids`, and return their rows of `final` as the last one shows them."""
        own, whole, given = vars(self), self._state(plan) if plan.state else {}, {}
        for name, value in whole.items():
            own[name] = given[name] = rows.taken(value, ids)
        own["_rows"] = ids
        try:
            last = None if final is None else self._shown_to_caller(plan, rows.taken(final, ids))
            if plan.starts:
                self.episode_started(rows.taken(first, ids))
                for name, value in self._state(plan).items():
                    if name not in whole:
                        whole[name] = trees.spread(value, ids, self._n)
                    elif plan.edits_at_start or value is not given[name]:
                        whole[name] = rows.replaced(whole[name], ids, value)
        finally:
            del own["_rows"]
            own.update(whole)
        return last

    def _keep_finished(self, plan: "Plan", before: dict[str, Any], active: Array) -> None:
        finished, state = (~active).nonzero()[0], self._state(plan)
        for name in state.keys() & before.keys():
            vars(self)[name] = rows.replaced(state[name], finished, rows.taken(before[name], finished))

    def _receive(self, plan: "Plan", observations: Any, final: Any, active: Array | None) -> None:
        """Take note of what the env inside has given. Only the rows `active` count."""
        if not plan.learns:
            return
        if self._n is None:
            self.update_statistics(
                observations[None] if type(observations) is np.ndarray else trees.stack([observations])
            )
        elif active is None or any_true(active):
            self.update_statistics(observations if active is None else trees.take(observations, active))

    def _receive_restart(self, plan: "Plan", observations: Any, mask: Array) -> None:
        self._receive(plan, observations, None, mask)

    def _shown_to_caller(self, plan: "Plan", observation: Any) -> Any:
        if not plan.shows:
            return observation
        shown = self.outer_observation(observation)
        return self._apart(plan, shown) if plan.copies else shown

    def _state(self, plan: "Plan") -> dict[str, Any]:
        """The `per_member` attributes that are set. On a batch, each has a row for every member in question."""
        own, state, shape = vars(self), {}, self.leading_shape
        for name in plan.state:
            if (value := own.get(name)) is None:
                continue
            if shape and not (type(value) is np.ndarray and value.shape[:1] == shape):
                value = rows.with_rows(f"{type(self).__name__}.{name}", value, shape[0])
            state[name] = value
        return state

    def _state_copy(self, plan: "Plan") -> dict[str, Any]:
        return {name: rows.copied(value) for name, value in self._state(plan).items()}

    def _apart(self, plan: "Plan", value: Any) -> Any:
        """`value`, or a copy if it may share memory with a `per_member` attribute."""
        if type(value) is not np.ndarray or value.base is not None:
            return rows.copied(value)
        for name in plan.state:
            kept = vars(self).get(name)
            if kept is value or isinstance(kept, dict | tuple):
                return value.copy()
        return value


class Plan(NamedTuple):
    """What a class's hooks need, so that a step pays for nothing else."""

    state: tuple[str, ...]
    has_shortcut: bool
    starts: bool
    edits_at_start: bool  # Whether `episode_started` may edit the state in place.
    acts: bool
    acts_with_state: bool  # Whether a refused step may have to be undone.
    needs_reset: bool
    ends: bool
    learns: bool
    shows: bool
    copies: bool  # Whether the hooks get and give copies, so that they may keep and edit any array.


def shares_no_arrays(hook: Hook) -> Hook:
    """Spares a hook the protective copies: it edits nothing in place, and copies what it keeps or hands out itself."""
    vars(hook)["shares_no_arrays"] = True
    return hook


def _new_plan(cls: type[Wrapper]) -> Plan:
    def overrides(name: str) -> bool:
        return getattr(cls, name) is not getattr(Wrapper, name)

    def unmarked(name: str) -> bool:
        return overrides(name) and not hasattr(getattr(cls, name), "shares_no_arrays")

    state = tuple(sorted(inherited(cls, "per_member")))
    return Plan(
        state=state,
        has_shortcut=cls is not Wrapper and "_shortcut" in vars(cls),
        starts=overrides("episode_started"),
        edits_at_start=unmarked("episode_started"),
        acts=overrides("inner_action"),
        acts_with_state=bool(state) and unmarked("inner_action"),
        needs_reset=overrides("_awaits_reset"),
        ends=overrides("ends_episode"),
        learns=overrides("update_statistics"),
        shows=overrides("outer_observation"),
        copies=unmarked("episode_stepped") or unmarked("outer_observation"),
    )


_plan: Callable[..., Plan] = functools.lru_cache(maxsize=256)(_new_plan)
