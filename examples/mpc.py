"""Model-predictive control by sampling, on HalfCheetah-v5. Kill it at any time: the same command goes on exactly.

python examples/mpc.py --dir runs/mpc --video runs/mpc.mp4
"""

import argparse
import copy
import math
import time

import imageio
import numpy as np
from tqdm import tqdm

import rlframe

TASK = "HalfCheetah-v5"
NOISE = 0.5  # The standard deviation of the candidates around the plan. Actions lie within ±1.
ELITES = 8  # The best candidates, whose mean is the next plan.


class Planner:
    """At each step, tries noisy variants of a plan on copies of the env, and takes the first action of the best."""

    def __init__(self, candidates: int, horizon: int, seed: int) -> None:
        self.env = rlframe.make(TASK, seed=seed)
        self.env.reset()
        self.start = copy.deepcopy(self.env)
        self.copies = rlframe.make(TASK, candidates, seed=seed, max_path_length=math.inf)
        self.plan = np.zeros((horizon, self.env.action_dim))
        self.rng = np.random.default_rng(seed)
        self.actions: list[np.ndarray] = []
        self.total_reward = self.seconds = 0.0

    def step(self) -> None:
        started = time.perf_counter()
        noise = self.rng.normal(0, NOISE, (self.copies.n, *self.plan.shape))
        candidates = np.clip(self.plan + noise, -1, 1)
        self.copies.set_env(self.env)
        returns = sum(self.copies.step(actions).reward for actions in candidates.swapaxes(0, 1))
        best = candidates[np.argsort(returns, kind="stable")[-ELITES:]].mean(axis=0)
        self.total_reward += self.env.step(best[0]).reward
        self.actions.append(best[0])
        self.plan = np.concatenate([best[1:], np.zeros_like(best[:1])])
        self.seconds += time.perf_counter() - started

    def film(self, path: str) -> None:
        """Take the same actions again from the start, which gives the same episode."""
        env = copy.deepcopy(self.start)
        with imageio.get_writer(path, fps=1 / env.dt) as video:
            for action in tqdm(self.actions, "filming"):
                env.step(action)
                video.append_data(env.render(camera="track"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=128)
    parser.add_argument("--horizon", type=int, default=12, help="the steps in a plan")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dir", default="runs/mpc")
    parser.add_argument("--video", help="an .mp4 file to write; needs the video extra")
    args = parser.parse_args()

    with rlframe.Checkpointer(args.dir, every=2) as checkpoints:
        planner = checkpoints.load_or_create(Planner, args.candidates, args.horizon, args.seed)
        with tqdm(desc="planning", total=args.steps, initial=len(planner.actions)) as progress:
            while len(planner.actions) < args.steps and not checkpoints.stop_requested:
                planner.step()
                checkpoints.save(planner, force=len(planner.actions) == args.steps)
                progress.set_postfix_str(f"return {planner.total_reward:.0f}", refresh=False)
                progress.update()
    steps = len(planner.actions)
    print(f"return {planner.total_reward:.3f} in {steps} steps, {1e3 * planner.seconds / max(steps, 1):.0f} ms each")
    if args.video and steps >= args.steps:
        planner.film(args.video)


if __name__ == "__main__":
    main()
