import copy
import math
import pickle
import warnings

import mujoco
import numpy as np
import pytest
from support import assert_identical

import rlframe as rl
from rlframe.physics.stages import setup_for

XML = """
<mujoco>
  <option timestep="0.005" integrator="{}"/>
  <worldbody>
    <geom type="plane" size="5 5 1" group="1"/>
    <body name="wall" mocap="true" pos="1 0 0"><geom type="box" size=".1 1 1" group="2" contype="0"/></body>
    <body name="base" pos="0 0 .3">
      <freejoint/><geom name="ball" size=".1"/>
      <body name="arm" pos=".1 0 0">
        <joint name="elbow" axis="0 1 0"/><geom type="capsule" size=".03" fromto="0 0 0 .3 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="elbow" ctrlrange="-2 2"/></actuator>
</mujoco>"""
WAYS = np.array([[0, 0, -1], [2, 0, 0], [0, 0, 1], [-1, 0, -1]], float)


class Arm(rl.MujocoEnv):
    batched, frame_skip = True, 4

    def __init__(self, integrator="Euler", **kwargs):
        super().__init__(XML.format(integrator), **kwargs)


class Senses(Arm):
    batched, per_member, per_member_model = True, ("ahead", "below"), ("geom_size",)
    ahead = below = 0.0

    def new_episode(self, rng):
        self.model.geom_size[1, 0] = rng.uniform(0.1, 0.3)
        self.below = self.cast_rays([0, 3, 1], [0, 0, -1])

    def before_physics(self, data, action):
        data.mocap_pos[..., 0, 0] += 0.01
        self.ahead = self.cast_rays([0, 0, 0.9], [1, 0, 0], groups=2)
        return action

    def observe(self, data):
        linear, angular = self.jacobian("arm", data.xipos[..., 3, :])
        rays = self.cast_rays(data.qpos[..., None, :3], WAYS, groups=[1, 2], exclude="base")
        return {"rays": rays, "linear": linear, "angular": angular, "ahead": self.ahead + self.below}


class Servo(Arm):
    batched, per_member = True, ("calls",)

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.calls = 0

    def substep(self, data, controls):
        self.calls = self.calls + 1
        controls -= data.qpos[..., 7:]
        return 3 * controls - 0.1 * data.qvel[..., 6:]


class Feeling(Servo):
    batched = True

    def before_physics(self, data, action):
        data.qvel[..., 0] += 0.1
        return action

    def substep(self, data, controls):
        felt = data.xpos[..., 3, 2:] + data.subtree_linvel[..., 2, :1] + 1e-3 * data.cfrc_ext[..., 2, 5:]
        return super().substep(data, controls) + felt


class Lagging(Feeling):
    batched, refresh_after_step = True, False


def trace(batch, steps=12):
    rng = np.random.default_rng(0)
    return [batch.step(rng.uniform(-1, 1, (batch.n, 1)))[:3] for _ in range(steps)]


@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
@pytest.mark.parametrize("cls", [Senses, Servo, Feeling, Lagging])
def test_native_members_give_the_bits_of_single_envs_and_resume(cls, integrator):
    keywords = {"seed": 0, "auto_reset": True, "max_path_length": 9}
    batches = [
        rl.EnvBatcher(cls, (), {"integrator": integrator}, 4, backend=b, **keywords) for b in ("native", "serial")
    ]
    for batch in batches:
        batch.reset()
        trace(batch, 3)
        batch.restart([True, False, False, True])
    native, serial = batches
    assert_identical(trace(native), trace(serial))
    loaded, single = pickle.loads(pickle.dumps(native)), native.get_env(1)
    assert_identical(single.step(np.ones(1))[0], serial.get_env(1).step(np.ones(1))[0])
    assert_identical(trace(loaded), trace(serial))


def test_rays_and_jacobians_are_mujocos_own():
    env = Senses(seed=0)
    env.reset()
    seen, model, data = env.step(np.ones(1)).observation, env.model, env.data
    groups = np.array([0, 1, 1, 0, 0, 0], np.uint8)
    assert seen["rays"].tolist() == [mujoco.mj_ray(model, data, data.qpos[:3], way, groups, 1, 2, None) for way in WAYS]
    assert (seen["rays"][2], seen["ahead"]) == (-1, pytest.approx(1.01 - model.geom_size[1, 0] + 1))
    linear, angular = np.zeros((2, 3, model.nv))
    mujoco.mj_jac(model, data, linear, angular, data.xipos[3], 3)
    assert_identical((seen["linear"], seen["angular"]), (linear, angular))
    above = data.qpos[:3] + np.array([0, 0, 1])
    assert env.cast_rays(above, [0, 0, -1]) == pytest.approx(0.9)
    assert env.cast_rays(above, [0, 0, -1], exclude=2) == pytest.approx(above[2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], [0, 0, 1]), "origins must have x, y and z"),
        (([0, 0, 1], [0, 0, 0]), "must not be zero"),
        ((np.ones((2, 3)), WAYS), "must broadcast"),
        (([0, 0, 1], WAYS, [1, 0, 0, 0, 0, 0]), "distinct geom groups"),
        (([0, 0, 1], WAYS, 6), "from 0 to 5"),
        (([0, 0, 1], WAYS, None, "leg"), "exclude must be.*'arm'"),
        (([0, 0, 1], WAYS, None, 4), "below 4"),
    ],
)
def test_bad_rays_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Arm().cast_rays(*arguments)


def test_rays_without_the_members_axis_are_not_dealt_out_to_them():
    class Tower(Arm):
        batched = True

        def observe(self, data):
            return data.qpos[..., :4] + self.cast_rays([0, 3, 1], WAYS)

    with pytest.raises(ValueError, match="leading axis"):
        rl.EnvBatcher(Tower, n=4, backend="native")


def test_substep_is_a_loop_around_mj_step():
    env = Servo(seed=0)
    env.reset()
    data = copy.copy(env.data)
    for _ in range(4):
        data.ctrl = 3 * (0.5 - data.qpos[7:]) - 0.1 * data.qvel[6:]
        mujoco.mj_step(env.model, data)
    assert env.step(np.array([0.5])).observation.tolist() == [*data.qpos, *data.qvel]
    assert env.calls == 4


@pytest.mark.parametrize("backend", ["native", "serial"])
def test_a_substep_that_is_not_finite_ends_the_episode(backend):
    class Burns(Arm):
        batched = True

        def substep(self, data, controls):
            return np.where((controls > 2.5) & (np.asarray(data.time) < 0.001)[..., None], np.nan, controls)

    batch = rl.EnvBatcher(Burns, n=2, backend=backend)
    batch.reset()
    assert batch.step(np.array([[3.0], [1.0]])).info["diverged"].tolist() == [True, False]


def test_released_methods_with_the_hooks_names_are_left_alone():
    class Old(Arm):
        def substep(self, data, n):
            raise AssertionError

        def training_progress(self, fraction):
            raise AssertionError

    with pytest.warns(UserWarning, match="is not called as the hook"):
        batch = rl.EnvBatcher(Old, n=1, backend="serial")
    batch.reset()
    batch.report_progress(5)
    assert not batch.step(np.zeros((1, 1))).done.any()


class Course(Arm):
    batched, per_member = True, ("level",)

    def __init__(self, way="shared", **kwargs):
        super().__init__(**kwargs)
        self.way, self.level, self.seen = way, 0.0, [0]

    def new_episode(self, rng):
        self.level = rng.random()

    def training_progress(self, env_steps):
        self.seen.append(env_steps)
        if self.way == "own":
            self.level += 1
        elif self.way == "assigned":
            self.level = 5.0
        elif self.way == "draw":
            self.rng.random()
        elif self.way == "model":
            self.model.opt.gravity[2] -= 1

    def reward_terms(self, data, action):
        return {"level": self.level + sum(self.seen)}


@pytest.mark.parametrize("way", ["shared", "own", "assigned", "draw", "model"])
def test_training_progress_acts_as_in_each_member_alone(way):
    traces = []
    for backend in ("native", "serial"):
        batch = rl.EnvBatcher(Course, (way,), n=3, seed=0, auto_reset=True, max_path_length=4, backend=backend)
        batch.reset()
        traces.append([(batch.report_progress(steps), trace(batch, 3)) for steps in (10, 20)])
        assert (batch.get_attr("seen"), batch.backend) == ([[0, 10, 20]] * 3, backend)
    assert_identical(*traces)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("RandomSearch", {"directions": 1, "best": 1}),
        pytest.param("PPO", {"members": 2, "rollout_steps": 3, "epochs": 1}, marks=pytest.mark.heavy),
        pytest.param("SAC", {"members": 2, "rollout_steps": 3}, marks=pytest.mark.heavy),
    ],
)
def test_the_trainers_report_their_progress(name, settings):
    trainer = getattr(rl, name)(f"{__name__}:Course", settings=settings)
    trainer.iterate()
    trainer.iterate()
    assert trainer.training_batch.get_attr("seen")[1] == [0, *(row["env_steps"] for row in trainer.progress)]


@pytest.mark.parametrize("backend", [None, "native"])
@pytest.mark.parametrize("field", ["mocap_pos", "xfrc_applied"])
def test_what_a_reset_would_clear_is_refused(field, backend):
    class Places(Arm):
        batched = True

        def new_episode(self, rng):
            getattr(self.data, field)[0, 1] = 2.0

    with pytest.raises((ValueError, rl.MemberError), match=f"data.{field}.*before_physics"):
        (rl.EnvBatcher(Places, n=2, backend=backend) if backend else Places()).reset()


def test_the_cure_places_a_mocap_body_and_clearing_data_is_no_fault():
    class Places(Arm):
        batched, per_member_model = True, ("body_pos",)

        def new_episode(self, rng):
            self.data.xfrc_applied[:] = 0
            self.model.body_pos[1, 1] = rng.random()

        def before_physics(self, data, action):
            data.xfrc_applied[..., 2, 0] = 1
            return action

    batch = rl.EnvBatcher(Places, n=2, backend="native")
    batch.reset()
    trace(batch, 1)
    batch.reset()
    placed = np.array(batch.get_attr("data.mocap_pos"))[:, 0]
    assert placed.tolist() == np.array(batch.get_attr("model.body_pos"))[:, 1].tolist() != [placed[0].tolist()] * 2


def test_members_can_choose_among_the_models_meshes():
    class Shapes(rl.MujocoEnv):
        batched, per_member_model = True, ("geom_dataid",)
        corners = " ".join(f"{x} {y} {z}" for x in (-1, 1) for y in (-1, 1) for z in (-1, 1))
        FILE = f"""<mujoco><asset><mesh name="big" vertex="{corners}"/><mesh name="small" vertex="{corners}"
            scale=".5 .5 .5"/></asset><worldbody><body><freejoint/><geom type="mesh" mesh="big"/></body>
            </worldbody></mujoco>"""

        def new_episode(self, rng):
            self.model.geom_dataid[0] = rng.integers(2)

        def observe(self, data):
            return self.cast_rays(data.qpos[..., None, :3] + [0, 0, 3], [0, 0, -1])

    batch = rl.EnvBatcher(Shapes, n=12, seed=0, backend="native")
    seen, meshes = batch.reset()[:, 0].round(1), np.ravel(batch.get_attr("model.geom_dataid"))
    assert (seen.tolist(), set(meshes)) == ((2 + meshes / 2).tolist(), {0, 1})


def test_a_horizon_that_a_batch_does_not_apply_is_named_once():
    class Short(Arm):
        batched, horizon = True, 3

    with pytest.warns(UserWarning, match="max_path_length=3") as caught:
        batch = rl.EnvBatcher(Short, n=3)
    batch.reset()
    assert (len(caught), any(done.any() for *_, done in trace(batch, 5))) == (1, False)
    with warnings.catch_warnings(action="error"):
        rl.EnvBatcher(Short, max_path_length=math.inf)
        rl.EnvBatcher(lambda: rl.TimeLimit(Short(), 3), backend="serial")


@pytest.mark.parametrize(
    ("name", "meant"), [("reward_term", "reward_terms"), ("isDone", "is_done"), ("sub_step", "substep")]
)
def test_check_env_names_the_hook_that_was_meant(name, meant):
    with pytest.raises(rl.EnvCheckError, match=f"{name} is never used: did you mean {meant}"):
        rl.check_env(type("Typo", (Arm,), {name: getattr(rl.MujocoEnv, meant)})())


def test_a_helper_with_a_like_name_is_no_typo():
    class Helped(Arm):
        def reward_term(self, data, action=None):
            return data.qpos[0]

        def observed(self):
            return self.get_current_obs()

        def diagnostics(self, data):
            return {"x": self.reward_term(data)}

    assert rl.check_env(Helped()) is None


@pytest.mark.parametrize("backend", ["native", "serial"])
@pytest.mark.parametrize("hook", ["reward_terms", "diagnostics"])
def test_a_term_that_a_batch_would_overwrite_is_refused(hook, backend):
    terms = {
        "reward_terms": lambda self, data, action: {"active": 2.0},
        "diagnostics": lambda self, data: {"active": 2.0},
    }
    with pytest.raises(ValueError, match=r"called 'active'.*rename it"):
        batch = rl.EnvBatcher(type("Active", (Arm,), {hook: terms[hook], "batched": True}), n=2, backend=backend)
        batch.reset()
        trace(batch, 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
def test_an_observation_keeps_its_type(dtype):
    class Typed(Arm):
        batched = True

        def observe(self, data):
            return {"cast": np.abs(100 * data.qpos).astype(dtype), "plain": data.qvel}

    rl.check_env(env := Typed())
    batch = rl.EnvBatcher(Typed, n=2, backend="native")
    found = env.reset()["cast"], batch.reset()["cast"], trace(batch, 1)[0][0]["cast"], env.observation_space["cast"]
    assert {each.dtype for each in found} == {np.dtype(dtype)}


def test_types_that_come_by_chance_or_that_own_code_computes_with_are_float64_as_released():
    class Chance(Arm):
        def observe(self, data):
            return {"gap": max(0, data.time - 1), "touches": data.qpos > 0, "counts": np.array([1, 2])}

    class Computes(Arm):
        def observe(self, data):
            return np.ones(2, np.uint8)

        def get_current_obs(self):
            return super().get_current_obs() - 200

    assert {part.dtype for part in Chance().reset().values()} == {np.dtype(float)}
    assert Computes().reset().tolist() == [-199, -199]


@pytest.mark.parametrize("backend", ["native", "serial"])
def test_what_substep_kept_of_a_state_that_blew_up_is_dropped(backend):
    class Keeps(Servo):
        batched, per_member, felt = True, ("calls", "felt"), 0.0

        def before_physics(self, data, action):
            data.qvel[..., 0] = np.where(action[..., 0] == 0.25, 1e11, data.qvel[..., 0])
            return action

        def substep(self, data, controls):
            self.felt = data.cvel[..., 2, 5]
            return super().substep(data, controls)

    batch = rl.EnvBatcher(Keeps, n=2, seed=0, backend=backend)
    batch.reset()
    assert batch.step(np.array([[0.25], [1.0]])).done.tolist() == [True, False]
    assert (batch.get_attr("calls"), batch.get_attr("felt")[0]) == ([0, 4], 0)


class Motored(Arm):
    batched = True

    def substep(self, data, controls):
        return controls


@pytest.mark.parametrize(
    ("cls", "integrator", "reads", "keeps"),
    [
        (Arm, "Euler", {"xpos"}, True),
        (Arm, "Euler", set(), False),
        (Arm, "RK4", {"xpos"}, False),
        (Motored, "Euler", {"xpos"}, False),
    ],
)
def test_a_batch_keeps_each_members_data_only_where_a_step_gains_by_it(cls, integrator, reads, keeps):
    env = cls(integrator)
    assert setup_for(env._sim, env._declared.rules, reads).persistent == keeps


class ReadsLate(Arm):
    """Only an action above 2 makes it read `field`, and then after it has written and taken a Jacobian."""

    batched, per_member, per_member_model = True, ("seen",), ("body_mass",)
    seen, field = 0.0, None

    def before_physics(self, data, action):
        if np.any(asked := action[..., 0] > 2):
            data.qvel[..., 0] += asked
            self.model.body_mass[..., 3] += asked
            self.jacobian("arm", np.zeros(3))
            self.seen = np.where(asked, getattr(data, self.field)[..., 3, -1], 0)
        return action

    def observe(self, data):
        return np.concatenate([data.qpos, data.qvel, self.seen[..., None]], axis=-1)


class BlowsUp(Arm):
    """An action above 2 makes the first substep diverge, and later ones read `field`."""

    batched, field = True, None

    def before_physics(self, data, action):
        data.qfrc_applied[..., 0] = np.where(action[..., 0] > 2, 1e14, 0)
        return action

    def substep(self, data, controls):
        if np.any((controls[..., 0] > 2) & (data.time < 0.012)):
            getattr(data, self.field)
        return controls


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("field", ["cinert", "cvel", "cfrc_ext"])
@pytest.mark.parametrize("cls", [ReadsLate, BlowsUp])
def test_the_first_read_of_a_field_may_come_at_any_point_of_a_step(cls, field):
    results = []
    for backend in ("native", "serial"):
        batch = rl.EnvBatcher(cls, n=3, seed=0, backend=backend)
        batch.set_attr("field", field)
        batch.reset()
        results.append([batch.step(np.array([[0.5], [second], [0.0]])) for second in (0, 0, 3, 0)])
    assert_identical(*results)
    assert results[0][2].done.tolist() == [False, cls is BlowsUp, False]


@pytest.mark.parametrize("backend", [None, "native"])
@pytest.mark.parametrize("hook", ["new_episode", "initial_state"])
def test_a_write_that_set_state_would_clear_is_refused_too(hook, backend):
    class Places(Arm):
        batched = True

        def new_episode(self, rng):
            if hook == "new_episode":
                self.data.mocap_pos[0, 1] = 2.0

        def initial_state(self, rng):
            if hook == "initial_state":
                self.data.mocap_pos[0, 1] = 2.0
            self.set_state(self.init_qpos, self.init_qvel)
            return self.init_qpos, self.init_qvel

    with pytest.raises((ValueError, rl.MemberError), match=r"data\.mocap_pos"):
        (rl.EnvBatcher(Places, n=2, backend=backend) if backend else Places()).reset()


def test_an_activation_is_refused_unless_it_comes_from_settling():
    class Filtered(rl.MujocoEnv):
        FILE = XML.format("Euler").replace("<motor", '<general dyntype="filter"')
        settles = True

        def new_episode(self, rng):
            self.data.act[:] += 0.5
            if self.settles:
                mujoco.mj_step(self.model, self.data)

    (env := Filtered()).reset()
    env.settles = False
    with pytest.raises(ValueError, match=r"data\.act"):
        env.reset()


@pytest.mark.parametrize("backend", ["native", "serial"])
@pytest.mark.parametrize(("given", "expected"), [(3, 8), (2, 2)])
def test_a_curriculum_can_lengthen_the_episodes(given, expected, backend):
    class Longer(Arm):
        batched, horizon = True, 3

        def training_progress(self, env_steps):
            self.horizon = env_steps

    batch = rl.EnvBatcher(Longer, n=2, max_path_length=given, backend=backend)
    batch.report_progress(8)
    assert batch.horizon == batch.max_path_length == expected


@pytest.mark.parametrize(
    ("name", "value", "meant"), [("_get_obs", lambda self: 0, "observe"), ("horizen", 5, "horizon")]
)
def test_check_env_names_what_a_port_has_left_unused(name, value, meant):
    with pytest.raises(rl.EnvCheckError, match=f"{name} is never used: did you mean {meant}"):
        rl.check_env(type("Port", (Arm,), {name: value})())


def test_a_term_that_trainers_would_take_for_the_reward_is_named():
    class Raw(Arm):
        batched = True

        def reward_terms(self, data, action):
            return {"raw_reward": 5.0, "penalty": -4.0}

    with pytest.warns(UserWarning, match="'raw_reward'.*rename it"):
        rl.check_env(Raw())


@pytest.mark.parametrize("backend", [None, "native"])
def test_a_push_that_a_reset_hook_goes_on_to_simulate_is_no_fault(backend):
    class Pushed(Arm):
        batched = True

        def new_episode(self, rng):
            self.data.xfrc_applied[1, 0] = 50.0

        def initial_state(self, rng):
            mujoco.mj_step(self.model, self.data, 3)
            return self.data.qpos, self.data.qvel

    (env := rl.EnvBatcher(Pushed, n=2, backend=backend) if backend else Pushed()).reset()
    one = env.get_env(0) if backend else env
    assert one.data.qvel.any() and not one.data.xfrc_applied.any()


def test_stepping_is_told_from_set_state_whatever_the_last_episodes_length():
    class Filtered(rl.MujocoEnv):
        FILE = XML.format("Euler").replace("<motor", '<general dyntype="filter"')
        frame_skip, settles = 1, True

        def initial_state(self, rng):
            self.set_state(self.init_qpos, self.init_qvel)
            self.data.act[:] = 0.5
            if self.settles:
                mujoco.mj_step(self.model, self.data, 2)
            return self.data.qpos, self.data.qvel

    env = Filtered()
    for _ in range(2):
        env.reset()
        env.step(env.action_space.high), env.step(env.action_space.high)
    env.settles = False
    with pytest.raises(ValueError, match=r"data\.act"):
        env.reset()


@pytest.mark.parametrize("backend", ["native", "serial"])
@pytest.mark.parametrize("own", [(), ("horizon",)])
@pytest.mark.parametrize(("given", "expected"), [(3, 6), (4, 4)])
def test_a_limit_that_a_growing_horizon_passes_stays(given, expected, own, backend):
    class Longer(Arm):
        batched, per_member = True, (*Arm.per_member, *own)

        def __init__(self):
            super().__init__()
            self.horizon = 3

        def training_progress(self, env_steps):
            self.horizon = env_steps

    batch = rl.EnvBatcher(Longer, n=2, max_path_length=given, backend=backend)
    for steps in (4, 5, 6):
        batch.report_progress(steps)
    assert batch.horizon == expected


def test_check_env_finds_a_misspelt_hook_in_a_mixin():
    mixin = type("Rewards", (), {"reward_term": lambda self, data, action: {}})
    with pytest.raises(rl.EnvCheckError, match="did you mean reward_terms"):
        rl.check_env(type("Mixed", (mixin, Arm), {})())
