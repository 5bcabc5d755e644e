"""python -m benchmarks [NAME ...]"""

import importlib.metadata
import platform
import subprocess
import sys

from benchmarks import calls, checkpoints, cluster, hooks, replay, robots, sampling, scaling, standard, training
from rlframe.core import machine

BENCHMARKS = {
    "v5": standard.against_envpool,
    "v5-1024": standard.many_against_envpool,
    "v5-vector": standard.against_sync_vector_env,
    "v5-single": standard.single_envs,
    "ppo": training.against_sb3,
    "go1": training.go1,
    "rays": robots.rays_and_substeps,
    "batch": sampling.batches,
    "limit": sampling.against_the_limit,
    "arenas": sampling.arenas,
    "wrappers": sampling.wrappers,
    "single": sampling.single_envs,
    "hooks": hooks.rough_ants,
    "short-episodes": hooks.short_episodes,
    "set-env": hooks.state_into_members,
    "calls": calls.per_step,
    "attributes": hooks.attributes,
    "serial-share": hooks.share_on_one_core,
    "meshes": hooks.large_model,
    "process": sampling.processes,
    "replay": replay.against_cpprb,
    "priorities": replay.prioritized,
    "pickle": checkpoints.one_ant,
    "checkpoint": checkpoints.full_buffer,
    "save-workers": checkpoints.members_in_workers,
    "members": scaling.members,
    "memory": scaling.memory_per_member,
    "rows": scaling.rows,
    "cluster": cluster.iteration_costs,
    "joystick": robots.joystick_flat,  # These are last, since a small machine may lack the memory for EnvPool's.
    "joystick-rough": robots.joystick_rough,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"Unknown benchmark {', '.join(unknown)}: choose from {', '.join(BENCHMARKS)}")
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("mujoco", "numpy", "gymnasium", "envpool", "cpprb")
    )
    print(f"{machine.usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}: {BENCHMARKS[name].__doc__}\n", flush=True)
        # Each in a process of its own: AsyncVectorEnv forks, and a fork hangs once EnvPool has started its threads.
        program = f"from benchmarks.__main__ import BENCHMARKS; BENCHMARKS[{name!r}]()"
        subprocess.run([sys.executable, "-c", program], check=True)
