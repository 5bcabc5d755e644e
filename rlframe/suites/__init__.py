"""The envs of other libraries, with exact resume."""
