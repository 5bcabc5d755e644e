"""What `check_resume` takes for a difference, and what it does not. Here both sides are in one process."""

import collections
import datetime
import io
import itertools
import logging
import random
import threading
import tracemalloc
import types

import cases
import numpy as np
import pytest
import subjects
from support import started

import rlframe
from rlframe.testing.differences import compare
from rlframe.testing.snapshot import Walk

Run = types.SimpleNamespace


def snapshot(value):
    return Walk(value, frozenset({"seconds"})).snapshot


def difference(original, copy):
    """The error for two values, or None."""
    try:
        compare(snapshot(original), snapshot(copy), 0)
    except rlframe.ResumeCheckError as error:
        return error
    return None


def reloaded(value):
    rlframe.save(value, "saved.rlf")
    return rlframe.load("saved.rlf")


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class Cached(rlframe.Serializable):
    _transient = ("memory",)

    def __init__(self, value):
        self.memory = value


def closure(value):
    def recursive():
        return value, recursive

    return recursive


def advanced(iterator, steps):
    collections.deque(itertools.islice(iterator, steps), 0)
    return iterator


def drawn(rng, times):
    for _ in range(times):
        rng.random()
    return rng


def chain(end):
    for _ in range(3000):
        end = [end]
    return end


MAKERS = {
    "sign of zero": lambda n: (0.0, -0.0)[n],
    "last bit": lambda n: np.float32(1) + n * np.finfo(np.float32).eps,
    "int or float": lambda n: (1, 1.0)[n],
    "dtype": lambda n: np.zeros(3, ("i8", "f8")[n]),
    "strided array": lambda n: np.append(np.full(1 << 20, np.nan), n)[::2],
    "structured array": lambda n: np.array([(1, n)], np.dtype("u1,f8", align=True)),
    "object array": lambda n: np.array([[n], None], object),
    "mask": lambda n: np.ma.array([1, 2], mask=[0, n]),
    "long list": lambda n: [*range(500), n],
    "long text": lambda n: f"{'a' * 200}{n}{'a' * 200}",
    "order of keys": lambda n: dict.fromkeys(("ab", "ba")[n]),
    "objects as keys": lambda n: {Slotted(n): 0},
    "set": lambda n: {"a", (1, n), *map(Slotted, range(n, 9))},
    "maxlen": lambda n: collections.deque([1], 5 + n),
    "slot": Slotted,
    "a user's transient": Cached,
    "closure": closure,
    "bound method": lambda n: [n].append,
    "iterator": lambda n: advanced(iter([1, 2, 3]), n),
    "generator": lambda n: advanced((i for i in range(5)), n + 1),
    "date": lambda n: datetime.date(2020, 1, 1 + n),
    "text buffer": lambda n: io.StringIO("a" * n),
    "Generator": lambda n: drawn(np.random.default_rng(0), n),
    "RandomState": lambda n: drawn(np.random.RandomState(0), n),
    "Random": lambda n: drawn(random.Random(0), n),
    "logger": lambda n: logging.getLogger(f"run{n}"),
    "deep nesting": chain,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_equal_values_pass_and_the_smallest_change_is_found(make):
    assert difference(Run(value=make(0)), Run(value=make(0))) is None
    assert difference(Run(value=make(0)), Run(value=make(1))).path.startswith("SimpleNamespace.value")


def test_missing_and_added_attributes_are_found():
    assert difference(Run(a=1, b=None), Run(a=1)).path == "SimpleNamespace.b"
    assert difference(Run(a=1), Run(a=1, b=None)).path == "SimpleNamespace.b"
    assert difference({"a": 1, "b": 2}, {"b": 2}).path == "dict['a']"
    assert difference(Run(a=1, b=2), Run(b=2, a=1)) is None


def test_two_names_for_one_object_must_stay_so():
    rows = [1]
    error = difference(Run(a=rows, b=rows), Run(a=[1], b=[1]))
    assert error.path == "SimpleNamespace.b"
    assert "the same object as SimpleNamespace.a" in str(error) and "came back apart" in str(error)


def test_arrays_that_share_memory_must_stay_so():
    base, other = np.zeros((4, 4)), np.zeros((4, 4))
    assert difference(Run(all=base, part=base[:, 1]), Run(all=other, part=other[:, 1])) is None
    error = difference(Run(all=base, part=base[:, 1]), Run(all=other, part=np.zeros(4)))
    assert "shares memory with SimpleNamespace.all" in str(error) and "came back apart" in str(error)
    assert difference([base[:, 0], base[:, 1]], [np.zeros(4), np.zeros(4)]) is None


def test_files_are_compared_by_path_and_mode():
    with open("a", "w") as written, open("a", "a") as appended, open("a") as read, open("b", "w") as other:
        written.write("text")
        assert difference([written, threading.Lock()], [appended, threading.Lock()]) is None
        assert difference([written], [read]).path == difference([written], [other]).path == "list[0]"


def test_a_large_array_is_not_copied():
    array = np.ones((4000, 2000))
    tracemalloc.start()
    snapshot([array, array.T])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 8


@pytest.mark.parametrize(
    "name",
    ["GoalAnt", "BareStepAnt", "Sampler-batch", "batch-serial", "state-finger-spin", "gymnasium-Ant-v5", "BipedalEnv"],
)
def test_a_loaded_copy_is_the_same_until_it_is_stepped(name):
    original = cases.begin(name)
    copy = reloaded(original)
    assert difference(original, copy) is None
    cases.carry_on(copy, 1)
    assert difference(original, copy) is not None


def test_physics_is_compared_by_field():
    env = started(subjects.GoalAnt())
    for field, change in (("qacc_warmstart", lambda e: e.data), ("geom_friction", lambda e: e.model)):
        copy = reloaded(env)
        getattr(change(copy), field)[0] += 1e-9
        assert difference(env, copy).path.endswith(field)


def test_the_physics_of_other_suites_is_compared():
    suite, lander = cases.begin("state-finger-spin"), cases.begin("gymnasium-LunarLander-v3")
    copy = reloaded(suite)
    copy.physics.data.qvel[0] += 1e-9
    assert difference(suite, copy).path.endswith("qvel")
    copy = reloaded(lander)
    copy.env.unwrapped.lander.angularVelocity += 1e-3
    assert difference(lander, copy).path.endswith("world.bodies")


@pytest.mark.parametrize("backend", ["native", "serial", "process"])
def test_the_members_of_a_batch_are_compared(backend):
    with started(rlframe.EnvBatcher(subjects.GoalCheetah, n=2, backend=backend, workers=1)) as batch:
        copy = reloaded(batch)
        assert difference(batch, copy) is None
        batch.call("set_state", np.zeros(9), np.zeros(9))
        assert difference(batch, copy) is not None


@pytest.mark.heavy
def test_tensors_are_compared_with_their_gradients_and_storage():
    import torch

    def make(seed=0):
        torch.manual_seed(seed)
        net = torch.nn.Sequential(torch.nn.Linear(2, 2))
        net(torch.ones(2)).sum().backward()
        odd = [torch.ones(2, dtype=torch.bfloat16), torch.eye(2).to_sparse(), torch.Generator().manual_seed(0)]
        return Run(net=net, view=net[0].bias.data[:1], odd=odd)

    assert difference(make(), make()) is None
    assert difference(make(), make(1)).path is not None
    copy = make()
    copy.net[0].weight.grad = None
    assert difference(make(), copy).path == "SimpleNamespace.net.0.weight.grad"
    copy = make()
    copy.view = copy.view.clone()
    assert "came back apart" in str(difference(make(), copy))
