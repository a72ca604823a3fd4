"""Numbers the rows of a table by their rising ids, and names the numbers by those ids again."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.graph.nodes import Nodes, as_ids, distinct
from cardume.data.sources import Table
from cardume.errors import InputError
from cardume.numeric.arrays import Ints
from cardume.spelling import spell


class Ids(Protocol):
    """The ids of all rows. Every task gets a copy."""

    def numbers(self, column: pa.Array) -> Ints:
        """Return the number of each id."""

    def take(self, numbers: pa.Array) -> pa.Array:
        """Return the id of each number."""


class _Consecutive(NamedTuple):
    """Whole numbers without a gap, which need no list."""

    first: pa.Scalar

    def numbers(self, column: pa.Array) -> Ints:
        return (column.to_numpy().astype(np.int64) - self.first.as_py()).astype(np.int32)

    def take(self, numbers: pa.Array) -> pa.Array:
        ids = numbers.cast(pa.int64())
        return (pc.add(ids, self.first.as_py()) if self.first.as_py() else ids).cast(
            self.first.type
        )


class _Sorted(NamedTuple):
    """Any whole numbers, which are found without a hash table."""

    ids: pa.Array

    def numbers(self, column: pa.Array) -> Ints:
        wanted = column.to_numpy()
        order = np.argsort(wanted)  # so that the searches stay in the cache
        numbers = np.empty(len(wanted), np.int32)
        numbers[order] = np.searchsorted(self.ids.to_numpy(), wanted[order])
        return numbers

    def take(self, numbers: pa.Array) -> pa.Array:
        return self.ids.take(numbers)


class _Any(NamedTuple):
    """Ids of any other kind, such as text."""

    nodes: Nodes
    is_text: bool

    def numbers(self, column: pa.Array) -> Ints:
        return self.nodes.numbered(as_ids(column, self.is_text))

    def take(self, numbers: pa.Array) -> pa.Array:
        return self.nodes.ids.take(numbers)


def read_ids(table: Table) -> Ids:
    """Gather the table's ids, and raise unless each row has one of its own."""
    assert table.schema is not None
    position, is_text = table.layout.id, table.layout.is_text
    field = table.schema.field(position)

    def of_block(block: Any) -> pa.Array:
        return as_ids(block.batch.column(position), is_text).drop_null()

    columns = table.rows.blocks.map(of_block)
    ids: Ids
    if pa.types.is_signed_integer(field.type):
        pieces = columns.map(_as_run).collect()
        values = np.sort(
            np.concatenate([np.arange(*p) if isinstance(p, tuple) else p for p in pieces])
        )
        count = len(values) - int(np.count_nonzero(values[1:] == values[:-1]))
        ids = _Sorted(pa.array(values).cast(field.type))
        if count and int(values[-1]) - int(values[0]) == count - 1:
            ids = _Consecutive(pa.scalar(int(values[0]), field.type))
    else:
        nodes = Nodes.of(distinct(columns.collect()), is_text)
        count = len(nodes.ids)
        ids = _Any(nodes, is_text)

    total = table.rows.count + table.rows.invalid
    if count < total:
        raise InputError(
            f"column {field.name!r} has {count:,} distinct values for {total:,} rows; "
            f"{spell('id')} must name each row once, with no nulls"
        )
    return ids


def _as_run(column: pa.Array) -> Ints | tuple[int, int]:
    """Return whole numbers as they are, or if they count upwards, where they start and stop."""
    values = column.to_numpy().astype(np.int64, copy=False)
    if len(values) and values[-1] < 2**62 and (np.diff(values) == 1).all():
        return int(values[0]), int(values[-1]) + 1
    return values
