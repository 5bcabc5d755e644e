"""Saving members that live in workers. The parent passes their bytes on, and nothing is lost by that."""

import copy
import os
import pickle
import platform
import warnings
from pathlib import Path

import numpy as np
import pytest
from subjects import Point
from support import assert_identical, pickled, play, python, run_script, started, write_script

import rlframe as rl
from rlframe.checkpoint.files import verified_manifest

MIB = 1 << 20


def in_workers(cls, n=3, **options):
    return started(rl.EnvBatcher(cls, n=n, seed=0, backend="process", workers=2, **options), 2)


class Counted(Point):
    loads = 0  # In this process.

    def __init__(self):
        self.table = np.arange(20_000.0)
        self.row = self.table[5:9]

    def __setstate__(self, state):
        Counted.loads += 1
        super().__setstate__(state)

    def shares(self):
        return np.shares_memory(self.table, self.row) and self.table.flags.writeable


@pytest.mark.parametrize("closed", [False, True])
def test_a_save_loads_no_member_and_a_copy_loads_each_once(closed, monkeypatch):
    with in_workers(Counted) as batch, rl.Checkpointer("run") as checkpoints:
        if closed:
            batch.close()
        monkeypatch.setattr(Counted, "loads", 0)
        rl.save(batch, "a.rlf")
        checkpoints.save(batch)
        plain = pickle.dumps(batch)
        assert Counted.loads == 0
        twins = [copy.deepcopy(batch), rl.load("a.rlf"), rl.load("run"), pickle.loads(plain)]
        assert Counted.loads == 3 * len(twins)
    expected = play(started(rl.EnvBatcher(Counted, n=3, seed=0, backend="serial"), 2), 5)
    for twin in twins:
        twin.set_backend("serial")
        assert all(twin.call("shares"))
        assert_identical(play(twin, 5), expected)


def test_the_manifest_lists_the_members_classes():
    def listed(batch):
        rl.save(batch, "a.rlf")
        entries = verified_manifest(Path("a.rlf"))[1]["classes"]
        return {entry["class"]: entry for entry in entries if entry["class"].endswith(("HopperEnv", "Simulation"))}

    with in_workers(rl.HopperEnv, n=12) as batch:
        found = listed(batch)
        batch.set_backend("serial")
        assert found == listed(batch)
    assert found["rlframe.HopperEnv"]["count"] == 12


class Lossy(Point):
    def __init__(self):
        self.numbers = (number for number in range(9))

    def spoil(self):
        self.later = (number for number in range(9))


@pytest.mark.parametrize("closed", [False, True])
def test_a_workers_warning_is_given_at_the_first_save(closed):
    with in_workers(Lossy) as batch:
        batch._backend.snapshots()  # Some are never saved, such as those that Ray takes after each rollout.
        if closed:
            batch.close()
        with warnings.catch_warnings(record=True, action="always") as caught:
            rl.save(batch, "a.rlf")
            rl.save(batch, "a.rlf")
    [warning] = caught
    assert "Lossy.numbers (generator) cannot be pickled" in str(warning.message)


@pytest.mark.parametrize("save", [lambda batch: rl.save(batch, "a.rlf"), pickle.dumps, copy.deepcopy])
def test_a_refusal_names_the_members_attribute(save):
    with in_workers(Lossy) as batch:
        batch.call("spoil")
        with pytest.raises(rl.SaveError, match=r"envs\[0\]\.later \(generator\)"):
            save(batch)
        batch.step(np.zeros((3, 2)))


class Heavy(Point):
    def __init__(self):
        self.history = []
        self.array, self.text = np.frombuffer(os.urandom(2 * MIB), np.uint8).copy(), os.urandom(2 * MIB)

    def step(self, action):
        self.history.append(action)
        return super().step(action)


def test_a_runs_checkpoints_share_the_members_large_values():
    with in_workers(Heavy, n=2) as batch, rl.Checkpointer("run") as checkpoints:
        checkpoints.save(batch)
        chunks = set(os.listdir("run/chunks"))
        play(batch, 3)
        checkpoints.save(batch)
    assert len(chunks) == 8
    assert set(os.listdir("run/chunks")) == chunks
    assert all(path.stat().st_size < MIB / 10 for path in Path("run").glob("*.rlf"))


class Percent(Point):
    def __init__(self):
        self.gain = 50


class Fraction(Point):
    state_version = 2

    @staticmethod
    def migrate_state(state, version):
        state["gain"] /= 100


def test_members_are_renamed_and_migrated():
    with in_workers(Percent) as batch:
        rl.save(batch, "a.rlf")
        Path("a.pkl").write_bytes(pickle.dumps(batch))
    for path in ("a.rlf", "a.pkl"):
        loaded = rl.load(path, rename={f"{__name__}.Percent": f"{__name__}.Fraction"})
        loaded.set_backend("serial")
        assert (type(loaded.get_env(0)), loaded.get_attr("gain")) == (Fraction, [0.5] * 3)


class WithLambda(Point):
    def __init__(self):
        self.where = lambda: self.state


def test_a_members_closure_keeps_its_member():
    with in_workers(WithLambda) as batch, pickled(batch) as twin:
        twin.set_backend("serial")
        play(twin, 2)
        assert_identical(twin.call("where"), twin.get_attr("state"))


def test_bytecode_of_another_python_does_not_run(monkeypatch):
    with in_workers(WithLambda) as batch, monkeypatch.context() as patch:
        patch.setattr(platform, "python_version", lambda: "3.10.4")
        rl.save(batch, "a.rlf")
    with pytest.warns(UserWarning) as caught:
        loaded = rl.load("a.rlf")
    assert any("holds bytecode that only it can run" in str(warning.message) for warning in caught)
    loaded.set_backend("serial")
    with pytest.raises(RuntimeError, match=r"was saved by Python 3\.10"):
        loaded.call("where")


SCRIPT = """
import pathlib, pickle, sys, library, rlframe, subjects

def reward():
    return weights[0]

class Scripted(subjects.Point):
    {annotation}
    def __init__(self):
        self.reward = reward
    def answer(self):
        return {answer}

weights = [1]
if sys.argv[1] == "save":
    with rlframe.EnvBatcher(Scripted, n=2, backend="process", workers=2) as batch:
        weights[0] = 2
        rlframe.checkpoint.manifest._installed_version = lambda name: "0.1"
        rlframe.save((batch, weights), "a.rlf")
        pathlib.Path("a.pkl").write_bytes(pickle.dumps((batch, weights)))
else:
    for batch, _ in rlframe.load("a.rlf"), pickle.loads(pathlib.Path("a.pkl").read_bytes()):
        batch.set_backend("serial")
        print(type(batch.get_env(0)) is Scripted, batch.call("answer"), batch.call("reward"))
"""


def test_a_scripts_members_get_its_present_code_and_the_saved_globals_after_an_upgrade():
    write_script("class Alias: ...", "library.py")
    run_script(SCRIPT.format(annotation="field: library.Alias", answer=1), "save")
    program = "import rlframe; print(rlframe.load('a.rlf')[0].call('answer'))"
    assert python("-c", program).stdout.strip() == "[1, 1]"  # With no script, the saved copy serves.
    write_script("", "library.py")
    found = run_script(SCRIPT.format(annotation="", answer=7), "load")
    assert found.splitlines() == ["True [7, 7] [2, 2]", "True [7, 7] [1, 1]"]
