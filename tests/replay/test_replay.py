import copy
import os
import pickle

import golden
import numpy as np
import pytest
from subjects import Nested
from support import assert_identical, pickled

import rlframe as rl

SPEC = rl.EnvSpec(rl.Box(-9, 9, (2,)), rl.Box(-1, 1, (1,)))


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


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (rl.Discrete(2**25), 2**24 + 1),
        (rl.Discrete(3, start=-(2**60)), -(2**60) + 1),
        (rl.Box(0, 2**31 - 1, (1,), np.int32), [2**31 - 3]),
        (rl.StackedBox(rl.Discrete(2**25), 1), [2**24 + 1]),
    ],
)
def test_large_whole_numbers_come_back_exactly(space, value):
    buffer = rl.SimpleReplayBuffer(rl.EnvSpec(rl.Product([space]), space), 2)
    buffer.add_sample((value,), value, 0.0, False, (value,))
    found = buffer.as_arrays()
    assert found["observations"][0].tolist() == found["actions"].tolist() == [value]


@pytest.mark.parametrize("value", [2049, 2049.0, 2**62 + 1])
def test_a_type_that_would_round_a_choice_refuses_it(value):
    spec = rl.EnvSpec(rl.Discrete(3), rl.Discrete(2**62 + 2))
    buffer = rl.SimpleReplayBuffer(spec, 2, dtypes={"actions": "float16" if value < 3000 else "float64"})
    buffer.add_sample(0, 2048, 0.0, False, 1)
    with pytest.raises(ValueError, match="action would lose information"):
        buffer.add_sample(0, value, 0.0, False, 1)
    assert_identical(buffer.as_arrays()["observations"], np.zeros(1, np.float32))


def test_sequences_that_are_too_long_are_refused_without_a_walk(monkeypatch):
    buffer = filled(SPEC, 2000, 1500, episode=1200)
    monkeypatch.delattr(type(buffer._chain), "run_starts")
    with pytest.raises(ValueError, match="length=100000"):
        buffer.random_sequences(4, 10**5)
    assert set(buffer.random_sequences(40, 1199)["rewards"][:, 0]) == {0, 1}


def test_get_takes_any_shape_and_names_what_is_not_stored():
    buffer = filled(SPEC, 10, 25)
    assert buffer.stored_indices() == range(15, 25)
    assert buffer.get([[15, 24]])["rewards"].tolist() == [[15, 24]]
    assert buffer.get(20)["observations"].shape == (2,)
    assert buffer.get([])["observations"].shape == (0, 2)
    for indices, message in [([14], "14 has been overwritten"), ([25], r"range\(15, 25\)"), ([-1], "index -1")]:
        with pytest.raises(IndexError, match=message):
            buffer.get(indices)
    with pytest.raises(TypeError, match="integers"):
        buffer.get([True])


@pytest.mark.parametrize(
    ("kind", "name", "clashing", "other"),
    [
        (rl.SimpleReplayBuffer, "discounts", {"n_step": 2}, {"with_indices": True}),
        (rl.SimpleReplayBuffer, "indices", {"with_indices": True}, {"n_step": 2}),
        (rl.SimpleReplayBuffer, "weights", {"n_step": 0}, {"n_step": 2, "with_indices": True}),
        (rl.PrioritizedReplayBuffer, "indices", {}, {"with_indices": False}),
        (rl.PrioritizedReplayBuffer, "weights", {}, None),
    ],
)
def test_only_a_call_that_clashes_with_an_extra_field_raises(kind, name, clashing, other):
    buffer = kind(SPEC, 2, extra_fields={name: ((), "int64")})
    buffer.add_sample([0, 0], [0], 0.0, False, [1, 1], **{name: 7})
    before = pickle.dumps(buffer)
    with pytest.raises(ValueError, match=f"adds '{name}'|n_step must be"):
        buffer.random_batch(1, **clashing)
    assert pickle.dumps(buffer) == before
    assert (buffer.get([0]) if other is None else buffer.random_batch(1, **other))[name].tolist() == [7]


@pytest.mark.filterwarnings("ignore:.*trajectories may differ")
def test_an_iterator_of_episodes_resumes_with_its_buffer():
    pair = golden.episode_reader()
    saved = golden.both_forms(golden.VALUES_FOLDER / "episode-reader.gz")
    pair[0].mine = pair[1]  # Whichever of the two is loaded first.
    for buffer, episodes in [*saved, pickled(pair), pickled(pair[::-1])[::-1], copy.deepcopy(pair), pair]:
        buffer.add_sample([0, 0], [0, 0], 9, True, [0, 0])
        assert [path["rewards"].item() for path in episodes] == [0, 1, 2]


def test_a_box_is_still_rounded_to_the_type_that_was_asked_for():
    spec = rl.EnvSpec(rl.Box(0, 65535, (1,), np.uint16), rl.Discrete(2))
    buffer = rl.SimpleReplayBuffer(spec, 2, dtypes={"observations": "float16"})
    buffer._frames = 4  # A subclass's own.
    buffer.add_sample([4001], 0, 0.0, False, [0])
    assert buffer.as_arrays()["observations"].item() == 4000
