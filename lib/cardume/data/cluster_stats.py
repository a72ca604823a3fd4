"""The size, centre and extent of clusters, and the order that numbers them.

Statistics of parts of a cluster can be pooled, so each task summarises only its own rows.
"""

from bisect import bisect_left
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cardume.numeric.arrays import Floats, Ints, copy_point, precedes
from cardume.numeric.fixedpoint import add, quanta_for, to_floats
from cardume.numeric.jit import helper, lean_kernel
from cardume.numeric.parallel import cores, over_ranges
from cardume.numeric.simd import prefetch
from cardume.numeric.sorting import lexicographic_order

MAX_WEIGHT = 1e18
_CACHED = 20_000  # clusters; the statistics of more outgrow the CPU cache, and are prefetched
_QUANTA = quanta_for(MAX_WEIGHT, 1e-12, 2**36)


class Members(NamedTuple):
    """The rows to summarise, as arrays that each have one entry per row."""

    points: Floats  # the lexicographically least of these is kept, to break ties in size
    averaged: Floats  # their mean is the centre
    bounded: Floats  # their least and greatest values are the extent
    weights: Floats | None = None


class ClusterStats(NamedTuple):
    """The statistics of some clusters, as arrays that each have one entry per cluster.

    A row of weight 0 counts in `rows`, but shapes only a cluster that has no other kind of row.
    """

    rows: Ints
    mass: Floats  # the weight as a float sum, whose last bits depend on the order of the rows
    limbs: Ints  # the weight in fixed point; no columns if every row has 1
    center: Floats
    low: Floats
    high: Floats
    least: Floats  # the lexicographically smallest member, which no two clusters share

    @property
    def size(self) -> np.ndarray:
        """Return each cluster's total weight, with the same bits for any order of the rows."""
        return to_floats(self.limbs, _QUANTA) if self.limbs.shape[1] else self.rows

    @classmethod
    def stack(cls, tables: list["ClusterStats"]) -> "ClusterStats":
        """Concatenate the clusters of one or more tables."""
        if len(tables) == 1:
            return tables[0]
        return cls(*map(np.concatenate, zip(*tables, strict=True)))

    def blank(self, count: int) -> "ClusterStats":
        """Return `count` clusters that have no rows, with the same columns as these."""
        return ClusterStats._make(
            np.zeros((count, *column.shape[1:]), column.dtype) for column in self
        )

    def or_nan(self, statistics: Floats) -> Floats:
        """Return the (clusters, m) statistics with NaN for the clusters that have no rows."""
        return np.where(self.rows[:, None] > 0, statistics, np.nan)

    def take(self, lines: Ints) -> "ClusterStats":
        """Return the clusters at these positions."""
        return ClusterStats._make(column.take(lines, axis=0) for column in self)

    def pooled(self, group: Ints, groups: int) -> "ClusterStats":
        """Return the `groups` clusters that result when each of these joins its `group`."""
        pooled = self.blank(groups)
        _pool(self, group.astype(np.int64), pooled)
        return pooled

    def merge(self, other: "ClusterStats") -> "ClusterStats":
        """Pool two tables that describe different rows of the same clusters."""
        clusters = len(self.rows)
        return ClusterStats.stack([self, other]).pooled(np.tile(np.arange(clusters), 2), clusters)

    def order(self) -> Ints:
        """Return the clusters that have rows, by falling size and then by their least member."""
        order = lexicographic_order(self.least)
        order = order[self.rows[order] > 0]
        return order[np.argsort(-self.size[order], kind="stable")]


def describe(members: Members, labels: Ints, clusters: int) -> ClusterStats:
    """Summarise the members by label, leaving out negative labels."""
    points, averaged, bounded, weights = members
    limbs = 0 if weights is None else len(_QUANTA)
    weights = np.empty(0) if weights is None else weights
    tables = (averaged, bounded, bounded, points)
    empty = ClusterStats(
        np.empty(0, np.int64), np.empty(0), np.empty((0, limbs), np.int64), *(t[:0] for t in tables)
    )

    def of_range(start: int, stop: int) -> ClusterStats:
        table = empty.blank(clusters)
        _describe(members, labels, start, stop, 0, clusters, _QUANTA, table)
        return table

    members = members._replace(weights=weights)
    if 16 * clusters * cores() < len(labels):  # each thread can afford a table of its own
        grain = max(len(labels) // cores(), 65_536)
        return reduce(ClusterStats.merge, over_ranges(len(labels), of_range, grain))
    # Otherwise the threads share one table, and each scans all rows for its own clusters.
    table = empty.blank(clusters)
    grain = max(clusters // cores(), 4096)
    over_ranges(
        clusters,
        lambda a, b: _describe(members, labels, 0, len(labels), a, b, _QUANTA, table),
        grain,
    )
    return table


@lean_kernel
def _describe(
    members: Any,
    labels: Ints,
    start: int,
    stop: int,
    first_label: int,
    stop_label: int,
    quanta: Floats,
    table: ClusterStats,
) -> None:
    """Add to `table` those of the rows [start, stop) with a label in [first_label, stop_label).

    `labels` is (n,), and so are the members' weights unless they are empty. No other cluster is
    written, so threads with disjoint ranges of labels can share a table.
    """
    points, averaged, bounded, weights = members
    for row in range(np.uintp(start), np.uintp(stop)):
        upcoming = labels[min(int(np.intp(row)) + 32, stop - 1)]
        if len(table.rows) > _CACHED and first_label <= upcoming < stop_label:
            _prefetch_cluster(table, upcoming)
        if first_label <= labels[row] < stop_label:
            at = np.uintp(labels[row])
            weight = weights[row] if len(weights) else 1.0
            _add_to_cluster(
                table, at, 1, weight, averaged[row], bounded[row], bounded[row], points[row]
            )
            if len(weights):
                add(table.limbs[at], quanta, weight)


@helper
def _prefetch_cluster(table: ClusterStats, at: int) -> None:
    """Start loading the statistics of cluster `at` into the CPU cache."""
    prefetch(table.rows, at)
    prefetch(table.mass, at)
    for column in (table.center, table.low, table.high, table.least):
        prefetch(column, at * column.shape[1])


@lean_kernel
def _pool(parts: ClusterStats, group: Ints, table: ClusterStats) -> None:
    """Add each cluster of `parts` to the cluster of `table` that the (parts,) `group` gives."""
    for part in range(len(group)):
        if parts.rows[part]:
            at = np.uintp(group[part])
            low, high = parts.low[part], parts.high[part]
            _add_to_cluster(
                table,
                at,
                parts.rows[part],
                parts.mass[part],
                parts.center[part],
                low,
                high,
                parts.least[part],
            )
            for limb in range(parts.limbs.shape[1]):
                table.limbs[at, limb] += parts.limbs[part, limb]


@helper
def _add_to_cluster(
    table: ClusterStats,
    at: np.uintp,
    rows: int,
    mass: float,
    center: Floats,
    low: Floats,
    high: Floats,
    least: Floats,
) -> None:
    """Merge the summary of some rows into cluster `at` of the table, except for its `limbs`.

    `center`, `low`, `high` and `least` are vectors as wide as the table's columns of those names.
    """
    is_first = table.rows[at] == 0 or (table.mass[at] == 0 and mass > 0)
    table.rows[at] += rows
    if mass == 0 and table.mass[at] > 0:
        return
    table.mass[at] += mass
    share = mass / table.mass[at] if mass else 0.0  # a running mean cannot overflow, as a sum could
    for axis in range(len(center)):
        table.center[at, axis] += (center[axis] - table.center[at, axis]) * share
    for axis in range(len(low)):
        table.low[at, axis] = low[axis] if is_first else min(table.low[at, axis], low[axis])
        table.high[at, axis] = high[axis] if is_first else max(table.high[at, axis], high[axis])
    if is_first or precedes(least, table.least[at]):
        copy_point(least, table.least[at])


Rank = tuple[Any, ...]  # sorts as the clusters' final numbers do


class ClustersById(NamedTuple):
    """The statistics of some clusters, each with its id."""

    ids: Ints
    clusters: ClusterStats

    @classmethod
    def stack(cls, tables: list["ClustersById"]) -> "ClustersById":
        """Concatenate the tables, without pooling equal ids."""
        return cls(
            np.concatenate([table.ids for table in tables]),
            ClusterStats.stack([table.clusters for table in tables]),
        )

    def take(self, lines: Ints) -> "ClustersById":
        """Return the clusters at these positions."""
        return ClustersById(self.ids[lines], self.clusters.take(lines))

    def merge(self, other: "ClustersById") -> "ClustersById":
        """Pool the clusters of both tables by id. The result has rising ids."""
        both = ClustersById.stack([self, other])
        ids, group = np.unique(both.ids, return_inverse=True)
        return ClustersById(ids, both.clusters.pooled(group, len(ids)))

    def absorb(self, other: "ClustersById", count: int) -> "ClustersById":
        """Return what `merge` does for ids below `count`. A table that has many of those is reused."""
        if 4 * len(self.ids) < count:
            return self.merge(other)
        table = self.clusters
        if len(self.ids) < count or not all(column.flags.writeable for column in table):
            table = table.pooled(self.ids, count)
        _pool(other.clusters, other.ids.astype(np.int64), table)
        return ClustersById(np.arange(count), table)

    def of_all(self, count: int) -> ClusterStats:
        """Return the statistics of every cluster below `count`. The ids must rise."""
        return self.clusters if len(self.ids) == count else self.clusters.pooled(self.ids, count)

    def ordered(self) -> "ClustersById":
        """Return the clusters that have rows, in the order of their final numbers."""
        return self.take(self.clusters.order())

    def rank_at(self, line: int) -> Rank:
        """Return the sort key of one cluster: minus its size, then its least member."""
        cluster = self.clusters.take(np.array([line]))
        return -cluster.size[0].item(), *cluster.least[0].tolist()

    def between(self, first: Rank | None, stop: Rank | None) -> "ClustersById":
        """Return the clusters of an ordered table that rank in [first, stop). None is an open end."""
        lines = range(len(self.ids))
        start = 0 if first is None else bisect_left(lines, first, key=self.rank_at)
        end = len(lines) if stop is None else bisect_left(lines, stop, key=self.rank_at)
        return self.take(np.arange(start, end))
