"""Tiny runs of Stable-Baselines3 with much state. As a script, it runs one and kills itself at a given step."""

import csv
import json
import signal
import sys
from pathlib import Path

import gymnasium
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common import callbacks as sb3_callbacks
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlframe as rl

CLOCKS = ("time/fps", "time/time_elapsed")


class Reach(gymnasium.Env):
    def __init__(self):
        box = gymnasium.spaces.Box(-9, 9, (2,), np.float64)
        self.observation_space = gymnasium.spaces.Dict(observation=box, achieved_goal=box, desired_goal=box)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        return self.observe(), {}

    def step(self, action):
        self.position = self.position + action
        return self.observe(), float(self.compute_reward(self.position, self.goal, {})), False, False, {}

    def observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.linalg.norm(achieved_goal - desired_goal, axis=-1)


class Tally(sb3_callbacks.BaseCallback):
    def _on_training_start(self):
        self.seen = ["start"]

    def _on_rollout_start(self):
        self.seen.append(float(np.sum(self.locals.get("rewards", 0))))

    def _on_step(self):
        self.seen.append((np.random.rand(), self.locals["total_timesteps"], self.globals["__name__"]))
        return True

    def _on_training_end(self):
        self.seen.append("end")


class Steps(sb3_callbacks.BaseCallback):
    def __init__(self):
        super().__init__()
        self.file = open("steps.txt", "w", buffering=1)  # noqa: SIM115

    def _on_step(self):
        print(self.num_timesteps, file=self.file)
        return True


class Parent(sb3_callbacks.BaseCallback):
    def __init__(self):
        super().__init__()
        self.children = {"steps": Steps()}

    def _init_callback(self):
        self.children["steps"].init_callback(self.model)

    def _on_step(self):
        return self.children["steps"].on_step()


class Calls:
    count = 0

    def __call__(self, locals_, globals_):
        self.count += 1
        return True


def make_env(name, monitor):
    if name == "her":
        batch = rl.EnvBatcher(rl.GymEnv, (Reach(),), n=2, seed=1, max_path_length=5, backend="serial")
        return VecMonitor(rl.to_sb3(batch), monitor)
    task = "CartPole-v1" if name in ("a2c", "dqn") else "Pendulum-v1"
    files = (monitor, None)
    env = DummyVecEnv([lambda file=file: Monitor(gymnasium.make(task, max_episode_steps=5), file) for file in files])
    env.seed(1)
    return VecNormalize(env)


def make(name, folder):
    replay = {"buffer_size": 60, "learning_starts": 30, "batch_size": 8, "train_freq": 2}
    algorithm, options = {
        "ppo": (sb3.PPO, {"n_steps": 4, "batch_size": 8, "n_epochs": 2, "use_sde": True}),
        "a2c": (sb3.A2C, {"n_steps": 4}),
        "dqn": (sb3.DQN, {**replay, "exploration_fraction": 0.9, "target_update_interval": 10}),
        "td3": (sb3.TD3, {**replay, "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))}),
        "sac": (sb3.SAC, {**replay, "use_sde": True}),
        "her": (sb3.SAC, {**replay, "replay_buffer_class": sb3.HerReplayBuffer}),
    }[name]
    model = algorithm(
        "MultiInputPolicy" if name == "her" else "MlpPolicy",
        make_env(name, f"{folder}/train"),
        learning_rate=LinearSchedule(1e-2, 0, 1),
        policy_kwargs={"net_arch": [8]},
        seed=0,
        device="cpu",
        **options,
    )
    model.set_logger(configure(f"{folder}/logs", ["csv", "json", "tensorboard"]))
    return model


def callbacks(name, folder):
    evaluation = sb3_callbacks.EvalCallback(
        make_env(name, None),
        callback_after_eval=sb3_callbacks.StopTrainingOnNoModelImprovement(99),
        n_eval_episodes=2,
        eval_freq=11,
        log_path=folder,
        best_model_save_path=folder,
        verbose=0,
    )
    return [evaluation, sb3_callbacks.CallbackList([Tally()]), sb3_callbacks.LogEveryNTimesteps(26)]


def events(folder):
    found = EventAccumulator(folder).Reload()
    tags = sorted(set(found.Tags()["scalars"]) - set(CLOCKS))
    return {tag: [(event.step, repr(event.value)) for event in found.Scalars(tag)] for tag in tags}


def outcome(model, callbacks, folder):
    def lines(name):
        return Path(folder, name).read_text().splitlines()

    def timeless(rows):
        return [sorted((key, str(value)) for key, value in row.items() if key not in CLOCKS) for row in rows]

    evaluation, others, _ = callbacks
    return {
        "weights": {name: tensor.numpy() for name, tensor in model.policy.state_dict().items()},
        "rows": timeless(csv.DictReader(lines("logs/progress.csv"))),
        "json": timeless(map(json.loads, lines("logs/progress.json"))),
        "events": events(f"{folder}/logs"),
        "episodes": [line.split(",")[:2] for line in lines("train.monitor.csv")[1:]],
        "evaluations": np.load(f"{folder}/evaluations.npz")["results"],
        "best": (evaluation.best_mean_reward, evaluation.callback.no_improvement_evals, evaluation.n_calls),
        "seen": others.callbacks[0].seen,
    }


def main(name, folder, total, last_step):
    def kill(locals_, _):
        return locals_["self"].num_timesteps != int(last_step) or signal.raise_signal(signal.SIGKILL)

    with rl.Checkpointer(folder) as checkpoints:
        rl.learn_sb3(checkpoints, lambda: make(name, folder), int(total), callback=[*callbacks(name, folder), kill])


if __name__ == "__main__":
    import sb3_runs  # The checkpoint then names the classes as the tests do.

    sb3_runs.main(*sys.argv[1:])
