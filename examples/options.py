"""PPO reaches goals by choosing among learnt skills, beside PPO that moves the joints itself.

    python examples/options.py runs/ant --dir runs/goals

The first folder is a run of `--algo metra` or `diayn`, on a robot whose first two positions are x and y. Both trainers
get the same number of the robot's steps. Kill it and run it again: it resumes exactly.
"""

import argparse
import functools
from pathlib import Path

import numpy as np

import rlframe

STEPS_PER_OPTION = 10
DISTANCE = 5.0  # m, from the start to each goal


class Goal(rlframe.ProxyEnv):
    """Shows the way to a random goal, and pays for each metre by which the robot comes closer."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = rlframe.Dict(robot=env.observation_space, way=rlframe.Box(-np.inf, np.inf, (2,)))
        self.goal = np.zeros(2)

    def way(self):
        return self.goal - self.get_wrapper_attr("data.qpos")[:2]

    def reset(self):
        observation, angle = self.wrapped_env.reset(), self.rng.uniform(0, 2 * np.pi)
        self.goal = DISTANCE * np.array([np.cos(angle), np.sin(angle)])
        return {"robot": observation, "way": self.way()}

    def step(self, action):
        before = np.linalg.norm(self.way())
        observation, _, done, info = self.wrapped_env.step(action)
        way = self.way()
        return rlframe.Step({"robot": observation, "way": way}, before - np.linalg.norm(way), done, info)


@functools.cache
def skill_run(folder):
    if not hasattr(run := rlframe.load(folder), "with_skills"):
        raise SystemExit(f"{folder} has no skills: train it with --algo metra or diayn")
    return run


def goals(skills, options):
    """The task. With `options`, an action is a skill of the run in the folder `skills`."""
    run = skill_run(skills)
    env = rlframe.make(run.task, max_path_length=run.training_batch.horizon, env_kwargs=run.env_kwargs)
    return Goal(rlframe.OptionEnv(run.with_skills(env), run.policy(), STEPS_PER_OPTION) if options else env)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("skills", help="a run of rlframe train --algo metra or diayn")
    parser.add_argument("--dir", type=Path, required=True)
    parser.add_argument("--steps", type=float, default=3e5, help="of the robot, for each trainer")
    given = parser.parse_args()
    for name, steps in (("options", STEPS_PER_OPTION), ("scratch", 1)):
        settings = {"budget": given.steps // steps, "members": 16, "rollout_steps": 40, "minibatch": 160}
        settings["gamma"] = 0.98**steps  # Both look equally far ahead.
        if steps > 1:
            settings["actor_keys"] = ["way"]  # The skills see to the joints.
        keywords = {"env_kwargs": {"skills": given.skills, "options": steps > 1}, "settings": settings}
        with rlframe.Checkpointer(given.dir / name, every=10, exit_on_stop=True) as checkpoints:
            ppo = checkpoints.load_or_create(rlframe.PPO, "__main__:goals", **keywords)
            while not ppo.out_of_budget and not checkpoints.stop_requested:
                ppo.iterate()
                checkpoints.save(ppo)
                print(f"\r{name}: {ppo.env_steps * steps:,} steps", end="", flush=True)
        print(f"\r{name}: ends {ppo.progress[-1]['mean_return']:.2f} m closer to a goal that is {DISTANCE:g} m away")


if __name__ == "__main__":
    main()
