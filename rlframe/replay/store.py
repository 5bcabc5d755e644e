"""What a replay buffer holds, and how transitions get into it."""

import weakref
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rlframe.core import machine
from rlframe.core.checks import Array, count, row_mask
from rlframe.core.trees import Tree
from rlframe.replay import frames
from rlframe.replay.chain import ObservationChain
from rlframe.replay.episodes import EpisodeReader
from rlframe.replay.fields import (
    ExtraFields,
    Field,
    NotOneHot,
    field_for,
    observation_field,
    row_type,
    selected,
)
from rlframe.serializable import PartlyFilled, Serializable
from rlframe.spaces import Space

STANDARD = ("observations", "actions", "rewards", "dones", "next_observations")
ARGUMENTS = ("observation", "action", "reward", "done", "next_observation", "truncated", "mask")

_DONE, _TRUNCATED = Field("done", (), bool), Field("truncated", (), bool)
_MEMBER_0 = np.zeros(1, np.intp)


class TooLarge(ValueError, MemoryError):
    """A buffer would not fit in this machine's memory."""


class HasSpaces(Protocol):
    """An `EnvSpec`, or an env."""

    @property
    def observation_space(self) -> Space:
        """The space of one observation."""

    @property
    def action_space(self) -> Space:
        """The space of one action."""


class TransitionStore(Serializable):
    """The half of `SimpleReplayBuffer` that is written to. That class describes the arguments."""

    _transient = ("_episode_readers",)
    _episode_readers: "weakref.WeakSet[EpisodeReader] | None" = None
    _frames: frames.SharedFrames | None = None  # Always tested by its type: older subclasses may use the name.
    _more_bytes_per_row = 0

    def __init__(
        self,
        env_spec: HasSpaces,
        max_replay_buffer_size: float,
        dtypes: Mapping[str, DTypeLike] | None,
        extra_fields: ExtraFields | None,
    ) -> None:
        if not (hasattr(env_spec, "observation_space") and hasattr(env_spec, "action_space")):
            raise TypeError(f"env_spec must be an EnvSpec, such as env.spec, got {env_spec!r}")
        self.max_replay_buffer_size = capacity = count("max_replay_buffer_size", max_replay_buffer_size)
        self.extra_fields = dict(extra_fields or {})
        dtypes = _checked_layout(dict(dtypes or {}), self.extra_fields)
        self._observation = observation_field(env_spec.observation_space, dtypes.get("observations"))
        self._fields = {
            "actions": field_for("action", env_spec.action_space, dtypes.get("actions")),
            "rewards": Field("reward", (), dtypes.get("rewards", np.float32)),
            "dones": Field("done", (), dtypes.get("dones", np.uint8)),
            **{name: Field(name, shape, dtypes.get(name, kind)) for name, (shape, kind) in self.extra_fields.items()},
        }
        space, stored = env_spec.observation_space, row_type(self._observation)
        row_bytes = 4 + self._more_bytes_per_row + frames.bytes_per_row(space, stored)
        row_bytes += sum(row_type(field).itemsize for field in self._fields.values())
        if capacity * row_bytes > machine.usable_memory():
            raise TooLarge(
                f"max_replay_buffer_size={capacity} would need {capacity * row_bytes / 1e9:,.1f} GB ({row_bytes} bytes "
                f"per transition), and this machine's memory is {machine.usable_memory() / 1e9:,.1f} GB"
            )
        if frames.packed_type(space, stored) != stored:
            self._frames = frames.SharedFrames(space, stored, capacity)
            stored = self._frames.packed
        self._chain = ObservationChain(capacity, stored.shape, stored.base)
        self._columns = {name: np.zeros((capacity, *f.shape), f.dtype) for name, f in self._fields.items()}

    @property
    def size(self) -> int:
        """How many transitions it holds now, as `len` gives too."""
        return self._chain.size

    def __len__(self) -> int:
        return self._chain.size

    @property
    def nbytes(self) -> int:
        """The bytes of all arrays, at full capacity. The system hands out that memory as rows are filled."""
        pooled = self._frames.nbytes if isinstance(self._frames, frames.SharedFrames) else 0
        return self._chain.nbytes + pooled + sum(column.nbytes for column in self._columns.values())

    def add_sample(
        self,
        observation: Tree,
        action: Tree,
        reward: ArrayLike,
        done: ArrayLike,
        next_observation: Tree,
        truncated: ArrayLike = False,
        **extra: ArrayLike,
    ) -> None:
        """Add one transition. It continues the episode of the one before, if it starts where that one ended.

        Args:
            observation: What the policy saw.
            action: What it did.
            reward: What that earned.
            done: Whether the episode ended.
            next_observation: What the step led to.
            truncated: Whether a time limit ended it. Such a step ends its episode, and is stored as not done.
            **extra: A value for each of the `extra_fields`.

        Raises:
            ValueError: For a wrong shape, a missing or unknown field, a value that is not finite, or a lossy cast.
        """
        fields, columns = self._fields, self._columns
        action, reward = fields["actions"].encode(action), fields["rewards"].encode(reward)
        if type(done) is not bool or type(truncated) is not bool:
            done, truncated = bool(_DONE.encode(done)), bool(_TRUNCATED.encode(truncated))
        if extra or self.extra_fields:
            self._require_extra_fields(extra)
            extra = {name: fields[name].encode(value) for name, value in extra.items()}
        observation, next_observation = self._encoded(observation, next_observation, ())
        if self._episode_readers is not None:
            self._rescue_unread(1)
        if isinstance(self._frames, frames.SharedFrames):
            [observation], [next_observation] = self._packed(observation[None], next_observation[None], _MEMBER_0)
        row = self._chain.append(observation, next_observation, bool(done or truncated))
        columns["actions"][row] = action
        columns["rewards"][row] = reward
        columns["dones"][row] = 1 if done and not truncated else 0
        for name, value in extra.items():
            columns[name][row] = value

    def add_samples(
        self,
        observation: Tree,
        action: Tree,
        reward: ArrayLike,
        done: ArrayLike,
        next_observation: Tree,
        truncated: ArrayLike = False,
        mask: ArrayLike | None = None,
        **extra: ArrayLike,
    ) -> None:
        """Add one step of a batch. Each argument has a row per member, and row i continues the episode of member i.

        Args:
            observation: What the policy saw.
            action: What it did.
            reward: What that earned.
            done: Whose episode ended.
            next_observation: What the step led to. For a member that restarted, that is `info["final_observation"]`.
            truncated: Whose episode a time limit ended. One value stands for all.
            mask: The members that stepped, usually `info["active"]`. The other rows are not looked at.
            **extra: Rows for each of the `extra_fields`.
        """
        n = _row_count(reward)
        members = np.arange(n) if mask is None else row_mask("mask", mask, n).nonzero()[0]
        given = dict(zip(ARGUMENTS, (observation, action, reward, done, next_observation, truncated), strict=False))
        self._add_rows(given, extra, n, members)

    def add_path(self, path: Mapping[str, Tree]) -> None:
        """Add the transitions of an episode.

        Args:
            path: As `rollout` or `episodes` gives it. Extra fields are looked for in it, then in its `agent_infos`, and
                then in its `env_infos`.
        """
        if missing := [key for key in STANDARD if key not in path]:
            raise ValueError(f"path must have the keys {', '.join(STANDARD)}, but lacks {', '.join(missing)}")
        given = dict(zip(ARGUMENTS, (*(path[key] for key in STANDARD), path.get("truncated", False)), strict=False))
        found = {**path.get("env_infos", {}), **path.get("agent_infos", {}), **path}
        extra = {name: found[name] for name in self.extra_fields if name in found}
        self._add_rows(given, extra, _row_count(path["rewards"]), None)

    def terminate_episode(self) -> None:
        """Say that the next transitions start new episodes. Needed only if they start just where these ended."""
        self._chain.end_episodes()

    def _rescue_unread(self, n: int) -> None:
        """Let the iterators of `episodes` copy what the next `n` transitions will overwrite."""
        for reader in self._episode_readers or ():
            reader.rescue(self._chain.total + n - self._chain.capacity)
        self._episode_readers = self._episode_readers or None

    def _packed(self, observations: Array, next_observations: Array, members: Array | None) -> tuple[Array, Array]:
        """The observations of the next transitions, as the chain stores them."""
        if not isinstance(self._frames, frames.SharedFrames):
            return observations, next_observations
        reached = None if members is None else self._chain.reached(members)
        return self._frames.pack(observations, next_observations, self._chain.total, reached)

    def _add_rows(self, given: dict[str, Any], extra: dict[str, Any], n: int, members: Array | None) -> None:
        self._require_extra_fields(extra)
        if np.ndim(given["truncated"]) == 0:
            given["truncated"] = np.full(n, given["truncated"])
        batch = (n if members is None else len(members),)
        chosen = {name: selected(name, v, None if batch == (n,) else members, n) for name, v in (given | extra).items()}
        if not batch[0]:
            return
        done, truncated = _DONE.encode(chosen["done"], batch), _TRUNCATED.encode(chosen["truncated"], batch)
        values = {"actions": chosen["action"], "rewards": chosen["reward"], "dones": done & ~truncated}
        values = {
            name: self._fields[name].encode(v, batch) for name, v in (values | {k: chosen[k] for k in extra}).items()
        }
        observations, next_observations = self._encoded(chosen["observation"], chosen["next_observation"], batch)
        self._rescue_unread(batch[0])
        capacity = self._chain.capacity
        for stop in range(batch[0] % capacity or capacity, batch[0] + 1, capacity):  # Once, unless they overfill it.
            part = slice(max(0, stop - capacity), stop)
            owners = None if members is None else members[part]
            packed = self._packed(observations[part], next_observations[part], owners)
            rows = self._chain.extend(*packed, (done | truncated)[part], owners)
            for name, column in self._columns.items():
                column[rows] = values[name][part]

    def _encoded(self, observation: Any, next_observation: Any, batch: tuple[int, ...]) -> tuple[Any, Any]:
        """Call this after all other checks: it may change how observations are stored."""
        field = self._observation
        try:
            return field.encode(observation, batch), _encoded_as_next(field, next_observation, batch)
        except NotOneHot:  # A mixture of skills, say. Store them whole from now on.
            rows = field.whole.encode(observation, batch), _encoded_as_next(field.whole, next_observation, batch)
            self._chain.convert(field.decode)
            self._observation = field.whole
            return rows

    def _require_extra_fields(self, extra: dict[str, Any]) -> None:
        if unknown := extra.keys() - self.extra_fields.keys():
            raise ValueError(f"Unknown field {', '.join(sorted(unknown))}: extra_fields has {list(self.extra_fields)}")
        if missing := self.extra_fields.keys() - extra.keys():
            raise ValueError(f"Missing field {', '.join(sorted(missing))}, which extra_fields lists")

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"_columns": {name: PartlyFilled(column, self.size) for name, column in self._columns.items()}}


def _encoded_as_next(field: Any, value: Any, batch: tuple[int, ...]) -> Any:
    try:
        return field.encode(value, batch)
    except (ValueError, TypeError) as error:
        raise type(error)(f"next_{error}" if str(error).startswith("observation") else str(error)) from None


def _row_count(rewards: Any) -> int:
    if not np.ndim(rewards):
        raise ValueError(f"reward must have one row per transition, got {rewards!r}")
    return len(rewards)


def _checked_layout(dtypes: dict[str, Any], extra_fields: dict[str, Any]) -> dict[str, Any]:
    for name, layout in extra_fields.items():
        if name in STANDARD + ARGUMENTS:
            raise ValueError(f"extra_fields cannot have the name {name!r}, which the buffer uses itself")
        if not (isinstance(layout, tuple | list) and len(layout) == 2):
            raise ValueError(f"extra_fields[{name!r}] must be (shape, dtype), such as ((), 'float32'), got {layout!r}")
    if unknown := dtypes.keys() - {*STANDARD, *extra_fields}:
        raise ValueError(f"dtypes has {sorted(unknown)}, but the fields are {[*STANDARD, *extra_fields]}")
    if "next_observations" in dtypes:
        kind = dtypes.setdefault("observations", dtypes["next_observations"])
        if np.dtype(kind) != np.dtype(dtypes["next_observations"]):
            raise ValueError("dtypes must give observations and next_observations one type: each is stored once")
    return dtypes
