"""The promise: every env, wrapper and experiment continues bit for bit in another process."""

import copy
import pickle
import pickletools

import cases
import cloudpickle
import numpy as np
import pytest
from support import assert_identical, global_state, python, require_rendering

import rlframe
from rlframe.checkpoint.pickling import dumps

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CONTINUE = """
import pickle, cases, rlframe
loaded = [pickle.load(open("plain.pkl", "rb")), rlframe.load("saved.rlf")]
pickle.dump([cases.carry_on(subject) for subject in loaded], open("results.pkl", "wb"))
"""


@pytest.mark.parametrize("name", cases.CASES)
def test_continues_bit_for_bit(name, tmp_path):
    if name.startswith("pixels"):
        require_rendering()
    subject = cases.begin(name)
    before = global_state()
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(subject))
    rlframe.save(subject, "saved.rlf")
    copies = [copy.deepcopy(subject), cloudpickle.loads(cloudpickle.dumps(subject))]
    assert global_state() == before

    python("-c", CONTINUE)
    expected = cases.carry_on(subject)
    for result in pickle.loads((tmp_path / "results.pkl").read_bytes()) + [cases.carry_on(twin) for twin in copies]:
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
