"""Picks the spanning tree from candidate edges."""

import numpy as np

from cardume.numeric.arrays import Flags, Hashes, Ints, take_rows
from cardume.numeric.jit import kernel
from cardume.numeric.sorting import tied_positions
from cardume.numeric.unionfind import find
from cardume.spatial.spanning import Edges


def kruskal(candidates: list[Edges], keys: Hashes, leaves: int, is_tree: bool = True) -> Edges:
    """Return the minimum spanning tree among the candidate edges, by rising score.

    With `keys`, which has a hash for each leaf, edges of equal score rank as they do in
    `spanning_tree`. Without `is_tree`, the candidates need not be connected, and this is a forest.
    """
    ends, scores = (
        candidates[0]
        if len(candidates) == 1
        else map(np.concatenate, zip(*candidates, strict=True))
    )
    order = np.argsort(scores)
    scores = take_rows(scores, order)
    if len(keys):
        tied = tied_positions(scores)
        order[tied] = order[tied][np.lexsort((keys[ends[order[tied]]].sum(axis=1), scores[tied]))]
    ends = take_rows(ends, order)
    if is_tree and len(ends) < leaves:
        return Edges(ends, scores)
    needed = np.flatnonzero(needed_edges(ends, leaves))
    return Edges(take_rows(ends, needed), take_rows(scores, needed))


@kernel
def needed_edges(ends: Ints, leaves: int) -> Flags:
    """Flag those of the (m, 2) edges that, taken in order, join two separate trees."""
    parent = np.arange(leaves).astype(np.int32)
    needed = np.empty(len(ends), np.bool_)
    for edge in range(len(ends)):
        a, b = find(parent, ends[edge, 0]), find(parent, ends[edge, 1])
        needed[edge] = a != b
        parent[max(a, b)] = min(a, b)
    return needed
