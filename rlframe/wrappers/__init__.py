"""Wrappers. Each works on one env and on a batch alike."""
