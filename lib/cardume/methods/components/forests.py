"""Contracts edges into forests that connect the same nodes, and merges those into one.

Nodes are numbers below a known `span`. A task that merges holds five bytes for each.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.engine.dataset import Dataset
from cardume.numeric.arrays import Flags, Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.unionfind import join_pairs, point_to_roots

MERGE_BYTES = 256 * 2**20  # of links that one task receives, unless a few whole forests are more
_FAN_IN = 3  # the least number of whole forests that a task merges
_BYTES_PER_LINK = 8
_NODES_PER_RECORD = 2**22


class Links(NamedTuple):
    """Pairs of nodes that are connected. A pair with -1 says only that the other node exists."""

    sources: Ints | range
    targets: Ints
    lines: int = 0  # of the input that they stand for, by which a lost record would show


class Forest:
    """Disjoint sets of the nodes that some links have named."""

    def __init__(self, span: int) -> None:
        self.parent = np.arange(span, dtype=np.int32)
        self.is_named = np.zeros(span + 1, np.bool_)  # the last is for -1
        self.lines = 0

    @classmethod
    def of(cls, span: int, pieces: list[Links]) -> "Forest":
        """Return the forest of all the links, in which each node's parent is its root."""
        forest = cls(span)
        while pieces:
            forest._add(pieces.pop())  # so that its memory is freed
        point_to_roots(forest.parent)
        forest.is_named = forest.is_named[:-1]
        return forest

    def _add(self, links: Links) -> None:
        sources, targets, lines = links
        if isinstance(sources, range):  # in which a node exists only if it has a root
            sources = np.where(
                targets < 0, -1, np.arange(sources.start, sources.stop, dtype=np.int32)
            )
        join_pairs(self.parent, sources, targets)
        over_ranges(
            len(targets), lambda a, b: _name(self.is_named, sources[a:b], targets[a:b]), 2**17
        )
        self.lines += lines

    def links(self) -> Links:
        """Return a link from each node to its root, and from each root that is alone to itself."""
        is_child = self.parent != np.arange(len(self.parent), dtype=np.int32)
        is_listed = self.is_named.copy()
        is_listed[self.parent[is_child]] = False
        nodes = np.flatnonzero(is_listed).astype(np.int32)
        return Links(nodes, self.parent[nodes], self.lines)

    def in_slices(self) -> Iterator[Links]:
        """Yield the root of every node in turn, which takes half the bytes of `links` if most exist."""
        for first in range(0, len(self.parent), _NODES_PER_RECORD):
            own = slice(first, first + _NODES_PER_RECORD)
            roots = np.where(self.is_named[own], self.parent[own], -1)
            yield Links(range(first, first + len(roots)), roots, 0 if first else self.lines)


def contract(span: int, pieces: list[Links]) -> Links:
    """Return at most one link for each node that the pieces name, with the same components."""
    if span <= 16 * sum(len(piece.targets) for piece in pieces):
        return Forest.of(span, pieces).links()
    ends = np.concatenate([[-1], *(p.sources for p in pieces), *(p.targets for p in pieces)])
    nodes, places = np.unique(ends.astype(np.int32), return_inverse=True)
    sources, targets = (places[1:] - 1).astype(np.int32).reshape(2, -1)
    lines = sum(piece.lines for piece in pieces)
    found = Forest.of(len(nodes) - 1, [Links(sources, targets, lines)]).links()
    return Links(nodes[1:][found.sources], nodes[1:][found.targets], lines)


def merge(keyed: Dataset[tuple[int, Links]], span: int, count: int) -> Dataset[Forest]:
    """Return the one forest of at most `count` links, which come with any keys that spread them.

    Each round divides the number of tasks by three or more, whatever the shape of the graph.
    """
    whole = 4 * span  # bytes
    room = max(MERGE_BYTES, _FAN_IN * whole)
    tasks = math.ceil(count * _BYTES_PER_LINK / room)
    while True:
        groups = keyed.emit(partial(_to_task, tasks)).group_by_key(tasks)
        forests = groups.map(lambda group: (group[0], Forest.of(span, group[1])))
        if tasks == 1:
            return forests.map(lambda pair: pair[1])
        keyed = forests.flat_map(lambda pair: ((pair[0], links) for links in pair[1].in_slices()))
        tasks = math.ceil(tasks / (room // whole))


def _to_task(tasks: int, keyed: tuple[int, Links]) -> list[tuple[int, Links]]:
    return [(keyed[0] % tasks, keyed[1])]


@lean_kernel
def _name(is_named: Flags, sources: Ints, targets: Ints) -> None:
    """Flag both ends of the (m,) pairs in the (span + 1,) `is_named`."""
    for pair in range(len(sources)):
        is_named[sources[pair]] = True
        is_named[targets[pair]] = True
