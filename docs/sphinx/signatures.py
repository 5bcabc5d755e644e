"""Signatures as the source has them. Evaluated, an `ArrayLike` would take five lines."""

import ast
import dataclasses
import inspect
import pathlib
import re
import textwrap
import types

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from rlframe.env.base import default


class Spelling(ast.NodeTransformer):
    """Spells out the names that only the source's own module explains."""

    def __init__(self, function: types.FunctionType) -> None:
        self.names = function.__globals__

    def visit_Name(self, node: ast.Name) -> ast.expr:
        value = self.names.get(node.id)
        if value is pathlib.Path:  # `rlframe.Path` is an episode.
            return ast.Name("pathlib.Path")
        return (
            ast.Constant(value) if node.id.isupper() and isinstance(value, int | float | str | tuple | dict) else node
        )


def written(app: Sphinx, kind: str, path: str, value: object, *_: object) -> tuple[str, str] | None:
    """The parameters and the result of `value`, or None to leave them to autodoc."""
    if isinstance(value, type) and not dataclasses.is_dataclass(value):
        value = next(vars(cls)[name] for cls in value.__mro__ for name in ("__init__", "__new__") if name in vars(cls))
    function = inspect.unwrap(getattr(value, "__func__", value))
    if not inspect.isfunction(function) or not function.__module__.startswith("rlframe"):
        return None
    [definition] = Spelling(function).visit(ast.parse(textwrap.dedent(inspect.getsource(function)))).body
    parameters = ast.unparse(definition.args)
    if kind != "function":  # A function's `cls` is an argument like any other.
        parameters = re.sub(r"^(self|cls)\b(: [\w.]+(\[\w+\])?)?(, /)?(, )?", "", parameters)
    result = ast.unparse(definition.returns) if definition.returns and kind in ("function", "method") else ""
    return f"({parameters})", result.strip("'")


def member(cls: type, name: str, *fallback: object) -> object:
    """Shows a `default` as the property that it is to a reader. autodoc would take it for a method."""
    value = getattr(cls, name, *fallback)
    return property(value.compute, doc=value.__doc__) if isinstance(value, default) else value


def name_v5(app: Sphinx, doctree: nodes.document) -> None:
    """Gymnasium's tasks show their module, since `rlframe` itself has other classes of the same names."""
    for signature in doctree.findall(addnodes.desc_signature):
        if signature.get("module") == "rlframe.v5" and not signature.get("class"):
            name = signature.next_node(addnodes.desc_name)
            signature.insert(signature.index(name), addnodes.desc_addname("", "rlframe.v5."))


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", written)
    app.connect("doctree-read", name_v5)
    app.add_autodoc_attrgetter(type, member)
