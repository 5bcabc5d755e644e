import numpy as np
import pytest
from support import assert_identical, pickled

from rlframe.spaces import Box, Dict, Discrete, Product

SPACES = {
    "box": (lambda: Box(-1, 2, (2, 3)), 6),
    "scalar": (lambda: Box(0, 1), 1),
    "open": (lambda: Box([-np.inf, 0, -np.inf], [np.inf, np.inf, 0]), 3),
    "image": (lambda: Box(0, 255, (4, 5), np.uint8), 20),
    "discrete": (lambda: Discrete(4, start=-1), 4),
    "product": (lambda: Product(Discrete(2), Box(0, 1, (3,), np.float32)), 5),
    "dict": (lambda: Dict(b=Discrete(2), a=Product([Discrete(3), Box(0, 1, (1,))])), 6),
}


@pytest.mark.parametrize(("make", "flat_dim"), SPACES.values(), ids=SPACES)
def test_samples_are_contained_and_flatten_both_ways(make, flat_dim):
    space = make()
    samples = [space.sample() for _ in range(20)]
    assert all(map(space.contains, samples))
    matrix = space.flatten_n(samples)
    assert matrix.shape == (20, flat_dim) == (20, space.flat_dim)
    low, high = (np.ravel(bound) for bound in space.bounds)
    assert ((low <= matrix) & (matrix <= high)).all()
    assert_identical(list(space.unflatten_n(matrix)), samples)
    assert_identical(space.unflatten(space.flatten(samples[0])), samples[0])
    assert space.flatten_n([]).shape == (0, flat_dim)


@pytest.mark.parametrize("name", SPACES)
def test_equality_and_sampling_after_a_pickle(name):
    space = SPACES[name][0]()
    twin = pickled(space)
    assert twin == space
    assert hash(twin) == hash(space)
    assert [other for other, (make, _) in SPACES.items() if make() == space] == [name]
    assert_identical(twin.sample(), space.sample())


def test_what_is_not_contained():
    assert not any(map(Box(0, 1, (2,)).contains, ([0, 2], [0], [0, np.nan], "ab", None, [[0], [0, 1]])))
    assert not any(map(Discrete(3).contains, (3, -1, 1.5, "1", [1])))
    assert not Box(0, 9, (1,), int).contains([0.5])
    assert not Dict(a=Discrete(2)).contains({"a": 0, "b": 0})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Box(1, 0), "low must be at most high"),
        (lambda: Box([0, 0], [1, 1], (3,)), "fit the shape"),
        (lambda: Discrete(0), "n must be"),
        (lambda: Discrete(2).flatten(2), "from 0 to 1"),
        (lambda: Box(0, 1, (2,)).unflatten([1, 2, 3]), r"shape \(2,\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 256, "u1"), (-1, 1, "u1"), (0.0, [1.0, 128.0], "i1"), (0, 2.0**63, "i8"), (0, 2**70, "u8"), (0.2, 0.8, "i4")],
)
def test_a_box_refuses_bounds_that_its_dtype_cannot_hold(low, high, dtype):
    with pytest.raises(ValueError, match=np.dtype(dtype).name):
        Box(low, high, dtype=dtype)


def test_an_integer_box_holds_only_what_lies_between_its_bounds():
    assert Box([0.5, -3.5], [2.5, -0.5], dtype=int) == Box([1, -3], [2, -1], dtype=int)
    assert Box(-np.inf, np.inf, dtype=np.uint8) == Box(0, 255, dtype=np.uint8)


def test_a_dict_says_where_its_parts_are_when_flattened():
    space = Dict(arm=Box(-1, 1, (2, 2)), gear=Discrete(3), goal=Box(-1, 1, (1,)))
    assert space.flat_indices() == {"arm": range(4), "gear": range(4, 7), "goal": range(7, 8)}
