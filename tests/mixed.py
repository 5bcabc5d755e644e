"""Tasks and wrappers put together from a choice of features. A task's name lists them, so any process can make it."""

import functools
import random

import numpy as np

import rlframe as rl

MODEL = """<mujoco><option timestep="0.01"/><worldbody>
  <geom type="plane" size="5 5 0.1"/>
  <body name="handle" mocap="true" pos="0 0 0.5"><site name="handle"/></body>
  <body name="torso" pos="0 0 0.1">
    <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint name="pitch" axis="0 1 0"/>
    <geom size="0.1"/><site name="torso"/>
    <body pos="0.2 0 0"><joint name="hip" axis="0 1 0" damping="1"/><geom size="0.08" pos="0.1 0 0"/></body>
  </body></worldbody>
  <tendon><spatial stiffness="20"><site site="handle"/><site site="torso"/></spatial></tendon>
  <actuator>
    <motor joint="pitch" ctrlrange="-1 1"/><general joint="hip" dyntype="filter" dynprm="0.1" ctrlrange="-1 1"/>
  </actuator>
  <sensor><accelerometer site="torso"/></sensor>
  <keyframe><key name="home" qpos="0.1 0 0.1 0.2" act="0.3" ctrl="0.1 0.2" mpos="0.2 0 0.4"/></keyframe>
</mujoco>"""
EVERYTHING = ("qacc", "cfrc_ext", "subtree_linvel", "sensordata", "xpos", "ctrl", "act", "mocap_pos")


class Base(rl.MujocoEnv):
    """Raises in a step of a member whose `fuse` is lit."""

    FILE = MODEL
    frame_skip = 2
    per_member = ("goal", "fuse")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.goal, self.fuse, self.gain = 0.0, 0, 1.0

    def parts(self, data):
        return [data.qpos, data.qvel, np.stack([self.goal], axis=-1)]

    def observe(self, data):
        return np.concatenate(self.parts(data), axis=-1)

    def reward_terms(self, data, action):
        if np.any(self.fuse):
            raise ArithmeticError("the fuse is lit")
        return {"near": -self.gain * abs(data.qpos[..., 0] - self.goal), "alive": 1}

    def is_done(self, data):
        return data.qvel[..., 3] > 0.25

    def shove(self, speed):
        self.data.qvel[0] += speed
        return self.rng.random()


class Counts(Base):
    """Edits its state in place."""

    per_member = ("steps", "trace", "visits")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.steps, self.trace, self.visits = 0, np.zeros((2, 4), np.float32), np.zeros(2, np.uint8)

    def after_reward(self, data, action):
        super().after_reward(data, action)
        self.steps += 1
        self.visits += np.uint8(100)

    def parts(self, data):
        self.trace[..., 0, :] = self.trace[..., 1, :]
        self.trace[..., 1, :] = data.qpos
        return [*super().parts(data), self.trace[..., 0, :], self.visits, np.stack([self.steps], axis=-1)]


class Remembers(Base):
    """Assigns its state: views, flags, and numbers of less precision."""

    per_member = ("before", "rose", "level", "phase")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.before, self.rose, self.level, self.phase = np.zeros(4), False, np.float32(0), 0

    def after_reward(self, data, action):
        super().after_reward(data, action)
        self.rose, self.before = data.qpos[..., 1] > self.before[..., 1], data.qpos
        self.level, self.phase = 0.9 * self.level + np.float32(0.1), self.phase + 0.25

    def parts(self, data):
        flags = np.stack([~self.rose, self.level * self.goal], axis=-1)
        return [*super().parts(data), self.before * self.phase[..., None], flags]


class Episodes(Base):
    """Draws from every source that a reset may use, and reads the last episode's end."""

    def new_episode(self, rng):
        super().new_episode(rng)
        draws = rng.normal() + np.random.normal() + random.random() + self.member_rng.uniform()
        self.goal = draws + self.data.xpos[2, 0]


class Starts(Base):
    def initial_state(self, rng):
        qpos, qvel = super().initial_state(rng)
        return qpos + np.array([0.1 * self.goal, 0, 0, 0]), qvel


class Pushed(Base):
    def before_physics(self, data, action):
        data.body("torso").xfrc_applied[..., :3] = self.member_rng.normal(0, 5, 3)
        data.qfrc_applied[..., 2] -= 0.1 * data.qacc[..., 2].clip(-1, 1)
        return super().before_physics(data, action)


class Kicked(Base):
    def before_physics(self, data, action):
        data.qvel[..., 0] += np.where(self.member_rng.integers(3) == 0, 0.5, 0)
        data.mocap_pos[..., 0, 0] += 0.1 * data.xpos[..., 2, 2]
        return super().before_physics(data, action)


class Diverges(Base):
    def before_physics(self, data, action):
        data.qvel[..., 1] += np.where(self.member_rng.random() < 0.2, 1e11, 0)
        return super().before_physics(data, action)


class Chooses(Base):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.action_space = rl.Discrete(3)

    def before_physics(self, data, action):
        return super().before_physics(data, np.array([[-1, 0], [0, 1], [1, 0.5]])[action])


class Built(Base):
    per_member_model = ("body_inertia", "body_pos")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.model.body_inertia[2] *= self.rng.uniform(1, 2)
        self.model.body_pos[[1, 3], 0] += self.rng.uniform(0, 0.1)


class Randomised(Base):
    per_member_model = ("body_mass", "geom_friction", "opt.gravity")

    def new_episode(self, rng):
        super().new_episode(rng)
        self.model.body_mass[2], self.model.geom_friction[:, 0] = rng.uniform(2, 6), rng.uniform(0.2, 1)
        self.model.opt.gravity[2] = -rng.uniform(5, 12)

    def shove(self, speed):
        self.model.body_mass[3] *= 1.5
        return super().shove(speed)


class Wears(Base):
    per_member_model = ("dof_armature",)

    def before_physics(self, data, action):
        self.model.dof_armature[..., 3] += 0.01 * self.member_rng.random()
        return super().before_physics(data, action)


class Reports(Base):
    def diagnostics(self, data):
        fields = {name: getattr(data, name) for name in EVERYTHING}
        return {"fields": fields, "far": self.goal > 0, "time": data.time, "two": 2}


class Late(Base):
    """Reads derived fields only after the trial on a copy."""

    def parts(self, data):
        late = data.time[..., None] if isinstance(data.time, np.ndarray) else data.time
        late = (late > 0.07) & (self.gain > 1)
        felt = data.cfrc_ext[..., 2, 3:] + data.subtree_linvel[..., 2, :] if np.any(late) else data.qpos[..., :3]
        return [*super().parts(data), np.where(late, felt, 0)]


class Named(Base):
    def observe(self, data):
        return {"all": super().observe(data), "torso": data.body("torso").xpos}


class Still(Base):
    has_dynamics = False

    def before_physics(self, data, action):
        controls = super().before_physics(data, action)
        data.qpos[..., :2] += 0.02 * controls
        return controls


class Lags(Base):
    refresh_after_step = False


FEATURES = {feature.__name__: feature for feature in Base.__subclasses__()}


@functools.cache
def task(*names):
    """The `batched` class with the features `names`."""
    bases = (*(FEATURES[name] for name in names), Base)
    listed = {
        kind: tuple(name for base in bases for name in vars(base).get(kind, ()))
        for kind in ("per_member", "per_member_model")
    }
    return type("_".join(["Mix", *names]), bases, {"batched": True, "__module__": __name__, **listed})


def __getattr__(name):
    if name.partition("_")[0] != "Mix":
        raise AttributeError(name)
    return task(*name.split("_")[1:])


class Tires(rl.Wrapper):
    """A user's wrapper, with state, which ends episodes."""

    per_member = ("spent",)

    def episode_started(self, observation):
        self.spent = np.zeros(self.leading_shape)

    def episode_stepped(self, action, observation, reward, done, info):
        self.spent = info["spent"] = self.spent + abs(reward)
        return reward - self.spent

    def ends_episode(self, observation):
        return self.spent > 3


WRAPPERS = {
    "TimeLimit": lambda env: rl.TimeLimit(env, 4),
    "FrameStack": lambda env: rl.FrameStack(env, 2),
    "ActionDelay": lambda env: rl.ActionDelay(env, 2),
    "ObservationNoise": lambda env: rl.ObservationNoise(env, 0.1),
    "normalize": lambda env: rl.normalize(env, normalize_reward=True),
    "RunningNormalize": lambda env: rl.RunningNormalize(env, obs=isinstance(env.observation_space, rl.Box)),
    "SkillEnv": lambda env: rl.SkillEnv(env, 3, skill="random"),
    "Tires": Tires,
}
