"""What lies outside MuJoCo's integration state: sleep, callbacks, and what OpenGL has cached."""

import operator
import pickle

import mujoco
import numpy as np
import pytest
from support import assert_identical, pickled, require_rendering, run_script, write_script

import rlframe as rl
from rlframe.physics import models, state
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.rendering.scene import Renderer

BOXES = """
<mujoco>
  <option timestep="0.005" integrator="{integrator}" sleep_tolerance="0.01"><flag sleep="enable"/></option>
  <worldbody>
    <geom type="plane" size="5 5 .1"/>
    <body pos="0 0 .1"><freejoint/><geom type="box" size=".1 .1 .1"/><site name="a"/></body>
    <body pos="0 0 .31"><freejoint/><geom type="box" size=".08 .08 .1"/></body>
    <body pos="1 0 .3" sleep="{policy}"><freejoint/><geom type="box" size=".1 .1 .1"/></body>
    <body pos="1 .05 2"><freejoint/><geom type="box" size=".1 .1 .1"/></body>
    <body pos="3 0 1"><joint name="arm" axis="0 1 0"/><geom size=".1" pos=".2 0 0"/></body>
    <body pos="-2 0 .1">
      <freejoint/><geom type="box" size=".2 .2 .1"/>
      <body pos="0 0 .3"><joint damping="1"/><geom size=".05"/></body>
    </body>
  </worldbody>
  <actuator><motor joint="arm"/></actuator>
  <sensor><accelerometer site="a"/><framepos objtype="site" objname="a"/></sensor>
</mujoco>
"""


def everything(data):
    names = ("qpos", "qvel", "qacc", "xpos", "cfrc_ext", "sensordata", "tree_asleep", "ncon")
    names += ("ntree_awake", "nbody_awake", "nparent_awake", "nv_awake")
    return {name: np.copy(getattr(data, name)) for name in names}


@pytest.mark.parametrize("bare", [False, True], ids=["refreshed", "bare-step"])
@pytest.mark.parametrize(("integrator", "policy"), [("Euler", "auto"), ("implicitfast", "init")])
def test_bodies_that_fall_asleep_and_wake_resume_from_any_step(integrator, policy, bare):
    def advance(env, t):
        mujoco.mj_step(env.model, env.data, 5) if bare else env.step([0.1])
        env.data.qvel[0] += t == 50  # Edits that MuJoCo has yet to see when the env is saved.
        env.data.xfrc_applied[3, 2] = 200 * (t == 70)
        env.data.qpos[2] += 0.01 * (t == 95)
        return everything(env.data)

    env = rl.MujocoEnv(write_script(BOXES.format(integrator=integrator, policy=policy), "a.xml"), frame_skip=5)
    seen, saved = [], []
    for t in range(120):
        seen.append(advance(env, t))
        saved.append(pickle.dumps(env))
    assert len({int(step["nv_awake"]) for step in seen}) >= 3
    for start, content in enumerate(saved):
        twin = pickle.loads(content)
        resumed = [everything(twin.data), *(advance(twin, t) for t in range(start + 1, min(start + 15, 120)))]
        assert_identical(resumed, seen[start : start + 15], f"from {start}")


def test_contact_forces_beside_a_sleeping_body_survive_a_load():
    env = rl.MujocoEnv(write_script(BOXES.format(integrator="Euler", policy="auto"), "a.xml"), frame_skip=5)
    env.data.xfrc_applied[1, 2] = -1  # Keeps the first box awake.
    for _ in range(60):
        env.step([0])
    assert (env.data.tree_asleep.max() >= 0, env.data.efc_force.any()) == (True, True)
    assert_identical(pickled(env).data.efc_force, env.data.efc_force)


CALLBACKS = """
    import sys, mujoco, numpy as np, rlframe as rl
    calls = []
    def drag(model, data):
        calls.append(data.time)
        data.qfrc_passive[:] -= 0.3 * data.qvel
    def control(model, data):
        calls.append(data.time)
        data.ctrl[:] = np.sin(data.time)
    mujoco.set_mjcb_passive(drag)
    mujoco.set_mjcb_control(control)
    if sys.argv[1] == "save":
        env = rl.AntEnv(seed=0)
        for _ in range(30):
            env.step(np.zeros(8))
        assert calls and env.data.nefc
        calls.clear()
        rl.save(env, "env.rlf")
    else:
        env = rl.load("env.rlf")
    assert not calls
    assert (mujoco.get_mjcb_passive(), mujoco.get_mjcb_control()) == (drag, control)
    print(env.data.efc_force.tolist(), env.get_current_obs().tolist())
    print([env.step(np.zeros(8)).observation.tolist() for _ in range(5)], calls)
"""


def test_python_callbacks_hinder_neither_making_saving_nor_loading_and_are_not_called_by_the_last_two():
    assert run_script(CALLBACKS, "save") == run_script(CALLBACKS, "load")


@pytest.mark.parametrize("name", ["control", "passive", "sensor", "contactfilter", "act_gain", "time"])
def test_a_callback_is_back_after_a_model_fails_to_compile_or_starts_asleep(name):
    def callback(*arguments):
        return 0

    getattr(mujoco, f"set_mjcb_{name}")(callback)
    try:
        with pytest.raises(ValueError, match="cannot load"):
            rl.MujocoEnv(write_script("<mujoco><nonsense/></mujoco>", "bad.xml"))
        with callbacks_suspended():
            model = mujoco.MjModel.from_xml_string(BOXES.format(integrator="Euler", policy="init"))
        assert state.capture(model, models.make_data(model))["sleep"]["tree_asleep"].max() >= 0
        assert getattr(mujoco, f"get_mjcb_{name}")() is callback
    finally:
        getattr(mujoco, f"set_mjcb_{name}")(None)


@pytest.mark.parametrize("field", ["data.qvel", "data.qpos", "model.body_mass"])
@pytest.mark.parametrize("name", ["walker-walk", "cartpole-swingup"])
def test_a_suite_task_resumes_after_an_edit(name, field):
    env = rl.ControlSuiteEnv(name, seed=0, pixels=False)
    env.reset()
    action = env.sample_random_action()
    for _ in range(30):
        env.step(action)
    operator.attrgetter(field)(env.physics)[1] += 0.1
    twin = pickled(env)
    assert_identical(*([tuple(each.step(action)) for _ in range(5)] for each in (env, twin)))


SCENERY = """
<mujoco>
  <visual><quality shadowsize="256"/><map haze=".3"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".2 .4 .8" width="16" height="16"/>
    <texture name="checks" type="2d" builtin="checker" rgb1="1 0 0" rgb2="0 .6 1" width="16" height="16"/>
    <material name="checks" texture="checks" texrepeat="2 2"/>
    <mesh name="wedge" vertex="0 0 0  .5 0 0  0 .5 0  0 0 .5" texcoord="0 0 1 0 0 1 1 1"
          face="0 2 1 0 1 3 0 3 2 1 2 3"/>
    <hfield name="hill" nrow="2" ncol="2" size=".3 .3 .3 .1" elevation="0 1 .5 .2"/>
    <skin material="checks" vertex="-1 0 .6  -.3 0 .6  -1 0 1.2" texcoord="0 0 1 0 0 1" face="0 1 2">
      <bone body="ball" bindpos="0 0 .8" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/>
    </skin>
  </asset>
  <worldbody>
    <light pos="0 -1 3" dir="0 .3 -1" directional="true"/>
    <camera pos="0 -3 1.2" xyaxes="1 0 0 0 .2 1"/>
    <geom type="plane" size="0 0 .5" material="checks"/>
    <geom type="plane" size=".4 .3 .1" pos="0 -.8 .1"/>
    <geom type="mesh" mesh="wedge" pos=".5 0 .2" material="checks"/>
    <geom type="hfield" hfield="hill" pos="-.7 0 .1"/>
    <body name="ball" pos="0 0 .8"><freejoint/><geom size=".3"/></body>
  </worldbody>
</mujoco>
"""
CACHED = [
    *("tex_data", "mesh_vert", "mesh_texcoord", "hfield_data", "hfield_size", "skin_texcoord", "mat_texrepeat"),
    *("geom_size", "stat.extent", "vis.quality.numslices", "vis.quality.offsamples", "vis.map.haze"),
    "vis.rgba.haze",
]


def shrink(model, name):
    value = operator.attrgetter(name)(model)
    models.apply_edits(model, {name: (value * 0.2).astype(value.dtype) if np.ndim(value) else type(value)(value * 0.2)})


@pytest.mark.parametrize("name", CACHED)
def test_an_edit_after_the_first_frame_shows_as_it_does_in_a_copy(name):
    require_rendering()
    env = rl.MujocoEnv(write_script(SCENERY, "scenery.xml"))
    before = env.draw(96, 72, 0)
    shrink(env.model, name)
    after = env.draw(96, 72, 0)
    assert_identical(after, pickled(env).draw(96, 72, 0))
    assert (after != before).any()


def test_moving_and_recolouring_keep_the_context():
    require_rendering()
    env = rl.MujocoEnv(write_script(SCENERY, "scenery.xml"))
    renderer = Renderer(env.model)
    context = renderer.context
    for name in ("geom_rgba", "body_pos", "tex_data", "hfield_data"):
        shrink(env.model, name)
    env.model.geom_size[-1] *= 2
    renderer.draw(env.data, 8, 8)
    assert renderer.context is context


@pytest.mark.heavy
def test_a_restored_cuda_state_wins_over_a_seed_set_before_cuda_started():
    """PyTorch's own queue of lazy calls runs. Without a GPU, a CPU generator takes the device's place."""
    source = """
        import sys, pickle, torch
        from rlframe.core import randomness
        if not torch.cuda.is_available():
            torch._C._cuda_init, torch._C._cuda_getDeviceCount = lambda: None, lambda: 1
            torch.cuda._cudart, torch.cuda.device_count = object(), lambda: 1
            torch.cuda.default_generators = (torch.Generator(),)
            torch.cuda._queued_calls.clear()
        torch.manual_seed(int(sys.argv[1]))
        if sys.argv[1] == "1":
            torch.cuda.init()
            with open("state", "wb") as file:
                pickle.dump(randomness.capture_global_state(), file)
        else:
            with open("state", "rb") as file:
                randomness.restore_global_state(pickle.load(file))
        torch.cuda.init()
        print(torch.cuda.default_generators[0].initial_seed())
    """
    assert [run_script(source, seed) for seed in (1, 2)] == ["1", "1"]
