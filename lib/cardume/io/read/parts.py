"""A *part* is the splits that one task reads: first their features, later their other columns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import WithCells, by_position
from cardume.data.arrow_types import take_any
from cardume.errors import INPUT_CHANGED, CardumeError
from cardume.io.read.fields import Fields
from cardume.io.read.splits import Split
from cardume.numeric.arrays import Flags

PART_ROWS = 8_000_000  # a task holds the labels of them all
PART_BYTES = 2**30  # in memory; the part's file takes a fraction of that
_LEAST_BYTES = 4 * 2**20  # a task for less costs more to start than to run


@dataclass(frozen=True)
class Part:
    """Consecutive splits of a table."""

    number: int
    splits: Sequence[Split]
    chosen: Sequence[np.ndarray] | None = None  # for each split, a bitmap of the rows that count

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield these columns of the rows that count."""
        for at, split in enumerate(self.splits):
            if self.chosen is None:
                yield from split.read(schema)
            elif self.chosen[at].any():
                yield from _filtered(split.read(schema), np.unpackbits(self.chosen[at]).view(bool))


def _filtered(batches: Iterable[pa.RecordBatch], chosen: Flags) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in batches:
        own = chosen[start : start + len(batch)]
        start += len(batch)
        yield batch if own.all() else take_any(batch, np.flatnonzero(own))


def plan_parts(splits: Sequence[Split], slots: int, wanted: int | None = None) -> list[Part]:
    """Pack the splits in order into at least one part: as `wanted`, or as many for each slot."""
    loads = np.array([max(s.rows / PART_ROWS, s.size / PART_BYTES, 1e-9) for s in splits])
    worthwhile = max(math.ceil(loads.sum()), sum(split.size for split in splits) // _LEAST_BYTES)
    wanted = wanted or min(math.ceil(loads.sum() / slots) * slots, worthwhile)
    middles = np.cumsum(loads) - loads / 2
    homes = (middles / (loads.sum() or 1) * wanted).astype(int)
    runs = [[splits[at] for at in run] for _, run in groupby(range(len(splits)), homes.__getitem__)]
    return [Part(number, run) for number, run in enumerate(runs or [[]])]


@dataclass(frozen=True)
class PartReader:
    """Reads one part: the fields that a method uses, and later the whole rows around them."""

    part: Part
    schema: pa.Schema  # of the table
    fields: Fields

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the fields."""
        columns = self.fields.columns or [0]  # without a column there would be no rows
        return map(self.fields.within(columns).extract, self._read(columns))

    def whole_rows(self, blocks: Iterable[WithCells]) -> Iterator[pa.RecordBatch]:
        """Yield all columns of the part, and then the cells that come with its blocks."""
        # By position, the columns that the blocks have unchanged, and their positions there.
        at_hand = {
            path[0]: at
            for at, (path, kind) in enumerate(
                zip(self.fields.paths, self.fields.schema.types, strict=True)
            )
            if len(path) == 1 and kind == self.schema.field(path[0]).type
        }
        to_read = [at for at in range(len(self.schema)) if at not in at_hand]
        known = (
            by_position([*block.batch.select(list(at_hand.values())).columns, *cells])
            for block, cells in blocks
        )
        order = np.argsort([*to_read, *at_hand]).tolist()
        for batch in _side_by_side(self._read(to_read), known) if to_read else known:
            yield batch.select([*order, *range(len(order), batch.num_columns)])

    def _read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        return self.part.read(pa.schema(self.schema.field(at) for at in columns))


def _side_by_side(
    left: Iterable[pa.RecordBatch], right: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the columns of both, row for row. Raise unless they have equally many rows."""
    others = filter(len, right)
    other = next(others, None)
    for batch in left:
        while len(batch):
            if other is None:
                raise CardumeError(INPUT_CHANGED)
            rows = min(len(batch), len(other))
            yield by_position([*batch.slice(0, rows).columns, *other.slice(0, rows).columns])
            batch = batch.slice(rows)
            other = other.slice(rows) if rows < len(other) else next(others, None)
    if other is not None:
        raise CardumeError(INPUT_CHANGED)
