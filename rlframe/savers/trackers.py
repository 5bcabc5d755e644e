"""Experiment trackers, whose runs live in another process."""

from rlframe.serializable.table import Reduction, saves


@saves("wandb.Run", everywhere=False)  # Its own pickle serves a worker of the program that started it.
def _refuse_wandb_run(run: object) -> Reduction:
    raise TypeError(
        "a Weights & Biases run ends with the program that started it. Keep only its id in the experiment, "
        'and call wandb.init(id=..., resume="allow") at each start'
    )
