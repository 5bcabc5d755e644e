"""Reading a user's MJCF, with every file that it refers to, into memory."""

import contextlib
import contextvars
import dataclasses
import functools
import html
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import mujoco
import xxhash

from rlframe.physics import markup
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.markup import MAX_XML_BYTES, elements, read_text
from rlframe.physics.references import FOLDER_OPTIONS, Document, Reference, Tree

__all__ = ["MAX_XML_BYTES", "ModelSource", "elements", "read_model", "read_text", "reading_once", "remembered"]

MAX_MODEL_BYTES = 1 << 30  # All files of a model.
FILE_CLOCK_NANOSECONDS = 20_000_000

_NAMED_AFTER_FILE = ("mesh", "hfield", "skin", "texture")
_ARCHIVES = (".mjz", ".zip")
_PLACEHOLDER = b"f 0 0 0\n"  # For a file that is not there. Each decoder refuses it, and names the file.


@dataclasses.dataclass(frozen=True)
class ModelSource:
    """MJCF text, and the contents of the files that it names. Nothing in it refers to the disk."""

    name: str
    xml: str = dataclasses.field(repr=False)
    files: tuple[tuple[str, bytes], ...] = dataclasses.field(default=(), repr=False)

    @property
    def is_mjcf(self) -> bool:
        """False for a URDF."""
        return markup.root_tag(self.xml) == "mujoco"

    def extended(self, section: str) -> "ModelSource":
        """This model with one more top-level section at its end."""
        uncommented = re.sub(r"<!--.*?-->", lambda match: " " * len(match[0]), self.xml, flags=re.DOTALL)
        end = uncommented.rindex("</")
        return dataclasses.replace(self, xml=self.xml[:end] + section + self.xml[end:])

    def compile(self) -> mujoco.MjModel:
        """A new model from this source. Raises MuJoCo's ValueError if it is not valid."""
        # A dict of assets would not do: MuJoCo refuses one with the same file name in two folders.
        with mujoco.MjVfs() as vfs, callbacks_suspended():
            for name, content in self.files:
                vfs[name] = content
            return mujoco.MjModel.from_xml_string(self.xml, vfs=vfs)


remembered = contextvars.ContextVar[dict[object, Any] | None]("models", default=None)
"""Inside `reading_once`, what has been read or compiled so far."""


def read_model(path: Path, text: str | None = None, assets: Mapping[str, bytes] | None = None) -> ModelSource:
    """The model in the file `path`, or the model `text` as if it stood there. `assets` take the place of files."""
    known, key = remembered.get(), (path.absolute(), text)
    if known is not None and key in known and all(_stamp(file) == stamp for file, stamp in known[key][1].items()):
        return known[key][0]
    bundle, settled = _Bundle(path, assets or {}), time.time_ns() - FILE_CLOCK_NANOSECONDS
    xml = bundle.read(path, text)
    source = _interned(ModelSource(path.name, xml, tuple(bundle.files.items())))
    for name, reference in bundle.missing.items():
        if name in _refusal(source):  # MuJoCo does not open the meshes and textures that it discards.
            raise reference.not_found()
    if known is not None and not (assets or bundle.has_submodels):
        stamps = {file: _stamp(file) for file in bundle.paths}
        if max(stamps.values(), default=0) < settled:  # A file written just now could change again within the tick.
            known[key] = source, stamps
    return source


@functools.lru_cache(maxsize=16)
def _interned(source: ModelSource) -> ModelSource:
    """The first of the equal sources, so that envs share its files, and comparing two takes no time."""
    return source


def _stamp(file: Path) -> int:
    try:
        return file.stat().st_ctime_ns
    except OSError:
        return 0


@functools.lru_cache(maxsize=16)
def _refusal(source: ModelSource) -> str:
    """Why MuJoCo cannot compile `source`. Empty if it can."""
    try:
        source.compile()
    except ValueError as error:
        return str(error)
    return ""


@contextlib.contextmanager
def reading_once() -> Iterator[None]:
    """In the block, a model is read again only if one of its files has changed."""
    token = remembered.set(remembered.get() or {})
    try:
        yield
    finally:
        remembered.reset(token)


class _Bundle:
    """Collects a model's files. Each gets a new name in `files`, which the text is changed to use."""

    def __init__(self, path: Path, assets: Mapping[str, bytes]) -> None:
        self.path = path
        self.assets = {PurePosixPath(name).name: content for name, content in assets.items()}
        self.files: dict[str, bytes] = {}
        self.missing: dict[str, Reference] = {}
        self.paths: set[Path] = set()
        self.size = 0
        self.has_submodels = False

    def read(self, path: Path, text: str | None = None, parent: Tree | None = None) -> str:
        """The new text of a model or submodel."""
        if text is None:
            self._count(path)
        tree = Tree(path, text, parent, self._count)
        for reference in tree.references():
            if reference.file_name not in self.assets:
                self._count(reference.path)
        return self._rewrite(tree, tree.main, {})

    def _count(self, path: Path) -> None:
        """Check the limit from a file's size, before it is read."""
        if path not in self.paths:
            self.paths.add(path)
            self.size += path.stat().st_size if path.is_file() else 0
        if self.size > MAX_MODEL_BYTES:
            raise ValueError(f"With {path}, the model {self.path} passes the limit of {MAX_MODEL_BYTES >> 20} MiB")

    def _rewrite(self, tree: Tree, document: Document, taken: dict[object, str]) -> str:
        pieces, end = [], 0
        for tag in document.tags:
            values = {option: "" for option in FOLDER_OPTIONS if option in tag.attributes}
            if "strippath" in tag.attributes and _may_hold_urdf(tree):  # The new names of its meshes have folders.
                values["strippath"] = "false"
            for attribute, reference in tag.references.items():
                # In a URDF, each spelling of a path is a mesh of its own.
                spelling = tag.attributes[attribute] if tree.is_urdf and not tree.strips_paths else None
                key = (reference.path, spelling, reference.document)
                if key not in taken:
                    taken[key] = self._take(tree, reference, taken)
                values[attribute] = taken[key]
            if tag.name in _NAMED_AFTER_FILE and "file" in tag.references and not tag.attributes.get("name"):
                values["name"] = PurePosixPath(tag.references["file"].file_name).stem
            pieces += [document.text[end : tag.match.start()], _with_values(tag.match, values)]
            end = tag.match.end()
        return "".join(pieces) + document.text[end:]

    def _take(self, tree: Tree, reference: Reference, taken: dict[object, str]) -> str:
        path = reference.path
        is_archive = reference.tag == "model" and path.suffix.lower() in _ARCHIVES
        if reference.document:
            content = self._rewrite(tree, reference.document, taken).encode()
        elif reference.file_name in self.assets:
            content = self.assets[reference.file_name]
        elif not path.is_file():
            if reference.tag not in ("mesh", "texture"):
                raise reference.not_found()
            content = _PLACEHOLDER
        elif reference.tag == "model" and not is_archive and path.suffix.lower() != ".mjb":
            self.has_submodels = True
            content = self.read(path, None, tree).encode()
        else:
            content = path.read_bytes()
        # MuJoCo caches assets by name across models, so the name depends on the content.
        digest = xxhash.xxh3_64_hexdigest(content, seed=len(self.files))[:8]
        if tree.is_urdf or is_archive:  # The file's own name names the mesh, or the model in the archive.
            name = f"{digest}/{reference.file_name}"
        else:
            name = f"{digest}-{re.sub(r'[^A-Za-z0-9.]', '_', path.name)}"
        self.files[name] = content
        if content is _PLACEHOLDER:
            self.missing[name] = reference
        return name


def _may_hold_urdf(tree: Tree) -> bool:
    submodels = (reference.path for reference in tree.references() if reference.tag == "model")
    return tree.is_urdf or any(path.suffix.lower() not in _ARCHIVES for path in submodels)


def _with_values(tag: re.Match[str], values: Mapping[str, str]) -> str:
    """The text of `tag` with these attributes set. Its lines stay where they are."""
    written = {name: f'{name}="{html.escape(value)}"' for name, value in values.items()}
    rest = markup.ATTRIBUTE.sub(lambda attribute: written.pop(attribute[1], attribute[0]), tag[2])
    return " ".join([f"<{tag[1]}", *written.values()]) + rest
