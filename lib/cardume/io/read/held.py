"""Tables that are read once and then held, in memory or in Spark's cache.

That suits what is costly to parse, such as CSV, and what may differ when it is read again, such as a
DataFrame with `rand()` or `limit` upstream.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.blocks import Block, Place
from cardume.data.layout import Layout
from cardume.data.sources import Table
from cardume.engine.dataset import DRIVER, Dataset, Shuffle
from cardume.engine.threads import ThreadDataset
from cardume.io.read.fields import Fields
from cardume.io.read.table import InputTable, first_rows
from cardume.io.read.validation import BlockStatistics, rows_of, settle, validate
from cardume.numeric.parallel import cores

# The number of rows is not known in advance, so the sample is given up where they prove to be many.
_SAMPLED, _SAMPLED_PARTS, _SAMPLED_BLOCKS = 1 / 256, 16, 16

Placed = tuple[Place, pa.RecordBatch]
Report = tuple[BlockStatistics, set[int]]  # with the positions of text that is no number
Check = Callable[[Placed], tuple[Placed, list[tuple[int, Report]]]]


@dataclass(frozen=True, kw_only=True)
class HeldTable(InputTable):
    """A table whose whole rows are held where they were read."""

    # Whether features that are text come back as numbers, as those of CSV and JSON do.
    converts_text: bool = False

    @property
    def broadcast_bytes(self) -> int:
        """Return how many bytes of labels every worker may get, so that the rows need not move."""
        return 0

    @abstractmethod
    def _hold(
        self, check: Check, layout: Layout, fields: Fields
    ) -> tuple[Dataset[Placed], list[Report]]:
        """Read the rows in blocks, hold what `check` makes of each, and gather its reports."""

    def read(self, layout: Layout, on_invalid: str) -> Table:
        convertible = {
            at
            for at, spelling in layout.number_formats.items()
            if at < len(self.schema) and spelling.is_numeric
        }
        return self._read(layout, on_invalid, convertible if self.converts_text else set())

    def _read(self, whole_layout: Layout, on_invalid: str, converted: set[int]) -> Table:
        """Read the table, and turn the text columns in `converted` into numbers.

        If one of them turns out to hold text that is no number, the table is read again with that
        column left as text, so that the output keeps its cells.
        """
        used = whole_layout.used
        fields = self.fields.select(used)
        layout = _after_parsing(whole_layout, converted).for_columns(used)
        check = partial(_convert_and_validate, whole_layout, converted, fields, layout)
        held, reports = self._hold(check, layout, fields)
        statistics = [statistics for statistics, _ in reports]
        layout = settle(statistics, layout, on_invalid)
        if unreadable := set().union(*(positions for _, positions in reports)):
            held.release()
            return self._read(whole_layout, on_invalid, converted - unreadable)

        def to_block(placed: Placed) -> Block:
            place, batch = placed
            return ArrowBlock(fields.extract(batch), layout, place, batch)

        def join(labels: Shuffle[Any], size: int) -> Dataset[tuple[Block, list[Any]]]:
            parts = 1 + max((stats.place.part for stats in statistics), default=0)
            joined = held.join(
                lambda placed: placed[0].part, labels, parts, size <= self.broadcast_bytes
            )
            return joined.map(lambda pair: (to_block(pair[0]), pair[1]))

        schema = self.schema
        for at in converted:
            schema = schema.set(at, pa.field(schema.names[at], pa.float64()))
        rows = rows_of(held.map(to_block), statistics, layout, self.slots, join)
        return Table(rows, layout, Fields.of(schema).select(used).schema, schema)


def _after_parsing(layout: Layout, converted: set[int]) -> Layout:
    """Return the layout of a batch in which these text columns have become numbers."""
    parser = layout.time_parser
    if parser and parser.position in converted:  # the time is a feature too
        layout = replace(layout, time_parser=replace(parser, number_format=None))
    formats = {at: each for at, each in layout.number_formats.items() if at not in converted}
    return replace(layout, number_formats=formats)


def _convert_and_validate(
    whole_layout: Layout, converted: set[int], fields: Fields, layout: Layout, placed: Placed
) -> tuple[Placed, list[tuple[int, Report]]]:
    """Return the batch with its numeric text converted, and its report for the driver."""
    place, batch = placed
    as_typed = None
    if converted:
        as_typed = ArrowBlock(fields.extract(batch), whole_layout.for_columns(whole_layout.used))
    unreadable = set()
    for at in converted:
        parsed = whole_layout.number_formats[at].parse(batch.column(at))
        batch = batch.set_column(at, batch.schema.names[at], parsed.numbers)
        if len(parsed.unreadable):
            unreadable.add(at)
    is_sampled = place.part < _SAMPLED_PARTS and place.number < _SAMPLED_BLOCKS
    block = ArrowBlock(fields.extract(batch), layout, place)
    statistics = validate(block, as_typed, _SAMPLED if is_sampled else 0)
    return (place, batch), [(DRIVER, (statistics, unreadable))]


@dataclass(frozen=True, kw_only=True)
class MemoryTable(HeldTable):
    """A table that the engine on threads loads into memory."""

    load: Callable[[], list[pa.RecordBatch]]

    @property
    def slots(self) -> int:
        return cores()

    def _hold(
        self, check: Check, layout: Layout, fields: Fields
    ) -> tuple[Dataset[Placed], list[Report]]:
        batches = [batch for batch in self.load() if len(batch)]
        per_part = len(batches) // cores() + bool(len(batches) % cores())
        placed = ((Place(*divmod(at, per_part)), batch) for at, batch in enumerate(batches))
        held, reports = ThreadDataset(placed).cache_and_emit(check)
        return held, reports.collect()

    def read_fields(self, positions: Sequence[int]) -> Dataset[pa.RecordBatch]:
        return ThreadDataset(self.load()).map(self.fields.select(positions).extract)

    def head(self, positions: Sequence[int], rows: int) -> pa.Table:
        return first_rows(
            self.fields.select(positions), self.read_fields(positions).collect(), rows
        )
