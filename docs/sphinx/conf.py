"""The settings with which `make docs` builds the manual and the reference."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import rlframe

project = "rlframe"
release = rlframe.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
extensions += ["reference", "signatures", "links", "listing"]  # The files beside this one.
myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only: quotes in docstrings are often those of Python strings.

default_role = "name"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"  # signatures.py takes them from the source.
maximum_signature_line_length = 80
napoleon_numpy_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
strip_signature_backslash = True  # Keeps the underscore of a parameter such as `locals_`.
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"rlframe {release}"
html_copy_source = False
html_show_copyright = False
html_static_path = ["style.css"]
html_css_files = ["style.css"]
