"""The site's configuration. `scripts/build-docs` builds it."""

import sys
from pathlib import Path

from torch_geometric_cagcn import __version__

sys.path.insert(0, str(Path(__file__).with_name("_extensions")))

project = "torch_geometric_cagcn"
release = __version__
copyright = "2026, the torch_geometric_cagcn contributors"

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_click",
    "sphinx_copybutton",
    "settings_table",
    "short_references",
]
templates_path = ["_templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # They would turn the two hyphens of a flag into a dash.

add_module_names = False
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # The docstrings give the types, as PyG's do.
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"CAGCN for PyG {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
