"""The environments: MuJoCo robots, and those of other suites."""
