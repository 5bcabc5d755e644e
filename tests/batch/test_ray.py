import pytest
from ray_cluster import SCENARIOS, loopback_settings
from support import TESTS, python

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    return python(TESTS / "ray_cluster.py", env=loopback_settings(folder), cwd=folder, check=False, timeout=600)


@pytest.mark.parametrize("scenario", [scenario.__name__ for scenario in SCENARIOS])
def test_on_a_two_node_cluster(outcome, scenario):
    assert f"passed {scenario}" in outcome.stdout, outcome.stderr[-5000:]
