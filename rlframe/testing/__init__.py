"""Checks for users' own envs."""
