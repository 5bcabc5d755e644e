from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.env import paths, policies
from rlframe.env.base import TRUNCATED


def rollout(env: Any, agent: Any, max_path_length: float | None = None) -> paths.Path:
    """One episode, of at most `max_path_length` steps and at most the env's horizon.

    `agent` has `get_action(observation) -> (action, info)` and perhaps `reset()`, or is a plain function.
    The last step has `dones` set, and also `truncated` if a time limit ended it.
    """
    if getattr(env, "nenvs", None) is not None:
        raise TypeError("env is a batch: call env.rollout(policy, max_path_length) for one path per member")
    policies.check_policy(agent)
    limit, act = paths.step_limit(env, max_path_length), policies.single_actor(agent)
    observation = env.reset()
    policies.reset_policy(agent)
    actions: list[Any] = []
    observations, rewards, agent_infos, env_infos = [trees.snapshot(observation)], [], [], []
    done, info = False, {}
    while not done and len(actions) != limit:
        action, agent_info = act(observation)
        actions.append(trees.snapshot(action))
        agent_infos.append(trees.snapshot(agent_info))
        observation, reward, done, info = env.step(action)
        observations.append(trees.snapshot(observation))
        rewards.append(reward)
        env_infos.append({key: trees.map_leaves(_kept, value) for key, value in info.items() if key != TRUNCATED})
    return paths.make_path(
        trees.stack(observations),
        trees.stack(actions),
        np.array(rewards, float).reshape(len(rewards)),
        not done or bool(info.get(TRUNCATED)),
        trees.stack_infos(agent_infos),
        trees.stack_infos(env_infos),
    )


def _kept(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value
