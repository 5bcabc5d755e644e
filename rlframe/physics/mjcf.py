"""Reading a user's MJCF, with every file that it refers to, into memory."""

import codecs
import contextlib
import contextvars
import dataclasses
import functools
import html
import re
import time
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import xxhash

MAX_XML_BYTES = 32 << 20  # One XML file.
MAX_MODEL_BYTES = 1 << 30  # All files of a model.
MAX_INCLUDE_DEPTH = 32
FILE_CLOCK_NANOSECONDS = 20_000_000

# MuJoCo's parser is more lenient than Python's, and its messages give line numbers. So the text is not parsed
# and written anew: only the values that name files are replaced, where they stand.
_TAG = re.compile(
    r"""<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)|<([\w:]++)((?:\s*+[\w:.-]++\s*+=\s*+(?:"[^"]*+"|'[^']*+'))*+)""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_DECLARATION = re.compile(r"\A(\s*)<\?xml.*?\?>", re.DOTALL)
_DECLARED_ENCODING = re.compile(rb"""\A\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)["']""")
_FOLDER_OPTIONS = ("assetdir", "meshdir", "texturedir")
_FOLDER_OF = dict.fromkeys(("mesh", "hfield", "skin", "flexcomp"), "meshdir") | {"texture": "texturedir"}


@dataclasses.dataclass(frozen=True)
class ModelSource:
    """MJCF text, and the contents of the files that it names. Nothing in it refers to the disk."""

    name: str
    xml: str = dataclasses.field(repr=False)
    files: tuple[tuple[str, bytes], ...] = dataclasses.field(default=(), repr=False)

    @property
    def is_mjcf(self) -> bool:
        """False for a URDF."""
        return next((match[1] for match in _TAG.finditer(self.xml) if match[1]), None) == "mujoco"

    def extended(self, section: str) -> "ModelSource":
        """This model with one more top-level section at its end."""
        uncommented = re.sub(r"<!--.*?-->", lambda match: " " * len(match[0]), self.xml, flags=re.DOTALL)
        end = uncommented.rindex("</")
        return dataclasses.replace(self, xml=self.xml[:end] + section + self.xml[end:])


_remembered = contextvars.ContextVar[dict[object, tuple[ModelSource, dict[Path, int]]] | None]("models", default=None)


def read_model(path: Path, text: str | None = None, assets: Mapping[str, bytes] | None = None) -> ModelSource:
    """The model in the file `path`, or the model `text` as if it stood there. `assets` take the place of files."""
    known, key = _remembered.get(), (path.absolute(), text)
    if known is not None and key in known and all(_stamp(file) == stamp for file, stamp in known[key][1].items()):
        return known[key][0]
    reader, settled = _Reader(path, {}, assets=assets), time.time_ns() - FILE_CLOCK_NANOSECONDS
    source = _interned(ModelSource(path.name, reader.read(text), tuple(reader.files.items())))
    if known is not None and not (assets or reader.has_submodels):
        stamps = {file: _stamp(file) for file in (*reader.flat_names, *([path] if text is None else []))}
        if max(stamps.values(), default=0) < settled:  # A file written just now could change again within the tick.
            known[key] = source, stamps
    return source


@functools.lru_cache(maxsize=16)
def _interned(source: ModelSource) -> ModelSource:
    """The first of the equal sources, so that envs share its files, and comparing two takes no time."""
    return source


def _stamp(file: Path) -> int:
    return file.stat().st_ctime_ns


@contextlib.contextmanager
def reading_once() -> Iterator[None]:
    """In the block, a model is read again only if one of its files has changed."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def read_text(path: Path) -> str:
    """An XML file's text, whatever its encoding."""
    size = path.stat().st_size
    if size > MAX_XML_BYTES:
        raise ValueError(f"{path} has {size} bytes, and the limit for an MJCF file is {MAX_XML_BYTES >> 20} MiB")
    raw = path.read_bytes()
    encoding = _encoding(raw)
    try:
        return raw.decode(encoding).lstrip("\ufeff")
    except LookupError:
        raise ValueError(f"{path} declares the unknown encoding {encoding!r}: save it as UTF-8") from None
    except UnicodeDecodeError as error:
        if encoding == "utf-8":  # Saved by a Windows editor, which does not update the declaration.
            return raw.decode("cp1252", errors="replace")
        raise ValueError(f"{path} is not valid {encoding} ({error.reason} at byte {error.start})") from None


def elements(xml: str) -> list[tuple[str, dict[str, str], int]]:
    """Each element's tag, attributes and position."""
    return [(match[1], _attributes(match), match.start()) for match in _TAG.finditer(xml) if match[1]]


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in raw[:2]:
        return "utf-16-be" if raw[0] == 0 else "utf-16-le"
    declared = _DECLARED_ENCODING.match(raw)
    name = declared[1].decode().lower() if declared else "utf-8"
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    return "utf-8" if name.startswith(("utf", "us-ascii", "ascii")) else name


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {name: html.unescape(value[1:-1]) for name, value in _ATTRIBUTE.findall(tag[2])}


class _Reader:
    """Reads one model. Each file that it names gets a flat name in `files`, which the text is changed to use."""

    def __init__(
        self,
        path: Path,
        files: dict[str, bytes],
        parents: tuple[Path, ...] = (),
        assets: Mapping[str, bytes] | None = None,
    ) -> None:
        self.path = path
        self.assets = {PurePosixPath(name).name: content for name, content in (assets or {}).items()}
        self.files = files
        self.parents = parents
        self.texts: dict[Path, str] = {}
        self.compiler: dict[str, str] = {}
        self.has_submodels = False
        self.flat_names: dict[Path, str] = {}

    def read(self, text: str | None = None) -> str:
        self._gather(self.path, self.parents, text)
        return self._rewrite(self.path)

    def _gather(self, path: Path, parents: tuple[Path, ...], text: str | None = None) -> None:
        """Read the includes first, because a <compiler> in any of them says where the assets are."""
        if path.resolve() in parents:
            chain = " -> ".join(parent.name for parent in (*parents, path))
            raise ValueError(f"{parents[0]} has an include cycle: {chain}")
        if len(parents) > MAX_INCLUDE_DEPTH:
            raise ValueError(f"{parents[0]} nests includes beyond the depth limit of {MAX_INCLUDE_DEPTH}, at {path}")
        if path in self.texts:
            return
        text = read_text(path) if text is None else text
        self.texts[path] = _DECLARATION.sub(r"\1", re.sub(r"\r\n?", "\n", text))
        for tag, attributes, _ in elements(self.texts[path]):
            if tag == "compiler":
                self.compiler |= attributes
            elif tag == "include" and "file" in attributes:
                self._gather(self._find(attributes["file"], path, ""), (*parents, path.resolve()))

    def _rewrite(self, path: Path) -> str:
        def rewrite_tag(match: re.Match[str]) -> str:
            tag = match[1]
            if tag not in ("compiler", "include", "model", *_FOLDER_OF):
                return match[0]

            def rewrite_attribute(attribute: re.Match[str]) -> str:
                name, value = attribute[1], html.unescape(attribute[2][1:-1])
                if name in _FOLDER_OPTIONS:
                    return f'{name}=""'
                if name.startswith("file") and value:
                    return f'{name}="{self._take(tag, value, path)}"'
                return attribute[0]

            given = _attributes(match)
            unnamed = tag in ("mesh", "hfield", "skin", "texture") and "file" in given and "name" not in given
            stem = PurePosixPath(given["file"].replace("\\", "/")).stem if unnamed else ""  # MuJoCo's default name.
            return f"<{tag}" + f' name="{html.escape(stem)}"' * unnamed + _ATTRIBUTE.sub(rewrite_attribute, match[2])

        return _TAG.sub(rewrite_tag, self.texts[path])

    def _take(self, tag: str, name: str, named_in: Path) -> str:
        folder = ""
        if tag in _FOLDER_OF:
            folder = self.compiler.get(_FOLDER_OF[tag], self.compiler.get("assetdir", ""))
            if self.compiler.get("strippath") == "true":
                name = re.split(r"[/\\]", name)[-1]
        if (in_memory := self.assets.get(PurePosixPath(name).name)) is not None:
            return self._add(Path(name), in_memory)
        path = self._find(name, named_in, folder)
        if path not in self.flat_names:
            if path.stat().st_size + sum(map(len, self.files.values())) > MAX_MODEL_BYTES:
                raise ValueError(f"With {path}, the model {self.path} passes the limit of {MAX_MODEL_BYTES >> 20} MiB")
            if tag == "include":
                content = self._rewrite(path).encode()
            elif tag == "model" and path.suffix.lower() != ".mjb":
                self.has_submodels = True
                content = _Reader(path, self.files, (*self.parents, self.path.resolve())).read().encode()
            else:
                content = path.read_bytes()
            self._add(path, content)
        return self.flat_names[path]

    def _add(self, path: Path, content: bytes) -> str:
        if path not in self.flat_names:
            # MuJoCo caches assets by name across models, so the name depends on the content.
            digest = xxhash.xxh3_64_hexdigest(content, seed=len(self.files))[:8]
            self.flat_names[path] = f"{digest}-{re.sub(r'[^A-Za-z0-9.]', '_', path.name)}"
            self.files[self.flat_names[path]] = content
        return self.flat_names[path]

    def _find(self, name: str, named_in: Path, folder: str) -> Path:
        name, folder = name.replace("\\", "/"), folder.replace("\\", "/")
        places = [self.path.parent / folder / name, named_in.parent / name, named_in.parent / folder / name]
        for place in places:
            for spelling in (str(place), *(unicodedata.normalize(form, str(place)) for form in ("NFC", "NFD"))):
                if Path(spelling).is_file():
                    return Path(spelling)
        raise FileNotFoundError(f"{named_in} refers to {name!r}, which does not exist (looked for {places[0]})")
