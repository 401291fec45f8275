"""An audit's tables and dataclasses as the text of ``audit.json``."""

import json
import math
from dataclasses import is_dataclass
from typing import Any

import pandas as pd


def json_text(facts: dict[str, Any]) -> str:
    return json.dumps(_as_json(facts), indent=2, allow_nan=False) + "\n"


def _as_json(value: Any) -> Any:
    """With tables as lists of rows, and null for NaN and infinity."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
