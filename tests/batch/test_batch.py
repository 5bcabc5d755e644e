import contextlib
import copy
import functools
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
from cases import ROBOTS, full_stack
from subjects import Counter, GlobalNoise, GoalAnt, GoalCheetah, NoisyPolicy, Point, Troublesome
from support import (
    assert_identical,
    global_state,
    is_running,
    pickled,
    play,
    python,
    random_action,
    require_rendering,
    run_script,
    start,
    started,
    wait_until,
    write_script,
)

import rlframe as rl
from rlframe.core import machine

BACKENDS = ["native", "serial", "process"]


def run(make, **options):
    with rl.EnvBatcher(make, **{"n": 5, "seed": 1} | options) as batch:
        assert batch.backend == options["backend"]
        return [batch.reset(), play(batch, 40, reset_every=25)]


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize("auto_reset", [False, True])
def test_native_equals_serial_on_any_number_of_threads(robot, auto_reset):
    options = {"auto_reset": auto_reset, "max_path_length": 20, "env_kwargs": {"action_noise": 0.1}}
    expected = run(robot, backend="serial", **options)
    for workers in (1, 3):
        assert_identical(run(robot, backend="native", workers=workers, **options), expected)


@pytest.mark.parametrize(
    "make", [GlobalNoise, GoalAnt, lambda: rl.normalize(rl.TimeLimit(Point(), 3), normalize_obs=True)]
)
@pytest.mark.parametrize("auto_reset", [False, True])
def test_processes_equal_serial(make, auto_reset):
    assert_identical(*(run(make, backend=name, workers=2, auto_reset=auto_reset) for name in ("process", "serial")))


class Reader(rl.AntEnv):
    """Reads fields of every stage in several ways, one of them only late, and draws its start from np.random."""

    batched = True

    def __init__(self):
        super().__init__()
        self.model.body_mass[1] = 1.0

    def initial_state(self, rng):
        return self.init_qpos + 0.01 * np.random.randn(15), self.init_qvel

    def observe(self, data):
        return np.concatenate([self.get_body_comvel("aux_1"), data.geom("torso_geom").xpos, self.data.qpos], axis=-1)

    def reward_terms(self, data, action):
        late = np.where(data.time > 0.1, data.cacc[..., 1, 0], 0) if np.any(data.time > 0.1) else 0.0
        return {"late": late, "angular": data.subtree_angmom[..., 0, 2]}


def test_native_computes_whatever_the_hooks_read():
    assert_identical(*(run(Reader, backend=name, auto_reset=True) for name in ("native", "serial")))


def test_finished_members_stay_done_and_cost_nothing():
    batch = rl.EnvBatcher(Counter, n=2)
    batch.reset(length=[1, 3])
    first, second = batch.step(np.zeros((2, 1))), batch.step([[np.nan], [0]])
    assert (first.observation.tolist(), list(first.reward), list(first.done)) == ([[1, 1], [1, 1]], [1, 1], [1, 0])
    assert (second.observation.tolist(), list(second.reward), list(second.done)) == ([[0, 0], [1, 2]], [0, 2], [1, 0])
    assert batch.get_attr("t") == [1, 2]
    batch.truncate(np.array([False, True]))
    assert batch.dones.all()
    assert not batch.step(np.zeros((2, 1))).observation.any()


def test_auto_reset_keeps_the_last_observation_and_passes_no_arguments():
    batch = rl.EnvBatcher(Counter, n=3, auto_reset=True, max_path_length=2)
    batch.reset(length=[1, 2, 9])
    batch.step(np.zeros((3, 1)))
    observations, _, dones, info = batch.step(np.zeros((3, 1)))
    assert (observations.tolist(), list(dones)) == ([[3, 0], [2, 0], [2, 0]], [True] * 3)
    assert info["final_observation"].tolist() == [[2, 1], [1, 2], [1, 2]]
    assert list(info["TimeLimit.truncated"]) == [False, False, True]


@pytest.mark.parametrize("auto_reset", [False, True])
@pytest.mark.parametrize("backend", ["serial", "process"])
def test_restart_resets_the_masked_members_alone(backend, auto_reset):
    with rl.EnvBatcher(Counter, n=4, auto_reset=auto_reset, max_path_length=3, backend=backend, workers=2) as batch:
        batch.reset(length=[9, 1, 9, 9])
        batch.step(np.zeros((4, 1)))
        batch.truncate(np.array([False, False, True, False]), after_next_step=True)
        first = batch.restart(np.array([False, True, True, False]), length=[1, 2, 9, 1])
        assert first.tolist() == [[0, 0], [2 + auto_reset, 0], [2, 0], [0, 0]]
        assert not batch.restart(np.zeros(4, bool)).any()
        assert [batch.step(np.zeros((4, 1))).done.tolist() for _ in range(2)] == [[0, 0, 0, 0], [1, 1, 0, 1]]


def test_a_seed_fixes_what_rng_spawns():
    def spawned(first_seed, seed):
        env = rl.HopperEnv(seed=first_seed)
        env.rng.spawn(first_seed)
        env.seed(seed)
        return env.rng.spawn(1)[0].random()

    assert spawned(0, 1) == spawned(5, 1) == rl.HopperEnv(seed=1).rng.spawn(1)[0].random() != spawned(0, 2)


@pytest.mark.parametrize("backend", ["native", "serial"])
def test_members_have_their_own_streams_even_with_a_seed_argument(backend):
    first, second = (rl.EnvBatcher(rl.HopperEnv, (), {"seed": 3}, 4, backend=backend).reset() for _ in range(2))
    assert len(np.unique(first, axis=0)) == 4
    assert_identical(first, second)


def test_the_seed_fixes_constructors_and_the_callers_stream_is_untouched():
    np.random.randn()  # Leaves a cached Gaussian.
    before = global_state()
    batches = [started(rl.EnvBatcher(GlobalNoise, n=3, seed=seed)) for seed in (1, 1, 2)]
    assert global_state() == before
    one, same, other = (batch.get_attr("offset") for batch in batches)
    assert one == same
    assert len({*one, *other}) == 6


def test_an_env_among_the_arguments_is_not_shared():
    assert len(np.unique(rl.EnvBatcher(rl.normalize, (Point(),), n=3).reset(), axis=0)) == 3
    env = Point()
    with pytest.raises(ValueError, match="new env each time"):
        rl.EnvBatcher(lambda: env, n=2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_get_env_is_an_exact_standalone_copy(backend):
    with rl.EnvBatcher(GoalCheetah, (), {"action_noise": 0.2}, 3, backend=backend, workers=2) as batch:
        single = started(batch).get_env(2)
        for _ in range(5):
            actions = random_action(batch)
            assert_identical(single.step(actions[2])[:2], tuple(part[2] for part in batch.step(actions)[:2]))
        assert_identical(single.reset(), batch.reset()[2])


@pytest.mark.parametrize("backend", BACKENDS)
def test_members_can_be_reached(backend):
    with rl.EnvBatcher(GoalCheetah, n=3, backend=backend, workers=2) as batch:
        assert len(set(batch.get_attr("goal"))) == 3
        assert batch.call("set_goal", 4) == [8, 8, 8]
        batch.set_attr("goal", [1, 2.5, 3])
        batch.set_attr("frame_skip", [2, 2, 2])
        assert (batch.get_attr("goal"), batch.get_attr("dt")) == ([1, 2.5, 3], [0.02] * 3)
        batch.reset(goal=[100, 200, 300], init_state=np.zeros((3, 18)))
        assert batch.step(np.zeros((3, 6))).reward == pytest.approx([-100, -200, -300], abs=0.1)
        with pytest.raises(ValueError, match="one value for each of the 3"):
            batch.set_attr("goal", [1, 2])
        with pytest.raises(AttributeError, match="set_attr"):
            rl.normalize(batch).goal = 1


class RandomMass(rl.HopperEnv):
    batched = True

    def __init__(self):
        super().__init__()
        self.model.body_mass[1] = np.random.uniform(3, 4)


def test_native_refuses_to_set_members_apart():
    batch = started(rl.EnvBatcher(rl.HopperEnv, n=2))
    twin = copy.deepcopy(batch)
    with pytest.raises(ValueError, match=r"alive_coeff.*per_member"):
        batch.set_attr("alive_coeff", [1, 2])
    assert len(batch.call("get_body_com", "torso")) == 2
    assert_identical(play(batch, 20), play(twin, 20))
    with pytest.raises(ValueError, match="differ in the model"):
        rl.EnvBatcher(RandomMass, n=2, backend="native")
    with pytest.warns(UserWarning, match="per_member_model"):
        assert rl.EnvBatcher(RandomMass, n=2).backend == "serial"


@pytest.mark.parametrize("backend", ["native", "serial"])
def test_a_diverging_member_is_flagged_alone(backend):
    batch, states = rl.EnvBatcher(rl.HalfCheetahEnv, n=3, backend=backend), np.zeros((3, 18))
    states[1, 9:], states[2, 9:] = 1e5, 1e30
    for _ in range(2):
        batch.reset(init_state=states)
        observations, rewards, dones, info = batch.step(np.ones((3, 6)))
        assert list(dones) == list(info["diverged"]) == list(rewards == 0) == [False, True, True]
        assert np.isfinite(observations).all()


@pytest.mark.parametrize("actions", [np.zeros((2, 3)), np.zeros(3), [[0, 0, 0], [0, np.nan, 0], [0, 0, 0]]])
@pytest.mark.parametrize("backend", ["native", "serial"])
def test_bad_actions_move_no_member(backend, actions):
    batch = started(rl.EnvBatcher(rl.HopperEnv, n=3, backend=backend, auto_reset=True))
    twin = copy.deepcopy(batch)
    with pytest.raises(ValueError, match="actions must"):
        rl.normalize(batch).step(actions) if np.shape(actions) == (3, 3) else batch.step(actions)
    assert_identical(play(batch, 3), play(twin, 3))


def test_a_checkpoint_moves_between_backends_and_worker_counts():
    batch = started(rl.EnvBatcher(GoalCheetah, (), {"action_noise": 0.1}, 5, auto_reset=True, max_path_length=7))
    moving = batch
    for backend, workers in [("process", 2), ("process", 3), ("serial", None), ("native", 1), ("auto", None)]:
        moving = pickled(moving)
        moving.set_backend(backend, workers)
        assert moving.backend == backend.replace("auto", "native")
        assert_identical(play(moving, 10), play(batch, 10))


def test_auto_takes_processes_only_where_they_pay_off_and_share_nothing():
    network = NoisyPolicy(Point())

    def backend(make, **options):
        with rl.EnvBatcher(make, **options) as batch:
            return batch.backend

    assert backend(rl.AntEnv, n=24) == "native"
    assert backend(GoalAnt, n=24, workers=2) == "process"
    assert backend(GoalAnt, n=24, workers=1) == backend(GoalAnt, n=2) == backend(Point, n=24) == "serial"
    assert backend(lambda: rl.RewardWrapper(GoalAnt(), network.get_action), n=24, workers=2) == "serial"


def test_affinity_and_container_limits_are_respected(tmp_path):
    assert (
        python(
            "-c",
            "import os, rlframe; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
            "print(rlframe.core.machine.usable_cores())",
        ).stdout
        == "1\n"
    )
    write_script("0::/job/step\n", "membership")
    write_script("50000 100000\n", "groups/job/cpu.max")
    write_script("1000\n", "groups/job/step/memory.max")
    places = tmp_path / "groups", tmp_path / "membership"
    assert (machine.usable_cores(*places), machine.usable_memory(*places)) == (1, 1000)


@pytest.mark.parametrize("kind", ["agent", "function"])
def test_rollout_gives_the_same_paths_on_every_backend(kind):
    agent = NoisyPolicy(rl.HopperEnv())
    policy = agent if kind == "agent" else lambda obs: np.tanh(obs @ agent.weights) + np.random.randn(3)
    results = []
    for backend in BACKENDS:
        with rl.EnvBatcher(rl.HopperEnv, n=5, seed=0, auto_reset=True, backend=backend, workers=2) as batch:
            results.append([batch.rollout(policy, 30), batch.rollout(policy, 3), batch.reset()])
    assert_identical(results[1], results[0])
    assert_identical(results[2], results[0])
    assert len({path["actions"][0, 0] for path in results[0][0]}) == 5
    assert all(list(path["truncated"]) == [False, False, True] for path in results[0][1])


def test_a_members_path_is_that_of_the_env_alone():
    batch = rl.EnvBatcher(rl.HopperEnv, n=3)
    alone = rl.rollout(batch.get_env(1), lambda obs: 50 * obs[..., :3], 200)
    assert_identical(batch.rollout(lambda obs: 50 * obs[..., :3], 200)[1], alone)
    assert not alone["truncated"].any()


def test_rollout_through_wrappers_applies_them():
    env = full_stack(rl.EnvBatcher(Counter, n=2, auto_reset=True))
    paths = env.rollout(lambda obs: np.zeros((2, 1)), 4)
    assert [path["observations"].shape for path in paths] == [(4, 6)] * 2
    assert list(paths[0]["env_infos"]["env_reward"]) == [1, 2, 3, 4]
    assert env.auto_reset


@pytest.mark.parametrize("backend", ["serial", "process"])
def test_a_members_exception_arrives_with_its_index_and_traceback(backend):
    with started(rl.EnvBatcher(Troublesome, n=4, backend=backend, workers=2), 0) as batch:
        batch.set_attr("trouble", [None, None, None, "raise"])
        with pytest.raises(KeyError, match=r"(?s)member 3 raised KeyError.*subjects\.py.*gearbox") as caught:
            batch.step(np.zeros((4, 2)))
        assert isinstance(caught.value, rl.MemberError)
        assert caught.value.index == 3
        assert batch.reset().shape == (4, 2)


def test_a_dead_worker_raises_at_once_even_while_another_hangs():
    with started(rl.EnvBatcher(Troublesome, n=2, backend="process", workers=2), 0) as batch:
        pids = batch.call("pid")
        batch.set_attr("trouble", ["hang", "exit"])
        for attempt in (lambda: batch.step(np.zeros((2, 2))), lambda: pickle.dumps(batch)):
            with pytest.raises(RuntimeError, match=r"members 1 to 1 died \(exit code 7\)"):
                attempt()
        assert not any(map(is_running, pids))


def test_workers_ignore_the_signals_of_pre_emption():
    with started(rl.EnvBatcher(Troublesome, n=2, backend="process", workers=2)) as batch:
        pids = batch.call("pid")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            os.kill(pids[0], number)
        with pickled(batch) as twin:
            assert_identical(play(twin, 5), play(batch, 5))
    assert not any(map(is_running, pids))


def test_nothing_outlives_a_parent_that_is_killed():
    source = """
        import numpy as np, rlframe, subjects
        batch = rlframe.EnvBatcher(subjects.Troublesome, n=2, backend="process", workers=2)
        batch.reset()
        batch.set_attr("trouble", ["hang", None])
        print(*batch.call("pid"), flush=True)
        batch.step(np.zeros((2, 2)))
    """
    shared = set(Path("/dev/shm").iterdir())
    with start(write_script(source)) as parent:
        pids = list(map(int, parent.stdout.readline().split()))
        parent.kill()
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_running, pids)), seconds=10)
    assert set(Path("/dev/shm").iterdir()) <= shared


def test_a_scripts_class_works_without_a_main_guard_after_rendering():
    require_rendering()
    source = """
        import rlframe
        BONUS = 1
        class Mine(rlframe.HopperEnv):
            def bonus(self):
                return BONUS
        Mine().render()
        batch = rlframe.EnvBatcher(lambda: Mine(), n=2, backend="process", workers=2)
        batch.reset()
        rlframe.save(batch, "b")
        member, BONUS = batch.get_env(1), 2
        frame = batch.render(member=1)
        print(frame.shape, type(member) is Mine, member.bonus(), len(rlframe.load("b").reset()))
    """
    assert run_script(source) == "(360, 480, 3) True 2 2"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"n": 0}, "n must"), ({"backend": "gpu"}, "backend must"), ({"backend": "native"}, "batched = True")],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message), contextlib.closing(rl.EnvBatcher(Point, **options)):
        pass


def test_a_generator_among_the_arguments_is_pointed_out_where_workers_copy_it():
    with pytest.warns(UserWarning, match="each worker gets a copy"):
        arguments = {"generators": [np.random.default_rng(0)]}
        rl.EnvBatcher(lambda generators: Point(), env_kwargs=arguments, n=2, backend="process", workers=1).close()


def test_arguments_that_hold_themselves_reach_workers():
    config = {}
    config["root"] = config
    maker = functools.partial(lambda config: Point(), config=config)
    with rl.EnvBatcher(maker, n=2, backend="process", workers=1) as batch:
        assert batch.reset().shape == (2, 2)
