import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, python, require_rendering

from rlframe.cli import main

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]

# The examples' own tests run these pages' code.
EXCERPTS = {
    ROOT / "docs/jobs.md": ROOT / "examples/jobs.py",
    ROOT / "docs/from-gymnasium.md": ROOT / "examples/from_gymnasium.py",
}
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks_of(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def code_of(page):
    return "" if page in EXCERPTS or page == TUTORIAL else "\n".join(blocks_of(page))


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[] if page == PAGES[0] else pytest.mark.slow) for page in PAGES if code_of(page)],
    ids=name_of,
)
def test_the_code_of_a_page_runs_without_warnings(page):
    Path("page.py").write_text(code_of(page))
    assert python("page.py").stderr == ""


@pytest.mark.parametrize("page", EXCERPTS, ids=name_of)
def test_excerpts_are_the_code_of_their_example(page):
    assert blocks_of(page)
    assert [block for block in blocks_of(page) if block not in EXCERPTS[page].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_the_tutorial_runs_as_it_is_written(capsys):
    require_rendering()
    [model], [task] = blocks_of(TUTORIAL, "xml"), blocks_of(TUTORIAL)
    Path("crawler.xml").write_text(model)
    Path("crawler.py").write_text(task)
    for line in "".join(blocks_of(TUTORIAL, "sh")).splitlines():
        program, *words = shlex.split(line)
        if words[0] == "train":  # Briefly, and the first run in two parts.
            assert "runs/first" not in words or main([*words, "--iterations", "1"]) == 0
            words += ["--iterations", "2"]
        assert (program, main(words)) == ("rlframe", 0), line
    said = capsys.readouterr().out.splitlines()
    assert said[:6] == blocks_of(TUTORIAL, "text")[0].splitlines()[:6]
    first, whole, second = (line for line in said if "after iteration 2 and" in line)
    assert first == whole != second
    assert min(Path(name).stat().st_size for name in ("curve.png", "crawler.mp4")) > 5000
