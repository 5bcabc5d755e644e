"""Converting a model that was written for MuJoCo 1.31."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from rlframe.core.checks import Array, warn
from rlframe.physics import models
from rlframe.physics.mjcf import ModelSource, read_model, read_text

MAX_INCLUDES = 256
RENAMED_OPTIONS = {"mpr_iterations": "ccd_iterations", "mpr_tolerance": "ccd_tolerance"}
ORIENTATIONS = ("quat", "euler", "axisangle", "xyaxes", "zaxis")

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_FRACTION = re.compile(rf"({_NUMBER})/{_NUMBER}")
_NUMBERS = re.compile(r"[-+\d.eE/\s]+")
_NOT_ELEMENTS = re.compile(r"<!--.*?-->|<\?xml.*?\?>", re.DOTALL)  # Python's parser is stricter about these.


def read_any_dialect(path: Path, text: str | None = None) -> ModelSource:
    """The model in `path`, or `text` as if it stood there. One in the old dialect is converted, with a warning."""
    try:
        return _checked(path, text)
    except ValueError as error:
        root = _parse(path, text)
        changes = [] if root is None else [*_convert_numbers(root), *_convert_options(root)]
        is_global = root is not None and _drop_global_coordinates(root)
        if root is None or not (changes or is_global):
            raise _explained(path, error) from None
    try:
        if is_global:
            _make_local(root, models.pristine(_checked(path, _text(root))))
            changes.append('coordinate="global" became local frames')
        source = _checked(path, _text(root))
    except ValueError as error:
        raise _explained(path, error) from None
    warn(f"{path} is written for MuJoCo 1.31, and was converted in memory: {'; '.join(dict.fromkeys(changes))}.")
    return source


def _checked(path: Path, text: str | None) -> ModelSource:
    source = read_model(path, text)
    models.pristine(source)
    return source


def _explained(path: Path, error: ValueError) -> ValueError:
    unknown = re.search(r"unrecognized attribute:? '(\w+)'.*?Element '(\w+)'", str(error))
    if unknown is None:
        return error
    return ValueError(f"In {path}, <{unknown[2]}> has {unknown[1]}, which MuJoCo does not know: remove it. ({error})")


def _text(root: Element) -> str:
    return ElementTree.tostring(root, encoding="unicode")


def _parse(path: Path, text: str | None) -> Element | None:
    """The model with its includes in place. None if it cannot be read, for which MuJoCo has given the reason."""
    included: set[Path] = set()

    def parse(file: Path, text: str | None) -> Element:
        root = ElementTree.fromstring(_NOT_ELEMENTS.sub("", read_text(file) if text is None else text))
        for parent in list(root.iter()):
            parent[:] = [
                part for child in parent for part in (include(child, file) if child.tag == "include" else [child])
            ]
        return root

    def include(element: Element, named_in: Path) -> Element:
        name = element.get("file", "")
        file = (path.parent / name if (path.parent / name).is_file() else named_in.parent / name).resolve()
        if file in included or len(included) >= MAX_INCLUDES:
            raise ValueError(f"{file} is included twice, or is one too many")
        included.add(file)
        return parse(file, None)

    try:
        return parse(path, text)
    except (ElementTree.ParseError, OSError, ValueError):
        return None


def _convert_numbers(root: Element) -> Iterator[str]:
    for element in root.iter():
        for name, value in element.items():
            is_numeric = name not in ("name", "file") and _NUMBERS.fullmatch(value)
            if is_numeric and (fraction := _FRACTION.search(value)):
                element.set(name, _FRACTION.sub(r"\1", value))
                yield f"{fraction[0]} is read as {fraction[1]}"


def _convert_options(root: Element) -> Iterator[str]:
    for flag in root.iterfind("option/flag"):
        if flag.attrib.pop("solverstat", None):
            yield "solverstat is dropped"
    collision = None
    for option in root.iterfind("option"):
        for old in RENAMED_OPTIONS.keys() & option.attrib.keys():
            option.set(RENAMED_OPTIONS[old], option.attrib.pop(old))
            yield f"{old} became {RENAMED_OPTIONS[old]}"
        if option.get("collision") in ("all", "predefined", "dynamic"):
            collision = option.attrib.pop("collision")
    if collision == "predefined":  # Only listed pairs collide. With its contype, a geom meets walls that we add later.
        for geom in root.iterfind("worldbody//geom"):
            geom.set("conaffinity", "0")
    if collision == "dynamic":  # Listed pairs are ignored.
        for contact in root.iterfind("contact"):
            contact[:] = [child for child in contact if child.tag != "pair"]
    if collision:
        yield f'collision="{collision}" became settings of geoms and pairs'


def _drop_global_coordinates(root: Element) -> bool:
    settings = [compiler.attrib.pop("coordinate", None) for compiler in root.iterfind("compiler")]
    return "global" in settings


def _make_local(root: Element, as_written: mujoco.MjModel) -> None:
    """Put each body's contents in a frame that undoes the body's pose, so that their numbers stay global.

    `as_written` was compiled as though the coordinates were local. So its bodies' poses are the global ones.
    """
    for index, body in enumerate(list(root.iterfind("worldbody//body")), 1):
        position, orientation = as_written.body_pos[index], as_written.body_quat[index]
        if "pos" not in body.attrib:  # Such a body lay in its inertial frame.
            position, orientation = as_written.body_ipos[index], as_written.body_iquat[index]
        back, turn_back = np.zeros(3), np.zeros(4)
        mujoco.mju_negPose(back, turn_back, position, orientation)
        frame = Element("frame", pos=_numbers(back), quat=_numbers(turn_back))
        frame[:], body[:] = list(body), [frame]
        body.attrib = {name: value for name, value in body.items() if name not in ORIENTATIONS}
        body.attrib.update(pos=_numbers(position), quat=_numbers(orientation))


def _numbers(values: Array) -> str:
    return " ".join(map(repr, values.tolist()))
