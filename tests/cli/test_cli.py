import csv
import importlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import imageio_ffmpeg
import pytest
from support import ROOT, child_environment, command, require_rendering, start, wait_until, write_script

import rlframe as rl
from rlframe import catalog
from rlframe.cli import main
from rlframe.train import progress


def table(folder):
    """The rows of a run, without the one column that may differ."""
    path = Path(folder, "progress.csv")
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else []
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def train(folder, iterations, *more, task="hopper"):
    return main(["train", task, "--dir", str(folder), "--iterations", str(iterations), *more])


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    assert train(folder, 30) == 0
    return folder


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_numbers(reference):
    instants = random.Random(0)
    for _ in range(5):
        done = len(table("run"))
        with start("-m", "rlframe", "train", "hopper", "--dir", "run", "--iterations", 30) as child:
            wait_until(lambda done=done: len(table("run")) > done or child.poll() is not None)
            time.sleep(instants.uniform(0, 0.08))
            child.kill()
    assert 0 < len(table("run")) < 30
    command("train", "Hopper", "--dir", "run", "--iterations", "3e1")
    assert table("run") == table(reference)
    assert [int(row["iteration"]) for row in table("run")] == list(range(1, 31))
    assert float(table("run")[-1]["mean_return"]) > 2 * float(table("run")[0]["mean_return"])


def test_a_run_is_extended_on_other_backends_and_its_table_rewritten(reference):
    train("run", 2, "--backend", "process", "--workers", "2")
    Path("run/progress.csv").write_text("ruined")
    train("run", 4, "--backend", "serial")
    train("run", 6, "--workers", "1")
    Path("run/progress.csv").unlink()
    train("run", 3)
    assert table("run") == table(reference)[:6]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_and_says_how_to_resume(number):
    with start("-m", "rlframe", "train", "hopper", "--dir", "my run") as child:
        wait_until(lambda: table("my run"))
        child.send_signal(number)
        out, err = child.communicate(timeout=60)
    assert child.returncode == 128 + number
    assert "rlframe train hopper --dir 'my run'" in out
    assert "Traceback" not in err
    assert rl.load("my run").iteration == len(table("my run"))


@pytest.mark.parametrize(
    "task",
    [
        "gym:Pendulum-v1",
        "gym:CartPole-v1",
        "mine:Mine",
        pytest.param(f"{ROOT}/examples/custom_robot.py:Crawler", marks=pytest.mark.slow),
    ],
)
def test_other_envs_train_resume_and_play(task):
    write_script("from subjects import GlobalNoise\nclass Mine(GlobalNoise):\n    horizon = 20", "mine.py")
    for folder, stops in (("a", [2]), ("b", [1, 2])):
        for stop in stops:
            command("train", task, "--dir", folder, "--iterations", stop, "--set", "directions=3", "--set", "best=2")
    assert table("a") == table("b")
    assert float(table("a")[0]["mean_length"]) <= {"gym:Pendulum-v1": 200, "mine:Mine": 20}.get(task, 500)
    assert "mean return" in command("play", "a", "--episodes", 2).stdout


@pytest.mark.parametrize("name", ["HalfCheetah", "half_cheetah", "half-cheetah", "HalfCheetahEnv", " HALF CHEETAH "])
def test_task_names_match_whatever_their_spelling(name):
    assert catalog.canonical_name(name) == "half-cheetah"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train hoper --dir new", "Did you mean hopper?"),
        ("train ant --dir run", "holds hopper with seed 0"),
        ("train hopper --dir run --seed 1", "for seed 1, use another --dir"),
        ("train hopper --dir run/progress.csv", "is a file"),
        ("train hopper --dir new --iterations 2.5", "whole number"),
        ("train nowhere:Env --dir new", "Cannot import nowhere"),
        ("train nofile.py:Env --dir new", "there is no file"),
        ("train no/folder.py:Env --dir new", "there is no file"),
        ("train subjects:Pont --dir new", "Did you mean Point?"),
        ("train gym:Nothing-v0 --dir other", "Cannot make 'Nothing-v0'"),
        ("train hopper", "--dir"),
        ("play .", "holds no checkpoint"),
        ("play run --video a.avi", ".mp4 or .gif"),
        ("plot new", "No such file or directory: new"),
        ("inspect run/progress.csv", "not a checkpoint"),
    ],
)
def test_a_mistake_gives_one_clear_line(arguments, message, reference, capfd):
    shutil.copytree(reference, "run")
    with pytest.raises(SystemExit) as ended:
        sys.exit(main(arguments.split()))
    assert ended.value.code in (1, 2)
    printed = capfd.readouterr().err
    assert (printed.count("\n"), message in printed) == (1, True), printed
    assert (table("run"), Path("new").exists()) == (table(reference), False)


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
@pytest.mark.slow
def test_play_films_the_first_episode(name, reference, capsys):
    require_rendering()
    train("run", 1)
    assert main(["play", "run", "--video", name, "--episodes", "2"]) == 0
    steps = int(capsys.readouterr().out.partition("episode 1:")[2].split()[3])
    assert imageio_ffmpeg.count_frames_and_secs(name)[0] == steps


def test_plot_averages_the_seeds_of_each_task(reference, capsys):
    train("b", 2, "--seed", "1")
    train("c", 1, task="pendulum")
    assert main(["plot", str(reference), "b", "c", "-o", "out/curves.png"]) == 0
    assert Path("out/curves.png").read_bytes().startswith(b"\x89PNG")
    printed = capsys.readouterr().out
    assert "hopper, 2 runs" in printed
    assert "inverted-double-pendulum, 1 run" in printed


@pytest.mark.parametrize(
    "content",
    [
        b"env_steps,mean_return\n1500,-2.5\n2000000,1234.125\n",
        "\ufeffsep=;\r\nenv_steps;mean_return\r\n;\r\n1500;-2,5\r\n\r\n2000000;1234,125\r\n;\r\n".encode(),
        "My run\nMean Return\tEnv steps\n1.234,125\t2.000.000\n\u22122,5\t1.500\n".encode("utf-16"),
        "env_steps;mean_return;durée, s\n1500;-2,5;1\n2\xa0000\xa0000;1234,125;2\n".encode("cp1252"),
        "env_steps,mean_return\n1500,-2.5\n2000000,1234.125\n".encode("utf-16-be"),
        b'env_steps,mean_return,\n"1,500","-2,5",\n2E+06,"1 234,125",\n',
    ],
)
def test_a_table_that_went_through_a_spreadsheet_reads_the_same(content):
    Path("progress.csv").write_bytes(content)
    assert progress.read_curve(Path("progress.csv")) == ([1500, 2e6], [-2.5, 1234.125])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env_steps;mean_return\n1;1.234\n", r"line 2: mean_return 1\.234 may be a decimal or in thousands"),
        ("env_steps,mean_return\n1,2.5\n2,#REF!\n", "line 3: mean_return must be a number, got '#REF!'"),
        ("env_steps,mean_return\n# 1,2\n#DIV/0!,2.5\n", "line 3: env_steps must be a number"),
        ("env_steps,mean_return\n1,2,5\n", "line 2: it has more cells"),
        ("a,b\n1,2\n", "no header"),
    ],
)
def test_a_table_that_is_unclear_is_not_guessed_at(text, message):
    with pytest.raises(ValueError, match=message):
        progress.read_curve(Path(write_script(text, "progress.csv")))


def test_a_long_cell_is_read_and_the_limit_of_csv_stays():
    limit = csv.field_size_limit()
    Path("progress.csv").write_text(f"env_steps,mean_return,note\n1,2.5,{'x' * (limit + 1)}\n")
    assert progress.read_curve(Path("progress.csv")) == ([1], [2.5])
    assert csv.field_size_limit() == limit


def test_an_empty_table_gives_only_its_error(caplog):
    Path("progress.csv").touch()
    with pytest.raises(ValueError, match="no header"):
        progress.read_curve(Path("progress.csv"))
    assert caplog.records == []


def test_the_former_names_of_a_searchs_batches_are_read_and_assigned(reference):
    search = rl.load(reference)
    training, evaluation = search.training_batch, search.evaluation_batch
    search.explorers, search.evaluators = search.evaluators, search.explorers
    assert (search.training_batch, search.evaluation_batch) == (evaluation, training)


def test_a_copied_trainer_with_the_former_names_is_played(capsys, monkeypatch):
    source = Path(rl.train.random_search.__file__).read_text()
    source = source[: source.index("    @staticmethod")] + source[source.index("class Episode") :]
    source = source.replace("training_batch", "explorers").replace("evaluation_batch", "evaluators")
    write_script(source, "copied_search.py")
    monkeypatch.syspath_prepend(".")
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(importlib.import_module("copied_search").RandomSearch("hopper"))
    assert main(["play", "run", "--episodes", "1"]) == 0
    assert "mean return" in capsys.readouterr().out


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["--version"])
    assert (ended.value.code, capsys.readouterr().out) == (0, f"rlframe {rl.__version__}\n")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_nobody_reads_any_more_ends_the_command_quietly(reference, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed_pipe:
        result = subprocess.run(
            [sys.executable, "-m", "rlframe", "inspect", reference],
            stdout=closed_pipe,
            stderr=subprocess.PIPE,
            env=child_environment(PYTHONUNBUFFERED=unbuffered),
            timeout=300,
        )
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, b"")


def test_a_broken_pipe_of_the_task_is_still_reported(capsys):
    write_script("def Env():\n    raise BrokenPipeError(32, 'Broken pipe')\n", "piped_task.py")
    assert train("run", 1, task="piped_task.py:Env") == 1
    assert "Broken pipe" in capsys.readouterr().err
