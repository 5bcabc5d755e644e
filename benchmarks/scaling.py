"""Whether time and memory per member, and per row, stay flat."""

import subprocess
import sys

import rlframe
from benchmarks import replay, sampling
from benchmarks.harness import medians, table, timed

SIZES = (64, 640, 6400)
STEPS = 20

RESIDENT = """
import sys, rlframe
from benchmarks import harness, sampling
robot, n = getattr(rlframe, sys.argv[1]), int(sys.argv[2])
sampling.batch_of(robot, 2).step(sampling.actions_for(robot, 2))
actions, before = sampling.actions_for(robot, n), harness.memory()
batch = sampling.batch_of(robot, n)
for _ in range(20):
    batch.step(actions)
print((harness.memory() - before) / n / 1e3)
"""


def resident_kb(robot, n):
    return float(subprocess.check_output([sys.executable, "-c", RESIDENT, robot.__name__, str(n)]))


def memory_per_member():
    """resident kB per member of a batch of 4,096, each batch in a process of its own"""
    robots = (rlframe.HopperEnv, rlframe.HalfCheetahEnv, rlframe.AntEnv)
    table(["task", "kB per member"], [[sampling.name_of(robot), resident_kb(robot, 4096)] for robot in robots])


def members():
    """microseconds per env step, and resident kB per member in a process of its own"""
    rows = []
    for robot in (rlframe.HalfCheetahEnv, rlframe.AntEnv):
        work = [timed(sampling.batch_of(robot, n).step, sampling.actions_for(robot, STEPS, n), n) for n in SIZES]
        for n, microseconds in zip(SIZES, medians(*work, rounds=5), strict=True):
            rows.append([sampling.name_of(robot), n, microseconds, resident_kb(robot, n)])
    table(["task", "members", "µs per step", "kB per member"], rows)


def rows():
    """microseconds per call, and bytes per row, for rows of 20 values"""
    spec = rlframe.HopperEnv().spec
    buffers = [replay.full_buffer(spec, size) for size in (1e6, 1e7)]
    adding = medians(*(timed(lambda row, b=b: b.add_sample(*row), replay.transitions(spec)) for b in buffers))
    drawing = medians(*(timed(buffer.random_batch, [256] * 1000) for buffer in buffers))
    found = zip(buffers, adding, drawing, strict=True)
    table(
        ["rows", "add one", "sample 256", "bytes per row"],
        [[f"{len(b):,}", add, draw, b.nbytes / len(b)] for b, add, draw in found],
    )
