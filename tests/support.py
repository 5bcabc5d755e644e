"""Helpers that the tests share."""

import os
import pickle
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import rlframe
from rlframe.rendering import gl

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
STARTUP = TESTS / "startup"
TEST_FOLDERS = sorted({path.parent for path in TESTS.glob("**/test_*.py")})


def child_environment(**changes):
    """Children import this tree and its tests, and pick their own OpenGL backend. None unsets a variable."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT, *TEST_FOLDERS, STARTUP])),
        "PYOPENGL_PLATFORM": None,
        **changes,
    }
    return {name: value for name, value in environment.items() if value is not None}


def start(*args, env=None, **options):
    command = [sys.executable, *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, env=child_environment(**env or {}), **pipes | options)


def python(*args, check=True, timeout=300, **options):
    with start(*args, **options) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        finally:
            process.kill()
    assert not check or process.returncode == 0, out + err
    return subprocess.CompletedProcess(args, process.returncode, out, err)


def write_script(source, name="script.py"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(source))
    return name


def run_script(source, *args, name="script.py", **options):
    return python(write_script(source, name), *args, **options).stdout.strip()


def command(*args, **options):
    return python("-m", "rlframe", *args, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def require(available, reason):
    if not available:
        import pytest  # Here, so that the processes that tests start need not load it.

        (pytest.fail if os.environ.get("RLFRAME_TEST_NO_SKIPS") else pytest.skip)(reason)


def require_rendering():
    require(gl.backend(), f"this machine cannot render. {gl.ADVICE}")


def pickled(obj):
    return pickle.loads(pickle.dumps(obj))


def assert_identical(a, b, where="value"):
    """Equal in structure, type of array and every bit."""
    if isinstance(a, dict):
        assert a.keys() == b.keys(), where
        for key in a:
            assert_identical(a[key], b[key], f"{where}[{key!r}]")
    elif isinstance(a, list | tuple) or getattr(a, "dtype", None) == np.dtype(object):
        assert len(a) == len(b), where
        for index, (x, y) in enumerate(zip(a, b, strict=True)):
            assert_identical(x, y, f"{where}[{index}]")
    elif a is None or isinstance(a, str):
        assert a == b, where
    else:
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape), where
        assert a.tobytes() == b.tobytes(), f"{where}: {a} != {b}"


def random_action(env):
    if env.nenvs is None:
        return env.action_space.sample()
    return rlframe.core.trees.stack([env.action_space.sample() for _ in range(env.nenvs)])


def play(env, steps, reset_every=17):
    """All that `env` returns over `steps` random actions, from wherever it stands, across several resets."""
    seen = []
    for t in range(1, steps + 1):
        result = env.step(random_action(env))
        seen.append(tuple(result))
        if t % reset_every == 0 or (env.nenvs is None and result[2]):
            seen.append(env.reset())
    return seen


def started(env, steps=5):
    env.reset()
    play(env, steps)
    return env


def global_state():
    return pickle.dumps(np.random.get_state())
