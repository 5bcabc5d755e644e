"""Envs of Gymnasium and gym, with exact resume."""
