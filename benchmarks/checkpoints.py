"""Saving and loading."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rlframe
from benchmarks import replay
from benchmarks.harness import medians, memory, reset_peak, table, timed, verdict

LOAD = """
import sys, rlframe
from benchmarks.harness import memory, reset_peak
reset_peak()
before = memory()
buffer = rlframe.load(sys.argv[1])
print((memory("VmHWM") - before) / buffer.nbytes - 1)
"""


def one_ant():
    """pickling and loading one Ant in mid-episode"""
    env = rlframe.AntEnv(seed=0)
    env.reset()
    for _ in range(20):
        env.step(env.action_space.sample())
    [microseconds] = medians(timed(lambda env: pickle.loads(pickle.dumps(env)), [env] * 50))
    verdict("Milliseconds", microseconds / 1e3, at_most=3)
    verdict("Kilobytes", len(pickle.dumps(env)) / 1e3, at_most=20)


def bytes_written():
    return int(
        next(line for line in Path("/proc/self/io").read_text().splitlines() if line.startswith("wchar")).split()[1]
    )


def full_buffer():
    """a full Ant buffer of 1e6 rows with 1,000 new ones, against a durable plain pickle"""
    spec, rng = rlframe.AntEnv().spec, np.random.default_rng(2)
    buffer, sizes = replay.full_buffer(spec, 1e6), []
    # In the working folder, since the temporary one may be in memory.
    with tempfile.TemporaryDirectory(dir=".") as folder, rlframe.Checkpointer(folder) as checkpoints:

        def save():
            for _ in range(2):
                buffer.add_path(replay.episode(spec, rng))
            written, start = bytes_written(), time.perf_counter()
            checkpoints.save(buffer)
            sizes.append(bytes_written() - written)
            return time.perf_counter() - start

        def plain_pickle():
            start = time.perf_counter()
            with open(f"{folder}/plain.tmp", "wb") as file:
                pickle.dump(buffer, file, protocol=5)
                file.flush()
                os.fsync(file.fileno())
            os.replace(f"{folder}/plain.tmp", f"{folder}/plain.pkl")
            return time.perf_counter() - start

        reset_peak()
        before = memory()
        first = save()
        saving = (memory("VmHWM") - before) / buffer.nbytes
        ours, plain = medians(save, plain_pickle, rounds=7)
        loading = float(subprocess.check_output([sys.executable, "-c", LOAD, folder]))
    later = float(np.median(sizes[1:]))
    rows = [
        ["first", first * 1e3, sizes[0] / 1e6],
        ["later", ours * 1e3, later / 1e6],
        ["plain pickle", plain * 1e3, buffer.nbytes / 1e6],
    ]
    table(["save", "ms", "MB written"], rows)
    verdict("Bytes, % of the first save", 100 * later / sizes[0], at_most=5)
    verdict("Times as fast as the plain pickle", plain / ours, at_least=8)
    verdict("Extra memory to save, %", 100 * saving, at_most=25)
    verdict("Extra memory to load, %", 100 * loading, at_most=25)


def members_in_workers():
    """saving 640 hoppers that live in two worker processes, against saving them from the serial backend"""
    rows = {}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for backend in ("process", "serial"):  # In this order, so that no freed memory hides the growth.
            path = Path(folder, f"{backend}.rlf")
            batch = rlframe.EnvBatcher(rlframe.HopperEnv, n=640, backend=backend, workers=2, seed=0)
            batch.reset()
            reset_peak()
            before, start = memory(), time.perf_counter()
            rlframe.save(batch, path)
            rows[backend] = time.perf_counter() - start, (memory("VmHWM") - before) / 1e6, path.stat().st_size / 1e6
            batch.close()
    table(["backend", "seconds", "extra MB in this process", "MB saved"], [[name, *row] for name, row in rows.items()])
    seconds, extra, saved = rows["process"]
    verdict("Time, as a multiple of the serial backend's", seconds / rows["serial"][0], at_most=1.5)
    verdict("Extra memory, as a multiple of the saved bytes", extra / saved, at_most=10)
