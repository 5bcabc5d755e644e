"""The recipes of examples/jobs.py, against the real libraries."""

import itertools
import os
import signal
import struct
from pathlib import Path

import pytest
from support import ROOT, assert_identical, python, run_script, write_script

import rlframe

pytestmark = pytest.mark.heavy

EXAMPLE = ROOT / "examples/jobs.py"
ITERATIONS = 5
SMALL = {"members": 4, "rollout_steps": 32, "epochs": 2, "budget": 4 * 32 * ITERATIONS}

# The example, with a signal in the middle of some iterations. A file of signals is named for its run and iteration.
CUT_EXAMPLE = EXAMPLE.read_text().replace(
    "        return row\n",
    """
        import os
        name = Path(self.log.path).parent.name
        with open("iterations", "a") as file:
            print(name, row["iteration"], file=file)
        if (plan := Path(f"{name}@{row['iteration']}")).exists():
            numbers = plan.read_text().split()
            plan.unlink()
            for number in numbers:
                os.kill(os.getpid(), int(number))
        return row
    """.rstrip(" "),
)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_", "SUBMITIT_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HOME", os.getcwd())


def plan_signals(run, iteration, *numbers):
    Path(f"{run}@{iteration}").write_text(" ".join(str(int(number)) for number in numbers))


def recipe(call):
    """Run a call of one of the example's functions as its script's main program."""
    source = CUT_EXAMPLE.replace("    main()\n", f"    SMALL = {SMALL}\n    print({call})\n")
    return python(write_script(source), check=False)


def iterations_of(run):
    lines = (line.split() for line in Path("iterations").read_text().splitlines())
    return [int(iteration) for name, iteration in lines if name == run]


def result_of(folder):
    ppo = rlframe.load(folder).ppo
    assert ppo.out_of_budget
    weights = [tensor.numpy() for network in (ppo.actor, ppo.critic) for tensor in network.state_dict().values()]
    return weights, Path(folder, "log.csv").read_text()


def test_ppo_under_submitit_preempted_three_times_ends_with_the_same_weights_and_log():
    plan_signals("cut", 1, signal.SIGUSR2)
    plan_signals("cut", 2, signal.SIGTERM, signal.SIGUSR2)  # SLURM sends both to a job that it pre-empts.
    plan_signals("cut", 4, signal.SIGUSR2)
    done = recipe("with_submitit(Path('cut'), **SMALL) == train(Path('whole'), **SMALL)")
    assert done.stdout.endswith("True\n"), done.stderr
    [output] = Path("cut/submitit").glob("*.out")
    assert output.read_text().count("Requeued job") == 3
    assert iterations_of("cut") == [1, 2, 3, 4, 5]
    assert_identical(result_of("cut"), result_of("whole"))


def test_submitit_requeues_after_a_real_timeout_and_the_last_save():
    script = f"""
        import runpy, time, pathlib, rlframe

        def train(folder):
            with rlframe.Checkpointer(folder, exit_on_stop=True) as checkpoints:
                if saved := checkpoints.load():
                    return saved
                while not checkpoints.stop_requested:
                    time.sleep(0.01)
                checkpoints.save("saved on " + checkpoints.stop_signal.name)
            return "taken for finished"

        with_submitit = runpy.run_path({str(EXAMPLE)!r})["with_submitit"]
        with_submitit.__globals__["train"] = train
        print(with_submitit(pathlib.Path("run"), minutes=65.5 / 60))  # The signal comes a minute earlier.
    """
    assert run_script(script) == "saved on SIGUSR2"


def test_a_stopped_hydra_multirun_goes_on_with_the_same_command():
    arguments = write_script(CUT_EXAMPLE), "hydra", "--steps", 4096, "--dir"
    plan_signals("seed=1", 1, signal.SIGTERM)
    assert python(*arguments, "cut", "--multirun", "seed=0,1,2", check=False).returncode == 143
    assert not Path("cut/seed=2").exists()
    assert python(*arguments, "cut", "--multirun", "seed=0,1,2").stderr == ""
    assert [iterations_of(f"seed={seed}") for seed in range(3)] == [[1, 2]] * 3
    python(*arguments, "whole", "seed=1")
    assert_identical(result_of("cut/seed=1"), result_of("whole/seed=1"))
    assert result_of("cut/seed=0")[1] != result_of("cut/seed=1")[1]


def test_an_optuna_trial_that_is_cut_is_not_recorded_and_goes_on_exactly():
    def trials(folder):
        return [(trial.state.name, trial.params, trial.value) for trial in rlframe.load(f"{folder}/study").trials]

    call = "with_optuna(Path('{}'), trials=3, **SMALL)".format
    plan_signals("trial1", 2, signal.SIGTERM)
    plan_signals("trial2", 3, signal.SIGKILL)
    for status, finished in ((143, 1), (-signal.SIGKILL, 2), (0, 3)):
        done = recipe(call("cut"))
        assert done.returncode == status, done.stderr
        assert [state for state, _, _ in trials("cut")] == ["COMPLETE"] * finished
        assert "Warning" not in done.stderr
    assert (iterations_of("trial1"), iterations_of("trial2")) == ([1, 2, 3, 4, 5], [1, 2, 3, 3, 4, 5])
    assert recipe(call("whole")).returncode == 0
    assert trials("cut") == trials("whole")
    for number in range(3):
        assert_identical(result_of(f"cut/trial{number}"), result_of(f"whole/trial{number}"))


def wandb_history(path):
    """The step and return of each row in an offline run's file: protobuf records in LevelDB's log format."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, position, pending = path.read_bytes(), 7, b""
    while position < len(content):
        if (left_in_block := -position % 32768) < 7:
            position += left_in_block
        _, size, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):  # A whole record, or the last part of one.
            record, pending = Record.FromString(pending), b""
            if row := {item.key or item.nested_key[0]: item.value_json for item in record.history.item}:
                yield int(row["_step"]), float(row["mean_return"])


def test_wandb_gets_each_row_once_under_one_id():
    plan_signals("tracked", 2, signal.SIGTERM)
    for status in (143, 0):
        done = recipe("with_wandb(Path('tracked'), **SMALL)")
        assert done.returncode == status, done.stderr
    first, second = sorted(Path("tracked/wandb").glob("offline-run-*/run-tracked.wandb"))
    expected = [(row["iteration"], row["mean_return"]) for row in rlframe.load("tracked").ppo.progress]
    assert list(itertools.chain(wandb_history(first), wandb_history(second))) == expected
    assert len(expected) == ITERATIONS
