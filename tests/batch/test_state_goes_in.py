"""`set_env`, `copy_members`, and names that reach their layer, on every backend."""

import copy
import functools

import mujoco
import numpy as np
import pytest
from hooked import Historian, Lagging, Planets, RoughAnt
from subjects import GlobalNoise, GoalCheetah, Point
from support import ROOT, assert_identical, pickled, play, random_action, run_script, started

import rlframe as rl
from rlframe.core import trees

pytestmark = pytest.mark.filterwarnings("error")
BACKENDS = ["native", "serial", "process"]
HOOKED = [RoughAnt, Historian, Planets, Lagging, rl.v5.AntEnv]
CASES = [(task, backend) for task in HOOKED for backend in BACKENDS[:2]] + [(RoughAnt, "process")]


def batch_of(task, backend, n=4, **options):
    return rl.EnvBatcher(task, n=n, seed=1, backend=backend, workers=2, **options)


def steps_of_row(batch, row, actions):
    return [trees.take(batch.step(np.array([action] * batch.n))[:3], row) for action in actions]


@pytest.mark.parametrize(("task", "backend"), CASES)
def test_members_go_on_as_the_env_would_and_the_others_as_before(task, backend):
    env = started(task(seed=5, action_noise=0.1), 7)
    with started(batch_of(task, backend, env_kwargs={"action_noise": 0.1})) as batch:
        twin, before = pickled(batch), pickled(env)
        twin.set_backend("serial")
        batch.set_env(env, [1, -1])
        assert_identical(*([getattr(each, name) for name in task.per_member] for each in (env, before)))
        assert_identical(batch.get_env(1).data.cfrc_ext, env.data.cfrc_ext)
        with pickled(batch) as loaded:
            for _ in range(3):
                action = copy.deepcopy(env.action_space).sample().astype(float)
                alone, actions = env.step(action), np.array([action] * 4)
                result, untouched = batch.step(actions), twin.step(actions)
                assert_identical(loaded.step(actions), result)
                for row in (1, 3):
                    assert_identical(trees.take(result[:2], row), alone[:2])
                assert_identical(trees.take(result[:2], [0, 2]), trees.take(untouched[:2], [0, 2]))
        assert_identical(batch.reset()[[1, 3]], np.array([env.reset()] * 2))


@pytest.mark.parametrize(("task", "backend"), [*CASES, (GlobalNoise, "serial"), (GlobalNoise, "process")])
def test_copied_members_go_on_as_their_sources_would(task, backend):
    sources = [3, 0, 0, 1]
    with started(batch_of(task, backend, auto_reset=True, max_path_length=5), 2) as batch:
        batch.restart([True, False, False, False])
        batch.truncate([False, True, False, False], after_next_step=True)
        twin = pickled(batch)
        twin.set_backend("serial")
        batch.copy_members(sources)
        for _ in range(7):
            actions = random_action(twin)
            assert_identical(batch.step(actions[sources]), trees.take(tuple(twin.step(actions)), sources))


class DrawsGlobally(rl.HopperEnv):
    batched, per_member, goal = True, ("goal",), 0.0

    def new_episode(self, rng):
        self.goal = np.random.normal()


@pytest.mark.parametrize("backend", BACKENDS)
def test_set_env_undoes_all_since_get_env(backend):
    with started(batch_of(DrawsGlobally, backend, auto_reset=True, max_path_length=4), 2) as batch:
        env, actions = batch.get_env(2), np.ones((7, 3))
        expected = steps_of_row(batch, 2, actions), batch.get_attr("goal", 2)
        batch.set_env(pickled(env), [0, 2])
        assert_identical((steps_of_row(batch, 0, actions), batch.get_attr("goal", 0)), expected)
        assert batch.get_attr("goal", [2]) == expected[1] != batch.get_attr("goal", 1)


@pytest.mark.parametrize("backend", BACKENDS[:2])
def test_a_new_batch_takes_an_env_of_make_with_its_age_and_finished_members_run_again(backend):
    env = started(rl.make("HalfCheetah-v5", max_path_length=6), 4)
    batch = rl.make("HalfCheetah-v5", 3, max_path_length=6, backend=backend)
    for members in ([0, 2], None):
        batch.set_env(env, members)
        assert batch.dones.tolist() == [False, members is not None, False]
        ends = [batch.step(np.zeros((3, 6))).info["TimeLimit.truncated"][0] for _ in range(2)]
        assert (ends, batch.dones.all()) == ([False, True], True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_another_class_or_model_or_a_bad_index_is_refused_and_nothing_changes(backend):
    heavier = (ROOT / "assets/hopper.xml").read_text().replace("<worldbody>", '<worldbody><site name="new"/>')
    with started(batch_of(rl.HopperEnv, backend)) as batch, pickled(batch) as twin:
        for attempt, error, message in [
            (lambda: batch.set_env(rl.AntEnv()), ValueError, "AntEnv, and the members are HopperEnv"),
            (lambda: batch.set_env(rl.v5.HopperEnv()), ValueError, "another class"),
            (lambda: batch.set_env(rl.normalize(rl.HopperEnv())), ValueError, "NormalizedEnv around HopperEnv"),
            (lambda: batch.set_env(rl.HopperEnv(file_path=heavier)), ValueError, "its model"),
            (lambda: batch.set_env(twin), TypeError, "one env"),
            (lambda: batch.set_env(rl.HopperEnv(), [0, 4]), IndexError, "members"),
            (lambda: batch.copy_members([0, 1, 2]), ValueError, "sources"),
            (lambda: batch.copy_members([0, 1, 2, 0.5]), ValueError, "sources"),
            (lambda: batch.set_attr("data.qpos", [np.ones(6)] * 3 + [np.ones(5)]), ValueError, "shape"),
            (lambda: batch.set_attr("model.opt.gravity", [0, 0, -5], [0, 1, 2]), ValueError, "for each member"),
            (lambda: batch.set_attr("data", [rl.AntEnv().data] * 4), ValueError, "own model"),
        ]:
            with pytest.raises(error, match=message):
                attempt()
        assert_identical(play(batch, 3), play(twin, 3))


def test_what_native_members_share_comes_along_if_all_take_it_and_is_refused_otherwise():
    env = started(rl.HopperEnv(alive_coeff=3))
    batch = started(batch_of(rl.HopperEnv, "native"))
    with pytest.raises(ValueError, match=r"alive_coeff.*per_member"):
        batch.set_env(env, 0)
    batch.set_attr("alive_coeff", 3)
    env.model.opt.gravity[2] = -3
    with pytest.raises(ValueError, match=r"opt\.gravity.*per_member_model"):
        batch.set_env(env, 0)
    batch.set_env(env)
    env.model.opt.gravity[2] = 0
    assert batch.get_attr("model.opt.gravity", 1)[0][2] == -3
    env.model.opt.gravity[2] = -3
    assert_identical(steps_of_row(batch, 3, np.ones((3, 3))), [env.step(np.ones(3))[:3] for _ in range(3)])


class Shaped(rl.HopperEnv):
    batched = True

    def __init__(self, network):
        super().__init__()
        self.network = network

    def reward_terms(self, data, action):
        return {"shaped": self.network.weight}


@pytest.mark.parametrize("backend", BACKENDS[:2])
@pytest.mark.parametrize("n", [1, 3])
def test_a_network_that_the_members_share_stays_the_callers(backend, n):
    network = rl.Serializable()
    network.weight = 1.0
    batch = started(batch_of(Shaped, backend, n, env_args=(network,)))
    batch.set_env(batch.get_env(0), 0)
    batch.copy_members([0] * n)
    network.weight = 2.0
    assert batch.step(np.zeros((n, 3))).reward.tolist() == [2] * n


@pytest.mark.parametrize("task", [Planets, rl.v5.HopperEnv])
def test_dotted_names_and_whole_data_act_alike_on_every_backend(task):
    data, seen = started(task(seed=3), 9).data, []
    for backend in BACKENDS:
        with started(batch_of(task, backend), 2) as batch:
            batch.set_attr("data", [data] * 4)
            assert_identical(batch.get_attr("data.qpos"), [data.qpos] * 4)
            batch.set_attr("data.qvel", [np.full(len(data.qvel), speed) for speed in (0.2, 0.1)], [2, 0])
            assert [qvel[0] for qvel in batch.get_attr("data.qvel", [2, 1, 0])] == [0.2, data.qvel[0], 0.1]
            gravity = [[0, 0, -1 - (task is Planets) * index] for index in range(4)]
            batch.set_attr("model.opt.gravity", gravity)
            assert np.array_equal(batch.get_attr("model.opt.gravity"), gravity)
            seen.append([batch.call("data.xpos.copy"), batch.get_attr("data.time"), play(batch, 4)])
    assert_identical(seen[0], seen[1])
    assert_identical(seen[0], seen[2])


def test_a_field_that_native_members_cannot_differ_in_is_refused_with_the_cure():
    batch = started(batch_of(rl.HopperEnv, "native", 2))
    twin = pickled(batch)
    for members, values in ((None, [[0, 0, -1], [0, 0, -2]]), (1, [[0, 0, -1]])):
        with pytest.raises(ValueError, match=r"opt\.gravity. List it in per_member_model"):
            batch.set_attr("model.opt.gravity", values, members)
    assert_identical(batch.get_attr("model.opt.gravity"), twin.get_attr("model.opt.gravity"))
    assert_identical(play(batch, 3), play(twin, 3))


def test_call_copies_no_model_for_each_member():
    class Counting(rl.HopperEnv):
        batched, level = True, 0

        def level_up(self):
            self.level += 1
            return id(self.model)

    batch = started(batch_of(Counting, "native", 6))
    assert len(set(batch.call("level_up"))) == 1
    assert batch.get_attr("level") == [1] * 6


class Reaching(GoalCheetah):
    batched, per_member = True, ("goal", "target")
    target = np.zeros(2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_keyword_of_another_shape_is_refused(backend):
    with batch_of(Reaching, backend) as batch:
        for target in ([[1, 2, 3]] * 4, 1, [[1, 2]] * 3 + [[1]], ["ab"] * 4):
            with pytest.raises(ValueError, match=r"target is per_member.*shape \(2,\)"):
                batch.reset(target=target)
            with pytest.raises(ValueError, match=r"target is per_member.*shape \(2,\)"):
                batch.set_attr("target", target)
        batch.reset(target=[[1, 2]] * 4)
        assert np.array_equal(batch.get_attr("target"), [[1, 2]] * 4)


def test_too_many_members_are_refused_at_once(monkeypatch):
    with pytest.raises(ValueError, match="n must be at most 1,000,000"):
        rl.EnvBatcher(Point, n=10**7)
    monkeypatch.setattr("rlframe.batch.factory.usable_memory", lambda: 10**9)
    with pytest.raises(ValueError, match=r"n is too large: 500,000 members.*1\.0 GB"):
        rl.EnvBatcher(rl.AntEnv, n=500_000)


def test_equal_specs_are_compiled_once_and_different_ones_are_told_apart(monkeypatch):
    class Built(rl.MujocoEnv):
        batched = True

        def __init__(self, varies):
            spec = mujoco.MjSpec.from_file(str(ROOT / "assets/hopper.xml"))
            spec.body("torso").pos[2] += 1e-9 * varies * np.random.rand()
            super().__init__(spec)

    compiled, compile_ = [], mujoco.MjSpec.compile
    monkeypatch.setattr(mujoco.MjSpec, "compile", lambda spec: compiled.append(spec) or compile_(spec))
    assert rl.EnvBatcher(Built, (False,), n=5).backend == "native"
    assert len(compiled) == 1
    heights = rl.EnvBatcher(Built, (True,), n=5, backend="serial").get_attr("model.body_pos")
    assert len({positions[1, 2] for positions in heights}) == 5


@pytest.mark.parametrize("leftover", ["garbage", "exception"])
def test_a_child_runs_and_exits_whatever_keeps_a_batchs_threads_alive(leftover):
    source = """
        import gc, os, sys, numpy as np, rlframe
        class Stopped(rlframe.HopperEnv):
            batched, stops = True, False
            def is_done(self, data):
                if Stopped.stops:
                    raise KeyboardInterrupt
                return data.qpos[..., 0] > 9
        batch = rlframe.EnvBatcher(Stopped, n=8, workers=2)
        batch.reset(), batch.step(np.ones((8, 3)))
        gc.disable()
        if sys.argv[1] == "exception":
            Stopped.stops = True
            try:
                batch.step(np.ones((8, 3)))
            except KeyboardInterrupt as error:
                kept = error
            batch.close()
        del batch
        gc.set_threshold(1), os.register_at_fork(before=gc.enable)
        if not os.fork():
            kept = None
            gc.collect()
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_script(source, leftover, timeout=30) == "7"


def test_a_members_mujoco_warning_is_printed_once():
    source = """
        import mujoco, numpy as np, rlframe
        balls = "".join(f'<body pos="{x} 0 0.05"><freejoint/><geom size="0.1"/></body>' for x in range(40))
        model = f'<mujoco><size memory="40K"/><worldbody><geom type="plane" size="9 9 1"/>{balls}</worldbody></mujoco>'
        batch = rlframe.EnvBatcher(type("Full", (rlframe.MujocoEnv,), {"batched": True}), (model,), workers=1)
        warnings = []
        mujoco.set_mju_user_warning(warnings.append)
        batch.reset()
        for _ in range(6):
            batch.step(np.zeros((1, 0)))
        print(len(warnings), len({text.partition("Time")[0] for text in warnings}))
    """
    printed, kinds = run_script(source).splitlines()[-1].split()
    assert printed == kinds != "0"


def test_a_call_of_mujocos_is_named_in_the_warning():
    class Looking(rl.HopperEnv):
        batched = True

        def reward_terms(self, data, action):
            down, hit = np.array([0, 0, -1.0]), np.zeros(1, np.int32)
            return {"height": mujoco.mj_ray(self.model, data, np.ones(3), down, None, 1, -1, hit)}

    with pytest.warns(UserWarning, match=r"calls mujoco\.mj_ray") as warned:
        assert rl.EnvBatcher(Looking, n=2).backend == "serial"
    assert "axis" not in str(warned[0].message)


def test_some_members_of_a_new_batch_with_auto_reset_cannot_start_alone():
    with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
        batch_of(rl.HopperEnv, "native", auto_reset=True).set_env(rl.HopperEnv(), 0)


def test_a_middle_members_edit_of_a_large_field_is_noticed():
    model = """<mujoco><asset><hfield name="h" nrow="200" ncol="200" size="1 1 1 1"/></asset></mujoco>"""
    batch = batch_of(type("Hills", (rl.MujocoEnv,), {"batched": True}), "native", 3, env_args=(model,))
    with pytest.raises(ValueError, match="hfield_data"):
        batch.set_attr("model.hfield_data", [np.full(40_000, height) for height in (0.1, 0.4, 0.1)])
    assert not np.any(batch.get_attr("model.hfield_data"))


class Slipping(rl.HopperEnv):
    """Does `slip` in its eleventh step alone, which no audit covers."""

    batched = True

    def __init__(self, slip):
        super().__init__()
        self.slip, self.notes = slip, {}

    def after_reward(self, data, action):
        if np.any(abs(data.time - 11 * self.dt) < 1e-6):
            self.slip(self)

    def is_done(self, data):
        return False


def test_a_single_late_global_draw_is_refused(monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)  # The test runner has threads of its own.
    batch = started(batch_of(Slipping, "native", env_args=(lambda env: np.random.rand(),)), 10)
    with pytest.raises(ValueError, match=r"draws from np\.random"):
        batch.step(np.zeros((4, 3)))


@pytest.mark.parametrize("way_out", [copy.deepcopy, lambda b: b.get_env(0), lambda b: b.set_backend("serial")])
def test_members_do_not_leave_a_batch_whose_hooks_have_changed_what_they_share(way_out):
    batch = started(batch_of(Slipping, "native", env_args=(lambda env: env.notes.update(seen=1),)), 11)
    with pytest.raises(ValueError, match="hooks change notes"):
        way_out(batch)


@pytest.mark.parametrize("backend", BACKENDS[:2])
@pytest.mark.parametrize("move", [lambda b: b.call("reset"), lambda b: b.set_attr("data.qvel", 0.0)])
def test_a_sampler_stores_no_step_across_a_move_of_its_members(backend, move):
    batch = batch_of(rl.HalfCheetahEnv, backend, 1)
    sampler = rl.Sampler(batch, lambda seen: seen[:, :6], rl.SimpleReplayBuffer(batch.spec, 9))
    sampler.sample(2)
    batch.call("get_body_com", "torso")
    sampler.sample(1)
    move(batch)
    sampler.sample(1)
    assert batch.get_attr("data.time") == [batch.get_attr("dt")[0]]
    stored = sampler.pool.as_arrays()
    assert_identical(stored["observations"][2], stored["next_observations"][1])


class Nested(Shaped):
    batched = True

    def __init__(self, network):
        super().__init__(None)
        self.networks = {"reward": network}

    def reward_terms(self, data, action):
        return {"shaped": self.networks["reward"].weight}


@pytest.mark.parametrize("backend", BACKENDS[:2])
@pytest.mark.parametrize("task", [Shaped, Nested])
def test_a_return_to_an_old_state_keeps_the_network_as_it_has_been_trained_since(task, backend):
    network = rl.Serializable()
    network.weight = 1.0
    batch = started(batch_of(task, backend, 3, env_args=(network,)), 1)
    frontier, network.weight = batch.get_env(1), 2.0
    with pytest.warns(RuntimeWarning, match="Serializable that they share"):
        batch.set_env(frontier, 0)
    batch.copy_members([0, 0, 2])
    network.weight = 3.0
    assert batch.step(np.zeros((3, 3))).reward.tolist() == [3] * 3
    if task is Shaped:
        with pytest.raises(ValueError, match="share network"):
            batch.set_attr("network.weight", [1, 2, 3])


class Armed(rl.HopperEnv):
    batched, per_member_model = True, ("dof_armature",)


def test_constants_follow_an_unlisted_field_alike_on_each_backend_and_after_a_load():
    batches = [started(batch_of(Armed, backend, 2)) for backend in BACKENDS[:2]]
    for batch in batches:
        batch.set_attr("model.body_mass", [3 * Armed().model.body_mass] * 2)
    first, *others = (play(batch, 6) for batch in [*batches, pickled(batches[1])])
    assert_identical(others, [first, first])


class Weighted(rl.HopperEnv):
    batched = True

    def __init__(self):
        super().__init__()
        self.weights, self.masses, self.gain = np.ones(2), self.model.body_mass, 1.0
        self.first = self.weights[:1]

    @functools.cached_property
    def bonus(self):
        return self.gain

    def bump(self):
        self.weights += 1
        self.masses[1] = 7

    def reward_terms(self, data, action):
        return {"term": self.first[0] + self.masses[1] + self.bonus}


@pytest.mark.parametrize("backend", BACKENDS[:2])
def test_views_and_caches_go_along(backend):
    env, batch = started(Weighted(), 0), batch_of(Weighted, backend, 3)
    env.bonus = 10.0
    batch.set_env(env)
    batch.call("bump")
    assert batch.step(np.zeros((3, 3))).reward.tolist() == [19] * 3
    assert batch.get_env(2).model.body_mass[1] == 7


@pytest.mark.parametrize("move", [lambda b: b.set_env(b.get_env(0)), lambda b: b.copy_members([1, 0])])
def test_an_interrupt_while_state_goes_in_leaves_a_batch_that_needs_a_reset(move, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    batch = started(batch_of(RoughAnt, "native", 2))
    monkeypatch.setattr("rlframe.physics.batched.Simulations.update_constants", interrupt)
    with pytest.raises(KeyboardInterrupt):
        move(batch)
    with pytest.raises(rl.SaveError, match="KeyboardInterrupt"):
        pickled(batch)


def test_another_task_of_the_same_class_is_refused():
    with pytest.raises(ValueError, match="env_id is not 'FrozenLake-v1'"):
        rl.make("gym:FrozenLake-v1", 2).set_env(rl.make("gym:FrozenLake8x8-v1"))


class Doubled(rl.HopperEnv):
    batched, per_member, goal = True, ("goal",), np.zeros(2)

    def reward_terms(self, data, action):
        return {"goal": np.max(2 * self.goal, axis=-1)}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_list_for_an_array_becomes_an_array(backend):
    with batch_of(Doubled, backend, 2) as batch:
        batch.reset(goal=[[1.0, 2.0], [3.0, 4.0]])
        assert batch.step(np.zeros((2, 3))).reward.tolist() == [4, 8]
        batch.set_attr("goal", [(5.0, 0.0)], [1])
        assert batch.step(np.zeros((2, 3))).reward.tolist() == [4, 10]


class Aimed(rl.Wrapper):
    per_member = ("goal",)

    def __init__(self, env):
        super().__init__(env)
        self.goal = np.zeros((*self.leading_shape, 2))


def test_a_wrappers_rows_follow_a_restart_and_are_reached_only_whole():
    batch = Aimed(batch_of(rl.HopperEnv, "native", 2))
    batch.reset()
    batch.restart([False, True], goal=np.ones((2, 2)))
    assert batch.goal.tolist() == [[0, 0], [1, 1]]
    for reach in (batch.call, batch.get_attr):
        with pytest.raises(ValueError, match="'goal' as a whole"):
            reach("goal.sum")


@pytest.mark.parametrize("backend", BACKENDS[1:])
@pytest.mark.parametrize(("name", "values"), [("z", [3, 2, 7]), ("goal", [[1, 1], [1, 1], [1, 1, 1]])])
def test_a_value_that_a_members_wrapper_refuses_changes_no_member(name, values, backend):
    with batch_of(lambda: Aimed(rl.SkillEnv(Point(), 4)), backend, 3) as batch:
        batch.reset()
        with pytest.raises(ValueError, match=r"skill|shape"):
            batch.set_attr(name, values)
        assert not np.any(batch.get_attr(name))


def test_the_horizon_follows_the_members_limits():
    batch = batch_of(lambda: rl.TimeLimit(rl.SwimmerEnv(), 5), "serial", 2)
    batch.set_attr("max_path_length", 7, [0])
    assert batch.horizon == 7
    batch.set_env(rl.TimeLimit(rl.SwimmerEnv(), 3))
    assert batch.horizon == 3


def test_calling_reset_starts_the_episodes_age_anew():
    batch = started(rl.make("Swimmer-v5", 2, max_path_length=3), 2)
    batch.call_members([0], "reset")
    assert batch.step(np.zeros((2, 2))).done.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "cure"), [("max_path_length", "batch.max_path_length"), ("_ctrl_cost_weight", "a ctrl_cost_weight")]
)
def test_a_name_that_was_meant_for_another_is_not_set_in_silence(name, cure):
    for assign in (rl.make("Swimmer-v5", 2).set_attr, rl.v5.SwimmerEnv().set_wrapper_attr):
        with pytest.warns(UserWarning, match=f"only makes a new attribute.*{cure}"):
            assign(name, 3)


def test_mujocos_enums_go_in_and_its_named_elements_come_out():
    batch = started(rl.make("Hopper-v5", 2))
    batch.set_attr("model.opt.integrator", mujoco.mjtIntegrator.mjINT_IMPLICIT)
    assert batch.get_attr("model.opt.integrator") == [int(mujoco.mjtIntegrator.mjINT_IMPLICIT)] * 2
    assert_identical([body.xpos for body in batch.call("data.body", 1)], [x[1] for x in batch.get_attr("data.xpos")])


class OnTerrain(rl.HopperEnv):
    batched = True

    def __init__(self, terrain_seed=0):
        self.terrain = rl.Terrain(["flat", "rough"], 1, terrain_seed, resolution=0.3)
        super().__init__()


@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_object_that_equals_the_members_own_goes_in_and_another_does_not(is_resumed):
    batch = pickled(batch_of(OnTerrain, "native")) if is_resumed else batch_of(OnTerrain, "native")
    for env in (batch.get_env(1), OnTerrain(), pickled(OnTerrain())):
        env.reset()
        batch.set_env(env, [0])
        assert_identical(batch.get_attr("data.qpos")[0], env.data.qpos)
    with pytest.raises(ValueError, match="terrain"):
        batch.set_env(OnTerrain(terrain_seed=1), [0])


@pytest.mark.parametrize("horizon", [0, 13.3])
def test_a_bad_horizon_changes_no_member(horizon):
    batch = batch_of(rl.HopperEnv, "serial")
    before = batch.get_attr("horizon")
    with pytest.raises((TypeError, ValueError), match="horizon"):
        batch.set_attr("horizon", horizon)
    assert batch.get_attr("horizon") == before
