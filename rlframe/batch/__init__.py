"""Many envs stepped as one.

An EnvBatcher keeps track of episodes. Its members are held in groups (`Members`: serial.py, native.py), and a
backend (backends.py, process.py, ray_actors.py) says where the groups live.
"""

from rlframe.batch.batcher import EnvBatcher
from rlframe.batch.errors import MemberError

__all__ = ["EnvBatcher", "MemberError"]
