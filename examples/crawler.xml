<mujoco model="crawler">
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <quality shadowsize="1024"/>  <!-- Coarser shadows make videos quicker without a GPU. -->
  </visual>
  <custom>
    <numeric name="frame_skip" data="4"/>
  </custom>
  <default>
    <geom rgba="0.9 0.55 0.2 1"/>
    <default class="arm">
      <joint axis="0 1 0" range="-70 70" damping="1" armature="0.05"/>
      <geom type="capsule" size="0.03" friction="1.5"/>
    </default>
    <motor gear="10" ctrlrange="-1 1"/>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.8 0.82 0.85" rgb2="0.6 0.65 0.7" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="2 2" texuniform="true"/>
  </asset>
  <worldbody>
    <light pos="0 -2 3" dir="0 0.5 -1" directional="true"/>
    <geom type="plane" size="0 0 1" friction="0.3" material="tiles" rgba="1 1 1 1"/>
    <body name="torso" pos="0 0 0.06">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="pitch" axis="0 1 0"/>
      <geom type="box" size="0.15 0.08 0.05" density="300" friction="0.3"/>
      <body name="upper" pos="0.15 0 0.05" childclass="arm">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0.18 0 0.1"/>
        <body name="lower" pos="0.18 0 0.1">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.12 0 -0.16"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="elbow"/>
  </actuator>
</mujoco>
