"""Sampler, which steps an env a few steps at a time."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array, count, optional_count
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, paths, policies
from rlframe.env.base import TRUNCATED, Env
from rlframe.env.protocols import Batch, Policy
from rlframe.env.proxy import ProxyEnv
from rlframe.serializable import Serializable


class Pool(Protocol):
    """What a `Sampler` fills, such as a `SimpleReplayBuffer`.

    For a batch it needs `add_samples` too. If it has `terminate_episode`, that is called when an episode is given up.
    """

    @property
    def add_sample(self) -> Callable[..., object]:
        """Stores one transition, given as for `SimpleReplayBuffer.add_sample`."""


class Sampler(Serializable):
    """Steps an env with a policy, a few steps at a time, and puts the transitions in a replay buffer.

    It resets the env whenever an episode has ended, and can be saved in the middle of one. If anything else steps or
    resets the env between two calls, or gives it a state, the sampler gives up its episode and starts a new one.

    Args:
        env: One env or a batch, bare or in wrappers.
        policy: A function from observations to actions, or an object with `get_action` or `get_actions`.
        pool: The replay buffer that gets the transitions, or None to store none. Its extra fields are taken from the
            policy's info, or else from the env's.
        max_path_length: The most steps in an episode. The env's `horizon` applies too.
        store_raw: Whether the pool gets observations from before normalisation. The policy still sees normalised ones.
            No wrapper outside the normaliser may then change observations.

    Attributes:
        episode_returns: The return of each finished episode, from before any normalisation.
        episode_lengths: The number of steps in each finished episode.
        total_steps: The number of transitions so far. A step of a batch adds one for each member that stepped.
        observation: What the policy sees next, or None if the next step starts with a reset.
    """

    _reading: list[object] | None = None  # Of the env's clock, when the sampler last moved it.

    def __init__(
        self,
        env: Env | Batch,
        policy: Policy,
        pool: Pool | None = None,
        max_path_length: float | None = None,
        store_raw: bool = False,
    ) -> None:
        policies.check_policy(policy)
        self.env: Any = env
        self.policy = policy
        self.pool: Any = pool
        self.max_path_length = optional_count("max_path_length", max_path_length)
        self.store_raw = store_raw
        self.episode_returns: list[float] = []
        self.episode_lengths: list[int] = []
        self.total_steps = 0
        self.observation: Tree = None  # What the policy sees next. None when the env needs a reset.
        self._stored: Tree = None  # The same, as the pool gets it.
        self._returns, self._lengths = np.zeros(0), np.zeros(0, int)

    def sample(self, n_steps: int = 1) -> list[float]:
        """Take some steps, going on from where the last call stopped.

        Args:
            n_steps: How many times the env, or the whole batch, is stepped.

        Returns:
            The returns of the episodes that ended during these steps, from before any normalisation.
        """
        n_steps, known = count("n_steps", n_steps, minimum=0), len(self.episode_returns)
        n, limit = getattr(self.env, "nenvs", None), clock.step_limit(self.env, self.max_path_length)
        act = policies.single_actor(self.policy) if n is None else policies.batch_actor(self.policy, n)
        if n_steps and self.observation is not None and self._reading not in (None, clock.reading(self.env)):
            self.abandon_episode()
        for _ in range(n_steps):
            if self.observation is None:
                self._start(n)
            (self._step_one if n is None else self._step_batch)(*act(self.observation), limit)
        return self.episode_returns[known:]

    def abandon_episode(self) -> None:
        """Give up the present episode, so that the next step starts with a reset.

        Call this after changing the env's state by hand. The pool is told that the episode has ended, and keeps its
        transitions. The episode's return is not listed.
        """
        self.observation = None
        if hasattr(self.pool, "terminate_episode"):
            self.pool.terminate_episode()

    def _start(self, n: int | None) -> None:
        observation = self.env.reset()
        policies.reset_policy(self.policy)
        self._stored = trees.snapshot(self._as_stored(observation, {})[0])
        if self._raw() and not self._normalizes_to(self._stored, observation):
            raise ValueError(
                "store_raw cannot undo the normalisation: a wrapper outside the normaliser changes observations. "
                "Put the normaliser outermost."
            )
        self.observation, self._returns, self._lengths = observation, np.zeros(n or 1), np.zeros(n or 1, int)
        self._reading = clock.reading(self.env)

    def _step_one(self, action: Tree, agent_info: Info, limit: int | None) -> None:
        taken = trees.snapshot(action)
        observation, reward, done, info = self.env.step(action)
        self._returns[0] += info.get("raw_reward", reward)
        self._lengths[0] += 1
        over, truncated = clock.after_step(done, info, int(self._lengths[0]), limit)
        previous, self._stored = self._stored, trees.snapshot(self._as_stored(observation, info)[0])
        self.observation = None if over else observation
        self._reading = clock.reading(self.env)
        self.total_steps += 1
        if self.observation is None:
            self._finish([0])
        if self.pool is not None:
            extra = self._extra(agent_info, info)
            self.pool.add_sample(previous, taken, reward, bool(done), self._stored, truncated=truncated, **extra)

    def _step_batch(self, actions: Tree, agent_info: Info, limit: int | None) -> None:
        if (ending := clock.time_is_up(self._lengths + 1, limit)).any():
            self.env.truncate(ending, after_next_step=True)
        observations, rewards, dones, info = self.env.step(actions)
        active, restarts = info["active"], "final_observation" in info
        self._returns += info.get("raw_reward", rewards)
        self._lengths += active
        stored, finals = self._as_stored(observations, info)
        previous, self._stored = self._stored, trees.snapshot(stored)
        self.observation = None if dones.all() and not restarts else observations
        self._reading = clock.reading(self.env)
        self.total_steps += int(active.sum())
        self._finish((dones & active).nonzero()[0])
        if restarts and dones.any():
            policies.reset_rows(self.policy, dones)
        if self.pool is not None:
            reached, extra = paths.last_observations(stored, dones, finals), self._extra(agent_info, info)
            self.pool.add_samples(previous, actions, rewards, dones, reached, info[TRUNCATED], mask=active, **extra)

    def _finish(self, members: Array | list[int]) -> None:
        self.episode_returns += self._returns[members].tolist()
        self.episode_lengths += self._lengths[members].tolist()
        self._returns[members], self._lengths[members] = 0, 0

    def _raw(self) -> tuple[Tree, Tree] | None:
        return self.env.unnormalized_observations() if self.store_raw and isinstance(self.env, ProxyEnv) else None

    def _as_stored(self, observation: Tree, info: Info) -> tuple[Tree, Info]:
        """The observation for the pool, and an info dict with the final observations for it."""
        if (raw := self._raw()) is None:
            return observation, info
        return raw[0], {} if raw[1] is None else {"final_observation": raw[1]}

    def _normalizes_to(self, raw: Tree, observation: Tree) -> bool:
        normalized = self.env.apply_obs_stats(raw)
        return _close(normalized, observation)

    def _extra(self, agent_info: Info, env_info: Info) -> Info:
        found = env_info | agent_info
        return {name: found[name] for name in getattr(self.pool, "extra_fields", ()) if name in found}


def _close(a: Tree, b: Tree) -> bool:
    if isinstance(a, dict):
        return isinstance(b, dict) and a.keys() == b.keys() and all(_close(a[key], b[key]) for key in a)
    if isinstance(a, tuple):
        return isinstance(b, tuple) and len(a) == len(b) and all(map(_close, a, b))
    return not isinstance(b, dict | tuple) and np.shape(a) == np.shape(b) and np.allclose(a, b, atol=1e-5)
