"""python -m benchmarks.learning [NAME ...]: whole training runs with default settings. Each takes one core.

Two run at a time, and each is kept in runs/benchmarks/, so this resumes when it is killed.
"""

import concurrent.futures
import contextlib
import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np

import rlframe
from benchmarks.harness import memory
from benchmarks.joystick import assets

FOLDER = Path("runs/benchmarks")
SEEDS = 1, 2  # The settings were chosen on others.
SAC_SEEDS = {"HalfCheetah-v5": (3, 4), "Hopper-v5": (5, 6)}  # Lower seeds had a part in choosing these tasks' settings.
PUBLISHED = {"HalfCheetah-v5": 9635, "Hopper-v5": 2310, "Walker2d-v5": 3591}  # CleanRL's SAC, after a million steps.
RACE_RETURN, RACE_EPISODES, MAX_SECONDS = 4000, 4, 2200
ROUGH_QUADRUPED = "examples/rough_quadruped.py:RoughQuadruped"
CHEETAH_STEPS = 300_000
WITH_POSITION = {"exclude_current_positions_from_observation": False}
ROAMING = {  # METRA's ant observes x and y among 29 values, and never terminates.
    **WITH_POSITION,
    "include_cfrc_ext_in_observation": False,
    "terminate_when_unhealthy": False,
}


def trained(algo, task, seed, settings=None, env_kwargs=None):
    keywords = {"settings": settings, "env_kwargs": env_kwargs, "workers": 1}
    with rlframe.Checkpointer(FOLDER / f"{algo}-{task}-{seed}", every=60, signals=()) as checkpoints:
        run = checkpoints.load_or_create(getattr(rlframe, algo), task, seed, **keywords)
        started, before = time.perf_counter(), run.seconds
        while not run.out_of_budget:
            run.iterate()
            checkpoints.save(run)
    saving = 1 - (run.seconds - before) / (time.perf_counter() - started)
    cost = f"{run.env_steps:,} steps, {run.updates:,} updates, {run.seconds / 60:.1f} min"
    return run, f"{algo}, {task}, seed {seed} ({cost}, {saving:.1%} saving, {memory('VmHWM') / 1e9:.2f} GB)"


def sac(task, seed):
    run, name = trained("SAC", task, seed)
    return f"{name}: return {run.progress[-1]['mean_return']:.0f} (target for the mean: {PUBLISHED[task]})"


def ppo_hopper(seed):
    """Standing still earns about 1000, and PPO can settle for that."""
    run = rlframe.PPO("Hopper-v5", seed, workers=1)
    while not run.out_of_budget:
        run.iterate()
    return f"PPO, Hopper-v5, seed {seed}: return {run.progress[-1]['mean_return']:.0f} (target: at least 1500)"


def ant(algo):
    run, name = trained(algo, "Ant-v5", SEEDS[0], None, ROAMING)
    batch = rlframe.make("Ant-v5", 48, seed=0, max_path_length=200, env_kwargs=ROAMING, workers=1)
    paths = rlframe.ground_paths(batch, lambda _: batch.rng.uniform(-1, 1, (48, 8)))
    return f"{name}: coverage {run.progress[-1]['coverage']} (random actions: {rlframe.coverage(paths)})"


def cheetah(algo, seed):
    run, name = trained(algo, "HalfCheetah-v5", seed, {"budget": CHEETAH_STEPS}, WITH_POSITION)
    env = run.with_skills(rlframe.make(run.task, 48, seed=0, max_path_length=200, workers=1, **WITH_POSITION))
    ends = [path[-1, 0] for path in rlframe.ground_paths(env, run.policy())]
    return f"{name}: 48 random skills end between x = {min(ends):.1f} m and {max(ends):.1f} m"


def stairs(robot):
    """Only rough ground and boxes depend on the terrain's seed, so those are crossed too."""
    keywords = {"file_path": str(assets() / "mujoco_menagerie/unitree_go1/scene.xml")} if robot == "go1" else {}
    with rlframe.Checkpointer(FOLDER / f"stairs-{robot}", every=60, signals=()) as checkpoints:
        rlframe.make(ROUGH_QUADRUPED).close()  # Imports the example.
        run = checkpoints.load_or_create(rlframe.PPO, ROUGH_QUADRUPED, env_kwargs=keywords, workers=1)
        while not run.out_of_budget:
            run.iterate()
            checkpoints.save(run)
    crossings = sys.modules["rough_quadruped"].crossings
    counts = ", ".join(f"{kind} {crossings(run.policy(), keywords, kind)}" for kind in ("stairs", "boxes", "rough"))
    return f"{robot}, after {run.seconds / 60:.1f} min, crosses of 100: {counts} (target for stairs: 80)"


def race(seed):
    """Ours and Stable-Baselines3's take turns of 1,000 steps, so that a noisy machine slows both alike."""
    import stable_baselines3

    ours = rlframe.SAC("HalfCheetah-v5", seed, settings={"budget": 1e6}, workers=1)
    theirs = stable_baselines3.SAC("MlpPolicy", "HalfCheetah-v5", seed=seed, device="cpu")
    contestants = {
        "rlframe": (ours.iterate, ours.policy()),
        "Stable-Baselines3": (
            lambda: theirs.learn(1000, reset_num_timesteps=False),
            lambda observations: theirs.predict(observations, deterministic=True)[0],
        ),
    }
    seconds, turns = dict.fromkeys(contestants, 0.0), 0
    with rlframe.one_thread():
        while contestants and max(seconds.values()) < MAX_SECONDS:
            turns += 1
            for name, (train, policy) in list(contestants.items()):
                started = time.perf_counter()
                train()
                seconds[name] += time.perf_counter() - started
                if turns % 5 == 0 and score(policy) >= RACE_RETURN:
                    del contestants[name]
    own, peer = seconds.values()
    return (
        f"To a return of {RACE_RETURN}, seed {seed}: rlframe {own:.0f} s ({ours.env_steps:,} steps, {ours.updates:,} "
        f"updates), Stable-Baselines3 {peer:.0f} s ({theirs.num_timesteps:,} steps and updates). "
        f"Ratio {own / peer:.2f} (target: at most 0.33). Stopped short of it: {', '.join(contestants) or 'none'}"
    )


def score(policy):
    with contextlib.closing(rlframe.make("HalfCheetah-v5", RACE_EPISODES, seed=0, workers=1)) as batch:
        return np.mean([path["rewards"].sum() for path in batch.rollout(policy)])


RUNS = {
    **{f"ant-{algo.lower()}": [(ant, algo)] for algo in ("METRA", "DIAYN")},
    **{task: [(sac, task, seed) for seed in SAC_SEEDS.get(task, SEEDS)] for task in PUBLISHED},
    **{f"cheetah-{algo.lower()}": [(cheetah, algo, SEEDS[0])] for algo in ("METRA", "DIAYN")},
    "ppo-hopper": [(ppo_hopper, seed) for seed in range(21, 26)],
    "stairs": [(stairs, robot) for robot in ("go1", "ours")],
    "race": [(race, SEEDS[0])],
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - RUNS.keys():
        sys.exit(f"Unknown benchmark {', '.join(unknown)}: choose from {', '.join(RUNS)}")
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        started = [pool.submit(*job) for name in sys.argv[1:] or RUNS for job in RUNS[name]]
        for finished in concurrent.futures.as_completed(started):
            print(finished.result(), flush=True)
