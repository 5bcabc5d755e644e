import csv
import functools
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import assert_identical, python, run_script, start, wait_until

import rlframe as rl
from rlframe.cli import main

SMALL = {"members": 4, "rollout_steps": 32, "epochs": 2, "minibatch": 64, "hidden": 8}
OPTIONS = [word for name, value in SMALL.items() for word in ("--set", f"{name}={value}")]


class Countdown(rl.Env):
    """Pays its episode's number at each of five steps. It has odd spaces, and ends by itself only if it `ends`."""

    observation_space = rl.Dict({"left": rl.Discrete(6), "zero": rl.Box(-1, 1, (2, 2))})
    action_space = rl.Discrete(2, start=7)

    def __init__(self, ends=True, n=None):
        super().__init__()
        self.ends, self.episode, self.left, self.given_n = ends, 0, 0, n
        self.horizon = None if ends else 5

    def reset(self):
        self.episode, self.left = self.episode + 1, 5
        return {"left": self.left, "zero": np.zeros((2, 2))}

    def step(self, action):
        assert action in (7, 8)
        self.left -= 1
        return rl.Step({"left": self.left, "zero": np.zeros((2, 2))}, float(self.episode), self.ends and not self.left)


class Wage(Countdown):
    def step(self, action):
        observation, _, done, _ = super().step(action)
        return rl.Step({**observation, "left": 1}, 1.0, done)


class Broken(rl.Env):
    observation_space = action_space = rl.Box(-1, 1, (1,))
    horizon = 5

    def __init__(self, reward=1.0, reading=0.5):
        super().__init__()
        self.reward, self.reading = reward, reading

    def reset(self):
        return np.zeros(1)

    def step(self, action):
        return rl.Step(np.array([self.reading]), self.reward, False)


def normalised(obs=True):
    return rl.RunningNormalize(Broken(), obs=obs)


def trained(task, **keywords):
    ppo = rl.PPO(task, **keywords)
    while not ppo.out_of_budget:
        ppo.iterate()
    return ppo


def outcome(folder):
    rows = csv.DictReader(Path(folder, "progress.csv").read_text().splitlines())
    ppo = rl.load(folder)
    weights = [value.numpy() for module in (ppo.actor, ppo.critic) for value in module.state_dict().values()]
    return [{**row, "seconds": None} for row in rows], weights


@pytest.mark.heavy
@pytest.mark.parametrize(("task", "least"), [("InvertedPendulum-v5", 150), ("gym:CartPole-v1", 100)])
def test_it_learns_box_and_discrete_actions(task, least):
    ppo = trained(task, settings={"budget": 30_000, "members": 16, "rollout_steps": 64, "learning_rate": 2e-3})
    assert ppo.progress[0]["mean_return"] < 30
    assert ppo.progress[-1]["mean_return"] > least


@pytest.mark.heavy
def test_the_mean_return_is_raw_and_of_the_last_hundred_episodes():
    settings = {**SMALL, "members": 2, "rollout_steps": 3, "epochs": 1, "budget": 800}
    ppo = trained(f"{__name__}:Countdown", settings=settings, env_kwargs={"n": 9})
    assert np.isnan(ppo.progress[0]["mean_return"])
    assert (ppo.env_steps, ppo.progress[-1]["mean_length"]) == (800, 5)
    assert ppo.progress[-1]["mean_return"] == 5 * np.arange(31, 81).mean()
    assert ppo.training_batch.get_attr("given_n") == [9, 9]
    with pytest.raises(RuntimeError, match="800 steps is used up"):
        ppo.iterate()


@pytest.mark.heavy
@pytest.mark.parametrize(("ends", "low", "high"), [(False, 4.5, 5.5), (True, 1.5, 3)])
def test_a_time_limit_does_not_end_what_a_state_is_worth(ends, low, high):
    import torch

    settings = {**SMALL, "gamma": 0.8, "budget": 8000, "learning_rate": 0.02}
    ppo = trained(f"{__name__}:Wage", settings=settings, env_kwargs={"ends": ends})
    state = ppo.spec.observation_space.flatten({"left": 1, "zero": np.zeros((2, 2))})
    value = ppo.critic(ppo.actor.inputs(torch.tensor(state))).item() * np.sqrt(ppo.env.ret_rmv.var)
    assert low < value < high  # An endless wage of 1 is worth 1 / (1 - gamma).


@pytest.mark.heavy
def test_it_passes_check_resume_and_leaves_the_global_generators_alone():
    import torch

    before = torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), torch.get_num_threads()
    rl.PPO("hopper", settings=SMALL).iterate()
    assert before == (torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), torch.get_num_threads())
    rl.check_resume(functools.partial(rl.PPO, "hopper", settings=SMALL), rl.PPO.iterate, ignore=["seconds"])


@pytest.mark.heavy
def test_a_killed_run_ends_as_an_uninterrupted_one_on_any_backend():
    arguments = ["train", "Hopper-v5", "--algo", "ppo", "--steps", "8e3", "--env-arg", "healthy_reward=2", *OPTIONS]
    assert main([*arguments, "--dir", "whole", "--workers", "1"]) == 0
    eager = "import sys, rlframe.cli as c; c.train.PacedSaver.is_due = lambda *_: True; c.main(sys.argv[1:])"
    table = Path("killed/progress.csv")
    for words in ([*arguments, "--backend", "process", "--workers", 2], ["train", "--backend", "serial"]):
        rows = len(table.read_text().splitlines()) if table.exists() else 1
        with start("-c", eager, *words, "--dir", "killed", env={"OMP_NUM_THREADS": "3"}) as child:
            wait_until(lambda rows=rows: table.exists() and len(table.read_text().splitlines()) > rows + 1)
            time.sleep(0.03)
            child.kill()
    assert 2 < len(outcome("killed")[0]) < len(outcome("whole")[0])
    assert main(["train", "--dir", "killed"]) == 0
    assert_identical(outcome("killed"), outcome("whole"))
    assert outcome("whole")[0][-1]["env_steps"] == "8000"
    assert main(["play", "killed", "--episodes", "1"]) == 0


@pytest.mark.heavy
def test_exported_policies_act_alike_without_rlframe():
    runs = {"a.pt": ("hopper", "ppo"), "b.pt": ("gym:CartPole-v1", "ppo"), "c.pt2": ("hopper", "ppo")}
    runs |= {"d.pt": ("hopper", "ars"), "e.pt": ("gym:CartPole-v1", "ars")}
    for name, (task, algo) in runs.items():
        options = OPTIONS if algo == "ppo" else ["--set", "directions=2", "--set", "best=2"]
        assert main(["train", task, "--algo", algo, "--dir", name[0], "--iterations", "3", *options]) == 0
        assert main(["export", name[0], "-o", name]) == 0
        policy = rl.load(name[0]).policy()
        observations = np.random.default_rng(0).normal(0, 1, (9, policy.spec.observation_space.flat_dim))
        np.savez(name[0], observations=observations, actions=policy.get_actions(observations)[0])
    script = """
        import sys
        sys.modules["rlframe"] = None
        import numpy as np, torch
        for name in sys.argv[1:]:
            policy = torch.jit.load(name) if name.endswith(".pt") else torch.export.load(name).module()
            observations, actions = map(torch.tensor, np.load(f"{name[0]}.npz").values())
            torch.testing.assert_close(policy(observations), actions)
            if name.endswith(".pt"):
                torch.testing.assert_close(policy(observations[3].float()), actions[3], rtol=1e-3, atol=1e-3)
            print(name)
    """
    assert run_script(script, *runs).split() == list(runs)


def test_without_pytorch_the_command_names_the_extra():
    program = "import sys; sys.modules['torch'] = None; import rlframe.cli as c; sys.exit(c.main(sys.argv[1:]))"
    result = python("-c", program, "train", "hopper", "--algo", "ppo", "--dir", "run", check=False)
    assert (result.returncode, 'pip install ".[torch]"' in result.stderr) == (1, True)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "learning_rate=1e30"], "weights are not finite after iteration 1"),
        (["--env-arg", "reading=nan"], "observation that is not finite"),
        (["--env-arg", "reward=nan"], "reward that is not finite"),
    ],
)
def test_what_is_not_finite_is_named_and_never_saved(words, message, capsys):
    assert main(["train", f"{__name__}:Broken", "--algo", "ppo", "--dir", "run", "--steps", "128", *OPTIONS, *words])
    assert message in capsys.readouterr().err
    assert all(np.isfinite(weights).all() for weights in outcome("run")[1])


def test_random_search_warns_of_rewards_that_are_not_finite():
    search = rl.RandomSearch(f"{__name__}:Broken", env_kwargs={"reward": np.nan}, backend="serial")
    with pytest.warns(UserWarning, match="rewards that are not finite"):
        search.iterate()


@pytest.mark.heavy
@pytest.mark.parametrize("obs", [True, False])
def test_export_says_when_a_wrappers_statistics_are_left_out(obs, capsys):
    words = ["--algo", "ppo", "--dir", "run", "--iterations", "1", "--env-arg", f"obs={obs}", *OPTIONS]
    assert main(["train", f"{__name__}:normalised", *words]) == 0
    with warnings.catch_warnings(action="default"):
        assert main(["export", "run"]) == 0
    assert ("statistics are not in the file" in capsys.readouterr().err) == obs


@pytest.mark.heavy
def test_a_run_from_python_is_the_same_task_in_any_spelling(capsys):
    with rl.Checkpointer("python") as checkpoints:
        checkpoints.save(rl.PPO("hopper_v5", 1, settings=SMALL))
    for folder in ("python", "command"):
        assert main(["train", "Hopper-v5", "--algo", "ppo", "--dir", folder, "--iterations", "2", *OPTIONS]) == 0
    assert main(["plot", "python", "command"]) == 0
    assert "Hopper-v5, 2 runs" in capsys.readouterr().out


@pytest.mark.heavy
def test_the_advice_for_a_run_that_its_budget_has_ended_works(capsys):
    words = ["train", "Hopper-v5", "--algo", "ppo", "--iterations", "2", *OPTIONS]
    assert main([*words, "--steps", "128", "--dir", "short"]) == 0
    assert "give more --steps and another --dir" in capsys.readouterr().out
    assert main([*words, "--steps", "256", "--dir", "long"]) == 0
    assert "after iteration 2 and 256 steps" in capsys.readouterr().out


@pytest.mark.heavy
@pytest.mark.parametrize("task", ["hopper", "gym:CartPole-v1"])
def test_the_default_dtype_of_pytorch_changes_no_result(task):
    import torch

    usual = trained(task, settings={**SMALL, "budget": 256})
    torch.set_default_dtype(torch.float64)
    try:
        wide = trained(task, settings={**SMALL, "budget": 256})
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(wide.actor.state_dict(), usual.actor.state_dict(), rtol=0, atol=0)
