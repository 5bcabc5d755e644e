"""What `learn_sb3` saves beside the model."""

import dataclasses
from typing import TYPE_CHECKING

from rlframe.adapters.sb3_logs import SB3Logs
from rlframe.serializable.table import Reduction, by_attributes, saves

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback


@dataclasses.dataclass(repr=False, eq=False)
class SB3Progress:
    """What a `learn` call knows, and the model does not."""

    total_timesteps: int
    first_timestep: int = 0
    iteration: int = 0
    is_in_rollout: bool = False
    is_finished: bool = False
    is_ended_by_callback: bool = False
    callbacks: list["BaseCallback"] = dataclasses.field(default_factory=list)
    logs: SB3Logs | None = None
    numbers: dict[str, float] | None = None  # Those of the script that `make_model` has used.
    model: "BaseAlgorithm | None" = None
    shares_logs: bool = False  # With the run that `make_model` has loaded.
    last_scored: object = None  # The latest episode that has counted in a checkpoint's score.

    def __reduce__(self) -> Reduction:
        return type(None), ()  # The zip file of `model.save` gets none of this, and so opens without rlframe.


@saves("rlframe.SB3Progress", everywhere=False)
def _reduce_progress(progress: SB3Progress) -> Reduction:
    logs = progress.logs and progress.logs.marked(progress.model.num_timesteps if progress.model else None)
    return by_attributes(progress, vars(progress) | {"logs": logs})
