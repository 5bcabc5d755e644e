"""Files written by released versions must keep opening, and carry on as they did."""

import pickle
import shutil
import sys
from pathlib import Path

import cases
import golden
import golden_states
import gymnasium
import numpy as np
import pytest
from golden import assert_close, unpack
from support import TESTS, command, python, require, require_rendering, run_script, started

import rlframe
from rlframe import saved_names
from rlframe.checkpoint.files import verified_manifest
from rlframe.rendering import gl

FILES = sorted(golden.FOLDER.glob("*.gz"))
SCRIPT_ENVS = sorted(path.stem for path in golden.SCRIPT_FOLDER.glob("*.gz") if path.stem != "class")

pytestmark = pytest.mark.filterwarnings("ignore:.*trajectories may differ", "ignore::DeprecationWarning")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_golden_file_opens_and_carries_on(path):
    """Within rounding, since this may be another CPU or MuJoCo. Another OpenGL driver shades pixels differently."""
    if pixels := path.stem.startswith("pixels"):
        require_rendering()
    content = unpack(path)
    for loaded in (rlframe.load("golden.rlf"), pickle.loads(content["pickle"])):
        found, expected = cases.carry_on(loaded, golden.STEPS), content["expected"]
        if pixels:
            assert np.mean([np.abs(a[0] - b[0]).mean() for a, b in zip(found, expected, strict=True)]) < 0.005
            found, expected = ([step[1:] for step in steps] for steps in (found, expected))
        assert_close(found, expected, 1e-5)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.heavy] if name == "to_sb3" else []) for name in golden_states.STATES],
)
def test_a_rare_golden_state_carries_on(name):
    expected = unpack(path := golden.STATES_FOLDER / f"{name}.gz")["expected"]
    _, carry_on = golden_states.STATES[name]
    for loaded in golden.both_forms(path):
        assert_close(carry_on(loaded), expected, 1e-5)


def test_every_class_has_a_golden_file():
    covered = set()
    for path in golden.FOLDER.rglob("*.gz"):
        unpack(path)
        covered |= {entry["class"] for entry in verified_manifest(Path("golden.rlf"))[1]["classes"]}
    saved = {
        name
        for name in rlframe.__all__
        if isinstance(cls := getattr(rlframe, name), type) and issubclass(cls, rlframe.Serializable)
    }
    bases = {"Serializable", "Env", "Space", "MujocoEnv", "Maze", "Gather"}
    assert {name for name in saved - bases - {"normalize"} if f"rlframe.{name}" not in covered} == set()
    assert {path.stem for path in FILES} >= set(golden.NAMES)


def test_a_golden_folder_opens():
    run = rlframe.load(golden.FOLDER / "folder")
    assert (run["values"] == 3).all()
    assert run["values"].shape == (1 << 20,)


def test_every_saved_name_is_in_a_golden_file():
    """A pickle spells a name as its length and its letters: alone after the module's, or as `rlframe:Name`."""
    contents = [unpack(path) for path in golden.FOLDER.rglob("*.gz")]
    saved = b"".join(content[form] for content in contents for form in ("checkpoint", "pickle"))

    def is_held(name):
        return any(pickle.SHORT_BINUNICODE + bytes([len(s)]) + s.encode() in saved for s in (name, f"rlframe:{name}"))

    assert [each.__name__ for each in saved_names.SAVED if not is_held(each.__name__)] == []


def script_file(name):
    path = golden.SCRIPT_FOLDER / f"{name}.gz"
    require(unpack(path)["python"] == sys.version_info[:2], "bytecode runs only on the Python that wrote it")
    return path


@pytest.mark.parametrize("name", SCRIPT_ENVS)
def test_a_scripts_saved_bytecode_carries_on_or_names_the_python_that_it_needs(name):
    path = golden.SCRIPT_FOLDER / f"{name}.gz"
    if unpack(path)["python"] == sys.version_info[:2]:
        assert len(golden.opened(path)) == 2
        return
    with pytest.warns(UserWarning, match=r"saved by Python 3\.11, and holds bytecode that only it can run"):
        loaded = rlframe.load("golden.rlf")
    with pytest.raises(RuntimeError, match=r"was saved by Python 3\.11, and runs only there"):
        cases.carry_on(loaded, golden.STEPS)


def test_a_script_opens_its_golden_files_with_its_own_classes():
    """On any Python, except for the lambda, which has no name by which to find the script's own."""
    names = [name for name in SCRIPT_ENVS if name != "lambda" or sys.version_info[:2] == (3, 11)]
    assert python(TESTS / "golden_script.py", "open", *names).stdout.split() == ["opened", *names]


@pytest.mark.parametrize("name", ["TiredHopper", "ReachingAnt"])
def test_a_saved_step_ends_the_episode_when_the_physics_diverges(name):
    for env in golden.both_forms(script_file(name)):
        env.data.qvel[:] = 1e9
        observation, reward, done, info = env.step(np.zeros(env.action_dim))
        assert (reward, done, info["diverged"]) == (0, True, True)
        assert np.isfinite(observation).all()
        env.reset()
        assert not env.step(np.zeros(env.action_dim)).info.get("diverged")


def test_a_scripts_batched_class_stays_native_and_keeps_its_members_values():
    for batch in golden.both_forms(script_file("batch-PacedCheetah")):
        assert batch.backend == "native"
        assert list(batch.get_attr("pace")) == [0.5, 1.0, 1.5]


def test_a_saved_class_makes_new_envs():
    for cls in golden.both_forms(path := script_file("class")):
        assert_close(cases.carry_on(started(cls(seed=1)), golden.STEPS), unpack(path)["expected"], 1e-5)


def test_a_golden_run_of_the_trainer_goes_on():
    shutil.copytree(golden.FOLDER / "train", "run")
    rows = Path("run/progress.csv").read_text().splitlines()
    assert "after iteration 2" in command(*golden.TRAIN_ARGUMENTS, "--iterations", 3, "--dir", "run").stdout
    assert_close(rlframe.load("run").weights, np.load(golden.FOLDER / "train-next-weights.npy"), 1e-5)
    assert len(Path("run/progress.csv").read_text().splitlines()) == len(rows) + 1


@pytest.mark.heavy
def test_a_golden_ppo_goes_on():
    for ppo, weights in values("ppo"):
        assert ppo.explorers is ppo.training_batch is ppo.env.unwrapped
        ppo.iterate()
        assert_close([value.numpy() for value in ppo.actor.state_dict().values()], weights, 1e-4)


def values(name):
    return golden.both_forms(golden.VALUES_FOLDER / f"{name}.gz")


def test_golden_files_and_locks_come_back():
    for holder in values("files"):
        with holder.log, holder.lock, holder.lock:
            assert holder.log.write("row") == 3
        assert (holder.out, holder.err, holder.closed.closed) == (sys.stdout, sys.stderr, True)


def test_a_golden_member_error_keeps_its_index_and_kind():
    for error in values("member-error"):
        assert isinstance(error, rlframe.MemberError) and isinstance(error, KeyError)
        assert error.index == 1


def test_golden_errors_keep_their_kind_and_message():
    for errors in values("errors"):
        assert [(type(error), str(error)) for error in errors] == [(kind, "the cause") for kind in golden.ERRORS]


def test_a_golden_renderer_draws():
    require_rendering()
    script = """
        import golden
        for env in golden.both_forms(golden.VALUES_FOLDER / "renderer.gz"):
            env.camera.update_scene(env.data)
            print(env.camera.render().shape)
            env.camera.close()
    """
    assert run_script(script, env={"MUJOCO_GL": gl.backend()}).splitlines() == ["(24, 32, 3)"] * 2


def test_a_golden_spec_makes_envs_and_batches():
    for spec in values("vector-spec"):
        assert gymnasium.make(spec).reset()[0].ndim == 1
        assert len(gymnasium.make_vec(spec, 2).reset()[0]) == 2


def test_golden_native_ids_carry_on():
    for *loaded, spec in values("native-ids"):
        for env, new in zip(loaded, golden.native_ids()[:2], strict=True):
            for action in np.ones((3, *env.action_space.shape)):
                assert_close(env.step(action)[:4], new.step(action)[:4], 1e-5)
        assert gymnasium.make_vec(spec, 2).reset()[0].shape == (2, 11)


def test_a_golden_env_of_the_old_kind_still_draws_from_the_global_stream():
    starts = []
    for env in values("global-stream"):
        for seed in (0, 1):
            np.random.seed(seed)
            starts.append(env.reset().tolist())
    assert starts[0] == starts[2] != starts[1] == starts[3]


def test_a_golden_global_generator_is_still_that():
    unpack(golden.VALUES_FOLDER / "global-generator.gz")
    assert rlframe.load("golden.rlf", restore_rng=True) is np.random.normal.__self__


def test_golden_physics_of_dm_control_open():
    assert [physics.time() for physics in values("bare-physics")] == [0.002, 0.002]


def test_the_golden_base_class_is_still_that_of_envs():
    assert all(issubclass(rlframe.Env, base) for base in values("base-class"))


@pytest.mark.heavy
def test_golden_tensors_open():
    import torch

    for saved in values("tensor"):
        assert torch.equal(saved["large"], golden.large_tensor()["large"])
        assert saved["small"].requires_grad


def test_golden_values_with_savers_come_back():
    loaded = values("savers")
    for holder in loaded:
        assert holder.writer.writerow([1, 2]) == len("1;2\r\n")
        assert (holder.waiting.get(), holder.bar.n, holder.handler.stream) == (1, 4, sys.stdout)
        assert (holder.text, holder.source.files[1]) == (bytes(range(256)) * 4096, ("b", b"other"))
        assert (holder.column.tolist(), holder.logger.level) == ([1, 5, 9], 20)
        holder.table.path = Path("log.csv").absolute()
        holder.table.write(step=1)
        assert Path("log.csv").read_text() == "step\n1\n"
    assert np.shares_memory(loaded[0].base, loaded[0].column)


@pytest.mark.heavy
def test_golden_tensors_share_memory_and_keep_gradients():
    unpack(golden.VALUES_FOLDER / "tensors.gz")
    whole, row, weight, _, sparse, envs = rlframe.load("golden.rlf")
    row += 1
    assert (whole.sum(), weight.grad.tolist(), sparse.to_dense().sum()) == (200, [3, 3], 2)
    assert envs.step(np.zeros(1, int))[0].shape == (1, 4)
