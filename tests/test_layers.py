"""The direction of imports, that they form no circle, and that no package reaches into another's private names."""

import ast
import re

import pytest
from support import ROOT

PACKAGE = ROOT / "rlframe"
FILES = sorted(PACKAGE.rglob("*.py"))
NOT_TRESPASSES = {
    *(("engine", "_space_rng"), ("engine", "_attributes")),  # What MujocoEnv, which is the engine's, inherits.
    *(("savers", "_lock"), ("suites", "_np_random"), ("physics", "_functions")),  # Of other libraries' objects.
}
# Written as a user's file would be, and imported only after all else.
COPYABLE = {f"rlframe.train.{name}" for name in ("ppo", "sac", "skill_sac", "diayn", "metra")}


def layers():
    """The rows of the table in docs/architecture.md, from the most basic."""
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text().partition("\n## ")[0], re.MULTILINE)
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)/?`", row)}


def package_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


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
            if top == "rlframe" and rest and rest[0] != package and module_of(path) not in COPYABLE:
                assert depth.get(rest[0], depth["cli"]) <= depth[package], (path, rest)
                assert not any(re.match("_[^_]", name) for name in rest), (path, rest)


def import_graph():
    """The modules that each module imports: at its top, in a function, or only for a type checker."""
    paths = {module_of(path): path for path in FILES}
    graph = {}
    for module, path in paths.items():
        sources = {".".join(parts if ".".join(parts) in paths else parts[:-1]) for parts in imports(path)}
        graph[module] = (sources & paths.keys()) - {module} - ({"rlframe"} if module in COPYABLE else set())
    return graph


def circles(graph):
    """Each largest set of modules that all lead to each other."""
    reached = {}
    for start in graph:
        reached[start], waiting = set(), [start]
        while waiting:
            waiting += (new := graph[waiting.pop()] - reached[start])
            reached[start] |= new
    return {frozenset(other for other in reached[start] if start in reached[other]) for start in graph} - {frozenset()}


def test_imports_form_no_circle():
    assert [sorted(circle) for circle in circles(import_graph())] == []


def test_a_long_circle_is_found():
    assert circles({"a": {"b"}, "b": {"c"}, "c": {"a", "d"}, "d": set(), "e": {"a"}}) == {frozenset("abc")}


def test_of_training_only_a_copyable_trainer_imports_the_top_package():
    importers = [module for module, sources in import_graph().items() if "rlframe" in sources]
    assert [module for module in importers if module.startswith("rlframe.train")] == []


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
