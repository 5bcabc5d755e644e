"""What routing.py assumes of the insides of NumPy and of `random`."""

import pickle
import random

import numpy as np
import pytest
from support import assert_identical, global_state

from rlframe.batch import routing
from rlframe.batch.streams import own_streams

SEED = 8

NUMPY_CALLS = {
    (): "rand randn random random_sample ranf sample standard_cauchy standard_exponential standard_normal get_state",
    (3,): "bytes chisquare choice exponential pareto permutation poisson power randint random_integers rayleigh "
    "standard_gamma standard_t weibull zipf seed",
    (0.3,): "geometric logseries",
    (2, 3): "beta f gamma gumbel laplace logistic lognormal noncentral_chisquare normal uniform vonmises wald",
    (9, 0.3): "binomial negative_binomial",
    (5, 6, 7): "hypergeometric noncentral_f triangular",
    ((1, 2),): "dirichlet",
    (9, (0.3, 0.7)): "multinomial",
    ((0, 0), ((1, 0), (0, 1))): "multivariate_normal",
}
PYTHON_CALLS = {
    (): "random getstate",
    (9,): "expovariate getrandbits paretovariate randbytes randrange seed",
    (2, 9): "betavariate gammavariate gauss lognormvariate normalvariate randint triangular uniform vonmisesvariate "
    "weibullvariate",
    (9, 0.3): "binomialvariate" if hasattr(random, "binomialvariate") else "",
    (range(99),): "choice choices",
    (range(99), 3): "sample",
}
BOUND_EARLY = dict(vars(random))  # As `from random import uniform` has them.
BYPASS_WHEN_BOUND_EARLY = ("random", "getrandbits", "seed", "getstate", "setstate")


def by_name(calls):
    return {name: args for args, names in calls.items() for name in names.split()}


def own_numpy():
    return np.random.RandomState(np.random.MT19937([SEED, 1]))


def own_python():
    return random.Random(SEED + 2**64)


def in_a_member(draw):
    """The result of `draw` as the first thing that a member does. The program's streams must stay as they are."""
    before = global_state(), random.getstate()
    with own_streams([SEED], [None]) as enter:
        enter(0)
        result = draw()
    assert (global_state(), random.getstate()) == before
    return result


@pytest.mark.parametrize(
    ("draw", "source"),
    [
        (np.random.rand, 0),
        (lambda: np.random.bytes(4 * 624), 0),
        (random.random, 1),
        (lambda: random.randbytes(4 * 624), 1),
    ],
)
def test_a_draw_moves_the_position_of_its_stream_alone_even_by_a_whole_cycle(draw, source):
    before = routing.positions()
    draw()
    assert [a != b for a, b in zip(before, routing.positions(), strict=True)] == [source == 0, source == 1]


def test_these_tests_know_every_function_of_both_modules():
    numpys = {name for name in np.random.mtrand.__all__ if not isinstance(getattr(np.random, name), type)}
    assert numpys - {"get_bit_generator", "set_bit_generator"} == {*by_name(NUMPY_CALLS), "shuffle", "set_state"}
    assert set(random.__all__) - {"Random", "SystemRandom"} == {*by_name(PYTHON_CALLS), "shuffle", "setstate"}


@pytest.mark.filterwarnings("ignore:This function is deprecated")
@pytest.mark.parametrize(("name", "args"), by_name(NUMPY_CALLS).items())
def test_numpy_takes_the_lock_before_it_uses_the_bit_generator(name, args):
    own = own_numpy()
    expected = getattr(own, "random_sample" if name in ("ranf", "sample") else name)(*args), own.rand()
    assert_identical(in_a_member(lambda: (getattr(np.random, name)(*args), np.random.rand())), expected)


@pytest.mark.parametrize("make", [lambda: list(range(9)), lambda: np.arange(9), lambda: np.arange(18).reshape(9, 2)])
def test_each_of_numpys_ways_to_shuffle_takes_the_lock(make):
    found, expected = make(), make()
    in_a_member(lambda: np.random.shuffle(found))
    own_numpy().shuffle(expected)
    assert_identical(found, expected)


def test_a_state_that_is_set_first_of_all_is_the_members():
    numpys, pythons = np.random.RandomState(1), random.Random(1)
    numpys.randn(), pythons.gauss()

    def draw():
        np.random.set_state(numpys.get_state()), random.setstate(pythons.getstate())
        return np.random.randn(2).tolist(), random.gauss(), random.gauss()

    assert in_a_member(draw) == (numpys.randn(2).tolist(), pythons.gauss(), pythons.gauss())


def test_the_second_gaussian_stays_with_whoever_drew_the_first():
    programs = np.random.RandomState(1), random.Random(1)
    np.random.seed(1), random.seed(1)
    assert (np.random.randn(), random.gauss()) == (programs[0].randn(), programs[1].gauss())
    numpys, pythons = own_numpy(), own_python()
    found = in_a_member(lambda: [(np.random.randn(), random.gauss()) for _ in range(3)])
    assert found == [(numpys.randn(), pythons.gauss()) for _ in range(3)]
    assert (np.random.randn(), random.gauss()) == (programs[0].randn(), programs[1].gauss())


def test_a_program_keeps_a_bit_generator_of_another_kind():
    usual, other = np.random.get_bit_generator(), np.random.PCG64(1)
    np.random.set_bit_generator(other)
    try:
        with own_streams([SEED], [None]) as enter:
            enter(0)
            np.random.seed(4)
            assert np.random.rand() == np.random.RandomState(4).rand()
        assert np.random.get_bit_generator() is other
        assert np.random.rand() == np.random.RandomState(np.random.PCG64(1)).rand()
    finally:
        np.random.set_bit_generator(usual)


def test_the_stand_ins_pickle_as_what_they_stand_for():
    bits, function = pickle.loads(in_a_member(lambda: pickle.dumps((np.random.get_bit_generator(), random.random))))
    assert np.random.RandomState(bits).rand() == own_numpy().rand()
    assert function is random.random


def test_the_functions_of_random_are_methods_of_one_instance():
    names = set(random.__all__) - {"Random", "SystemRandom"}
    assert {getattr(random, name).__self__ for name in names} == {routing.SHARED_RANDOM}


@pytest.mark.parametrize(("name", "args"), by_name(PYTHON_CALLS).items())
def test_random_draws_through_the_routed_methods(name, args):
    def draw():
        function = getattr(random, name) if name in BYPASS_WHEN_BOUND_EARLY else BOUND_EARLY[name]
        return function(*args), random.random()

    own = own_python()
    assert in_a_member(draw) == (getattr(own, name)(*args), own.random())


def test_random_shuffles_through_the_routed_methods():
    found, expected = list(range(9)), list(range(9))
    in_a_member(lambda: BOUND_EARLY["shuffle"](found))
    own_python().shuffle(expected)
    assert found == expected


def test_both_modules_are_left_as_they_were():
    bits = np.random.get_bit_generator()
    in_a_member(lambda: (np.random.rand(), random.random()))
    assert np.random.get_bit_generator() is bits
    assert type(routing.SHARED_RANDOM) is random.Random
    assert vars(random) == BOUND_EARLY
