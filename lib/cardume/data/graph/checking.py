"""The first pass over an edge list: its ids are cleaned, its weights parsed, and its lines counted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from cardume.data.blocks import InvalidRows
from cardume.data.graph.nodes import as_ids, of_one_kind
from cardume.data.graph.shards import ALL_ONE
from cardume.data.number_format import as_floats
from cardume.data.sources import EdgeSource
from cardume.data.validation import check_row_count, refuse_invalid_rows
from cardume.data.weighted import MAX_MAGNITUDE
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.numeric.arrays import Flags, Floats
from cardume.options.edges import EdgeSettings
from cardume.spelling import spell

T = TypeVar("T")


class CheckedEdges(NamedTuple):
    """One batch of edges, with its ids cleaned and its weights parsed."""

    sources: pa.Array
    targets: pa.Array
    weights: Floats  # empty if each is 1
    valid: Flags
    invalid_rows: list[InvalidRows]
    are_single: bool  # whether the weights were float32


class Counted(NamedTuple):
    """The numbers of lines and of invalid lines in some batches, and what else was measured."""

    rows: int
    invalid: int
    invalid_rows: list[InvalidRows]
    has_nodes: bool
    measured: Any


@dataclass(frozen=True)
class EdgeInput:
    """An edge list that has not been read, with the options that say how."""

    source: EdgeSource
    settings: EdgeSettings
    on_invalid: str
    min_rows: int

    @property
    def has_weights(self) -> bool:
        """Return whether the list has a third column."""
        return len(self.source.names) == 3

    def require_kind_of_weights(self) -> None:
        """Raise if there are weights, and nothing says what they are."""
        if self.has_weights and not self.settings.weights_are:
            raise InputError(
                f"say what the weights are: {spell('weights_are', 'similarity')}, "
                f"or {spell('weights_are', 'distance')}"
            )

    def check(
        self, batches: Dataset[pa.RecordBatch], least_weight: float = 0
    ) -> Dataset[CheckedEdges]:
        """Return the source's batches, checked."""
        source = replace(self.source, read=cast(Any, None))  # tasks need only its description
        return batches.map(partial(_check_batch, source, self.settings.bipartite, least_weight))

    def count(
        self,
        checked: Dataset[CheckedEdges],
        measure: Callable[[CheckedEdges], T],
        merge: Callable[[T, T], T],
    ) -> Counted:
        """Count and measure the lines. Raise if there are no nodes, or lines that must be refused."""

        def of_batch(edges: CheckedEdges) -> Counted:
            rows = len(edges.valid)
            has_nodes = edges.sources.null_count < rows or edges.targets.null_count < rows
            invalid = rows - np.count_nonzero(edges.valid)
            return Counted(rows, int(invalid), edges.invalid_rows, has_nodes, measure(edges))

        def combine(a: Counted, b: Counted) -> Counted:
            return Counted(
                a.rows + b.rows,
                a.invalid + b.invalid,
                a.invalid_rows + b.invalid_rows,
                a.has_nodes or b.has_nodes,
                merge(a.measured, b.measured),
            )

        found = checked.map(of_batch).reduce_or_none(combine)
        if found and self.on_invalid == "error":
            refuse_invalid_rows(found.invalid_rows, "leave those edges out")
        if not found or not found.has_nodes:
            raise InputError("the edge list has no nodes")
        check_row_count(found.rows, self.min_rows)
        return found


def _check_batch(
    source: EdgeSource, bipartite: bool, least_weight: float, batch: pa.RecordBatch
) -> CheckedEdges:
    """Clean the ids, parse the weights, and find the rows that lack a source or a valid weight."""
    ends = [as_ids(column, source.is_text, source.missing) for column in batch.columns[:2]]
    sources, targets = ends if bipartite else of_one_kind(ends)
    faults = {}  # by the column's position
    if sources.null_count:
        faults[0] = sources.is_null().to_numpy(zero_copy_only=False)
    weights = ALL_ONE
    if batch.num_columns == 3:
        cells, spelling = batch.column(2), source.weight_format
        weights = np.array(as_floats(spelling.parse(cells).numbers if spelling else cells))
        is_edge = targets.is_valid().to_numpy(zero_copy_only=False)
        faults[2] = is_edge & ~((weights >= least_weight) & (weights <= MAX_MAGNITUDE))
    invalid_rows = [
        InvalidRows(
            source.names[at], int(rows.sum()), _shown(batch[at][rows.argmax()], at, least_weight)
        )
        for at, rows in faults.items()
        if rows.any()
    ]
    valid = np.ones(len(batch), np.bool_)
    for rows in faults.values():
        valid &= ~rows
    are_single = batch.schema.types[2:] == [pa.float32()]
    return CheckedEdges(sources, targets, weights, valid, invalid_rows, are_single)


def _shown(cell: pa.Scalar, position: int, least_weight: float) -> str:
    """Describe an invalid cell of the column at this position, for an error message."""
    if not position:
        return "an edge with no source"
    value = repr(cell.as_py()) if cell.is_valid else "null"
    return f"{value}, where a weight from {least_weight:g} to {MAX_MAGNITUDE:g} belongs"
