"""A real two-node Ray cluster on this machine, and the scenarios that test_ray.py runs on it.

By default Ray probes a public address and asks cloud metadata addresses. `loopback_settings` stops that.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
from subjects import GlobalNoise, GoalCheetah
from support import assert_identical, command, pickled, play, run_script, start, started, wait_until

import rlframe as rl


def loopback_settings(home):
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ADDRESS": None,
        "HOME": str(home),
    }


class LocatedCheetah(GoalCheetah):
    batched = True

    def node(self):
        return sys.modules["ray"].get_runtime_context().get_node_id()


class WaitsOnNode:
    """A policy that, on one node, says that it is in mid-episode and then waits to be killed."""

    def __init__(self, node, folder):
        self.node, self.folder, self.steps = node, folder, 0

    def __call__(self, observations):
        self.steps += 1
        if self.steps == 5 and self.node and sys.modules["ray"].get_runtime_context().get_node_id() == self.node:
            (self.folder / "midway").touch()
            time.sleep(600)
        return np.tanh(observations[:, :6]) + 0.1 * np.random.randn(6)


def results_equal_local_ones(cluster):
    for make in (GoalCheetah, GlobalNoise):
        local = started(rl.EnvBatcher(make, n=5, seed=0, auto_reset=True))
        with started(rl.EnvBatcher(make, n=5, seed=0, auto_reset=True, backend="ray", workers=2)) as remote:
            assert_identical(play(remote, 20), play(local, 20))
            assert remote.reset().flags.writeable
            local.reset()
            for backend, workers in (("ray", 3), ("serial", None)):
                with pickled(remote) as moved:
                    moved.set_backend(backend, workers)
                    assert_identical(play(moved, 5), play(pickled(local), 5))
            remote.set_attr("frame_skip", [1, 2, 3, 4, 5])
            assert remote.get_attr("frame_skip") == [1, 2, 3, 4, 5]


def training_gives_the_same_table(cluster):
    def numbers(folder):
        return [line.rpartition(",")[0] for line in Path(folder, "progress.csv").read_text().splitlines()]

    command("train", "hopper", "--dir", "local", "--iterations", 6)
    for stop, options in (
        (2, ["--backend", "ray", "--workers", 3]),
        (4, []),
        (6, ["--backend", "ray", "--workers", 2]),
    ):
        command(
            "train", "hopper", "--dir", "mixed", "--iterations", stop, *options, env={"RAY_ADDRESS": cluster.address}
        )
    assert numbers("mixed") == numbers("local")


def a_closed_batch_saves_without_the_cluster(cluster):
    source = """
        import ray, rlframe as rl
        from support import assert_identical, play, started

        local = started(rl.EnvBatcher(rl.HopperEnv, n=3, seed=0))
        with started(rl.EnvBatcher(rl.HopperEnv, n=3, seed=0, backend="ray", workers=2)) as remote:
            pass
        ray.shutdown()
        rl.save(remote, "closed.rlf")
        loaded = rl.load("closed.rlf")
        loaded.set_backend("serial")
        assert_identical(play(loaded, 20), play(local, 20))
        print(ray.is_initialized())
    """
    assert run_script(source, env={"RAY_ADDRESS": cluster.address}).endswith("False")


def training_saves_on_sigterm(cluster):
    arguments = "-m", "rlframe", "train", "hopper", "--dir", "stopped", "--backend", "ray", "--workers", 2
    with start(*arguments, env={"RAY_ADDRESS": cluster.address}) as child:
        try:
            wait_until(Path("stopped/checkpoint-000002.rlf").exists, seconds=120)
            child.terminate()
            out, err = child.communicate(timeout=120)
        finally:
            child.kill()
    assert child.returncode == 128 + signal.SIGTERM, err
    assert f"saved after iteration {rl.load('stopped').iteration}." in out


def a_programs_own_ray_init_leaves_stop_requests_working(cluster):
    source = """
        import ray, signal, rlframe

        with rlframe.Checkpointer("own") as checkpoints:
            ray.init()
            while not checkpoints.stop_requested:
                signal.raise_signal(signal.SIGTERM)
        print(checkpoints.stop_signal.name)
    """
    assert run_script(source, env={"RAY_ADDRESS": cluster.address}).endswith("SIGTERM")


def with_a_shard_on(node, make):
    """A batch from `make` of which a part runs on `node`. Ray takes an actor's placement only as a wish."""
    deadline = time.monotonic() + 120
    while node.node_id not in (batch := make()).call("node"):
        batch.close()
        assert time.monotonic() < deadline, "no shard came to run on the node"
    return batch


def a_node_is_lost_in_mid_rollout(cluster):
    [node] = cluster.worker_nodes

    def kill_node():
        while not os.path.exists("midway"):
            time.sleep(0.05)
        cluster.remove_node(node, allow_graceful=False)

    local = started(rl.EnvBatcher(LocatedCheetah, n=8, seed=0))
    remote = with_a_shard_on(node, lambda: rl.EnvBatcher(LocatedCheetah, n=8, seed=0, backend="ray", workers=4))
    with started(remote):
        threading.Thread(target=kill_node, daemon=True).start()
        paths = remote.rollout(WaitsOnNode(node.node_id, Path.cwd()), 20)
        assert os.path.exists("midway")
        assert_identical(paths, local.rollout(WaitsOnNode(None, None), 20))
        assert_identical(remote.reset(), local.reset())


SCENARIOS = (
    results_equal_local_ones,
    training_gives_the_same_table,
    a_closed_batch_saves_without_the_cluster,
    training_saves_on_sigterm,
    a_programs_own_ray_init_leaves_stop_requests_working,
    a_node_is_lost_in_mid_rollout,  # Last: it leaves one node.
)


def main():
    import ray
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False, **small})
    try:
        cluster.add_node(**small)
        ray.init(address=cluster.address)
        for scenario in SCENARIOS:
            scenario(cluster)
            print(f"passed {scenario.__name__}", flush=True)
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main()
