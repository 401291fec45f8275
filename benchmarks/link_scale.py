"""A fit and the top 20 for 10,000 nodes, on a synthetic graph.

python -m benchmarks.link_scale EDGES

Nodes have 20 edges on average, with skewed degrees. Most edges stay within communities
of 200 nodes, whose numbers are shuffled.
"""

import argparse
import time

import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from benchmarks.harness import header, memory, row
from torch_geometric_cagcn import LinkPredictor


def synthetic(num_edges: int) -> Data:
    torch.manual_seed(0)
    num_nodes = num_edges // 10
    first, far = (num_nodes * torch.rand(2, num_edges).square()).long()
    near = first // 200 * 200 + torch.randint(200, (num_edges,))
    second = near.where(torch.rand(num_edges) < 0.7, far).clamp(max=num_nodes - 1)
    edges = torch.randperm(num_nodes)[torch.stack([first, second])]
    return Data(edge_index=torch.cat([edges, edges.flip(0)], 1), num_nodes=num_nodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("edges", type=int)
    data = synthetic(parser.parse_args().edges)
    LinkPredictor().fit(KarateClub()[0])  # Loads the kernels.
    start = time.process_time()
    predictor = LinkPredictor().fit(data)
    fitted = time.process_time()
    predictor.top_k(torch.arange(10_000), k=20)
    seconds = fitted - start, time.process_time() - fitted
    header("Edges", "Fit", "Top 20", "Peak of the process")
    peak = f"{memory('VmHWM') / 1e9:.1f} GB"
    row(f"{data.num_edges // 2:,}", *(f"{each:.0f} s" for each in seconds), peak)
