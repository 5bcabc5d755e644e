"""Files written by released versions must keep opening, and carry on as they did."""

import gzip
import pickle
from pathlib import Path

import cases
import golden
import numpy as np
import pytest
from support import require_rendering

import rlframe
from rlframe.checkpoint.files import verified_manifest

FILES = sorted(golden.FOLDER.glob("*.gz"))

pytestmark = pytest.mark.filterwarnings("ignore:.*trajectories may differ", "ignore::DeprecationWarning")


def unpack(path):
    content = pickle.loads(gzip.decompress(path.read_bytes()))
    Path("golden.rlf").write_bytes(content["checkpoint"])
    return content


def assert_close(found, expected, tolerance):
    if isinstance(expected, dict):
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list | tuple):
        for a, b in zip(found, expected, strict=True):
            assert_close(a, b, tolerance)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=tolerance)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_golden_file_opens_and_carries_on(path):
    """Within rounding, since this may be another CPU or MuJoCo. Another OpenGL driver shades pixels differently."""
    if pixels := path.stem.startswith("pixels"):
        require_rendering()
    content = unpack(path)
    for loaded in (rlframe.load("golden.rlf"), pickle.loads(content["pickle"])):
        found, expected = cases.carry_on(loaded, golden.STEPS), content["expected"]
        if pixels:
            assert np.mean([np.abs(a[0] - b[0]).mean() for a, b in zip(found, expected, strict=True)]) < 0.005
            found, expected = ([step[1:] for step in steps] for steps in (found, expected))
        assert_close(found, expected, 1e-5)


def test_every_class_has_a_golden_file():
    covered = set()
    for path in FILES:
        unpack(path)
        covered |= {entry["class"] for entry in verified_manifest(Path("golden.rlf"))[1]["classes"]}
    saved = {
        name
        for name in rlframe.__all__
        if isinstance(cls := getattr(rlframe, name), type) and issubclass(cls, rlframe.Serializable)
    }
    bases = {"Serializable", "Env", "Space", "MujocoEnv"}
    assert {name for name in saved - bases - {"normalize"} if f"rlframe.{name}" not in covered} == set()
    assert {path.stem for path in FILES} >= set(golden.NAMES)


def test_a_golden_folder_opens():
    run = rlframe.load(golden.FOLDER / "folder")
    assert (run["values"] == 3).all()
    assert run["values"].shape == (1 << 20,)
