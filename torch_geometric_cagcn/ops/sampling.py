"""Negative sampling on a bipartite graph."""

from functools import cached_property

import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu import sampling as kernels
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.dispatch import Operation

_SAMPLES_PER_CHUNK = 2**14


class NegativeSampler:
    r"""Draws for each given user an item, uniformly among those that the user lacks.

    Call it as :obj:`sampler(users, generator=None)`. A user who has every item gets -1.

    One random number picks the item by its rank among the missing ones, so there is no
    rejection, and a user with almost every item costs no more than any other.

    Args:
        edge_index (torch.Tensor): The user-item pairs to avoid.
        size ((int, int)): The numbers of users and of items.
    """

    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        self._seen = Csr.from_edges(edge_index, size)[0]
        self._num_missing = size[1] - self._seen.degree

    def __call__(
        self, users: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """One item for each of :obj:`users`, or -1 for a user who has them all."""
        seen = self._seen
        check_index("users", users, seen.num_rows)
        users = users.long()
        num_missing = self._num_missing[users]
        device = users.device if generator is None else generator.device
        draws = torch.randint(2**62, users.shape, generator=generator, device=device)
        nth = draws.to(users.device).remainder_(num_missing.clamp(min=1))
        items = _nth_missing(users, nth, self)
        return items.masked_fill_(num_missing == 0, -1)

    @cached_property
    def _gaps(self) -> Tensor:
        """For each pair, the number of missing items below it, as sorted keys."""
        seen = self._seen
        row = seen.row
        place = torch.arange(len(row), device=row.device) - seen.ptr[row]
        return row * (seen.num_cols + 1) + seen.col - place


@Operation
def _nth_missing(users: Tensor, nth: Tensor, sampler: NegativeSampler) -> Tensor:
    seen = sampler._seen
    keys = users * (seen.num_cols + 1) + nth
    return nth + torch.searchsorted(sampler._gaps, keys, right=True) - seen.ptr[users]


@_nth_missing.compiled
def _nth_missing_cpu(users: Tensor, nth: Tensor, sampler: NegativeSampler) -> Tensor:
    seen, items = sampler._seen, torch.empty_like(nth)
    flat = users.reshape(-1), nth.view(-1), items.view(-1)
    spans = chunks(users.numel(), _SAMPLES_PER_CHUNK)
    launch(kernels.nth_missing, spans, seen.ptr, seen.col, *flat)
    return items
