import re
from pathlib import Path

import pytest
from support import command

import rlframe as rl
from rlframe.cli import check, main
from rlframe.tasks.registry import NAMED

HEADER = "import numpy as np, rlframe\nclass Mine(rlframe.HopperEnv):\n    batched = True\n"


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(check, "SECONDS", 0.01)
    monkeypatch.setattr(check, "MEMBERS", 2)


def checked(name, body, *words):
    Path(f"{name}.py").write_text(HEADER + "".join(f"    {line}\n" for line in body.splitlines()))
    return main(["check", f"{name}.py:Mine", *words])


def test_tasks_lists_each_task_with_its_spaces_and_limit():
    result = command("tasks")
    rows = {line.split()[0]: re.split("  +", line)[1:] for line in result.stdout.splitlines() if line}
    assert (next(iter(rows)), result.stderr) == ("Task", "")
    assert rows.keys() >= NAMED.keys()
    assert rows["Reacher-v5"] == ["Box(10)", "Box(2) within [-1, 1]", "50"]
    assert rows["hopper"][::2] == [f"Box({rl.HopperEnv().observation_space.flat_dim})", "500"]


@pytest.mark.parametrize(
    ("name", "body", "backend"),
    [
        ("sound", "", "native, because its hooks"),
        ("unbatched", "batched = False", "serial, because Mine does not itself declare batched = True"),
    ],
)
def test_a_sound_task_passes_and_its_backend_is_explained(name, body, backend, capsys):
    assert checked(name, body, "--env-arg", "alive_coeff=2") == 0
    said = capsys.readouterr().out
    assert re.search(rf"passed\nResume: +exact.*\nBackend: +{backend}.*\nSpeed: +[\d,]+ steps per second", said)


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        (
            "axis",
            "def reward_terms(self, data, action): return {'x': data.qvel[0]}",
            r"reward_terms.*qpos\[\.\.\., 0\]",
        ),
        ("typo", "def observe(self, data): return velocity", r"NameError in observe \(typo.py, line 4\).*'velocity'"),
        ("number", "def reward_terms(self, data, action): return 1.0", "reward_terms must return a dict"),
        ("chained", "def is_done(self, data): return not 0 < data.qpos[..., 1] < 9", r"line 4.*ambiguous\. In a batch"),
        ("course", "def training_progress(self, env_steps): self.level += 1", "A batch fails.*'level'"),
        ("five", "batched = False\ndef step(self, action): return self.reset(), 0, False, False, {}", "five values"),
        ("pair", "batched = False\ndef reset(self): return super().reset(), {}", "return the observation alone"),
        ("syntax", "def observe(self)", r"cannot be made.*SyntaxError.*line 4"),
        ("lost", "FILE = 'nowhere.xml'", "cannot be made.*nowhere.xml"),
        (
            "counter",
            "resets = [0]\ndef new_episode(self, rng): self.resets[0] += 1; self.n = self.resets[0]\nbatched = False",
            r"resume in a new process fails.*\.n differs.*class attribute",
        ),
    ],
)
def test_a_fault_gives_its_cause_in_one_line(name, body, message, capsys):
    assert checked(name, body) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert re.search(message, line), line


def test_a_borrowed_model_and_a_start_that_depends_on_the_last_episode_are_named(capsys):
    body = "FILE = 'hopper.xml'\ndef initial_state(self, rng): return self.data.qpos.copy(), self.init_qvel"
    assert checked("stale", body) == 0
    assert re.search("rllab's model of that name.\n.*something carries over", capsys.readouterr().err)


def test_an_unknown_keyword_or_task_is_named(capsys):
    assert main(["check", "hopper", "--env-arg", "alive_coef=2"]) == main(["check", "hoper"]) == 1
    assert re.search("alive_coeff.*\n.*hopper", capsys.readouterr().err)


def test_a_class_that_is_no_env_is_named(capsys):
    Path("plain.py").write_text("class Mine: pass")
    assert main(["check", "plain.py:Mine"]) == 1
    assert "derive it from rlframe.Env" in capsys.readouterr().err


def test_a_terrain_without_a_seed_is_a_fault_with_its_cure(capsys):
    body = "def __init__(self, **kw): self.terrain = rlframe.Terrain('rough', 1); super().__init__(**kw)"
    assert checked("unseeded", body) == 1
    assert re.search("differ in terrain.*Terrain's seed", capsys.readouterr().err)
