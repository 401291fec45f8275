"""What a column without a name holds, judged from a sample of its cells."""

import re
from enum import Enum, auto
from statistics import median

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?")
CLOCK = r"^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?$"
PLACEHOLDER = r"^(NULL|null|None|NaN|nan|NA|#?N/A|n/a|\\N|undefined|#[A-Z/0]+[!?])$"
EPOCHS = (6e8, 2.5e9), (6e11, 2.5e12)  # 1989 to 2049, in seconds and milliseconds.


class Kind(Enum):
    DATE = auto()
    EPOCH = auto()
    FRACTION = auto()
    SMALL = auto()  # Whole numbers that can be ratings or counts.
    LABEL = auto()  # A few words that repeat, such as the type of an event.
    ID = auto()


def kind_of(column: list[str]) -> Kind:
    cells = [cell for cell in column[:: len(column) // 500 + 1] if cell]
    if not cells:
        return Kind.LABEL
    if sum(bool(DATE.fullmatch(cell)) for cell in cells) > 0.9 * len(cells):
        return Kind.DATE
    numbers = [float(c.replace(",", ".")) for c in cells if NUMBER.fullmatch(c)]
    if len(numbers) <= 0.9 * len(cells):
        return Kind.LABEL if len(set(cells)) <= min(10, len(cells) / 2) else Kind.ID
    if any(low < min(numbers) and max(numbers) < high for low, high in EPOCHS):
        return Kind.EPOCH
    if not all(number.is_integer() for number in numbers):
        return Kind.FRACTION
    is_small = median(numbers) <= 10 or max(numbers) <= 100
    return Kind.SMALL if is_small else Kind.ID
