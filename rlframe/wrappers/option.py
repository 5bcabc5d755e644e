"""Skills as the actions of a higher level."""

from collections.abc import Callable, Iterable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import Action, AnyEnv, Observation
from rlframe.core.checks import Array, count, warn
from rlframe.env import policies
from rlframe.env.base import Env
from rlframe.env.protocols import Policy
from rlframe.env.proxy import layers
from rlframe.spaces import Box
from rlframe.wrappers.multi_step import Follow, MultiStep
from rlframe.wrappers.skill import SkillWrapper
from rlframe.wrappers.wrapper import Wrapper


class OptionEnv(MultiStep):
    """An env whose action is a skill, which `policy` then follows for `steps` steps. The rewards are summed.

    The action space is the `skill_space` of the env inside, and observations lack the skill. An episode that ends on
    the way stops there. The `info` is as `ActionRepeat` gives it.

    Args:
        skill_env: A `SkillEnv` or a `ContinuousSkillEnv`, around one env or a batch. It may be in more wrappers, if
            they keep the shape of its observations.
        policy: A function from observations to actions, or an object with `get_action` or `get_actions`. It sees the
            observations of `skill_env`, which have the skill. Its `reset`, if any, is called as by a `Sampler`.
        steps: How many steps each skill is followed for.
        summed: More keys of `info` whose values are summed, such as the names of the reward's terms.

    Attributes:
        policy: As given. It can be assigned, and the copies that `get_env` makes share it.
    """

    shared_by_copies: ClassVar[tuple[str, ...]] = ("policy",)
    _needs_copies, _hides_skill = False, True

    def __init__(self, skill_env: Env, policy: Policy, steps: int, *, summed: Iterable[str] = ()) -> None:
        super().__init__(skill_env, count("steps", steps), summed)
        policies.check_policy(policy)
        skills, outside = self._skill_layers()
        space = skill_env.observation_space
        if not isinstance(space, Box) or space.shape != skills.observation_space.shape:
            raise ValueError(
                f"The wrappers around the {type(skills).__name__} change the shape of its observations: put them inside"
            )
        for layer in outside:
            layer._require_own("outer_observation")
        self.policy, self._width = policy, skills._width
        self.action_space = skills.skill_space
        low, high = (bound[: -self._width] for bound in space.bounds)
        self.observation_space = Box(
            low, high, dtype=space.dtype, one_hot_dims=max(0, space.one_hot_dims - self._width)
        )

    def episode_started(self, observation: Observation) -> None:
        super().episode_started(observation)
        if self._rows is None:
            policies.reset_policy(self.policy)
        else:
            policies.reset_rows(self.policy, np.bincount(self._rows, minlength=self._n) > 0)

    def outer_observation(self, observation: Observation) -> Observation:
        return observation[..., : -self._width].copy()

    @property
    def apply_obs_stats(self) -> Callable[[ArrayLike], Array]:
        """The `apply_obs_stats` of the normaliser inside, if there is one, for observations that lack the skill."""
        apply = self._wrapped_env.apply_obs_stats

        def apply_without_skill(x: ArrayLike) -> Array:
            blank = np.zeros((*np.shape(x)[:-1], self._width))
            return apply(np.concatenate([x, blank], axis=-1))[..., : -self._width]

        return apply_without_skill

    def get_env(self, index: int) -> Self:
        self._warn_of_memory()
        return super().get_env(index)

    def _state_with_env(self, env: AnyEnv, ids: Array) -> tuple[AnyEnv, dict[str, object]]:
        self._warn_of_memory()
        return super()._state_with_env(env, ids)

    def _state_from_sources(self, sources: Array) -> dict[str, object]:
        self._warn_of_memory()
        return super()._state_from_sources(sources)

    def _warn_of_memory(self) -> None:
        if callable(getattr(self.policy, "reset", None)):
            warn(
                f"The members and their copies share one {type(self.policy).__name__}. What it remembers of an episode "
                "does not go along with a member, and a copy's reset clears it. To keep it, wrap each member."
            )

    def _plan(self, action: Action) -> tuple[Action, Follow]:
        skills, outside = self._skill_layers()
        if self._n is None:
            chosen, act = self.action_space.checked("action", action), policies.single_actor(self.policy)
        else:
            chosen, act = self._for_running_members(action, skills.z), policies.batch_actor(self.policy, self._n)
        observation = skills.set_skill(chosen)
        for layer in outside:
            observation = layer._shown_to_caller(observation)
        return act(observation)[0], lambda observation: act(observation)[0]

    def _for_running_members(self, actions: Action, skills: Array) -> Array:
        """`skills`, into which the checked `actions` are written. Finished members may be given anything."""
        actions, ids = np.asarray(actions), (~self.unwrapped.dones).nonzero()[0]
        if actions.shape != skills.shape:
            raise ValueError(f"actions must have shape {skills.shape}, got {actions.shape}")
        skills[ids] = self.action_space.checked("actions", actions[ids], ids.shape)
        return skills

    def _skill_layers(self) -> tuple[SkillWrapper, list[Wrapper]]:
        """The layer that has the skill, and the wrappers between it and this one, from the inside out."""
        outside: list[Wrapper] = []
        for layer in layers(self._wrapped_env):
            if isinstance(layer, SkillWrapper):
                return layer, outside
            if not isinstance(layer, Wrapper):
                break
            outside.insert(0, layer)
        raise TypeError(
            "skill_env must be a SkillEnv or a ContinuousSkillEnv, bare or in subclasses of Wrapper, but the search "
            f"for one ended at {type(layer).__name__}. With a batch, wrap the batch and not its members."
        )
