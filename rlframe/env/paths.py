"""Whole episodes as dicts of arrays, which rllab calls paths."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, policies
from rlframe.env.base import TRUNCATED, Step
from rlframe.env.clock import step_limit as step_limit
from rlframe.env.protocols import Path as Path
from rlframe.env.protocols import Policy, Summarize

BATCH_KEYS = ("active", "final_observation", TRUNCATED)  # What a batch adds to its members' info.


def make_path(
    observations: Tree, actions: Tree, rewards: Array, truncated: bool, agent_infos: Info, env_infos: Info
) -> Path:
    """One episode. `observations` has one more row than the others: the observation after the last step."""
    last_step = np.arange(len(rewards)) == len(rewards) - 1
    return {
        "observations": trees.take(observations, slice(None, -1)),
        "actions": actions,
        "rewards": rewards,
        "next_observations": trees.map_leaves(lambda leaf: leaf[1:].copy(), observations),
        "dones": last_step,
        "truncated": last_step & truncated,
        "agent_infos": agent_infos,
        "env_infos": env_infos,
    }


def without_batch_keys(info: Info) -> Info:
    return {key: value for key, value in info.items() if key not in BATCH_KEYS}


def last_observations(observations: Tree, dones: Array, info: Info) -> Tree:
    """What a batch's step led to: `observations`, but for members that restarted the ones before the restart."""
    if "final_observation" not in info or not dones.any():
        return observations
    merged = trees.snapshot(observations)
    trees.put(merged, dones, trees.take(info["final_observation"], dones))
    return merged


def batch_paths(observations: Tree, n: int, act: policies.Actor, step: Callable[[Tree, int], Step]) -> Iterator[Path]:
    """Step `n` members from their first `observations` until each has been done once, and give their paths.

    `step(actions, t)` takes step number `t`, counted from 1.
    """
    seen, actions, rewards, agent_infos, env_infos = [trees.snapshot(observations)], [], [], [], []
    lengths, truncated = np.zeros(n, int), np.zeros(n, bool)
    while not lengths.all():
        chosen, agent_info = act(observations)
        actions.append(trees.map_leaves(np.array, chosen))
        observations, reward, dones, info = step(chosen, len(actions))
        seen.append(trees.snapshot(last_observations(observations, dones, info)))
        rewards.append(reward)
        agent_infos.append(trees.snapshot(agent_info) if agent_info else {})
        env_infos.append(without_batch_keys(info))
        if (ended := dones & (lengths == 0)).any():
            lengths[ended] = len(actions)
            truncated[ended] = info[TRUNCATED][ended]
    observed = trees.stack(seen)
    columns = trees.stack(actions), np.array(rewards), trees.stack_infos(agent_infos), trees.stack_infos(env_infos)
    for member, length in enumerate(lengths):
        own_actions, own_rewards, *infos = _member_rows(columns, member, length)
        yield make_path(_member_rows(observed, member, length + 1), own_actions, own_rewards, truncated[member], *infos)


def wrapped_batch_paths(
    env: Any, policy: Policy, max_path_length: int | None, summarize: Summarize | None = None
) -> list[Any]:
    """One episode of each member of a wrapped batch, through every wrapper."""
    policies.check_policy(policy)
    limit = clock.step_limit(env, max_path_length)
    everyone = np.ones(env.nenvs, bool)

    def step(actions: Tree, t: int) -> Step:
        if clock.time_is_up(t, limit):
            env.truncate(everyone, after_next_step=True)
        return env.step(actions)

    policies.reset_policy(policy)
    with env.unwrapped.one_episode_each():
        found = batch_paths(env.reset(), env.nenvs, policies.batch_actor(policy, env.nenvs), step)
        return list(map(summarize, found) if summarize else found)


def _member_rows(columns: Tree, member: int, length: int) -> Tree:
    def rows(leaf: Array) -> Array:
        if leaf.ndim == 1:  # Rows that could not be stacked, or are missing.
            own = (None if row is None else trees.take(row, member) for row in leaf[:length])
            return np.fromiter(own, object, length)
        return leaf[:length, member].copy()

    return trees.map_leaves(rows, columns)
