import ast
import functools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_identical, python, start, wait_until
from support import started as started_env

import rlframe as rl
from rlframe import saved_names
from rlframe.cli import main
from rlframe.train import protocol

SMALL = {"members": 4, "rollout_steps": 16, "updates": 4, "minibatch": 32, "hidden": 8, "random_steps": 64}
OPTIONS = [word for name, value in SMALL.items() for word in ("--set", f"{name}={value}")]
TRAINERS = ["SAC", "DIAYN", "METRA"]


class Wage(rl.Env):
    """Pays 1 at each of five steps. It ends by itself only if it `ends`."""

    observation_space = rl.Dict({"kind": rl.Discrete(2), "zero": rl.Box(-1, 1, (2, 2))})

    def __init__(self, ends=True, low=(2.0, -1.0), high=(6.0, 0.0), wage=1.0, reading=0.0):
        super().__init__()
        self.action_space = rl.Box(np.array(low), np.array(high))
        self.ends, self.wage, self.reading, self.horizon = ends, wage, reading, None if ends else 5

    def reset(self):
        self.left = 5
        return {"kind": 1, "zero": np.zeros((2, 2))}

    def step(self, action):
        assert self.action_space.contains(action)
        self.left -= 1
        return rl.Step({"kind": 1, "zero": np.full((2, 2), self.reading)}, self.wage, self.ends and not self.left)


def trained(name, task, **keywords):
    trainer = getattr(rl, name)(task, **keywords)
    while not trainer.out_of_budget:
        trainer.iterate()
    return trainer


def started(name, **settings):
    """A trainer whose targets lag its critics, and a minibatch in which some episodes end."""
    trainer = trained(name, "Hopper-v5", settings={**SMALL, "budget": 320, "learning_rate": 0.02, **settings})
    batch = trainer.minibatch()
    return trainer, batch._replace(discounts=batch.discounts * (batch.rewards > batch.rewards.median()))


def by_hand(network, rows, copy=()):
    """What an MLP with one hidden layer computes, in float64."""
    w0, b0, w1, b1 = (weights.detach().numpy().astype(float)[copy] for weights in network.parameters())
    hidden = np.asarray(rows, float) @ w0 + b0
    if network.layer_norm:
        hidden = (hidden - hidden.mean(1, keepdims=True)) / np.sqrt(hidden.var(1, keepdims=True) + 1e-5)
    return np.maximum(hidden, 0) @ w1 + b1


def next_draw(trainer, inputs):
    """The choices that the trainer will draw next, and their log-densities by PyTorch's own distributions."""
    import torch
    from torch import distributions

    mean, spread = np.split(by_hand(trainer.actor.network, inputs), 2, axis=1)
    std = np.exp(-5 + 7 / (1 + np.exp(-spread)))
    noise = torch.randn(mean.shape, generator=torch.Generator().set_state(trainer.generator.get_state())).numpy()
    choices = np.tanh(mean + std * noise)
    normal = distributions.Normal(torch.tensor(mean), torch.tensor(std))
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    return choices, squashed.log_prob(torch.tensor(choices)).sum(1).numpy()


def values(critics, inputs, choices):
    return np.array([by_hand(critics, np.hstack([inputs, choices]), copy)[:, 0] for copy in range(2)])


@pytest.mark.parametrize("file", ["ppo", "sac", "skill_sac", "diayn", "metra"])
def test_the_files_use_only_public_names_and_have_no_saving_code(file):
    source = (ROOT / f"rlframe/train/{file}.py").read_text()
    ours = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom) and "rlf" in node.module]
    assert {node.module for node in ours} <= {"rlframe", "rlframe.typing"}
    assert {alias.name for node in ours for alias in node.names} <= {
        *rl.__all__,
        *rl.typing.__all__,
        *saved_names.NEED_TORCH,
    }
    assert not any(word in source for word in ("__getstate__", "__reduce", "state_dict"))


@pytest.mark.heavy
def test_dir_lists_every_trainer():
    assert {"PPO", "RandomSearch", *TRAINERS} <= set(dir(rl))


def test_without_pytorch_every_listed_name_can_be_had():
    program = (
        "import sys, inspect; sys.modules['torch'] = None; import rlframe; print(len(inspect.getmembers(rlframe)))"
    )
    assert int(python("-c", program).stdout) > len(rl.__all__)


@pytest.mark.heavy
def test_the_critics_loss_is_the_soft_bellman_error():
    sac, batch = started("SAC", critics=2, reward_scale=0.3)
    choices, logs = next_draw(sac, batch.next_inputs)
    soft = values(sac.target_critics, batch.next_inputs, choices).min(0) - sac.statistics()["entropy_weight"] * logs
    targets = 0.3 * batch.rewards.numpy() + batch.discounts.numpy() * soft
    expected = np.mean((values(sac.critics, batch.inputs, batch.choices) - targets) ** 2)
    assert sac.critic_loss(batch).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.heavy
def test_the_actors_loss_and_the_pull_on_the_entropys_weight():
    sac, batch = started("SAC", critics=2, target_entropy=-0.5)
    choices, logs = next_draw(sac, batch.inputs)
    weight, surplus = sac.statistics()["entropy_weight"], -logs.mean() + 0.5 * 3
    expected = np.mean(weight * logs - values(sac.critics, batch.inputs, choices).min(0)) + math.log(weight) * surplus
    loss = sac.actor_loss(batch.inputs)
    assert loss.item() == pytest.approx(expected, rel=1e-4)
    sac.descend("actor", loss)
    assert sac.log_entropy_weight.grad.item() == pytest.approx(surplus, rel=1e-4)


@pytest.mark.heavy
def test_diayns_reward_is_the_log_of_posterior_over_prior():
    diayn, batch = started("DIAYN", skills=3, features=["2:4", -1])
    odds = np.exp(by_hand(diayn.encoder, batch.next_inputs[:, [2, 3, 10]]))
    posterior = (odds / odds.sum(1, keepdims=True))[range(len(odds)), batch.inputs[:, 11:].argmax(1)]
    np.testing.assert_allclose(diayn.skill_rewards(batch).detach(), np.log(3 * posterior), atol=1e-5)
    assert diayn.encoder_loss(batch).item() == pytest.approx(-np.log(posterior).mean(), rel=1e-4)


@pytest.mark.heavy
def test_metras_reward_and_lagrangian():
    metra, batch = started("METRA", skill_dim=3, slack=0.1)
    here, following = (by_hand(metra.encoder, inputs[:, :11]) for inputs in (batch.inputs, batch.next_inputs))
    stretch = np.median(((following - here) ** 2).mean(1)) ** -0.5  # So that half of the steps are too long.
    metra.encoder.weight1.data *= stretch
    here, following = (by_hand(metra.encoder, inputs[:, :11]) for inputs in (batch.inputs, batch.next_inputs))
    moves = following - here
    skills = batch.inputs[:, 11:].numpy()
    np.testing.assert_allclose(np.linalg.norm(skills, axis=1), 1, rtol=1e-6)
    rewards, room = (moves * skills).sum(1), np.minimum(0.1, 1 - (moves**2).mean(1)).mean()
    np.testing.assert_allclose(metra.skill_rewards(batch).detach(), rewards, atol=1e-4)
    logarithm, loss = metra.log_multiplier.item(), metra.encoder_loss(batch)
    progress = np.trace(np.cov(following.T, skills.T, bias=True)[:3, 3:])
    assert loss.item() == pytest.approx(-progress - math.exp(logarithm) * room + logarithm * room, rel=1e-4)
    metra.descend("encoder", loss)
    assert metra.log_multiplier.grad.item() == pytest.approx(room, rel=1e-4)
    assert room < 0


@pytest.mark.heavy
@pytest.mark.parametrize(("ends", "discounts"), [(False, {0.25, 0.5}), (True, {0.25, 0})])
def test_a_time_limit_does_not_end_what_a_state_is_worth(ends, discounts):
    settings = {**SMALL, "rollout_steps": 20, "budget": 80, "gamma": 0.5, "n_step": 2, "minibatch": 200}
    sac = trained("SAC", f"{__name__}:Wage", settings=settings, env_kwargs={"ends": ends, "wage": 7.0})
    batch = sac.minibatch()
    assert set(batch.discounts.tolist()) == discounts
    assert set(batch.rewards.numpy().astype(float).round(3)) == {1, 1.5}
    assert -1 <= batch.choices.min() < -0.8 < 0.8 < batch.choices.max() <= 1
    assert (sac.progress[-1]["mean_return"], sac.progress[-1]["mean_length"], sac.env_steps) == (35, 5, 80)
    with pytest.raises(RuntimeError, match="80 steps is used up"):
        sac.iterate()


@pytest.mark.heavy
def test_sac_learns_to_balance_a_pole():
    settings = {"budget": 20_000, "hidden": [64, 64], "minibatch": 128, "random_steps": 1000, "learning_rate": 3e-3}
    settings |= {"members": 8, "rollout_steps": 32, "updates": 50, "n_step": 5, "tau": 0.1, "gamma": 0.95}
    policy = trained("SAC", "InvertedPendulum-v5", settings=settings).policy()
    paths = rl.make("InvertedPendulum-v5", 4, seed=0).rollout(policy, 200)
    assert [len(path["rewards"]) for path in paths] == [200] * 4


class Dot(rl.Env):
    """Moves on a plane, and observes noise too."""

    observation_space = rl.Dict(noise=rl.Box(-np.inf, np.inf, (2,)), place=rl.Box(-np.inf, np.inf, (2,)))
    action_space, horizon = rl.Box(-1, 1, (2,)), 10

    def reset(self):
        self.place = np.zeros(2)
        return self.step(0).observation

    def step(self, action):
        self.place = self.place + action
        return rl.Step({"noise": self.rng.normal(size=2), "place": self.place}, 0.0, False)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "more", "skills", "far"),
    [("DIAYN", {"skills": 4}, [0, 1, 2, 3], 2), ("METRA", {}, [[1, 0], [0, 1], [-1, 0], [0, -1]], 7)],
)
def test_skills_lead_apart(name, more, skills, far):
    settings = {
        "budget": 9600,
        "members": 16,
        "rollout_steps": 20,
        "updates": 40,
        "gamma": 0.9,
        "tau": 0.05,
        "random_steps": 0,
        "n_step": 1,
    }
    settings |= {"hidden": [32, 32], "minibatch": 128, "learning_rate": 4e-3, "features": "place", **more}
    trainer = trained(name, f"{__name__}:Dot", settings=settings)
    env = trainer.with_skills(rl.make(f"{__name__}:Dot", 4, seed=1))
    observations = env.reset(skill=skills)
    for _ in range(9):
        observations = env.step(trainer.policy().get_actions(observations)[0]).observation
    ends = observations[:, 2:4]
    assert min(np.linalg.norm(ends[i] - ends[j]) for i in range(4) for j in range(i)) > 3
    assert np.linalg.norm(ends, axis=1).min() > far  # Of 9 steps of 1.
    assert "coverage" not in trainer.progress[-1]


@pytest.mark.heavy
@pytest.mark.parametrize("base", ["SAC", "METRA"])
def test_a_subclasss_wrappers_are_standardised_and_played(base, capsys):
    hook = "with_wrappers" if base == "SAC" else "with_skills"
    Path(f"own_{base}.py").write_text(
        f"import rlframe\nclass Own(rlframe.{base}):\n    def {hook}(self, env):\n"
        f"        return super().{hook}(rlframe.FrameStack(rlframe.ActionRepeat(env, 4), 2))\n"
    )
    arguments = ["train", "half-cheetah", "--algo", f"own_{base}.py:Own", "--dir", "run", "--steps", "128", *OPTIONS]
    assert main(arguments) == main(["play", "run", "--episodes", "1"]) == 0
    assert f"in {125 if base == 'SAC' else 50} steps" in capsys.readouterr().out
    assert (rl.load("run").actor.std != 1).tolist() == [True] * 40 + [False] * (0 if base == "SAC" else 2)


@pytest.mark.parametrize("settings", [{"budget": 10_000}, {"buffer_size": 1000}])
def test_settings_that_would_lose_the_run_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        rl.SACSettings(**settings)


@pytest.mark.heavy
def test_measuring_coverage_does_not_change_the_run():
    settings = {**SMALL, "budget": 320, "episode_steps": 10}
    often, rarely = (trained("METRA", "ant", settings={**settings, "coverage_every": n}) for n in (2, 9))
    assert [math.isnan(row["coverage"]) for row in often.progress] == [True, False, True, False, False]
    assert often.progress[-1]["mean_length"] <= 10
    assert {**often.progress[-1], "seconds": 0} == {**rarely.progress[-1], "seconds": 0}


class Schooled(rl.AntEnv):
    batched, told = True, 0

    def training_progress(self, env_steps):
        self.told = env_steps


@pytest.mark.heavy
def test_coverage_is_measured_as_far_into_a_curriculum_as_training_is():
    run = trained("METRA", f"{__name__}:Schooled", settings={**SMALL, "budget": 320, "episode_steps": 10})
    assert set(run.coverage_batch.get_attr("told")) == {320}


@pytest.mark.heavy
@pytest.mark.parametrize("name", TRAINERS)
def test_they_pass_check_resume_and_leave_the_process_alone(name):
    import torch

    def process():
        return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), torch.get_num_threads()

    settings = {**SMALL, "buffer_size": 100} | ({} if name == "SAC" else {"coverage_every": 2, "episode_steps": 9})
    before, make = process(), functools.partial(getattr(rl, name), "hopper", settings=settings)
    make().iterate()
    assert before == process()
    rl.check_resume(make, getattr(rl, name).iterate, ignore=["seconds"])


@pytest.mark.heavy
@pytest.mark.parametrize("algo", ["sac", "diayn", "metra"])
def test_a_killed_run_ends_as_an_uninterrupted_one_on_any_backend(algo):
    def outcome(folder):
        run = rl.load(folder)
        weights = [value.numpy() for value in run.actor.state_dict().values()]
        return [{**row, "seconds": 0} for row in run.progress], weights, run.pool.as_arrays()

    options = [*OPTIONS, "--set", "buffer_size=500"]
    arguments, table = ["train", "Hopper-v5", "--algo", algo, "--steps", "3e3", *options], Path("killed/progress.csv")
    assert main([*arguments, "--dir", "whole"]) == 0
    with start("-m", "rlframe", *arguments, "--dir", "killed", "--backend", "process", "--workers", 2) as child:
        wait_until(lambda: table.exists() and len(table.read_text().splitlines()) > 1)
        child.kill()
    assert 0 < len(outcome("killed")[0]) < len(outcome("whole")[0])
    assert main(["train", "--dir", "killed", "--backend", "serial"]) == 0
    assert_identical(outcome("killed"), outcome("whole"))


@pytest.mark.heavy
@pytest.mark.parametrize("name", TRAINERS)
def test_pytorchs_default_type_changes_nothing(name):
    import torch

    usual = trained(name, f"{__name__}:Dot", settings={**SMALL, "budget": 200})
    torch.set_default_dtype(torch.float64)
    try:
        other = trained(name, f"{__name__}:Dot", settings={**SMALL, "budget": 200})
    finally:
        torch.set_default_dtype(torch.float32)
    assert other.actor.network.weight0.equal(usual.actor.network.weight0)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "keywords", "error", "message"),
    [
        ("gym:CartPole-v1", {}, ValueError, r"continuous actions, got Discrete\(2\).*use PPO"),
        (f"{__name__}:Wage", {"env_kwargs": {"high": (6, np.inf)}}, ValueError, "finite range"),
        (f"{__name__}:Wage", {"env_kwargs": {"wage": np.nan}}, ValueError, "reward.* finite"),
        (f"{__name__}:Wage", {"env_kwargs": {"reading": np.nan}}, ValueError, "observation.* finite"),
        ("hopper", {"settings": {**SMALL, "learning_rate": 1e30}}, FloatingPointError, "weights are not finite"),
    ],
)
@pytest.mark.parametrize("name", ["SAC", "METRA"])
def test_what_cannot_be_learnt_is_named(name, task, keywords, error, message):
    with pytest.raises(error, match=message):
        getattr(rl, name)(task, **{"settings": SMALL, **keywords}).iterate()


@pytest.mark.parametrize(
    ("features", "indices"),
    [(None, [0, 1, 2, 3, 4, 5]), ("zero", [2, 3, 4, 5]), (["-1", "kind"], [5, 0, 1]), (0, [0]), ([":2", 4], [0, 1, 4])],
)
def test_features_are_indices_ranges_or_keys(features, indices):
    assert rl.METRASettings(features=features).feature_indices(Wage.observation_space) == indices


@pytest.mark.parametrize("features", [6, -7, "0:7", "3:3", "Zero", ["zero", 3], [], [True], 1.5])
def test_features_that_the_observation_lacks_are_refused(features):
    with pytest.raises(ValueError, match="features"):
        rl.DIAYNSettings(features=features).feature_indices(Wage.observation_space)


def test_features_may_be_one_text_with_commas():
    assert rl.METRASettings(features="zero, 0:1").feature_indices(Wage.observation_space) == [2, 3, 4, 5, 0]


@pytest.mark.heavy
@pytest.mark.parametrize("base", ["SAC", "METRA"])
def test_a_subclasss_normaliser_is_played_with_the_statistics_of_training(base, capsys):
    Path(f"normed_{base}.py").write_text(
        f"import rlframe\nclass Own(rlframe.{base}):\n    def with_wrappers(self, env):\n"
        "        return super().with_wrappers(rlframe.RunningNormalize(rlframe.ActionRepeat(env, 4)))\n"
    )
    arguments = ["train", "half-cheetah", "--algo", f"normed_{base}.py:Own", "--dir", "run", "--steps", "128", *OPTIONS]
    assert main(arguments) == main(["play", "run", "--episodes", "1"]) == main(["export", "run"]) == 0
    said = capsys.readouterr()
    assert f"in {125 if base == 'SAC' else 50} steps" in said.out and "statistics are not in the file" in said.err
    trainer = rl.load("run")
    played = started_env(protocol.as_policy_expects(trainer, trainer.training_batch.get_env(0)))
    assert_identical(played.obs_rmv.mean, trainer.env.obs_rmv.mean)


def normalised_cheetah():
    return rl.RunningNormalize(rl.HalfCheetahEnv())


@pytest.mark.heavy
def test_a_trainers_normaliser_around_the_tasks_own_is_played_with_its_statistics():
    class Normalising(rl.SAC):
        def with_wrappers(self, env):
            return rl.RunningNormalize(env)

    (trainer := Normalising(f"{__name__}:normalised_cheetah", settings=SMALL)).iterate()
    played = protocol.as_policy_expects(trainer, trainer.training_batch.get_env(0))
    assert_identical(played.obs_rmv.mean, trainer.env.obs_rmv.mean)


@pytest.mark.heavy
def test_coverage_is_measured_with_the_members_own_statistics():
    trainer = trained("METRA", f"{__name__}:normalised_cheetah", settings={**SMALL, "budget": 128, "episode_steps": 5})
    assert_identical(trainer.coverage_batch.get_attr("obs_rmv.mean")[-1], trainer.env.get_attr("obs_rmv.mean")[0])


class Lengthening(rl.HalfCheetahEnv):
    batched, horizon = True, 4

    def training_progress(self, env_steps):
        self.horizon = 4 + env_steps


@pytest.mark.heavy
def test_a_curriculum_lengthens_a_skills_episodes_only_up_to_episode_steps():
    trainer = trained("METRA", f"{__name__}:Lengthening", settings={**SMALL, "budget": 128, "episode_steps": 6})
    assert trainer.training_batch.horizon == trainer.coverage_batch.horizon == 6


class Reordered(rl.Env):
    action_space = rl.Box(-1, 1, 1)

    def __init__(self, keys="ab"):
        super().__init__()
        self.observation_space = rl.Dict({key: rl.Box(0, 1, 1) for key in keys})

    def reset(self):
        return {"a": np.zeros(1), "b": np.ones(1)}

    def step(self, action):
        return rl.Step(self.reset(), 0.0, True)


@pytest.mark.heavy
def test_a_skill_is_not_played_on_keys_in_another_order(capsys):
    assert main(["train", f"{__name__}:Reordered", "--algo", "diayn", "--dir", "run", "--steps", "128", *OPTIONS]) == 0
    assert [main(["play", "run", "--env-arg", f"keys={keys}"]) for keys in ("ab", "ba")] == [0, 1]
    assert "the policy cannot fit" in capsys.readouterr().err
