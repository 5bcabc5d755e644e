"""Drawing a gym env, whichever `render_mode` it was made with."""

import os
from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.rendering import RenderError
from rlframe.rendering.scene import Renderer
from rlframe.suites.gym import camera, internals, saving

# Without the second, pygame takes over SIGTERM.
PYGAME_SETTINGS = {"PYGAME_HIDE_SUPPORT_PROMPT": "1", "SDL_NO_SIGNAL_HANDLERS": "1", "SDL_AUDIODRIVER": "dummy"}


class Painter:
    def __init__(self, env: Any) -> None:
        self.env = env
        self.base = env.unwrapped
        self.renderer: Renderer | None = None
        self.twin: Any = None

    def draw(self, **options: Any) -> Array:
        base = self.base
        if saving.is_a(base, "MujocoEnv"):
            return self._draw_mujoco(base, options)
        if getattr(base, "render_mode", None) != "rgb_array" and len(held := saving.held_mujoco_envs(base)) == 1:
            return self._draw_mujoco(held[0], options)
        if options:
            raise TypeError(f"{type(base).__name__} draws at its own size, and takes no {', '.join(options)}")
        if saving.library_of(type(base)) in saving.LIBRARIES:
            for name, value in PYGAME_SETTINGS.items():
                os.environ.setdefault(name, value)
            require("pygame", "video")
        elif getattr(base, "render_mode", None) == "rgb_array":
            return np.array(self.env.render())
        if "rgb_array" not in base.metadata.get("render_modes", ()):
            raise RenderError(f'{type(base).__name__} has no picture: "rgb_array" is not among its render_modes')
        return np.array(self._updated_twin().render())

    def _draw_mujoco(self, env: Any, options: dict[str, Any]) -> Array:
        if self.renderer is None or self.renderer.model is not env.model:
            self.renderer = Renderer(env.model)
            for flag, value in internals.visual_flags(env).items():
                self.renderer.options.flags[flag] = value
        named = getattr(env, "camera_name", None) or getattr(env, "camera_id", None)
        view = camera.chosen_camera(env) or (None if named == -1 else named)
        return self.renderer.draw(env.data, **{"width": env.width, "height": env.height, "camera": view} | options)

    def _updated_twin(self) -> Any:
        """A shallow copy to render, since some envs draw random numbers or remove bodies when they do."""
        if self.twin is None:
            self.twin = object.__new__(type(self.base))
        own = {name: value for name, value in vars(self.twin).items() if saving.is_display_object(value)}
        vars(self.twin).update(saving.attributes(self.base), **own, render_mode="rgb_array")
        internals.copy_generator(self.base, self.twin)
        if "particles" in vars(self.twin):
            self.twin.particles = []
        return self.twin
