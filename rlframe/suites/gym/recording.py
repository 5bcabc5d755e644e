"""Logs and videos of episodes."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlframe.checkpoint import atomic
from rlframe.core.checks import count
from rlframe.rendering.video import VideoWriter
from rlframe.serializable import Serializable

LOG_NAME = "episodes.csv"
LOG_HEADER = "episode,return,length\n"


class CappedCubicVideoSchedule(Serializable):
    """A `video_schedule` for `GymEnv` that films episodes 0, 1, 8, 27, … below 1000, and then every 1000th."""

    def __call__(self, episode: int) -> bool:
        """Return whether to film the episode with the number `episode`, counted from 0."""
        return round(episode ** (1 / 3)) ** 3 == episode if episode < 1000 else episode % 1000 == 0


class FixedIntervalVideoSchedule(Serializable):
    """A `video_schedule` for `GymEnv` that films at regular intervals, starting with episode 0.

    Args:
        interval: The number of episodes from one film to the next.
    """

    def __init__(self, interval: int) -> None:
        self.interval = count("interval", interval)

    def __call__(self, episode: int) -> bool:
        """Return whether to film the episode with the number `episode`, counted from 0."""
        return episode % self.interval == 0


class NoVideoSchedule(Serializable):
    """A `video_schedule` for `GymEnv` that films no episode."""

    def __call__(self, episode: int) -> bool:
        """Return False, whatever the number of the `episode`."""
        return False


class EpisodeRecorder(Serializable):
    """Numbers episodes from 0, logs each, and films those that `schedule` picks. One without a step does not count."""

    _transient = ("_video", "_next_row")
    _video: VideoWriter | None = None
    _next_row: int | None = None  # The episode that the log is known to lack and to lead up to.

    def __init__(self, folder: Path, schedule: Callable[[int], bool], fps: float) -> None:
        self.folder = folder
        self.schedule = schedule
        self.fps = fps
        self.episode = self.length = 0
        self.total_reward = 0.0
        self.over = self.filming = False
        self.owns_log = False

    def before_step(self, draw: Callable[[], Any]) -> None:
        if self.length == 0:
            self.filming = bool(self.schedule(self.episode))
        if self.filming and self._video is None and not self.over:
            rest = f"-from-step-{self.length}" * (self.length > 0)  # After a resume, the earlier frames are gone.
            self._video = VideoWriter(self.folder / f"episode-{self.episode:06d}{rest}.mp4", self.fps)
            self._video.add(draw())

    def after_step(self, reward: float, done: bool, horizon: int | None, draw: Callable[[], Any]) -> None:
        if self.over:
            return
        self.length += 1
        self.total_reward += reward
        if self._video is not None:
            self._video.add(draw())
        if done:
            self.flush()
            self.over = True
        elif self.length == horizon:  # A sampler stops here. If the episode goes on, its row is replaced.
            self._log()

    def next_episode(self) -> None:
        self.flush()
        self.episode += self.length > 0
        self.length, self.total_reward, self.over = 0, 0.0, False

    def flush(self) -> None:
        """Write out the episode as far as it has come."""
        if self._video is not None:
            self._video.close()
            self._video = None
        if self.length and not self.over:
            self._log()

    def _log(self) -> None:
        path, row = self.folder / LOG_NAME, f"{self.episode},{self.total_reward!r},{self.length}\n"
        if self._next_row == self.episode and path.exists():
            with open(path, "a") as log:
                log.write(row)
        else:  # The run that this one continues may have gone further than its checkpoint.
            atomic.write_bytes(path, "".join([LOG_HEADER, *self._earlier_rows(path), row]).encode())
        self._next_row, self.owns_log = self.episode + 1, True

    def _earlier_rows(self, path: Path) -> list[str]:
        if not path.exists():
            return []
        if not self.owns_log:  # It may be another run's: keep it.
            backups = (path.with_name(f"{LOG_NAME}.old{number}") for number in itertools.count(1))
            path.rename(next(backup for backup in backups if not backup.exists()))
            return []
        rows = [(line.partition(",")[0], line) for line in path.read_text().splitlines(keepends=True)]
        return [line for number, line in rows if number.isdigit() and int(number) < self.episode]
