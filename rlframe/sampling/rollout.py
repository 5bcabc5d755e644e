"""One episode of one env."""

import numpy as np

from rlframe.core import trees
from rlframe.core.trees import Tree
from rlframe.env import clock, paths, policies
from rlframe.env.base import TRUNCATED, Env
from rlframe.env.protocols import Path, Policy


def rollout(env: Env, agent: Policy, max_path_length: float | None = None) -> Path:
    """Reset an env and run one episode. For a batch, use its own method `rollout`.

    Args:
        env: One env.
        agent: A function from an observation to an action, or an object whose `get_action(observation)` returns
            `(action, info)`, or one with `get_actions`. If it has `reset()`, that is called before the first step.
        max_path_length: The most steps to take. The env's `horizon` applies too. With neither, the episode goes on
            until the env is done.

    Returns:
        The episode, as a dict of arrays with one row for each step. The last step has `dones` set, and also `truncated`
        if a time limit ended the episode.
    """
    if getattr(env, "nenvs", None) is not None:
        raise TypeError("env is a batch: call env.rollout(policy, max_path_length) for one path per member")
    policies.check_policy(agent)
    limit, act = clock.step_limit(env, max_path_length), policies.single_actor(agent)
    observation = env.reset()
    policies.reset_policy(agent)
    actions: list[Tree] = []
    observations, rewards, agent_infos, env_infos = [trees.snapshot(observation)], [], [], []
    done = truncated = False
    while not done:
        action, agent_info = act(observation)
        actions.append(trees.snapshot(action))
        agent_infos.append(trees.snapshot(agent_info))
        observation, reward, done, info = env.step(action)
        observations.append(trees.snapshot(observation))
        rewards.append(reward)
        env_infos.append(trees.detached({key: value for key, value in info.items() if key != TRUNCATED}))
        done, truncated = clock.after_step(done, info, len(actions), limit)
    return paths.make_path(
        trees.stack(observations),
        trees.stack(actions),
        np.array(rewards, float).reshape(len(rewards)),
        truncated,
        trees.stack_infos(agent_infos),
        trees.stack_infos(env_infos),
    )
