"""`check_resume` passes what resumes, and names what does not. Each check starts a process, so these are few."""

import functools
import os
import random
import time
from pathlib import Path

import cases
import numpy as np
import pytest
from support import global_state, python, run_script

import rlframe
from rlframe import ResumeCheckError, check_resume


class Agent:
    def __init__(self):
        self.weights, self.momentum = np.zeros(3), np.zeros(3)

    def learn(self):
        self.momentum = 0.9 * self.momentum + np.random.randn(3) + random.random()
        self.weights += self.momentum


class ForgetfulAgent(Agent):
    def __getstate__(self):
        return vars(self) | {"momentum": np.zeros(3)}


class CountingAgent(Agent):
    updates = 0

    def learn(self):
        CountingAgent.updates += 1
        self.weights += 1 / CountingAgent.updates


class Experiment:
    def __init__(self, kind=Agent):
        self.agents = [Agent(), Agent(), kind()]

    def advance(self):
        for agent in self.agents:
            agent.learn()


def failure(*args, **options):
    with pytest.raises(ResumeCheckError) as caught:
        check_resume(*args, **options)
    return caught.value


def test_the_copy_gets_the_global_random_states_and_the_caller_keeps_its_own():
    before = global_state(), random.getstate()
    check_resume(Experiment, Experiment.advance)
    assert (global_state(), random.getstate()) == before


def test_state_that_getstate_drops_is_named_by_its_path():
    error = failure(lambda: Experiment(ForgetfulAgent), Experiment.advance)
    assert (error.path, error.advances) == ("Experiment.agents[2].momentum", 0)
    assert "Experiment.agents[2].momentum differs on loading" in str(error)
    assert "ForgetfulAgent.__getstate__" in str(error)


def test_state_in_a_class_attribute_differs_only_later():
    error = failure(lambda: Experiment(CountingAgent), Experiment.advance)
    assert (error.path, error.advances) == ("Experiment.agents[2].weights", 1)
    assert "only later" in str(error) and "class attribute" in str(error)


def test_a_clock_is_recognised_and_can_be_ignored():
    def advance(experiment):
        experiment.seconds, experiment.rows = time.time(), [{"seconds": time.time(), "step": 1}]

    assert "ignore=('seconds',)" in str(failure(Experiment, advance))
    check_resume(Experiment, advance, ignore=("seconds",))


def test_the_original_is_advanced_before_and_after_and_the_copy_after():
    def advance(experiment):
        experiment["count"] += 1
        with open("counts", "a") as file:
            file.write(f"{experiment['count']} ")

    check_resume(lambda: {"count": 0}, advance, before=1, after=3)
    assert Path("counts").read_text() == "1 2 3 4 2 3 4 "


class Unready(Agent):
    def __getstate__(self):
        return vars(self)

    def __setstate__(self, state):
        raise KeyError("no device")


def test_a_copy_that_fails_is_reported_with_its_traceback():
    error = failure(Unready, Agent.learn)
    assert error.path is None
    assert "failed on loading, with KeyError: 'no device'" in str(error) and "in __setstate__" in str(error)


def test_a_copy_whose_process_dies_is_reported():
    parent = os.getpid()
    assert "status 7" in str(failure(Agent, lambda agent: os.getpid() == parent or os._exit(7)))


@pytest.mark.parametrize("name", ["batch-process", "gymnasium-LunarLander-v3", "RandomSearch"])
def test_rlframes_own_classes_pass(name):
    advance = functools.partial(cases.carry_on, steps=9)
    check_resume(lambda: cases.begin(name), advance, before=0, after=1, ignore=["seconds"])


def test_the_copy_knows_what_was_registered_for_a_gym_env():
    script = """
        import golden, rlframe, support

        class Own(golden.Tally):
            pass

        rlframe.register_gym_state(Own, lambda env: [env.upcoming()], lambda env, state: env.count_from(state[0]))
        rlframe.check_resume(lambda: support.started(rlframe.GymEnv(Own())), lambda env: env.step(0))
        print("passed")
    """
    assert run_script(script) == "passed"


PROGRAM = """
import numpy as np
import rlframe

print("started")
visits = []

def bonus():
    visits.append(None)
    return 1 / len(visits)

class Run:
    updates = 0

    def __init__(self):
        self.env, self.total, self.bonus = rlframe.HopperEnv(), 0.0, bonus
        self.env.reset()

    def step(self):
        self.total += self.env.step(np.random.uniform(-1, 1, 3)).reward

    def count(self):
        Run.updates += 1
        self.total += Run.updates

    def explore(self):
        self.total += self.bonus()

for name in ("step", "count", "explore"):
    try:
        rlframe.check_resume(lambda: Run(), lambda run: getattr(run, name)())
        print(name, "passed")
    except rlframe.ResumeCheckError as error:
        print(name, error.path, error.advances)
"""
VERDICTS = ["started", "step passed", "count Run.total 1", "explore Run.total 1"]


def test_a_script_needs_no_main_guard_and_loses_its_globals_as_on_a_restart():
    assert run_script(PROGRAM).splitlines() == VERDICTS


def test_it_works_in_a_notebook():
    cells = f"from IPython import InteractiveShell; InteractiveShell.instance().run_cell({PROGRAM!r}).raise_error()"
    assert python("-c", cells, env={"IPYTHONDIR": str(Path.cwd())}).stdout.splitlines() == VERDICTS


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"factory": Agent()}, TypeError, "factory must be a function"),
        ({"factory": lambda: None}, TypeError, "factory must return"),
        ({"before": -1}, ValueError, "before must not be negative"),
        ({"after": 1.5}, TypeError, "after must be an integer"),
        ({"ignore": [3]}, TypeError, "ignore must hold names"),
        ({"advance": functools.partial(print, (n for n in ()))}, TypeError, "advance cannot be sent"),
        ({"factory": lambda: [(n for n in ())], "advance": len}, rlframe.SaveError, "Cannot save"),
    ],
)
def test_bad_arguments_are_explained(arguments, kind, message):
    with pytest.raises(kind, match=message):
        check_resume(**{"factory": Agent, "advance": Agent.learn} | arguments)


def test_files_locks_and_views_raise_no_false_alarm():
    script = """
        import csv, logging, queue, threading, types
        import gymnasium, numpy as np, rlframe, tqdm

        def make():
            file, table, env = open("rows.csv", "w"), np.zeros((3, 11)), gymnasium.make("Hopper-v5")
            env.reset(seed=0)
            return types.SimpleNamespace(
                file=file, writer=csv.writer(file), lock=threading.Lock(), queue=queue.Queue(), env=env, table=table,
                row=table[1], bar=tqdm.tqdm(total=9), logger=logging.getLogger("run"), log=rlframe.Log("log.csv"),
            )

        def advance(run):
            run.row += run.env.step(np.random.uniform(-1, 1, 3))[0]
            run.writer.writerow(run.row)
            run.log.write(height=run.row[0])
            run.queue.put(run.table.sum())
            run.bar.update()

        rlframe.check_resume(make, advance)
        print("passed")
    """
    assert run_script(script) == "passed"


@pytest.mark.heavy
def test_a_stable_baselines3_model_with_its_logs_passes():
    script = """
        import gymnasium, rlframe, torch
        from stable_baselines3 import PPO
        from stable_baselines3.common.monitor import Monitor
        from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

        def make():
            env = VecNormalize(DummyVecEnv([lambda: Monitor(gymnasium.make("Hopper-v5"), "episodes")]))
            return PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0, tensorboard_log="board")

        torch.set_num_threads(1)
        rlframe.check_resume(make, lambda model: model.learn(64, reset_num_timesteps=False))
        print("passed")
    """
    assert run_script(script) == "passed"


def test_a_view_of_a_dict_that_stops_following_it_is_named():
    def make():
        return {"table": (table := {}), "names": table.keys()}

    with pytest.raises(rlframe.ResumeCheckError, match="names"):
        rlframe.check_resume(make, lambda experiment: experiment["table"].setdefault(len(experiment["table"])))
