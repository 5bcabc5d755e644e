"""In a `Dict` or `Product`, each `Box` of floats is normalised as it would be alone, and the other parts pass."""

import copy
import functools
import operator

import numpy as np
import pytest
from subjects import Nested, Point
from support import assert_identical, pickled, play, random_action, started

import rlframe as rl
from rlframe.core import trees

FLOATS = [("position",), ("time",), ("arm", "angles"), ("arm", "more", 1)]
OTHERS = [("image",), ("arm", "more", 0)]

each_normalizer = pytest.mark.parametrize(
    "normalizer",
    [
        lambda env: rl.normalize(env, normalize_obs=True, normalize_reward=True, obs_alpha=0.1),
        lambda env: rl.RunningNormalize(env, clipobs=1.5),
    ],
    ids=["normalize", "RunningNormalize"],
)


class Robot(rl.Env):
    observation_space = rl.Dict(
        position=rl.Box(-99, 99, (2,)),
        time=rl.Box(0, 1, ()),
        image=rl.Box(0, 255, (2, 2), np.uint8),
        arm=rl.Dict(
            angles=rl.Box(-99, 99, (2, 3), np.float32),
            more=rl.Product(rl.Discrete(3), rl.Box(0, 9, (3,), one_hot_dims=2)),
        ),
    )
    action_space = rl.Discrete(3)

    def __init__(self, seed=None):
        self.changes = {}
        self.seed(seed)

    def reset(self):
        return self.step(0).observation

    def get_current_obs(self):
        return copy.deepcopy(self.seen)

    def step(self, action):
        rng = self.rng
        self.seen = {
            "position": rng.uniform(40, 60, 2),
            "time": rng.random(),
            "image": rng.integers(255, size=(2, 2), dtype=np.uint8),
            "arm": {
                "more": (int(action), np.append(rng.uniform(5, 9), np.eye(2)[rng.integers(2)])),
                "angles": rng.normal(-3, 5, (2, 3)).astype(np.float32),
            },
        } | self.changes
        return rl.Step(self.get_current_obs(), rng.random(), bool(rng.random() < 0.2))


def at(value, path):
    return functools.reduce(operator.getitem, path, value)


class Part(rl.Wrapper):
    def __init__(self, env, path):
        super().__init__(env)
        self.path, self.observation_space = path, at(env.observation_space, path)

    def outer_observation(self, observation):
        return at(observation, self.path)


def robots(**options):
    return rl.EnvBatcher(Robot, n=3, seed=0, **options)


def observations(env):
    """What `env` shows in every way, across the ends of episodes, and partly with frozen statistics."""
    seen = [env.reset()]
    for t in range(18):
        if t == 14:
            env.set_training_off()
        observation, _, done, info = env.step(t % 3 if env.nenvs is None else np.full(3, t % 3))
        seen += [observation, info.get("final_observation", observation) if env.nenvs else env.get_current_obs()]
        if env.nenvs is None and done:
            seen.append(env.reset())
        if env.nenvs and t % 4 == 3:
            seen += [env.restart(np.array([True, False, t > 4])), env.get_env(0).step(1).observation]
            seen += [raw for raw in env.unnormalized_observations() or () if raw is not None]
    return seen


def statistics(env):
    found = [getattr(env, name) for name in env.STATISTICS]
    return copy.deepcopy(trees.map_leaves(lambda x: (x.mean, x.var, x.count) if hasattr(x, "merge") else x, (*found,)))


@each_normalizer
@pytest.mark.parametrize(
    "make",
    [lambda: Robot(seed=0), robots, lambda: rl.FrameStack(robots(auto_reset=True, max_path_length=4), 2)],
    ids=["one", "batch", "stacked-auto-reset"],
)
def test_each_box_of_floats_gets_the_bits_and_the_space_that_it_would_alone(normalizer, make):
    seen = observations(env := normalizer(make()))
    for path in FLOATS:
        alone = normalizer(Part(make(), path))
        assert at(env.observation_space, path) == alone.observation_space
        assert_identical([at(each, path) for each in seen], observations(alone))


@each_normalizer
@pytest.mark.parametrize("make", [lambda: Robot(seed=0), lambda: robots(auto_reset=True)], ids=["one", "batch"])
def test_whole_numbers_and_images_pass_unchanged(normalizer, make):
    env, plain = normalizer(make()), make()
    pairs = [(env.reset(), plain.reset())]
    for action in (random_action(plain) for _ in range(12)):
        ours, theirs = env.step(action), plain.step(action)
        pairs += [(ours[0], theirs[0]), [each.info.get("final_observation", each[0]) for each in (ours, theirs)]]
    for path in OTHERS:
        assert at(env.observation_space, path) == at(plain.observation_space, path)
        assert_identical(*([at(pair[side], path) for pair in pairs] for side in (0, 1)))
    assert env.observation_space.contains(env.reset() if env.nenvs is None else trees.take(env.reset(), 0))


def test_running_statistics_are_found_by_key():
    env = rl.RunningNormalize(robots())
    env.reset()
    raw = env.unnormalized_observations()[0]
    assert list(env.obs_rmv) == ["position", "time", ("arm", "angles"), ("arm", "more", 1)]
    assert env.obs_rmv["position"].mean == pytest.approx(raw["position"].mean(0), rel=1e-3)
    assert env.obs_rmv["arm", "angles"].var == pytest.approx(raw["arm"]["angles"].var(0), rel=1e-2)


@each_normalizer
def test_apply_obs_stats_takes_any_leading_axes_through_every_layer_and_shares_no_array(normalizer):
    env = started(rl.RunningNormalize(normalizer(robots(auto_reset=True))))
    env.set_training_off()
    shown, raw, before = env.reset(), env.unnormalized_observations()[0], statistics(env)
    assert_identical(env.apply_obs_stats(raw), shown)
    assert_identical(env.apply_obs_stats(trees.take(raw, 1)), trees.take(shown, 1))
    assert_identical(env.apply_obs_stats(trees.stack([raw, raw])), trees.stack([shown, shown]))
    assert_identical(statistics(env), before)
    for result in (shown, env.apply_obs_stats(raw)):
        assert not any(np.shares_memory(at(result, path), at(raw, path)) for path in FLOATS + OTHERS)
    with pytest.raises(ValueError, match=r"x\['position'\] must be observations of shape \(2,\)"):
        env.apply_obs_stats(raw | {"position": np.zeros(3)})
    with pytest.raises(ValueError, match=r"has the keys \['position', 'time', 'image', 'arm'\]"):
        env.apply_obs_stats({"position": np.zeros(2)})


@each_normalizer
def test_statistics_are_copied_cloned_frozen_and_resumed(normalizer):
    env = started(normalizer(robots(auto_reset=True)))
    before, clone, other = statistics(env), rl.Serializable.clone(env), normalizer(Robot())
    other.copy_stats_from(env)
    for each in (clone, other):
        assert_identical(statistics(each), before)
        assert statistics(started(each))[0]["time"] != before[0]["time"]
    assert_identical(statistics(env), before)
    rl.save(env, "env.rlf")
    twins = [pickled(env), rl.load("env.rlf")]
    expected = play(env, 20)
    for twin in twins:
        assert_identical(play(twin, 20), expected)
    env.set_training_off()
    before = statistics(env)
    play(env, 5)
    assert_identical(statistics(env), before)


@each_normalizer
def test_a_member_goes_out_and_in_without_a_warning(normalizer):
    env = started(normalizer(robots(auto_reset=True)))
    env.unwrapped.observation_space.sample()
    env.set_env(env.get_env(2), members=[0])
    shown = env.step(np.zeros(3, int)).observation
    assert_identical(trees.take(shown, 0), trees.take(shown, 2))


@each_normalizer
@pytest.mark.parametrize("other", [Nested, Point])
def test_statistics_of_other_keys_are_refused(normalizer, other):
    env = normalizer(Robot())
    with pytest.raises(ValueError, match=r"other must have .*'time': \(\)"):
        env.copy_stats_from(normalizer(other()))
    for source, inside in ((env, other()), (normalizer(other()), Robot())):
        with pytest.raises(ValueError, match=r"The saved .* has shape .*, but this env needs"):
            rl.Serializable.clone(source, env=inside)


def test_a_clone_may_turn_the_normalisation_of_observations_off_and_on():
    env = started(rl.RunningNormalize(Robot()))
    off = rl.Serializable.clone(env, obs=False)
    on = rl.Serializable.clone(off, obs=True)
    assert off.ret_rmv.var == on.ret_rmv.var == env.ret_rmv.var
    assert on.reset()["position"].max() <= 10 < off.reset()["position"].min()


@each_normalizer
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("time", "message"),
    [
        (np.nan, r"observation\['time'\] that is not finite"),
        (np.zeros(2), r"observation\['time'\] has shape \(2,\), but its space has \(\)"),
        (1e200, "too large"),
    ],
)
def test_one_bad_part_leaves_the_statistics_of_all_as_they_were(normalizer, time, message):
    env = started(normalizer(Robot()))
    before, env.changes = statistics(env), {"time": time}
    with pytest.raises(ValueError, match=message):
        env.reset()
    assert_identical(statistics(env), before)


@each_normalizer
def test_a_product_is_normalised_too_and_a_space_without_floats_is_refused(normalizer):
    env = started(normalizer(Part(Robot(), ("arm", "more"))))
    assert env.observation_space.contains(shown := env.reset())
    assert shown[1][0] < 5
    for space in (rl.Discrete(3), rl.Dict(image=rl.Box(0, 255, (2, 2), np.uint8))):
        inside = Robot()
        inside.observation_space = space
        with pytest.raises(TypeError, match="or a Dict or Product that has a Box of floats"):
            normalizer(inside)


@each_normalizer
@pytest.mark.parametrize("outer", [lambda env: env, lambda env: rl.SkillEnv(env, 3, 1)], ids=["outermost", "skills"])
@pytest.mark.parametrize("make", [Robot, lambda: robots(auto_reset=True)], ids=["one", "batch"])
def test_raw_observations_from_a_sampler_normalise_to_what_the_policy_saw(normalizer, outer, make):
    env, pools = started(outer(normalizer(make()))), []
    env.set_training_off()
    for store_raw in (True, False):
        pools.append(pool := rl.SimpleReplayBuffer(env.spec, 99))
        rl.Sampler(pickled(env), lambda _: np.ones(env.nenvs or (), int), pool, store_raw=store_raw).sample(12)
    for name in ("observations", "next_observations"):
        raw, shown = (pool.as_arrays()[name] for pool in pools)
        trees.map_leaves(functools.partial(np.testing.assert_allclose, atol=1e-4), env.apply_obs_stats(raw), shown)
