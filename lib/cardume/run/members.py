"""Brings the rows of each cluster together, with a key that tells equal points apart.

A large cluster would not fit in a task, so its rows stay spread over several.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.data import sparse, tiling
from cardume.data.array_source import ArraySource
from cardume.data.arrow_blocks import whole_rows
from cardume.data.arrow_types import is_sortable, plain
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.excerpts import Columns, Origin
from cardume.data.keys import encode_time_and_keys
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.numeric.arrays import Floats, Hashes, Ints, grouped, stack_columns
from cardume.numeric.hashing import hash_rows


class Members(NamedTuple):
    """Some labelled points."""

    number: int  # of this piece
    origins: list[Origin]
    features: Any  # as their blocks store them; no columns for noise
    weights: Floats
    keys: Hashes  # of each row's other cells
    columns: Columns  # that the method has added

    @classmethod
    def stack(cls, number: int, pieces: list["Members"]) -> "Members":
        """Concatenate one or more pieces."""
        return cls(
            number,
            [origin for piece in pieces for origin in piece.origins],
            sparse.stack([piece.features for piece in pieces]),
            np.concatenate([piece.weights for piece in pieces]),
            np.concatenate([piece.keys for piece in pieces]),
            stack_columns([piece.columns for piece in pieces]),
        )


def gather_members(
    table: Table, labelled: Dataset[LabelledBlock], source: object, large: Ints
) -> Dataset[Members]:
    """Return pieces of which each has either noise or clusters. Only the `large` ones are divided."""
    tasks, is_sparse = tiling.tiles_needed(table.rows), table.rows.is_sparse
    names = table.whole_schema.names if table.whole_schema else []
    others = [at for at, name in enumerate(names) if name not in table.layout.names]
    of_table = _keys_of_table(source) if isinstance(source, ArraySource) else None

    def address(run: int, parts: Iterable[Any]) -> Iterator[tuple[int, Members]]:
        parts = list(parts)
        keys = of_table
        if keys is None:
            batches = whole_rows((part.block, []) for part in parts)
            keys = np.concatenate(
                [np.empty(0), *(_keys(each.select(others).columns, len(each)) for each in batches)]
            )
        start = 0
        for block, columns in parts:
            own_keys = keys[start : start + len(block)]
            own_keys = own_keys if block.valid is None else own_keys[block.valid]
            start += len(block)
            features = block.sparse_points if is_sparse else block.compact_points
            weights = np.ones(block.count) if block.weights is None else block.weights
            hashes = hash_rows(np.column_stack([own_keys, weights, *_times_and_keys(block)]))
            clusters = columns["cluster"]
            task = np.where(np.isin(clusters, large), run, clusters) % tasks
            pieces = np.where(clusters < 0, tasks + run % tasks, task).astype(np.int32)
            for number, rows in grouped(pieces, 2 * tasks):
                own = features[rows] if number < tasks else np.empty((len(rows), 0))
                added = {name: values[rows] for name, values in columns.items()}
                origins = [Origin.of(block, rows)]
                yield number, Members(number, origins, own, weights[rows], hashes[rows], added)

    records = labelled.map_runs(lambda part: part.block.place.part, address)
    groups = records.emit(lambda record: [record]).group_by_key(tasks)
    return groups.map(lambda group: Members.stack(*group))


def _times_and_keys(block: Block) -> list[Floats]:
    return [] if block.time_and_keys is None else [block.time_and_keys]


def _keys_of_table(source: ArraySource) -> Floats:
    names = source.table.names if source.table else ()
    cells = source.readable_columns([name for name in names if name not in source.layout.names])
    return _keys([column.combine_chunks() for column in cells.columns], len(cells))


def _keys(columns: Sequence[pa.Array], rows: int) -> Floats:
    """Return a hash of each row's cells in those columns that hold single values."""
    simple = [column for column in map(plain, columns) if is_sortable(column.type)]
    hashes = encode_time_and_keys(None, simple)
    return np.zeros(rows) if hashes is None else hashes[:, 0].copy()
