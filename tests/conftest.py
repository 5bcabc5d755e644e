import compileall
import gc
import importlib.util
import os
import re
import signal
import tempfile
import warnings

import glfw
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import ROOT, STARTUP

from rlframe.core import extras

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
if glfw.library.glfw:  # Else each process starts another to look for it. `_name` is public in ctypes.
    os.environ.setdefault("PYGLFW_LIBRARY", glfw.library.glfw._name)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has background jobs ignore it, and tests send it.

LEFT_OUT = [
    package
    for extra, package in {"box2d": "Box2D", "control": "dm_control"}.items()
    if extras.is_left_out(extra) and not importlib.util.find_spec(package)
]


def pytest_sessionstart():
    """Tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile all of rlframe anew."""
    for folder in ("rlframe", "tests"):
        compileall.compile_dir(ROOT / folder, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test at the point where it, or a process that it starts, needs a package that this Python cannot have."""
    try:
        return (yield)
    except (Exception, pytest.fail.Exception) as error:
        text = f"{error} {error.__context__}"  # `pytest.warns` raises its own failure on top.
        for package in LEFT_OUT:
            if re.search(rf"No module named '{package}'|\b{package}( or pygame)? is not installed", text):
                pytest.skip(f"{package} cannot be installed from wheels on this Python")
        raise


@pytest.fixture(scope="session", autouse=True)
def temporary_folder(tmp_path_factory):
    """What libraries leave in the system's temporary folder goes to pytest's, which it clears."""
    with pytest.MonkeyPatch.context() as patch:
        folder = str(tmp_path_factory.mktemp("tmp", numbered=False))
        patch.setenv("RAY_TMPDIR", tempfile.gettempdir())  # Its sockets need a short path.
        patch.setattr(tempfile, "tempdir", folder)
        patch.setenv("TMPDIR", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_starts():
    """For the processes that tests start. Not for pytest's own, where Hypothesis asks the garbage collector."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(STARTUP), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test runs in its own folder, from the same global random state."""
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)


@pytest.fixture
def leaves_files_open():
    """For a test whose loaded copies nobody closes. Their ResourceWarnings would fail whichever test ran next."""
    yield
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()
