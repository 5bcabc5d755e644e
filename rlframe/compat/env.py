"""rllab's Env."""

import abc

import rlframe


class Env(rlframe.Env, metaclass=abc.ABCMeta):
    """rllab's `Env`. Until it is seeded, the spaces that it makes sample from the global `np.random`.

    rllab's wrappers and robots all derive from its `Env`, so `isinstance` counts every `rlframe.Env` as one of these.

    Args:
        seed: As in `rlframe.Env`.
    """

    _spaces_sample_globally = True

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return True if cls is Env and issubclass(other, rlframe.Env) else NotImplemented

    def get_param_values(self) -> None:
        """Do nothing and return None. rllab's samplers call this, but a pickle holds the whole env."""

    def set_param_values(self, params: object) -> None:
        """Do nothing with `params`. rllab's samplers call this, but a pickle holds the whole env."""
