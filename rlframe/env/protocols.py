"""What rlframe expects of a policy and of a batch, and what a path holds."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypedDict, runtime_checkable

from numpy.typing import ArrayLike

from rlframe.core.aliases import Action, AnyEnv, AnySeed, Observation
from rlframe.core.checks import Array
from rlframe.core.trees import Info
from rlframe.env.base import Step
from rlframe.spaces.base import AnySpace


class Path(TypedDict):
    """One episode, as a dict. Every array has one row per step.

    Attributes:
        observations: What the policy saw before each step.
        actions: What it chose.
        rewards: The reward of each step.
        next_observations: What each step led to.
        dones: True for the last step alone.
        truncated: True for the last step, if a time limit ended the episode.
        agent_infos: What the policy reported beside its actions, with an array for each key.
        env_infos: The steps' `info`, with an array for each key.
    """

    observations: Observation
    actions: Action
    rewards: Array
    next_observations: Observation
    dones: Array
    truncated: Array
    agent_infos: Info
    env_infos: Info


Summarize: TypeAlias = Callable[[Path], object]

Members: TypeAlias = ArrayLike | None
"""Some members of a batch: an index, several, or a mask. None means all."""


@runtime_checkable
class ActsOnOne(Protocol):
    def get_action(self, observation: Observation, /) -> tuple[Action, Info | None]:
        """Return the action for one `observation`, and a dict of what else the policy has to report."""


@runtime_checkable
class ActsOnMany(Protocol):
    def get_actions(self, observations: Observation, /) -> tuple[Action, Info | None]:
        """Return an action for each row of `observations`, and a dict of what else the policy has to report."""


@runtime_checkable
class PolicyFunction(Protocol):
    def __call__(self, observations: Observation, /) -> Action:
        """The action for an observation, or with a batch a row of actions for each row."""


Policy: TypeAlias = ActsOnOne | ActsOnMany | PolicyFunction
"""Anything that chooses actions. It may also have `reset()`, which is called before an episode."""


class Batch(Protocol):
    """Many envs stepped as one: an `EnvBatcher`, which describes each method, or wrappers around one."""

    nenvs: int
    auto_reset: bool

    @property
    def observation_space(self) -> AnySpace:
        """The `Space` of one member's observations."""

    @property
    def action_space(self) -> AnySpace:
        """The `Space` of one member's actions."""

    @property
    def dones(self) -> Array:
        """Which members are finished and wait for a reset."""

    @property
    def unwrapped(self) -> AnyEnv:
        """The `EnvBatcher` inside all wrappers."""

    def seed(self, seed: AnySeed | None = None) -> None:
        """Restart every member's random streams from `seed`, or without it from the global `np.random`."""

    def reset(self, **kwargs: object) -> Observation:
        """Start an episode in all members, and return their observations. Each of `kwargs` has a value per member."""

    def restart(self, mask: ArrayLike, **kwargs: object) -> Observation:
        """Start an episode in the members in `mask`, and return observations whose other rows are zero.

        `mask` has one bool for each member, and each of `kwargs` has one value for each.
        """

    def step(self, actions: Action, /) -> Step:
        """Apply one row of `actions` to each member that is not finished, and return a `Step` with a row for each."""

    def truncate(self, mask: ArrayLike, *, after_next_step: bool = False) -> Observation | None:
        """End the episodes of the members in `mask` now, or with `after_next_step` as a time limit would.

        Returns:
            None, unless `auto_reset` restarts them now. Then their first observations, with zeros in the other rows.
        """

    def rollout(
        self, policy: Policy, max_path_length: int | None = None, *, summarize: Summarize | None = None
    ) -> list[Any]:
        """Run one new episode of each member with `policy`, for at most `max_path_length` steps.

        Returns:
            The `Path` of each member, or what the function `summarize` makes of it.
        """

    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call the method `name` of every member with `args` and `kwargs`, and return the results."""

    def call_members(self, members: Members, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call the method `name` of some `members` with `args` and `kwargs`, and return the results."""

    def get_attr(self, name: str, members: Members = None) -> list[Any]:
        """Return the value of the attribute `name` for each of `members`, by default all."""

    def set_attr(self, name: str, values: object, members: Members = None) -> None:
        """Set the attribute `name` of each of `members`, by default all, to its own entry of `values`."""

    def get_env(self, index: int) -> AnyEnv:
        """Return a standalone copy of member number `index`."""

    def set_env(self, env: AnyEnv, members: Members = None) -> None:
        """Give `members`, by default all, the state of one `env`, so that they go on as it would."""

    def copy_members(self, sources: ArrayLike) -> None:
        """Let member `i` go on as member `sources[i]` would have."""

    def close(self) -> None:
        """Close the members, and end any workers."""
