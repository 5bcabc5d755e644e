"""The direction of imports, and that no package reaches into another's private names."""

import ast
import re

import pytest
from support import ROOT

PACKAGE = ROOT / "rlframe"
FILES = sorted(PACKAGE.rglob("*.py"))
NOT_TRESPASSES = {
    *(("engine", "_space_rng"), ("engine", "_attributes")),  # What MujocoEnv, which is the engine's, inherits.
    *(("savers", "_lock"), ("suites", "_np_random")),  # Of other libraries' objects.
}


def layers():
    """The rows of the table in docs/architecture.md, from the most basic."""
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text().partition("\n## ")[0], re.MULTILINE)
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)/?`", row)}


def package_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize(
    "package", sorted({package_of(path) for path in FILES} - {"__init__", "__main__", "saved_names"})
)
def test_a_package_imports_only_from_its_own_row_and_those_above_and_nothing_private(package):
    depth = layers()
    for path in FILES:
        for top, *rest in imports(path) if package_of(path) == package else ():
            # ppo.py is written as a user's file would be, and is imported only after all else.
            if top == "rlframe" and rest and rest[0] != package and path.name != "ppo.py":
                assert depth.get(rest[0], depth["cli"]) <= depth[package], (path, rest)
                assert not any(re.match("_[^_]", name) for name in rest), (path, rest)


def test_private_attributes_are_used_only_by_their_own_package_or_by_subclasses():
    owners, uses = {}, []
    for path in FILES:
        for node in ast.walk(ast.parse(path.read_text())):
            name = getattr(node, "attr", None) or getattr(node, "name", None) or getattr(node, "id", None) or ""
            if re.fullmatch(r"_[a-z]\w*", name):
                holder = ast.unparse(node.value) if isinstance(node, ast.Attribute) else "self"
                if holder in ("self", "super()", "cls"):
                    owners.setdefault(name, set()).add(package_of(path))
                else:
                    uses.append((package_of(path), name, f"{path.name}:{node.lineno}"))
    trespasses = [use for use in uses if use[1] in owners and use[0] not in owners[use[1]]]
    trespasses = [use for use in trespasses if use[:2] not in NOT_TRESPASSES]
    assert not trespasses, str(trespasses)
