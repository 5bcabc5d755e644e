"""Pictures: an OpenGL context without a display, MuJoCo scenes, windows and video files."""


class RenderError(RuntimeError):
    """This machine cannot render, or cannot open a window. The message says what it needs."""
