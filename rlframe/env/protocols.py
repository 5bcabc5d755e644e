"""What rlframe expects of a policy and of a batch, and what a path holds."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypedDict, runtime_checkable

from numpy.typing import ArrayLike

from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.env.base import Step


class Path(TypedDict):
    """One episode. Every array has one row per step."""

    observations: Tree
    actions: Tree
    rewards: Array
    next_observations: Tree
    dones: Array
    """True for the last step alone."""
    truncated: Array
    """True for the last step, if a time limit ended the episode."""
    agent_infos: Info
    env_infos: Info


Summarize: TypeAlias = Callable[[Path], object]


@runtime_checkable
class ActsOnOne(Protocol):
    def get_action(self, observation: Tree, /) -> tuple[Tree, Info | None]:
        """The action for one observation, and what else the policy has to report."""


@runtime_checkable
class ActsOnMany(Protocol):
    def get_actions(self, observations: Tree, /) -> tuple[Tree, Info | None]:
        """The same for observations with a leading axis."""


@runtime_checkable
class PolicyFunction(Protocol):
    def __call__(self, observations: Tree, /) -> Tree:
        """The action for an observation, or with a batch a row of actions for each row."""


Policy: TypeAlias = ActsOnOne | ActsOnMany | PolicyFunction
"""Anything that chooses actions. It may also have `reset()`, which is called before an episode."""


class Batch(Protocol):
    """Many envs stepped as one: an `EnvBatcher`, which describes each method, or wrappers around one."""

    nenvs: int
    auto_reset: bool

    @property
    def observation_space(self) -> Any:
        """The `Space` of one member's observations."""

    @property
    def action_space(self) -> Any:
        """The `Space` of one member's actions."""

    @property
    def dones(self) -> Array:
        """Which members are finished and wait for a reset."""

    @property
    def unwrapped(self) -> Any:
        """The `EnvBatcher` inside all wrappers."""

    def seed(self, seed: int | None = None) -> None:
        """Restart every member's random streams."""

    def reset(self, **kwargs: object) -> Tree:
        """Start an episode in all members, and return their observations."""

    def restart(self, mask: ArrayLike, **kwargs: object) -> Tree:
        """Start an episode in the members in `mask`, and return observations whose other rows are zero."""

    def step(self, actions: Tree) -> Step:
        """Apply one row of `actions` to each member that is not finished."""

    def truncate(self, mask: ArrayLike, *, after_next_step: bool = False) -> Tree | None:
        """End the episodes of the members in `mask`."""

    def rollout(
        self, policy: Policy, max_path_length: int | None = None, *, summarize: Summarize | None = None
    ) -> list[Any]:
        """One new episode of each member: its `Path`, or what `summarize` makes of that."""

    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call a method of every member, and return the results."""

    def get_attr(self, name: str) -> list[Any]:
        """Every member's value of an attribute."""

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute to one value per member."""

    def get_env(self, index: int) -> Any:
        """A standalone copy of one member."""

    def close(self) -> None:
        """Close the members, and end any workers."""
