"""The gate, written out over dense matrices. Nothing here imports the package."""

import numpy as np
import torch

from tests import oracle


def inputs(a, u, j):
    """Of the edge between the user `u` and the item `j` of the adjacency matrix."""
    degree = a.sum(1)
    around = [degree[a[node] > 0] for node in (u, j)]
    found = [degree[u], degree[j]]
    found += [np.exp(np.log(each).mean()) for each in around]
    found += [1 / (1 / each).mean() for each in around]
    return np.log([*found, *(0.001 + oracle.pair_features(a, u, j))])


def factors(weights, x):
    """Into the item, and into the user."""
    x = ((torch.tensor(x) - weights["mean"]) / weights["spread"]).clamp(-6, 6)
    hidden = weights["hidden_weight"] @ x + weights["hidden_bias"]
    free = weights["output_weight"] @ (hidden * hidden.sigmoid())
    free = free + weights["skip_weight"] @ x
    return (
        weights["offset"] + weights["bound"] * (free / weights["bound"]).tanh()
    ).exp()


def factor_matrix(a, weights, num_users=None):
    """`[target, source]`. Without `num_users`, the graph is homogeneous."""
    matrix = torch.zeros(a.shape, dtype=torch.float64)
    for u, j in zip(*np.nonzero(a[:num_users]), strict=True):
        x = inputs(a, u, j)[: len(weights["mean"])]
        into_item, into_user = factors(weights, x)
        matrix[j, u] = into_item
        if num_users is not None:
            matrix[u, j] = into_user
    return matrix


def degree_weights(a):
    degree = np.maximum(a.sum(1), 1)
    return torch.tensor(a / np.sqrt(np.outer(degree, degree)))


def loss(logits_of, degree, is_seen, is_held_out):
    """`logits_of` takes a user and their unseen items."""
    losses = []
    for user in np.flatnonzero(is_held_out.any(1) & is_seen.any(1)):
        unseen = np.flatnonzero(~is_seen[user])
        probability = logits_of(user, unseen).softmax(0)[is_held_out[user, unseen]]
        target_weight = torch.tensor(np.sqrt(degree[is_held_out[user]] + 1))
        losses.append(
            -(probability + 0.001).log() @ target_weight / target_weight.sum()
        )
    return torch.stack(losses).mean()


def as_leaves(network):
    state = network.state_dict()
    return {n: t.cpu().double().requires_grad_() for n, t in state.items()}
