<!-- A 12 kg quadruped of primitives. Only its feet and trunk touch the floor. Its legs are in the order of Unitree's. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <joint axis="0 1 0" damping="1" armature="0.01"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/>
    <position kp="40" forcerange="-24 24" inheritrange="1"/>
    <site pos="0 0 -0.21"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.8 0.8"/>
      <geom type="sphere" size="0.045" mass="0.6"/>
    </default>
    <default class="thigh">
      <joint range="-0.6 2.6"/>
      <geom size="0.024" fromto="0 0 0 0 0 -0.21" mass="0.8" rgba="0.9 0.55 0.2 1"/>
    </default>
    <default class="calf">
      <joint range="-2.7 -0.8"/>
      <geom size="0.013" fromto="0 0 0 0 0 -0.21" mass="0.15"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.023" pos="0 0 -0.21" mass="0.05" contype="1" priority="1" friction="0.8"
            solref="0.01 1"/>
    </default>
  </default>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.75 0.85 0.95" rgb2="1 1 1" width="16" height="96"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.8 0.82 0.85" rgb2="0.7 0.73 0.78" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="2 2" texuniform="true"/>
  </asset>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.1" material="tiles" rgba="1 1 1 1" conaffinity="1"/>
    <body name="trunk" pos="0 0 0.3">
      <freejoint/>
      <light mode="trackcom" pos="0 -0.5 3" dir="0 0.17 -1" cutoff="70" exponent="1"/>
      <camera name="track" mode="trackcom" pos="0.4 -1.1 0.3" xyaxes="1.1 0.4 0 -0.1 0.28 1"/>
      <geom type="box" size="0.2 0.07 0.045" mass="5.3" contype="1" rgba="0.9 0.55 0.2 1"/>
      <geom type="sphere" size="0.045" pos="0.23 0 0.03" mass="0.3"/>
      <body pos="0.19 -0.08 0" childclass="hip">
        <joint name="FR_hip"/><geom/>
        <body pos="0 -0.05 0" childclass="thigh">
          <joint name="FR_thigh"/><geom/>
          <body pos="0 0 -0.21" childclass="calf">
            <joint name="FR_calf"/><geom/><geom name="FR" class="foot"/><site name="FR"/>
          </body>
        </body>
      </body>
      <body pos="0.19 0.08 0" childclass="hip">
        <joint name="FL_hip"/><geom/>
        <body pos="0 0.05 0" childclass="thigh">
          <joint name="FL_thigh"/><geom/>
          <body pos="0 0 -0.21" childclass="calf">
            <joint name="FL_calf"/><geom/><geom name="FL" class="foot"/><site name="FL"/>
          </body>
        </body>
      </body>
      <body pos="-0.19 -0.08 0" childclass="hip">
        <joint name="RR_hip"/><geom/>
        <body pos="0 -0.05 0" childclass="thigh">
          <joint name="RR_thigh"/><geom/>
          <body pos="0 0 -0.21" childclass="calf">
            <joint name="RR_calf"/><geom/><geom name="RR" class="foot"/><site name="RR"/>
          </body>
        </body>
      </body>
      <body pos="-0.19 0.08 0" childclass="hip">
        <joint name="RL_hip"/><geom/>
        <body pos="0 0.05 0" childclass="thigh">
          <joint name="RL_thigh"/><geom/>
          <body pos="0 0 -0.21" childclass="calf">
            <joint name="RL_calf"/><geom/><geom name="RL" class="foot"/><site name="RL"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="FR_hip"/><position joint="FR_thigh"/><position joint="FR_calf"/>
    <position joint="FL_hip"/><position joint="FL_thigh"/><position joint="FL_calf"/>
    <position joint="RR_hip"/><position joint="RR_thigh"/><position joint="RR_calf"/>
    <position joint="RL_hip"/><position joint="RL_thigh"/><position joint="RL_calf"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.31 1 0 0 0 0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6"
         ctrl="0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6"/>
  </keyframe>
</mujoco>
