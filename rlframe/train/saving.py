"""When a run is saved."""

import math
import time
from pathlib import Path

from rlframe.checkpoint import Checkpointer, listing
from rlframe.log import cells, events
from rlframe.train import progress
from rlframe.train.protocol import Trainer

USUAL_SHARE = 0.03  # Of the run's time, for all of its saves.
BEST_SHARE = 0.045  # What the others leave of this is for saves that have a new best return.


class PacedSaver:
    """Saves a trainer and its table as often as the time that this takes allows."""

    def __init__(self, checkpoints: Checkpointer, tensorboard: bool = False) -> None:
        self.checkpoints, self.events = checkpoints, events.folder_of(checkpoints.folder / progress.FILE_NAME)
        self.tensorboard = tensorboard or self.events.is_dir()  # A resume keeps them up to date unasked.
        self.events_file: Path | None = None
        self.events_written = 0
        self.best = max(listing.ranking(checkpoints.folder).scores.values(), default=-math.inf)
        self.started = time.monotonic()
        self.spent = self.latest = 0.0  # Seconds: of all saves, and of the latest.
        self.has_saved_progress = False

    def is_due(self, trainer: Trainer) -> bool:
        """Whether there is time for a save, and for the last one too. The first tells at once if saving fails."""
        share = BEST_SHARE if _score(trainer) > self.best else USUAL_SHARE
        is_affordable = self.spent + 2 * self.latest <= share * (time.monotonic() - self.started)
        return is_affordable or not self.has_saved_progress or trainer.settings.SAVES_EVERY_ITERATION

    def save(self, trainer: Trainer) -> None:
        started = time.monotonic()
        self.checkpoints.save(trainer, score=_score(trainer))
        self.write_table(trainer)  # After the save: it never runs ahead of it.
        self.best, self.has_saved_progress = max(self.best, _score(trainer)), bool(trainer.progress)
        self.latest = time.monotonic() - started
        self.spent += self.latest

    def write_table(self, trainer: Trainer) -> None:
        """Write progress.csv, and its rows as events. Those of an earlier start may be ahead, and are replaced."""
        progress.write_progress(self.checkpoints.folder, trainer.progress)
        if self.tensorboard:
            self.events_file = self.events_file or events.replace(self.events, [])
            with self.events_file.open("ab") as file:
                file.writelines(map(_event, trainer.progress[self.events_written :]))
            self.events_written = len(trainer.progress)


def _event(row: dict[str, float]) -> bytes:
    """Its step is the number of env steps. What is `nan` was not measured, and is left out."""
    measured = {name: cells.to_cell(name, value) for name, value in row.items() if value == value}
    renamed = {"info_step" if name == events.STEP else name: cell for name, cell in measured.items()}
    return events.record(renamed, int(row[progress.STEPS]))


def _score(trainer: Trainer) -> float:
    return float(trainer.progress[-1][progress.RETURN]) if trainer.progress else math.nan
