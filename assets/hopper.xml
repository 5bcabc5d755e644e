<!-- A planar one-legged robot. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="hopper">
  <compiler angle="radian"/>
  <option timestep="0.02" integrator="RK4"/>

  <custom>
    <numeric name="init_qpos" data="1.25 0 0 0 0 0"/>
    <numeric name="frame_skip" data="1"/>
  </custom>

  <default>
    <geom type="capsule" condim="1" friction="0.9" margin="0.001" solimp="0.8 0.8 0.01" rgba="0.9 0.55 0.2 1"/>
    <motor ctrlrange="-200 200"/>
    <default class="limb">
      <joint axis="0 -1 0" damping="1" armature="1"/>
    </default>
  </default>

  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
    <quality shadowsize="2048"/>
  </visual>
  <statistic extent="3"/>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.75 0.84 0.95" rgb2="0.95 0.96 0.98" width="8" height="8"/>
    <texture name="checker" type="2d" builtin="checker" rgb1="0.33 0.39 0.46" rgb2="0.45 0.51 0.58" width="64" height="64"/>
    <material name="floor" texture="checker" texuniform="true"/>
  </asset>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" condim="3" friction="1" material="floor" rgba="0.5 0.5 0.5 1"/>
    <body name="torso" pos="0 0 1.25">
      <light mode="trackcom" pos="0 -2 4" dir="0 0.4 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="trackcom" pos="0 -3 0" xyaxes="1 0 0 0 0.15 1"/>
      <joint name="rootz" type="slide" pos="0 0 -1.25" axis="0 0 1" ref="1.25"/>
      <joint name="rootx" type="slide" pos="0 0 -1.25" axis="1 0 0"/>
      <joint name="rooty" axis="0 1 0"/>
      <geom name="torso_geom" size="0.05 0.2"/>
      <body name="thigh" pos="0 0 -0.2" childclass="limb">
        <joint name="thigh_joint" range="-2.61799 0"/>
        <geom name="thigh_geom" pos="0 0 -0.225" size="0.05 0.225"/>
        <body name="leg" pos="0 0 -0.7">
          <joint name="leg_joint" pos="0 0 0.25" range="-2.61799 0"/>
          <geom name="leg_geom" size="0.04 0.25"/>
          <body name="foot" pos="0.065 0 -0.25">
            <joint name="foot_joint" pos="-0.065 0 0" range="-0.785398 0.785398"/>
            <geom name="foot_geom" fromto="-0.195 0 0 0.195 0 0" size="0.06" friction="2"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="thigh_joint" joint="thigh_joint"/>
    <motor name="leg_joint" joint="leg_joint"/>
    <motor name="foot_joint" joint="foot_joint"/>
  </actuator>
</mujoco>
