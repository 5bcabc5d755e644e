<!-- A swimmer of three links, in a viscous fluid. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="swimmer">
  <compiler angle="radian"/>
  <option timestep="0.001" iterations="1000" density="4000" viscosity="0.1">
    <flag contact="disable" warmstart="disable"/>
  </option>

  <custom>
    <numeric name="frame_skip" data="50"/>
  </custom>

  <default>
    <geom type="capsule" condim="1" rgba="0.9 0.55 0.2 1"/>
  </default>

  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
    <quality shadowsize="2048"/>
  </visual>
  <statistic extent="4"/>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.75 0.84 0.95" rgb2="0.95 0.96 0.98" width="8" height="8"/>
    <texture name="checker" type="2d" builtin="checker" rgb1="0.33 0.39 0.46" rgb2="0.45 0.51 0.58" width="64" height="64"/>
    <material name="floor" texture="checker" texuniform="true"/>
  </asset>

  <worldbody>
    <geom name="floor" size="0 0 1" type="plane" pos="0 0 -0.1" condim="3" material="floor" rgba="0.5 0.5 0.5 1"/>
    <body name="torso">
      <light mode="trackcom" pos="0 -2 4" dir="0 0.4 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="trackcom" pos="0 -3 3" xyaxes="1 0 0 0 1 1"/>
      <joint name="slider1" type="slide" axis="1 0 0"/>
      <joint name="slider2" type="slide" axis="0 1 0"/>
      <joint name="rot"/>
      <geom name="torso" size="0.1 0.5" pos="1 0 0" quat="0.7071067812 0 0.7071067812 0"/>
      <body name="mid" pos="0.5 0 0">
        <joint name="rot2" range="-1.745329252 1.745329252"/>
        <geom name="mid" size="0.1 0.5" pos="-0.5 0 0" quat="0.7071067812 0 0.7071067812 0"/>
        <body name="back" pos="-1 0 0">
          <joint name="rot3" range="-1.745329252 1.745329252"/>
          <geom name="back" size="0.1 0.5" pos="-0.5 0 0" quat="0.7071067812 0 0.7071067812 0"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="rot2" joint="rot2" ctrlrange="-50 50"/>
    <motor name="rot3" joint="rot3" ctrlrange="-50 50"/>
  </actuator>
</mujoco>
