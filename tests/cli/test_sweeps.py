import json
import math
import shutil
from pathlib import Path

import golden
import pytest
from support import command, write_script

import rlframe as rl
from rlframe.cli import main, plot, values

QUICK = ("--set", "directions=2", "--set", "best=1", "--iterations", "2")
ROBOT = """
    import rlframe

    class Robot(rlframe.HopperEnv):
        batched = True
        search_settings = {"noise": 0.5}
"""


def train(folder, *more, task="hopper"):
    return main(["train", task, "--dir", folder, *QUICK, *more])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("3", 3), ("1_000", 1000), ("007", 7), ("3e-4", 3e-4), (" -.5", -0.5), ("inf", math.inf), ("None", None)],
        *[("true", True), ("False", False), ("off", False), ("64,64", [64, 64]), ("[64 64]", [64, 64]), ("[]", [])],
        *[("(0.7, inf)", [0.7, math.inf]), ("[a, true]", ["a", True]), ("[[1], [2]]", [[1], [2]]), ("'5'", "5")],
        *[("{'a': 1}", {"a": 1}), ("go1/scene.xml", "go1/scene.xml"), ("a,b.xml", "a,b.xml"), ("", "")],
    ],
)
def test_values_are_read_as_people_type_them(text, value):
    assert (values.read(text), type(values.read(text))) == (value, type(value))


def test_choices_reach_the_env_the_algorithm_and_the_manifest(capsys):
    assert train("run", "--env-arg", "alive_coeff=3", "--set", "step-size=1e-3", "--steps", "1e6") == 0
    search = rl.load("run")
    assert {*search.training_batch.get_attr("alive_coeff"), *search.evaluation_batch.get_attr("alive_coeff")} == {3}
    assert (search.settings.step_size, search.settings.budget, search.settings.shift) == (1e-3, 1_000_000, 1)
    capsys.readouterr()
    main(["inspect", "run", "--json"])
    run = json.loads(capsys.readouterr().out)["run"]
    assert (run["task"], run["env_kwargs"], run["settings"]["step_size"]) == ("hopper", {"alive_coeff": "3"}, "0.001")


def test_steps_end_a_run_but_not_before_its_first_iteration():
    assert main(["train", "hopper", "--dir", "run", "--steps", "10"]) == 0
    assert rl.load("run").iteration == 1


@pytest.mark.parametrize(
    ("task", "words", "message"),
    [
        ("hopper", ["--set", "nois=1"], "Did you mean noise? It knows: directions, best, step_size"),
        ("hopper", ["--set", "noise=much"], "noise must be a number"),
        ("hopper", ["--set", "noise=nan"], "noise must lie between"),
        ("hopper", ["--set", "best=2"], "gives best twice"),
        ("hopper", ["--env-arg", "alive=1"], "It knows: alive_coeff, ctrl_cost_coeff, file_path, action_noise"),
        ("hopper", ["--env-arg", "alive_coeff=0,5"], "must be a number without commas"),
        ("Hopper-v5", ["--env-arg", "healthy_z_range=0.7 2"], "must be written like (0.7, inf)"),
        ("hopper", ["--env-arg", "seed=1"], "use --seed"),
        ("Hopper-v5", ["--env-arg", "terminate_when_unhealthy=flase"], "must be true or false"),
        ("gym:Pendulum-v1", ["--env-arg", "gravity=3"], "It knows: render_mode, g,"),
    ],
)
def test_a_bad_choice_is_named_and_starts_no_run(task, words, message, capsys):
    assert train("run", *words, task=task) == 1
    assert message in capsys.readouterr().err
    assert not list(Path("run").glob("*.rlf"))


def test_a_resume_needs_only_the_folder_and_refuses_other_choices(capsys):
    train("run", "--env-arg", "alive_coeff=3")
    others = ["--env-arg", "alive_coeff=2"], ["--env-arg", "action_noise=1"], ["--set", "noise=1"], ["--steps", "99"]
    for words in others:
        assert main(["train", "--dir", "run", "--iterations", "3", *words]) == 1
        assert "use another --dir" in capsys.readouterr().err
    assert main(["train", "--dir", "run", "--iterations", "3", "--env-arg", "alive_coeff=3.0"]) == 0
    assert "after iteration 2, with directions=2, best=1, alive_coeff=3." in capsys.readouterr().out
    assert rl.load("run").iteration == 3
    assert main(["train", "--dir", "nowhere"]) == 1
    assert not Path("nowhere").exists()


def test_a_plot_pools_only_seeds(capsys):
    for number, words in enumerate([["--seed", "1"], [], ["--set", "noise=0.1"], ["--env-arg", "alive_coeff=0"]]):
        train(f"run{number}", *words)
    train("run4", task="pendulum")
    capsys.readouterr()
    assert main(["plot", *(f"run{number}" for number in range(5)), "-o", "sweep.svg"]) == 0
    assert [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()[:-1]] == [
        "hopper, noise=0.03, 2 runs",
        "hopper, noise=0.1, 1 run",
        "hopper, alive_coeff=0, noise=0.03, 1 run",
        "inverted-double-pendulum, 1 run",
    ]
    assert Path("sweep.svg").read_text().count('id="axes_') == 2


def test_a_released_run_is_pooled_with_new_seeds(capsys):
    shutil.copytree(golden.FOLDER / "train", "old")
    main(["train", "pendulum", "--dir", "new", "--iterations", "1"])
    main(["plot", "old", "new"])
    assert "inverted-double-pendulum, 2 runs" in capsys.readouterr().out


def test_a_users_file_is_found_from_any_folder():
    write_script(ROBOT, "project/tasks/robot.py")
    write_script("raise SystemExit('another project')", "elsewhere/tasks/robot.py")
    command("train", "tasks/robot.py:Robot", "--dir", "../run", *QUICK, cwd="project")
    assert "mean return" in command("play", "../run", "--episodes", 1, cwd="elsewhere").stdout
    Path("project/tasks/robot.py").rename("run/robot.py")
    assert "iteration 3" in command("train", "--dir", "run", "--iterations", 3).stdout
    assert "noise=0.5" in command("inspect", "run").stdout


def test_a_whole_number_is_a_float_where_the_default_is_one():
    read = values.read_all("--env-arg", [("gain", "2"), ("steps", "2")], {"gain": 0.5, "steps": math.inf})
    assert [type(value) for value in read.values()] == [float, int]


def test_files_of_one_name_are_one_task_only_if_they_are_copies(capsys):
    for folder, more in (("v1", ""), ("copy", ""), ("v2", "        horizon = 5\n")):
        write_script(ROBOT + more, f"{folder}/twin.py")
    train("run1", task="v1/twin.py:Robot")
    train("run2", "--seed", "1", task="copy/twin.py:Robot")
    with pytest.raises(ValueError, match="its name is taken"):
        rl.make("v2/twin.py:Robot")
    command("train", "twin.py:Robot", "--dir", "../run3", *QUICK, "--seed", 2, cwd="v2")
    capsys.readouterr()
    assert main(["plot", "run1", "run2", "run3"]) == 0
    assert [line.rpartition(":")[0] for line in capsys.readouterr().out.splitlines()[:-1]] == [
        "twin:Robot, task file=v1/twin.py, 2 runs",
        "twin:Robot, task file=v2/twin.py, 1 run",
    ]
    assert train("run3", task="v1/twin.py:Robot") == 1
    assert "v1/twin.py differs" in capsys.readouterr().err


def test_a_runs_folder_is_not_taken_for_the_module_of_its_name():
    write_script(ROBOT, "project/namesake.py")
    command("train", "namesake.py:Robot", "--dir", "../namesake", *QUICK, cwd="project")
    Path("project/namesake.py").rename("namesake/namesake.py")
    assert main(["play", "namesake", "--episodes", "1"]) == 0


def test_a_label_tells_an_env_argument_from_a_setting_and_breaks_between_choices():
    groups = [{"noise": "1"}, {"noise": "2", "--env-arg noise": "0"}]
    assert plot._labels(groups) == ["noise=1", "noise=2, env noise=0"]
    label = "g=10, hidden=[64, 64], learning_rate=0.001, 1 run"
    assert plot._wrapped(label).splitlines() == ["g=10, hidden=[64, 64], learning_rate=0.001,", "1 run"]


def test_a_plot_leaves_out_a_run_in_which_no_episode_has_ended(capsys):
    for name, value in (("young", "nan"), ("old", "3")):
        Path(name).mkdir()
        Path(name, "progress.csv").write_text(f"env_steps,mean_return\n5,nan\n10,{value}\n")
    assert main(["plot", "young", "old"]) == main(["plot", "old", "young"]) == 0
    out, err = capsys.readouterr()
    assert (out.count("1 run: 3.0"), err.count("no episode has ended yet")) == (2, 2)
    assert main(["plot", "young"]) == 1
