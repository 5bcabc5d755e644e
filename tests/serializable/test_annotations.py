"""Annotations may name a class that only type checkers import. From Python 3.14 on they need no quotes for that."""

import sys

from support import python, write_script

import rlframe as rl

SCRIPT = """
    import dataclasses, numpy as np, rlframe

    @dataclasses.dataclass
    class Config:
        gain: float = 2.0
        extra: UNKNOWN = None

    class Robot(rlframe.HopperEnv):
        batched = True

        def __init__(self, config: UNKNOWN = Config(), **kwargs: UNKNOWN):
            super().__init__(**kwargs)
            self.config = config

        def reward_terms(self, data: UNKNOWN, action: UNKNOWN) -> UNKNOWN:
            return {"gain": self.config.gain}

    class Policy:
        def reset(self, dones: UNKNOWN = None):
            pass

        def __call__(self, observations: UNKNOWN):
            return np.zeros((2, 3))

    def experiment(bonus: UNKNOWN):
        def reward(obs: UNKNOWN, action: UNKNOWN, next_obs: UNKNOWN, *, scale: UNKNOWN = 3):
            return scale * bonus

        return Robot(), rlframe.RewardWrapper(Robot(), reward)

    rlframe.check_env(rlframe.make("__main__:Robot"))
    for backend in ("native", "serial"):
        rlframe.Sampler(rlframe.EnvBatcher(Robot, n=2, backend=backend, auto_reset=True), Policy()).sample(4)
    checkpoints = rlframe.Checkpointer("run")
    checkpoints.save(checkpoints.load_or_create(experiment, 5))
"""


def test_a_script_with_such_annotations_runs_and_is_saved():
    python(write_script(SCRIPT.replace("UNKNOWN", "Unknown" if sys.version_info >= (3, 14) else "'Unknown'")))
    envs = rl.load("run")
    for env in envs:
        env.reset()
    assert [env.step(env.action_space.sample()).reward for env in envs] == [2, 15]
