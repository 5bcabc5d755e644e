"""The replay buffer, with the ways in which transitions come out of it."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rlframe.core import trees
from rlframe.core.aliases import AnySeed, Integer
from rlframe.core.checks import Array, all_true, count, real
from rlframe.core.randomness import make_rng, overwrite_rng
from rlframe.core.trees import Tree
from rlframe.env.protocols import Path
from rlframe.replay.episodes import EpisodeReader
from rlframe.replay.fields import ExtraFields, as_array
from rlframe.replay.frames import SharedFrames
from rlframe.replay.store import HasSpaces, TransitionStore
from rlframe.replay.store import TooLarge as TooLarge

Transitions: TypeAlias = dict[str, Tree]
"""`observations`, `actions`, `rewards`, `dones`, `next_observations` and the extra fields, a row per transition."""

REJECTION_ROUNDS = 8
LONG_SEQUENCE = 1000  # For longer ones it is quicker to measure every episode than to walk along a few.


class NotStored(ValueError, IndexError):
    """An index names a transition that the buffer does not hold."""


class SimpleReplayBuffer(TransitionStore):
    """The newest transitions, sampled uniformly. A transition that is refused leaves the buffer as it was.

    Each observation is stored once, and so is each frame of a `FrameStack`. Values are stored as float32, and `dones`
    as uint8. A space keeps its own type if that is uint8, or if it has whole numbers that float32 would round.

    Args:
        env_spec: The spaces of observations and actions, usually `env.spec`.
        max_replay_buffer_size: How many transitions it holds. It may be written `1e6`.
        dtypes: Other types for some fields, such as `{"actions": "int64"}`.
        extra_fields: More values that each transition has, such as `{"log_prob": ((), "float32")}`: a shape and a type
            for each name.
        seed: Decides the samples. Without it, one is drawn from `np.random`.

    Raises:
        ValueError: If the full buffer would not fit in this machine's memory.
    """

    def __init__(
        self,
        env_spec: HasSpaces,
        max_replay_buffer_size: float,
        *,
        dtypes: Mapping[str, DTypeLike] | None = None,
        extra_fields: ExtraFields | None = None,
        seed: Integer | None = None,
    ) -> None:
        super().__init__(env_spec, max_replay_buffer_size, dtypes, extra_fields)
        self.rng = make_rng(seed)

    def seed(self, seed: AnySeed | None = None) -> None:
        """Restart the stream that samples are drawn from.

        Args:
            seed: Without it, one is drawn from `np.random`.
        """
        self.rng = overwrite_rng(self.rng, make_rng(seed))

    def random_batch(
        self, batch_size: int, *, n_step: int | None = None, gamma: float = 0.99, with_indices: bool = False
    ) -> Transitions:
        """Draw transitions uniformly, with replacement.

        Args:
            batch_size: How many to draw.
            n_step: Go up to this many steps from each. `rewards` are then discounted sums, `next_observations` and
                `dones` are those of the last step taken, and `discounts` is `gamma` to the number of steps. A sum stops
                early at the end of its episode, at a time limit and at its member's newest transition.
            gamma: The discount, for `n_step`.
            with_indices: Whether to add `indices`, for `get`.

        Returns:
            `observations`, `actions`, `rewards`, `dones`, `next_observations` and the extra fields, each with
            `batch_size` rows. `Dict` and `Product` values keep their structure.

        Raises:
            ValueError: If the buffer is empty, or an extra field has a name that this call adds.
        """
        batch_size = count("batch_size", batch_size)
        n_step, gamma = self._checked_request(n_step, gamma, with_indices)
        return self._sampled(self._random_rows(batch_size), n_step, gamma, with_indices)

    def get(self, indices: ArrayLike, *, n_step: int | None = None, gamma: float = 0.99) -> Transitions:
        """The transitions with these indices.

        Args:
            indices: From `random_batch` or `stored_indices`. A transition's index is the number of those that were
                added before it, so it never comes to mean another.
            n_step: As in `random_batch`.
            gamma: The discount, for `n_step`.

        Returns:
            The form of `random_batch`, with the shape of `indices` in place of the batch's axis.

        Raises:
            IndexError: If one has been overwritten, or has not been added.
        """
        numbers, (n_step, gamma) = self._held_indices(indices), self._checked_request(n_step, gamma, False)
        return _reshaped(self._sampled(numbers.ravel() % self._chain.capacity, n_step, gamma, False), numbers.shape)

    def later_indices(self, indices: ArrayLike) -> Array:
        """For each index, draw uniformly among it and the later stored steps of its episode, as hindsight goals need.

        An episode that is still running counts as far as it has come. The draws are from `rng`, and ignore priorities.

        Args:
            indices: From `random_batch` or `stored_indices`.

        Returns:
            Indices for `get`, in the shape of `indices`.

        Raises:
            IndexError: If one has been overwritten, or has not been added.
        """
        numbers, chain = self._held_indices(indices), self._chain
        rows = chain.later_rows(numbers.ravel() % chain.capacity, self.rng)
        return chain.numbers(rows.astype(np.int64)).reshape(numbers.shape)

    def stored_indices(self) -> range:
        """The indices of the transitions that it holds, oldest first."""
        return range(self._chain.oldest, self._chain.total)

    def random_sequences(self, batch_size: int, length: int) -> Transitions:
        """Draw runs of transitions uniformly, each within one episode of one member.

        Args:
            batch_size: How many runs to draw.
            length: How many transitions each has.

        Returns:
            The fields of `random_batch`, with the leading axes `(batch_size, length)`.

        Raises:
            ValueError: If no episode is that long.
        """
        batch_size, length, chain = count("batch_size", batch_size), count("length", length), self._chain
        steps_left = chain.episode_ends()[1] if length > LONG_SEQUENCE else None
        starts = np.zeros(0, np.intp)
        for _ in range(REJECTION_ROUNDS):
            if len(starts) < batch_size:
                rows = self._random_rows(2 * batch_size)
                fitting = chain.run_starts(rows, length) if steps_left is None else rows[steps_left[rows] >= length - 1]
                starts = np.append(starts, fitting)
        if len(starts) < batch_size:  # They are rare, so list them all.
            possible = ((chain.episode_ends()[1] if steps_left is None else steps_left) >= length - 1).nonzero()[0]
            if not len(possible):
                raise ValueError(f"No episode in the buffer has length={length} transitions in a row")
            starts = self.rng.choice(possible, batch_size)
        return _reshaped(self._gathered(chain.runs(starts[:batch_size], length).ravel()), (batch_size, length))

    def episodes(self) -> Iterator[Path]:
        """The stored episodes, also unfinished and partly overwritten ones, in the order in which they begin.

        They are those that it holds at this call, so you may add to the buffer while you go through them.

        Returns:
            An iterator of paths as `rollout` gives them, in the stored types. The last step of each has `dones` set,
            and also `truncated` unless the task ended there. Extra fields are in `agent_infos`.
        """
        return EpisodeReader(self)

    def as_arrays(self) -> Transitions:
        """Everything that it holds, oldest first, in the form of `random_batch`."""
        return self._gathered(self._chain.stored_rows())

    def _random_rows(self, n: int) -> Array:
        self._require_transitions()
        return self.rng.integers(self._chain.size, size=n)

    def _sampled(self, rows: Array, n_step: int | None, gamma: float, with_indices: bool) -> Transitions:
        if n_step is None:
            batch = self._gathered(rows)
        else:
            rewards = self._columns["rewards"]
            sums, last, discounts = self._chain.discounted_sums(rewards, rows, n_step, gamma)
            kind, dones = np.promote_types(rewards.dtype, np.float32), self._columns["dones"].take(last)
            batch = self._gathered(rows, last, rewards=sums.astype(kind), dones=dones)
            batch["discounts"] = discounts.astype(kind)
        if with_indices:
            batch["indices"] = self._chain.numbers(rows)
        return batch

    def _gathered(self, rows: Array, last: Array | None = None, **known: Array) -> Transitions:
        """The transitions in `rows`, but for the `known` fields, and with the next observations of the rows `last`."""
        observations = self._chain.rows.take(rows, axis=0)
        next_observations = self._chain.next_observations(rows if last is None else last)
        if isinstance(self._frames, SharedFrames):
            observations, next_observations = map(self._frames.unpack, (observations, next_observations))
        batch = {"observations": self._observation.decode(observations)}
        for name, column in self._columns.items():
            batch[name] = known[name] if name in known else self._fields[name].decode(column.take(rows, axis=0))
        batch["next_observations"] = self._observation.decode(next_observations)
        return batch

    def _episode_path(self, numbers: Array) -> Path:
        found = self._gathered(numbers % self._chain.capacity)
        last_step = numbers == numbers[-1]
        return {
            "observations": found["observations"],
            "actions": found["actions"],
            "rewards": found["rewards"],
            "next_observations": found["next_observations"],
            "dones": last_step,
            "truncated": last_step & (found["dones"] == 0),
            "agent_infos": {name: found[name] for name in self.extra_fields},
            "env_infos": {},
        }

    def _checked_request(self, n_step: int | None, gamma: float, with_indices: bool) -> tuple[int | None, float]:
        if with_indices:
            self._require_free_name("indices", "with_indices=True")
        if n_step is None:
            return None, gamma
        self._require_free_name("discounts", "n_step")
        return count("n_step", n_step), real("gamma", gamma, 0, 1)

    def _checked_indices(self, indices: ArrayLike) -> Array:
        numbers = as_array(indices)
        if numbers.dtype.kind not in "iu" and numbers.size:
            raise TypeError(f"indices must be integers, as random_batch gives them, got {numbers.dtype}")
        if not all_true(known := (numbers >= 0) & (numbers < self._chain.total)):
            raise NotStored(f"No transition has had the index {numbers[~known][0]}: {self._stored_range()}")
        return numbers.astype(np.int64, copy=False)

    def _held_indices(self, indices: ArrayLike) -> Array:
        numbers = self._checked_indices(indices)
        if (gone := numbers[numbers < self._chain.oldest]).size:
            raise NotStored(f"The transition with index {gone[0]} has been overwritten: {self._stored_range()}")
        return numbers

    def _stored_range(self) -> str:
        return f"an index counts all that were ever added, and stored_indices() is {self.stored_indices()}"

    def _require_transitions(self) -> None:
        if not self._chain.total:
            raise ValueError("Cannot sample from an empty buffer")

    def _require_free_name(self, name: str, cause: str) -> None:
        if name in self.extra_fields:
            raise ValueError(f"{cause} adds {name!r} to the batch, and an extra field has that name: rename the field")


def _reshaped(flat: Transitions, axes: tuple[int, ...]) -> Transitions:
    return trees.map_leaves(lambda leaf: leaf.reshape((*axes, *leaf.shape[1:])), flat)
