"""Diversity Is All You Need (Eysenbach, Gupta, Ibarz and Levine, 2018): SAC, rewarded for distinct skills.

    python examples/diayn.py --dir runs/diayn --plot skills.png

Kill it at any moment and run it again: it ends with the same weights, bit for bit. Nothing below saves anything by
hand. The networks, the optimisers, the envs in mid-episode and the replay buffer are attributes of one object.
"""

import argparse
import copy
import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import rlframe

SKILLS, ENVS, EPISODE_STEPS = 6, 8, 30
BATCH_SIZE, WARM_UP_STEPS, UPDATES_PER_ITERATION = 256, 1000, 200
DISCOUNT, ENTROPY_WEIGHT, LEARNING_RATE, TARGET_RATE = 0.9, 0.1, 1e-3, 0.01


class PointEnv(rlframe.Env):
    """A point that starts near the middle of a square. It has no reward of its own."""

    observation_space = rlframe.Box(-1, 1, (2,))
    action_space = rlframe.Box(-0.05, 0.05, (2,))

    def reset(self):
        self.position = self.rng.uniform(-0.02, 0.02, 2)
        return self.position.copy()

    def step(self, action):
        self.position = np.clip(self.position + action, -1, 1)
        return rlframe.Step(self.position.copy(), 0.0, False)


def network(inputs, outputs, hidden=64):
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    )


class Policy(nn.Module):
    """A Gaussian, squashed to ±1."""

    def __init__(self, observations, actions):
        super().__init__()
        self.body = network(observations, 2 * actions)

    def forward(self, observations):
        mean, log_std = self.body(observations).chunk(2, dim=-1)
        gaussian = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
        raw = gaussian.rsample()
        log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return raw.tanh(), (gaussian.log_prob(raw) - log_slope).sum(-1)

    @torch.no_grad()
    def get_actions(self, observations):
        return self(torch.as_tensor(observations, dtype=torch.float32))[0].numpy(), {}


class Diayn(rlframe.Serializable):
    def __init__(self, seed=0):
        torch.manual_seed(seed)
        batch = rlframe.EnvBatcher(PointEnv, n=ENVS, seed=seed, auto_reset=True, max_path_length=EPISODE_STEPS)
        self.states, actions = batch.observation_space.flat_dim, batch.action_dim
        self.discriminator = network(self.states, SKILLS)
        self.env = rlframe.SkillEnv(rlframe.normalize(batch), SKILLS, skill="random", reward_fn=self.skill_reward)
        self.policy = Policy(self.states + SKILLS, actions)
        self.critics = nn.ModuleList(network(self.states + SKILLS + actions, 1) for _ in range(2))
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        trained = self.discriminator, self.critics, self.policy
        self.optimizers = [torch.optim.Adam(module.parameters(), LEARNING_RATE) for module in trained]
        self.pool = rlframe.SimpleReplayBuffer(self.env.spec, 2e4, seed=seed)
        self.sampler = rlframe.Sampler(self.env, self.policy, self.pool)
        self.accuracies = []

    @torch.no_grad()
    def skill_reward(self, obs, action, next_obs, skill):
        """log q(skill | state) - log p(skill), by the discriminator as it is now."""
        logits = self.discriminator(torch.as_tensor(next_obs, dtype=torch.float32))
        return math.log(SKILLS) - functional.cross_entropy(logits, torch.as_tensor(skill), reduction="none")

    def iterate(self):
        self.sampler.sample(max(0, WARM_UP_STEPS - len(self.pool)) // ENVS)
        accuracies = []
        for _ in range(UPDATES_PER_ITERATION):
            self.sampler.sample()
            accuracies.append(self.update(self.pool.random_batch(BATCH_SIZE)))
        self.accuracies.append(np.mean(accuracies))

    def update(self, batch):
        """One gradient step for each network. Returns the discriminator's accuracy before its step."""
        states, skills = map(torch.as_tensor, self.env.split(batch["next_observations"]))
        obs, actions, next_obs, dones = (
            torch.as_tensor(batch[key]) for key in ("observations", "actions", "next_observations", "dones")
        )
        logits = self.discriminator(states)
        self.descend(0, functional.cross_entropy(logits, skills))

        with torch.no_grad():  # The stored rewards came from an older discriminator.
            rewards = self.skill_reward(None, None, states, skills)
            goal = rewards + DISCOUNT * (1 - dones) * self.soft_value(self.targets, next_obs)
        values = [critic(torch.cat([obs, actions], -1)).squeeze(-1) for critic in self.critics]
        self.descend(1, sum(functional.mse_loss(value, goal) for value in values))
        self.descend(2, -self.soft_value(self.critics, obs).mean())

        with torch.no_grad():
            for target, source in zip(self.targets.parameters(), self.critics.parameters(), strict=True):
                target.lerp_(source, TARGET_RATE)
        return (logits.argmax(-1) == skills).float().mean().item()

    def soft_value(self, critics, obs):
        actions, log_probability = self.policy(obs)
        first, second = (critic(torch.cat([obs, actions], -1)).squeeze(-1) for critic in critics)
        return torch.minimum(first, second) - ENTROPY_WEIGHT * log_probability

    def descend(self, which, loss):
        self.optimizers[which].zero_grad()
        loss.backward()
        self.optimizers[which].step()


def plot_skills(experiment, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    env = rlframe.SkillEnv(rlframe.normalize(PointEnv(seed=0)), SKILLS)
    for skill in range(SKILLS):
        env.set_skill(skill)
        for _ in range(5):
            positions = rlframe.rollout(env, experiment.policy, EPISODE_STEPS)["observations"][:, :2]
            left.plot(*positions.T, color=f"C{skill}", linewidth=1)
    left.set(title="Five episodes of each skill", xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
    right.plot(range(1, len(experiment.accuracies) + 1), experiment.accuracies)
    right.axhline(1 / SKILLS, color="grey", linestyle="--", label="chance")
    right.set(title="Discriminator accuracy", xlabel="iteration", ylim=(0, 1))
    right.legend()
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dir", default="runs/diayn")
    parser.add_argument("--iterations", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", metavar="FILE", help="draw the skills at the end")
    options = parser.parse_args()
    torch.set_num_threads(1)  # PyTorch's sums depend on the number of threads.

    with rlframe.Checkpointer(options.dir) as checkpoints:
        experiment = checkpoints.load_or_create(Diayn, seed=options.seed)
        while len(experiment.accuracies) < options.iterations and not checkpoints.stop_requested:
            experiment.iterate()
            checkpoints.save(experiment)
            print(f"iteration {len(experiment.accuracies)}: accuracy {experiment.accuracies[-1]:.2f}", flush=True)
    if options.plot:
        plot_skills(experiment, options.plot)


if __name__ == "__main__":
    main()
