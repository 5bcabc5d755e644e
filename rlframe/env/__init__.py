"""The interface that every environment keeps, and what goes with it: proxies, paths, policies and time limits."""

from rlframe.env.base import SPACES, TRUNCATED, Env, EnvSpec, Step, cached, close_env, default, seed_env

__all__ = ["SPACES", "TRUNCATED", "Env", "EnvSpec", "Step", "cached", "close_env", "default", "seed_env"]
