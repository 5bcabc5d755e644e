"""Programs written against a release keep working: names, arguments and flags may be added, and none may change."""

import json

import golden
import public_api
import pytest
from support import python

RELEASES = {version: json.loads((golden.FOLDER / f"api-{version}.json").read_text()) for version in ("1.0.0", "1.1.0")}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def broken_calls(released, present):
    """How a call that fitted the `released` parameters could fail, or mean something else, with the `present` ones."""
    old, new = ([entry.split(" ", 2) for entry in entries] for entries in (released, present))
    by_name = {entry[0]: entry for entry in new if entry[1] not in ("POSITIONAL_ONLY", *VARIADIC)}
    by_position = [entry for entry in new if entry[1] in POSITIONAL]
    matched = []
    for position, (name, kind, default) in enumerate(old):
        if kind in VARIADIC:
            if kind not in [entry[1] for entry in new]:
                yield f"*{name} is gone"
            continue
        at_position = by_position[position] if position < len(by_position) else None
        match = at_position if kind == "POSITIONAL_ONLY" else by_name.get(name)
        matched.append(match)
        if match is None:
            yield f"{name} is gone"
        elif kind in POSITIONAL and match is not at_position:
            yield f"{name} has moved"
        elif default not in ("required", match[2]):
            yield f"{name} defaults to {match[2]}, not {default}"
    for entry in new:
        if entry not in matched and entry[1] not in VARIADIC and entry[2] == "required":
            yield f"{entry[0]} is new and required"


@pytest.fixture(scope="module")
def today():
    """From a new process, where no other test has touched the classes."""
    return json.loads(python(public_api.__file__).stdout)


def broken_definitions(released_definitions, present_definitions):
    faults = []
    for name, released in released_definitions.items():
        if name not in present_definitions:
            faults.append(f"{name} is gone")
        elif released is not None:
            present = present_definitions[name]
            found = ["it cannot be called"] if present is None else broken_calls(released, present)
            faults += [f"{name}: {fault}" for fault in found]
    return faults


@pytest.mark.parametrize("version", RELEASES)
def test_released_names_and_arguments_stay(today, version):
    assert broken_definitions(RELEASES[version]["definitions"], today["definitions"]) == []


@pytest.mark.heavy
def test_released_names_that_need_torch_stay():
    present = json.loads(python(public_api.__file__, "--torch").stdout)["torch"]
    assert broken_definitions(RELEASES["1.1.0"]["torch"], present) == []


@pytest.mark.parametrize("version", RELEASES)
def test_released_flags_stay(today, version):
    present = dict(today["flags"])
    for flag, released in RELEASES[version]["flags"].items():
        now = present.pop(flag)
        assert now["default"] == released["default"], flag
        assert now["required"] <= released["required"], flag
        assert now["nargs"] == released["nargs"] or (released["nargs"] is None and now["nargs"] in ("?", "+", "*")), (
            flag
        )
        assert not now["choices"] or set() < set(released["choices"]) <= set(now["choices"]), flag
    commands = {flag.split()[0] for flag in RELEASES[version]["flags"]}
    assert [flag for flag, now in present.items() if now["required"] and flag.split()[0] in commands] == []


@pytest.mark.parametrize(
    ("present", "faults"),
    [
        (lambda a, b=1, new=0, *, c=2, newer=0: None, []),
        (lambda a=0, b=1, c=2: None, []),
        (lambda a, new=0, b=1, *, c=2: None, ["b has moved"]),
        (lambda a, b=3, *, c=2: None, ["b defaults to 3, not 1"]),
        (lambda a, b=1, *, d: None, ["c is gone", "d is new and required"]),
    ],
)
def test_only_additions_pass(present, faults):
    released = public_api.parameters(lambda a, b=1, *, c=2: None)
    assert list(broken_calls(released, public_api.parameters(present))) == faults
