"""`--algo file.py:Class`, and the commands for skills."""

import re
import shutil
import types
from pathlib import Path

import imageio_ffmpeg
import matplotlib.figure
import numpy as np
import pytest
from support import ROOT, command, require_rendering, write_script

import rlframe as rl
from rlframe.cli import main
from rlframe.train import saving

FILE = Path(__file__).with_name("small_trainers.py")


def train(algo="Steering", *more, task="Puck", folder="run"):
    task = f"{FILE}:{task}" if task.isalpha() else task
    return main(["train", task, "--algo", f"{FILE}:{algo}", "--dir", folder, *more])


@pytest.fixture
def figures(monkeypatch):
    """The figures that are saved."""
    saved, savefig = [], matplotlib.figure.Figure.savefig
    monkeypatch.setattr(
        matplotlib.figure.Figure, "savefig", lambda self, *args, **kw: (saved.append(self), savefig(self, *args, **kw))
    )
    return saved


def test_a_users_trainer_is_served_from_another_folder_without_being_named_again(monkeypatch, capsys):
    Path("code").mkdir()
    shutil.copy(FILE, "code/own.py")
    command("train", "point", "--algo", "code/own.py:Steering", "--dir", "run", "--iterations", 2, "--set", "speed=2")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "with speed=2." in command("train", "--dir", "../run", "--iterations", 9).stdout
    assert Path("../run/progress.csv").read_text().splitlines() == [
        "iteration,env_steps,mean_return,std_return,mean_length,seconds,coverage,late",
        "1,10,1.0,0.0,10,0.0,nan,nan",
        "2,20,1.0,0.0,10,0.0,2.0,nan",
        "3,30,1.0,0.0,10,0.0,nan,7",
        "4,40,1.0,0.0,10,0.0,4.0,7",
    ]
    assert [path.name for path in Path("../run").glob("*.csv")] == ["progress.csv"]
    Path("../code/own.py").rename("../run/own.py")
    assert "episode 1, skill 2: return" in command("play", "../run", "--skill", 2, "--episodes", 1).stdout
    assert main(["inspect", "../run"]) == main(["plot", "../run", "--y", "coverage"]) == 0
    out, err = capsys.readouterr()
    assert ("trainer:  code/own.py:Steering" in out, "between 2 and 4" in out, err) == (True, True, "")
    Path("../run/own.py").unlink()
    assert re.search("for the trainer .* there is no file", command("play", "../run", check=False).stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train point --dir new --algo dqn", "must be ars, ppo, sac, diayn, metra, file.py:Class"),
        ("train point --dir new --algo nofile.py:A", "for the trainer nofile.py:A: there is no file"),
        ("train point --dir new --algo FILE:Puck", r"constructor must take \(task, seed"),
        (
            "train point --dir new --algo FILE:Incomplete",
            r"lacks env_kwargs, spec, .*close\(\), training_batch.*budget",
        ),
        ("train point --dir new --algo FILE:Steering --set sped=1", "Did you mean speed"),
        ("train point --dir new --algo FILE:Silent", "must add a row to progress, with std_return, seconds"),
        ("train --dir run --algo FILE:VectorSteering", "holds a run of small_trainers:Steering"),
        ("train --dir run --algo ars", "for ars, use another --dir"),
        ("train --dir plain --algo FILE:Steering", "holds a run of ars"),
        pytest.param("train --dir plain --algo ppo", "for ppo, use another --dir", marks=pytest.mark.heavy),
        ("play run --skill 4", "from 0 to 3"),
        ("play run --skill -1,0", "from 0 to 3"),
        ("play run --paths a.mp4", "such as .png"),
        ("play vector --skill 1", "a vector like 1,0 "),
        ("play vector --skill 1,nan", "a vector like 1,0 "),
        ("play vector --paths a.png", "moves over the ground"),
        ("play plain --skill 0", "--skill needs a run with skills"),
        ("play plain --paths a.png", "--paths needs a run with skills"),
        pytest.param("export run", "Cannot export a Steering.*torch.nn.Module", marks=pytest.mark.heavy),
    ],
)
def test_a_mistake_with_a_trainer_or_a_skill_is_named(arguments, message, capsys):
    if "plain" in arguments:
        with rl.Checkpointer("plain") as checkpoints:
            checkpoints.save(rl.RandomSearch("point", settings={"directions": 1, "best": 1}))
    elif "vector" in arguments:
        train("VectorSteering", "--set", "skills=2", task="Reacher-v5", folder="vector")
    elif "run" in arguments:
        train()
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        raise SystemExit(main([word.replace("FILE", str(FILE)) for word in arguments.split()]))
    assert ended.value.code in (1, 2)
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize(("speed", "least"), [(1, 0.04), (-1, 0.025)], ids=["improving", "worsening"])
def test_slow_saves_take_under_a_twentieth_of_the_time(speed, least, monkeypatch):
    monkeypatch.syspath_prepend(FILE.parent)
    clock = {"now": 0.0, "saving": 0.0}
    monkeypatch.setattr("small_trainers.SlowToSave.clock", clock)
    monkeypatch.setattr(saving, "time", types.SimpleNamespace(monotonic=lambda: clock["now"]))
    assert train("SlowToSave", "--steps", "6000", "--set", f"speed={speed}") == 0
    assert least < clock["saving"] / clock["now"] < least + 0.01
    assert rl.load("run").iteration == 600


@pytest.mark.parametrize(
    ("algo", "skill", "printed"),
    [("Steering", "2", "skill 2: return -40.0"), ("VectorSteering", "-.5,0,0,1", "skill -0.5,0,0,1: return -20.0")],
)
def test_play_follows_the_skill_in_every_episode(algo, skill, printed, capsys):
    train(algo)
    assert main(["play", "run", "--skill", skill]) == 0
    assert capsys.readouterr().out.count(f"{printed} in 10 steps") == 3


def test_paths_are_drawn_from_above_for_a_spread_of_directions(figures):
    train("VectorSteering", "--set", "skills=2")
    assert main(["play", "run", "--paths", "paths.png", "--episodes", "2"]) == 0
    [axes] = figures[0].axes
    paths = [line for line in axes.lines if len(line.get_xydata()) == 10]
    assert (len(paths), len({line.get_color() for line in paths}), axes.get_aspect()) == (32, 16, 1)
    for line in paths[::2]:
        np.testing.assert_allclose(line.get_xydata()[-1] / 4, np.array(line.get_label().split(","), float), atol=0.005)
    assert Path("paths.png").read_bytes().startswith(b"\x89PNG")


def test_a_robot_on_a_line_is_drawn_against_time(figures):
    train(task="Cart")
    assert main(["play", "run", "--paths", "paths.svg", "--skill", "2"]) == 0
    [axes] = figures[0].axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("time (s)", "x (m)")
    np.testing.assert_allclose(axes.lines[0].get_xydata()[-1], [1, -4])


@pytest.mark.slow
def test_the_video_has_a_labelled_tile_for_each_skill_and_dims_those_that_have_ended():
    require_rendering()
    train("Steering", "--env-arg", "wall=1")
    assert main(["play", "run", "--video", "skills.mp4"]) == 0
    reader = imageio_ffmpeg.read_frames("skills.mp4")
    width, height = next(reader)["size"]
    frames = np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])
    assert frames.shape == (10, 722, 962, 3)
    assert len({tuple(frames[0, top + 2, left + 2] // 32) for top in (0, 362) for left in (0, 482)}) == 4
    ended, running = (frames[[0, -1], 170:190, left + 230 : left + 250].mean(axis=(1, 2, 3)) for left in (0, 482))
    assert ended[1] < 0.6 * ended[0]
    assert running[1] > 0.8 * running[0]


@pytest.mark.heavy
@pytest.mark.parametrize("release", ["1.1.0", "present"])
def test_a_copy_of_ppo_runs_as_ppo_does_and_is_plotted_apart(release, capsys):
    source = (ROOT / "rlframe/train/ppo.py").read_text()
    if release == "1.1.0":
        source = source[: source.index("    # The rest of this")]
        source = re.sub(r".*settings_class:.*", "", source).replace("self.settings_class", "PPOSettings")
        source = source.replace("training_batch", "explorers")
    name = f"ppo_{release.replace('.', '')}"
    write_script(source, f"{name}.py")
    words = ["--steps", "256", "--set", "members=2", "--set", "hidden=8", "--set", "epochs=1"]
    assert main(["train", "hopper", "--algo", "ppo", "--dir", "ours", *words]) == 0
    assert main(["train", "hopper", "--algo", f"{name}.py:PPO", "--dir", "copy", "--iterations", "1", *words]) == 0
    assert main(["train", "--dir", "copy", "--algo", "ppo"]) == 1
    assert main(["train", "--dir", "copy", "--iterations", "9"]) == main(["export", "copy"]) == 0
    assert rl.load("copy").actor.log_std.tolist() == rl.load("ours").actor.log_std.tolist()
    assert main(["plot", "ours", "copy"]) == 0
    assert f"hopper, {name}:PPO, 1 run" in capsys.readouterr().out
