"""Statistics of the edges that run between the clusters of a graph."""

import operator
from typing import Any

import numpy as np

from cardume.data.graph.shards import Graph, Shard
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import kernel

_SHOWN = 12  # clusters


def cut_statistics(graph: Graph, labels: Ints, resolution: float = 1) -> dict[str, Any]:
    """Return the modularity, the cut and the normalised cut. A node labelled -1 is by itself.

    The cut is the weight of the edges between clusters. The normalised cut sums, over the clusters,
    the weight that leaves each divided by its volume, which is the sum of its nodes' degrees.
    `inside` has the share of its volume that each of the first clusters keeps.
    """
    labels = labels.astype(np.int32, copy=False)
    of_nodes, degrees = graph.by_node(lambda shard: _leaving_and_all(*shard[:4], labels)).T
    leaving, volumes = (np.bincount(labels + 1, column)[1:] for column in (of_nodes, degrees))
    every_volume = np.append(volumes, degrees[labels < 0])
    shares = leaving / np.where(volumes, volumes, 1)
    return {
        "modularity": modularity(of_nodes.sum(), every_volume, resolution),
        "cut": float(of_nodes.sum() / 2),
        "normalized_cut": float(shares.sum()),
        "inside": np.where(volumes, 1 - shares, 0)[: 2 * _SHOWN].tolist(),
    }


def modularity(leaving: float, volumes: Floats, resolution: float) -> float:
    """Return it from the clusters' volumes, and the weight that leaves them. It is 0 without edges."""
    total = volumes.sum()
    if not total:
        return 0.0
    return float(1 - leaving / total - resolution * np.square(volumes / total).sum())


def edges_between(graph: Graph, labels: Ints) -> list[list[int]]:
    """Return a matrix of the edge counts between the largest clusters, and within each of them."""
    shown = min(int(labels.max()) + 1, _SHOWN)
    bins = np.where((labels >= 0) & (labels < shown), labels, shown).astype(np.uint8)

    def count(shard: Shard) -> Any:
        return _count_between(*shard[:3], bins, shown + 1)

    counts = graph.aggregate(count, operator.add)[:-1, :-1]
    return (counts // (1 + np.eye(shown, dtype=np.int64))).tolist()


@kernel
def _leaving_and_all(
    first: int, starts: Ints, targets: Ints, weights: Floats, labels: Ints
) -> Floats:
    """Return, as (shard's nodes, 2), the weight of each one's edges to other clusters, and of all."""
    totals = np.zeros((len(starts) - 1, 2))
    for row in range(len(totals)):
        own = labels[first + row]
        leaving = degree = 0.0
        for arc in range(starts[row], starts[row + 1]):
            leaving += weights[arc] * ((labels[targets[arc]] != own) | (own < 0))
            degree += weights[arc]
        totals[row, 0], totals[row, 1] = leaving, degree
    return totals


@kernel
def _count_between(first: int, starts: Ints, targets: Ints, bins: np.ndarray, size: int) -> Ints:
    """Return the (size, size) counts of a shard's arcs, by the (all nodes,) `bins` of their ends."""
    counts = np.zeros((size, size), np.int64)
    for row in range(len(starts) - 1):
        own = bins[first + row]
        for target in targets[starts[row] : starts[row + 1]]:
            counts[own, bins[target]] += 1
    return counts
