"""HDBSCAN's condensed tree (Campello, Moulavi and Sander 2013), built from the leaves upwards.

Edges of one length form a *level* and are added together, so the tree does not depend on their order.
A *density* is one over a length. A *leaf* is a distinct point, and a *heap* is a leaf with enough
copies to be a cluster by itself. Clusters are numbered as they appear, so children precede parents.
"""

from typing import Any, NamedTuple

import numpy as np

from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import helper, lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import prefetch
from cardume.numeric.unionfind import find

_NONE = -1
_SHORTEST = 1e-150  # of the longest edge; it keeps densities finite where a length underflows
_SHOWN = 63
_AHEAD = 8  # edges


class Condensed(NamedTuple):
    """The condensed tree. Five arrays have an entry for each cluster, and the last two for each leaf."""

    parent: Ints
    size: Ints  # in rows, where it parts from its parent
    densest: Floats  # where it splits, or loses its last rows
    sparsest: Floats  # where it parts from its parent
    mass: Floats  # the sum of the densities at which its rows leave it
    home: Ints  # the last cluster that each leaf is in
    density: Floats  # at which the leaf falls out of that


class _Sets(NamedTuple):
    """A union-find over the leaves. Each array is (leaves,), and a set's values are at its root.

    The leaves of a set that is in no cluster yet form a ring through `following`.
    """

    parent: Ints
    size: Ints
    cluster: Ints
    following: Ints
    seen: Ints  # the last level that touched it
    gained: Ints  # the rows that come together in the set at this level
    children: Ints  # how many clusters come together in it at this level
    next_cluster: Ints  # its cluster once this level is closed


def condense(
    ends: Ints, lengths: Floats, copies: Ints, cores: Floats, min_size: int
) -> tuple[Condensed, float]:
    """Condense the spanning tree, whose edges rise. Also return the length that has density 1."""
    heaps = np.flatnonzero(copies >= min_size).astype(np.int32)
    if len(heaps):  # enough copies of one point are a cluster, from a height of their own
        heights = _heap_heights(heaps, ends, lengths, cores)
        heaps, heights = heaps[np.argsort(heights)], np.sort(heights)
        places = np.searchsorted(lengths, heights)
        ends = np.insert(ends, places, heaps[:, None], axis=0)
        lengths = np.insert(lengths, places, heights)

    leaves = len(copies)
    max_clusters = min(2 * int(copies.sum()) // min_size + 1, 2 * leaves)
    unit = float(lengths.max(initial=0)) or 1.0
    densest, sparsest, mass = np.zeros((3, max_clusters))
    tree = Condensed(
        parent=np.full(max_clusters, _NONE),
        size=np.zeros(max_clusters, np.int64),
        densest=densest,
        sparsest=sparsest,
        mass=mass,
        home=np.full(leaves, _NONE, np.int32),
        density=np.zeros(leaves),
    )
    # Edges come in no spatial order, so all that is known of a leaf shares one cache line.
    sets = _Sets._make(np.empty((leaves, len(_Sets._fields)), np.int32).T)
    over_ranges(leaves, lambda start, stop: _make_sets(sets, copies, start, stop), 2**16)
    densities = 1 / np.maximum(lengths / unit, _SHORTEST)
    count = _add_levels(ends, densities, min_size, sets, np.empty(leaves, np.int32), tree)
    return Condensed._make([*(column[:count] for column in tree[:5]), *tree[5:]]), unit


def _heap_heights(heaps: Ints, ends: Ints, lengths: Floats, cores: Floats) -> Floats:
    """Return the length from which the copies of each of these leaves hold together.

    That is their core distance. If it is zero they would be infinitely dense, and outweigh every
    cluster around them, so they are taken to fill the space half way to the next point.
    """
    shortest = np.full(len(ends) + 1, lengths.max(initial=0))
    for side in ends.T:
        np.minimum.at(shortest, side, lengths)
    heights = cores[heaps] if len(cores) else np.zeros(len(heaps))
    return np.where(heights > 0, heights, shortest[heaps] / 2)


@lean_kernel
def _make_sets(sets: _Sets, copies: Ints, start: int, stop: int) -> None:
    """Make each of the leaves [start, stop) a set of its own, of as many rows as its `copies`."""
    for leaf in range(start, stop):
        sets.parent[leaf] = sets.following[leaf] = leaf
        sets.size[leaf] = copies[leaf]
        sets.cluster[leaf] = sets.seen[leaf] = _NONE
        sets.gained[leaf] = sets.children[leaf] = sets.next_cluster[leaf] = 0


@lean_kernel
def _add_levels(
    ends: Ints, densities: Floats, min_size: int, sets: _Sets, touched: Ints, tree: Condensed
) -> int:
    """Add the edges a level at a time, fill in `tree`, and return its number of clusters.

    `ends` is (m, 2), and its (m,) densities fall. `touched` is (leaves,) scratch space. Between
    levels, every set of at least `min_size` rows that an edge has touched has a cluster.
    """
    start = clusters = 0
    while start < len(ends):
        stop = start + 1
        while stop < len(ends) and densities[stop] == densities[start]:
            stop += 1
        _fetch_ahead(ends, start, stop, sets, tree)
        count = _join_level(ends, start, stop, sets, touched)
        for at in range(count):
            if sets.parent[touched[at]] == touched[at]:
                clusters = _assign_cluster(
                    touched[at], densities[start], min_size, sets, tree, clusters
                )
        for at in range(count):
            _hand_over(touched[at], densities[start], sets, tree)
        for at in range(count):
            _close_level(touched[at], densities[start], sets, tree)
        start = stop
    return clusters


@helper
def _fetch_ahead(ends: Ints, start: int, stop: int, sets: _Sets, tree: Condensed) -> None:
    """Prefetch the ends of the edges 2 * _AHEAD further on, and the parents of those _AHEAD on."""
    for edge in range(start, min(stop, len(ends) - 2 * _AHEAD)):
        for side in range(2):
            later, sooner = ends[edge + 2 * _AHEAD, side], ends[edge + _AHEAD, side]
            prefetch(sets.parent, later * len(sets))
            prefetch(sets.parent, sets.parent[sooner] * len(sets))
            prefetch(tree.home, later)
            prefetch(tree.density, later)


@helper
def _join_level(ends: Ints, start: int, stop: int, sets: _Sets, touched: Ints) -> int:
    """Join the sets that the edges [start, stop) touch, and return how many those were.

    Their old roots are listed in `touched`. Each new root gets the total of their rows and
    clusters.
    """
    count = 0
    for edge in range(start, stop):
        a, b = find(sets.parent, ends[edge, 0]), find(sets.parent, ends[edge, 1])
        for root in (a, b):
            if sets.seen[root] != start:
                sets.seen[root] = start
                sets.gained[root] = 0
                sets.children[root] = 0
                touched[count] = root
                count += 1
        small, large = (a, b) if sets.size[a] < sets.size[b] else (b, a)
        sets.parent[small] = large
    for at in range(count):
        old, new = touched[at], find(sets.parent, touched[at])
        sets.gained[new] += sets.size[old]
        if sets.cluster[old] != _NONE:
            sets.children[new] += 1
            sets.next_cluster[new] = sets.cluster[old]
    return count


@helper
def _assign_cluster(
    root: int, density: float, min_size: int, sets: _Sets, tree: Condensed, clusters: int
) -> int:
    """Decide the `next_cluster` of a joined set, and return the new number of clusters.

    A set that is too small has none. If it holds exactly one cluster, that goes on. Several
    clusters, or enough rows that were in none, make a new one.
    """
    if sets.gained[root] < min_size:
        sets.next_cluster[root] = _NONE
    elif sets.children[root] != 1:
        sets.next_cluster[root] = clusters
        tree.densest[clusters] = density
        clusters += 1
    return clusters


@helper
def _hand_over(old: int, density: float, sets: _Sets, tree: Condensed) -> None:
    """Pass the contents of the set whose root was `old` to the set that it has joined.

    If that has no cluster, their rings are spliced. Otherwise loose leaves get that cluster as
    their home, and a cluster that ends here gets it as its parent.
    """
    new = find(sets.parent, old)
    cluster, own = sets.next_cluster[new], sets.cluster[old]
    if cluster == _NONE:
        sets.following[old], sets.following[new] = sets.following[new], sets.following[old]
    elif own == _NONE:
        leaf = old
        while tree.home[leaf] == _NONE:
            tree.home[leaf] = cluster
            tree.density[leaf] = density
            leaf = sets.following[leaf]
    elif own != cluster:
        tree.parent[own] = cluster
        tree.sparsest[own] = density


@helper
def _close_level(root: int, density: float, sets: _Sets, tree: Condensed) -> None:
    """If `root` is still a root, record its new size and cluster, and add its new rows' mass."""
    if sets.parent[root] == root:
        cluster = sets.cluster[root] = sets.next_cluster[root]
        sets.size[root] = sets.gained[root]
        if cluster != _NONE:
            tree.mass[cluster] += (sets.size[root] - tree.size[cluster]) * density
            tree.size[cluster] = sets.size[root]


def peak_densities(
    tree: Condensed, chosen: Ints, is_cluster_of_copies: Flags, min_size: int
) -> Floats:
    """Return the density at which each cluster's rows have the probability 1, and last infinity.

    `chosen` is each leaf's cluster or -1. `is_cluster_of_copies` flags the leaves whose copies alone
    are a cluster with a core distance of zero. Such a leaf would set a peak that no other point comes
    near. So in its cluster, the peak is at most the density that `min_size` distinct points reach, or
    if there are fewer, that two of them reach.
    """
    peaks = np.append(tree.densest, np.inf)
    members = np.flatnonzero(np.isin(chosen, chosen[is_cluster_of_copies & (chosen >= 0)]))
    members = members[np.lexsort((-tree.density[members], chosen[members]))]
    clusters, starts, counts = np.unique(chosen[members], return_index=True, return_counts=True)
    ranks = np.where(counts >= min_size, min_size, np.minimum(counts, 2))
    peaks[clusters] = np.minimum(peaks[clusters], tree.density[members[starts + ranks - 1]])
    return peaks


def largest_branches(tree: Condensed, unit: float, numbers: Ints) -> list[dict[str, Any]]:
    """Return the largest clusters of the tree for the summary, parents first.

    `numbers` has the final number of each chosen cluster, and -1 for the others.
    """
    shown = np.sort(np.argsort(-tree.size, kind="stable")[:_SHOWN])[::-1].tolist()
    return [
        {
            "parent": shown.index(tree.parent[at]) if tree.parent[at] != _NONE else None,
            "rows": int(tree.size[at]),
            "from": float(unit / tree.sparsest[at]) if tree.sparsest[at] else unit,
            "to": float(unit / tree.densest[at]),
            "cluster": int(numbers[at]) if numbers[at] != _NONE else None,
        }
        for at in shown
    ]
