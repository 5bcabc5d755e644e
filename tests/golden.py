"""Writes the golden files that are missing. Those that exist are promises, and are never written again."""

import gzip
import pickle
import threading
from pathlib import Path

import cases
import numpy as np
from subjects import Point

import rlframe

FOLDER = Path(__file__).parent / "data" / "golden"
STEPS = 3
# Of the envs that only differ in the other library's class, one of each family.
OTHER_SUITES = ("CartPole-v1", "Ant-v5", "LunarLander-v3", "finger-spin")
NAMES = [
    name for name in cases.CASES if not name.startswith(("gym-", "gymnasium-", "state-")) or name.endswith(OTHER_SUITES)
]


class Odds(rlframe.HopperEnv):
    """What the cases do not hold."""

    rebuild_on_load = ("handle",)

    def __init__(self):
        super().__init__(seed=0)
        self.handle, self.lock, self.torso = iter(x for x in (1,)), threading.Lock(), self.data.body("torso")
        self.schedules = rlframe.CappedCubicVideoSchedule(), rlframe.FixedIntervalVideoSchedule(2)
        self.policy = rlframe.LinearPolicy(Point().spec, np.eye(2), np.zeros(2), np.ones(2))
        self.recorded = rlframe.GymEnv("CartPole-v1", log_dir="/nonexistent", record_log=True)
        self.large = np.arange(20_000.0) % 7


def odds():
    env = Odds()
    env.for_torch = rlframe.ToTorch(Point())  # Not in the constructor, which runs on load: that would need PyTorch.
    return rlframe.TimeLimit(env, 9)


def write(name, subject):
    if name == "gymnasium-Ant-v5":  # It notes where Gymnasium is installed.
        subject.env.unwrapped.fullpath = "ant.xml"
    rlframe.save(subject, path := FOLDER / f"{name}.rlf")
    plain = pickle.dumps(subject, protocol=4)
    expected = cases.carry_on(subject, STEPS)
    content = {"checkpoint": path.read_bytes(), "pickle": plain, "expected": expected}
    path.unlink()
    (FOLDER / f"{name}.gz").write_bytes(gzip.compress(pickle.dumps(content, protocol=4), mtime=0))


def main():
    for name in [*NAMES, "odds"]:
        if not (FOLDER / f"{name}.gz").exists():
            np.random.seed(0)
            write(name, odds() if name == "odds" else cases.begin(name))
    if not (FOLDER / "folder").exists():
        with rlframe.Checkpointer(FOLDER / "folder") as checkpoints:
            checkpoints.save({"values": np.full(1 << 20, 3, np.uint8)})


if __name__ == "__main__":
    import golden  # Under its own name, so that `Odds` is saved as a class of this module.

    golden.main()
