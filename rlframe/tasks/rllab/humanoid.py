from rlframe.tasks.rllab.simple_humanoid import SimpleHumanoidEnv


class HumanoidEnv(SimpleHumanoidEnv):
    """The simple humanoid's task, for a humanoid with 21 joints."""

    FILE = "humanoid.xml"
    batched = True
