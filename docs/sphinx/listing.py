"""Copies signatures and docstrings into the `api` blocks of docs/reference/, for those who read the repository itself.

A block's entries are its lines that are not indented, and each starts with a public name. Run this file after you add a
name to a block, or change a docstring. Sphinx reads only the names, and warns if the rest is out of date.
"""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from reference import BLOCK, CLASSES, PUBLIC, definition_of, names_in
from sphinx.application import Sphinx
from sphinx.util import logging

FOLDER = Path(__file__).resolve().parents[1] / "reference"
WIDTH = 120


def listed(name: str) -> str:
    value = PUBLIC[path := f"rlframe.{name}"]
    if inspect.ismodule(value):
        return f"{name}\n{indented(inspect.getdoc(value))}"
    if isinstance(value, type) and CLASSES.get(value, path) != path:
        return f"{name}\n    Another name for {value.__name__}."
    if inspect.isfunction(value):
        return function_text(name, parsed(value), 0)
    if isinstance(value, type) and value.__name__ == name.rpartition(".")[2]:
        return "\n\n".join(class_parts(name, value))
    module, assignment = definition_of(name.rpartition(".")[2])
    body = ast.parse(inspect.getsource(__import__(module, fromlist=["_"]))).body
    text = next((doc for each, doc in with_docs(body) if each.lineno == assignment.lineno), None)
    meaning = "" if name.rpartition(".")[2].isupper() else f" = {ast.unparse(assignment.value)}"
    return "\n".join(filter(None, [wrapped(name + meaning, 0), indented(text)]))


def class_parts(name: str, cls: type) -> Iterator[str]:
    """The class with its own members, and those of its bases that are not public themselves."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("rlframe")]
    public = next((base for base in ours[1:] if base in CLASSES), None)
    own = [base for base in ours if public is None or base not in public.__mro__]
    bodies = [parsed(base).body for base in own]
    constructor = next((each for body in bodies for each in body if getattr(each, "name", "") == "__init__"), None)
    header = wrapped(f"{name}({parameters(constructor)})" if constructor else name, 0)
    notes = [inspect.cleandoc(cls.__doc__ or ""), f"It inherits from {public.__name__}." if public else ""]
    yield "\n".join([header, indented("\n\n".join(filter(None, notes)))]).rstrip()
    seen = set()
    for each, doc in itertools.chain.from_iterable(map(with_docs, bodies)):
        member = getattr(each, "name", None) or re.match(r"\w*", ast.unparse(each))[0]
        is_field = isinstance(each, ast.AnnAssign) and (
            hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__total__")
        )
        if (doc or is_field) and member[:1] not in "_" and member not in seen:
            seen.add(member)
            if isinstance(each, ast.FunctionDef):
                yield function_text(f".{member}", each, 4)
            else:
                default = f" = {getattr(cls, member)!r}" if is_field and hasattr(cls, member) else ""
                yield "\n".join(filter(None, [f"    .{member}{default}", indented(doc, 8)]))


def with_docs(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str | None]]:
    """Each method and assignment with its docstring. That of an assignment is the string after it."""
    for each, following in itertools.zip_longest(body, body[1:]):
        if isinstance(each, ast.FunctionDef):
            yield each, ast.get_docstring(each)
        elif isinstance(each, ast.Assign | ast.AnnAssign):
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            yield each, inspect.cleandoc(following.value.value) if is_text else None


def function_text(name: str, definition: ast.FunctionDef, indent: int) -> str:
    is_property = {"property", "default", "cached"} & set(map(ast.unparse, definition.decorator_list))
    header = name if is_property else f"{name}({parameters(definition)})"
    return f"{wrapped(header, indent)}\n{indented(ast.get_docstring(definition), indent + 4)}"


def parameters(definition: ast.FunctionDef) -> str:
    """Without their types, which the docstring gives in words."""
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^(self|cls)\b(, /)?(, )?", "", ast.unparse(definition.args))


def parsed(value: object) -> ast.stmt:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def wrapped(text: str, indent: int) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 8))


def indented(text: str | None, indent: int = 4) -> str:
    return textwrap.indent(text or "", " " * indent)


def refreshed(page: Path) -> str:
    def block(found: re.Match[str]) -> str:
        return "```api\n" + "\n\n\n".join(map(listed, names_in(found[1]))) + "\n```"

    return BLOCK.sub(block, page.read_text("utf-8"))


def check_pages(app: Sphinx) -> None:
    for page in sorted(FOLDER.glob("*.md")):
        if refreshed(page) != page.read_text("utf-8"):
            logging.getLogger(__name__).warning(f"{page} is behind the docstrings: run `make reference`")


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", check_pages)


if __name__ == "__main__":
    for each_page in FOLDER.glob("*.md"):
        each_page.write_text(refreshed(each_page), "utf-8")
