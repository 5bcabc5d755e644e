"""Fills the `api` blocks of docs/reference/, which list public names, and checks that no name is left out."""

import ast
import inspect
import re
import sys
import typing
from collections.abc import Iterator

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.ext.autodoc.mock import mock
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging

import rlframe
from rlframe.saved_names import NEED_TORCH
from rlframe.serializable import SerializableBase

with mock(["torch"]):
    vars(rlframe).update({name: getattr(rlframe, name) for name in NEED_TORCH})

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (rlframe, rlframe.v5, rlframe.typing)
    for name in [*module.__all__, *(NEED_TORCH if module is rlframe else ())]
}
CLASSES = {cls: path for path, cls in PUBLIC.items() if isinstance(cls, type) and path.endswith(f".{cls.__name__}")}
SPECIAL_METHODS = ("__call__", "__len__", "__getitem__")
BLOCK = re.compile(r"^```api\n(.*?)^```", re.DOTALL | re.MULTILINE)


def documented_members(cls: type) -> list[str]:
    """The public members to which the body of `cls` gives a docstring, attributes first."""
    if not cls.__module__.startswith("rlframe"):
        return []
    attributes = ModuleAnalyzer.for_module(cls.__module__).find_attr_docs()
    names = [name for owner, name in attributes if owner == cls.__qualname__]
    names += [name for name, value in vars(cls).items() if is_documented_method(value)]
    return [name for name in dict.fromkeys(names) if not name.startswith("_") or name in SPECIAL_METHODS]


def is_documented_method(value: object) -> bool:
    """Properties count too, and the fields of a named tuple do not."""
    is_method = hasattr(value, "__get__") and (isinstance(value, property) or not hasattr(value, "__set__"))
    return is_method and bool(value.__doc__)


def class_entry(cls: type) -> Iterator[str]:
    """Members are described under the nearest public class that has them, and its subclasses link to them."""
    lineage, homes = list(cls.__mro__), {}
    if issubclass(cls, rlframe.Serializable) and rlframe.Serializable not in lineage:  # As `Env` is, by registration.
        lineage.insert(lineage.index(SerializableBase), rlframe.Serializable)
    for base in lineage:
        home = next(each for each in reversed(lineage) if (each in CLASSES or each is cls) and base in each.__mro__)
        homes |= {name: home for name in documented_members(base) if name not in homes}
    if own := [name for name, home in homes.items() if home is cls]:
        yield f"   :members: {', '.join(own)}"
    inherited = {
        base: [f":py:obj:`~{CLASSES[base]}.{name}`" for name, home in homes.items() if home is base]
        for base in lineage[1:]
        if base in CLASSES
    }
    if inherited:
        summary = f"Inherits from {', '.join(base.__name__ for base in inherited)}"
        yield f"\n   .. raw:: html\n\n      <details><summary>{summary}</summary>"
        yield from (f"\n   :py:class:`~{CLASSES[base]}`: {', '.join(links)}" for base, links in inherited.items())
        yield "\n   .. raw:: html\n\n      </details>"


def entry(path: str) -> Iterator[str]:
    """The directives that describe the public name `path`."""
    module, _, name = path.rpartition(".")
    value = PUBLIC[path]
    yield f".. currentmodule:: {module}\n"
    if inspect.ismodule(value):
        yield f".. automodule:: {path}"
    elif inspect.isfunction(value):
        yield f".. autofunction:: {path}"
    elif typing.is_typeddict(value) and not value.__total__:
        yield f".. py:class:: {name}\n\n   {value.__doc__ or ''}\n"
        yield from (f"   * ``{keyword}``" for keyword in keywords_of(name))
    elif isinstance(value, type) and CLASSES.get(value, path) != path:
        yield f".. py:class:: {name}\n\n   Another name for `{value.__name__}`."
    elif isinstance(value, type) and value.__name__ == name:
        yield f".. auto{'exception' if issubclass(value, Exception) else 'class'}:: {module}.{name}"
        yield from class_entry(value)
    else:
        yield from assignment_entry(name)


def keywords_of(name: str) -> Iterator[str]:
    """Each key of the TypedDict `name` with its type, those of its bases first."""
    definition = definition_of(name)[1]
    for base in definition.bases:
        yield from keywords_of(base.id) if base.id != "TypedDict" else ()
    yield from (ast.unparse(statement) for statement in definition.body if isinstance(statement, ast.AnnAssign))


def assignment_entry(name: str) -> Iterator[str]:
    """A constant, or another name for a type."""
    module, assignment = definition_of(name)
    yield f".. py:data:: {name}" if name.isupper() else f".. py:type:: {name}"
    if not name.isupper() and (meaning := ast.unparse(assignment.value)) != "Any":
        yield f"   :canonical: {meaning}"
    yield ""
    yield from (f"   {line}" for line in ModuleAnalyzer.for_module(module).find_attr_docs().get(("", name), []))


def definition_of(name: str) -> tuple[str, ast.stmt]:
    """The module and the statement that define `name`. Constants and aliases do not know these themselves."""
    for path, module in list(sys.modules.items()):
        if path.startswith("rlframe.") and name in vars(module):
            for statement in ast.parse(inspect.getsource(module)).body:
                if getattr(statement, "name", None) == name or re.match(rf"{name}(:| =)", ast.unparse(statement)):
                    return path, statement
    raise LookupError(f"docs/reference/ lists {name}, which rlframe does not define")


def names_in(block: str) -> list[str]:
    """The rest of a block is listing.py's copy of the docstrings."""
    return re.findall(r"^[\w.]+", block, re.MULTILINE)


def fill_blocks(app: Sphinx, page: str, source: list[str]) -> None:
    def filled(block: re.Match[str]) -> str:
        entries = ["\n".join(entry(f"rlframe.{name}")) for name in names_in(block[1])]
        return "```{eval-rst}\n" + "\n\n".join(entries) + "\n```"

    source[0] = BLOCK.sub(filled, source[0])


def keep_colons(app: Sphinx, kind: str, path: str, value: object, options: object, lines: list[str]) -> None:
    """napoleon takes the words before the first colon for a type. Ours are prose, so it is given an empty type."""
    starts = [number + 1 for number, line in enumerate(lines) if line in ("Returns:", "Yields:")]
    for number in [0] if lines and kind in ("attribute", "data", "property") else starts:
        lines[number] = re.sub(r"^( *)(?=\S)", r"\1: ", lines[number])


def check_nothing_is_left_out(app: Sphinx, env: BuildEnvironment) -> None:
    for path in sorted(PUBLIC.keys() - env.domains["py"].objects.keys()):
        logging.getLogger(__name__).warning(f"{path} is public: list it in an `api` block of docs/reference/")


def setup(app: Sphinx) -> None:
    app.connect("source-read", fill_blocks)
    app.connect("autodoc-process-docstring", keep_colons, priority=100)  # Before napoleon.
    app.connect("env-check-consistency", check_nothing_is_left_out)
