import pytest
from subjects import GlobalNoise
from support import assert_identical

import rlframe as rl

BATCHES = [(rl.HopperEnv, "native"), (GlobalNoise, "serial"), (GlobalNoise, "process")]


@pytest.mark.parametrize(("env_class", "backend"), BATCHES)
def test_a_list_gives_each_member_its_seed_and_none_keeps_a_stream(env_class, backend):
    batch, twin = (rl.EnvBatcher(env_class, n=3, seed=0, backend=backend, workers=2) for _ in range(2))
    with batch, twin:
        batch.seed([5, 6, 7])
        twin.seed([5, 6, 7])
        single = env_class()
        single.seed(7)
        first = batch.reset()
        assert_identical(first[2], single.reset())
        twin.reset()
        batch.seed([None, None, 5])
        observations = batch.reset()
        assert_identical((observations[:2], observations[2]), (twin.reset()[:2], first[0]))
        assert batch.backend == backend


@pytest.mark.parametrize(("seeds", "error"), [([1, 2], ValueError), ([1, -2, 3], ValueError), ([1, 2, 0.5], TypeError)])
def test_a_bad_list_seeds_no_member(seeds, error):
    batch, twin = (rl.EnvBatcher(rl.HopperEnv, n=3, seed=0) for _ in range(2))
    with pytest.raises(error, match="seed"):
        batch.seed(seeds)
    assert_identical(batch.reset(), twin.reset())
