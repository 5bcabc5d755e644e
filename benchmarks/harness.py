"""Timing contestants in turn, so that a noisy machine slows all of them alike."""

import statistics
import time
from pathlib import Path

ROUNDS = 21


def timed(work, items, per=1):
    """A contestant that calls `work` on each item, and returns microseconds per item and per `per`."""

    def contestant():
        start = time.perf_counter()
        for item in items:
            work(item)
        return (time.perf_counter() - start) * 1e6 / len(items) / per

    return contestant


def medians(*contestants, rounds=ROUNDS):
    """The first contestant's median over interleaved rounds, and the others' by their median ratio to it.

    Ratios are taken within a round, since the machine's speed drifts between rounds. One more round warms up.
    """
    results = [[contestant() for contestant in contestants] for _ in range(rounds + 1)][1:]
    first = statistics.median(row[0] for row in results)
    return [first * statistics.median(row[i] / row[0] for row in results) for i in range(len(contestants))]


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)


def verdict(what, value, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{what}: {value:.2f} (target: {target}; {'met' if met else 'MISSED'})", flush=True)


def memory(field="VmRSS"):
    """This process's resident bytes, or with "VmHWM" their peak since `reset_peak`."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
