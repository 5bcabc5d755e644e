"""Links from names to their entries in the reference, and from the manual to the Python files that it mentions."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from docutils import nodes
from reference import PUBLIC
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.docutils import SphinxRole

ROOT = Path(__file__).resolve().parents[2]
AMBIGUOUS = {"Path", "Box", "Dict", "Discrete", "Env"}  # The manual speaks of other libraries' too.

linked_files: set[Path] = set()


def link_to(target: str, text: nodes.Node, **context: str | None) -> addnodes.pending_xref:
    """It stays plain `text` if the reference has no such entry."""
    return addnodes.pending_xref("", text, refdomain="py", reftype="obj", reftarget=target, **context)


class Name(SphinxRole):
    """Single backticks in a docstring: code, as in Markdown, with a link where the reference has that name."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        code = nodes.literal(self.rawtext, self.text)
        context = {key: self.env.ref_context.get(key) for key in ("py:module", "py:class")}
        target = f"rlframe.{self.text}" if self.text.startswith("v5.") else self.text
        return [link_to(target, code, **context) if re.fullmatch(r"\w[\w.]*", target) else code], []


def link_the_manual(app: Sphinx, doctree: nodes.document) -> None:
    page = app.env.docname
    for link in list(doctree.findall(addnodes.download_reference)):
        path = (app.srcdir / page).parent.joinpath(link["reftarget"]).resolve()
        if path.suffix == ".py" and path.is_file():
            linked_files.add(path)
            address = app.builder.get_relative_uri(page, page_of(path))
            link.replace_self(nodes.reference("", "", *link.children, refuri=address, internal=True))
    for link in doctree.findall(addnodes.pending_xref):
        if Path(link["reftarget"]).stem == "CONTRIBUTING":  # It lies outside docs/, where a page includes it.
            link["refdomain"], link["reftarget"], link["reftargetid"] = "doc", "contributing", None
    for code in [] if page.startswith("reference/") else list(doctree.findall(nodes.literal)):
        name = code.astext()
        path = f"rlframe.{name.removeprefix('rlframe.')}"
        # A plain word, such as `load` or `rollout`, may as well be a method.
        is_certain = not (name.isalpha() and name.islower()) and name not in AMBIGUOUS
        if path in PUBLIC and is_certain and isinstance(code.parent, nodes.paragraph):
            in_v5 = path.replace("rlframe.", "rlframe.v5.")
            code.replace_self(link_to(in_v5 if page == "v5" and in_v5 in PUBLIC else path, code.deepcopy()))


def link_short_name(
    app: Sphinx, env: BuildEnvironment, link: addnodes.pending_xref, text: nodes.Element
) -> nodes.reference | None:
    """Signatures and docstrings name a class by its last part, whichever module it is from."""
    python, name = env.domains["py"], link["reftarget"]
    if link.get("refdomain") != "py" or not name[:1].isupper():
        return None
    modules = [path.removesuffix(f".{name}") for path in python.objects if path.endswith(f".{name}")]
    if module := min((module for module in modules if module in sys.modules), key=len, default=None):
        return python.resolve_xref(env, link["refdoc"], app.builder, "obj", f"{module}.{name}", link, text)
    return None


def page_of(path: Path) -> str:
    return f"_files/{path.relative_to(ROOT).with_suffix('')}"


def file_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    for path in linked_files:
        title = html.escape(str(path.relative_to(ROOT)))
        code = app.builder.highlighter.highlight_block(path.read_text("utf-8"), "python")
        yield page_of(path), {"title": title, "body": f"<h1>{title}</h1>{code}"}, "page.html"


def mend_source_page(app: Sphinx, page: str, template: str, context: dict[str, str], doctree: object) -> None:
    """viewcode assumes that a file's names all have one public module, and lists modules that have no source."""

    def mended(link: re.Match[str]) -> str:
        start, name, address = link.groups()
        for path, entry in app.env.domains["py"].objects.items():
            is_on_page = path.endswith(f".{name}") and app.builder.get_relative_uri(page, entry.docname) == address
            if is_on_page and path.removesuffix(f".{name}") in sys.modules:
                return f'{start}{address}#{entry.node_id}"'
        return link[0]

    if page == "_modules/index":
        context["body"] = re.sub(r'<li><a href="(?!rlframe).*?</li>', "", context["body"])
    elif page.startswith("_modules/"):
        back_link = r'(id="([\w.]+)">\n<a class="viewcode-back" href=")([^"#]+)#[^"]+"'
        context["body"] = re.sub(back_link, mended, context["body"])


def check_links(app: Sphinx, error: Exception | None) -> None:
    """Warn of each link to a file or an anchor that the build has not made."""
    pages = {} if error else {path.resolve(): path.read_text("utf-8") for path in app.outdir.rglob("*.html")}
    anchors = {path: {"", *re.findall(r' id="([^"]+)"', text)} for path, text in pages.items()}
    for path, text in pages.items():
        for file, anchor in set(re.findall(r'<a [^>]*href="([^":#]*)(?:#([^"]*))?"', text)):
            target = (path.parent / file).resolve() if file else path
            if not (anchor in anchors[target] if target in anchors else target.exists()):
                logging.getLogger(__name__).warning(f"{path} has a dead link to {file}#{anchor}")


def setup(app: Sphinx) -> None:
    app.add_role("name", Name())
    app.connect("doctree-read", link_the_manual, priority=100)  # Before Sphinx makes downloads of the files.
    app.connect("missing-reference", link_short_name)
    app.connect("html-collect-pages", file_pages)
    app.connect("html-page-context", mend_source_page)
    app.connect("build-finished", check_links)
