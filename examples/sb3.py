"""Train PPO or SAC of Stable-Baselines3 on a batch. Stop or kill it at any time: the same command goes on exactly.

python examples/sb3.py --task Hopper-v5 --algorithm ppo --dir runs/sb3
"""

import argparse
import functools
from pathlib import Path

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

import rlframe

ROLLOUT_STEPS = 128  # Of each member.


def make_model(task: str, algorithm: str, members: int, seed: int, logs: Path) -> BaseAlgorithm:
    env = VecNormalize(VecMonitor(rlframe.to_sb3(rlframe.make(task, members))))
    model: BaseAlgorithm
    if algorithm == "ppo":
        model = PPO("MlpPolicy", env, n_steps=ROLLOUT_STEPS, batch_size=ROLLOUT_STEPS * members // 4, seed=seed)
    else:
        model = SAC("MlpPolicy", env, buffer_size=300_000, seed=seed)
    model.set_logger(configure(str(logs), ["stdout", "tensorboard"]))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="Hopper-v5")
    parser.add_argument("--algorithm", choices=["ppo", "sac"], default="ppo")
    parser.add_argument("--members", type=int, default=16)
    parser.add_argument("--steps", type=int, default=300_000, help="of all members together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dir", type=Path, default=Path("runs/sb3"))
    parser.add_argument("--every", type=float, default=60, help="seconds between two checkpoints")
    args = parser.parse_args()
    torch.set_num_threads(1)  # The last digits depend on the number of threads.

    with rlframe.Checkpointer(args.dir, every=args.every) as checkpoints:
        logs = checkpoints.folder / "tensorboard"
        settings = {"task": args.task, "algorithm": args.algorithm, "members": args.members, "seed": args.seed}
        model = rlframe.learn_sb3(checkpoints, functools.partial(make_model, **settings, logs=logs), args.steps)
    print(f"Trained for {model.num_timesteps} of {args.steps} steps.")


if __name__ == "__main__":
    main()
