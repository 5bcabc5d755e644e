import pickle

import numpy as np
import pytest
from support import assert_identical, pickled

import rlframe as rl

SPEC = rl.EnvSpec(rl.Box(-9, 9, (1,)), rl.Box(-1, 1, (1,)))


def add(buffer, n):
    rows = np.zeros((n, 1))
    buffer.add_path(dict.fromkeys(("observations", "actions", "rewards", "dones", "next_observations"), rows))
    return buffer


@pytest.mark.parametrize("capacity", [4096, 4097, 70_001])
def test_a_deep_tree_draws_in_proportion_across_wrap_around(capacity):
    buffer, rng = rl.PrioritizedReplayBuffer(SPEC, capacity, alpha=0.5, seed=0), np.random.default_rng(0)
    for _ in range(3):
        stored = add(buffer, capacity * 2 // 3).stored_indices()
        buffer.update_priorities(stored, 10.0 ** rng.uniform(-30, 30, len(stored)))  # These must leave no trace.
        buffer.update_priorities(stored, 0)
        chosen = np.unique([stored[0], stored[1], stored[-1], *rng.choice(stored, 5)])
        masses = rng.uniform(1, 4, len(chosen))
        buffer.update_priorities(chosen, masses**2)
        twin, batch = pickled(buffer), buffer.random_batch(50_000, beta=1)
        assert_identical(twin.random_batch(50_000, beta=1), batch)
        drawn, which, counts = np.unique(batch["indices"], return_inverse=True, return_counts=True)
        assert drawn.tolist() == chosen.tolist()
        assert counts / 50_000 == pytest.approx(masses / masses.sum(), abs=0.008)
        np.testing.assert_allclose(batch["weights"], masses.min() / masses[which], rtol=1e-6)


class Constant:
    def __init__(self, value):
        self.value = value

    def random(self, shape):
        return np.full(shape, self.value)


@pytest.mark.parametrize("share", [0.0, np.nextafter(1, 0)])
@pytest.mark.parametrize("priority", [5e-324, 0.1, 1e150])
def test_the_ends_of_the_random_range_never_reach_priority_0(share, priority):
    buffer = add(rl.PrioritizedReplayBuffer(SPEC, 5000, alpha=2), 5000)
    buffer.update_priorities(range(5000), np.isin(range(5000), [20, 21, 22]) * priority)
    buffer.rng = Constant(share)
    batch = buffer.random_batch(1)
    assert (batch["indices"].tolist(), batch["weights"].tolist()) == ([22 if share else 20], [1])


@pytest.mark.parametrize(
    ("indices", "priorities", "message"),
    [
        ([4, 5], [2, -1], "at least 0, got -1"),
        ([4, 0], [2, np.nan], "finite"),
        ([4, 5], [2, np.inf], "finite"),
        ([4, 5], [2, 1e308], "too large"),
        ([4, 5], [2], "shape of indices"),
        ([4, 5], ["1", "2"], "must be numbers"),
        ([4, 6], [2, 2], "No transition has had the index 6"),
        ([4.0, 5.0], [2, 2], "must be integers"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(indices, priorities, message):
    buffer = add(rl.PrioritizedReplayBuffer(SPEC, 3, alpha=1), 6)
    before = pickle.dumps(buffer)
    with pytest.raises((ValueError, TypeError), match=message):
        buffer.update_priorities(indices, priorities)
    assert pickle.dumps(buffer) == before


def test_only_the_priorities_of_filled_rows_are_saved():
    buffer = add(rl.PrioritizedReplayBuffer(SPEC, 1e6, seed=0), 100)
    buffer.update_priorities([3], [[9]])
    rl.save(buffer, "a.rlf")
    assert len(pickle.dumps(buffer)) < 20_000
    assert_identical(rl.load("a.rlf").random_batch(50), buffer.random_batch(50))


@pytest.mark.heavy
def test_an_update_takes_tensors_that_need_gradients():
    import torch

    buffer = add(rl.PrioritizedReplayBuffer(SPEC, 2), 2)
    buffer.update_priorities(torch.tensor([0, 1]), torch.tensor([[0.0], [2.0]], requires_grad=True).bfloat16())
    assert set(buffer.random_batch(50)["indices"]) == {1}
