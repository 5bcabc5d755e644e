"""A batch's `info` in Gymnasium's form, where a mask "_key" says which members have each key."""

from collections.abc import Mapping

import numpy as np

from rlframe.batch import EnvBatcher
from rlframe.core import trees
from rlframe.core.checks import Array, all_true, any_true
from rlframe.core.trees import Info
from rlframe.env import paths


def of_step(batch: EnvBatcher, info: Info) -> Info:
    """The `info` of the latest step of `batch`, or of a wrapper around it, with masks."""
    values, stepped = paths.without_batch_keys(info), info["active"]
    own = batch.member_infos(stepped) if values and batch.backend != "native" else {}
    masked = _with_masks(values, stepped, own)
    if not own and "diverged" in values:  # The one key that only some native members give.
        masked["_diverged"] = values["diverged"].astype(bool)
    return masked


def of_reset(batch: EnvBatcher, mask: Array) -> Info:
    """What the members in `mask`, which have just been reset, say of that, with masks."""
    values, own = batch.reset_infos(mask), {}
    if values and batch.backend != "native" and np.count_nonzero(mask) > 1:
        own = {member: info for member, info in enumerate(batch.call("reset_info")) if mask[member]}
    return _with_masks(values, mask, own)


def _with_masks(values: Info, mask: Array, own: Mapping[int, Info]) -> Info:
    """`own` has members' own dicts. A key that is in none of them is a wrapper's, or native, and so is everyone's."""
    masked: Info = {}
    for key, value in values.items():
        has, lacking = mask.copy(), [member for member, info in own.items() if key not in info] if own else ()
        if 0 < len(lacking) < len(own):
            has[lacking] = False
        if type(value) is dict:
            inner = {member: info[key] for member, info in own.items() if type(info.get(key)) is dict}
            value = _with_masks(value, has, inner)
        masked[key], masked[f"_{key}"] = value, has
    return masked


def _entries(info: Info) -> list[tuple[str, str]]:
    """Each key, with that of its mask."""
    return [(key, f"_{key}") for key in info if f"_{key}" in info and (str(key)[:1] != "_" or key[1:] not in info)]


def restricted(info: Info, mask: Array) -> Info:
    """`info` as if only the members in `mask` had given any."""
    if all_true(mask):
        return info
    kept: Info = {}
    for key, mask_key in _entries(info):
        if any_true(has := info[mask_key] & mask):
            value = info[key]
            kept[key] = restricted(value, has) if type(value) is dict else trees.spread(value[has], has, len(has))
            kept[mask_key] = has
    return kept


def add(info: Info, more: Info) -> None:
    """Write into `info` the entries of other members."""
    for key, mask_key in _entries(more):
        value, has = more[key], more[mask_key]
        if key not in info:
            info[key], info[mask_key] = value, has
            continue
        known = info[key]
        if type(known) is type(value) is dict:
            add(known, value)
        elif type(known) is type(value) and known.shape == value.shape:
            info[key] = np.where(has if value.ndim == 1 else has.reshape(-1, *[1] * (value.ndim - 1)), value, known)
        else:
            old, new = (per_member(part, len(has)) if type(part) is dict else part for part in (known, value))
            rows = (new[row] if has[row] else old[row] if info[mask_key][row] else None for row in range(len(has)))
            info[key] = np.fromiter(rows, object, len(has))
        info[mask_key] = info[mask_key] | has


def per_member(info: Info, n: int) -> list[Info]:
    """The dict of each of `n` members."""
    rows: list[Info] = [{} for _ in range(n)]
    for key, mask_key in _entries(info):
        value = info[key]
        column = per_member(value, n) if type(value) is dict else value.tolist() if value.ndim == 1 else value
        for member in info[mask_key].nonzero()[0].tolist():
            rows[member][key] = column[member]
    return rows
