"""The directive `settings-table`, which lists the settings that some classes declare.

The names, values and texts come from the declarations, as the flags do.
"""

import inspect
from dataclasses import Field, fields

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from torch_geometric_cagcn.training import PRESETS, Settings

CLASSES = {each.__name__: each for each in Settings.__mro__}
SHOWN = "default", "fast", "cagcn-star"


class SettingsTable(SphinxDirective):
    required_arguments = 1
    final_argument_whitespace = True

    def run(self) -> list[nodes.Node]:
        declared = {each.name: each for each in fields(Settings) if each.metadata}
        header = ["Setting", "Meaning", *(f"`{name}`" for name in SHOWN)]
        lines = [as_row(header), as_row(["---"] * len(header))]
        for class_name in self.arguments[0].split():
            for name in inspect.get_annotations(CLASSES[class_name]):
                if name in declared:
                    lines.append(table_row(declared[name]))
        return self.parse_text_to_nodes("\n".join(lines))


def table_row(setting: Field) -> str:
    meaning, within = setting.metadata["help"], setting.metadata["within"]
    if isinstance(within, tuple):
        meaning += " One of " + ", ".join(f"`{choice}`" for choice in within) + "."
    cells = [f"`{setting.name}`", meaning]
    for preset in map(PRESETS.get, SHOWN):
        is_chosen = setting.name in preset.tune
        cells.append("chosen" if is_chosen else f"`{getattr(preset, setting.name)}`")
    return as_row(cells)


def as_row(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("settings-table", SettingsTable)
    return {"parallel_read_safe": True}
