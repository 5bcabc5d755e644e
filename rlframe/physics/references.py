"""Which file each name in a model stands for.

MuJoCo places meshes, textures and other assets: it is given an outline of the model, with nothing but its folders,
includes and file names. Includes and submodels are placed here, because they must be measured and decoded before
MuJoCo reads them. `mju_getXMLDependencies` would not do, as it lists other files than the compiler opens.
"""

import dataclasses
import html
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import mujoco

from rlframe.physics import markup

MAX_INCLUDE_DEPTH = 32
FOLDER_OPTIONS = ("assetdir", "meshdir", "texturedir")

_ASSET_TAGS = ("mesh", "hfield", "skin", "flexcomp", "texture")
_MJCF_TAGS = frozenset(("compiler", "include", "model", *_ASSET_TAGS))
_URDF_TAGS = frozenset(("compiler", "mesh"))


@dataclasses.dataclass
class Reference:
    """A file's `name` in a `tag` of the file `named_in`, and the `path` that it stands for, which may not exist."""

    tag: str
    name: str
    named_in: Path
    path: Path = dataclasses.field(init=False)
    document: "Document | None" = None  # For an include.

    @property
    def file_name(self) -> str:
        """The name without its folders."""
        return PurePosixPath(self.name).name

    def not_found(self) -> FileNotFoundError:
        """The error to raise if the file is needed and is not there."""
        return FileNotFoundError(
            f"{self.named_in} refers to {self.name!r}, which does not exist (looked for {self.path})"
        )


@dataclasses.dataclass
class Tag:
    """A tag that names files or folders. `references` are by attribute."""

    name: str
    match: re.Match[str]
    attributes: dict[str, str]
    references: dict[str, Reference]


@dataclasses.dataclass(eq=False)
class Document:
    """One XML file."""

    path: Path
    text: str
    tags: list[Tag]


class Tree:
    """A model's main file and its includes, with the path of each file that they name.

    `text`, if given, stands for the content of `path`. `parent` is the model that this one is a submodel of.
    `count` is called with all the includes of a file before any of them is read, and may raise.
    """

    def __init__(self, path: Path, text: str | None, parent: "Tree | None", count: Callable[[Path], None]) -> None:
        path = _first_file(_reduced(path.absolute()), path.absolute())
        text = markup.read_text(path) if text is None else text
        self.is_urdf = markup.root_tag(text) == "robot"
        parents = parent._lineage if parent else ()
        self._lineage: tuple[Path, ...] = (*parents, path.resolve())
        self._outermost: Tree = parent._outermost if parent else self
        self.strips_paths = False
        self._folder = path.parent
        self._count = count
        self._documents: dict[Path, Document] = {}
        self.main = self._gather(path, parents, text)
        if any(reference.tag != "include" for reference in self.references()):
            self._place_assets()

    def references(self) -> Iterator[Reference]:
        """Every mention of a file."""
        for document in self._documents.values():
            for tag in document.tags:
                yield from tag.references.values()

    def _gather(self, path: Path, parents: tuple[Path, ...], text: str | None = None) -> Document:
        if path.resolve() in parents:
            chain = " -> ".join(parent.name for parent in (*parents, path))
            raise ValueError(f"{parents[0]} has an include cycle: {chain}")
        if len(parents) > MAX_INCLUDE_DEPTH:
            raise ValueError(f"{parents[0]} nests includes beyond the depth limit of {MAX_INCLUDE_DEPTH}, at {path}")
        if path in self._documents:
            return self._documents[path]
        text = markup.plain(markup.read_text(path) if text is None else text)
        wanted = _URDF_TAGS if self.is_urdf else _MJCF_TAGS
        tags = [_tag(match, path) for match in markup.TAG.finditer(text) if match[1] in wanted]
        self._documents[path] = Document(path, text, tags)
        texts = [each for tag in tags if tag.name in ("include", "model") for each in tag.references.values()]
        for reference in texts:
            reference.path = self._place_text(reference)
            self._count(reference.path)
        for reference in texts:
            if reference.tag == "include":
                if not reference.path.is_file():
                    raise reference.not_found()
                reference.document = self._gather(reference.path, (*parents, path.resolve()))
        return self._documents[path]

    def _place_text(self, reference: Reference) -> Path:
        places = [self._folder / reference.name, reference.named_in.parent / reference.name]
        # MuJoCo takes a submodel from beside the main file only if the working folder has a file of that name.
        if reference.tag == "model" and not _reduced(Path(reference.name)).exists():
            places.reverse()
        return _first_file(*map(_reduced, places), *places)

    def _place_assets(self) -> None:
        spec = self._parse_outline()
        self.strips_paths = bool(spec.strippath)
        files = {mesh.name: mesh.file for mesh in spec.meshes} | {each.name: each.file for each in spec.textures}
        for asset in (reference for reference in self.references() if reference.tag in _ASSET_TAGS):
            # A flexcomp is read with the text. The rest is read when the outermost model is compiled.
            strips = (self if asset.tag == "flexcomp" else self._outermost).strips_paths
            strips |= self.is_urdf and self.strips_paths
            folder = (spec.texturedir if asset.tag == "texture" else spec.meshdir).replace("\\", "/")
            name, file = (asset.file_name,) * 2 if strips else (asset.name, files[str(id(asset))])
            # The later places are tried only where MuJoCo's own loading would fail.
            homes = (self._folder / folder, asset.named_in.parent, asset.named_in.parent / folder)
            asset.path = _first_file(_reduced(self._folder / folder / file), *(home / name for home in homes))

    def _parse_outline(self) -> mujoco.MjSpec:
        """Each file's outline stands in the file's own folder, though only in memory."""
        names = {path: f"{path.parent / str(index)}.outline.xml" for index, path in enumerate(self._documents)}
        included: set[Path] = set()

        def lines(document: Document) -> Iterator[str]:
            for tag in document.tags:
                if tag.name == "compiler":
                    kept = [name for name in (*FOLDER_OPTIONS, "strippath") if name in tag.attributes]
                    yield _element("compiler", **{name: tag.attributes[name] for name in kept})
                for reference in tag.references.values():
                    if reference.tag in _ASSET_TAGS:  # All but textures are looked for as meshes are.
                        kind = "texture" if reference.tag == "texture" else "mesh"
                        yield f"<asset>{_element(kind, name=str(id(reference)), file=reference.name)}</asset>"
                    elif reference.document and reference.path not in included:
                        included.add(reference.path)
                        yield _element("include", file=names[reference.path])
                        outline(reference.document)

        def outline(document: Document) -> None:
            vfs[names[document.path]] = f"<mujoco><asset/>{''.join(lines(document))}</mujoco>".encode()

        with mujoco.MjVfs() as vfs:
            outline(self.main)
            try:
                return mujoco.MjSpec.from_file(names[self.main.path], vfs=vfs)
            except ValueError as error:
                reason = str(error).partition("\n")[0]  # The rest is a line number in the outline.
                raise ValueError(f"MuJoCo cannot load {self.main.path.name}: {reason}") from None


def _tag(match: re.Match[str], path: Path) -> Tag:
    attributes = markup.attributes(match)
    files = {key: value.replace("\\", "/") for key, value in attributes.items() if key.startswith("file") and value}
    references = {key: Reference(match[1], name, path) for key, name in files.items() if match[1] != "compiler"}
    return Tag(match[1], match, attributes, references)


def _element(tag: str, **attributes: str) -> str:
    return " ".join([f"<{tag}", *(f'{name}="{html.escape(value)}"' for name, value in attributes.items()), "/>"])


def _reduced(path: Path) -> Path:
    """MuJoCo cancels `folder/..` in the text of a path, even if the folder is a link."""
    return Path(os.path.normpath(path))


def _first_file(*places: Path) -> Path:
    """The first of `places` that exists, or else the first. Accents may be composed differently on another system."""
    spellings = (Path(unicodedata.normalize(form, str(place))) for place in places for form in ("NFC", "NFD"))
    return next((place for group in (places, spellings) for place in group if place.is_file()), places[0])
