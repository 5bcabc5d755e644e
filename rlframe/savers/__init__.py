"""The built-in savers for the standard library and for common tools. None imports the library that it serves."""

from rlframe.savers import files, logs, tensors, threads, tools

__all__ = ["files", "logs", "tensors", "threads", "tools"]
