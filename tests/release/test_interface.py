"""A program written against release 0.1 keeps working.

The fixtures record that release, and must never be written again.
"""

import json
from dataclasses import asdict

import pytest

from tests.release.interface import find, flags, parameters
from tests.release.jobs import FIXTURES
from torch_geometric_cagcn.training import PRESETS

RELEASED = json.loads((FIXTURES / "interface.json").read_text())
# Defaults that a later release changed on purpose; the old values are still accepted.
NEW_DEFAULTS = {
    (":Recommender.fit", "split"),
    (":Recommender.recommend", "exclude_seen"),
    ("train", "--split"),
    ("train", "--test-size"),
    ("recommend", "--include-seen"),
}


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


@pytest.mark.parametrize("preset", RELEASED["presets"])
def test_a_preset_keeps_its_settings(preset):
    current = json.loads(json.dumps(asdict(PRESETS[preset])))
    then = RELEASED["presets"]["mf"] | RELEASED["presets"][preset]
    assert set(current.pop("tune")) >= set(then.pop("tune"))
    assert {name: current[name] for name in then} == then
