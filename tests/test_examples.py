import time

import numpy as np
import pytest
from support import ROOT, assert_identical, python, run_script, start

import rlframe as rl

pytestmark = pytest.mark.slow


def test_the_custom_robot_runs_and_is_short():
    path = ROOT / "examples/custom_robot.py"
    assert python(path).stdout == "backend: native\nresumes exactly: True\n"
    assert len(path.read_text().splitlines()) < 40


def test_the_port_from_gymnasium_gives_the_same_bits_natively():
    lines = python(ROOT / "examples/from_gymnasium.py").stdout.splitlines()
    assert lines[0] == "Both give the same observations, rewards and ends."
    assert rl.make(f"{ROOT}/examples/from_gymnasium.py:Hopper", 2).backend == "native"


def test_the_quadruped_is_short_native_and_resumes():
    script = f"""
        import sys, numpy as np, rlframe
        def make():
            task = "{ROOT}/examples/quadruped.py:Quadruped"
            batch = rlframe.make(task, 8, seed=0, auto_reset=True, max_path_length=30, backend="native")
            batch.reset()
            return batch
        if __name__ == "__main__":
            rlframe.check_env(make().get_env(0))
            rlframe.check_resume(make, lambda batch: [batch.step(batch.rng.normal(size=(8, 12))) for _ in range(20)])
            batch = make()
            commands = np.array(batch.get_attr("command"))
            falls = sum(batch.step(np.zeros((8, 12))).done.sum() for _ in range(29))
            print(falls, 0 < (commands != batch.get_attr("command")).any(axis=1).sum() < 8)
    """
    assert run_script(script) == "0 True"
    assert len((ROOT / "examples/quadruped.py").read_text().splitlines()) < 150


def test_the_rough_quadruped_is_native_and_its_levels_resume():
    script = f"""
        import numpy as np, rlframe
        def make():
            task, keywords = "{ROOT}/examples/rough_quadruped.py:RoughQuadruped", dict(kinds=["stairs"], levels=3)
            batch = rlframe.make(task, 3, seed=0, auto_reset=True, max_path_length=5, backend="native", **keywords)
            batch.reset(level=[1, 1, 1], reached=[4.0, 2.0, 0.0], expected=[2.0, 2.0, 2.0])
            return batch
        def advance(batch):
            batch.report_progress(10**6)
            return [batch.step(batch.rng.normal(size=(3, 12))) for _ in range(2)]
        if __name__ == "__main__":
            rlframe.check_resume(make, advance)
            batch = make()
            [advance(batch) for _ in range(3)]
            print(*batch.get_attr("level"), *(round(qpos[0]) for qpos in batch.get_attr("data.qpos")))
    """
    assert run_script(script) == "2 1 0 6 0 -6"


@pytest.mark.heavy
def test_diayn_learns_and_a_killed_run_ends_with_the_same_weights():
    def weights(folder):
        run = rl.load(folder)
        modules = run.policy, run.critics, run.targets, run.discriminator
        assert run.env.reward_function.__self__ is run
        return [parameter.detach().numpy() for module in modules for parameter in module.parameters()]

    arguments = ROOT / "examples/diayn.py", "--iterations", 8, "--dir"
    with start(*arguments, "whole") as whole:
        for delay in (0.1, 0.4):
            with start(*arguments, "killed") as child:
                assert child.stdout.readline().startswith("iteration")
                time.sleep(delay)
                child.kill()
        assert "iteration 1:" not in python(*arguments, "killed").stdout
        last_line = whole.communicate()[0].splitlines()[-1]
    assert_identical(weights("killed"), weights("whole"))
    assert float(last_line.split()[-1]) > 0.5  # Chance is 1/6.


@pytest.mark.heavy
def test_ppo_trains_over_learnt_skills_and_from_scratch():
    rl.save(rl.METRA("point", settings={"members": 2, "hidden": 8, "episode_steps": 20}), "skills")
    lines = python(ROOT / "examples/options.py", "skills", "--dir", "goals", "--steps", 640).stdout.splitlines()
    assert [line.split(":")[0] for line in lines if "closer" in line] == ["options", "scratch"]
    assert all(abs(float(line.split()[2])) < 5 for line in lines if "closer" in line)


@pytest.mark.heavy
def test_torch_modules_and_large_tensors_are_saved():
    import torch

    class Network(torch.nn.Module, rl.Serializable):
        def __init__(self, size):
            super().__init__()
            self.layer = torch.nn.Linear(size, 1)

    network, memory, checkpoints = Network(3), torch.rand(1 << 20), rl.Checkpointer("run")
    checkpoints.save((network, memory))
    expected = torch.rand(1)
    loaded, loaded_memory = checkpoints.load()
    assert torch.rand(1) == expected
    assert (torch.equal(loaded.layer.weight, network.layer.weight), torch.equal(loaded_memory, memory)) == (True, True)
    assert rl.Serializable.clone(loaded, size=5).layer.in_features == 5
    assert len(list(checkpoints.folder.glob("chunks/*"))) == 4
    assert np.asarray(loaded_memory).ctypes.data % 64 == 0


def test_the_planner_runs_forward_and_a_killed_run_ends_with_the_same_return():
    def result(folder, steps):
        return python(*arguments, "--steps", steps, "--dir", folder).stdout.split()[:4]

    arguments = ROOT / "examples/mpc.py", "--candidates", 32, "--horizon", 8
    result("cut", 15)
    with start(*arguments, "--steps", 40, "--dir", "cut") as child:
        time.sleep(1)
        child.kill()
    assert result("cut", 40) == (whole := result("whole", 40))
    assert float(whole[1]) > 20
    assert len(arguments[0].read_text().splitlines()) < 85
