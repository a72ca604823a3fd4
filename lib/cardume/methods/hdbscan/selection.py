"""Chooses the clusters of the result among those of the condensed tree.

Arrays have an entry for each cluster of the tree, in which children precede their parents and the root
is last. A *density* is one over a length, as there.
"""

from typing import NamedTuple

import numpy as np

from cardume.methods.hdbscan.condensed import Condensed
from cardume.methods.hdbscan.settings import HDBSCANSettings
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import kernel

_NONE = -1


class Selection(NamedTuple):
    """Which cluster each leaf is in, and how sparse a cluster's rows may be."""

    chosen: Ints  # (leaves,) a cluster of the tree, or -1
    sparsest: Floats  # (clusters,) a row must be denser than this to belong


def select(tree: Condensed, unit: float, settings: HDBSCANSettings) -> Selection:
    """Choose clusters as the settings say. `unit` is the length that has the density 1."""
    root = len(tree.parent) - 1
    is_allowed = (tree.parent != _NONE) | settings.allow_single_cluster
    if settings.selection == "leaf":
        wanted = ~np.isin(np.arange(root + 1), tree.parent)
    else:
        wanted = _beats_its_descendants(tree.parent, tree.mass - tree.size * tree.sparsest)
    chosen = _highest(tree.parent, wanted & is_allowed)

    eps = settings.selection_length
    if eps:
        is_chosen = chosen == np.arange(root + 1)
        lifted = _lifted(tree.parent, tree.sparsest, is_chosen, is_allowed, unit / eps)
        chosen = _highest(tree.parent, lifted)

    of_leaves = np.append(chosen, _NONE).astype(np.int32)[tree.home]
    sparsest = tree.sparsest.copy()
    if root >= 0 and chosen[root] == root:  # every row is in the root, so it needs a bound
        least = unit / eps if eps else tree.densest[root]
        of_leaves[tree.density < least] = _NONE
        sparsest[root] = np.nextafter(least, 0)
    return Selection(of_leaves, sparsest)


@kernel
def _beats_its_descendants(parent: Ints, stability: Floats) -> Flags:
    """Flag the clusters that are as stable as the best choice below them: the excess of mass."""
    below = np.zeros(len(parent))
    wins = np.empty(len(parent), np.bool_)
    for cluster in range(len(parent)):
        # The allowance keeps a true tie from hanging on the order in which children were added.
        wins[cluster] = stability[cluster] >= below[cluster] * (1 - 1e-12)
        if parent[cluster] != _NONE:
            below[parent[cluster]] += max(stability[cluster], below[cluster])
    return wins


@kernel
def _highest(parent: Ints, wanted: Flags) -> Ints:
    """Return, for each cluster, the highest wanted one that it is or lies in, or -1."""
    chosen = np.full(len(parent), _NONE)
    for cluster in range(len(parent) - 1, -1, -1):
        if parent[cluster] != _NONE and chosen[parent[cluster]] != _NONE:
            chosen[cluster] = chosen[parent[cluster]]
        elif wanted[cluster]:
            chosen[cluster] = cluster
    return chosen


@kernel
def _lifted(
    parent: Ints, sparsest: Floats, is_chosen: Flags, is_allowed: Flags, density: float
) -> Flags:
    """Replace each chosen cluster that parts above this density with its first ancestor that does not.

    This is the threshold of Malzer and Baum (2020). An ancestor must be allowed.
    """
    lifted = is_chosen.copy()
    for cluster in range(len(parent)):
        above = parent[cluster]
        if lifted[cluster] and sparsest[cluster] > density and above != _NONE and is_allowed[above]:
            lifted[above] = True
    return lifted
