"""Envs as other people write them: their ids, spaces, cameras and attributes."""

import copy
import pickle
import random
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium import spaces
from support import assert_identical, pickled, play, require_rendering, run_script, started

import rlframe as rl
from rlframe.rendering import gl


class Plain(gymnasium.Env):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Discrete(2)

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        return np.zeros(1), self.np_random.random(), False, False, {}


class HoldsRobot(gymnasium.Env):
    """Its robot starts each episode with the velocities that ended the last, through a view."""

    def __init__(self):
        self.robot = gymnasium.make("Hopper-v5").unwrapped
        self.robot.init_qvel = self.robot.data.qvel
        self.start = self.robot.data.qpos[1:]
        self.observation_space, self.action_space = self.robot.observation_space, self.robot.action_space
        self._mujoco = mujoco

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._mujoco.mj_forward(self.robot.model, self.robot.data)
        self.robot.np_random = self.np_random
        return self.robot.reset_model(), {}

    def step(self, action):
        observation, reward, *rest = self.robot.step(action)
        return observation, reward + self.start.sum(), *rest


class OwnPhysics(Plain):
    """Built like a MujocoEnv without being one. Its model is far larger than its file."""

    def __init__(self, fullpath):
        self.fullpath, self._mujoco = fullpath, mujoco
        self.model = mujoco.MjModel.from_xml_path(fullpath)
        self.data = mujoco.MjData(self.model)

    def step(self, action):
        self._mujoco.mj_step(self.model, self.data)
        return self.data.qpos[2:3].copy(), 0.0, False, False, {}


class HoldsGlobalGenerators(Plain):
    """As a SciPy distribution does."""

    def __init__(self):
        self.generators = np.random.mtrand._rand, random._inst

    def step(self, action):
        return np.zeros(1), self.generators[0].normal() + self.generators[1].gauss(), False, False, {}


def copies(env):
    rl.save(env, "env.rlf")
    return rl.load("env.rlf"), copy.deepcopy(env), pickled(env)


def test_a_held_mujoco_env_its_views_and_a_module_resume():
    env = started(rl.GymEnv(HoldsRobot()), 20)
    twins, expected = copies(env), play(env, 40)
    for twin in twins:
        assert_identical(play(twin, 40), expected)


def test_a_large_model_is_saved_as_its_file_and_not_copied_by_a_reset():
    Path("large.xml").write_text(
        '<mujoco><asset><texture name="t" type="2d" builtin="checker" width="2000" height="2000"/></asset>'
        '<worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    env = started(rl.GymEnv(OwnPhysics("large.xml")))
    assert not {"model", "data"} & env.env.step.__self__.start.keys()
    assert len(pickle.dumps(env)) < 30_000
    twins, expected = copies(env), play(env, 20)
    for twin in twins:
        assert_identical(play(twin, 20), expected)


def test_resets_rarely_search_an_env_that_has_no_handles():
    class Counted:
        looks = 0

        def __reduce__(self):
            Counted.looks += 1
            return Counted, ()

    env = rl.GymEnv(Plain(part=Counted()))
    for _ in range(200):
        env.reset()
    assert 0 < Counted.looks < 20


@pytest.mark.parametrize("backend", ["serial", "process"])
def test_a_global_generator_in_a_member_stays_the_members_stream(backend):
    with rl.EnvBatcher(lambda: rl.GymEnv(HoldsGlobalGenerators()), n=2, backend=backend, seed=0) as batch:
        rl.save(started(batch), "batch.rlf")
        with rl.load("batch.rlf", restore_rng=True) as resumed:
            assert_identical(play(resumed, 5), play(batch, 5))


def test_an_env_with_a_global_generator_loads_with_a_copy_of_it():
    env = started(rl.GymEnv(HoldsGlobalGenerators()))
    twins, expected = copies(env), play(env, 5)
    for twin in twins:
        assert_identical(play(twin, 5), expected)


def test_workers_know_the_ids_that_the_script_registers():
    script = """
        import gym, gymnasium, numpy as np, rlframe as rl
        from gymnasium.envs.classic_control import PendulumEnv

        class Heavy(PendulumEnv):
            def __init__(self, g=20.0):
                super().__init__(g=g)

        def gravities():
            made = [rl.GymEnv(name) for name in ("ByClass-v0", "ByName-v0", "ByLambda-v0", "Pendulum-v1")]
            return [env.env.unwrapped.g for env in (*made, rl.GymEnv("Old-v0", library="gym"))]

        class Asks(rl.GymEnv):
            def gravities(self):
                return gravities()

        gymnasium.register("ByClass-v0", Heavy, max_episode_steps=7)
        with rl.EnvBatcher(Asks, ("ByClass-v0",), n=1, backend="process") as batch:
            gymnasium.register("ByName-v0", "__main__:Heavy", kwargs={"g": 1})
            gymnasium.register("ByLambda-v0", lambda: Heavy(2))
            gymnasium.register("Pendulum-v1", "gymnasium.envs.classic_control:PendulumEnv", kwargs={"g": 3})
            gym.register("Old-v0", "gym.envs.classic_control:PendulumEnv", kwargs={"g": 4})
            print(batch.horizon, batch.call("gravities")[0])
    """
    assert run_script(script) == "7 [20.0, 1, 2, 3, 4]"


def test_env_kwargs_carries_the_names_that_gymenv_has_too(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Plain-v0", gymnasium.envs.registration.EnvSpec("Plain-v0", Plain))
    env = rl.GymEnv("Plain-v0", env_kwargs={"env_name": "reach", "seed": 3}, size=2)
    for base in (env.env.unwrapped, rl.Serializable.clone(env).env.unwrapped):
        assert (base.env_name, base.seed, base.size) == ("reach", 3, 2)
    with pytest.raises(TypeError, match=r"env_kwargs=\{'env_name': 'reach'\}"):
        rl.GymEnv("Plain-v0", env_name="reach")
    with pytest.raises(TypeError, match="size is given both"):
        rl.GymEnv("Plain-v0", env_kwargs={"size": 1}, size=2)


def test_a_space_that_cannot_be_converted_is_named_with_a_wrapper_for_it():
    with pytest.raises(TypeError, match=r"observation_space\['mission'\], a Text.*FilterObservation"):
        rl.GymEnv(Plain(observation_space=spaces.Dict(mission=spaces.Text(5))))
    with pytest.raises(TypeError, match=r"action_space, a Sequence.*TransformAction"):
        rl.GymEnv(Plain(action_space=spaces.Sequence(spaces.Discrete(2))))


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiDiscrete([[2, 3], [4, 5]], np.int8, start=[[1, 0], [-2, 0]]),
        spaces.MultiBinary(3),
        spaces.MultiBinary([2, 2]),
        spaces.Box(0, 3, (2,), np.int64),
        spaces.Discrete(3, start=1, dtype=np.int32),
        spaces.Dict([("z", spaces.MultiDiscrete([2])), ("a", spaces.Tuple([spaces.MultiBinary(1)]))]),
    ],
    ids=str,
)
def test_the_original_spaces_come_back(space):
    env = rl.GymEnv(Plain(action_space=space, observation_space=space))
    for adapted in (rl.to_gymnasium(env), rl.to_gymnasium(pickled(env))):
        assert adapted.action_space == adapted.observation_space == space
    assert rl.to_gymnasium(rl.EnvBatcher(lambda: env, n=1, backend="serial")).single_action_space == space


VIEWS = [
    ("Reacher-v5", {"default_camera_config": {"distance": 3}}),
    ("Hopper-v5", {"default_camera_config": {"azimuth": 30, "lookat": np.ones(3)}}),
    ("Hopper-v5", {"camera_name": "track", "visual_options": {mujoco.mjtVisFlag.mjVIS_JOINT: True}}),
]


def first_and_later_frame(env, draw):
    env.reset(seed=1)
    first = draw(env)
    for _ in range(5):
        env.step(np.ones(env.action_space.shape))
    return first, draw(env)


@pytest.mark.slow
def test_a_chosen_view_gives_gymnasiums_frames():
    require_rendering()
    script = """
        from test_gym_foreign import VIEWS, first_and_later_frame, gymnasium, pickle
        envs = (gymnasium.make(name, render_mode="rgb_array", width=48, height=48, **view) for name, view in VIEWS)
        with open("frames.pkl", "wb") as file:
            pickle.dump([first_and_later_frame(env, type(env).render) for env in list(envs)], file)
    """
    run_script(script, env={"MUJOCO_GL": gl.backend()})  # Gymnasium's own renderer must be told.
    for (name, view), expected in zip(VIEWS, pickle.loads(Path("frames.pkl").read_bytes()), strict=True):
        env = rl.GymEnv(name, width=48, height=48, **view)
        assert_identical(first_and_later_frame(env, lambda env: env.render(mode="rgb_array")), expected, name)
        assert_identical(pickled(env).render(mode="rgb_array"), expected[1])
