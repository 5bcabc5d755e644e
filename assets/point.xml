<!-- A ball with a heading, which is moved without dynamics. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="point">
  <compiler angle="radian"/>
  <option timestep="0.02" integrator="RK4"/>

  <custom>
    <numeric name="frame_skip" data="1"/>
  </custom>

  <default>
    <geom conaffinity="0" friction="1 0.5 0.5" rgba="0.9 0.55 0.2 1"/>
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
    <geom name="floor" size="0 0 1" type="plane" conaffinity="1" material="floor" rgba="0.5 0.5 0.5 1"/>
    <body name="torso">
      <light mode="trackcom" pos="0 -2 4" dir="0 0.4 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="trackcom" pos="0 -4 4" xyaxes="1 0 0 0 1 1"/>
      <inertial pos="0.04258348499 0 0.5" quat="0.5 0.5 0.5 0.5" mass="56.35987756"
                diaginertia="6.920454059 6.920454059 5.262654423"/>
      <joint name="ballx" type="slide" axis="1 0 0"/>
      <joint name="bally" type="slide" axis="0 1 0"/>
      <joint name="rot"/>
      <geom name="pointbody" size="0.5" pos="0 0 0.5"/>
      <geom name="pointarrow" size="0.5 0.1 0.1" type="box" pos="0.6 0 0.5"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="ballx" joint="ballx" ctrlrange="-1 1"/>
    <motor name="rot" joint="rot" ctrlrange="-0.25 0.25"/>
  </actuator>
</mujoco>
