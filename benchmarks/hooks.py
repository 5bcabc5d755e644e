"""The engine: tasks with state and randomised physics, reaching members, and what does not run on threads."""

import statistics
import tempfile
import time
from pathlib import Path

import mujoco.batch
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


def with_random_masses(robot):
    class Randomised(robot):
        batched = True
        per_member_model = ("body_mass",)

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.masses = self.model.body_mass.copy()

        def new_episode(self, rng):
            self.model.body_mass[:] = self.masses * rng.uniform(0.8, 1.2)

    return Randomised


def short_episodes():
    """masses drawn anew for each episode, against the plain task; 256 members, episodes of at most 12 steps"""
    rows = []
    for robot in (rlframe.HopperEnv, rlframe.AntEnv):
        actions = actions_for(robot, 48, MEMBERS)
        batches = [batch_of(task, MEMBERS, max_path_length=12) for task in (with_random_masses(robot), robot)]
        randomised, plain = medians(*(timed(batch.step, actions, MEMBERS) for batch in batches), rounds=7)
        rows.append([name_of(robot), randomised, plain, randomised / plain])
    table(["task", "randomised", "plain", "ratio"], rows)
    verdict("Greatest ratio", max(row[3] for row in rows), at_most=1.75)


def state_into_members():
    """microseconds for set_env into 256 ants, against writing that state into a bare mujoco.batch"""
    batch, actions = ants(rlframe.AntEnv), actions_for(rlframe.AntEnv, 10, MEMBERS)
    for action in actions:
        batch.step(action)
    env = batch.get_env(0)
    bare = mujoco.batch.Batch(env.model, MEMBERS, WORKERS)
    state = np.empty(mujoco.mj_stateSize(env.model, mujoco.mjtState.mjSTATE_INTEGRATION))

    def write(env):
        mujoco.mj_getState(env.model, env.data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        bare.state[:] = state

    def write_and_forward(env):
        write(env)
        bare.forward(None, mujoco.mjtStage.mjSTAGE_VEL)

    ours, written, forwarded = medians(*(timed(work, [env] * 20) for work in (batch.set_env, write, write_and_forward)))
    rows = [["the write", written, ours / written], ["the write and derived fields", forwarded, ours / forwarded]]
    table(["mujoco.batch does", "set_env", "mujoco.batch", "ratio"], [[name, ours, *rest] for name, *rest in rows])
    verdict("Ratio to the write", ours / written, at_most=3)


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
