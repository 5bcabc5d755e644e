"""The promise: every env, wrapper and experiment continues bit for bit in another process."""

import copy
import pickle
import pickletools
import subprocess

import cases
import cloudpickle
import numpy as np
import pytest
from support import assert_identical, global_state, require_rendering, start

import rlframe
from rlframe.checkpoint.pickling import dumps

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CONTINUE = """
import gc, os, pickle, signal, sys, cases, rlframe

answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
gc.freeze()  # Otherwise each fork would go through all of the imports when it ends.
for line in sys.stdin:
    if not os.fork():
        signal.alarm(300)
        steps, folder = line.strip().split(" ", 1)
        os.chdir(folder)
        sys.stderr = open("errors.txt", "w")
        loaded = [pickle.load(open("plain.pkl", "rb")), rlframe.load("saved.rlf")]
        with open("results.pkl", "wb") as file:
            pickle.dump([cases.carry_on(subject, int(steps)) for subject in loaded], file)
        sys.exit()
    print(os.waitstatus_to_exitcode(os.wait()[1]), file=answers, flush=True)
"""


@pytest.fixture(scope="module")
def in_a_new_process():
    """Carries on what is saved in a folder. Each process is a fork of one that has only done its imports."""

    def carry_on(folder, steps):
        print(steps, folder, file=origin.stdin, flush=True)
        assert origin.stdout.readline() == "0\n", (folder / "errors.txt").read_text()
        return pickle.loads((folder / "results.pkl").read_bytes())

    with start("-c", CONTINUE, stdin=subprocess.PIPE, stderr=None) as origin:
        yield carry_on


DRAWN = [name for name in cases.CASES if name.startswith("pixels") or "CarRacing" in name]


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] if n in DRAWN else []) for n in cases.CASES])
def test_continues_bit_for_bit(name, tmp_path, in_a_new_process):
    if name.startswith("pixels"):
        require_rendering()
    subject = cases.begin(name)
    before = global_state()
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(subject))
    rlframe.save(subject, "saved.rlf")
    copies = [copy.deepcopy(subject), cloudpickle.loads(cloudpickle.dumps(subject))]
    assert global_state() == before

    steps = 18 if name in DRAWN else 40  # Drawing is slow. 18 pass one reset.
    expected = cases.carry_on(subject, steps)
    for result in in_a_new_process(tmp_path, steps) + [cases.carry_on(twin, steps) for twin in copies]:
        assert_identical(result, expected)

    names = {arg for _, arg, _ in pickletools.genops(dumps(subject)) if isinstance(arg, str)}
    packages = {text.partition(":")[0] for text in names if text.startswith("rlframe.")}
    assert packages <= {"rlframe.compat", "rlframe.v5"}  # Public, so they stay wherever files move.


@pytest.mark.parametrize("name", ["AntEnv", "BareStepAnt", "batch-stack", "batch-process", "BipedalEnv", "Sampler"])
def test_saving_changes_nothing(name):
    def run(saves):
        np.random.seed(1)
        subject = cases.begin(name)
        if saves:
            rlframe.save(subject, "saved.rlf")
        return cases.carry_on(subject)

    assert_identical(run(saves=True), run(saves=False))
