"""rllab's Env."""

import rlframe


class Env(rlframe.Env):
    """rllab's `Env`. Until it is seeded, the spaces that it makes sample from the global `np.random`.

    `rllab.envs.base.Env` is `rlframe.Env` itself, since rllab's wrappers and robots all derive from it. In a module
    that imports it from there, a direct subclass gets this base.

    Args:
        seed: As in `rlframe.Env`.
    """

    _spaces_sample_globally = True

    def get_param_values(self) -> None:
        """Do nothing and return None. rllab's samplers call this, but a pickle holds the whole env."""

    def set_param_values(self, params: object) -> None:
        """Do nothing with `params`. rllab's samplers call this, but a pickle holds the whole env."""
