"""Each test fails when MuJoCo changes something undocumented that the physics relies on."""

import copy

import mujoco
import mujoco.batch
import numpy as np
import pytest
from support import ROOT, assert_identical, pickled, play, started

import rlframe as rl
from rlframe.physics import internals


def test_the_profilers_clock_is_off_in_the_block_alone():
    env = rl.HopperEnv()

    def timed():
        before = env.data.timer[0].duration
        mujoco.mj_step(env.model, env.data, 20)
        return env.data.timer[0].duration > before

    with internals.unprofiled:
        assert not timed()
    assert timed()


def test_xml_has_all_digits_in_the_block_alone():
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(size=[1 / 3, 0, 0])
    with internals.all_digits():
        assert "0.3333333333333333" in spec.to_xml()
    assert '"0.333333"' in spec.to_xml()


def test_the_lists_of_constants_and_of_named_views_are_there():
    assert "body_mass" in internals.CONSTANT_INPUTS
    assert {"body_subtreemass", "dof_invweight0"} <= internals.CONSTANT_OUTPUTS <= mujoco.batch.MODEL_FIELDS
    assert type(rl.HopperEnv().data.body("torso")).__name__ in internals.NAMED_VIEWS


def test_functions_run_on_the_threads_of_this_version_of_mujoco():
    """After an upgrade, check that the mjBatch is still found, and add the version to KNOWN_BATCH_LAYOUTS."""
    batch = mujoco.batch.Batch(rl.v5.AntEnv().model, 3, 2, persistent=True)
    forces = batch.bind("cfrc_ext")
    batch.step(None, 100)
    assert internals.apply_on_threads(batch, np.array([0, 2]), ["mj_rnePostConstraint"])
    assert forces.any(axis=(1, 2)).tolist() == [True, False, True]


def test_other_versions_get_the_same_forces_member_by_member(monkeypatch):
    task = type("Heavy", (rl.v5.AntEnv,), {"batched": True, "per_member_model": ("body_mass",)})
    batch = started(rl.EnvBatcher(task, n=3, auto_reset=True, max_path_length=25))
    batch.set_attr("model.body_mass", [factor * task().model.body_mass for factor in (1, 2, 3)])
    twin, expected = copy.deepcopy(batch), play(batch, 30)
    monkeypatch.setattr(internals, "KNOWN_BATCH_LAYOUTS", ())
    assert_identical(play(twin, 30), expected)


@pytest.mark.parametrize("make", [rl.v5.HopperEnv, rl.v5.AntEnv, lambda: rl.GymEnv("Hopper-v5")])
def test_contact_forces_that_a_step_has_left_are_saved(make):
    def forces(env):
        model, data = env.get_wrapper_attr("model"), env.get_wrapper_attr("data")
        found = np.zeros((data.ncon, 6))
        for index, force in enumerate(found):
            mujoco.mj_contactForce(model, data, index, force)
        mujoco.mj_rnePostConstraint(model, data)
        return found, data.cfrc_ext.copy()

    env = started(make(), 0)
    for _ in range(25):
        env.step(np.zeros(env.action_dim))
    assert_identical(forces(pickled(pickled(env))), expected := forces(env))
    assert expected[0].any()


@pytest.mark.parametrize("solver", ["PGS", "CG", "Newton"])
@pytest.mark.parametrize("options", ['cone="pyramidal"', 'cone="elliptic" jacobian="sparse" noslip_iterations="2"'])
def test_one_tree_gives_the_same_bits_without_islands_as_a_batch_has_it(solver, options):
    text = (ROOT / "assets/ant.xml").read_text().replace("<option ", f'<option solver="{solver}" {options} ')
    batches = (rl.EnvBatcher(rl.AntEnv, (text,), n=2, seed=0, backend=name) for name in ("native", "serial"))
    assert_identical(*(play(started(batch), 40) for batch in batches))
