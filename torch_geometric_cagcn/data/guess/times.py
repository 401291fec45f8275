"""How times are written: the format of dates, or the unit of numbers."""

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.data.far_times import is_few, next_year, units_per_second
from torch_geometric_cagcn.data.profile import UNITS_PER_SECOND
from torch_geometric_cagcn.data.read.dates import day_part, formats_in, to_times
from torch_geometric_cagcn.data.read.table import as_texts, is_empty

_SAMPLE_SIZE = 2_000


def guess_time_formats(batches: list[pa.Array]) -> list[str]:
    """Those that read the most cells; none if most cells are no times."""
    step = sum(map(len, batches)) // _SAMPLE_SIZE + 1
    filled = [cells.filter(pa.array(~is_empty(cells))) for cells in batches]
    formats = _best_formats([cells[::step] for cells in filled])
    if len(formats) > 1:  # Only the last cell may show if 01/02 starts with the day.
        return _best_formats([cells.unique() for cells in filled])
    return formats


def guess_time_unit(time: np.ndarray) -> str | None:
    """If the numbers count from 1970."""
    units = units_per_second(
        float(np.nanmedian(time[:: len(time) // _SAMPLE_SIZE + 1]))
    )
    return next((name for name, n in UNITS_PER_SECOND.items() if n == units), None)


def _best_formats(batches: list[pa.Array]) -> list[str]:
    texts = pa.concat_arrays([*map(as_texts, batches)])
    formats = dict.fromkeys(map(day_part, formats_in(texts)))
    times = {format: to_times(texts, format) for format in formats}
    counts = {f: np.count_nonzero(~np.isnan(time)) for f, time in times.items()}
    most = max(counts.values(), default=0)
    # 31/01/24 is no day of 2031, if another reading puts it in the past.
    past = {
        format: count
        for format, count in counts.items()
        if "%y" not in format or is_few((times[format] > next_year()).sum(), count)
    }
    if any(is_few(most - count, most) for count in past.values()):
        counts, most = past, max(past.values())
    return [
        f for f, count in counts.items() if count == most and 2 * most >= len(texts)
    ]
