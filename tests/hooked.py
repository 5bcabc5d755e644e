"""Tasks written as hooks, with state, pushes and randomised physics. Workers and golden files import them from here."""

import numpy as np

import rlframe


class RoughAnt(rlframe.AntEnv):
    batched = True
    per_member = ("command", "last_action")
    per_member_model = ("body_mass", "geom_friction")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.masses, self.command, self.last_action = self.model.body_mass.copy(), np.zeros(2), np.zeros(8)

    def new_episode(self, rng):
        self.command, self.last_action = rng.uniform(-1, 1, 2), np.zeros(8)
        self.model.body_mass[:] = self.masses * rng.uniform(0.8, 1.2)
        self.model.geom_friction[:, 0] = rng.uniform(0.5, 1.2)

    def before_physics(self, data, action):
        data.xfrc_applied[..., 1, :2] = self.member_rng.normal(0, 5, 2)
        return action

    def reward_terms(self, data, action):
        error = data.qvel[..., :2] - self.command
        return {"tracking": -(error**2).sum(-1), "jerk": -1e-5 * ((action - self.last_action) ** 2).sum(-1)}

    def after_reward(self, data, action):
        self.last_action = action

    def observe(self, data):
        return np.concatenate([super().observe(data), self.command, self.last_action], axis=-1)


class Historian(rlframe.HopperEnv):
    """Counts steps, keeps a history in `observe`, keeps views, and reads the last episode's end."""

    batched = True
    per_member = ("t", "history", "height", "reached")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.t, self.history, self.height, self.reached = 0, np.zeros(3), 0.0, 0.0

    def new_episode(self, rng):
        self.t, self.reached = 0, self.get_body_com("torso")[0] + self.member_rng.random()

    def before_physics(self, data, action):
        self.height = data.qpos[..., 0]
        data.body("torso").xfrc_applied[..., 0] = 20 * self.member_rng.integers(-1, 2) * data.subtree_com[..., 1, 2]
        return action

    def after_reward(self, data, action):
        self.t += 1

    def observe(self, data):
        self.history = np.concatenate([self.history[..., 1:], data.qpos[..., :1]], axis=-1)
        return np.concatenate([self.history, np.stack([self.height, self.reached], axis=-1)], axis=-1)

    def diagnostics(self, data):
        return {"t": self.t, "late": self.t > 2, "position": self.data.qpos, "one": 1}


class Planets(rlframe.HalfCheetahEnv):
    """Its constructor and `initial_state` edit the model, and its hooks read and write that."""

    batched = True
    per_member_model = ("opt.gravity", "body_mass", "dof_damping", "opt.timestep")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.model.body_mass[1] *= self.rng.uniform(0.5, 2)

    def make_heavier(self, factor):
        self.model.body_mass[2] *= factor

    def initial_state(self, rng):
        self.model.opt.gravity[2], self.model.opt.timestep = -rng.uniform(2, 12), rng.uniform(0.005, 0.01)
        return super().initial_state(rng)

    def before_physics(self, data, action):
        self.model.dof_damping[..., 3] = self.member_rng.uniform(1, 6)
        return action + 0.01 * data.subtree_com[..., 1, :1] + 0.001 * data.qacc[..., :1]

    def diagnostics(self, data):
        model = self.model
        return {"mass": model.body_subtreemass[..., 1], "torso": model.body("torso").mass, "dt": self.dt}


class Lagging(rlframe.AntEnv):
    """Reads derived fields as `mj_step` leaves them, before the physics too, and one of them only late."""

    batched = True
    refresh_after_step = False
    per_member = ("x",)
    x = 0.0

    def before_physics(self, data, action):
        self.x = data.xpos[..., 1, 0]
        return action

    def reward_terms(self, data, action):
        late = np.where(data.time > 0.1, data.cvel[..., 1, 0], 0) if np.any(data.time > 0.1) else 0.0
        return {"forward": data.xpos[..., 1, 0] - self.x, "late": late}


class Glider(rlframe.MujocoEnv):
    """No dynamics, discrete actions, a dict observation, and a model given as text."""

    FILE = (
        """<mujoco><worldbody><body><joint type="slide" axis="1 0 0"/><geom size="0.1"/></body></worldbody></mujoco>"""
    )
    batched = True
    has_dynamics = False
    action_space = rlframe.Discrete(3)

    def before_physics(self, data, action):
        data.qpos[..., 0] += 0.1 * (action - 1)
        return np.zeros(0)

    def observe(self, data):
        return {"x": data.xpos[..., 1, :1], "state": data.qpos}

    def is_done(self, data):
        return abs(data.qpos[..., 0]) > 0.25
