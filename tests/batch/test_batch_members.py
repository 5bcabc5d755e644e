"""What members may do without the backend showing: draw from global sources, fail, and report anything."""

import copy
import functools
import os
import pickle
import random
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from random import gauss
from random import random as bound_early

import numpy as np
import pytest
from subjects import Counter, GlobalNoise, Point, Troublesome
from support import assert_identical, global_state, pickled, play, started

import rlframe as rl
from rlframe.batch import channel, process
from rlframe.batch.streams import own_streams

BACKENDS = ["serial", "process"]


class PythonNoise(Point):
    def step(self, action):
        return super().step(action + 0.01 * (random.uniform(0, 1) + random.random() + gauss() + np.random.randn()))


def test_pythons_random_is_each_members_own_and_is_saved():
    before, results = (global_state(), random.getstate()), []
    for backend in BACKENDS:
        with rl.EnvBatcher(PythonNoise, n=3, seed=0, backend=backend, workers=2) as batch:
            batch.reset(init_state=np.zeros((3, 2)))
            results.append(batch.step(np.zeros((3, 2))).observation)
            with pickled(batch) as twin:
                assert_identical(play(twin, 3), play(batch, 3))
    assert_identical(*results)
    assert len(set(results[0][:, 0])) == 3
    assert (global_state(), random.getstate()) == before


def draws(numpy, python):
    deck = list(range(9))
    numpy.shuffle(deck), python.shuffle(deck)
    found = [deck, numpy.randn(), numpy.randint(9), numpy.bytes(3), numpy.binomial(9, 0.3), python.gauss()]
    saved = numpy.get_state(), python.getstate()
    found += [numpy.seed(4), python.seed(4), numpy.rand(), python.getrandbits(70)]
    numpy.set_state(saved[0]), python.setstate(saved[1])
    return [*found, numpy.randn(), python.gauss(), numpy.choice(9), python.choice(deck)]


def test_the_global_functions_act_on_a_members_stream_as_on_any_other():
    streams = [None, None]
    with own_streams([7, 8], streams) as enter:
        enter(0), enter(1)
        found = draws(np.random, random)
    assert found == draws(np.random.RandomState(np.random.MT19937([8, 1])), random.Random(8 + 2**64))
    assert streams[0] is None


def test_members_that_never_draw_save_no_stream():
    assert b"MT19937" not in pickle.dumps(started(rl.EnvBatcher(Point, n=3)))
    assert b"MT19937" in pickle.dumps(started(rl.EnvBatcher(GlobalNoise, n=3)))


class Meeting(Point):
    """Draws before and after it has waited for other threads."""

    wait = staticmethod(lambda: None)

    def step(self, action):
        first = np.random.randn() + gauss()
        self.wait()
        return rl.Step(np.array([first, np.random.randn() + gauss() + random.random()]), 0.0, False)


def test_batches_in_threads_and_their_caller_each_keep_their_streams(monkeypatch):
    def stepped(batch):
        return [batch.step(np.zeros((2, 2))).observation for _ in range(10)]

    def callers_draws():
        np.random.seed(0), random.seed(0)
        np.random.randn()
        yield
        for _ in range(20):
            Meeting.wait()
            yield np.random.randn(), gauss(), random.random()

    batches = [started(rl.EnvBatcher(Meeting, n=2, seed=seed, backend="serial"), 0) for seed in (0, 1)]
    expected = [stepped(copy.deepcopy(batch)) for batch in batches], list(callers_draws())[1:], global_state()
    monkeypatch.setattr(Meeting, "wait", threading.Barrier(3, timeout=20).wait)
    next(caller := callers_draws())
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(stepped, batches)
        drawn = list(caller)
        assert_identical(list(results), expected[0])
    assert (drawn, global_state()) == expected[1:]


class Bypassing(Point):
    def step(self, action):
        return super().step(action * bound_early())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_draw_that_bypasses_the_members_stream_warns(backend):
    batch = started(rl.EnvBatcher(Bypassing, n=2, backend=backend, workers=1), 0)
    with batch, pytest.warns(RuntimeWarning, match=r"write random\.random\(\)"):
        batch.step(np.zeros((2, 2)))


@pytest.mark.heavy
def test_pytorchs_global_source_warns_only_when_it_is_used():
    import torch

    class TorchNoise(Point):
        def step(self, action):
            return super().step(action + torch.rand(2).numpy())

    batch = rl.EnvBatcher(TorchNoise, n=2, backend="serial")
    with warnings.catch_warnings(action="error"):
        batch.reset()
    with pytest.warns(RuntimeWarning, match="torch.Generator"):
        batch.step(np.zeros((2, 2)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_after_a_failed_step_a_batch_neither_steps_nor_saves_until_reset(backend):
    with started(rl.EnvBatcher(Troublesome, n=3, backend=backend, workers=2), 0) as batch:
        batch.set_attr("trouble", [None, "raise", None])
        with pytest.raises(KeyError):
            batch.step(np.zeros((3, 2)))
        batch.set_attr("trouble", None)
        for attempt in (lambda: batch.step(np.zeros((3, 2))), lambda: batch.restart(np.ones(3, bool))):
            with pytest.raises(RuntimeError, match=r"member 1 raised KeyError.*reset\(\)"):
                attempt()
        for save in (pickle.dumps, copy.deepcopy, lambda held: rl.save({"held": held}, "run")):
            for held in (batch, rl.Sampler(rl.normalize(batch), np.tanh)):
                with pytest.raises(rl.SaveError, match=r"member 1 raised KeyError.*reset\(\)"):
                    save(held)
        batch.reset()
        with pickled(batch) as twin:
            assert_identical(play(twin, 3), play(batch, 3))


class Interrupted(rl.HopperEnv):
    batched = True
    pressed = False

    def observe(self, data):
        if Interrupted.pressed:
            raise KeyboardInterrupt
        return super().observe(data)


@pytest.mark.parametrize("backend", ["native", "serial"])
@pytest.mark.parametrize("action", ["step", "reset", "restart", "rollout"])
def test_an_interrupted_batch_is_not_saved(backend, action, monkeypatch):
    batch = started(rl.EnvBatcher(Interrupted, n=2, backend=backend))
    arguments = {"step": [np.zeros((2, 3))], "restart": [np.ones(2, bool)], "rollout": [lambda seen: seen[:, :3]]}
    monkeypatch.setattr(Interrupted, "pressed", True)
    with pytest.raises(KeyboardInterrupt):
        getattr(batch, action)(*arguments.get(action, []))
    with pytest.raises(rl.SaveError, match=f"{action} was stopped by KeyboardInterrupt"):
        pickle.dumps(batch)


class Choosy(Point):
    def reset(self, init_state=None):
        self.check_reset(init_state)
        return super().reset(init_state)

    def check_reset(self, init_state=None):
        if init_state is not None and not np.isfinite(init_state).all():
            raise ValueError("init_state must be finite")


@pytest.mark.parametrize("backend", BACKENDS)
def test_refused_arguments_change_no_member_and_the_batch_goes_on(backend):
    states = [[0, 0], [0, 0], [0, np.nan]]
    with started(rl.EnvBatcher(rl.normalize, (Choosy(),), n=3, backend=backend, workers=2), 0) as batch:
        twin = pickled(batch)
        twin.set_backend("serial")
        for attempt, error, message in [
            (lambda: batch.reset(init_state=states), ValueError, "member 2.*finite"),
            (lambda: batch.restart(np.array([True, False, True]), init_state=states), ValueError, "member 2.*finite"),
            (lambda: batch.reset(goal=1), TypeError, "goal"),
            (lambda: batch.reset(init_state=states[:2]), ValueError, "one value for each"),
            (lambda: batch.step(np.full((3, 2), -1e200)), ValueError, r"smaller than 1e\+100"),
            (lambda: batch.call("missing"), AttributeError, "missing"),
        ]:
            with pytest.raises(error, match=message):
                attempt()
        assert_identical(play(batch, 3), play(twin, 3))


def test_results_are_right_wherever_ctrl_c_stops_the_talk_with_workers():
    lines_left = 0

    def trace(frame, event, argument):
        nonlocal lines_left
        if frame.f_code.co_filename not in (process.__file__, channel.__file__):
            return None
        lines_left -= event == "line"
        if lines_left < 0:
            os.kill(os.getpid(), signal.SIGINT)
        return trace

    with rl.EnvBatcher(Point, n=2, backend="process", workers=2) as batch:
        for line in range(10_000):
            start = np.random.uniform(-0.1, 0.1, (2, 2))
            assert_identical(batch.reset(init_state=start), start)
            assert_identical(batch.step(start).observation, 2 * start)
            lines_left, tracer = line, sys.gettrace()
            sys.settrace(trace)
            try:
                batch.step(start)
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(tracer)
    assert 50 < line < 9_999


class Reporting(Counter):
    """Keeps one record, which it goes on changing, and reports values of another form when its episode ends."""

    def __init__(self):
        super().__init__()
        self.record = {"steps": []}

    def reset(self, length=None):
        self.record["steps"].clear()
        return super().reset(length)

    def step(self, action):
        observation, reward, done, _ = super().step(action)
        self.record["steps"].append(self.t)
        info = {"episode": self.record, "score": 1.5, "rare": 1} if done else {"episode": None, "score": None}
        return rl.Step(observation, reward, done, info)


@pytest.mark.parametrize("backend", BACKENDS)
def test_info_of_mixed_forms_is_the_same_everywhere_and_stays_as_it_was(backend):
    with rl.EnvBatcher(Reporting, n=4, auto_reset=True, backend=backend, workers=2) as batch:
        batch.reset(length=[1, 1, 2, 3])
        first, second = (batch.step(np.zeros((4, 1))).info for _ in range(2))
        paths = batch.rollout(lambda _: np.zeros(1), 2)
    assert list(first["episode"]) == [{"steps": [1]}, {"steps": [1]}, None, None]
    assert list(second["episode"]) == [{"steps": [1]}, {"steps": [1]}, {"steps": [1, 2]}, None]
    assert (list(first["score"]), list(first["rare"])) == ([1.5, 1.5, None, None], [1, 1, 0, 0])
    for path, length in zip(paths, [1, 1, 2, 3], strict=True):
        alone = Reporting()
        alone.length = length
        assert repr(path["env_infos"]) == repr(rl.rollout(alone, lambda _: np.zeros(1), 2)["env_infos"])


class Keeping(Point):
    def reset(self, bag=None):
        self.keep(bag)
        return super().reset()

    def keep(self, bag):
        self.bag = bag
        bag["seen"].add(len(bag["seen"]))
        return bag


@pytest.mark.parametrize("backend", BACKENDS)
def test_data_is_shared_neither_among_members_nor_with_the_caller(backend):
    rng, bag = np.random.default_rng(0), {"seen": set()}
    with rl.EnvBatcher(Keeping, n=3, backend=backend, workers=2) as batch:
        batch.set_attr("rng", rng)
        batch.get_attr("rng")[0].random()
        assert_identical(batch.reset(bag=bag), np.array([rng.uniform(-1, 1, 2)] * 3))
        assert batch.get_attr("bag") == [{"seen": {0}}] * 3
        batch.call("keep", bag)[0]["seen"].clear()
        assert batch.get_attr("bag") == [{"seen": {0}}] * 3
    assert bag == {"seen": set()}


def test_batches_policies_and_paths_fit_their_declarations():
    batch = rl.EnvBatcher(Point, n=2)
    declared = [name for name in (*vars(rl.Batch), *rl.Batch.__annotations__) if name[0] != "_"]
    assert "restart" in declared
    assert [name for env in (batch, rl.normalize(batch)) for name in declared if not hasattr(env, name)] == []
    assert batch.rollout(np.tanh, 2)[0].keys() == rl.rollout(Point(), np.tanh, 2).keys() == rl.Path.__required_keys__
    assert isinstance(np.tanh, rl.Policy) and not isinstance(batch, rl.Policy)


@pytest.mark.parametrize("backend", ["auto", "native"])
def test_a_partial_of_a_batched_class_runs_natively(backend):
    batch = rl.EnvBatcher(functools.partial(rl.v5.HopperEnv, healthy_reward=3.0), n=2, seed=0, backend=backend)
    plain = rl.EnvBatcher(rl.v5.HopperEnv, (), {"healthy_reward": 3.0}, 2, seed=0)
    assert batch.backend == "native"
    assert_identical(play(started(batch), 5), play(started(plain), 5))


def test_a_seed_in_a_partial_seeds_the_batch():
    batch = rl.EnvBatcher(functools.partial(rl.v5.HopperEnv, seed=4), n=2)
    assert_identical(batch.reset(), rl.EnvBatcher(rl.v5.HopperEnv, n=2, seed=4).reset())
