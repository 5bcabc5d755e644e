"""The built-in savers for the standard library and for common tools. None imports the library that it serves."""

from rlframe.savers import (
    control_suite,
    file_guard,
    files,
    logs,
    random_streams,
    tensors,
    threads,
    tools,
    trackers,
    views,
)

__all__ = [
    "control_suite",
    "file_guard",
    "files",
    "logs",
    "random_streams",
    "tensors",
    "threads",
    "tools",
    "trackers",
    "views",
]
