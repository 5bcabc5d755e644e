import abc
import copy
import csv
import dataclasses
import inspect
import pickle
import socket
import sqlite3
import sys
import threading
import typing
import warnings
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from subjects import Counter, Point
from support import global_state, pickled, started

import rlframe
from rlframe import Serializable


class Everything(Serializable):
    def __init__(self, a, b=2, /, c=3, *rest, d=4, **more):
        self.values = a, b, c, rest, d, more


class Bag(Serializable):
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def method(self):
        return self


class Plain:
    def __init__(self, x=0):
        self.x = x


class SerializableFirst(Serializable, Plain):
    def __init__(self, x):
        Serializable.__init__(self, "ignored", y=1)
        super().__init__(x)
        Serializable.quick_init(self, locals())


class SerializableLast(Plain, Serializable):
    pass


class NoConstructor(Serializable, Plain):
    pass


class BeforeEnv(Serializable, Point):
    def __init__(self, x):
        self.quick_init(locals())
        self.x = x


class HasX(typing.Protocol):
    x: int


class WithOtherMetaclasses(Serializable, HasX, abc.ABC):
    def __init__(self, x):
        self.x = x


@dataclasses.dataclass
class Data(Serializable):
    x: int


class Slotted(Serializable):
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


class Client(Serializable):
    def __init__(self, env=None, log=None):
        self.env, self.calls = env, 0
        self.database = sqlite3.connect(":memory:")
        self.database.create_function("calls", 0, lambda: self.calls)
        self.noise = np.random.rand()
        self.later = None
        if env is not None:
            env.reset()
        if log is not None:
            self.log = open(log, "w")  # noqa: SIM115
            self.table = csv.writer(open(f"{log}.csv", "w", buffering=1))  # noqa: SIM115
            self.log.write("header\n")
            self.table.writerow(["header"])


class QuietClient(Client):
    rebuild_on_load = ("database", "table")


class OwnState(Serializable):
    def __init__(self, size=1):
        self.size, self.counts, self.other = size, [0], 0
        self.connection = None

    def __getstate__(self):
        state = super().__getstate__()
        del state["connection"]
        state["counts"] = self.counts
        state["note"] = "hello"
        return state

    def __setstate__(self, state):
        super().__setstate__(state)
        self.counts, self.heard, self.connection = state["counts"], state["note"], None


def test_all_kinds_of_argument_are_recorded():
    state = Everything(1, 5, 6, 7, 8, e=9).__getstate__()
    assert (state["__args"], state["__kwargs"]) == ((1, 5, 6, 7, 8), {"d": 4, "e": 9})
    assert repr(Everything(1)) == "Everything(a=1, b=2, c=3, d=4)"


def test_the_constructor_keeps_its_signature_and_errors():
    Everything(1)
    assert list(inspect.signature(Everything).parameters) == ["a", "b", "c", "rest", "d", "more"]
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'a'"):
        Everything()


@pytest.mark.parametrize(
    "cls", [SerializableFirst, SerializableLast, NoConstructor, BeforeEnv, WithOtherMetaclasses, Data, Slotted]
)
def test_any_order_of_bases_records_and_saves(cls):
    obj = cls(3)
    assert (obj.x, obj.__getstate__()["__args"]) == (3, (3,))
    obj.x = 4
    assert (pickled(obj).x, copy.copy(obj).x, Serializable.clone(obj).x, Serializable.clone(obj, x=5).x) == (4, 4, 3, 5)


def test_an_env_is_serializable():
    assert isinstance(Point(), Serializable)
    assert issubclass(rlframe.HopperEnv, Serializable)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_shared_references_cycles_and_bound_methods_survive(duplicate):
    parent, child = Bag(), Bag()
    parent.child, child.parent, parent.callback = child, parent, child.method
    parent.items = child.items = [threading.Lock()]
    parent.items.append(parent.items)
    loaded = duplicate(parent)
    assert loaded.child.parent is loaded is not parent
    assert loaded.callback() is loaded.child
    assert loaded.items is loaded.child.items is loaded.items[1]


@pytest.mark.parametrize("make", [threading.Lock, threading.RLock])
def test_locks_come_back_unlocked_and_shared(make):
    lock = make()
    with lock:
        one, other = pickled([Bag(lock=lock), Bag(locks={"a": (lock,)})])
    assert type(one.lock) is type(lock)
    assert one.lock is other.locks["a"][0]
    assert one.lock.acquire(blocking=False)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("mode", ["w", "a", "w+", "x"])
def test_an_open_log_is_not_emptied(duplicate, mode, tmp_path, monkeypatch):
    with open("log.txt", mode, encoding="utf-16-le") as log:
        log.write("één\n")
        monkeypatch.chdir(tmp_path.parent)
        with duplicate(Bag(log=log)).log as reopened:
            reopened.write("two\n")
    assert (tmp_path / "log.txt").read_text("utf-16-le") == "één\ntwo\n"


def test_files_being_read_closed_files_and_standard_streams():
    Path("data").write_bytes(b"abcdef")
    with open("data", "rb") as reading, open("data") as closed:
        reading.read(2)
        closed.close()
        loaded = pickled(Bag(reading=reading, closed=closed, out=sys.stdout))
    with loaded.reading:
        assert (loaded.reading.read(), loaded.closed.closed, loaded.out) == (b"cdef", True, sys.stdout)


def test_an_attribute_that_the_constructor_made_is_rebuilt_with_one_warning():
    client = Client(Counter())
    started(client.env)
    client.calls = 7
    with pytest.warns(UserWarning, match=r"Client\.database \(sqlite3\.Connection\)"):
        saved = pickle.dumps(client)
    with warnings.catch_warnings(action="error"):
        pickle.dumps(client)
    before = global_state()
    loaded = pickle.loads(saved)
    assert global_state() == before
    assert (loaded.env.episode, loaded.env.t, loaded.noise) == (2, 5, client.noise)
    assert pickled(loaded).database.execute("select calls()").fetchone() == (7,)


@pytest.mark.filterwarnings("error::UserWarning")
def test_rebuilding_leaves_the_constructors_files_alone():
    client = QuietClient(log="log")
    client.log.write("one\n")
    client.table.writerow(["one"])
    loaded = pickled(client)
    loaded.log.write("two\n")
    loaded.log.close()
    loaded.table.writerow(["two"])
    assert Path("log").read_text() == Path("log.csv").read_text() == "header\none\ntwo\n"


@pytest.mark.parametrize("name", ["later", "brand_new"])
def test_an_unpicklable_attribute_added_later_is_named(name):
    client = QuietClient()
    with socket.socket() as connection:
        setattr(client, name, connection)
        with pytest.raises(pickle.PicklingError, match=rf"QuietClient\.{name} \(socket\.socket\).*__getstate__"):
            pickle.dumps(client)


def test_an_unpicklable_argument_is_named():
    with pytest.raises(rlframe.SaveError, match=r"Everything: its constructor argument a \(generator\)"):
        pickle.dumps(Everything(x for x in ()))


def test_lambdas_and_local_classes_go_through_cloudpickle():
    class Local(Serializable):
        def __init__(self, factor):
            self.scale = lambda x: x * factor * self.bonus

    obj = Local(3)
    obj.bonus = 2
    loaded = cloudpickle.loads(cloudpickle.dumps(obj))
    loaded.bonus = 10
    assert (obj.scale(1), loaded.scale(1), repr(Local(4))) == (6, 30, "Local(factor=4)")


def test_own_getstate_adds_and_removes_keys():
    obj = OwnState()
    obj.counts[0], obj.other = 5, 6
    with socket.socket() as obj.connection:
        loaded = pickled(obj)
    assert (loaded.counts, loaded.other, loaded.heard, hasattr(loaded, "note")) == ([5], 6, "hello", False)


def test_a_state_of_only_arguments_calls_the_constructor():
    obj = Everything.__new__(Everything)
    obj.__setstate__({"__args": (1,), "__kwargs": {"d": 7}})
    assert pickled(obj).values == (1, 2, 3, (), 7, {})


def test_clone_carries_a_copy_of_what_getstate_adds_and_nothing_else():
    obj = OwnState(2)
    obj.counts[0], obj.other = 5, 6
    clone = Serializable.clone(obj, size=3)
    assert (clone.size, clone.counts, clone.other) == (3, [5], 0)
    assert clone.counts is not obj.counts
    with pytest.raises(TypeError, match="colour"):
        Serializable.clone(obj, colour=1)


def test_clone_clones_envs_and_shares_other_arguments():
    env, network = Point(), Plain()
    clone = Serializable.clone(Bag(envs=[env, env], network=network))
    assert clone.envs[0] is clone.envs[1] is not env
    assert clone.network is network


def test_an_unseeded_clone_has_its_own_stream():
    seeded, unseeded = rlframe.HopperEnv(seed=1), rlframe.HopperEnv()
    assert (Serializable.clone(seeded).reset() == seeded.reset()).all()
    assert (Serializable.clone(unseeded).reset() != unseeded.reset()).any()


class Versioned(Serializable):
    def __init__(self):
        self.degrees = 180


def test_old_state_is_migrated_and_newer_state_is_refused(monkeypatch):
    def migrate_state(state, version):
        state["turns"], state["was"] = state.pop("degrees") / 360, version

    old = pickle.dumps(Versioned())
    with monkeypatch.context() as patch:
        patch.setattr(Versioned, "state_version", 2)
        with pytest.raises(pickle.UnpicklingError, match=r"Define Versioned\.migrate_state"):
            pickle.loads(old)
        patch.setattr(Versioned, "migrate_state", staticmethod(migrate_state))
        new = pickle.dumps(pickle.loads(old))
        loaded = pickle.loads(new)
        assert (loaded.turns, loaded.was, hasattr(loaded, "degrees")) == (0.5, 1, False)
    with pytest.raises(pickle.UnpicklingError, match="state_version 2"):
        pickle.loads(new)


def versioned(name, version, *bases, module=__name__):
    def migrate_state(state, was):
        state["migrated"] = [*state.get("migrated", ()), (module, name, was)]

    own = {"state_version": version, "migrate_state": staticmethod(migrate_state)} if version > 1 else {}
    return type(name, bases or (Serializable,), {"__module__": module, **own})


def migrations(old, new, format_version):
    state = old().__getstate__()
    if format_version == 1:
        own = ((base.__name__, vars(base).get("state_version", 1)) for base in old.__mro__)
        state["__versions"] = {name: version for name, version in own if version != 1}
    loaded = new.__new__(new)
    loaded.__setstate__(state)
    return getattr(loaded, "migrated", [])


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_subclass_migrates_when_it_has_its_bases_name_or_drops_that_base(format_version):
    base = versioned("Robot", 2, module="library")
    namesake, raised = versioned("Robot", 1, base), versioned("Robot", 2, base)
    assert migrations(namesake, raised, format_version) == [(__name__, "Robot", 1)]
    assert migrations(versioned("Mine", 1, base), versioned("Mine", 2), format_version) == [(__name__, "Mine", 1)]


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_base_that_is_renamed_or_moved_keeps_its_version(format_version):
    old = versioned("Mine", 1, versioned("Base", 2))
    assert migrations(old, versioned("Mine", 1, versioned("Base", 2, module="moved")), format_version) == []
    assert migrations(old, versioned("Mine", 1, versioned("Better", 3)), format_version) == [(__name__, "Better", 2)]


def test_source_leads_to_the_real_definition():
    assert "class HopperEnv(" in inspect.getsource(rlframe.HopperEnv)
    assert "def save(" in inspect.getsource(rlframe.save)
