"""Hooks, on one env and on every backend alike."""

import copy
import random
import time
import warnings
from pathlib import Path

import mujoco
import numpy as np
import pytest
from cases import ROBOTS
from hooked import Glider, Historian, Lagging, Planets, RoughAnt
from support import ROOT, assert_identical, pickled, play, random_action, run_script, started

import rlframe as rl

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TASKS = [RoughAnt, Historian, Planets, Lagging, Glider]


def both(make, n=4, **options):
    return [rl.EnvBatcher(make, n=n, seed=1, backend=name, **options) for name in ("native", "serial")]


def assert_alike(native, serial, steps=12):
    assert_identical(play(native, steps, reset_every=9), play(serial, steps, reset_every=9))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("auto_reset", [False, True])
def test_native_equals_serial_with_restarts_and_finished_members(task, auto_reset):
    native, serial = both(task, auto_reset=auto_reset, max_path_length=7, env_kwargs={"action_noise": 0.1})
    assert_identical(native.reset(), serial.reset())
    for mask in ([True, False, False, True], [False, True, False, False]):
        assert_identical(*(play(batch, 2) for batch in (native, serial)))
        assert_identical(*(batch.truncate(np.array(mask)) for batch in (native, serial)))
        native = pickled(native)
    assert_alike(native, serial, 20)
    for name in task.per_member:
        assert_identical(native.get_attr(name), serial.get_attr(name))
    assert rl.EnvBatcher(task, n=2).backend == "native"


@pytest.mark.parametrize("task", TASKS)
def test_members_move_between_backends_and_out_of_the_batch(task):
    rl.check_env(task())
    moving, serial = (started(batch) for batch in both(task, auto_reset=True))
    for backend in ("serial", "native", "native"):
        single, actions = moving.get_env(2), random_action(copy.deepcopy(serial))
        assert_identical(single.data.xpos, serial.get_env(2).data.xpos)
        assert_identical(single.step(rl.core.trees.take(actions, 2)).reward, pickled(serial).step(actions).reward[2])
        moving.set_backend(backend)
        moving = pickled(moving)
        assert_alike(moving, serial, 3)


def test_the_hooks_run_in_the_documented_order_and_keywords_win():
    calls = []

    class Spy(rl.HopperEnv):
        per_member = ("goal",)

        def new_episode(self, rng):
            calls.append("new_episode")
            self.goal = 1

    def spy(name):
        def hook(self, *args):
            calls.append(name)
            return getattr(rl.HopperEnv, name)(self, *args)

        setattr(Spy, name, hook)

    in_a_step = ["before_physics", "reward_terms", "after_reward", "observe", "is_done", "diagnostics"]
    for name in (*in_a_step, "initial_state"):
        spy(name)
    env = Spy()
    env.reset(), env.step(np.zeros(3)), env.reset(np.zeros(12), goal=5)
    assert (calls, env.goal) == (["new_episode", "initial_state", "observe", *in_a_step, "new_episode", "observe"], 5)


def test_derived_constants_follow_and_each_member_shows_its_own_model():
    native, serial = (started(batch) for batch in both(Planets))
    for batch in (native, serial):
        batch.call("make_heavier", 3)
    assert_alike(pickled(native), serial)
    models = [native.get_env(index).model for index in range(4)]
    assert len({model.opt.gravity[2] for model in models}) == len({model.body_mass[1] for model in models}) == 4
    assert [model.body_subtreemass[1] for model in models] == pytest.approx([model.body_mass.sum() for model in models])


def test_hooks_get_an_action_that_they_may_keep_and_diagnostics_are_not_summed():
    env, action = started(RoughAnt()), np.ones(8)
    env.step(action)
    action[:] = 0
    assert (env.last_action == 1).all()
    env = started(Historian(), 0)
    _, reward, _, info = env.step(np.zeros(3))
    assert (reward, info["t"]) == (info["forward"] + info["alive"] + info["control"], 1)
    assert env.height != env.data.qpos[0]


def test_member_rng_has_the_right_distributions_and_follows_the_seed():
    env = rl.HopperEnv(seed=0)
    draws = env.member_rng
    uniform, normal = draws.uniform(2, 4, 100_000), draws.normal(1, [2, 3], (100_000, 2))
    assert [uniform.min(), uniform.max(), uniform.std()] == pytest.approx([2, 4, 3**-0.5], abs=0.01)
    assert [*normal.mean(axis=0), *normal.std(axis=0), np.corrcoef(normal.T)[0, 1]] == pytest.approx(
        [1, 1, 2, 3, 0], abs=0.03
    )
    assert np.bincount(draws.integers(3, size=30_000)) == pytest.approx([10_000] * 3, rel=0.03)
    first = pickled(env).member_rng.random()
    assert first == draws.random() != draws.random()
    env.seed(0)
    assert draws.random() == rl.HopperEnv(seed=0).member_rng.random() != rl.HopperEnv(seed=1).member_rng.random()
    with pytest.raises(ValueError, match="Pass size="):
        draws.normal(0, np.ones(3))


def hopper_with(**members):
    def __init__(self):
        rl.HopperEnv.__init__(self)
        self.count, self.buffer, self.notes = 0, np.zeros(2), []
        self.setup()

    return type(
        "Faulty", (rl.HopperEnv,), {"batched": True, "__init__": __init__, "setup": lambda self: None, **members}
    )


def rewarded(term, **members):
    return hopper_with(reward_terms=lambda self, data, action: {"term": term(self, data) or 0.0}, **members)


FAULTS = {
    r"self\.rng.*member_rng": rewarded(lambda self, data: self.rng.random()),
    r"np\.random.*member_rng": rewarded(lambda self, data: np.random.rand()),
    "module random.*member_rng": rewarded(lambda self, data: random.random()),
    "change count.*per_member": rewarded(lambda self, data: setattr(self, "count", self.count + 1)),
    "change fresh.*per_member": rewarded(lambda self, data: setattr(self, "fresh", 1)),
    "change notes.*per_member": rewarded(lambda self, data: self.notes.append(1)),
    "writes into an array.*per_member": rewarded(lambda self, data: self.buffer.fill(1)),
    "or into data.*before_physics": rewarded(lambda self, data: data.qvel.fill(0)),
    "samples a space": rewarded(lambda self, data: self.action_space.sample()[0]),
    r"data\.qH": rewarded(lambda self, data: data.qH[..., 0]),
    r"data\.contact": rewarded(lambda self, data: len(data.contact)),
    "reward_terms gives other results": rewarded(lambda self, data: data.qpos.mean()),
    r"model\.opt\.gravity.*per_member_model": hopper_with(new_episode=lambda self, rng: self.model.opt.gravity.fill(0)),
    r"model\.body_mass.*per_member_model": hopper_with(new_episode=lambda self, rng: self.model.body_mass.fill(2)),
    "position holds a part": hopper_with(setup=lambda self: setattr(self, "position", self.data.qpos[:2])),
    "lists hfield_data": hopper_with(per_member_model=("hfield_data",)),
    "has ipc enabled": hopper_with(
        setup=lambda self: setattr(self.model.opt, "enableflags", int(mujoco.mjtEnableBit.mjENBL_IPC))
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_what_cannot_run_natively_is_named_with_its_cure(cause):
    with pytest.raises(ValueError, match=f"Faulty cannot run on the native backend: .*{cause}"):
        rl.EnvBatcher(FAULTS[cause], n=2, backend="native")
    with pytest.warns(UserWarning, match=cause) as warned:
        assert rl.EnvBatcher(FAULTS[cause], n=2).backend == "serial"
    assert len(warned) == 1


def test_a_discovery_in_mid_run_raises_and_check_env_makes_it():
    late = rewarded(lambda self, data: setattr(self, "count", self.count + int(np.any(data.time > 0.09))))
    batch = rl.EnvBatcher(late, n=2)
    assert batch.backend == "native"
    with pytest.raises(ValueError, match="change count"):
        started(batch, 10)
    with pytest.raises(rl.EnvCheckError, match="change count"):
        rl.check_env(late())


def test_other_last_digits_make_auto_stand_back_and_native_warn():
    rounds = rewarded(lambda self, data: 1 + 1e-15 * (data.qpos.ndim - 1))
    for backend, used in (("auto", "serial"), ("native", "native")):
        with pytest.warns(UserWarning, match="other last digits"):
            assert rl.EnvBatcher(rounds, n=2, backend=backend).backend == used


def test_get_current_obs_in_a_hook_gives_the_members():
    task = hopper_with(reward_terms=lambda self, data, action: {"term": self.get_current_obs()[..., 0]})
    assert_alike(*(started(batch) for batch in both(task)))


def test_members_streams_can_be_set_and_spawned_from():
    task = hopper_with(new_episode=lambda self, rng: self.model.opt.gravity.fill(-rng.spawn(1)[0].random()))
    task.per_member_model = ("opt.gravity",)
    native, serial = both(task)
    for batch in (native, serial):
        batch.set_attr("rng", [np.random.default_rng(seed) for seed in range(4)])
    assert_alike(started(native), started(serial))
    native.seed(5), serial.seed(5)
    assert_alike(started(native), started(serial))


URDF = """<robot name="arm"><link name="base"/><link name="rod"><inertial><mass value="1"/><origin xyz="0.3 0 0"/>
<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="hinge" type="continuous"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/></joint></robot>"""
NO_SENSORS = """<mujoco><option><flag sensor="disable"/></option><worldbody><body><joint name="j" axis="0 1 0"/>
<geom size="0.1" pos="0.3 0 0"/></body></worldbody><sensor><jointpos joint="j"/></sensor></mujoco>"""


class Momentum(rl.MujocoEnv):
    batched = True

    def observe(self, data):
        return np.concatenate([data.subtree_linvel[..., 0, :], data.cacc[..., -1, :], data.sensordata], axis=-1)


@pytest.mark.parametrize("model", [URDF, NO_SENSORS])
def test_fields_that_no_sensor_can_fill_are_as_on_serial(model):
    native, serial = (started(batch) for batch in both(Momentum, env_args=(model,)))
    assert_alike(native, serial)
    assert native.step(np.zeros((4, 0))).observation[:, 2].all()


def test_a_python_callback_keeps_auto_in_this_process():
    mujoco.set_mjcb_control(lambda model, data: data.ctrl.fill(1))
    try:
        with pytest.warns(UserWarning, match="mjcb_control is a Python function"):
            batch = started(rl.EnvBatcher(rl.HopperEnv, n=30, workers=2), 1)
        assert (batch.backend, batch.get_env(0).data.ctrl[0]) == ("serial", 1)
    finally:
        mujoco.set_mjcb_control(None)


def test_a_forked_child_steps_and_exits():
    source = """
        import os, sys, numpy as np, rlframe
        batch, unused = (rlframe.EnvBatcher(rlframe.HopperEnv, n=8, workers=2, seed=0) for _ in range(2))
        batch.reset(), unused.reset(), batch.step(np.ones((8, 3)))
        if child := os.fork():
            os.waitpid(child, 0)
        print(batch.step(np.ones((8, 3))).reward.sum(), flush=True)
    """
    in_child, in_parent = run_script(source, timeout=60).split()
    assert in_child == in_parent


def test_a_divergence_ends_the_episode_under_a_dict_observation():
    class Named(rl.HopperEnv):
        def step(self, action):
            self.forward_dynamics(action)
            return rl.Step({"state": self.get_current_obs(), "name": 1}, np.inf, False)

    env = started(Named(), 0)
    env.data.qvel[:] = 1e30
    observation, reward, done, info = env.step(np.zeros(3))
    assert (np.isfinite(observation["state"]).all(), observation["name"], reward, done) == (True, 1, 0, True)
    assert info["diverged"]


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_quick_step_of_one_env_equals_the_general_one(robot):
    quick, general = (started(robot(seed=0), 0) for _ in range(2))
    for t in range(30):
        action = quick.action_space.sample()
        quick.data.qvel[0] = general.data.qvel[0] = 1e9 if t == 20 else quick.data.qvel[0]
        assert_identical(quick.step(action), general.step(list(action)))


def test_a_huge_action_is_refused():
    with pytest.raises(ValueError, match="action must be finite, and below"):
        started(rl.HopperEnv()).step(np.full(3, 1e200))


KEYED = """<mujoco><worldbody><body mocap="true"/>
<body><joint name="j"/><geom size="0.1" pos="0.3 0 0"/></body></worldbody>
<actuator><general joint="j" dyntype="filter"/></actuator>
<keyframe><key name="home" qpos="0.5" ctrl="2" act="3" mpos="1 2 3"/></keyframe></mujoco>"""


class Keyed(rl.MujocoEnv):
    batched = True

    def observe(self, data):
        return np.concatenate([data.qpos, data.ctrl, data.act, data.xpos[..., 1, :]], axis=-1)


@pytest.mark.parametrize("model", [KEYED, mujoco.MjSpec.from_string(KEYED)], ids=["text", "spec"])
def test_a_keyframe_of_a_model_given_as_text_or_spec(model):
    env = pickled(Keyed(model, keyframe="home"))
    assert env.reset() == pytest.approx([0.5, 2, 3, 1, 2, 3], abs=0.05)
    assert rl.Serializable.clone(env).reset()[1] == 2
    assert_alike(*(started(batch) for batch in both(Keyed, env_args=(model,), env_kwargs={"keyframe": "home"})))
    with pytest.raises(ValueError, match=r"keyframe must be one of the model's keys \['home'\]"):
        Keyed(model, keyframe="away")


def test_a_spec_keeps_every_digit_and_its_assets():
    spec = mujoco.MjSpec.from_file(str(ROOT / "assets/hopper.xml"))
    spec.assets = {"tetra.obj": b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"}
    spec.add_mesh(name="tetra", file="tetra.obj")
    spec.body("torso").add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="tetra", pos=[1 / 3, 0, 0])
    model = pickled(rl.MujocoEnv(spec)).model
    assert_identical([model.body_mass, model.geom_pos], [spec.compile().body_mass, spec.compile().geom_pos])


class Terrain(rl.MujocoEnv):
    batched = True
    per_member_model = ("body_mass",)

    def __init__(self, rough):
        super().__init__("terrain.xml")
        self.model.body_mass[1] *= self.rng.uniform(1, 2)
        self.model.hfield_data[:] = rough and self.rng.random() < 0.5


def test_members_that_take_turns_with_a_large_model_are_as_on_serial():
    Path("terrain.xml").write_text(
        """<mujoco><asset><hfield name="h" nrow="200" ncol="200" size="1 1 1 1"/></asset><worldbody>
        <body pos="0 0 2"><joint name="j"/><geom size="0.1" pos="0.3 0 0"/></body></worldbody>
        <actuator><motor joint="j"/></actuator></mujoco>"""
    )
    time.sleep(0.03)
    assert_alike(*(started(batch) for batch in both(Terrain, env_args=(False,))))
    for seed in range(4):
        with pytest.raises(ValueError, match="differ in the model's hfield_data"):
            rl.EnvBatcher(Terrain, (True,), n=12, seed=seed, backend="native")


def test_a_network_among_the_arguments_stays_the_callers():
    class Shaped(rl.HopperEnv):
        batched = True

        def __init__(self, network):
            super().__init__()
            self.network = network

        def reward_terms(self, data, action):
            return {"shaped": self.network.weight}

    network = rl.Serializable()
    network.weight = 1.0
    batch = started(rl.EnvBatcher(Shaped, (network,), n=2, backend="native"), 1)
    batch.call("get_body_com", "torso")
    network.weight = 2.0
    assert list(batch.step(np.zeros((2, 3))).reward) == [2, 2]


def test_an_older_class_that_uses_a_hooks_name_for_something_else_still_runs():
    class Older(rl.HopperEnv):
        def __init__(self):
            super().__init__()
            self.diagnostics = {}

        def new_episode(self):
            raise AssertionError

    with warnings.catch_warnings(record=True, action="always") as warned:
        started(Older())
    assert "new_episode does not take (rng)" in str(warned[0].message)
