"""One task, as a subclass of Gymnasium's MujocoEnv and as rlframe's hooks. Run it to compare them."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

import rlframe

XML = str(Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml")


class GymnasiumHopper(MujocoEnv):
    def __init__(self, effort_cost=0.001):
        space = gymnasium.spaces.Box(-np.inf, np.inf, (12,), np.float64)
        super().__init__(XML, frame_skip=4, observation_space=space)
        self.effort_cost, self.speed = effort_cost, 0.0

    def reset_model(self):
        self.speed = self.np_random.uniform(0, 2)
        noise = self.np_random.uniform(-0.005, 0.005, self.model.nq)
        self.set_state(self.init_qpos + noise, self.init_qvel)
        return self._get_obs()

    def _get_obs(self):
        return np.concatenate([self.data.qpos[1:], self.data.qvel, [self.speed]])

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        tracking = 2 - abs(self.data.qvel[0] - self.speed)
        effort = -self.effort_cost * np.sum(np.square(action))
        terminated = self.data.qpos[1] < 0.7 or abs(self.data.qpos[2]) > 0.2
        return self._get_obs(), tracking + effort, terminated, False, {"tracking": tracking, "effort": effort}


class Hopper(rlframe.MujocoEnv):
    FILE, frame_skip, horizon = XML, 4, 1000
    batched = True  # The hooks also take a row for each member of a batch.
    per_member = ("speed",)  # What differs between the members.
    refresh_after_step = False  # Fields such as xpos lag as in Gymnasium.

    def __init__(self, effort_cost=0.001, **kwargs):
        super().__init__(**kwargs)
        self.effort_cost, self.speed = effort_cost, 0.0

    def new_episode(self, rng):
        self.speed = rng.uniform(0, 2)

    def initial_state(self, rng):
        return self.init_qpos + rng.uniform(-0.005, 0.005, self.model.nq), self.init_qvel

    def observe(self, data):
        return np.concatenate([data.qpos[..., 1:], data.qvel, self.speed[..., None]], axis=-1)

    def reward_terms(self, data, action):
        tracking = 2 - abs(data.qvel[..., 0] - self.speed)
        return {"tracking": tracking, "effort": -self.effort_cost * np.sum(np.square(action), axis=-1)}

    def is_done(self, data):
        return (data.qpos[..., 1] < 0.7) | (abs(data.qpos[..., 2]) > 0.2)


def compare():
    theirs, ours = GymnasiumHopper(), Hopper(seed=0)
    assert np.array_equal(theirs.reset(seed=0)[0], ours.reset())
    for action in np.random.default_rng(0).uniform(-1, 1, (100, 3)):
        expected, found = theirs.step(action), ours.step(action)
        assert np.array_equal(expected[0], found.observation)
        assert (expected[1], expected[2]) == (found.reward, found.done)


def race(n=64):
    batches = {
        "SyncVectorEnv": gymnasium.vector.SyncVectorEnv([GymnasiumHopper] * n),
        "rlframe": rlframe.EnvBatcher(Hopper, n=n, auto_reset=True, max_path_length=Hopper.horizon),
    }
    actions, seconds = np.random.default_rng(0).uniform(-1, 1, (20, n, 3)), dict.fromkeys(batches, 0.0)
    for batch in batches.values():
        batch.reset()
    for name, batch in list(batches.items()) * 5:  # In turns, so that a busy machine slows both alike.
        started = time.perf_counter()
        for action in actions:
            batch.step(action)
        seconds[name] += time.perf_counter() - started
    print(f"A batch of {n} is {seconds['SyncVectorEnv'] / seconds['rlframe']:.1f} times as fast as SyncVectorEnv.")


if __name__ == "__main__":
    compare()
    print("Both give the same observations, rewards and ends.")
    race()
