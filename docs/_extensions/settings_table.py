"""The directives `settings-table` and `profile-table`, which list declared fields.

The names, values and texts come from the declarations, as the flags do.
"""

import inspect
from dataclasses import Field, fields

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from torch_geometric_cagcn.data import ReadingProfile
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


class ProfileTable(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        lines = [as_row(["Field", "Meaning"]), as_row(["---"] * 2)]
        for each in fields(ReadingProfile):
            if meaning := each.metadata["help"].replace("*", r"\*"):
                lines.append(
                    as_row([f"`{each.name}`", meaning + choices(each, "kind")])
                )
        return self.parse_text_to_nodes("\n".join(lines))


def choices(declared: Field, key: str) -> str:
    if not isinstance(within := declared.metadata[key], tuple):
        return ""
    return " One of " + ", ".join(f"`{choice}`" for choice in within) + "."


def table_row(setting: Field) -> str:
    cells = [f"`{setting.name}`", setting.metadata["help"] + choices(setting, "within")]
    for preset in map(PRESETS.get, SHOWN):
        is_chosen = setting.name in preset.tune
        cells.append("chosen" if is_chosen else f"`{getattr(preset, setting.name)}`")
    return as_row(cells)


def as_row(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("settings-table", SettingsTable)
    app.add_directive("profile-table", ProfileTable)
    return {"parallel_read_safe": True}
