<!-- A humanoid with ten joints. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="simple_humanoid">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="RK4"/>

  <custom>
    <numeric name="init_qpos" data="0 0 1.4  1 0 0 0  0 0 0  0 0 0  0 0  0 0"/>
    <numeric name="frame_skip" data="1"/>
  </custom>

  <default>
    <joint damping="1" armature="1" margin="0.01"/>
    <geom type="capsule" conaffinity="0" friction="1 0.5 0.5" margin="0.1" rgba="0.9 0.55 0.2 1"/>
    <motor ctrlrange="-100 100"/>
    <default class="arm">
      <joint stiffness="1"/>
      <motor ctrlrange="-20 20"/>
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
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" material="floor" rgba="0.5 0.5 0.5 1"/>
    <body name="torso" pos="0 0 1.4">
      <light mode="trackcom" pos="0 -2 4" dir="0 0.4 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="trackcom" pos="1.5 -2.6 0.1" xyaxes="0.866 0.5 0 -0.08 0.14 1"/>
      <inertial pos="0 0 0.0403624" mass="8.32208" diaginertia="0.159056 0.147471 0.0330627"/>
      <joint name="root" type="free" damping="0" armature="0"/>
      <geom name="torso1" fromto="0 -0.07 0 0 0.07 0" size="0.07"/>
      <geom name="head" type="sphere" pos="0 0 0.19" size="0.09"/>
      <geom name="uwaist" fromto="0 -0.06 -0.12 0 0.06 -0.12" size="0.06"/>
      <body name="pelvis" pos="0 0 -0.425" quat="0.999997999998 0 -0.002 0">
        <inertial pos="-0.0148387 0 0.0387097" quat="0.997804564314 0 0.066227271082 0" mass="7.88854"
                  diaginertia="0.0795697 0.0619562 0.0449816"/>
        <geom name="lwaist" fromto="0 -0.06 0.15 0 0.06 0.15" size="0.06"/>
        <geom name="butt" fromto="-0.02 -0.07 0 -0.02 0.07 0" size="0.09"/>
        <body name="right_thigh" pos="0 -0.1 -0.04">
          <inertial pos="0 0.005 -0.17" quat="0.999891933005 0.014701099015 0 0" mass="5.37761"
                    diaginertia="0.0792387 0.0792387 0.0113602"/>
          <joint name="right_hip1" axis="1 0 0" range="-0.15 0.0872665" stiffness="10"/>
          <joint name="right_hip3" axis="0 1 0" range="-1.91986 0.174533" stiffness="20"/>
          <geom name="right_thigh1" pos="0 0.005 -0.17" quat="0.999891933005 0.014701099015 0 0" size="0.065 0.170074"/>
          <body name="right_shin" pos="0 0.01 -0.403">
            <inertial pos="0 0 -0.181" mass="3.10016" diaginertia="0.045501 0.045501 0.00372174"/>
            <joint name="right_knee" pos="0 0 0.05" axis="0 -1 0" range="-1.3 -0.0349066"/>
            <geom name="right_shin1" pos="0 0 -0.181" size="0.049 0.181"/>
            <body name="right_foot" pos="0 0 -0.45">
              <geom name="right_foot" type="sphere" pos="0 0 0.1" size="0.075"/>
            </body>
          </body>
        </body>
        <body name="left_thigh" pos="0 0.1 -0.04">
          <inertial pos="0 -0.005 -0.17" quat="0.999891933005 -0.014701099015 0 0" mass="5.37761"
                    diaginertia="0.0792387 0.0792387 0.0113602"/>
          <joint name="left_hip1" axis="-1 0 0" range="-0.15 0.0872665" stiffness="10"/>
          <joint name="left_hip3" axis="0 1 0" range="-1.91986 0.174533" stiffness="20"/>
          <geom name="left_thigh1" pos="0 -0.005 -0.17" quat="0.999891933005 -0.014701099015 0 0" size="0.065 0.170074"/>
          <body name="left_shin" pos="0 -0.01 -0.403">
            <inertial pos="0 0 -0.181" mass="3.10016" diaginertia="0.045501 0.045501 0.00372174"/>
            <joint name="left_knee" pos="0 0 0.05" axis="0 -1 0" range="-1.3 -0.0349066"/>
            <geom name="left_shin1" pos="0 0 -0.181" size="0.049 0.181"/>
            <body name="left_foot" pos="0 0 -0.45">
              <geom name="left_foot" type="sphere" pos="0 0 0.1" size="0.075"/>
            </body>
          </body>
        </body>
      </body>
      <body name="right_upper_arm" pos="0 -0.17 0.06" childclass="arm">
        <inertial pos="0.08 -0.08 -0.08" quat="0.888073628695 -0.325057864093 -0.325057864093 0" mass="1.59406"
                  diaginertia="0.0139972 0.0139972 0.00127525"/>
        <joint name="right_shoulder1" axis="0 -1 1" range="-1.0472 0.785398"/>
        <joint name="right_shoulder2" axis="0.816496914261 0.40824795713 0.40824795713" range="-0.785398 0.785398"/>
        <geom name="right_uarm1" pos="0.08 -0.08 -0.08" quat="0.888073628695 -0.325057864093 -0.325057864093 0" size="0.04 0.2"/>
      </body>
      <body name="left_upper_arm" pos="0 0.17 0.06" childclass="arm">
        <inertial pos="0.08 0.08 -0.08" quat="0.888073628695 0.325057864093 -0.325057864093 0" mass="1.59406"
                  diaginertia="0.0139972 0.0139972 0.00127525"/>
        <joint name="left_shoulder1" axis="0 1 1" range="-1.0472 0.785398"/>
        <joint name="left_shoulder2" axis="0.816496914261 -0.40824795713 0.40824795713" range="-0.785398 0.785398"/>
        <geom name="left_uarm1" pos="0.08 0.08 -0.08" quat="0.888073628695 0.325057864093 -0.325057864093 0" size="0.04 0.2"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="right_hip1" joint="right_hip1"/>
    <motor name="right_hip3" joint="right_hip3"/>
    <motor name="right_knee" joint="right_knee"/>
    <motor name="left_hip1" joint="left_hip1"/>
    <motor name="left_hip3" joint="left_hip3"/>
    <motor name="left_knee" joint="left_knee"/>
    <motor name="right_shoulder1" joint="right_shoulder1" class="arm"/>
    <motor name="right_shoulder2" joint="right_shoulder2" class="arm"/>
    <motor name="left_shoulder1" joint="left_shoulder1" class="arm"/>
    <motor name="left_shoulder2" joint="left_shoulder2" class="arm"/>
  </actuator>
</mujoco>
