<!-- A humanoid with 21 joints. Physical constants from rllab (Duan et al., 2016; MIT licence). -->
<mujoco model="humanoid">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="RK4" solver="PGS" iterations="50"/>

  <custom>
    <numeric name="frame_skip" data="4"/>
  </custom>

  <default>
    <joint damping="1" armature="0.01"/>
    <geom type="capsule" condim="1" margin="0.001" solimp="0.8 0.8 0.01 0.5 2" rgba="0.9 0.55 0.2 1"/>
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
    <geom name="floor" size="0 0 1" type="plane" condim="3" material="floor" rgba="0.5 0.5 0.5 1"/>
    <body name="torso" pos="0 0 1.4">
      <light mode="trackcom" pos="0 -2 4" dir="0 0.4 -1" diffuse="0.5 0.5 0.5"/>
      <camera name="track" mode="trackcom" pos="1.5 -2.6 0.1" xyaxes="0.866 0.5 0 -0.08 0.14 1"/>
      <joint name="root" type="free" damping="0" armature="0"/>
      <geom name="torso1" size="0.07 0.07" quat="0.7071067812 0.7071067812 0 0"/>
      <geom name="head" size="0.09" type="sphere" pos="0 0 0.19"/>
      <geom name="uwaist" size="0.06 0.06" pos="-0.01 0 -0.12" quat="0.7071067812 0.7071067812 0 0"/>
      <body name="lwaist" pos="-0.01 0 -0.26" quat="0.999998 0 -0.001999996 0">
        <joint name="abdomen_z" pos="0 0 0.065" range="-0.7853981634 0.7853981634" stiffness="20" damping="5" armature="0.02"/>
        <joint name="abdomen_y" pos="0 0 0.065" axis="0 1 0" range="-1.308996939 0.5235987756" stiffness="10" damping="5" armature="0.02"/>
        <geom name="lwaist" size="0.06 0.06" quat="0.7071067812 0.7071067812 0 0"/>
        <body name="pelvis" pos="0 0 -0.165" quat="0.999998 0 -0.001999996 0">
          <joint name="abdomen_x" pos="0 0 0.1" axis="1 0 0" range="-0.6108652382 0.6108652382" stiffness="10" damping="5" armature="0.02"/>
          <geom name="butt" size="0.09 0.07" pos="-0.02 0 0" quat="0.7071067812 0.7071067812 0 0"/>
          <body name="right_thigh" pos="0 -0.1 -0.04">
            <joint name="right_hip_x" axis="1 0 0" range="-0.436332313 0.0872664626" stiffness="10" damping="5"/>
            <joint name="right_hip_z" range="-1.047197551 0.6108652382" stiffness="10" damping="5"/>
            <joint name="right_hip_y" axis="0 1 0" range="-1.919862177 0.3490658504" stiffness="20" damping="5" armature="0.008"/>
            <geom name="right_thigh1" size="0.06 0.1700735135" pos="0 0.005 -0.17" quat="0.9998919328 0.01470111451 0 0"/>
            <body name="right_shin" pos="0 0.01 -0.403">
              <joint name="right_knee" pos="0 0 0.02" axis="0 -1 0" range="-2.792526803 -0.03490658504" armature="0.006"/>
              <geom name="right_shin1" size="0.049 0.15" pos="0 0 -0.15"/>
              <body name="right_foot" pos="0 0 -0.39">
                <joint name="right_ankle_y" pos="0 0 0.08" axis="0 1 0" range="-0.872664626 0.872664626" stiffness="4" armature="0.0008"/>
                <joint name="right_ankle_x" pos="0 0 0.04" axis="0.894427191 0 0.4472135955" range="-0.872664626 0.872664626" stiffness="1" armature="0.0006"/>
                <geom name="right_foot_cap1" size="0.027 0.1054751155" pos="0.035 -0.03 0" quat="0.7071067812 -0.06704015232 -0.7039215993 0"/>
                <geom name="right_foot_cap2" size="0.027 0.1054751155" pos="0.035 0.01 0" quat="0.7071067812 0.06704015232 -0.7039215993 0"/>
              </body>
            </body>
          </body>
          <body name="left_thigh" pos="0 0.1 -0.04">
            <joint name="left_hip_x" axis="-1 0 0" range="-0.436332313 0.0872664626" stiffness="10" damping="5"/>
            <joint name="left_hip_z" axis="0 0 -1" range="-1.047197551 0.6108652382" stiffness="10" damping="5"/>
            <joint name="left_hip_y" axis="0 1 0" range="-2.094395102 0.3490658504" stiffness="20" damping="5"/>
            <geom name="left_thigh1" size="0.06 0.1700735135" pos="0 -0.005 -0.17" quat="0.9998919328 -0.01470111451 0 0"/>
            <body name="left_shin" pos="0 -0.01 -0.403">
              <joint name="left_knee" pos="0 0 0.02" axis="0 -1 0" range="-2.792526803 -0.03490658504" stiffness="1" armature="0.006"/>
              <geom name="left_shin1" size="0.049 0.15" pos="0 0 -0.15"/>
              <body name="left_foot" pos="0 0 -0.39">
                <joint name="left_ankle_y" pos="0 0 0.08" axis="0 1 0" range="-0.872664626 0.872664626" stiffness="4" armature="0.0008"/>
                <joint name="left_ankle_x" pos="0 0 0.04" axis="0.894427191 0 0.4472135955" range="-0.872664626 0.872664626" stiffness="1" armature="0.0006"/>
                <geom name="left_foot_cap1" size="0.027 0.1054751155" pos="0.035 0.03 0" quat="0.7071067812 0.06704015232 -0.7039215993 0"/>
                <geom name="left_foot_cap2" size="0.027 0.1054751155" pos="0.035 -0.01 0" quat="0.7071067812 -0.06704015232 -0.7039215993 0"/>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_upper_arm" pos="0 -0.17 0.06">
        <joint name="right_shoulder1" axis="0.8164965809 0.4082482905 0.4082482905" range="-1.483529864 1.047197551" stiffness="1" armature="0.0068"/>
        <joint name="right_shoulder2" axis="0 -0.7071067812 0.7071067812" range="-1.483529864 1.047197551" stiffness="1" armature="0.0051"/>
        <geom name="right_uarm1" size="0.04 0.1385640646" pos="0.08 -0.08 -0.08" quat="0.888073834 -0.3250575837 -0.3250575837 0"/>
        <body name="right_lower_arm" pos="0.18 -0.18 -0.18">
          <joint name="right_elbow" axis="0 -0.7071067812 0.7071067812" range="-1.570796327 0.872664626" armature="0.0028"/>
          <geom name="right_larm" size="0.031 0.1385640646" pos="0.09 0.09 0.09" quat="0.4597008434 0.6279630302 -0.6279630302 0"/>
          <geom name="right_hand" size="0.04" type="sphere" pos="0.18 0.18 0.18"/>
        </body>
      </body>
      <body name="left_upper_arm" pos="0 0.17 0.06">
        <joint name="left_shoulder1" axis="0.8164965809 -0.4082482905 0.4082482905" range="-1.047197551 1.483529864" stiffness="1" armature="0.0068"/>
        <joint name="left_shoulder2" axis="0 0.7071067812 0.7071067812" range="-1.047197551 1.483529864" stiffness="1" armature="0.0051"/>
        <geom name="left_uarm1" size="0.04 0.1385640646" pos="0.08 0.08 -0.08" quat="0.888073834 0.3250575837 -0.3250575837 0"/>
        <body name="left_lower_arm" pos="0.18 0.18 -0.18">
          <joint name="left_elbow" axis="0 -0.7071067812 -0.7071067812" range="-1.570796327 0.872664626" armature="0.0028"/>
          <geom name="left_larm" size="0.031 0.1385640646" pos="0.09 -0.09 0.09" quat="0.4597008434 -0.6279630302 -0.6279630302 0"/>
          <geom name="left_hand" size="0.04" type="sphere" pos="0.18 -0.18 0.18"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="abdomen_y" joint="abdomen_y" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="abdomen_z" joint="abdomen_z" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="abdomen_x" joint="abdomen_x" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="right_hip_x" joint="right_hip_x" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="right_hip_z" joint="right_hip_z" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="right_hip_y" joint="right_hip_y" gear="600" ctrlrange="-0.4 0.4"/>
    <motor name="right_knee" joint="right_knee" gear="400" ctrlrange="-0.4 0.4"/>
    <motor name="right_ankle_x" joint="right_ankle_x" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="right_ankle_y" joint="right_ankle_y" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="left_hip_x" joint="left_hip_x" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="left_hip_z" joint="left_hip_z" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="left_hip_y" joint="left_hip_y" gear="600" ctrlrange="-0.4 0.4"/>
    <motor name="left_knee" joint="left_knee" gear="400" ctrlrange="-0.4 0.4"/>
    <motor name="left_ankle_x" joint="left_ankle_x" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="left_ankle_y" joint="left_ankle_y" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="right_shoulder1" joint="right_shoulder1" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="right_shoulder2" joint="right_shoulder2" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="right_elbow" joint="right_elbow" gear="200" ctrlrange="-0.4 0.4"/>
    <motor name="left_shoulder1" joint="left_shoulder1" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="left_shoulder2" joint="left_shoulder2" gear="100" ctrlrange="-0.4 0.4"/>
    <motor name="left_elbow" joint="left_elbow" gear="200" ctrlrange="-0.4 0.4"/>
  </actuator>
</mujoco>
