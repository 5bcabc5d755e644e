"""Logs that rewind with a checkpoint."""

from rlframe.log.log import Log

__all__ = ["Log"]
