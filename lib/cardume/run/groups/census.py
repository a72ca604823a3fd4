"""Counts the groups, and finds the rows of each. A *group* is the rows that share a key."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.lookup import PointLookup
from cardume.errors import InputError, confirm_count
from cardume.numeric.arrays import Floats, Ints, group_rows, take_rows
from cardume.numeric.memory import require_driver_memory
from cardume.numeric.sorting import distinct_by_hash
from cardume.spatial.counted_points import CountedPoints
from cardume.spelling import spell

MAX_GROUPS = 10_000_000
_DRIVER_BYTES_PER_GROUP = 500


def locate_keys(block: Block) -> CountedPoints:
    """Return the hash of each row's key as a point."""
    return CountedPoints(cast(Floats, block.time_and_keys))


class Groups:
    """Some groups, which are numbered from 0 in the order of their keys."""

    def __init__(self, keys: Floats) -> None:
        self.keys = keys  # (groups, KEY_COLUMNS) hashes

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[type["Groups"], tuple[Floats]]:
        return Groups, (self.keys,)  # the lookup is cheaper to build again than to send

    @cached_property
    def _lookup(self) -> PointLookup:
        return PointLookup(self.keys, locate_keys)

    def find(self, keys: Floats) -> Ints:
        """Return the group that has each of the (n, KEY_COLUMNS) keys, or -1."""
        return self._lookup.places(keys)

    def of_rows(self, block: Block) -> Ints:
        """Return the group of each of the block's points, or -1."""
        return self.find(locate_keys(block).points)

    def split(self, block: Block) -> Iterator[tuple[int, Ints]]:
        """Yield each group that has points in the block, with their rising positions."""
        order, starts = group_rows(self.of_rows(block) + np.int32(1), len(self) + 1)
        for group in np.flatnonzero(np.diff(starts[1:])).tolist():
            yield group, order[starts[group + 1] : starts[group + 2]]


class _Counts(NamedTuple):
    keys: Floats
    rows: Ints

    @classmethod
    def of(cls, block: Block) -> "_Counts":
        keys = locate_keys(block).points
        first, _, rows = distinct_by_hash(keys)
        return cls(take_rows(keys, first), rows)

    def merge(self, other: "_Counts") -> "_Counts":
        both = CountedPoints.stack([CountedPoints(*self), CountedPoints(*other)])
        merged = _Counts(*both.collapsed())
        _refuse_too_many(len(merged.keys))
        return merged


def count_groups(rows: Rows) -> tuple[Groups, Ints]:
    """Return all groups, from the largest to the smallest, and their counts of rows."""
    keys, sizes = rows.blocks.map(_Counts.of).reduce(_Counts.merge)
    confirm_count("rows", rows.count, int(sizes.sum()))
    _refuse_too_many(len(keys))
    require_driver_memory(len(keys) * _DRIVER_BYTES_PER_GROUP, f"a run of {len(keys):,} groups")
    order = np.lexsort((*keys.T, -sizes))
    return Groups(keys[order]), sizes[order]


def _refuse_too_many(groups: int) -> None:
    if groups > MAX_GROUPS:
        raise InputError(f"{spell('group_by')} makes more than the limit of {MAX_GROUPS:,} groups")
