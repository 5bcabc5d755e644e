"""Prioritised experience replay (Schaul et al., 2016)."""

import sys
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rlframe.core.aliases import Integer
from rlframe.core.checks import all_true, count, real
from rlframe.replay.buffer import SimpleReplayBuffer, Transitions
from rlframe.replay.fields import ExtraFields, as_array
from rlframe.replay.priorities import LEAST_MASS, MassTree
from rlframe.replay.store import HasSpaces


class PrioritizedReplayBuffer(SimpleReplayBuffer):
    """A replay buffer whose `random_batch` draws in proportion to priority to the power `alpha`.

    A new transition gets the highest priority so far, which starts at 1. Only `random_batch` looks at priorities:
    `random_sequences` and `later_indices` draw uniformly, and `episodes` and `as_arrays` give everything.

    Args:
        env_spec: The spaces of observations and actions, usually `env.spec`.
        max_replay_buffer_size: How many transitions it holds.
        alpha: How much priorities count. With 0, all transitions of a positive priority are equally likely.
        dtypes: As in `SimpleReplayBuffer`.
        extra_fields: As in `SimpleReplayBuffer`.
        seed: Decides the samples. Without it, one is drawn from `np.random`.
    """

    _more_bytes_per_row = 9

    def __init__(
        self,
        env_spec: HasSpaces,
        max_replay_buffer_size: float,
        *,
        alpha: float = 0.6,
        dtypes: Mapping[str, DTypeLike] | None = None,
        extra_fields: ExtraFields | None = None,
        seed: Integer | None = None,
    ) -> None:
        self._alpha = real("alpha", alpha, 0, sys.float_info.max)
        super().__init__(env_spec, max_replay_buffer_size, dtypes=dtypes, extra_fields=extra_fields, seed=seed)
        self._tree = MassTree(self.max_replay_buffer_size)  # A mass is a priority to the power alpha.
        self._highest_mass = 1.0
        self._weighed = 0  # Transitions from this number on get their mass when it is next needed.

    @property
    def alpha(self) -> float:
        """The power to which priorities are raised. It cannot be changed."""
        return self._alpha

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._tree.nbytes

    def random_batch(
        self,
        batch_size: int,
        beta: float = 0.4,
        *,
        n_step: int | None = None,
        gamma: float = 0.99,
        with_indices: bool = True,
    ) -> Transitions:
        """Draw transitions by their priorities, with replacement. Those of priority 0 are never drawn.

        Args:
            batch_size: How many to draw.
            beta: How far `weights` make up for the bias of the draw: 0 not at all, 1 fully.
            n_step: As in `SimpleReplayBuffer.random_batch`. The priority is that of the first step.
            gamma: The discount, for `n_step`.
            with_indices: Whether to add `indices`.

        Returns:
            What `SimpleReplayBuffer.random_batch` gives, with `indices` for `update_priorities`, and float32 `weights`
            for the loss. A weight is the transition's probability to the power `-beta`, scaled so that the least likely
            one that can be drawn has 1.

        Raises:
            ValueError: If the buffer is empty, all priorities are 0, or an extra field has a name that this call adds.
        """
        batch_size, beta = count("batch_size", batch_size), real("beta", beta, 0, sys.float_info.max)
        n_step, gamma = self._checked_request(n_step, gamma, with_indices)
        self._require_free_name("weights", "prioritised sampling")
        self._require_transitions()
        self._weigh_new_rows()
        if not (least := self._tree.least()):
            raise ValueError("Cannot sample: every transition in the buffer has priority 0")
        rows = self._tree.draw(batch_size, self.rng)
        batch = self._sampled(rows, n_step, gamma, with_indices)
        batch["weights"] = ((least / self._tree.masses(rows)) ** beta).astype(np.float32)
        return batch

    def update_priorities(self, indices: ArrayLike, priorities: ArrayLike) -> None:
        """Set the priorities of transitions. Those that have been overwritten since they were drawn are ignored.

        Args:
            indices: As `random_batch` gave them. Of several priorities for one index, the last counts.
            priorities: One for each index, or one number for all. A tensor will do, and so will a column.

        Raises:
            ValueError: If a priority is negative or not finite, or an index was never given out. Nothing changes then.
        """
        numbers, chain = self._checked_indices(indices), self._chain
        masses = self._masses(priorities, numbers.shape).ravel()
        numbers = numbers.ravel()
        if not all_true(stored := numbers >= chain.oldest):
            numbers, masses = numbers[stored], masses[stored]
        self._weigh_new_rows()
        self._tree.set(numbers % chain.capacity, masses)
        self._highest_mass = float(masses.max(initial=self._highest_mass))

    def _masses(self, priorities: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
        given = as_array(priorities)
        if given.dtype.kind not in "biuf":
            raise TypeError(f"priorities must be numbers, got {priorities!r}")
        if given.shape not in (shape, (*shape, 1), ()):
            raise ValueError(f"priorities must have the shape of indices, {shape}, got {given.shape}")
        values = (given.reshape(shape) if given.ndim else np.full(shape, given)).astype(np.float64).ravel()
        if not all_true(valid := (values >= 0) & (values < np.inf)):
            raise ValueError(f"priorities must be finite and at least 0, got {values[~valid][0]}")
        with np.errstate(over="ignore", under="ignore"):
            masses = np.where(values > 0, np.maximum(values**self._alpha, LEAST_MASS), 0.0)
        if not all_true(summable := masses < sys.float_info.max / (2 * self._chain.capacity)):
            raise ValueError(f"The priority {values[~summable][0]} is too large to add up, with alpha={self._alpha}")
        return masses

    def _weigh_new_rows(self) -> None:
        """Adding leaves this for later, and so is as fast as in a plain buffer."""
        chain = self._chain
        if self._weighed < chain.total:
            self._tree.set(
                np.arange(max(self._weighed, chain.oldest), chain.total) % chain.capacity, self._highest_mass
            )
            self._weighed = chain.total
