"""What a column holds, judged from a sample of its cells."""

import re
from enum import Enum, auto
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.times import EPOCH_SECONDS

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
DAY = rf"\d{{1,4}}([-/.] ?)\d\d?\1\d{{1,4}}|\d\d?[- /]{MONTH}[- /]\d+|{MONTH} \d\d?"
DATE = re.compile(rf"(?:[A-Za-z]{{3,9}},? )?(?:{DAY})(?:,?[ T_].*)?|\d{{8}}T\d{{4}}.*")
CLOCK = r"^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?$"
PLACEHOLDER = r"^(NULL|null|None|NaN|nan|NA|#?N/A|n/a|\\N|undefined|#[A-Z/0]+[!?])$"
MISSING = "", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "None", "NaT", "\\N", "-"


class Kind(Enum):
    DATE = auto()
    EPOCH = auto()
    FRACTION = auto()
    SMALL = auto()  # Whole numbers that can be ratings or counts.
    LABEL = auto()  # A few words that repeat, such as the type of an event.
    ID = auto()


def kind_of(column: list[str]) -> Kind:
    cells = [cell for cell in column if cell not in MISSING]
    cells = cells[:: len(cells) // 500 + 1]
    if not cells:
        return Kind.LABEL
    if sum(bool(DATE.fullmatch(cell)) for cell in cells) > 0.7 * len(cells):
        return Kind.DATE
    numbers = [float(c.replace(",", ".")) for c in cells if NUMBER.fullmatch(c)]
    if len(numbers) <= 0.9 * len(cells):
        return Kind.LABEL if len(set(cells)) <= min(10, len(cells) / 2) else Kind.ID
    for unit in 1, 1_000:
        times = [n for n in numbers if EPOCH_SECONDS[0] < n / unit < EPOCH_SECONDS[1]]
        if len(times) > 0.9 * len(numbers):
            return Kind.EPOCH
    if not all(number.is_integer() for number in numbers):
        return Kind.FRACTION
    is_small = median(numbers) <= 10 or max(numbers) <= 100
    return Kind.SMALL if is_small else Kind.ID


def guess_decimal(texts: pa.Array) -> str | None:
    """The mark that the cells prove to be the decimal one. ``1,234`` proves nothing."""
    counts = {}
    for mark, other in (".,", ",."):
        is_decimal = rf"\d[{mark}](\d\d?|\d{{4,}})\D*$|(^\D*0?|\d{{4}})[{mark}]\d"
        is_decimal += rf"|[{other}]\d{{3}}[{mark}]\d|[{other}]\d{{2,3}}[{other}]\d{{3}}"
        counts[mark] = pc.match_substring_regex(texts, is_decimal).true_count
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
