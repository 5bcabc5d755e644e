import random

import numpy as np
import pytest
from cases import ENVS, full_stack
from subjects import Counter, Delay, GlobalNoise, NoisyPolicy, Point
from support import assert_identical, global_state, pickled, play, started

import rlframe as rl
from rlframe import Step


def still(observation):
    return np.zeros((*np.shape(observation)[:-1], 1))


@pytest.mark.parametrize(
    ("make", "limit", "truncated"),
    [(lambda: Counter(3), 3, False), (Counter, 3, True), (lambda: rl.TimeLimit(Counter(), 3), np.inf, True)],
)
def test_a_path_tells_an_end_from_a_time_limit(make, limit, truncated):
    env = make()
    agent = NoisyPolicy(env)
    path = rl.rollout(env, agent, limit)
    assert path["observations"].tolist() == [[1, 0], [1, 1], [1, 2]]
    assert path["next_observations"].tolist() == [[1, 1], [1, 2], [1, 3]]
    assert (list(path["dones"]), list(path["truncated"])) == ([0, 0, 1], [0, 0, truncated])
    assert (path["agent_infos"]["mean"].shape, list(path["rewards"]), agent.resets) == ((3, 1), [1, 2, 3], 1)


def test_an_agent_that_forgets_its_info_is_told():
    class Forgetful:
        get_action = staticmethod(still)

    with pytest.raises(TypeError, match=r"get_action must return \(action, info"):
        rl.rollout(Counter(), Forgetful(), 3)


@pytest.mark.parametrize("batch", [None, {"auto_reset": False}, {"auto_reset": True}])
@pytest.mark.parametrize(("length", "limit", "terminal"), [(3, None, 1), (9, 3, 0)])
def test_time_limit_is_not_stored_as_terminal(batch, length, limit, terminal):
    env = Counter(length) if batch is None else rl.EnvBatcher(Counter, (length,), n=1, **batch)
    env = rl.RunningNormalize(rl.SkillEnv(rl.normalize(env, normalize_obs=True), 2, 1))
    pool = rl.SimpleReplayBuffer(env.spec, 99)
    sampler = rl.Sampler(env, still, pool, limit, store_raw=True)
    assert sampler.sample(7) == sampler.episode_returns == [6, 6]
    stored = pool.as_arrays()
    assert list(stored["dones"]) == [0, 0, terminal] * 2 + [0]
    assert stored["observations"].tolist() == [[2 + t // 3, t % 3, 0, 1] for t in range(7)]
    assert stored["next_observations"].tolist() == [[2 + t // 3, t % 3 + 1, 0, 1] for t in range(7)]


def test_raw_rows_keep_the_finished_episodes_skill():
    batch = rl.EnvBatcher(Counter, (2,), n=3, auto_reset=True)
    env = rl.SkillEnv(rl.RunningNormalize(batch), 50, "random")
    pool = rl.SimpleReplayBuffer(env.spec, 99)
    rl.Sampler(env, still, pool, store_raw=True).sample(6)
    (before, skills), (after, next_skills) = (
        env.split(pool.as_arrays()[key]) for key in ("observations", "next_observations")
    )
    assert_identical(skills, next_skills)
    assert (after - before == [0, 1]).all()


def test_store_raw_refuses_what_it_cannot_undo():
    class Doubled(rl.ProxyEnv):
        def reset(self):
            return 2 * super().reset()

    with pytest.raises(ValueError, match="normaliser outermost"):
        rl.Sampler(Doubled(rl.normalize(Counter(), normalize_obs=True)), still, store_raw=True).sample()


def test_finished_members_add_nothing_to_the_pool():
    batch = rl.EnvBatcher(Counter, n=2)
    batch.set_attr("length", [1, 3])
    sampler = rl.Sampler(batch, still, rl.SimpleReplayBuffer(batch.spec, 99))
    assert (sampler.sample(4), sampler.total_steps, len(sampler.pool)) == ([1, 6, 1], 6, 6)


@pytest.mark.parametrize(
    "name", ["AntEnv", "Point", "Nested", "GoalAnt", "stack", "batch-per-member", "gymnasium-Hopper-v5"]
)
def test_check_env_passes_good_envs_and_leaves_them_alone(name):
    env = started(ENVS[name]())
    twin, before = pickled(env), global_state()
    rl.check_env(env)
    assert global_state() == before
    assert_identical(play(env, 5), play(twin, 5))


def point_whose_step(change):
    class Changed(Point):
        def step(self, action):
            return change(self, action, super().step(action))

    return Changed


class Forgets(Point):
    def __setstate__(self, state):
        super().__setstate__(state)
        self.state = np.zeros(2)


class OwnGenerator(Point):
    def __init__(self):
        self.noise = np.random.default_rng()

    def step(self, action):
        return super().step(action * self.noise.random())


class WrongAxis(rl.HopperEnv):
    batched = True

    def reward_terms(self, data, action):
        return {"control": -np.sum(action**2)}


class WrongIndex(rl.HopperEnv):
    batched = True

    def is_done(self, data):
        return data.qpos[0] < 0.7 if data.qpos.ndim > 1 else bool(data.qpos[0] < 0.7)


class StatefulHook(rl.HopperEnv):
    batched = True

    def reward_terms(self, data, action):
        self.steps = getattr(self, "steps", 0) + 1
        return {"time": self.steps}


BROKEN = {
    "step draws from the global np.random: use self.rng, or resume with Checkpointer": GlobalNoise,
    "the module random": point_whose_step(lambda env, action, step: step._replace(reward=random.random())),
    "fresh copy": point_whose_step(
        lambda env, action, step: step._replace(observation=vars(env).setdefault("out", np.zeros(2)))
    ),
    "not in observation_space": point_whose_step(lambda env, action, step: step._replace(observation=np.zeros(3))),
    "one finite number": point_whose_step(lambda env, action, step: step._replace(reward=np.nan)),
    "must return Step": point_whose_step(lambda env, action, step: (*step, {})),
    "caller's action": point_whose_step(lambda env, action, step: action.fill(0) or step),
    "differ after the same seed": point_whose_step(
        lambda env, a, step: Step(step[0], np.random.default_rng().random(), False)
    ),
    "does not survive a pickle": point_whose_step(lambda env, action, step: setattr(env, "g", (x for x in ())) or step),
    "does not resume exactly": lambda: full_stack(Delay(Forgets())),
    r"seed\(\) does not reach OwnGenerator\.noise": OwnGenerator,
    "reward_terms gives other results on a batch": WrongAxis,
    "is_done gave shape": WrongIndex,
    "hooks change steps": StatefulHook,
    "observation_space is None": rl.Env,
}


@pytest.mark.parametrize("message", BROKEN)
def test_check_env_says_what_to_change(message):
    with pytest.raises(rl.EnvCheckError, match=message):
        rl.check_env(BROKEN[message]())


INTRUSIONS = {
    "rollout": lambda env: env.rollout(still, 3) if env.nenvs else rl.rollout(env, still, 3),
    "reset": lambda env: env.reset(),
    "inner step": lambda env: env.unwrapped.step(np.zeros((2, 1) if env.nenvs else 1)),
    "another sampler": lambda env: rl.Sampler(env, still).sample(3),
}


@pytest.mark.parametrize("intrusion", INTRUSIONS)
@pytest.mark.parametrize("make", [Counter, lambda: rl.normalize(Counter()), lambda: rl.EnvBatcher(Counter, n=2)])
def test_a_sampler_starts_a_new_episode_when_something_else_has_moved_its_env(make, intrusion):
    env = make()
    sampler = rl.Sampler(env, still, rl.SimpleReplayBuffer(env.spec, 20))
    sampler.sample(3)
    INTRUSIONS[intrusion](env)
    sampler = pickled(sampler)
    sampler.sample(1)
    sampler.sample(1)
    stored = sampler.pool.as_arrays()
    assert (stored["next_observations"] - stored["observations"] == [0, 1]).all()
    assert sorted(stored["observations"][:, 1]) == sorted([0, 1, 2, 0, 1] * (env.nenvs or 1))


@pytest.mark.parametrize("put", [lambda env: env.set_env(env.get_env(0), 1), lambda env: env.copy_members([0, 0])])
def test_a_sampler_notices_state_that_is_put_in(put):
    sampler = rl.Sampler(rl.normalize(rl.EnvBatcher(Counter, n=2)), still)
    sampler.sample(3)
    put(sampler.env)
    sampler.sample(1)
    assert sampler.observation.tolist() == [[2, 1]] * 2
