import math

import numpy as np
import pytest
from support import assert_identical, pickled, play, started, write_script

from rlframe import compat

HOPPER = """
<mujoco>
  <!-- -- An old comment, which is not valid XML -- -->
  <compiler angle="degree" coordinate="global" inertiafromgeom="true"/>
  <option timestep="0.02" mpr_iterations="7"><flag solverstat="enable"/></option>
  <default><geom type="capsule"/></default>
  <worldbody>
    <body name="torso" pos="0 0 1.25">
      <joint name="rootz" type="slide" pos="0 0 0" axis="0 0 1" ref="1.25"/>
      <joint name="rootx" type="slide" pos="0 0 0" axis="1 0 0"/>
      <joint name="rooty" pos="0 0 1.25" axis="0 1 0"/>
      <geom fromto="0 0 1.45 0 0 1.05" size="0.05"/>
      <body name="thigh" pos="0 0 1.05">
        <joint name="thigh_joint" pos="0 0 1.05" axis="0 -1 0"/>
        <geom fromto="0 0 1.05 0 0 0.6" size="0.05"/>
        <body name="leg" pos="0 0 0.35">
          <joint name="leg_joint" pos="0 0 0.6" axis="0 -1 0"/>
          <geom fromto="0 0 0.6 0 0 0.1" size="0.04"/>
          <body name="foot" pos="0.065/2 0 0.1">
            <joint name="foot_joint" pos="0 0 0.1" axis="0 -1 0"/>
            <geom fromto="-0.13 0 0.1 0.26 0 0.1" size="0.06"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="foot_joint" ctrlrange="-1 1" ctrllimited="true"/></actuator>
</mujoco>
"""


def converted(text):
    with pytest.warns(UserWarning, match=r"old\.xml is written for MuJoCo 1\.31, and was converted") as caught:
        env = compat.MujocoEnv(file_path=write_script(text, "old.xml"), seed=0)
    assert len(caught) == 1
    env.set_state(env.model.raw.qpos0, np.zeros(env.qvel_dim))
    return env


def test_a_hopper_in_global_coordinates_has_the_poses_and_masses_of_ours():
    env, ours = converted(HOPPER), compat.HopperEnv()
    for name in ("body_pos", "body_ipos", "body_mass", "body_inertia", "jnt_pos", "jnt_axis", "qpos0"):
        assert getattr(env.model.raw, name) == pytest.approx(getattr(ours.model.raw, name), abs=1e-9), name
    assert env.model.body_mass[1, 0] == pytest.approx(1000 * math.pi * 0.05**2 * (0.4 + 4 / 3 * 0.05))
    assert env.model.opt.ccd_iterations == 7
    assert_identical(play(pickled(started(env)), 5), play(env, 5))


def test_global_coordinates_hold_in_turned_bodies_defaults_and_includes():
    hand = """
        <mujoco><body name="hand">
          <geom name="ball" size="0.1" pos="3 2 1"/><site name="tip" class="far"/>
        </body></mujoco>
    """
    write_script(hand, "hand.xml")
    env = converted("""
        <mujoco>
          <compiler coordinate="global"/>
          <default><default class="far"><site pos="4 5 6"/></default></default>
          <worldbody><body name="arm" pos="1 0 1" euler="0 0 90">
            <joint name="free" type="free"/>
            <inertial pos="1 1 1" mass="2" diaginertia="2 3 4"/>
            <camera name="eye" pos="0 0 3"/>
            <body name="wrist" pos="1 2 1" axisangle="1 0 0 90">
              <joint name="hinge" pos="1 2 0" axis="1 0 0"/>
              <geom name="box" type="box" size="0.1 0.2 0.3" pos="2 2 1"/>
              <include file="hand.xml"/>
            </body>
          </body></worldbody>
        </mujoco>
    """)
    data = env.data.raw
    pairs = [
        (data.body("arm").xquat, [0.5**0.5, 0, 0, 0.5**0.5]),
        (data.body("arm").xipos, [1, 1, 1]),
        (data.body("arm").ximat, np.eye(3).ravel()),
        (data.camera("eye").xpos, [0, 0, 3]),
        (data.body("wrist").xpos, [1, 2, 1]),
        (data.body("wrist").xquat, [0.5**0.5, 0.5**0.5, 0, 0]),
        (data.joint("hinge").xanchor, [1, 2, 0]),
        (data.joint("hinge").xaxis, [1, 0, 0]),
        (data.geom("box").xpos, [2, 2, 1]),
        (data.geom("box").xmat, np.eye(3).ravel()),
        (data.body("hand").xpos, [3, 2, 1]),
        (data.site("tip").xpos, [4, 5, 6]),
        (env.model.raw.body_mass, [0, 2, 48, 4 / 3 * math.pi]),
    ]
    for found, expected in pairs:
        assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("collision", "touching"), [("predefined", "a"), ("dynamic", "b"), ("all", "ab")])
def test_the_collision_option_chooses_between_listed_pairs_and_the_rest(collision, touching):
    env = converted(f"""
        <mujoco>
          <option collision="{collision}"/>
          <worldbody>
            <geom name="floor" type="plane" size="1 1 1" conaffinity="1" material=""/>
            <body><freejoint/><geom name="a" size="0.1" contype="0" conaffinity="0"/></body>
            <body pos="1 0 0"><freejoint/><geom name="b" size="0.1"/></body>
          </worldbody>
          <contact><pair geom1="floor" geom2="a"/></contact>
        </mujoco>
    """)
    assert {env.model.geom_names[contact.geom2] for contact in env.data.contact} == set(touching)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ('<option collision="all" other="1"/>', r"old\.xml, <option> has other, .*remove it"),
        ("<worldbody>", r"old\.xml"),
    ],
)
def test_what_cannot_be_converted_is_named(sections, message):
    with pytest.raises(ValueError, match=message):
        compat.MujocoEnv(file_path=write_script(f"<mujoco>{sections}</mujoco>", "old.xml"))


def test_a_fraction_alone_is_read_as_its_first_number():
    env = converted('<mujoco><worldbody><body name="1/2" pos="0.2/2 0 0.1"/></worldbody></mujoco>')
    assert list(env.model.raw.body("1/2").pos) == [0.2, 0, 0.1]


def test_a_full_inertia_in_global_coordinates_keeps_its_axes():
    env = converted("""
        <mujoco><compiler coordinate="global"/><worldbody>
          <body pos="1 0 0" euler="10 20 30"><inertial pos="0 1 0" mass="1" fullinertia="3 4 5 0.5 0 0"/></body>
        </worldbody></mujoco>
    """)
    axes = env.data.ximat[1].reshape(3, 3)
    inertia = axes @ np.diag(env.model.body_inertia[1]) @ axes.T
    assert inertia == pytest.approx(np.array([[3, 0.5, 0], [0.5, 4, 0], [0, 0, 5]]), abs=1e-5)
