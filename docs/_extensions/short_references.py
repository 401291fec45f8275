"""Lets a docstring refer to any public name without its module."""

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx


def search_all_modules(app: Sphinx, document: nodes.document) -> None:
    for reference in document.findall(addnodes.pending_xref):
        # The role `obj` marks arguments and values, which are no links.
        if reference["refdomain"] == "py" and reference["reftype"] != "obj":
            reference["refspecific"] = True


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-read", search_all_modules)
    return {"parallel_read_safe": True}
