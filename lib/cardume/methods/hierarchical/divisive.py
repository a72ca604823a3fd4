"""Divisive linkage: the splits of bisecting k-means as a tree of merges."""

import numpy as np

from cardume.errors import InputError
from cardume.methods.centres.problem import Problem
from cardume.methods.kmeans.splits import MAX_LEAVES, Limits, Splits, find_splits, pooled
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.numeric.arrays import Ints
from cardume.spelling import spell

# A sample's heights are estimates, so it is split down to this share of the height that was asked.
_SAMPLING_ROOM = 0.7


def bisect(
    problem: Problem, k: int | None, height: float | None
) -> tuple[Splits, Dendrogram, Ints]:
    """Split into k clusters, or down to `height`. Return the splits, their tree and each leaf's rows."""
    is_whole = problem.sampler.is_whole
    min_height = 0.0 if height is None else height * (1 if is_whole else _SAMPLING_ROOM)
    splits, found = find_splits(problem, Limits(k or MAX_LEAVES, min_height))

    _, costs = pooled(splits, found)
    heights = np.sqrt(2 * costs)
    inner = np.flatnonzero(splits.left)[::-1]
    if height is not None and heights[splits.leaves].max() > height:
        raise InputError(
            f"a {spell('height')} of {height:g} would need more than "
            f"{len(splits.leaves):,} clusters; give {spell('k')}"
        )
    leaf = np.cumsum(splits.left == 0) - 1
    for node in inner:
        leaf[node] = leaf[splits.left[node]]
    inner = inner[np.argsort(heights[inner], kind="stable")]
    ends = leaf[np.column_stack([splits.left[inner], splits.left[inner] + 1])]
    return splits, Dendrogram(ends, heights[inner], float(heights[splits.leaves].max())), found.rows
