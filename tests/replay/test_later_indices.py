"""`later_indices` draws among the later steps of an episode, however the buffer was filled and whenever it is asked."""

import copy
import pickle

import golden
import numpy as np
import pytest
from subjects import Counter
from support import assert_identical, pickled

import rlframe as rl
from rlframe.replay import episode_index

SPEC = rl.EnvSpec(rl.Box(-np.inf, np.inf, (1,)), rl.Box(-1, 1, (1,)))
BUFFERS = [rl.SimpleReplayBuffer, rl.PrioritizedReplayBuffer]


class Members:
    """Steps some members at random into a buffer, and keeps each episode's indices in a plain list."""

    def __init__(self, buffer, n, end_chance, seed=0):
        self.buffer, self.n, self.end_chance, self.rng = buffer, n, end_chance, np.random.default_rng(seed)
        self.running, self.episode_of, self.time = [[] for _ in range(n)], [], np.zeros((n, 1))

    def step(self, times=1):
        for _ in range(times):
            active, done = self.rng.random(self.n) < 0.8, self.rng.random(self.n) < self.end_chance
            truncated, zeros = done & (self.rng.random(self.n) < 0.5), np.zeros(self.n)
            self.buffer.add_samples(self.time, zeros[:, None], zeros, done, self.time + 1, truncated, mask=active)
            self.time[active] += 1
            for member in active.nonzero()[0]:
                self.running[member].append(len(self.episode_of))
                self.episode_of.append(self.running[member])
                if done[member]:
                    self.running[member] = []
        return self

    def later(self, index):
        return self.episode_of[index][self.episode_of[index].index(index) :]


@pytest.mark.parametrize(("n", "capacity", "end_chance"), [(1, 40, 0), (3, 200, 0), (5, 150, 0.05), (30, 100, 0.3)])
def test_draws_between_steps_are_those_of_plain_lists_over_many_laps_of_the_ring(n, capacity, end_chance):
    members = Members(buffer := rl.SimpleReplayBuffer(SPEC, capacity, seed=0), n, end_chance)
    while len(members.episode_of) < 8 * capacity:
        members.step(members.rng.choice([1, 3, capacity // n + 9], p=[0.8, 0.18, 0.02]))
        choices, rng = [members.later(index) for index in buffer.stored_indices()], copy.deepcopy(buffer.rng)
        picks = rng.integers(np.array([len(later) for later in choices], int))
        expected = np.array([later[pick] for later, pick in zip(choices, picks, strict=True)], np.int64)
        assert_identical(buffer.later_indices(buffer.stored_indices()), expected)


@pytest.mark.parametrize("kind", BUFFERS)
def test_draws_are_uniform_and_stop_at_a_time_limit(kind):
    env = rl.FrameStack(rl.EnvBatcher(Counter, (99,), n=3, auto_reset=True, max_path_length=5), 3)
    buffer = kind(env.spec, 20, seed=0)
    rl.Sampler(env, lambda stacks: np.zeros((3, 1)), buffer).sample(8)
    if kind is rl.PrioritizedReplayBuffer:
        buffer.update_priorities([7, 10], [0, 100])
    for start, later in [(4, [4, 7, 10, 13]), (14, [14]), (17, [17, 20, 23])]:
        found, counts = np.unique(buffer.later_indices(np.full(10_000, start)), return_counts=True)
        assert found.tolist() == later
        assert counts / 10_000 == pytest.approx(1 / len(later), abs=0.02)


@pytest.mark.parametrize("kind", BUFFERS)
def test_a_loaded_buffer_draws_the_same_and_the_index_is_not_saved(kind):
    members = Members(kind(SPEC, 300, seed=0), 4, 0.05).step(50)
    size = len(pickle.dumps(members.buffer))
    members.buffer.later_indices([0])
    assert len(pickle.dumps(members.buffer)) < size + 20

    def carry_on(each):
        return [each.step(3).buffer.later_indices(each.buffer.stored_indices()) for _ in range(20)]

    carry_on(members)
    rl.save(members, "members.rlf")
    twins = [pickled(members), copy.deepcopy(members), rl.load("members.rlf")]
    expected = carry_on(members)
    for twin in twins:
        assert_identical(carry_on(twin), expected)


@pytest.mark.filterwarnings("ignore:.*trajectories may differ")
@pytest.mark.parametrize("name", ["Sampler", "Sampler-batch", "Sampler-nested", "Sampler-prioritized"])
def test_a_released_buffer_has_later_indices_for_its_old_and_new_steps(name):
    for sampler in golden.both_forms(golden.FOLDER / f"{name}.gz"):
        for _ in range(2):
            pool = sampler.pool
            held = np.array(pool.stored_indices())
            drawn = pool.later_indices(np.tile(held, (400, 1)))
            later = {int(t): set(each[i:].tolist()) for each in pool._chain.episodes() for i, t in enumerate(each)}
            assert [set(column) for column in drawn.T.tolist()] == [later[t] for t in held.tolist()]
            sampler.sample(7)


def test_the_result_has_the_shape_of_the_indices():
    buffer = rl.SimpleReplayBuffer(SPEC, 300)
    assert_identical(buffer.later_indices([]), np.zeros(0, np.int64))
    Members(buffer, 2, 1).step(9)
    for indices in (3, [], [[1, 2], [3, 1]], np.array([5], np.uint8)):
        assert_identical(buffer.later_indices(indices), np.array(indices, np.int64))


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (0, IndexError, "index 0 has been overwritten"),
        (-1, IndexError, "No transition has had the index -1"),
        (99, IndexError, "No transition has had the index 99"),
        (9.0, TypeError, "indices must be integers"),
    ],
)
def test_a_bad_index_is_refused_before_anything_is_drawn(index, error, message):
    buffer = Members(rl.SimpleReplayBuffer(SPEC, 8), 2, 0).step(9).buffer
    before = buffer.rng.bit_generator.state
    with pytest.raises(error, match=message):
        buffer.later_indices([buffer.stored_indices()[0], index])
    assert buffer.rng.bit_generator.state == before


def test_an_interrupted_call_leaves_later_ones_right(monkeypatch):
    members = Members(buffer := rl.SimpleReplayBuffer(SPEC, 300), 4, 0.05).step(30)
    buffer.later_indices([0])
    twin, lengthen = pickled(members.step(9).buffer), episode_index.EpisodeIndex._lengthen

    def interrupted(index, episodes, lengths):
        index.lengths[episodes] = index.room[episodes] = lengths
        raise KeyboardInterrupt

    monkeypatch.setattr(episode_index.EpisodeIndex, "_lengthen", interrupted)
    with pytest.raises(KeyboardInterrupt):
        buffer.later_indices([0])
    monkeypatch.setattr(episode_index.EpisodeIndex, "_lengthen", lengthen)
    assert_identical(*(each.later_indices(each.stored_indices()) for each in (buffer, twin)))


@pytest.mark.parametrize("end_chance", [0, 0.02, 1])
def test_a_full_buffer_is_indexed_anew_only_a_few_times_per_lap(end_chance, monkeypatch):
    members, built = Members(rl.SimpleReplayBuffer(SPEC, 320), 2, end_chance).step(210), []
    build = episode_index.EpisodeIndex.__init__
    monkeypatch.setattr(episode_index.EpisodeIndex, "__init__", lambda *args: built.append(build(*args)))
    for _ in range(400):  # Two laps.
        members.step().buffer.later_indices(members.buffer.stored_indices()[-1])
    assert 1 <= len(built) <= 5


def test_a_member_may_wait_until_its_steps_are_overwritten():
    buffer, zeros = rl.SimpleReplayBuffer(SPEC, 6, seed=0), np.zeros((2, 1))
    for t in range(20):
        buffer.add_samples(zeros, zeros, [0, 0], [False, False], zeros, mask=np.array([t in (0, 19), True]))
        drawn = buffer.later_indices(np.tile(buffer.stored_indices(), (200, 1)))
        assert t == 19 or set(drawn[:, -1]) == {t + 1}
    assert [set(column) for column in drawn.T[-4:].tolist()] == [{18, 19, 21}, {19, 21}, {20}, {21}]
