import csv
from pathlib import Path

import numpy as np
import pytest

import rlframe as rl
from rlframe.cli import main

pytestmark = pytest.mark.heavy
OPTIONS = ["--algo", "ppo", "--set", "members=2", "--set", "rollout_steps=8", "--set", "hidden=8", "--steps", "64"]


class Robot(rl.Env):
    """Pays `wage` times what only the key "privileged" shows."""

    action_space, horizon = rl.Box(-2, 2, (2,)), 4

    def __init__(self, wage=1.0, width=3):
        super().__init__()
        sizes = {"privileged": 1, "state": width, "scan": 2}
        self.wage, self.observation_space = wage, rl.Dict({key: rl.Box(0, 9, (n,)) for key, n in sizes.items()})

    def reset(self):
        self.seen = self.observation_space.sample()
        return self.seen

    def step(self, action):
        reward = self.wage * self.seen["privileged"][0]
        return rl.Step(self.reset(), reward, True, pay=self.wage, seconds=7, **{"=sum": True}, note="a", xy=action)


def normalised(wage=1.0):
    return rl.RunningNormalize(Robot(wage), ret=False)


def train(*words, task="Robot"):
    return main(["train", f"{__name__}:{task}", "--dir", "run", *OPTIONS, *words])


@pytest.mark.parametrize(("critic_keys", "low", "high"), [(["privileged"], 0.95, 1), (["state", "scan"], -0.3, 0.3)])
def test_the_critic_knows_what_its_keys_show(critic_keys, low, high):
    import torch

    settings = {"actor_keys": "state", "critic_keys": critic_keys, "members": 8, "budget": 2048, "learning_rate": 0.01}
    ppo = rl.PPO(f"{__name__}:Robot", settings=settings)
    while not ppo.out_of_budget:
        ppo.iterate()
    rows = torch.tensor(np.random.default_rng(0).uniform(0, 9, (200, 6)))
    values = ppo.critic(((rows - ppo.input_scales[0]) / ppo.input_scales[1]).float()[:, ppo.critic_columns])[:, 0]
    assert low < np.corrcoef(values.detach(), rows[:, 0])[0, 1] < high


@pytest.mark.parametrize("name", ["policy.onnx", "POLICY.ONNX", "policy.bin"])
def test_the_exported_policy_takes_only_the_actors_keys(name, capsys):
    import onnxruntime
    import torch

    assert train("--set", "actor_keys=scan,state") == main(["export", "run", "-o", name]) == 0
    said = capsys.readouterr().out
    assert "The actor reads the keys scan, state.\n" in said and "scan (2), then state (3)" in said
    observations = rl.make(f"{__name__}:Robot", 7, seed=0).reset()
    rows = np.hstack([observations["scan"], observations["state"]]).astype(np.float32)
    if name.endswith("bin"):
        assert "as TorchScript, since its suffix" in said
        actions = torch.jit.load(name)(torch.tensor(rows))
    else:
        assert b".py" not in Path(name).read_bytes()
        [actions] = onnxruntime.InferenceSession(name).run(["actions"], {"observations": rows})
    np.testing.assert_allclose(actions, rl.load("run").policy().get_actions(observations)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("task", "algo"), [("gym:CartPole-v1", "ppo"), ("hopper", "ars"), ("gym:CartPole-v1", "ars"), ("hopper", "sac")]
)
def test_every_kind_of_policy_runs_as_onnx(task, algo):
    import onnxruntime

    assert main(["train", task, "--algo", algo, "--dir", "run", "--iterations", "1"]) == 0
    assert main(["export", "run", "-o", "policy.onnx"]) == 0
    policy = rl.load("run").policy()
    rows = np.random.default_rng(0).normal(size=(1, policy.spec.observation_space.flat_dim)).astype(np.float32)
    [actions] = onnxruntime.InferenceSession("policy.onnx").run(None, {"observations": rows})
    bound = np.max(policy.spec.action_space.bounds)  # The hopper's is 200, where float32 has steps of 1.5e-5.
    np.testing.assert_allclose(actions, policy.get_actions(rows)[0], atol=1e-6 * bound)


def test_without_actor_keys_the_run_says_what_the_actor_reads(capsys):
    assert train() == 0
    assert "reads the keys privileged, state, scan. To choose fewer" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("hopper", "state", "no Dict"),
        (f"{__name__}:Robot", "State", "has the keys"),
        ("hopper", ["a", "a"], "distinct"),
    ],
)
def test_keys_that_the_observation_lacks_are_refused(task, keys, message):
    with pytest.raises(ValueError, match=message):
        rl.PPO(task, settings={"actor_keys": keys})


def test_terms_reach_the_table_and_tensorboard_once_across_resumes():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert train("--env-arg", "wage=3", "--iterations", "1") == train("--iterations", "2", "--tensorboard") == 0
    assert main(["train", "--dir", "run"]) == 0
    header, *rows = csv.reader(Path("run/progress.csv").read_text().splitlines())
    assert (header[6:], rows[-1][6:]) == (["pay", "info_seconds", "'=sum"], ["3.0", "7.0", "1.0"])
    events = EventAccumulator("run/tensorboard/progress").Reload()
    assert [(event.step, event.value) for event in events.Scalars("pay")] == [(16, 3), (32, 3), (48, 3), (64, 3)]


@pytest.mark.parametrize("task", ["Robot", "normalised"])
def test_play_tries_a_changed_task(task, capsys):
    def mean_return(*words):
        assert main(["play", "run", *words]) == 0
        return float(capsys.readouterr().out.split()[-1])

    assert train("--env-arg", "wage=100", task=task) == 0
    assert mean_return("--env-arg", "wage=-100") == -mean_return() != 0
    assert main(["play", "run", "--env-arg", "wages=1"]) == 1
    assert "wage" in capsys.readouterr().err


def test_play_refuses_a_task_that_the_policy_cannot_fit(capsys):
    assert (train(), main(["play", "run", "--env-arg", "width=4"])) == (0, 1)
    assert "changes the task's spaces" in capsys.readouterr().err


def test_play_takes_a_change_that_only_the_critic_would_see():
    assert train("--set", "actor_keys=scan") == main(["play", "run", "--env-arg", "width=4"]) == 0
