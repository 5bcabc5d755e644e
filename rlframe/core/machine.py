"""How much of the machine this process may use, given its CPU affinity and any container's or job's limits."""

import math
import os
import resource
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_words(folder / "cpu.max") for folder in _own_groups(cgroups, membership)]
    quotas.append(_words(cgroups / "cpu/cpu.cfs_quota_us") + _words(cgroups / "cpu/cpu.cfs_period_us"))
    limits = [math.ceil(int(quota[0]) / int(quota[1])) for quota in quotas if len(quota) == 2 and quota[0].isdigit()]
    return max(1, min([cores, *limits]))


def usable_memory(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    """In bytes."""
    files = [folder / "memory.max" for folder in _own_groups(cgroups, membership)]
    files.append(cgroups / "memory/memory.limit_in_bytes")
    limits = [int(word) for file in files for word in _words(file) if word.isdigit()]
    limits += [limit for limit in resource.getrlimit(resource.RLIMIT_AS)[:1] if limit != resource.RLIM_INFINITY]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limits])


def _own_groups(cgroups: Path, membership: Path) -> list[Path]:
    """The folders of this process's version 2 control group and of those above it."""
    group = Path(next((line[3:].lstrip("/") for line in _words(membership) if line.startswith("0::")), ""))
    return [cgroups / folder for folder in (group, *group.parents)]


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
