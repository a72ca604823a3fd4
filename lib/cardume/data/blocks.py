"""Blocks of rows, which are the elements of a dataset.

A block's *points* are the features of its valid rows. A method sees only those. A *part* is the
consecutive blocks that one task reads, and later writes with their labels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cardume.data import sparse
from cardume.engine.dataset import Dataset, Shuffle
from cardume.metrics import Metric
from cardume.numeric.arrays import Flags, Floats, Ints, Values, all_finite, widened


class Place(NamedTuple):
    """Where a block stands in the input."""

    part: int = 0
    number: int = 0  # within the part


FIRST_PLACE = Place()
_FEW_FEATURES = 8


def stays_float32(dimensions: int) -> bool:
    """Return whether so many float32 features are kept as such. Fewer are widened once instead."""
    return dimensions > _FEW_FEATURES


class Block(ABC):
    """Some rows of the input. Invalid ones are among them, but not among the `points`."""

    # (rows, d), with NaN for what is missing. See `stays_float32` and `Layout.keeps_sparse`.
    features: Values
    row_weights: Floats | None  # (rows,)
    row_time_and_keys: Floats | None  # (rows, g): see `keys.encode_time_and_keys`
    metric: Metric
    place: Place

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Ints) -> "Block":
        """Return a block of the rows at these positions."""

    @abstractmethod
    def invalid_rows(self) -> "list[InvalidRows]":
        """Describe the invalid rows, by column and by the rule that they break."""

    @cached_property
    def faults(self) -> dict[str, Flags]:
        """Return flags for the rows that break each rule. Rules that no row breaks are left out."""
        faults: dict[str, Any] = {}
        values = self.features
        if sparse.is_sparse(values):  # a row's largest value breaks the same rules
            values = sparse.magnitudes(values)[:, None]
        if not all_finite(values):
            faults["value"] = ~np.isfinite(values).all(axis=1)
        faults |= self.metric.unmet(values)
        if self.row_time_and_keys is not None and not all_finite(self.row_time_and_keys):
            faults["time"] = ~np.isfinite(self.row_time_and_keys[:, 0])
        if self.row_weights is not None:
            faults["weight"] = ~(np.isfinite(self.row_weights) & (self.row_weights >= 0))
        return {rule: np.asarray(rows) for rule, rows in faults.items() if rows.any()}

    @cached_property
    def valid(self) -> Flags | None:
        """Return flags for the valid rows, or None if all are valid."""
        return ~np.logical_or.reduce(list(self.faults.values())) if self.faults else None

    @cached_property
    def compact_points(self) -> Values:
        """Return the (valid rows, d) features, finite and C-ordered, as they are stored and sent."""
        if sparse.is_sparse(self.features):
            return self.sparse_points.toarray()
        return self.features if self.valid is None else self.features[self.valid]

    @property
    def sparse_points(self) -> sparse.Sparse:
        """Return those as a sparse matrix."""
        if not sparse.is_sparse(self.features):
            return sparse.canonical(self.compact_points)
        return self.features if self.valid is None else self.features[self.valid]

    @property
    def points(self) -> Floats:
        """Return those as float64, in which all arithmetic is done."""
        return widened(self.compact_points)

    @property
    def count(self) -> int:
        """Return the number of points."""
        return len(self) if self.valid is None else int(self.valid.sum())

    @property
    def weights(self) -> Floats | None:
        """Return the weight of each point, or None if the rows are unweighted."""
        weights = self.row_weights
        return weights if weights is None or self.valid is None else weights[self.valid]

    @property
    def time_and_keys(self) -> Floats | None:
        """Return the encoded time and key columns of each point, or None if there are none."""
        values = self.row_time_and_keys
        return values if values is None or self.valid is None else values[self.valid]

    @property
    def fingerprint(self) -> int:
        """Return a hash of the rows in their order, or 0 if the block is never read again."""
        return 0


class LabelledBlock(NamedTuple):
    """A block, and the columns that a method has computed for it."""

    block: Block
    columns: dict[str, NDArray[Any]]  # one value per point of the block


# Pairs each block with the records for its part, given their size in bytes.
Join = Callable[[Shuffle[Any], int], Dataset[tuple[Block, list[Any]]]]


@dataclass(frozen=True)
class Rows:
    """A validated input, on either engine."""

    blocks: Dataset[Block]
    count: int  # of valid rows
    invalid: int
    dimensions: int
    size: int  # bytes that a shuffle of the points would move
    slots: int  # tasks that can run at once
    distributed: bool  # whether one task can have only one worker's cores and memory
    join: Join | None = None  # if the blocks are not simply in memory
    sample: Sequence[Block] = ()  # some rows that were drawn at random on the way in
    is_sparse: bool = False  # whether the points must be read as `sparse_points`


class InvalidRows(NamedTuple):
    """How many rows of one column break one rule, with an example for the error message."""

    column: str
    rows: int
    example: str
