"""Your own robot, from your own MJCF. To train it: rlframe train examples/custom_robot.py:Crawler --dir runs/crawler"""

import pickle

import numpy as np

import rlframe


class Crawler(rlframe.MujocoEnv):
    """A box that drags itself forward with one arm."""

    FILE = "crawler.xml"  # Beside this file.
    batched = True  # The hooks index with `...`, so they serve one robot or a whole batch.

    def observe(self, data):
        return np.concatenate([data.qpos[..., 1:], data.qvel], axis=-1)

    def reward_terms(self, data, action):
        return {"forward": data.qvel[..., 0], "control": -0.01 * self.effort(action)}

    def is_done(self, data):
        return np.abs(data.qpos[..., 2]) > 1.2  # It has tipped over.


if __name__ == "__main__":
    rlframe.check_env(Crawler())
    batch = rlframe.EnvBatcher(Crawler, n=64, auto_reset=True)
    batch.reset()
    resumed = pickle.loads(pickle.dumps(batch))
    actions = np.ones((64, 2))
    print("backend:", batch.backend)
    print("resumes exactly:", np.array_equal(batch.step(actions).reward, resumed.step(actions).reward))
