"""The skills of a run: which ones to show, and their paths and video."""

import colorsys
import contextlib
import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from tqdm import tqdm

from rlframe.adapters.five_values import frames_per_second
from rlframe.batch import EnvBatcher
from rlframe.checkpoint import atomic
from rlframe.cli import values
from rlframe.core.aliases import AnyEnv, Observation
from rlframe.core.checks import Array
from rlframe.env import attributes, policies
from rlframe.env.protocols import Policy
from rlframe.env.proxy import ProxyEnv
from rlframe.rendering.grid import Colour, Grid
from rlframe.rendering.paths import PathsFigure
from rlframe.rendering.video import VideoWriter, filming_stride
from rlframe.spaces import Box, Discrete
from rlframe.train.coverage import ground_paths

DIRECTIONS = 16  # Of skills in a plane.
ENDED_BRIGHTNESS = 0.5


class Skill(NamedTuple):
    label: str
    z: int | Array


def chosen(space: Box | Discrete, text: str) -> Skill:
    """The skill that `--skill` names."""
    value = values.read(text)
    if isinstance(space, Discrete):
        if type(value) is not int or not 0 <= value < space.n:
            raise ValueError(f"--skill must be a whole number from 0 to {space.n - 1} for this run, got {text!r}")
        return labelled(value)
    numbers = value if isinstance(value, list) else [value]
    are_finite = all(isinstance(number, int | float) and np.isfinite(float(number)) for number in numbers)
    if len(numbers) != space.flat_dim or not are_finite:
        example = ",".join(["1", *"0" * (space.flat_dim - 1)])
        raise ValueError(f"--skill must be a vector like {example} for this run, got {text!r}")
    return labelled(np.array(numbers, float))


def spread(space: Box | Discrete) -> list[Skill]:
    """All skills, if they are numbered. Of vectors, directions around the circle, or else both ways along each axis."""
    if isinstance(space, Discrete):
        return [labelled(index) for index in range(space.n)]
    if space.flat_dim == 2:
        angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False)
        return [labelled(np.array([np.cos(angle), np.sin(angle)])) for angle in angles]
    axes = list(enumerate(np.eye(space.flat_dim)))
    return [Skill(f"z[{index}] = {sign}", sign * axis) for sign in (1, -1) for index, axis in axes]


def labelled(z: int | Array) -> Skill:
    """With the text that `--skill` takes for it."""
    return Skill(",".join(f"{number:g}" for number in np.round(np.ravel(z), 2) + 0), z)


class Following(ProxyEnv):
    """Starts every episode with `skill`, which may be "random", or on a batch one for each member."""

    def __init__(self, env: AnyEnv, skill: object) -> None:
        super().__init__(env)
        self._skill = skill

    def reset(self, *args: Any, **kwargs: Any) -> Observation:
        return super().reset(*args, skill=self._skill, **kwargs)


class Showcase(NamedTuple):
    """Runs some skills side by side, each in its own copies of `env`."""

    env: AnyEnv
    with_skills: Callable[[AnyEnv], AnyEnv]
    policy: Policy
    skills: Sequence[Skill]
    horizon: int | None
    seed: int

    def draw_paths(self, figure: PathsFigure, episodes: int, task: str) -> None:
        with self._batch(episodes) as batch:
            paths = ground_paths(batch, self.policy)
        groups = [paths[start : start + episodes] for start in range(0, len(paths), episodes)]
        labels, dt = [skill.label for skill in self.skills], 1 / frames_per_second(self.env)
        atomic.write_bytes(figure.path, figure.draw(groups, labels, self._colours(), task, dt))
        for label, group in zip(labels, groups, strict=True):
            x, y = np.mean([own[-1] for own in group], axis=0)
            print(f"skill {label}: ends at x = {x:z.1f} m, y = {y:z.1f} m")
        print(f"Wrote {figure.path}")

    def film(self, path: Path) -> None:
        """One episode of each skill. A tile whose episode has ended stands still, and is dimmed."""
        stride, steps = filming_stride(frames_per_second(self.env)), 0
        video = VideoWriter(path, frames_per_second(self.env) / stride)
        grid = Grid([f"skill {skill.label}" for skill in self.skills], self._colours())
        size = {}
        if isinstance(model := getattr(attributes.holder(self.env, "model"), "model", None), mujoco.MjModel):
            size = {"width": grid.width, "height": grid.height}  # Other envs draw at their own.
            model.vis.quality.shadowsize = 0  # Without a GPU, shadows take three quarters of a tile's time.
        act, shown = policies.batch_actor(self.policy, len(self.skills)), np.ones(len(self.skills), bool)
        bar = tqdm(desc="Filming", total=self.horizon, unit="step", leave=False, disable=not sys.stderr.isatty())
        with self._batch(1) as batch, contextlib.closing(video), bar:
            observations = batch.reset()
            policies.reset_policy(self.policy)
            while shown.any():
                observations, _, dones, _ = batch.step(act(observations)[0])
                if steps % stride == 0 or dones.all():
                    for member in np.flatnonzero(shown).tolist():
                        picture = batch.render(member=member, **size)
                        grid.put(member, picture * ENDED_BRIGHTNESS if dones[member] and not dones.all() else picture)
                    video.add(grid.image)
                    shown = ~dones
                steps += 1
                bar.update()
        print(f"Wrote {path}")

    @contextlib.contextmanager
    def _batch(self, each: int) -> Iterator[AnyEnv]:
        zs = np.repeat([skill.z for skill in self.skills], each, axis=0)
        with EnvBatcher(copy.deepcopy, [self.env], n=len(zs), max_path_length=self.horizon, backend="serial") as batch:
            batch.set_backend("auto")  # Native members share one renderer.
            wrapped = self.with_skills(batch)
            wrapped.seed(self.seed)
            yield Following(wrapped, zs)

    def _colours(self) -> list[Colour]:
        """Around the colour wheel. Neighbours also differ in brightness."""
        n = len(self.skills)
        return [colorsys.hsv_to_rgb(index / n, 0.85, 0.6 if index % 2 else 0.85) for index in range(n)]
