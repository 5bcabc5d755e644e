"""Values that pickle refuses or gets wrong, at any depth."""

import bz2
import copy
import csv
import functools
import gzip
import io
import itertools
import logging
import multiprocessing
import os
import queue
import random
import shutil
import socket
import sqlite3
import tarfile
import tempfile
import threading
import types
import warnings
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import gymnasium
import mujoco
import numpy as np
import pytest
from subjects import Point
from support import assert_identical, pickled, play, python, run_script, started, write_script
from tqdm import tqdm

import rlframe as rl
from rlframe.suites.control_suite.suite import import_suite

Plain = types.SimpleNamespace


class Bag(rl.Serializable):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def saved(obj):
    rl.save(obj, "saved.rlf")
    return rl.load("saved.rlf")


def in_a_plain_object(value):
    return saved(Plain(inner=[{"a": value}])).inner[0]["a"]


def in_a_serializable(duplicate):
    return lambda value: duplicate(Bag(inner=Plain(items=[{"a": value}]))).inner.items[0]["a"]


every_way = pytest.mark.parametrize(
    "duplicate",
    [
        in_a_plain_object,
        in_a_serializable(saved),
        in_a_serializable(pickled),
        in_a_serializable(copy.deepcopy),
        in_a_serializable(lambda obj: cloudpickle.loads(cloudpickle.dumps(obj))),
    ],
    ids=["save-plain", "save", "pickle", "deepcopy", "cloudpickle"],
)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@every_way
def test_queues_events_and_locks_come_back_with_their_items(duplicate):
    ordered, simple, event = queue.PriorityQueue(5), queue.SimpleQueue(), threading.Event()
    for item in (2, 1):
        ordered.put(item), simple.put(item)
    event.set()
    with threading.Semaphore(2) as _, (lock := threading.Lock()):
        found = duplicate((ordered, simple, event, lock, {lock: 1}))
    assert [found[0].get(), found[0].get(), found[1].get(), found[1].get(), found[2].is_set()] == [1, 2, 2, 1, True]
    assert (found[0].maxsize, found[3].locked(), found[4][found[3]]) == (5, False, 1)
    assert (ordered.qsize(), simple.get(), simple.get()) == (2, 2, 1)


@every_way
def test_a_csv_writer_keeps_its_dialect_and_its_one_file(duplicate):
    with open("log.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["a", "b"], delimiter=";")
        writer.writeheader()
        other, again = duplicate((file, writer))
    again.writerow({"a": 1, "b": "x;y"})
    other.close()
    assert Path("log.csv").read_bytes() == b'a;b\r\n1;"x;y"\r\n'


@every_way
@pytest.mark.parametrize("mode", ["wb", "w", "r+b", "w+"])
def test_a_write_lands_where_it_was_sought(duplicate, mode):
    Path("data").touch()
    spell = str.encode if "b" in mode else str
    with open("data", mode) as file:
        file.write(spell("abcdef"))
        at_end = duplicate(file)
        file.seek(4)
        inside = duplicate(file)
    with at_end, inside:
        at_end.write(spell("g"))
        at_end.seek(1)
        at_end.write(spell("B"))
        inside.write(spell("E"))
    assert Path("data").read_text() == "aBcdEfg"


@pytest.mark.parametrize("newline", [None, "", "\r\n"])
def test_a_text_file_keeps_its_newline_rule(newline):
    with open("out", "w", newline=newline) as file, saved(file) as loaded:
        loaded.write("a\n")
    assert Path("out").read_bytes() == (b"a\r\n" if newline else b"a\n")
    Path("in").write_bytes(b"a\r\nb\r\n")
    with open("in", newline=newline) as file:
        file.readline()
        with saved(file) as loaded:
            assert loaded.read() == file.read()


def test_two_copies_of_a_log_both_add_to_it():
    with open("log", "w", buffering=1) as file, saved(file) as one, saved(file) as other:
        one.write("one\n"), other.write("other\n")
    assert Path("log").read_text() == "one\nother\n"


def test_a_loggers_handlers_come_back_in_a_new_process():
    source = """
        import logging, rlframe
        class Run:
            def __init__(self):
                self.log = logging.getLogger("run")
                self.log.setLevel(logging.INFO)
                self.log.addHandler(handler := logging.FileHandler("run.log", "w"))
                handler.setFormatter(logging.Formatter("> %(message)s"))
        with rlframe.Checkpointer("run") as checkpoints:
            run = checkpoints.load_or_create(Run)
            run.log.info("line")
            checkpoints.save(run)
    """
    run_script(source), run_script(source), run_script(source)
    assert Path("run.log").read_text() == "> line\n" * 3


@every_way
def test_a_handler_goes_on_writing(duplicate):
    handler = logging.FileHandler("run.log", "w")
    for each in (handler, duplicate(handler)):
        each.handle(logging.makeLogRecord({"msg": "line"}))
        each.close()
    assert Path("run.log").read_text() == "line\nline\n"


@every_way
def test_a_progress_bar_counts_on(duplicate):
    with tqdm(total=10, desc="steps", file=io.StringIO()) as bar, tqdm(range(3), disable=True) as hidden:
        bar.update(4)
        loaded, still_hidden = duplicate((bar, hidden))
    with loaded:
        loaded.update(1)
        assert (loaded.n, loaded.total, loaded.desc, list(still_hidden)) == (5, 10, "steps", [0, 1, 2])


@pytest.mark.parametrize("duplicate", [saved, pickled, copy.deepcopy])
def test_a_module_stays_that_module(duplicate):
    bag = Bag()
    bag.xp = np
    assert duplicate(bag).xp is np


class Trainer(rl.Serializable):
    def __init__(self):
        self.weights = np.random.rand(3)
        self.helper = Plain(weights=self.weights, calls=0, log=open("log", "w"), owner=self)  # noqa: SIM115


@pytest.mark.parametrize("duplicate", [saved, pickled, copy.deepcopy])
@pytest.mark.usefixtures("leaves_files_open")
def test_a_plain_helper_with_a_file_keeps_its_state_and_what_it_shares(duplicate):
    trainer = Trainer()
    trainer.helper.calls = 4
    loaded = duplicate(trainer)
    assert loaded.helper.weights is loaded.weights
    assert (loaded.helper.calls, loaded.helper.owner, loaded.helper.log.closed) == (4, loaded, False)


def gym_steps(env, steps=60):
    seen = []
    for _ in range(steps):
        seen.append(env.step(env.action_space.sample())[:4])
        if np.ndim(seen[-1][2]) == 0 and seen[-1][2]:
            seen.append(env.reset()[0])
    return seen


class Outer(gymnasium.Env):
    """Holds a MujocoEnv, a view into it and a module."""

    def __init__(self):
        self.xp, self.robot = np, gymnasium.make("Hopper-v5").unwrapped
        self.speeds, self.action_space = self.robot.data.qvel, self.robot.action_space

    def reset(self, **options):
        return self.robot.reset(**options)

    def step(self, action):
        return self.speeds.copy(), *self.robot.step(action)[1:]


@every_way
@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make("Hopper-v5").unwrapped,
        lambda: gymnasium.wrappers.NormalizeObservation(gymnasium.make("Ant-v5")),
        lambda: gymnasium.vector.SyncVectorEnv([functools.partial(gymnasium.make, "Hopper-v5")] * 2),
        Outer,
    ],
    ids=["bare", "wrapped", "vector", "inside"],
)
def test_gymnasiums_mujoco_envs_continue(duplicate, make):
    env = make()
    env.reset(seed=0)
    gym_steps(env, 10)
    before = set(vars(env.unwrapped))
    loaded = duplicate(duplicate(env))
    assert set(vars(env.unwrapped)) == before
    assert_identical(gym_steps(loaded), gym_steps(env))


class Easy(gymnasium.utils.EzPickle):
    def __init__(self):
        gymnasium.utils.EzPickle.__init__(self)
        self.count = 0


@every_way
def test_ezpickle_drops_nothing(duplicate):
    easy = Easy()
    easy.count = 3
    assert duplicate(easy).count == 3


@every_way
def test_a_bare_box2d_env_is_refused(duplicate):
    with pytest.raises(rl.SaveError, match=r"\['a'\]\.env.*LunarLander.*GymEnv"):
        duplicate(gymnasium.make("LunarLander-v3"))


def test_a_view_into_a_simulation_stays_one_only_if_that_is_saved_too():
    env, model = started(rl.HopperEnv()), mujoco.MjModel.from_xml_string("<mujoco><worldbody/></mujoco>")
    view, loaded, gravity, own = saved([env.data.qpos[2:], env, model.opt.gravity, model])
    loaded.data.qpos[2], own.opt.gravity[2] = 7, 8
    assert (view[0], gravity[2]) == (7, 8)
    assert_identical(saved(env.data.qpos), env.data.qpos)
    rl.save(env.data.qpos.copy(), "copy.rlf")  # Both files have the global random states, PyTorch's if it is imported.
    assert os.path.getsize("saved.rlf") < os.path.getsize("copy.rlf") + 100
    assert b"<mujoco" not in Path("saved.rlf").read_bytes()


@pytest.mark.parametrize("duplicate", [saved, copy.deepcopy, lambda obj: cloudpickle.loads(cloudpickle.dumps(obj))])
def test_a_closure_keeps_its_view_into_the_simulation(duplicate):
    env = started(rl.HopperEnv())
    position = env.data.qpos
    env.height = lambda: position[0]
    loaded = duplicate(env)
    play(loaded, 3)
    assert loaded.height() == loaded.data.qpos[0] != env.height()


@pytest.mark.parametrize("duplicate", [saved, pickled, copy.deepcopy])
def test_a_plain_owner_that_holds_the_model_is_not_doubled(duplicate):
    owner = Plain(env=rl.HopperEnv())
    owner.model, owner.env.owner = owner.env.model, owner
    loaded = duplicate(owner)
    assert loaded.env.owner is loaded
    assert loaded.model is loaded.env.model


class Handle:
    def __init__(self, value):
        self.value, self.database = value, sqlite3.connect(":memory:")


class HoldsHandle(Point):
    def __init__(self):
        self.helper = Plain(handle=Handle(1))

    def change(self):
        self.helper.handle.value += 1
        return self.helper.handle.value


rl.register_saver(Handle, lambda handle: (Handle, (handle.value,)))


@every_way
@pytest.mark.usefixtures("leaves_files_open")
def test_a_registered_saver_applies(duplicate):
    one, same = duplicate([Handle(5)] * 2)
    assert (one.value, one is same) == (5, True)


def test_a_saver_that_a_script_registers_applies_in_workers():
    source = """
        import sqlite3, rlframe, subjects
        class Env(subjects.Point):
            def __init__(self):
                self.database = sqlite3.connect(":memory:")
            def tables(self):
                self.database.execute(f"create table t{len(self.database.serialize()) if self.used else 0} (x)")
                self.used = True
                return self.database.execute("select count(*) from sqlite_master").fetchone()[0]
            used = False
        def connect(content):
            (database := sqlite3.connect(":memory:")).deserialize(content)
            return database
        with rlframe.EnvBatcher(Env, n=2, backend="process", workers=1) as batch:
            batch.call("tables")
            rlframe.register_saver(sqlite3.Connection, lambda database: (connect, (database.serialize(),)))
            rlframe.save(batch, "batch.rlf")
        print(rlframe.load("batch.rlf").call("tables"))
    """
    assert run_script(source) == "[2, 2]"


@pytest.mark.parametrize(("cls", "reduce"), [(dict, repr), ("Handle", repr), (Handle, None)])
def test_a_bad_registration_is_refused(cls, reduce):
    with pytest.raises(TypeError):
        rl.register_saver(cls, reduce)


class Experiment(rl.Serializable):
    def __init__(self):
        self.agents = [Plain(client=None) for _ in range(3)]


@pytest.mark.parametrize("duplicate", [saved, pickled, copy.deepcopy])
def test_an_error_gives_the_path_and_removing_the_cause_ends_it(duplicate):
    experiment = Experiment()
    path = r"Cannot save Experiment\.agents\[2\]\.client \(socket\.socket\)"
    with socket.socket() as experiment.agents[2].client, pytest.raises(rl.SaveError, match=path) as _:
        duplicate(experiment)
    experiment.agents[2].client = threading.Lock()
    assert not duplicate(experiment).agents[2].client.locked()


def test_a_pipe_to_another_process_is_refused():
    with pytest.raises(rl.SaveError, match=r"dict\['pipes'\]\[0\].*another process"):
        saved({"pipes": multiprocessing.Pipe()})


class Feeder(rl.Serializable):
    def __init__(self, held):
        self.held = held
        self.rows = (row for row in [self.held])


@pytest.mark.parametrize("held", [np.zeros(3), Point()])
@pytest.mark.parametrize("duplicate", [saved, pickled])
def test_an_attribute_to_be_rebuilt_must_not_hold_state(duplicate, held):
    with pytest.raises(rl.SaveError, match=r"Feeder\.rows \(generator\).*would lose.*rebuild_attributes"):
        duplicate(Feeder(held))


class Rebuilt(rl.Serializable):
    rebuild_on_load = ("rows", "late")

    def __init__(self):
        Path("constructed").open("a").close()
        self.weights = np.random.rand(3)
        self.rebuild_attributes()

    def rebuild_attributes(self):
        self.rows, self.late = (row for row in [self.weights]), np.random.rand()


class WithTheAlias(rl.Serializable):
    rebuild_on_load = ("rows",)

    def __init__(self):
        Path("constructed").touch()
        self.weights = np.random.rand(3)
        self.remake_members()

    def remake_members(self):
        self.rows = (row for row in [self.weights])


def test_a_method_with_the_hooks_name_and_other_arguments_is_not_called():
    class Old(rl.Serializable):
        rebuild_on_load = ("rows",)

        def __init__(self):
            self.rows = (row for row in [1])

        def rebuild_attributes(self, how):
            raise AssertionError

    assert next(saved(Old()).rows) == 1


@pytest.mark.parametrize("cls", [Rebuilt, WithTheAlias])
@pytest.mark.parametrize("duplicate", [saved, pickled, copy.deepcopy])
def test_the_hook_takes_the_constructors_place(duplicate, cls):
    original = cls()
    os.unlink("constructed")
    loaded = duplicate(original)
    assert next(loaded.rows) is loaded.weights
    assert_identical(loaded.weights, original.weights)
    assert not os.path.exists("constructed")


class Destructive(rl.Serializable):
    def __init__(self):
        self.numbers = (n for n in range(3))
        for name in ("updated", "replaced", "removed", "raw", "array.npy"):
            Path(name).write_text("start")
        with open("updated", "r+") as file:
            file.write(file.read().upper())
        Path("new").write_text("start")
        os.replace("new", "replaced")
        os.remove("removed")
        os.close(os.open("raw", os.O_WRONLY | os.O_TRUNC))
        np.save("array.npy", np.zeros(1))
        tarfile.open("tar", "w").close()
        bz2.open("bz2", "w").close()
        self.zipped = gzip.open("log.gz", "wt")  # noqa: SIM115


def test_running_the_constructor_again_changes_no_existing_file():
    original, names = Destructive(), ("updated", "replaced", "removed", "raw", "array.npy", "tar", "bz2")
    with pytest.warns(UserWarning, match="may overwrite the run's files. Define rebuild_attributes"):
        rl.save(original, "saved.rlf")
    original.zipped.write("one\n")
    original.zipped.close()
    for name in names:
        Path(name).write_text("results")
    with rl.load("saved.rlf").zipped as zipped:
        zipped.write("two\n")
    assert [Path(name).read_text() for name in names] == ["results"] * 7
    assert gzip.decompress(Path("log.gz").read_bytes()) == b"one\ntwo\n"


class Clearing(rl.Serializable):
    rebuild_on_load = ("numbers",)

    def __init__(self):
        self.numbers = (n for n in range(3))
        Path("results").mkdir(exist_ok=True)
        Path("results/scratch").write_text("one")
        Path("results/scratch").write_text("two")
        assert Path("results/scratch").read_text() == "two"
        folder = os.open("results", os.O_RDONLY)
        with open(os.open("kept", os.O_RDWR | os.O_CREAT, dir_fd=folder), "r+") as file:
            file.write(file.read().upper())
        os.close(folder)
        shutil.rmtree("results")


def test_a_constructor_that_clears_a_folder_removes_only_its_own_new_files():
    original = Clearing()
    Path("results/inner").mkdir(parents=True)
    for name in ("results/kept", "results/inner/kept"):
        Path(name).write_text("results")
    saved(original)
    files = {str(path): path.read_text() for path in Path("results").rglob("*") if path.is_file()}
    assert files == {"results/kept": "results", "results/inner/kept": "results"}


class ListedWriter(rl.Serializable):
    rebuild_on_load = ("writer",)

    def __init__(self):
        self.file = open("log.csv", "w")  # noqa: SIM115
        self.writer = csv.writer(self.file)
        self.writer.writerow(["header"])


def test_a_writer_that_is_rebuilt_still_shares_its_file():
    loaded = saved(ListedWriter())
    loaded.writer.writerow(["row"])
    loaded.file.close()
    assert Path("log.csv").read_text() == "header\nrow\n"


class Table(rl.Serializable, dict):
    pass


class Rows(rl.Serializable, list):
    pass


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled, saved])
def test_a_serializable_dict_or_list_keeps_its_items(duplicate):
    table, rows = Table(), Rows()
    table["a"] = 1
    rows.append(2)
    assert (dict(duplicate(table)), list(duplicate(rows))) == ({"a": 1}, [2])


def test_a_scripts_cached_property_and_attribute_named_like_a_global_give_no_trouble():
    source = """
        import argparse, functools, rlframe, subjects
        args = argparse.Namespace(size=2)
        class Env(subjects.Point):
            def __init__(self, given):
                self.args = given
            @functools.cached_property
            def size(self):
                return self.args.size
        rlframe.save(Env(args), "env.rlf")
        with rlframe.EnvBatcher(Env, (args,), n=1, backend="process") as batch:
            print(rlframe.load("env.rlf").size, batch.get_attr("size"))
    """
    result = python(write_script(source))
    assert (result.stdout, result.stderr) == ("2 [2]\n", "")


def test_the_listed_warning_is_given_once():
    class Once(rl.Serializable):
        def __init__(self):
            self.numbers = (n for n in range(3))

    with pytest.warns(UserWarning, match=r"Once\.numbers"):
        saved(Once())
    with warnings.catch_warnings(action="error"):
        assert next(saved(Once()).numbers) == 0


@pytest.mark.parametrize("draw", [np.random.normal, random.random, random.gauss], ids=lambda draw: draw.__name__)
def test_a_method_of_a_global_generator_stays_global(draw):
    rl.save(Plain(draw=draw), "saved.rlf")
    expected = [draw() for _ in range(4)]
    held = rl.load("saved.rlf", restore_rng=True).draw
    assert [held(), draw(), held(), draw()] == expected


def test_a_global_generator_goes_on_as_a_copy_if_the_load_leaves_the_global_states_alone():
    rl.save(np.random.normal.__self__, "saved.rlf")
    expected = np.random.normal()
    assert rl.load("saved.rlf").normal() == expected != np.random.normal()


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_text_file_that_is_read_with_next_is_refused_rather_than_saved_at_its_end(mode):
    Path("lines.txt").write_text("a\nb\n")
    with open("lines.txt", mode) as file:
        next(file)
        with pytest.raises(rl.SaveError, match="readline"):
            saved(Plain(file=file))
        assert next(file) == "b\n"


@every_way
def test_a_counter_counts_on(duplicate):
    counters = [itertools.count(), itertools.count(-0.7, 0.1), itertools.count(2**70, -3)]
    for counter in counters:
        next(counter)
    for loaded, counter in zip(duplicate(counters), counters, strict=True):
        assert [next(loaded), next(loaded)] == [next(counter), next(counter)]


@every_way
def test_a_thread_pool_that_has_worked_works_again(duplicate):
    with ThreadPoolExecutor(2, initializer=os.makedirs, initargs=("started", 0o777, True)) as pool:
        (done := pool.submit(abs, -1)).result()
        new_pool, new_done = duplicate([pool, done])
    os.rmdir("started")
    with new_pool:
        assert (new_pool.submit(abs, -2).result(10), new_done.result(0)) == (2, 1)
    assert Path("started").is_dir()


@pytest.mark.parametrize("make", [threading.Thread, Future, tempfile.NamedTemporaryFile])
def test_what_would_be_dead_after_a_load_is_refused(make):
    with pytest.raises(rl.SaveError, match=r"SimpleNamespace\.value \("):
        saved(Plain(value=make()))


class Echo(rl.Serializable):
    def __init__(self):
        self.asked, self.answered = queue.Queue(), queue.Queue()
        self.thread = threading.Thread(target=self.answer, args=(self.asked, self.answered), daemon=True)
        self.thread.start()

    @staticmethod
    def answer(asked, answered):
        answered.put(asked.get())


def test_a_thread_that_the_constructor_starts_again_serves_the_loaded_queues():
    with pytest.warns(UserWarning, match=r"Echo\.(thread|asked|answered)"):
        echoes = [original := Echo(), saved(original)]
    for echo in echoes:
        echo.asked.put(1)
        assert echo.answered.get(timeout=10) == 1


def test_a_weak_proxy_still_reaches_its_object():
    parent = Bag()
    parent.child = Plain(parent=weakref.proxy(parent))
    loaded = saved(parent)
    assert loaded.child.parent is loaded


def test_an_error_in_a_scripts_serializable_has_its_path():
    script = """
        import rlframe
        class Experiment(rlframe.Serializable): pass
        experiment = Experiment()
        experiment.deep = [[[[(x for x in ())]]]]
        try:
            rlframe.save(experiment, "saved.rlf")
        except rlframe.SaveError as error:
            print(error)
    """
    assert "Experiment.deep[0][0][0][0]" in run_script(script)


@every_way
def test_a_bare_env_of_dm_control_keeps_its_sensor_readings_and_attributes(duplicate):
    suite = import_suite()

    def step(env):
        env.step(np.ones(4))
        return env.physics.data.sensordata.copy(), env.physics.data.qacc.copy()

    env = suite.load("hopper", "hop", task_kwargs={"random": 0})
    env.reset()
    readings = [step(env) for _ in range(30)][-1]
    env.physics.note = 3
    loaded = duplicate(env)
    assert_identical((loaded.physics.data.sensordata, loaded.physics.data.qacc, loaded.physics.note), (*readings, 3))
    assert_identical([step(loaded) for _ in range(9)], [step(env) for _ in range(9)])


class Noisy(gymnasium.RewardWrapper):
    def reward(self, reward):
        return self.generator.normal()


def test_a_gym_wrapper_that_holds_the_global_generator_resumes():
    wrapper = Noisy(gymnasium.make("CartPole-v1"))
    wrapper.generator = np.random.normal.__self__
    env = rl.GymEnv(wrapper)
    env.reset()
    rl.save(env, "saved.rlf")
    expected = [env.step(0).reward, np.random.normal(), env.step(0).reward]
    env = rl.load("saved.rlf", restore_rng=True)
    assert [env.step(0).reward, np.random.normal(), env.step(0).reward] == expected


class Drawing(Point):
    def __init__(self, draw):
        super().__init__()
        self.draw = draw

    def step(self, action):
        return super().step(action)._replace(reward=self.draw())


def test_a_method_of_the_global_generator_draws_from_each_members_stream_in_workers():
    with rl.EnvBatcher(Drawing, (np.random.normal,), n=2, seed=0, backend="process") as batch:
        batch.reset()
        first, second = batch.step(np.zeros((2, 2)))[1]
        loaded = saved(batch)
        with loaded:
            assert_identical(loaded.step(np.zeros((2, 2)))[1], batch.step(np.zeros((2, 2)))[1])
    assert first != second
