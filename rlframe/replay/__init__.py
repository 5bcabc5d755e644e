"""Replay buffers that store each observation once."""

from rlframe.replay.buffer import SimpleReplayBuffer
from rlframe.replay.prioritized import PrioritizedReplayBuffer

__all__ = ["PrioritizedReplayBuffer", "SimpleReplayBuffer"]
