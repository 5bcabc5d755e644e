"""MuJoCo Playground's Go1 joystick task as hooks. Its weights, ranges and terms are theirs (Zakka et al., 2025)."""

import importlib.util
from pathlib import Path

import numpy as np

import rlframe

FEET = ("FR", "FL", "RR", "RL")
WEIGHTS = {
    **{"tracking_lin_vel": 1.0, "tracking_ang_vel": 0.5, "lin_vel_z": -0.5, "ang_vel_xy": -0.05, "orientation": -5.0},
    **{"dof_pos_limits": -1.0, "pose": 0.5, "termination": -1.0, "stand_still": -1.0, "torques": -0.0002},
    **{"action_rate": -0.01, "energy": -0.001, "feet_clearance": -2.0, "feet_height": -0.2, "feet_slip": -0.1},
    "feet_air_time": 0.1,
}
MAX_COMMAND, CHANCE_OF_COMMAND = np.array([1.5, 0.8, 1.2]), np.array([0.9, 0.25, 0.5])
NOISE = np.repeat([0.1, 0.2, 0.05, 0.03, 1.5], [3, 3, 3, 12, 12])
POSE_WEIGHTS = np.tile([1.0, 1.0, 0.1], 4)
FOOT_HEIGHT, SECONDS_PER_COMMAND = 0.1, 5.0


def assets():
    """The folder of the models that come with EnvPool."""
    [package] = importlib.util.find_spec("envpool_assets_mujoco_large").submodule_search_locations
    return Path(package, "mujoco/playground/assets")


def squared(values):
    return np.vecdot(values, values)


class Joystick(rlframe.MujocoEnv):
    batched, refresh_after_step, frame_skip, horizon = True, False, 5, 1000
    per_member = ("command", "countdown", "last_action", "air_time", "peak", "was_down")

    def __init__(self, ground, **kwargs):
        scene = assets() / f"mujoco_playground/_src/locomotion/go1/xmls/scene_mjx_feetonly_{ground}_terrain.xml"
        super().__init__(scene, keyframe="home", **kwargs)
        model = self.model
        model.dof_damping[6:], model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = 0.5, 35, -35
        self.action_space = rlframe.Box(-1, 1, (12,))
        self.pose, self.limits = self.init_qpos[7:].copy(), 0.95 * model.jnt_range[1:].T
        self.imu, self.feet = model.site("imu").id, np.array([model.site(foot).id for foot in FEET])
        self.gyro, self.velocity, self.acceleration, self.up, self.world_velocity, self.world_spin = (
            self.readings(name)
            for name in ("gyro", "local_linvel", "accelerometer", "upvector", "global_linvel", "global_angvel")
        )
        self.foot_velocities = np.array([self.readings(f"{foot}_global_linvel") for foot in FEET])
        self.touches = np.concatenate([self.readings(f"{foot}_floor_found") for foot in FEET])
        self.begin(np.zeros(3), 0.0)

    def readings(self, name):
        return self.model.sensor(name).adr[0] + np.arange(self.model.sensor(name).dim[0])

    def begin(self, command, countdown):
        self.command, self.countdown, self.last_action = command, countdown, np.zeros(12)
        self.air_time, self.peak, self.was_down = np.zeros(4), np.zeros(4), np.zeros(4, bool)

    def new_episode(self, rng):
        self.begin(rng.uniform(-MAX_COMMAND, MAX_COMMAND), rng.exponential(SECONDS_PER_COMMAND))

    def initial_state(self, rng):
        qpos, qvel, heading = self.init_qpos.copy(), np.zeros(18), rng.uniform(-np.pi, np.pi)
        qpos[:2] += rng.uniform(-0.5, 0.5, 2)
        qpos[3:7], qvel[:6] = (np.cos(heading / 2), 0, 0, np.sin(heading / 2)), rng.uniform(-0.5, 0.5, 6)
        return qpos, qvel

    def before_physics(self, data, action):
        return self.pose + 0.5 * action

    def reward_terms(self, data, action):
        sensed, joints, forces = data.sensordata, data.qpos[..., 7:], data.actuator_force
        is_down, heights = sensed[..., self.touches] > 0, data.site_xpos[..., self.feet, 2]
        lands = (self.air_time > 0) & (is_down | self.was_down)
        self.air_time, self.peak = self.air_time + self.dt, np.maximum(self.peak, heights)
        moves, slides = squared(self.command) > 1e-4, squared(sensed[..., self.foot_velocities[:, :2]])
        away, beyond = joints - self.pose, joints - np.minimum(np.maximum(joints, self.limits[0]), self.limits[1])
        terms = {
            "tracking_lin_vel": np.exp(-squared(self.command[..., :2] - sensed[..., self.velocity[:2]]) / 0.25),
            "tracking_ang_vel": np.exp(-np.square(self.command[..., 2] - sensed[..., self.gyro[2]]) / 0.25),
            "lin_vel_z": np.square(sensed[..., self.world_velocity[2]]),
            "ang_vel_xy": squared(sensed[..., self.world_spin[:2]]),
            "orientation": squared(sensed[..., self.up[:2]]),
            "dof_pos_limits": np.abs(beyond).sum(-1),
            "pose": np.exp(-np.vecdot(away * away, POSE_WEIGHTS)),
            "termination": self.is_done(data),
            "stand_still": np.abs(away).sum(-1) * ~moves,
            "torques": np.sqrt(squared(forces)) + np.abs(forces).sum(-1),
            "action_rate": squared(action - self.last_action),
            "energy": np.abs(data.qvel[..., 6:] * forces).sum(-1),
            "feet_clearance": (np.abs(heights - FOOT_HEIGHT) * np.sqrt(np.sqrt(slides))).sum(-1),
            "feet_height": (np.square(self.peak / FOOT_HEIGHT - 1) * lands).sum(-1) * moves,
            "feet_slip": (slides * is_down).sum(-1) * moves,
            "feet_air_time": ((self.air_time - 0.1) * lands).sum(-1) * moves,
        }
        dt = self.dt
        terms = {name: WEIGHTS[name] * dt * value for name, value in terms.items()}
        return terms | {None: np.maximum(-sum(terms.values()), 0)}  # The sum is clipped at 0.

    def after_reward(self, data, action):
        self.was_down = is_down = data.sensordata[..., self.touches] > 0
        self.air_time, self.peak, self.last_action = self.air_time * ~is_down, self.peak * ~is_down, action
        draws, is_due = self.member_rng.random(10), self.countdown <= self.dt
        drawn = MAX_COMMAND * (2 * draws[..., :3] - 1) * (draws[..., 3:6] < CHANCE_OF_COMMAND)
        self.command = np.where(is_due[..., None] & (draws[..., 6:9] < 0.5), drawn, self.command)
        self.countdown = np.where(is_due, -SECONDS_PER_COMMAND * np.log1p(-draws[..., 9]), self.countdown - self.dt)

    def observe(self, data):
        sensed, gravity = data.sensordata, -data.site_xmat[..., self.imu, 6:]
        velocity, gyro, joints = sensed[..., self.velocity], sensed[..., self.gyro], data.qpos[..., 7:] - self.pose
        noisy = np.concatenate([velocity, gyro, gravity, joints, data.qvel[..., 6:]], -1)
        noisy += NOISE * self.member_rng.uniform(-1, 1, len(NOISE))
        state, push = np.concatenate([noisy, self.last_action, self.command], -1), data.xfrc_applied[..., 1, :3]
        hidden = [gyro, sensed[..., self.acceleration], gravity, velocity, sensed[..., self.world_spin], joints]
        hidden += [data.qvel[..., 6:], data.actuator_force, self.was_down, sensed[..., self.foot_velocities.ravel()]]
        hidden += [self.air_time, push, push.any(-1, keepdims=True)]
        return {"state": state, "privileged_state": np.concatenate([state, *hidden], -1)}

    def is_done(self, data):
        return data.sensordata[..., self.up[2]] < 0
