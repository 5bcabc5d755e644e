"""rllab.misc.logger, as far as envs use it: messages and a table, both printed."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

__all__ = [
    "dump_tabular",
    "get_snapshot_dir",
    "log",
    "pop_prefix",
    "prefix",
    "push_prefix",
    "record_tabular",
    "record_tabular_misc_stat",
    "set_snapshot_dir",
    "tabular_prefix",
]

STATISTICS: dict[str, Any] = {"Average": np.mean, "Std": np.std, "Median": np.median, "Min": np.min, "Max": np.max}

_prefixes: list[str] = []
_tabular_prefixes: list[str] = []
_table: dict[str, Any] = {}
_snapshot_dir: Any = None


def log(message: Any, with_prefix: bool = True, with_timestamp: bool = True, color: str | None = None) -> None:
    print(f"{''.join(_prefixes) if with_prefix else ''}{message}", flush=True)


def record_tabular(key: Any, val: Any) -> None:
    _table["".join(_tabular_prefixes) + str(key)] = val


def record_tabular_misc_stat(key: str, values: Any, placement: str = "back") -> None:
    for name, statistic in STATISTICS.items():
        record_tabular(name + key if placement == "front" else key + name, statistic(values) if len(values) else np.nan)


def dump_tabular(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """Print the table, empty it, and return what it held."""
    table = dict(_table)
    _table.clear()
    width = max(map(len, table), default=0)
    for key, value in table.items():
        log(f"{key:{width}}  {value}", kwargs.get("with_prefix", True))
    return table


def get_snapshot_dir() -> Any:
    return _snapshot_dir


def set_snapshot_dir(dir_name: Any) -> None:
    global _snapshot_dir
    _snapshot_dir = dir_name


def push_prefix(prefix: str) -> None:
    _prefixes.append(prefix)


def pop_prefix() -> None:
    _prefixes.pop()


def prefix(key: str) -> contextlib.AbstractContextManager[None]:
    return _pushed(_prefixes, key)


def tabular_prefix(key: str) -> contextlib.AbstractContextManager[None]:
    return _pushed(_tabular_prefixes, key)


@contextlib.contextmanager
def _pushed(stack: list[str], key: str) -> Iterator[None]:
    stack.append(key)
    try:
        yield
    finally:
        stack.pop()
