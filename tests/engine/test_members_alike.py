"""What a hook finds is of one kind on one env and in a batch, and a slip that the trial cannot see is still named."""

import collections
import copy
import random
import threading

import numpy as np
import pytest
from hooked import RoughAnt
from support import assert_identical, pickled, play

import rlframe as rl

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ZEROS = np.zeros((3, 3))


def hopper(**members):
    return type("Task", (rl.HopperEnv,), {"batched": True, **members})


class Typed(rl.HopperEnv):
    batched = True
    per_member = ("flag", "timer", "command", "small", "tally")
    flag, timer, command, small, tally = False, 0.0, (0.0, 0.0), np.float32(1), np.zeros(2)

    def new_episode(self, rng):
        self.flag, self.timer, self.small = bool(rng.random() < 0.5), 0, 0.3

    def after_reward(self, data, action):
        self.timer += 0.1
        self.command[..., 1] = 0.5
        self.tally += 1

    def observe(self, data):
        numbers = [~self.flag, self.timer, self.small * self.small]
        return np.concatenate([*(number[..., None] for number in numbers), 2 * self.command, self.tally], axis=-1)


def test_per_member_values_are_numpys_and_keep_the_constructors_precision():
    native, serial = (rl.EnvBatcher(Typed, n=3, seed=0, backend=name) for name in ("native", "serial"))

    def use(batch):
        seen = [batch.reset(command=[[1, 0], [2, 0], [3, 0]]), play(batch, 2)]
        seen += [batch.restart([True, False, False], command=[[4, 0]] * 3), play(batch, 2)]
        batch.set_attr("flag", True)
        return [*seen, batch.call("get_current_obs"), pickled(batch.get_env(1)).step(ZEROS[0]), play(batch, 2)]

    seen = use(native)
    assert_identical(seen, use(serial))
    assert seen[-2].observation[[0, 3, 4, 5]].tolist() == [0, 4, 1, 5]
    assert not Typed.tally.any()


def test_a_class_without_the_newer_hooks_keeps_pythons_numbers():
    batch = rl.EnvBatcher(hopper(per_member=("goal",), goal=0), n=2)
    batch.reset(goal=[1, 2])
    assert {type(goal) for goal in [*batch.get_attr("goal"), batch.get_env(0).goal]} == {int}


def test_a_discrete_action_and_a_count_of_contacts_have_one_type_everywhere():
    task = hopper(
        action_space=rl.Discrete(2),
        before_physics=lambda self, data, action: np.ones(3) * action[..., None],
        reward_terms=lambda self, data, action: {},
        diagnostics=lambda self, data: {"contacts": data.ncon},
    )
    native, serial = (rl.EnvBatcher(task, n=3, seed=0, backend=name) for name in ("native", "serial"))
    seen = [(batch.reset(), play(batch, 30, 99)) for batch in (native, serial)]
    assert_identical(*seen)
    assert any(step[3]["contacts"].any() for step in seen[0][1])


def count(self, data, action):
    self.kept += 0.1


@pytest.mark.parametrize(
    ("kept", "hook", "cure"),
    [
        (collections.deque([0.0]), lambda self, data, action: self.kept.append(1), "is a deque"),
        (0, count, "0.0 and not"),
    ],
)
def test_state_that_a_batch_cannot_hold_is_named(kept, hook, cure):
    with pytest.warns(UserWarning, match=cure):
        batch = rl.EnvBatcher(hopper(per_member=("kept",), kept=kept, after_reward=hook), n=3)
    batch.reset()
    assert batch.backend == "serial" and batch.step(ZEROS).info["active"].all()


def test_hooks_that_take_only_a_batch_warn_that_they_are_unchecked():
    with pytest.warns(UserWarning, match="not as one env.*IndexError"):
        batch = rl.EnvBatcher(hopper(reward_terms=lambda self, data, action: {"x": data.qpos[:, 0]}), n=3)
    assert batch.backend == "native"


@pytest.mark.parametrize("is_done", [lambda _, d: np.any(d.qvel > 50), lambda _, d: not np.all(d.qvel < 50)])
def test_one_member_does_not_end_the_others_through_a_missing_axis(is_done):
    batch = rl.EnvBatcher(hopper(is_done=is_done), n=3)
    starts = np.zeros((3, 12))
    starts[:, 0], starts[1, 7] = 2, 100
    batch.reset(init_state=starts)
    with pytest.raises(ValueError, match=r"end them all.*axis=-1"):
        batch.step(ZEROS)


def test_episodes_of_one_step_run_natively():
    batch = rl.EnvBatcher(hopper(is_done=lambda self, data: True), n=3, backend="native")
    batch.reset()
    assert batch.step(ZEROS).done.all()


@pytest.fixture
def idle_thread():
    """As a notebook or a progress bar has."""
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    yield
    stop.set()
    thread.join()


@pytest.mark.parametrize(("draw", "source"), [(np.random.normal, "np.random"), (random.gauss, "module random")])
def test_a_late_global_draw_in_a_helper_is_found_while_another_thread_runs(draw, source, idle_thread):
    def before_physics(self, data, action):
        return action + (draw() if np.any(data.time > 0.1) else 0)

    batch = rl.EnvBatcher(hopper(before_physics=before_physics), n=3, seed=0)
    batch.reset()
    with pytest.raises(ValueError, match=source):
        for _ in range(8):
            batch.step(ZEROS)


def test_draws_of_another_thread_are_not_blamed_on_the_hooks(idle_thread):
    def elsewhere():
        thread = threading.Thread(target=lambda: (np.random.normal(), random.random()))
        thread.start()
        thread.join()

    def before_physics(self, data, action):
        elsewhere()
        return action + self.random_push * self.goal[..., None]

    def new_episode(self, rng):
        self.goal = np.random.normal() + random.random()

    task = hopper(per_member=("goal",), goal=0.0, random_push=1, before_physics=before_physics, new_episode=new_episode)
    native, serial = (rl.EnvBatcher(task, n=3, seed=0, backend=name) for name in ("native", "serial"))
    assert_identical(*((batch.reset(), play(batch, 8, 3)) for batch in (native, serial)))


CLOTH = """<mujoco><option timestep="0.01" integrator="discrete" solver="CG"/><worldbody>
<geom type="plane" size="1 1 0.1"/>
<flexcomp name="cloth" type="grid" count="3 3 1" spacing="0.1 0.1 0.1" pos="0 0 0.1" dim="2" radius="0.01">
<contact ipc="true"/><edge equality="true"/></flexcomp></worldbody></mujoco>"""


def test_a_flex_with_ipc_that_lands_after_the_trial_is_not_native_and_resumes_exactly():
    task = type("Cloth", (rl.MujocoEnv,), {"batched": True, "FILE": CLOTH})
    with pytest.warns(UserWarning, match='ipc="true"'):
        batch = rl.EnvBatcher(task, n=2, seed=0)
    batch.reset()
    for _ in range(4):
        loaded = copy.deepcopy(batch)
        assert_identical(play(batch, 8), play(loaded, 8))
    assert batch.get_env(0).data.flexvert_lambda.any()


def test_a_reset_sees_the_constants_that_follow_from_an_edit_through_call():
    def new_episode(self, rng):
        self.mass = self.model.body_subtreemass[1]

    def load(self):
        self.model.body_mass[1] += 10

    task = hopper(per_member=("mass",), mass=0.0, per_member_model=("body_mass",), new_episode=new_episode, load=load)
    for backend in ("native", "serial"):
        batch = rl.EnvBatcher(task, n=2, backend=backend)
        batch.call("load")
        batch.reset()
        assert batch.get_attr("mass") == pytest.approx([task().model.body_mass.sum() + 10] * 2)


def test_an_array_of_the_program_stays_writable_and_the_members_see_its_edits():
    targets = np.zeros(4)

    def __init__(self):
        rl.HopperEnv.__init__(self)
        self.target, self.targets = targets[:1], targets

    task = hopper(__init__=__init__, reward_terms=lambda self, data, action: {"target": self.target[0]})
    batch = rl.EnvBatcher(task, n=3, backend="native")
    batch.reset()
    targets[0] = 2
    assert batch.step(ZEROS).reward.tolist() == [2, 2, 2]


def test_an_attribute_that_a_subclass_has_dropped_from_the_list_is_named():
    task = type("Task", (RoughAnt,), {"batched": True, "per_member": ("t",), "t": 0})
    with pytest.warns(UserWarning, match="change (command|last_action).*List it in per_member"):
        rl.EnvBatcher(task, n=2)


class HoldsTheGlobalGenerator(rl.HopperEnv):
    batched, per_member = True, ("goal",)

    def __init__(self):
        super().__init__()
        self.goal, self.generator = 0.0, np.random.normal.__self__

    def new_episode(self, rng):
        self.goal = self.generator.normal()


def test_a_held_global_generator_gives_each_members_own_stream_after_a_call_and_a_move():
    goals = []
    for backend in ("serial", "native"):
        batch = rl.EnvBatcher(HoldsTheGlobalGenerator, n=3, seed=0, backend=backend)
        batch.call("get_current_obs")
        batch.reset()
        first = batch.get_attr("goal")
        batch.set_backend("serial")
        batch.reset()
        goals.append([*first, *batch.get_attr("goal")])
    assert goals[0] == goals[1]
    assert len(set(goals[0])) == 6
