"""Disjoint sets that several threads may join at once.

The sets are held in an (n,) array `parent`. Since `parent[i] <= i` always holds, a set's root is
its smallest member, in whatever order the set grew.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from cardume.numeric.arrays import Flags, Ints
from cardume.numeric.jit import helper, kernel, lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import prefetch

_AHEAD = 16  # pairs, which is about as many as are joined while memory answers


@intrinsic
def compare_and_swap(_typing: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Atomically store `new` at `array[index]` if `expected` is there. Return whether it was."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        outcome = builder.cmpxchg(builder.gep(data, [arguments[1]]), *arguments[2:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate


@helper
def find(parent: Ints, item: int) -> int:
    """Return the root of the item's set, and halve the path to it in the (n,) `parent`.

    Halving is safe in a race, because it only ever stores an ancestor.
    """
    while True:
        above = parent[item]
        top = parent[above]
        if top == above:
            return above
        parent[item] = top
        item = top


@helper
def union(parent: Ints, a: int, b: int) -> None:
    """Join the sets of `a` and `b` in the (n,) `parent`, atomically, under the smaller root."""
    while True:
        a, b = find(parent, a), find(parent, b)
        if a == b or compare_and_swap(parent, max(a, b), max(a, b), min(a, b)):
            return


@kernel
def number_sets(parent: Ints, counted: Flags) -> int:
    """Overwrite the (n,) `parent` with each item's set number, and return the number of sets.

    Sets are numbered in the order of their roots. An item that is not flagged in the (n,) `counted`
    gets -1, and must not be the parent of one that is.
    """
    sets = 0
    for item in range(len(parent)):
        if not counted[item]:
            parent[item] = -1
        elif parent[item] == item:
            parent[item] = sets
            sets += 1
        else:
            parent[item] = parent[parent[item]]
    return sets


def connected_components(nodes: int, edges: Ints) -> tuple[Ints, int]:
    """Return each node's component under the (m, 2) `edges`, and the number of components."""
    parent = np.arange(nodes)
    join_pairs(parent, *np.ascontiguousarray(edges.T))
    return parent, number_sets(parent, np.ones(nodes, np.bool_))


def first_members(component: Ints) -> Ints:
    """Return each component's first node, given the numbering from `connected_components`."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(component), prepend=-1))


def join_pairs(parent: Ints, sources: Ints, targets: Ints) -> None:
    """Join the two items of each of the (m,) pairs in the (n,) `parent`. A pair with -1 joins none."""
    over_ranges(len(sources), lambda a, b: _join_pairs(parent, sources[a:b], targets[a:b]), 2**17)


@lean_kernel
def _join_pairs(parent: Ints, sources: Ints, targets: Ints) -> None:
    """Do the work of `join_pairs`, and fetch the entries of later pairs meanwhile."""
    last = len(sources) - 1
    for pair in range(len(sources)):
        far, near = min(pair + 2 * _AHEAD, last), min(pair + _AHEAD, last)
        prefetch(parent, sources[far])
        prefetch(parent, targets[far])
        prefetch(parent, parent[sources[near]])
        prefetch(parent, parent[targets[near]])
        if sources[pair] >= 0 and targets[pair] >= 0:
            union(parent, sources[pair], targets[pair])


@lean_kernel
def point_to_roots(parent: Ints) -> None:
    """Overwrite each entry of the (n,) `parent` with the item's root."""
    for item in range(len(parent)):
        parent[item] = parent[parent[item]]
