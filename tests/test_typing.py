"""A type checker finds users' mistakes, and accepts what the manual teaches."""

import collections
import inspect
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, TESTS, python
from test_docs import PAGES, code_of

import rlframe
from rlframe.cli.values import env_defaults
from rlframe.tasks.registry import NAMED

SAMPLES = TESTS / "user_code"

# Only rlframe and NumPy are read, so that the run is quick and its verdict the same whichever extras are installed.
SETTINGS = f"""
[mypy]
mypy_path = {ROOT}
check_untyped_defs = True
allow_redefinition = True
disallow_any_generics = True
ignore_missing_imports = True
follow_imports = skip
cache_dir = /dev/null

[mypy-rlframe.*,numpy.*]
follow_imports = silent
ignore_errors = True
"""

WRAPPERS_AND_SPACES = [
    name
    for name in rlframe.__all__
    if inspect.isclass(cls := getattr(rlframe, name))
    and issubclass(cls, rlframe.ProxyEnv | rlframe.Space)
    and cls not in (rlframe.Space, rlframe.Dict)  # The first has no constructor, and the second takes any name.
]


def full_name(cls):
    return f"rlframe.{'v5.' * issubclass(cls, rlframe.v5.V5Env)}{cls.__name__}"


def right_keywords():
    """A call of each task with all the keywords that it takes at run time."""
    calls = [
        f"{full_name(cls)}(seed=0, {', '.join(f'{keyword}=value' for keyword in env_defaults(task))})"
        for task, cls in NAMED.items()
    ]
    return "\n".join(["import typing", "import rlframe", "value: typing.Any", *calls])


def wrong_keywords():
    names = [*map(full_name, NAMED.values()), *(f"rlframe.{name}" for name in WRAPPERS_AND_SPACES)]
    calls = [f"{name}(*values, sed=0)  # call-arg" for name in names]
    return "\n".join(["import typing", "import rlframe", "values: typing.Any", *calls])


def module_of(page):
    return f"page_{page.stem.replace('-', '_')}.py"


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """For each file, its source and mypy's errors as (line, code, message). One run serves all tests."""
    folder = shutil.copytree(SAMPLES, tmp_path_factory.mktemp("typing") / "code")
    made = {"right_keywords.py": right_keywords(), "wrong_keywords.py": wrong_keywords(), "mypy.ini": SETTINGS}
    for name, text in (made | {module_of(page): code_of(page) for page in PAGES}).items():
        (folder / name).write_text(text)
    result = python("-m", "mypy", ".", cwd=folder, check=False, timeout=600)
    assert re.search(r"checked \d+ source files", result.stdout), result.stdout + result.stderr
    errors = collections.defaultdict(list)
    for file, line, message, code in re.findall(r"^(.+):(\d+): error: (.*)  \[(.+)\]$", result.stdout, re.MULTILINE):
        errors[file].append((int(line), code, message))
    return {path.name: (path.read_text(), errors[path.name]) for path in folder.glob("*.py")}


@pytest.mark.parametrize("file", ["good.py", "right_keywords.py", *(module_of(p) for p in PAGES if code_of(p))])
def test_right_code_is_accepted(checked, file):
    source, errors = checked[file]
    assert [f"{source.splitlines()[line - 1].strip()}: {message}" for line, _, message in errors] == []


@pytest.mark.parametrize("file", ["bad.py", "wrong_keywords.py"])
def test_each_mistake_is_found_and_nothing_else(checked, file):
    source, errors = checked[file]
    lines = source.splitlines()
    marked = {(line, mark[1]) for line in lines if (mark := re.search(r"  # ([a-z-]+)$", line))}
    assert marked
    assert {(lines[line - 1], code) for line, code, _ in errors} == marked


def test_the_accepted_sample_runs():
    Path("good.py").write_text((SAMPLES / "good.py").read_text())
    assert python("good.py").stderr == ""
