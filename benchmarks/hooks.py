"""The engine: tasks with state and randomised physics, reaching members, and what does not run on threads."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import rlframe
from benchmarks.harness import medians, table, timed, verdict
from benchmarks.sampling import ROBOTS, WORKERS, actions_for, batch_of, name_of, physics_of
from tests.hooked import RoughAnt

MEMBERS = 256


def ants(robot, backend="native"):
    batch = rlframe.EnvBatcher(
        robot, n=MEMBERS, seed=0, auto_reset=True, max_path_length=100, backend=backend, workers=WORKERS
    )
    batch.reset()
    return batch


def rough_ants():
    """the manual's RoughAnt against the plain ant; 256 members, episodes of 100 steps"""
    actions = actions_for(rlframe.AntEnv, 100, MEMBERS)
    rough, plain = medians(
        *(timed(ants(robot).step, actions, MEMBERS) for robot in (RoughAnt, rlframe.AntEnv)), rounds=7
    )
    table(["RoughAnt", "Ant", "ratio"], [[rough, plain, rough / plain]])
    verdict("Ratio", rough / plain, at_most=1.25)


def attributes():
    """microseconds for get_attr of a plain attribute of 256 ants"""
    batches = [ants(rlframe.AntEnv, backend) for backend in ("native", "serial")]
    native, serial = medians(*(timed(batch.get_attr, ["frame_skip", "init_qpos"] * 5) for batch in batches))
    table(["native", "serial", "ratio"], [[native, serial, native / serial]])
    verdict("Ratio", native / serial, at_most=1.25)


def share_on_one_core():
    """the per cent of a batch's step that is spent outside mujoco.batch's threads"""
    rows = []
    for robot in ROBOTS:
        rows.append([name_of(robot), *(_outside_threads(robot, n, steps) for n, steps in ((64, 1000), (4096, 30)))])
    table(["task", "64 members", "4,096 members"], rows)


def _outside_threads(robot, n, steps):
    batch, actions, inside = batch_of(robot, n), actions_for(robot, steps, n), []

    def clocked(call):
        def run(*args):
            start = time.perf_counter()
            call(*args)
            inside.append(time.perf_counter() - start)

        return run

    batch.step(actions[0])
    threads = physics_of(batch).batch
    threads.step, threads.forward = clocked(threads.step), clocked(threads.forward)
    microseconds = timed(batch.step, actions)()
    return 100 * (1 - sum(inside) * 1e6 / steps / microseconds)


class Sculpture(rlframe.MujocoEnv):
    batched = True


def large_model():
    """milliseconds to make and reset 64 members of a robot with 20 MB of meshes, against one env"""
    with tempfile.TemporaryDirectory() as folder:
        path = _model_with_meshes(Path(folder))
        first = timed(lambda path: Sculpture(path).reset(), [path])()
        one = timed(lambda path: Sculpture(path).reset(), [path])
        many = timed(lambda path: rlframe.EnvBatcher(Sculpture, (path,), n=64, workers=WORKERS).reset(), [path])
        alone, together = (statistics.median(run() for _ in range(5)) for run in (one, many))
    rows = [
        ["compiling it", first / 1e3, (first + together - alone) / 1e3],
        ["compiled before", alone / 1e3, together / 1e3],
    ]
    table(["the model", "one env", "64 members", "ratio"], [[*row, row[2] / row[1]] for row in rows])
    verdict("Ratio, with the model compiled before", together / alone, at_most=10)


def _model_with_meshes(folder, meshes=4, triangles=100_000):
    for index in range(meshes):
        records = np.zeros(triangles, [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
        records["corners"] = np.random.default_rng(index).random((triangles, 3, 3))
        (folder / f"{index}.stl").write_bytes(bytes(80) + np.uint32(triangles).tobytes() + records.tobytes())
    assets = "".join(f'<mesh name="m{index}" file="{index}.stl" inertia="shell"/>' for index in range(meshes))
    geoms = "".join(f'<geom type="mesh" mesh="m{index}" contype="0" conaffinity="0"/>' for index in range(meshes))
    (folder / "model.xml").write_text(
        f'<mujoco><asset>{assets}</asset><worldbody><body><joint name="j"/>{geoms}</body></worldbody>'
        '<actuator><motor joint="j"/></actuator></mujoco>'
    )
    return folder / "model.xml"
