"""What the robots that travel along x log."""

from collections.abc import Mapping, Sequence

from rlframe.compat import logger
from rlframe.core.checks import Array
from rlframe.tasks.rllab.arena import Arena


class Walker:
    """For a robot whose own observation ends with its centre of mass."""

    def log_diagnostics(self, paths: Sequence[Mapping[str, Array]], prefix: str = "") -> None:
        """Record statistics of how far the `paths` went along x, under names that start with `prefix`."""
        x = -3 - self._reading_count()
        progress = [path["observations"][-1][x] - path["observations"][0][x] for path in paths]
        for name in ("Average", "Max", "Min", "Std"):
            logger.record_tabular(f"{prefix}{name}ForwardProgress", logger.STATISTICS[name](progress))

    def _reading_count(self) -> int:
        return 2 * self.n_bins if isinstance(self, Arena) else 0
