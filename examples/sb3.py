"""Train PPO or SAC of Stable-Baselines3 on a batch. Stop or kill it at any time: the same command goes on exactly.

python examples/sb3.py --task Hopper-v5 --algorithm ppo --dir runs/sb3
"""

import argparse
from pathlib import Path

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import safe_mean
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

import rlframe

ROLLOUT_STEPS = 128  # Of each member, between two checkpoints.


def make_model(task: str, algorithm: str, members: int, seed: int, logs: Path) -> BaseAlgorithm:
    env = VecNormalize(VecMonitor(rlframe.to_sb3(rlframe.make(task, members))))
    model: BaseAlgorithm
    if algorithm == "ppo":
        model = PPO("MlpPolicy", env, n_steps=ROLLOUT_STEPS, batch_size=ROLLOUT_STEPS * members // 4, seed=seed)
    else:
        model = SAC("MlpPolicy", env, buffer_size=300_000, seed=seed)
    model.set_logger(configure(str(logs), ["tensorboard"]))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="Hopper-v5")
    parser.add_argument("--algorithm", choices=["ppo", "sac"], default="ppo")
    parser.add_argument("--members", type=int, default=16)
    parser.add_argument("--steps", type=int, default=300_000, help="of all members together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dir", type=Path, default=Path("runs/sb3"))
    args = parser.parse_args()
    torch.set_num_threads(1)  # The last digits depend on the number of threads.

    with rlframe.Checkpointer(args.dir) as checkpoints:
        logs = checkpoints.folder / "tensorboard"
        model = checkpoints.load_or_create(make_model, args.task, args.algorithm, args.members, args.seed, logs)
        while model.num_timesteps < args.steps and not checkpoints.stop_requested:
            model.learn(ROLLOUT_STEPS * model.n_envs, reset_num_timesteps=False)
            checkpoints.save(model)
            mean_return = safe_mean([episode["r"] for episode in model.ep_info_buffer or ()])
            print(f"steps {model.num_timesteps}: return {mean_return:.1f}", flush=True)


if __name__ == "__main__":
    main()
