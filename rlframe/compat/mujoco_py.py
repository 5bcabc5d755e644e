"""rllab.mujoco_py, the binding of MuJoCo 1.31: its constants, and names for the rest."""

import string

import mujoco

from rlframe.compat.absent import Absent

PACKAGE = "rllab.mujoco_py"
REASON = (
    "it needs MuJoCo 1.31. Use env.render() or env.get_viewer() to see an env, "
    "and the mujoco package on env.model.raw and env.data.raw for the rest"
)


def _numbered(prefix: str, first: int, names: str) -> dict[str, int]:
    return {prefix + name: code for code, name in enumerate(names.split(), first)}


GLFW = {
    **{f"KEY_{character}": ord(character) for character in string.ascii_uppercase + string.digits},
    **{"KEY_SPACE": 32, "KEY_APOSTROPHE": 39, "KEY_SEMICOLON": 59, "KEY_EQUAL": 61, "KEY_GRAVE_ACCENT": 96},
    **_numbered("KEY_", 44, "COMMA MINUS PERIOD SLASH"),
    **_numbered("KEY_", 91, "LEFT_BRACKET BACKSLASH RIGHT_BRACKET"),
    **_numbered("KEY_", 256, "ESCAPE ENTER TAB BACKSPACE INSERT DELETE RIGHT LEFT DOWN UP PAGE_UP PAGE_DOWN HOME END"),
    **{f"KEY_F{number}": 289 + number for number in range(1, 26)},
    **_numbered("KEY_KP_", 320, "0 1 2 3 4 5 6 7 8 9 DECIMAL DIVIDE MULTIPLY SUBTRACT ADD ENTER EQUAL"),
    **_numbered("KEY_LEFT_", 340, "SHIFT CONTROL ALT SUPER"),
    **_numbered("KEY_RIGHT_", 344, "SHIFT CONTROL ALT SUPER"),
    **_numbered("MOUSE_BUTTON_", 0, "LEFT RIGHT MIDDLE"),
    **_numbered("", 0, "RELEASE PRESS REPEAT"),
}
CONSTANTS = {
    **_numbered("MOUSE_", 1, "ROTATE_V ROTATE_H MOVE_V MOVE_H ZOOM SELECT"),
    **{name: int(value) for name, value in mujoco.mjtObj.__members__.items()},
}


class MjViewer:
    """A base for old viewers, so that their modules import. It cannot be constructed."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(f"{PACKAGE}.MjViewer cannot be used: {REASON}")


def register_license(file_path: object) -> None:
    """Does nothing: MuJoCo needs no key."""


def _submodule(name: str, **members: object) -> dict[str, dict[str, object]]:
    return {f"{PACKAGE}.{name}": {**members, "__getattr__": Absent(f"{PACKAGE}.{name}", REASON).__getattr__}}


MODULES: dict[str, dict[str, object]] = {
    PACKAGE: {
        "MjViewer": MjViewer,
        "MjModel": Absent(f"{PACKAGE}.MjModel", REASON),
        "register_license": register_license,
        **CONSTANTS,
    },
    **_submodule("glfw", **GLFW),
    **_submodule("mjconstants", **CONSTANTS),
    **_submodule("mjviewer", MjViewer=MjViewer),
    **_submodule("mjcore", register_license=register_license),
    **_submodule("mjlib"),
    **_submodule("mjextra"),
    **_submodule("mjtypes"),
    **_submodule("util"),
}
