import ctypes.util
import os
import shutil
import struct
import subprocess

import numpy as np
import pytest
from cases import ENVS, ROBOTS
from support import assert_identical, pickled, play, require, require_rendering, run_script, started

import rlframe as rl

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

HEADLESS = {"DISPLAY": None, "WAYLAND_DISPLAY": None, "MUJOCO_GL": None}
DRAWN = [
    *("stack", "batch-native", "BareStepAnt", "BipedalEnv", "state-finger-spin", "compat-AntEnv", "gym-Ant-v4"),
    *("gymnasium-Ant-v5", "gymnasium-LunarLander-v3", "gymnasium-FrozenLake-v1", "gym-Blackjack-v1", "gym-CartPole-v1"),
]


def orange(image):
    red, green, blue = image.astype(int).transpose(2, 0, 1)
    return (red > 100) & (red > green + 25) & (green > blue + 25)


@pytest.mark.parametrize("name", DRAWN)
@pytest.mark.slow
def test_rendering_changes_no_trajectory_and_survives_a_pickle(name):
    require_rendering()
    env = started(ENVS[name]())
    unseen = pickled(env)
    image = env.render(mode="rgb_array")
    assert (image.dtype, image.shape[2], image.std() > 5) == (np.uint8, 3, True)
    seen = pickled(env)
    assert seen.render(mode="rgb_array").shape == image.shape
    expected = play(unseen, 20)
    assert_identical([play(env, 20), play(seen, 20)], [expected, expected])


def test_a_frame_does_not_depend_on_earlier_frames():
    require_rendering()
    env = started(rl.AntEnv())
    env.render(width=1000, height=50)
    play(env, 5)
    assert_identical(env.render(), pickled(env).render())


@pytest.mark.parametrize("robot", ROBOTS)
def test_each_robot_is_lit_whole_in_view_and_followed(robot):
    require_rendering()
    env = robot()
    for x in (0, 8):
        state = np.concatenate([env.init_qpos, env.init_qvel])
        state[int(robot is rl.HopperEnv)] = x
        env.reset(state)
        body = orange(env.render(width=160, height=120))
        assert body.sum() > 60
        assert body.sum() == body[2:-2, 2:-2].sum()


@pytest.mark.slow
def test_egl_and_osmesa_are_picked_without_any_variable_and_agree():
    require(all(map(ctypes.util.find_library, ("EGL", "OSMesa"))), "needs libegl1 and libosmesa6")
    source = """
        import rlframe, xxhash
        frames = rlframe.HopperEnv(seed=0).render(), rlframe.ControlSuiteEnv("finger-spin", 0).reset()
        print(rlframe.rendering.gl.backend(), [xxhash.xxh64_hexdigest(frame.tobytes()) for frame in frames])
    """
    egl, _, digests = run_script(source, env=HEADLESS).partition(" ")
    no_egl_driver = HEADLESS | {"__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent"}
    assert (egl, run_script(source, env=no_egl_driver)) == ("egl", f"osmesa {digests}")


def test_errors_without_a_backend_or_a_display_are_ordinary_ones():
    source = """
        import rlframe
        for mode in ("rgb_array", "human"):
            try:
                rlframe.HopperEnv().render(mode=mode)
            except rlframe.RenderError as error:
                print(error)
    """
    no_backend, no_display = run_script(source, env=HEADLESS | {"MUJOCO_GL": "off"}).splitlines()
    assert "libegl1" in no_backend
    assert "no display" in no_display


@pytest.fixture
def display(monkeypatch):
    require(shutil.which("Xvfb") and shutil.which("xwd"), "needs the packages xvfb and x11-apps")
    require_rendering()
    ours, theirs = os.pipe()
    arguments = ["Xvfb", "-displayfd", str(theirs), "-screen", "0", "640x480x24", "-nolisten", "tcp"]
    with subprocess.Popen(arguments, pass_fds=[theirs], stderr=subprocess.DEVNULL) as server, open(ours) as number:
        os.close(theirs)
        monkeypatch.setenv("DISPLAY", f":{number.readline().strip()}")
        monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
        yield
        server.terminate()


def screenshot():
    dump = subprocess.check_output(["xwd", "-root", "-silent"])
    bits_per_pixel, row_bytes = struct.unpack_from(">II", dump, 44)
    rows = np.frombuffer(dump[-480 * row_bytes :], np.uint8).reshape(480, row_bytes)
    return rows[:, : 640 * bits_per_pixel // 8].reshape(480, 640, -1)[..., 2::-1]


def test_the_window_shows_the_frame(display):
    with started(rl.normalize(rl.AntEnv())) as env:
        assert env.render(mode="human") is env.render(mode="human") is None
        assert orange(screenshot()).sum() == orange(env.render()).sum() > 0
        assert_identical(play(pickled(env), 3), play(env, 3))
    assert not orange(screenshot()).any()


def test_a_walker_that_is_told_to_render_opens_a_window(display):
    with rl.create_env("BipedalWalker-v3", {"render": True}) as walker:
        started(walker, 2)
        assert screenshot().mean() > 100
