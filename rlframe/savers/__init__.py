"""The built-in savers for the standard library and for common tools. None imports the library that it serves."""

from rlframe.savers import (
    calls,
    control_suite,
    file_guard,
    files,
    logs,
    networks,
    random_streams,
    tensors,
    threads,
    tools,
    trackers,
    views,
)

__all__ = [
    "calls",
    "control_suite",
    "file_guard",
    "files",
    "logs",
    "networks",
    "random_streams",
    "tensors",
    "threads",
    "tools",
    "trackers",
    "views",
]
