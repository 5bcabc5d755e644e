"""The order of a step and a reset, for one member or many, and `MujocoEnv`, which is their public face."""
