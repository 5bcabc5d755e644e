"""The vector adapter, side by side with Gymnasium's SyncVectorEnv."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from subjects import Counter, Point
from support import assert_identical, pickled

import rlframe as rl

N = 3
SEEDS = [11, 5, 8]


class Walk(gymnasium.Env):
    """Its episodes end at random, and its infos have keys that come and go."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 7}
    action_space = Box(-1, 1, (2,), np.float64)
    observation_space = Box(-99, 99, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {"place": self.place.copy()} | ({"left": 1} if self.place[0] < 0 else {})

    def step(self, action):
        self.place = self.place + action
        luck = self.np_random.random()
        info = {"place": self.place.copy(), "deep": {"luck": luck} | ({"low": 0} if luck < 0.5 else {})}
        if luck > 0.7:
            info |= {"word": "high", "rare": {"zero": 0.0}}
        return self.observe(), 3 * luck, bool(luck < 0.2), False, info

    def observe(self):
        return self.place.copy()


class Pictured(Walk):
    observation_space = Box(0, 255, (4, 4, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(0, 255, (4, 4, 3), np.uint8)


class Keyed(Walk):
    observation_space = Dict(place=Walk.observation_space, twice=Walk.observation_space)

    def observe(self):
        return {"place": self.place.copy(), "twice": 2 * self.place}


def pair(mode, env_class=Walk, **options):
    batch = rl.EnvBatcher(rl.GymEnv, (env_class(),), n=N, **{"backend": "serial"} | options)
    return rl.to_gymnasium(batch, autoreset_mode=mode), SyncVectorEnv([env_class] * N, autoreset_mode=mode)


def run(env, steps, seed=0):
    """All results of `steps` steps, and of the resets that a disabled autoreset calls for."""
    rng, seen = np.random.default_rng(seed), []
    for _ in range(steps):
        seen.append(result := copy.deepcopy(env.step(rng.uniform(-1, 1, env.action_space.shape))))
        if env.metadata["autoreset_mode"] is AutoresetMode.DISABLED and (done := result[2] | result[3]).any():
            seen.append(env.reset(options={"reset_mask": done}))

    return seen


@pytest.mark.parametrize("backend", ["serial", "process"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_results_and_masks_equal_those_of_sync_vector_env(mode, backend):
    def session(env):
        seen = [env.reset(seed=SEEDS), run(env, 40)]
        seen += [env.reset(options={"reset_mask": np.array([True, False, True])}), run(env, 5)]
        seen += [env.reset(seed=[1, 2, None], options={"reset_mask": np.array([False, True, True])}), run(env, 5)]
        return [*seen, env.reset(), run(env, 5)]

    ours, theirs = pair(mode, backend=backend, workers=2)
    assert_identical(session(ours), session(theirs))
    assert (ours.metadata["autoreset_mode"], ours.metadata["render_fps"]) == (mode, 7)
    ours.close()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_wrapped_batch_is_truncated_in_every_mode(mode):
    ours = rl.to_gymnasium(rl.TimeLimit(rl.EnvBatcher(Counter, n=N), 4), autoreset_mode=mode.value)
    theirs = SyncVectorEnv([lambda: rl.to_gymnasium(rl.TimeLimit(Counter(), 4))] * N, autoreset_mode=mode)
    results = [[env.reset(seed=SEEDS), run(env, 11)] for env in (ours, theirs)]
    assert_identical(*results)
    assert results[0][1][3][3].all()


def test_one_seed_and_the_last_allowed_step_keep_their_released_meaning():
    env, batch = rl.to_gymnasium(rl.EnvBatcher(rl.HopperEnv, n=N)), rl.EnvBatcher(rl.HopperEnv, n=N, seed=4)
    first = batch.reset()
    assert_identical(env.reset(seed=4)[0], first)
    env.step(np.zeros((N, 3)))
    assert_identical(env.reset(seed=4, options={"reset_mask": np.arange(N) == 1})[0][1], first[1])
    assert env.metadata["render_fps"] == rl.to_gymnasium(rl.HopperEnv()).metadata["render_fps"]
    repeated = rl.to_gymnasium(rl.ActionRepeat(rl.EnvBatcher(rl.HopperEnv, n=2, backend="native"), 2))
    assert repeated.metadata["render_fps"] == env.metadata["render_fps"] / 2
    env = rl.to_gymnasium(rl.EnvBatcher(Counter, (1,), n=1, max_path_length=1))
    env.reset()
    assert [flags[0] for flags in env.step(np.zeros((1, 1)))[2:4]] == [True, False]


def test_only_the_native_member_that_diverged_has_that_key():
    batch = rl.EnvBatcher(rl.HopperEnv, n=N, backend="native")
    env = rl.to_gymnasium(batch, autoreset_mode="NextStep")
    env.reset()
    single = rl.HopperEnv()
    start = np.concatenate([single.init_qpos, single.init_qvel])
    wild = np.concatenate([single.init_qpos, np.full(6, 9e9)])
    env.reset(options={"init_state": [start, wild, start]})
    assert env.step(np.zeros((N, 3)))[4]["_diverged"].tolist() == [False, True, False]


def test_mistakes_are_named_and_change_nothing():
    env = pair(AutoresetMode.DISABLED)[0]
    with pytest.raises(RuntimeError, match="all members before"):
        env.reset(options={"reset_mask": np.arange(N) == 0})
    env.reset(seed=SEEDS)
    twin = pickled(env)
    for arguments in ({"seed": [1]}, {"options": {"reset_mask": np.zeros(N, bool)}}, {"options": {"reset_mask": [0]}}):
        with pytest.raises(ValueError, match=r"seed|reset_mask"):
            env.reset(**arguments)
    assert_identical(run(env, 9), run(twin, 9))
    while not env.step(np.zeros((N, 2)))[2].any():
        pass
    with pytest.raises(RuntimeError, match="autoreset is disabled"):
        env.step(np.zeros((N, 2)))
    with pytest.raises(ValueError, match="autoreset_mode"):
        rl.to_gymnasium(env.env, autoreset_mode="later")
    with pytest.raises(TypeError, match="for a batch"):
        rl.to_gymnasium(Counter(), autoreset_mode="NextStep")


def test_members_attributes_and_methods_are_reached():
    env = rl.to_gymnasium(rl.EnvBatcher(Counter, n=N))
    env.reset()
    env.set_attr("length", [4, 5, 6])
    assert (env.get_attr("length"), env.call("render_mode")) == ((4, 5, 6), (None,) * N)
    assert_identical(env.call("get_current_obs"), [np.array([1.0, 0.0])] * N)


class Drawn(Counter):
    def draw(self):
        return np.full((16, 16, 3), 10 * self.episode + self.t, np.uint8)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_rgb_array_list_collects_frames_as_gymnasium_does(mode):
    def session(env):
        return [(env.reset(), env.render()), *((run(env, steps), env.render()) for steps in (2, 3, 1, 6))]

    collecting = [lambda: gymnasium.wrappers.RenderCollection(rl.to_gymnasium(Drawn(4), "rgb_array"))] * N
    expected = session(SyncVectorEnv(collecting, autoreset_mode=mode))
    batch = rl.EnvBatcher(Drawn, (4,), n=N)
    assert_identical(session(rl.to_gymnasium(batch, "rgb_array_list", autoreset_mode=mode)), expected)
    singles = [lambda: rl.to_gymnasium(Drawn(4), "rgb_array_list")] * N
    assert_identical(session(SyncVectorEnv(singles, autoreset_mode=mode)), expected)


def test_human_rendering_resumes_with_a_new_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = wrappers.HumanRendering(rl.to_gymnasium(rl.EnvBatcher(Drawn, (3,), n=4), "rgb_array"))
    env.reset()
    rl.save(env, "saved.rlf")
    loaded = rl.load("saved.rlf")
    assert_identical(run(loaded, 4), run(env, 4))
    assert loaded.window is not None
    loaded.close()


def halved(values):
    return values / 2


single = gymnasium.wrappers
WRAPPERS = {
    "ClipAction": (Walk,),
    "ClipReward": (Walk, 0.5, 2.0),
    "DictInfoToList": (Walk,),
    "DtypeObservation": (Walk, np.float32),
    "FilterObservation": (Keyed, ["twice"]),
    "FlattenObservation": (Keyed,),
    "GrayscaleObservation": (Pictured,),
    "NormalizeObservation": (Walk,),
    "NormalizeReward": (Walk,),
    "RecordEpisodeStatistics": (Walk,),
    "RescaleAction": (Walk, -2.0, 2.0),
    "RescaleObservation": (Walk, -1.0, 1.0),
    "ReshapeObservation": (Walk, (2, 1)),
    "ResizeObservation": (Pictured, (2, 2)),
    "TransformAction": (Walk, halved),
    "TransformObservation": (Walk, halved),
    "TransformReward": (Walk, halved),
    "VectorizeTransformAction": (Walk, single.ClipAction),
    "VectorizeTransformObservation": (Keyed, single.FlattenObservation),
    "VectorizeTransformReward": (Walk, single.ClipReward),
}


def without_clock(results):
    for *_, info in results:
        for each in (info, info.get("final_info", {})) if isinstance(info, dict) else ():
            each.get("episode", {}).pop("t", None)
    return results


def modes_of(name):
    """Those in which Gymnasium lets the wrapper work."""
    if name == "NormalizeObservation":
        return [AutoresetMode.NEXT_STEP]
    if name == "RecordEpisodeStatistics":  # See the next test.
        return [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
    return [mode for mode in AutoresetMode if mode is not AutoresetMode.SAME_STEP or "Observation" not in name]


def test_episode_statistics_outlive_the_reset_of_other_members():
    """SyncVectorEnv takes the mask out of the options, so that there the wrapper forgets every member's episode."""
    env = wrappers.RecordEpisodeStatistics(rl.to_gymnasium(rl.EnvBatcher(Counter, n=2), autoreset_mode="Disabled"))
    env.reset(options={"length": [2, 5]})
    run(env, 5)
    assert (list(env.length_queue), list(env.return_queue)) == ([2, 2, 5], [3, 3, 15])


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(("name", "mode"), [(name, mode) for name in WRAPPERS for mode in modes_of(name)])
def test_gymnasiums_vector_wrappers_work_and_resume(name, mode):
    env_class, *args = WRAPPERS[name]
    options = {"max_reward": 1.0} if name == "VectorizeTransformReward" else {}
    ours, theirs = (getattr(wrappers, name)(env, *args, **options) for env in pair(mode, env_class))
    assert_identical(*([env.reset(seed=SEEDS), without_clock(run(env, 12))] for env in (ours, theirs)))
    rl.save(ours, "saved.rlf")
    assert_identical(*(without_clock(run(env, 12)) for env in (rl.load("saved.rlf"), theirs)))


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("put", [lambda env: env.set_env(env.get_env(0), 1), lambda env: env.copy_members([0, 0, 2])])
def test_the_adapter_follows_state_that_is_put_into_its_batch(mode, put):
    batch = rl.EnvBatcher(Counter, n=N)
    batch.horizon = 4
    batch.set_attr("length", [9, 2, 9])
    env, actions = rl.to_gymnasium(rl.normalize(batch), autoreset_mode=mode), np.zeros((N, 1))
    env.reset()
    assert [env.step(actions)[2][1] for _ in range(2)] == [False, True]
    put(env.env)
    steps = [env.step(actions) for _ in range(2)]
    assert [(step[1][1], step[3][1]) for step in steps] == [(3, False), (4, True)]


def test_a_partial_reset_shows_the_state_that_was_put_in():
    env = rl.to_gymnasium(rl.EnvBatcher(Point, n=N))
    first = env.reset()[0]
    env.env.copy_members([1, 0, 2])
    assert_identical(env.reset(options={"reset_mask": np.array([False, False, True])})[0][:2], first[[1, 0]])


def test_one_envs_adapter_truncates_by_the_envs_own_clock():
    inner = Counter()
    inner.horizon = 3
    env = rl.to_gymnasium(inner)
    env.reset()
    env.step(np.zeros(1))
    inner.reset()
    assert [env.step(np.zeros(1))[3] for _ in range(3)] == [False, False, True]
