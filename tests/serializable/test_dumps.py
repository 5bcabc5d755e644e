"""Each dump searches an object once, and no dump changes another."""

import copy
import io
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from support import pickled, started

import rlframe as rl
from rlframe.serializable import graph

PICKLERS = [pickle.Pickler, pickle._Pickler, cloudpickle.Pickler]


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Bag(rl.Serializable):
    def __init__(self, **attributes):
        vars(self).update(attributes)


class AddsAKey(Bag):
    def __reduce_ex__(self, protocol):
        make, args, state, *rest = super().__reduce_ex__(protocol)
        return make, args, state | {"added": 1}, *rest


class ReadsItsState(Bag):
    def __reduce_ex__(self, protocol):
        make, args, state, *rest = super().__reduce_ex__(protocol)
        state["rows"] = state["rows"][-1:]
        return make, args, state, *rest


class PicklesInside:
    def __getstate__(self):
        return {"inner": pickle.dumps(Bag(rows=[[1]]))}


def saved(obj):
    rl.save(obj, "saved.rlf")
    return rl.load("saved.rlf")


@pytest.mark.parametrize("kind", PICKLERS)
@pytest.mark.parametrize("size", [0, 100])
def test_a_pickler_that_stays_alive_does_not_kill_a_later_copys_view(kind, size):
    one, other = started(rl.HopperEnv()), started(rl.HopperEnv())
    one.shared = other.shared = Plain(notes=[[n] for n in range(size)])
    (pickler := kind(io.BytesIO())).dump(one)
    other.shared.view = other.data.qpos
    loaded = pickled(other)
    assert np.shares_memory(loaded.shared.view, loaded.data.qpos)
    del pickler


@pytest.mark.parametrize("kind", PICKLERS)
@pytest.mark.parametrize(
    "change", [{"count": 1}, {"lock": None}, {"more": threading.Lock()}, {"notes": [[threading.Lock()]]}]
)
def test_a_pickle_has_the_same_bytes_whichever_picklers_are_alive(kind, change):
    helper = Plain(lock=threading.Lock(), count=0, notes=[[n] for n in range(50)])
    (pickler := kind(io.BytesIO())).dump(Bag(helper=helper))
    vars(helper).update(change)
    beside = pickle.dumps(later := Bag(helper=helper))
    del pickler
    assert beside == pickle.dumps(later)


def test_picklers_that_take_turns_each_see_the_present_and_keep_what_is_shared():
    first, second = Plain(lock=threading.Lock()), Plain()
    one, other = pickle.Pickler(file := io.BytesIO()), pickle.Pickler(io.BytesIO())
    one.dump(Bag(first=first))
    other.dump(Bag(first=first, second=second))
    second.lock = threading.Lock()
    one.dump(Bag(first=first, second=second))
    unpickler = pickle.Unpickler(io.BytesIO(file.getvalue()))
    earlier, later = unpickler.load(), unpickler.load()
    assert earlier.first is later.first
    assert not later.second.lock.locked()


def test_a_pickler_whose_memo_is_cleared_starts_afresh():
    helper, pickler = Plain(), pickle.Pickler(file := io.BytesIO())
    pickler.dump(Bag(helper=helper))
    pickler.clear_memo()
    helper.lock, start = threading.Lock(), file.tell()
    pickler.dump(Bag(helper=helper))
    assert not pickle.loads(file.getvalue()[start:]).helper.lock.locked()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_dump_inside_a_dump_leaves_shared_objects_shared(protocol):
    helper = Plain(lock=threading.Lock())
    one, _, other = pickle.loads(pickle.dumps([Bag(helper=helper), PicklesInside(), Bag(helper=helper)], protocol))
    assert one.helper is other.helper


def test_threads_pickle_one_object_at_once():
    helper = Plain(locks=[[threading.Lock()] for _ in range(50)])
    with ThreadPoolExecutor(4) as pool:
        for loaded in pool.map(pickled, [[Bag(helper=helper) for _ in range(20)]] * 40):
            assert len({id(bag.helper) for bag in loaded}) == 1


def test_a_subclass_may_edit_the_state_in_its_own_reduction():
    loaded = pickled([ReadsItsState(rows=[1, 2], lock=threading.Lock()), AddsAKey(lock=threading.Lock())])
    assert (loaded[0].rows, loaded[0].lock.locked(), loaded[1].added, loaded[1].lock.locked()) == ([2], False, 1, False)


def calls_of(function, *args):
    calls, before = [], sys.getprofile()
    sys.setprofile(lambda *_: calls.append(None))
    try:
        function(*args)
    finally:
        sys.setprofile(before)
    return len(calls)


@pytest.mark.parametrize("duplicate", [pickled, cloudpickle.dumps, copy.deepcopy, saved])
@pytest.mark.parametrize(
    "child",
    [
        lambda owner: Bag(owner=owner),
        lambda owner: Bag(link=Plain(owners=[owner])),
        lambda owner: Bag(siblings=owner.children, lock=threading.Lock()),
        lambda owner: AddsAKey(owner=owner),
    ],
    ids=["direct", "through-a-helper", "siblings", "own-reduction"],
)
def test_the_work_grows_linearly_with_the_children_that_point_back_at_a_plain_owner(duplicate, child):
    def family(size):
        owner = Plain(children=[])
        owner.children += [child(owner) for _ in range(size)]
        return owner

    duplicate(family(1))
    assert calls_of(duplicate, family(200)) < 11 * calls_of(duplicate, family(20))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, saved])
def test_children_still_point_at_their_plain_owner(duplicate):
    owner = Plain()
    owner.children = [Bag(owner=owner, lock=threading.Lock()) for _ in range(3)]
    loaded = duplicate(owner)
    assert [child.owner for child in loaded.children] == [loaded] * 3


def test_the_walk_gives_each_object_once_and_the_nearest_first_and_no_leaf():
    far, avoided = types.SimpleNamespace(), [[]]
    near = [far, 1.5, saved, Bag, np]
    root = [near, avoided, (near,)]
    near.append(root)
    found = list(graph.referenced(root, [avoided]))
    assert list(map(id, found)) == list(map(id, [root, near, root[2], far, vars(far)]))


def test_a_closure_in_a_plain_pickle_of_1_1_0_finds_its_helpers():
    for name in ("with_empty_cells", "fill_cells"):
        assert pickle.loads(f"crlframe.serializable.survey\n{name}\n.".encode()) is getattr(graph, name)
