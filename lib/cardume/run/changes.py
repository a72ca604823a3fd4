"""Matches a run's clusters with those of the previous run, and says what became of each.

Today's rows are labelled by the earlier model too. The *overlap* of an earlier cluster and a current
one is the number of rows that are in both. Pairs are matched greedily, from the largest overlap down.
Arrays are indexed by the clusters' positions, and -1 stands for noise or for no cluster.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.data.blocks import Rows
from cardume.errors import InputError, confirm_count
from cardume.methods.clustering import Clustering
from cardume.numeric.arrays import Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.memory import require_driver_memory
from cardume.run.numbers import Numbers
from cardume.run.previous import Previous
from cardume.spelling import spell

EVENTS = ("kept", "new", "split", "merged", "gone")
_KEPT, _NEW, _SPLIT, _MERGED, _GONE = range(len(EVENTS))
_MAX_NUMBER = 2**31 - 1
_DRIVER_BYTES_PER_CLUSTER = 100


class _Overlaps(NamedTuple):
    """The pairs of clusters that share rows, each packed into one integer, and their counts."""

    pairs: Ints
    rows: Ints

    @classmethod
    def of(cls, labels: tuple[Ints, Ints]) -> "_Overlaps":
        earlier, current = labels
        pairs = (earlier + 1).astype(np.int64) << 32 | (current + 1)
        return cls(*np.unique(pairs, return_counts=True))

    def merge(self, other: "_Overlaps") -> "_Overlaps":
        pairs, rows = map(np.concatenate, zip(self, other, strict=True))
        order = np.argsort(pairs, kind="stable")  # which merges two sorted runs in linear time
        starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        return _Overlaps(pairs[order[starts]], np.add.reduceat(rows[order], starts))


@dataclass(frozen=True)
class Changes:
    """The current clusters' numbers, and an event for each of them and for each that has ended."""

    numbers: Numbers
    previous: Previous
    earlier: Ints  # for each current cluster, the earlier one whose number it keeps
    ended: Ints  # the positions of the earlier clusters that have ended
    events: Ints  # of the current clusters, and then of the ended ones
    others: Ints  # likewise the number of the other cluster of a split or a merge

    @property
    def counts(self) -> dict[str, Any]:
        """Return how many clusters have each event."""
        counts = np.bincount(self.events, minlength=len(EVENTS))
        return dict(zip(EVENTS, counts.tolist(), strict=True))

    def table(self, sizes: np.ndarray) -> pa.Table:
        """Return a row for each cluster of either run, by number. `sizes` are the current ones."""
        ended_numbers = self.previous.fitted.numbering.of_positions[self.ended]
        numbers = np.concatenate([self.numbers.of_positions, ended_numbers])
        order = np.argsort(numbers)
        previous_sizes = pa.nulls(len(order), pa.from_numpy_dtype(sizes.dtype))
        if self.previous.sizes is not None:
            positions = np.concatenate([self.earlier, self.ended])[order]
            previous_sizes = pa.array(np.pad(self.previous.sizes, (0, 1))[positions])
        others = self.others[order]
        return pa.table(
            {
                "cluster": numbers[order],
                "event": pa.array(EVENTS).take(self.events[order]),
                "other": pa.array(others, mask=others < 0),
                "size": np.pad(sizes, (0, len(self.ended)))[order],
                "previous_size": previous_sizes,
            }
        )


def match_clusters(
    previous: Previous, rows: Rows, found: Clustering, partitions: int | None
) -> Changes:
    """Count the overlaps on the workers, and match the clusters at the driver."""
    model = previous.fitted.model
    clusters = len(model.shares) + found.count
    require_driver_memory(clusters * _DRIVER_BYTES_PER_CLUSTER, f"matching {clusters:,} clusters")
    overlaps = _Overlaps(np.empty(0, np.int64), np.empty(0, np.int64))
    if rows.count:
        compared = model.compare(rows, found.labelled, partitions)
        overlaps = compared.map(_Overlaps.of).reduce(_Overlaps.merge)
    confirm_count("rows", rows.count, int(overlaps.rows.sum()))
    return _changes(previous, found.count, overlaps)


def _changes(previous: Previous, count: int, overlaps: _Overlaps) -> Changes:
    """Match the `count` current clusters with the earlier ones, and number those that are left."""
    before = previous.fitted.numbering
    pairs, rows = overlaps
    earlier, current = (pairs >> 32) - 1, (pairs & 2**32 - 1) - 1
    # Today's rows in each cluster of either run.
    of_earlier = np.bincount(earlier + 1, rows, len(before.of_positions) + 1)[1:]
    of_current = np.bincount(current + 1, rows, count + 1)[1:]

    is_shared = (earlier >= 0) & (current >= 0)
    earlier, current, rows = earlier[is_shared], current[is_shared], rows[is_shared]
    # A cluster that has all the rows that it had, and no others, yields to no larger overlap.
    is_unchanged = np.zeros(len(rows), np.bool_)
    if previous.rows is not None:
        is_unchanged = (rows == of_current[current]) & (rows == previous.rows[earlier])
    # Pairs are in the order of their positions, which follow from the data, and that settles ties.
    order = np.argsort(-(rows + (is_unchanged.astype(np.int64) << 48)), kind="stable")
    earlier, current, rows = earlier[order], current[order], rows[order]

    match_of_earlier = np.full(len(of_earlier), -1)
    match_of_current = np.full(count, -1)
    _match_greedily(earlier, current, match_of_earlier, match_of_current)
    numbers = _numbers(before, match_of_current)

    unmatched = np.flatnonzero(match_of_current[current] < 0)
    split, largest = np.unique(current[unmatched], return_index=True)
    source = np.full(count, -1)
    source[split] = earlier[unmatched[largest]]
    events = np.select([match_of_current >= 0, source >= 0], [_KEPT, _SPLIT], _NEW)

    target = np.full(len(of_earlier), -1)
    has_most = 2 * rows > of_earlier[earlier]
    target[earlier[has_most]] = current[has_most]
    ended = np.flatnonzero(match_of_earlier < 0)
    return Changes(
        numbers,
        previous,
        match_of_current,
        ended,
        events=np.concatenate([events, np.where(target[ended] >= 0, _MERGED, _GONE)]),
        others=np.concatenate([before.of(source), numbers.of(target[ended])]).astype(np.int32),
    )


@lean_kernel
def _match_greedily(
    earlier: Ints, current: Ints, match_of_earlier: Ints, match_of_current: Ints
) -> None:
    """Go through the (m,) pairs in order, and match each whose two clusters are still free."""
    for pair in range(len(earlier)):
        if match_of_earlier[earlier[pair]] < 0 and match_of_current[current[pair]] < 0:
            match_of_earlier[earlier[pair]] = current[pair]
            match_of_current[current[pair]] = earlier[pair]


def _numbers(before: Numbers, match_of_current: Ints) -> Numbers:
    """Give each matched cluster the earlier number, and the others fresh ones in their order."""
    fresh = np.flatnonzero(match_of_current < 0)
    following = before.next + len(fresh)
    if following > _MAX_NUMBER:
        raise InputError(
            f"the chain of runs has used all {_MAX_NUMBER:,} numbers; "
            f"leave out {spell('previous')} to start a new numbering"
        )
    numbers = before.of(match_of_current).astype(np.int32)
    numbers[fresh] = np.arange(before.next, following)
    return Numbers(numbers, following)
