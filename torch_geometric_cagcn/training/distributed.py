from collections.abc import Iterator
from contextlib import contextmanager

from torch_geometric_cagcn.training.job import Job


def job_type() -> type[Job]:
    return Job


@contextmanager
def joined(device: str) -> Iterator[tuple[str, bool]]:
    yield device, True
