import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlframe.core import machine, trees
from rlframe.core.checks import Array, count, row_mask
from rlframe.core.randomness import make_rng, overwrite_rng
from rlframe.replay.chain import ObservationChain
from rlframe.replay.fields import Field, NotOneHot, field_for, observation_field, selected
from rlframe.serializable import PartlyFilled, Serializable

STANDARD = ("observations", "actions", "rewards", "dones", "next_observations")
ARGUMENTS = ("observation", "action", "reward", "done", "next_observation", "truncated", "mask")
REJECTION_ROUNDS = 8

_DONE, _TRUNCATED = Field("done", (), bool), Field("truncated", (), bool)


class TooLarge(ValueError, MemoryError):
    """A buffer would not fit in this machine's memory."""


class SimpleReplayBuffer(Serializable):
    """The newest `max_replay_buffer_size` transitions, sampled uniformly.

    Values are stored as float32 and `dones` as uint8, unless `dtypes` says otherwise or the space is uint8.
    `extra_fields` maps more names to `(shape, dtype)`. A transition that is refused leaves the buffer as it was.
    """

    def __init__(
        self,
        env_spec: Any,
        max_replay_buffer_size: float,
        *,
        dtypes: Mapping[str, Any] | None = None,
        extra_fields: Mapping[str, tuple[Any, Any]] | None = None,
        seed: int | None = None,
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
        row_bytes = 4 + sum(math.prod(f.shape) * f.dtype.itemsize for f in (self._observation, *self._fields.values()))
        if capacity * row_bytes > machine.usable_memory():
            raise TooLarge(
                f"max_replay_buffer_size={capacity} would need {capacity * row_bytes / 1e9:,.1f} GB ({row_bytes} bytes "
                f"per transition), and this machine's memory is {machine.usable_memory() / 1e9:,.1f} GB"
            )
        self.rng = make_rng(seed)
        self._chain = ObservationChain(capacity, self._observation.shape, self._observation.dtype)
        self._columns = {name: np.zeros((capacity, *f.shape), f.dtype) for name, f in self._fields.items()}

    @property
    def size(self) -> int:
        return self._chain.size

    def __len__(self) -> int:
        return self._chain.size

    @property
    def nbytes(self) -> int:
        """The bytes of all arrays, at full capacity. The system hands out that memory as rows are filled."""
        return self._chain.nbytes + sum(column.nbytes for column in self._columns.values())

    def seed(self, seed: int | None = None) -> None:
        self.rng = overwrite_rng(self.rng, make_rng(seed))

    def add_sample(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        done: Any,
        next_observation: Any,
        truncated: Any = False,
        **extra: Any,
    ) -> None:
        """Add one transition. A `truncated` one ends its episode, and is stored as not done."""
        fields, columns = self._fields, self._columns
        action, reward = fields["actions"].encode(action), fields["rewards"].encode(reward)
        if type(done) is not bool or type(truncated) is not bool:
            done, truncated = bool(_DONE.encode(done)), bool(_TRUNCATED.encode(truncated))
        if extra or self.extra_fields:
            self._require_extra_fields(extra)
            extra = {name: fields[name].encode(value) for name, value in extra.items()}
        row = self._chain.append(*self._encoded(observation, next_observation, ()), done or truncated)
        columns["actions"][row] = action
        columns["rewards"][row] = reward
        columns["dones"][row] = 1 if done and not truncated else 0
        for name, value in extra.items():
            columns[name][row] = value

    def add_samples(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        done: Any,
        next_observation: Any,
        truncated: Any = False,
        mask: Any = None,
        **extra: Any,
    ) -> None:
        """Add one step of a batch: row i continues member i. Only the rows in `mask` are added, or looked at."""
        n = _row_count(reward)
        members = np.arange(n) if mask is None else row_mask("mask", mask, n).nonzero()[0]
        given = dict(zip(ARGUMENTS, (observation, action, reward, done, next_observation, truncated), strict=False))
        self._add_rows(given, extra, n, members)

    def add_path(self, path: Mapping[str, Any]) -> None:
        """Add an episode as `rollout` gives it. Extra fields are looked for in it, and in its two dicts of infos."""
        if missing := [key for key in STANDARD if key not in path]:
            raise ValueError(f"path must have the keys {', '.join(STANDARD)}, but lacks {', '.join(missing)}")
        given = dict(zip(ARGUMENTS, (*(path[key] for key in STANDARD), path.get("truncated", False)), strict=False))
        found = {**path.get("env_infos", {}), **path.get("agent_infos", {}), **path}
        extra = {name: found[name] for name in self.extra_fields if name in found}
        self._add_rows(given, extra, _row_count(path["rewards"]), None)

    def terminate_episode(self) -> None:
        """Say that the next transitions start new episodes. Needed only if they start just where these ended."""
        self._chain.end_episodes()

    def random_batch(self, batch_size: int) -> dict[str, Any]:
        return self._gathered(self._random_rows(count("batch_size", batch_size)))

    def random_sequences(self, batch_size: int, length: int) -> dict[str, Any]:
        """Runs of `length` transitions, each within one episode of one member, as (batch_size, length, …) arrays."""
        batch_size, length = count("batch_size", batch_size), count("length", length)
        starts = np.zeros(0, np.intp)
        for _ in range(REJECTION_ROUNDS):
            if len(starts) < batch_size:
                starts = np.append(starts, self._chain.run_starts(self._random_rows(2 * batch_size), length))
        if len(starts) < batch_size:  # They are rare, so list them all.
            possible = self._chain.run_starts(np.arange(self.size), length)
            if not len(possible):
                raise ValueError(f"No episode in the buffer has length={length} transitions in a row")
            starts = self.rng.choice(possible, batch_size)
        flat = self._gathered(self._chain.runs(starts[:batch_size], length).ravel())
        return trees.map_leaves(lambda leaf: leaf.reshape(batch_size, length, *leaf.shape[1:]), flat)

    def as_arrays(self) -> dict[str, Any]:
        """Everything, oldest first, in the form of `random_batch`."""
        chain = self._chain
        return self._gathered(np.arange(chain.total - chain.size, chain.total) % chain.capacity)

    def _random_rows(self, n: int) -> Array:
        if not self._chain.total:
            raise ValueError("Cannot sample from an empty buffer")
        return self.rng.integers(self._chain.size, size=n)

    def _gathered(self, rows: Array) -> dict[str, Any]:
        batch = {"observations": self._observation.decode(self._chain.rows.take(rows, axis=0))}
        for name, column in self._columns.items():
            batch[name] = self._fields[name].decode(column.take(rows, axis=0))
        batch["next_observations"] = self._observation.decode(self._chain.next_observations(rows))
        return batch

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
        capacity = self._chain.capacity
        for stop in range(batch[0] % capacity or capacity, batch[0] + 1, capacity):  # Once, unless they overfill it.
            part = slice(max(0, stop - capacity), stop)
            owners = None if members is None else members[part]
            rows = self._chain.extend(observations[part], next_observations[part], (done | truncated)[part], owners)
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
