<!-- A planar robot with two legs. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="walker2d">
  <compiler angle="radian"/>
  <option timestep="0.005"/>

  <custom>
    <numeric name="frame_skip" data="1"/>
  </custom>

  <default>
    <joint damping="0.1" armature="0.01"/>
    <geom type="capsule" conaffinity="0" friction="0.9 0.1 0.1" rgba="0.9 0.55 0.2 1"/>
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
    <geom name="floor" size="0 0 1" type="plane" conaffinity="1" friction="0.7 0.1 0.1" material="floor" rgba="0.5 0.5 0.5 1"/>
    <body name="torso" pos="0 0 1.25">
      <light mode="trackcom" pos="0 -2 4" dir="0 0.4 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="trackcom" pos="0 -3 0.3" xyaxes="1 0 0 0 0.1 1"/>
      <joint name="rootz" type="slide" pos="0 0 -1.25" ref="1.25" damping="0" armature="0"/>
      <joint name="rootx" type="slide" pos="0 0 -1.25" axis="1 0 0" damping="0" armature="0"/>
      <joint name="rooty" axis="0 1 0" damping="0" armature="0"/>
      <geom name="torso_geom" size="0.05 0.2"/>
      <body name="thigh" pos="0 0 -0.2">
        <joint name="thigh_joint" axis="0 -1 0" range="-2.61799 0"/>
        <geom name="thigh_geom" size="0.05 0.225" pos="0 0 -0.225"/>
        <body name="leg" pos="0 0 -0.7">
          <joint name="leg_joint" pos="0 0 0.25" axis="0 -1 0" range="-2.61799 0"/>
          <geom name="leg_geom" size="0.04 0.25"/>
          <body name="foot" pos="0.2 0 -0.25">
            <joint name="foot_joint" pos="-0.2 0 0" axis="0 -1 0" range="-0.785398 0.785398"/>
            <geom name="foot_geom" size="0.06 0.1" pos="-0.1 0 0" quat="0.7071067812 0 -0.7071067812 0"/>
          </body>
        </body>
      </body>
      <body name="thigh_left" pos="0 0 -0.2">
        <joint name="thigh_left_joint" axis="0 -1 0" range="-2.61799 0"/>
        <geom name="thigh_left_geom" size="0.05 0.225" pos="0 0 -0.225"/>
        <body name="leg_left" pos="0 0 -0.7">
          <joint name="leg_left_joint" pos="0 0 0.25" axis="0 -1 0" range="-2.61799 0"/>
          <geom name="leg_left_geom" size="0.04 0.25"/>
          <body name="foot_left" pos="0.2 0 -0.25">
            <joint name="foot_left_joint" pos="-0.2 0 0" axis="0 -1 0" range="-0.785398 0.785398"/>
            <geom name="foot_left_geom" size="0.06 0.1" pos="-0.1 0 0" quat="0.7071067812 0 -0.7071067812 0" friction="1.9 0.1 0.1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="thigh_joint" joint="thigh_joint" ctrlrange="-150 150"/>
    <motor name="leg_joint" joint="leg_joint" ctrlrange="-100 100"/>
    <motor name="foot_joint" joint="foot_joint" ctrlrange="-100 100"/>
    <motor name="thigh_left_joint" joint="thigh_left_joint" ctrlrange="-150 150"/>
    <motor name="leg_left_joint" joint="leg_left_joint" ctrlrange="-100 100"/>
    <motor name="foot_left_joint" joint="foot_left_joint" ctrlrange="-100 100"/>
  </actuator>
</mujoco>
