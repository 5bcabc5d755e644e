"""Whatever is added in whatever way, a buffer gives what a plain list of its newest transitions would."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_identical, pickled

import rlframe as rl
from rlframe.core import trees

KEYS = ("observations", "actions", "rewards", "dones", "next_observations")
MEMBERS = 3
FRAME = rl.Box(-9, 9, (8,))
GAMMA = 0.5

# An observation is drawn as three values and a code. They are few, so that unrelated ones are often equal by chance.
values = st.sampled_from([0.0, -0.0, 1.0])
codes = st.sampled_from([(1.0, 0.0, 0.0)] * 30 + [(0.0, 0.0, 1.0)] * 30 + [(0.5, 0.5, 0.0)])
states = st.tuples(values, values, values, codes)
rarely = st.sampled_from([False, False, False, True])
# The start (None: where the member stands), the end (a number: one more frame on the start), done, truncated.
moves = st.tuples(st.none() | st.none() | states, st.integers(0, 9).map(float) | states, rarely, rarely)
operations = st.one_of(
    st.tuples(st.just("one"), moves),
    st.tuples(st.just("batch"), st.lists(st.none() | moves, min_size=MEMBERS, max_size=MEMBERS)),
    st.tuples(st.just("path"), st.lists(moves, min_size=1, max_size=7)),
    st.tuples(st.just("update"), st.lists(st.tuples(st.integers(0, 99), st.sampled_from([0, 0.25, 1, 4])))),
    st.tuples(st.sampled_from(["terminate", "pickle", "later"]), st.none()),
)


def stack(state):
    return np.array(state[:3], "f4").repeat(8).reshape(3, 8)


# A space, and the observation in it that a state stands for.
KINDS = {
    "skill": (rl.Box(-9, 9, (4,), one_hot_dims=3), lambda state: np.array([state[2], *state[3]], "f4")),
    "stack": (rl.StackedBox(FRAME, 3), stack),
    "nested": (
        rl.Dict({"code": rl.Box(0, 1, (3,)), "seen": rl.Product([rl.StackedBox(FRAME, 3), rl.StackedBox(FRAME, 2)])}),
        lambda state: {"code": np.array(state[3], "f4"), "seen": (stack(state), stack(state)[1:])},
    ),
}


class PlainList:
    """What the buffer must behave as. Each transition's reward is its number."""

    def __init__(self, observe, capacity):
        self.observe, self.capacity = observe, capacity
        self.rows, self.ends, self.follows, self.latest = [], [], {}, {}
        self.priorities, self.highest = [], 1

    @property
    def held(self):
        return range(len(self.rows))[-self.capacity :]

    def add(self, member, move):
        start, end, done, truncated = move
        previous, number = self.latest.pop(member, None), len(self.rows)
        start = start or (self.ends[previous] if previous is not None else (2.0, 2.0, 2.0, (0.0, 1.0, 0.0)))
        self.ends.append(end if isinstance(end, tuple) else (*start[1:3], end, start[3]))
        start, end = self.observe(start), self.observe(self.ends[-1])
        if previous is not None and repr(self.rows[previous][4]) == repr(start):
            self.follows[previous] = number
        if not (done or truncated):
            self.latest[member] = number
        self.rows.append((start, np.full(1, 0.5, "f4"), np.float32(number), np.uint8(done and not truncated), end))
        self.priorities.append(self.highest)
        return start, np.full(1, 0.5), number, done, end, truncated

    def arrays(self, numbers):
        return dict(zip(KEYS, trees.stack([self.rows[number] for number in numbers]), strict=True))

    def run(self, start, most=99):
        numbers = [start]
        while numbers[-1] in self.follows and len(numbers) < most:
            numbers.append(self.follows[numbers[-1]])
        return numbers

    def n_step(self, starts, n):
        runs = [self.run(start, n) for start in starts]
        last = self.arrays(run[-1] for run in runs)
        return self.arrays(starts) | {
            "rewards": np.array([sum(GAMMA**k * reward for k, reward in enumerate(run)) for run in runs], "f4"),
            "dones": last["dones"],
            "next_observations": last["next_observations"],
            "discounts": np.array([GAMMA ** len(run) for run in runs], "f4"),
        }

    def episodes(self):
        return [self.run(start) for start in self.held if start not in map(self.follows.get, self.held)]


def played(kind, capacity, script, buffer_class=rl.SimpleReplayBuffer, **options):
    space, observe = KINDS[kind]
    buffer = buffer_class(rl.EnvSpec(space, rl.Box(-1, 1, (1,))), capacity, seed=0, **options)
    plain = PlainList(observe, capacity)
    for operation, value in [("one", (None, 1.0, False, False)), *script]:
        if operation == "one":
            buffer.add_sample(*plain.add(0, value))
        elif operation == "batch":
            nothing = observe((np.nan, np.nan, np.nan, (0, 0, 0)))
            ignored = nothing, np.full(1, np.nan), np.nan, False, nothing, False
            rows = [plain.add(member, move) if move else ignored for member, move in enumerate(value)]
            buffer.add_samples(*trees.stack(rows), mask=np.array([bool(move) for move in value]))
        elif operation == "path":
            columns = trees.stack([plain.add("path", move) for move in value])
            buffer.add_path(dict(zip((*KEYS, "truncated"), columns, strict=True)))
            plain.latest.pop("path", None)
        elif operation == "update" and buffer_class is rl.PrioritizedReplayBuffer:
            updates = [(index % len(plain.rows), priority) for index, priority in value]
            buffer.update_priorities([index for index, _ in updates], [priority for _, priority in updates])
            for index, priority in updates:
                if index in plain.held:
                    plain.priorities[index], plain.highest = priority, max(plain.highest, priority)
        elif operation == "terminate":
            buffer.terminate_episode()
            plain.latest.clear()
        elif operation == "pickle":
            buffer = pickled(buffer)
        elif operation == "later":
            check_later_indices(buffer, plain)
        assert_identical(buffer.as_arrays(), plain.arrays(plain.held))
    return buffer, plain


capacities, scripts = st.integers(1, 12), st.lists(operations, min_size=1, max_size=25)


def check_samples(buffer, plain):
    batch = buffer.random_batch(20, with_indices=True)
    indices = batch.pop("indices")
    assert set(indices) <= set(plain.held)
    assert_identical(batch, plain.arrays(indices))
    assert_identical(buffer.get(indices), batch)
    if pairs := {(n, plain.follows[n]) for n in plain.held if n in plain.follows}:
        assert set(map(tuple, buffer.random_sequences(400, 2)["rewards"].tolist())) == pairs
    else:
        with pytest.raises(ValueError, match="length=2"):
            buffer.random_sequences(1, 2)


def check_later_indices(buffer, plain):
    drawn = buffer.later_indices(np.tile(plain.held, (400, 1)))
    assert [set(column) for column in drawn.T.tolist()] == [set(plain.run(start)) for start in plain.held]


def check_n_step(buffer, plain):
    for n in (1, 3, 10**9):
        assert_identical(buffer.get(plain.held, n_step=n, gamma=GAMMA), plain.n_step(plain.held, n))
    batch = buffer.random_batch(300, n_step=2, gamma=GAMMA, with_indices=True)
    indices = batch.pop("indices")
    assert set(indices) == set(plain.held)
    assert_identical(trees.take(batch, slice(20)), plain.n_step(indices[:20], 2))


def check_episodes(buffer, plain):
    expected = []
    for numbers in plain.episodes():
        rows, last = plain.arrays(numbers), np.array(numbers) == numbers[-1]
        truncated = last & (rows.pop("dones") == 0)
        expected.append(rows | {"dones": last, "truncated": truncated, "agent_infos": {}, "env_infos": {}})
    found = []
    for path in buffer.episodes():  # Each pass overwrites some that are yet to come.
        found.append(path)
        for _ in range(2):
            buffer.add_path(path)
    assert_identical(found, expected)
    empty = rl.Serializable.clone(buffer)
    for path in found:
        empty.add_path(path)
    assert_identical(empty.as_arrays(), plain.arrays(number for numbers in plain.episodes() for number in numbers))
    assert_identical(list(empty.episodes()), expected)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=100)
@given(capacity=capacities, script=scripts)
def test_samples_n_step_returns_and_episodes_are_those_of_a_plain_list(kind, capacity, script):
    buffer, plain = played(kind, capacity, script)
    check_samples(buffer, plain)
    check_n_step(buffer, plain)
    check_later_indices(buffer, plain)
    check_episodes(buffer, plain)


@settings(max_examples=100)
@given(capacities, scripts, st.sampled_from([0, 0.5, 1]))
def test_priorities_are_those_of_a_plain_list(capacity, script, alpha):
    buffer, plain = played("skill", capacity, script, rl.PrioritizedReplayBuffer, alpha=alpha)
    check_later_indices(buffer, plain)
    masses = np.array([p**alpha if p and n in plain.held else 0 for n, p in enumerate(plain.priorities)])
    if not masses.any():
        with pytest.raises(ValueError, match="every transition in the buffer has priority 0"):
            buffer.random_batch(1)
        return
    batch = buffer.random_batch(20_000, 0.7, n_step=2, gamma=GAMMA)
    indices, weights = batch.pop("indices"), batch.pop("weights")
    assert set(indices) == set(masses.nonzero()[0])
    assert np.bincount(indices, minlength=len(masses)) / 20_000 == pytest.approx(masses / masses.sum(), abs=0.016)
    np.testing.assert_allclose(weights, masses[indices] ** -0.7 / masses[masses > 0].min() ** -0.7, rtol=1e-6)
    assert_identical(trees.take(batch, slice(20)), plain.n_step(indices[:20], 2))
