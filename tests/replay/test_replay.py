import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subjects import Nested
from support import assert_identical, pickled

import rlframe as rl

SKILL_SPEC = rl.EnvSpec(rl.Box(-9, 9, (4,), one_hot_dims=3), rl.Box(-1, 1, (1,)))
SPEC = rl.EnvSpec(rl.Box(-9, 9, (2,)), rl.Box(-1, 1, (1,)))
KEYS = ("observations", "actions", "rewards", "dones", "next_observations")
MEMBERS = 3

# Few values, so that unrelated observations are often equal by chance.
observations = st.builds(
    lambda value, code: [value, *code],
    st.sampled_from([0.0, -0.0, 1.0]),
    st.sampled_from([[1.0, 0.0, 0.0]] * 30 + [[0.0, 0.0, 1.0]] * 30 + [[0.5, 0.5, 0.0]]),
)
rarely = st.sampled_from([False, False, False, True])
# The start (None: where the member stands), the end, done, truncated.
moves = st.tuples(st.none() | st.none() | observations, observations, rarely, rarely)
operations = st.one_of(
    st.tuples(st.just("one"), moves),
    st.tuples(st.just("batch"), st.lists(st.none() | moves, min_size=MEMBERS, max_size=MEMBERS)),
    st.tuples(st.just("path"), st.lists(moves, min_size=1, max_size=7)),
    st.tuples(st.sampled_from(["terminate", "pickle"]), st.none()),
)


class PlainList:
    """What the buffer must behave as. Each transition's reward is its number."""

    def __init__(self):
        self.rows, self.follows, self.latest = [], {}, {}

    def add(self, member, move):
        start, end, done, truncated = move
        previous = self.latest.pop(member, None)
        start = start or (self.rows[previous][4] if previous is not None else [2.0, 0.0, 1.0, 0.0])
        if previous is not None and repr(self.rows[previous][4]) == repr(start):
            self.follows[previous] = len(self.rows)
        if not (done or truncated):
            self.latest[member] = len(self.rows)
        self.rows.append((start, [0.5], len(self.rows), done and not truncated, end))
        return start, [0.5], len(self.rows) - 1, done, end, truncated

    def arrays(self, numbers):
        columns = zip(KEYS, ((4,), (1,), (), (), (4,)), strict=True)
        return {
            key: np.array([self.rows[n][i] for n in numbers], "u1" if key == "dones" else "f4").reshape(-1, *shape)
            for i, (key, shape) in enumerate(columns)
        }


@settings(max_examples=300)
@given(st.integers(1, 12), st.lists(operations, min_size=1, max_size=25))
def test_the_buffer_behaves_as_a_plain_list(capacity, script):
    buffer, plain = rl.SimpleReplayBuffer(SKILL_SPEC, capacity, seed=0), PlainList()
    for kind, value in script:
        if kind == "one":
            buffer.add_sample(*plain.add(0, value))
        elif kind == "batch":
            ignored = [np.nan] * 4, [np.nan], np.nan, False, [0] * 4, False
            rows = [plain.add(member, move) if move else ignored for member, move in enumerate(value)]
            buffer.add_samples(*map(np.array, zip(*rows, strict=True)), mask=np.array([bool(move) for move in value]))
        elif kind == "path":
            columns = zip(*(plain.add("path", move) for move in value), strict=True)
            buffer.add_path(dict(zip((*KEYS, "truncated"), map(np.array, columns), strict=True)))
            plain.latest.pop("path", None)
        elif kind == "terminate":
            buffer.terminate_episode()
            plain.latest.clear()
        else:
            buffer = pickled(buffer)
        held = range(len(plain.rows))[-capacity:]
        assert_identical(buffer.as_arrays(), plain.arrays(held))
    if held:
        batch = buffer.random_batch(20)
        assert_identical(batch, plain.arrays(batch["rewards"].astype(int)))
    if pairs := {(n, plain.follows[n]) for n in held if n in plain.follows}:
        assert set(map(tuple, buffer.random_sequences(400, 2)["rewards"].tolist())) == pairs
    else:
        with pytest.raises(ValueError, match=r"empty|length=2"):
            buffer.random_sequences(1, 2)


def filled(spec, capacity, steps, members=1, episode=500):
    buffer, size = rl.SimpleReplayBuffer(spec, capacity, seed=0), spec.observation_space.flat_dim
    one_hot = np.arange(size) == size - 1

    def observe():
        return np.where(
            np.arange(size) < size - spec.observation_space.one_hot_dims, np.random.rand(members, size), one_hot
        )

    after = None
    for t in range(steps):
        before = observe() if t % episode == 0 else after
        after, ends = observe(), np.full(members, (t + 1) % episode == 0)
        buffer.add_samples(
            before, np.zeros((members, spec.action_space.flat_dim)), np.full(members, t), ends, after, ends
        )
    return buffer


def test_ant_with_50_skills_takes_at_most_600_bytes_and_saves_only_filled_rows():
    spec = rl.SkillEnv(rl.AntEnv(), 50).spec
    full = filled(spec, 8000, 2100, members=8)
    assert len(pickle.dumps(full)) * 0.98 < full.nbytes <= 600 * 8000
    nearly_empty = filled(spec, 1e6, 100)
    rl.save(nearly_empty, "a.rlf")
    assert max(len(pickle.dumps(nearly_empty)), os.path.getsize("a.rlf")) < 200_000
    for loaded in (rl.load("a.rlf"), pickled(nearly_empty)):
        assert (loaded.nbytes, loaded.size) == (nearly_empty.nbytes, 100)
        assert_identical(loaded.as_arrays(), nearly_empty.as_arrays())


def test_sampling_is_uniform_and_finds_rare_sequences():
    buffer = filled(SPEC, 10, 25, episode=6)
    counts = np.unique(buffer.random_batch(20_000)["rewards"], return_counts=True)[1]
    assert counts == pytest.approx([2000] * 10, rel=0.1)
    sequences = buffer.random_sequences(50, 6)
    assert sequences["observations"].shape == (50, 6, 2)
    assert (sequences["rewards"] == np.arange(18, 24)).all()


def test_images_nested_spaces_and_extra_fields_keep_their_form():
    image = np.random.randint(0, 256, (3, 4, 4), np.uint8)
    spec = rl.EnvSpec(rl.Box(0, 255, (3, 4, 4), np.uint8), rl.Discrete(4))
    buffer = rl.SimpleReplayBuffer(spec, 5, dtypes={"actions": "int64"}, extra_fields={"log_prob": ((), "float32")})
    buffer.add_sample(image, 3, 1, True, image.astype(float), log_prob=-0.5)
    batch = buffer.random_batch(1)
    assert_identical(
        [batch[key][0] for key in ("next_observations", "actions", "log_prob")], [image, 3, np.float32(-0.5)]
    )
    buffer, path = rl.SimpleReplayBuffer(Nested().spec, 99), rl.rollout(Nested(), lambda obs: 2, 9)
    buffer.add_path(path)
    assert_identical(buffer.as_arrays()["next_observations"]["parts"][1], path["next_observations"]["parts"][1])


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observation": [1]}, r"observation must have shape"),
        ({"next_observation": [1, 0.5]}, "next_observation would lose information as uint8"),
        ({"next_observation": [1, 256]}, "would lose information"),
        ({"action": [np.nan]}, "action must be finite"),
        ({"reward": 1e300}, "reward must be finite as float32"),
        ({"done": 0.5}, "done would lose"),
        ({"colour": 1}, "Unknown field colour"),
        ({"weight": None}, "Missing field weight"),
    ],
)
def test_a_bad_transition_is_refused_and_changes_nothing(change, message):
    buffer = rl.SimpleReplayBuffer(SPEC, 1, dtypes={"observations": "uint8"}, extra_fields={"weight": ((), "float32")})
    good = {"observation": [0, 1], "action": [0], "reward": 0.0, "done": False, "next_observation": [1, 1], "weight": 1}
    buffer.add_sample(**good)
    before, bad = pickle.dumps(buffer), {key: value for key, value in (good | change).items() if value is not None}
    with pytest.raises(ValueError, match=message):
        buffer.add_sample(**bad)
    with pytest.raises(ValueError, match=message):
        buffer.add_samples(**{key: np.array([value]) for key, value in bad.items()})
    assert pickle.dumps(buffer) == before


def test_an_empty_or_impossible_buffer_says_so():
    with pytest.raises(ValueError, match="empty"):
        rl.SimpleReplayBuffer(SPEC, 5).random_batch(1)
    with pytest.raises(ValueError, match=r"would need 21,000\.0 GB"):
        rl.SimpleReplayBuffer(SPEC, 1e12)
    with pytest.raises(ValueError, match="whole number"):
        rl.SimpleReplayBuffer(SPEC, 2.5)
