import re
from pathlib import Path

import pytest
from support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

EXCERPTS = {ROOT / "docs/jobs.md": ROOT / "examples/jobs.py"}  # The example's own tests run these pages' code.


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def code_of(page):
    return "" if page in EXCERPTS else "\n".join(blocks_of(page))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_without_warnings(page):
    Path("page.py").write_text(code_of(page))
    assert python("page.py").stderr == ""


@pytest.mark.parametrize("page", EXCERPTS, ids=lambda page: page.name)
def test_excerpts_are_the_code_of_their_example(page):
    assert blocks_of(page)
    assert [block for block in blocks_of(page) if block not in EXCERPTS[page].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", re.sub(r"`[^`\n]*`", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
