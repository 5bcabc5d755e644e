"""The text and the tags of an XML file, read as leniently as MuJoCo reads them."""

import html
import re
from pathlib import Path

from rlframe.core.text import decoded

MAX_XML_BYTES = 32 << 20  # One XML file.

# MuJoCo's parser is more lenient than Python's, and its messages give line numbers. So the text is not parsed
# and written anew: only the values that name files are replaced, where they stand.
TAG = re.compile(
    r"""<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)|<([\w:]++)((?:\s*+[\w:.-]++\s*+=\s*+(?:"[^"]*+"|'[^']*+'))*+)""",
    re.DOTALL,
)
ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_DECLARATION = re.compile(r"\A(\s*)<\?xml.*?\?>", re.DOTALL)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);")


def read_text(path: Path) -> str:
    """An XML file's text, whatever its encoding."""
    size = path.stat().st_size
    if size > MAX_XML_BYTES:
        raise ValueError(f"{path} has {size} bytes, and the limit for an MJCF file is {MAX_XML_BYTES >> 20} MiB")
    return decoded(path.read_bytes()).lstrip("\ufeff")


def elements(xml: str) -> list[tuple[str, dict[str, str], int]]:
    """Each element's tag, attributes and position."""
    return [(match[1], attributes(match), match.start()) for match in TAG.finditer(xml) if match[1]]


def attributes(tag: re.Match[str]) -> dict[str, str]:
    """The attributes in a match of `TAG`."""
    return {
        name: _ENTITY.sub(lambda entity: html.unescape(entity[0]), value[1:-1])
        for name, value in ATTRIBUTE.findall(tag[2])
    }


def root_tag(xml: str) -> str | None:
    """The name of the outermost element."""
    return next((match[1] for match in TAG.finditer(xml) if match[1]), None)


def plain(xml: str) -> str:
    """`xml` with Unix line ends and without its declaration, which may name another encoding than UTF-8."""
    return _DECLARATION.sub(r"\1", xml.replace("\r\n", "\n").replace("\r", "\n"))
