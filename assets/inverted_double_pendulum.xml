<!-- Two poles on a cart. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="inverted_double_pendulum">
  <option timestep="0.01" integrator="RK4" gravity="1e-5 0 -9.81"/>

  <custom>
    <numeric name="init_qpos" data="0 0 0"/>
    <numeric name="frame_skip" data="2"/>
  </custom>

  <default>
    <joint axis="0 1 0" damping="0.05"/>
    <geom type="capsule" contype="0" friction="1 0.1 0.1" rgba="0.9 0.55 0.2 1"/>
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
    <geom name="floor" type="plane" pos="0 0 -3" size="0 0 1" material="floor" rgba="0.5 0.5 0.5 1"/>
    <geom name="rail" euler="0 90 0" size="0.02 1" rgba="0.25 0.25 0.3 1"/>
    <body name="cart">
      <light mode="track" pos="0 -3 4" dir="0 0.6 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="track" pos="0 -3 0.5" xyaxes="1 0 0 0 0 1"/>
      <joint name="slider" type="slide" axis="1 0 0" range="-10 10" margin="0.01"/>
      <geom name="cart" euler="0 90 0" size="0.1 0.1" rgba="0.2 0.45 0.8 1"/>
      <body name="pole">
        <joint name="hinge"/>
        <geom name="cpole" fromto="0 0 0 0 0 0.6" size="0.045"/>
        <body name="pole2" pos="0 0 0.6">
          <joint name="hinge2"/>
          <geom name="cpole2" fromto="0 0 0 0 0 0.6" size="0.045"/>
          <site name="tip" pos="0 0 0.6" size="0.01"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="slider" joint="slider" gear="500" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
