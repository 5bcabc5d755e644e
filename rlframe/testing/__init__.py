"""Checks for users' own envs and experiments."""
