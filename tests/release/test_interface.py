"""A program that follows the last release's manual keeps working.

`fixtures/interface.json` holds the names and commands of that release's
reference. It is written again only for a new release.
"""

import json

import pytest

from tests.release.interface import (
    documented_names,
    find,
    flags,
    parameters,
)
from tests.release.jobs import FIXTURES
from torch_geometric_cagcn.training import PRESETS

RELEASED = json.loads((FIXTURES / "interface.json").read_text())
# Defaults that were changed on purpose since, each with a step in the changelog.
NEW_DEFAULTS = set()  # Such as ("compare", "--split") or (":AddCIRWeights", "beta").


@pytest.mark.parametrize("path", documented_names())
def test_a_name_in_the_reference_exists(path):
    assert find(path) is not None


def test_the_reference_lists_all_that_was_released():
    released = {path.split(":")[1].split(".")[0] for path in RELEASED["names"]}
    assert released <= {path.split(":")[1] for path in documented_names()}


@pytest.mark.parametrize("path", RELEASED["names"])
def test_a_public_name_takes_the_released_arguments(path):
    found, released = find(path), RELEASED["names"][path]
    if released is None:  # Not callable.
        assert found is not None
        return
    current = parameters(found)
    by_name = {name: (kind, default) for name, kind, default in current}
    for position, (name, kind, default) in enumerate(released):
        if kind.startswith("VAR_"):
            assert kind in [kind for _, kind, _ in current]
            continue
        if kind == "POSITIONAL_OR_KEYWORD":
            assert current[position][:2] == [name, kind]
        if default is not None and (path, name) not in NEW_DEFAULTS:
            assert by_name[name][1] == default
        by_name.pop(name)
    for name, (kind, default) in by_name.items():
        assert default is not None or kind.startswith("VAR_"), name


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_takes_the_released_flags(command):
    current = flags(command)
    for flag, then in RELEASED["commands"][command].items():
        now = current.pop(flag)
        assert now["is_flag"] == then["is_flag"], flag
        assert now["required"] <= then["required"], flag
        assert now["many"] >= then["many"], flag
        assert not now["choices"] or set(now["choices"]) >= set(then["choices"]), flag
        if then["default"] is not None and (command, flag) not in NEW_DEFAULTS:
            assert now["default"] == then["default"], flag
    assert not [flag for flag, now in current.items() if now["required"]]


def test_the_released_presets_keep_their_names():
    assert set(RELEASED["presets"]) <= set(PRESETS)
