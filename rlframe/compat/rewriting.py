"""Compiles a fork's modules so that their old NumPy idioms run. Neither their files nor NumPy are changed.

Only the places of use are rewritten. So `float` is still the type in `isinstance(x, float)` and in `dtype=float`.
"""

import ast
import types
from importlib.machinery import SourceFileLoader

from rlframe.compat import old_numpy

HELPERS = "_rlframe_old_numpy"  # The name under which a rewritten module imports `old_numpy`.


class Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> types.CodeType:
        # This bypasses `__pycache__`, which the fork shares with programs that run without rlframe.
        tree = ast.parse(self.get_data(self.path), self.path)
        return compile(_rewritten(tree), self.path, "exec", dont_inherit=True)


def _rewritten(tree: ast.Module) -> ast.Module:
    if any(_imports(node, "numba") for node in ast.walk(tree)):  # Numba reads bytecode, and cannot compile our calls.
        return tree
    rewriter = _Rewriter()
    rewriter.visit(tree)
    if rewriter.has_changed:
        first = (ast.get_docstring(tree) is not None) + sum(_imports(node, "__future__") for node in tree.body)
        tree.body.insert(first, ast.Import([ast.alias(old_numpy.__name__, HELPERS)]))
    return ast.fix_missing_locations(tree)


def _imports(node: ast.AST, package: str) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] == package for alias in node.names)
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == package


def _last_name(node: ast.expr) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


class _Rewriter(ast.NodeTransformer):
    """Picks places by their names. The helpers then check what a name stands for, and leave other objects alone."""

    def __init__(self) -> None:
        self.has_changed = False
        self.take_numbers = set(old_numpy.TAKE_NUMBERS)

    def _helper(self, name: str, *args: ast.expr) -> ast.expr:
        self.has_changed = True
        call = ast.Call(ast.Attribute(ast.Name(HELPERS, ast.Load()), name, ast.Load()), list(args), [])
        return ast.copy_location(call, args[0])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        takes_numbers = _last_name(node.func) in self.take_numbers
        maps_numbers = _last_name(node.func) == "map" and node.args and _last_name(node.args[0]) in self.take_numbers
        self.generic_visit(node)
        if takes_numbers:
            node.func = self._helper("lenient", node.func)
        if maps_numbers:
            node.args[0] = self._helper("lenient", node.args[0])
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in old_numpy.REMOVED and isinstance(node.ctx, ast.Load) and isinstance(node.value, ast.Name):
            return self._helper("attribute", node.value, ast.Constant(node.attr))
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = self._helper("assignable", node.value)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        self.take_numbers |= {alias.asname for alias in node.names if alias.asname and alias.name in self.take_numbers}
        if node.module != "numpy" or node.level:
            return node
        return [ast.copy_location(self._import_from_numpy(alias), node) for alias in node.names]

    def _import_from_numpy(self, alias: ast.alias) -> ast.stmt:
        if alias.name not in old_numpy.REMOVED:
            return ast.ImportFrom("numpy", [alias], 0)
        numpy = ast.Attribute(ast.Name(HELPERS, ast.Load()), "np", ast.Load())
        value = self._helper("attribute", numpy, ast.Constant(alias.name))
        return ast.Assign([ast.Name(alias.asname or alias.name, ast.Store())], value)

    def visit_MatchValue(self, node: ast.pattern) -> ast.AST:
        return node  # A pattern cannot hold a call.

    visit_MatchClass = visit_MatchMapping = visit_MatchValue
