"""A table whose tasks open their own splits, on either engine.

Nothing of it is cached. Every pass reads the features again, and the other columns are read only when
the result is written. A block that is read again must have the fingerprint that it had at first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.blocks import Block, Place
from cardume.data.layout import Layout
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset, Shuffle
from cardume.engine.threads import ThreadDataset
from cardume.errors import CardumeError
from cardume.io.read.batching import large_batches
from cardume.io.read.fields import Fields
from cardume.io.read.parts import Part, PartReader, plan_parts
from cardume.io.read.table import InputTable, first_rows
from cardume.io.read.validation import BlockStatistics, rows_of, settle, validate

_SAMPLE_ROWS = 25_000  # enough to plan 20 tiles, which then needs no pass of its own
_CHANGED = "the input changed during the run; run again when nothing is writing to it"


class _Known(NamedTuple):
    """What a block was when it was first read."""

    fingerprint: int
    is_valid: bool  # in all its rows


@dataclass(frozen=True, kw_only=True)
class SplitTable(InputTable):
    """Files, or a snapshot of a lake table."""

    parts: Sequence[Part]
    task_slots: int
    distribute: Callable[[Sequence[Part]], Dataset[Part]]  # gives part i to task i of the engine

    @property
    def slots(self) -> int:
        return self.task_slots

    def in_parts(self, count: int) -> "SplitTable":
        splits = [split for part in self.parts for split in part.splits]
        return replace(self, parts=plan_parts(splits, self.slots, count))

    def read(self, layout: Layout, on_invalid: str) -> Table:
        fields = self.fields.select(layout.used)
        layout = layout.for_columns(layout.used)
        parts = self.distribute(self.parts)
        read = partial(_blocks_of, self.schema, fields)
        first = parts.flat_map(partial(read, layout))
        if isinstance(first, ThreadDataset):  # the blocks stay in memory, and are not read again
            statistics = first.map(validate).collect()
            settled = settle(statistics, layout, on_invalid)
            blocks: Dataset[Any] = first.map(partial(_with_layout, settled))
            rows = rows_of(blocks, statistics, settled, self.slots, join=None)
            return Table(rows, settled, fields.schema, self.schema)

        checked = first.map(
            partial(_check, min(1, _SAMPLE_ROWS / max(self.most_rows, 1)))
        ).collect()
        statistics = [stats for stats, _ in checked]
        settled = settle(statistics, layout, on_invalid)
        known = {stats.place: own for stats, own in checked}
        read_again = partial(_confirmed, partial(read, layout), settled, known)

        def join(labels: Shuffle[Any], _size: int) -> Dataset[tuple[Block, list[Any]]]:
            joined = parts.join(lambda part: part.number, labels, len(self.parts))
            return joined.flat_map(lambda pair: ((block, pair[1]) for block in read_again(pair[0])))

        rows = rows_of(parts.flat_map(read_again), statistics, settled, self.slots, join)
        return Table(rows, settled, fields.schema, self.schema)

    def read_fields(self, positions: Sequence[int]) -> Dataset[pa.RecordBatch]:
        read = partial(PartReader, schema=self.schema, fields=self.fields.select(positions))
        return self.distribute(self.parts).flat_map(
            lambda part: large_batches(read(part).batches(), exactly=False)
        )

    def head(self, positions: Sequence[int], rows: int) -> pa.Table:
        fields = self.fields.select(positions)
        readers = (PartReader(part, self.schema, fields) for part in self.parts)
        return first_rows(fields, chain.from_iterable(map(PartReader.batches, readers)), rows)


def _blocks_of(
    schema: pa.Schema, fields: Fields, layout: Layout, part: Part
) -> Iterator[ArrowBlock]:
    reader = PartReader(part, schema, fields)
    for number, batch in enumerate(large_batches(reader.batches(), layout, exactly=False)):
        yield ArrowBlock(batch, layout, Place(part.number, number), reader)


def _check(sampled: float, block: ArrowBlock) -> tuple[BlockStatistics, _Known]:
    statistics = validate(block, sampled=sampled)
    return statistics, _Known(block.fingerprint, statistics.valid == len(block))


def _with_layout(layout: Layout, block: ArrowBlock) -> ArrowBlock:
    if layout == block.layout:
        return block  # with the features that it has converted
    return ArrowBlock(block.batch, layout, block.place, block.rest)


def _confirmed(
    read: Callable[[Part], Iterator[ArrowBlock]],
    layout: Layout,
    known: Mapping[Place, _Known],
    part: Part,
) -> Iterator[Block]:
    """Yield the part's blocks in the settled layout, and raise if one is not what it was."""
    for block in read(part):
        if block.place not in known or block.fingerprint != known[block.place].fingerprint:
            raise CardumeError(_CHANGED)
        block = _with_layout(layout, block)
        if known[block.place].is_valid:
            block.faults = {}  # so that writing it need not convert its features
        yield block
