"""Environments on MuJoCo: the base class, its saved state, and one file per robot."""
