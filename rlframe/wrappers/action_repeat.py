"""One action, applied several times."""

from collections.abc import Iterable

from rlframe.core.aliases import Action
from rlframe.core.checks import count
from rlframe.env import rows
from rlframe.env.base import Env
from rlframe.wrappers.multi_step import Follow, MultiStep


class ActionRepeat(MultiStep):
    """Applies each action `n` times, and sums the rewards. An episode that ends on the way stops there.

    The observation and the `info` are those of the last step taken, but `info["raw_reward"]` and `info["env_reward"]`
    are summed too.

    Args:
        env: The env or batch to wrap.
        n: How many times each action is applied.
        summed: More keys of `info` whose values are summed, such as the names of the reward's terms.
    """

    _needs_copies = _reads_reached = False

    def __init__(self, env: Env, n: int, *, summed: Iterable[str] = ()) -> None:
        super().__init__(env, count("n", n), summed)

    def _plan(self, action: Action) -> tuple[Action, Follow]:
        return rows.copied(action), lambda _: rows.copied(action)  # Envs written for rllab may edit theirs.
