import importlib.util
import math
import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest
from support import write_script

import rlframe as rl
from rlframe.compat import rewriting

HEAD = """
import itertools, math, numpy, numpy as np
from math import cos, sqrt as root
from numpy import Inf, ones, product as multiplied
one, a, things = np.array([4.0]), np.zeros(2), np.empty(1, object)
"""


def imported(source):
    path = write_script(source, "old.py")
    spec = importlib.util.spec_from_file_location("old", path, loader=rewriting.Loader("old", path))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = float(one), int(one[None]), complex(one), np.float(one), numpy.int(one)", (4.0, 4, 4 + 0j, 4.0, 4)),
        ("x = float('1.5'), int('11', base=2), float()", (1.5, 3, 0.0)),
        ("x = math.atan2(one, one), cos(0 * one), root(one), np.math.floor(one)", (math.pi / 4, 1.0, 2.0, 4)),
        ("x = math.fsum(one).real, np.sqrt(one).shape, list(map(float, [one]))", (np.float64(4).item(), (1,), [4.0])),
        ("a[0] = one; a[1] += one; x = a.tolist()", [4.0, 4.0]),
        ("a[0], a[1] = one, 2 * one; x = a.tolist()", [4.0, 8.0]),
        ("a[:] = one; a[:1] *= 2; x = a.tolist()", [8.0, 4.0]),
        ("b = [0]; b[0] = things[0] = one; x = b[0] is things[0] is one", True),
        ("x = np.float, np.int, np.bool, np.object, np.str", (float, int, bool, object, str)),
        ("x = isinstance(1.0, float), type(1) is int, np.zeros(1, float).dtype.name", (True, True, "float64")),
        ("x = np.Inf, Inf, np.NINF, math.isnan(np.NaN)", (math.inf, math.inf, -math.inf, True)),
        ("x = int(np.product((2, 3))), int(multiplied(ones(2))), np.asscalar(one)", (6, 1, 4.0)),
        ("x = np.cast['int32'](one).dtype.name, np.cast[float](a) is a", ("int32", False)),
        ("x = np.asfarray([1], int).dtype.name, list(itertools.product([1], [2]))", ("float64", [(1, 2)])),
        ("def floor(v): return v.shape\nx = floor(one)", (1,)),
        ("match 1:\n case itertools.product(): x = 0\n case _: x = 1", 1),
    ],
)
def test_an_old_idiom_gives_what_it_gave(source, expected):
    assert repr(imported(HEAD + source).x) == repr(expected)


@pytest.mark.parametrize("source", ["float(a)", "math.sin(a)", "a[0] = a", "np.nothing", "math.Inf"])
def test_what_was_an_error_still_is_and_on_its_own_line(source):
    with pytest.raises((TypeError, ValueError, AttributeError)) as raised:
        imported(HEAD + source)
    assert [frame.line for frame in traceback.extract_tb(raised.tb) if frame.filename == "old.py"] == [source]


def test_numpy_and_the_bytecode_cache_stay_as_they_are(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    module = imported('"""Old."""\nfrom __future__ import division\nimport numpy as np\nx = np.Inf')
    assert (module.__doc__, module.np, hasattr(np, "Inf"), Path("__pycache__").exists()) == ("Old.", np, False, False)


def test_the_programs_own_patch_of_numpy_wins(monkeypatch):
    monkeypatch.setitem(vars(np), "float", np.float32)
    assert imported(HEAD + "x = np.float").x is np.float32


def test_a_module_that_uses_numba_keeps_its_bytecode():
    module = imported("def load(): import numba\ndef fast(x): return float(x)")
    assert module.fast.__code__.co_names == ("float",)


def test_rewritten_lambdas_and_old_functions_can_be_saved():
    module = imported(HEAD + "f = lambda x: float(x) + np.product([1])\ncast = np.cast['int32']")
    rl.save(module.f, "saved")
    assert (rl.load("saved")(np.ones(1)), pickle.loads(pickle.dumps(module.cast))(2.5)) == (2, 2)
