"""Where a run gets its rows. Each engine has sources of its own, and the methods see no difference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from cardume.data.blocks import LabelledBlock, Rows
from cardume.data.layout import NO_FEATURES, Layout
from cardume.data.number_format import NumberFormat
from cardume.engine.dataset import Dataset


@dataclass(frozen=True)
class Table:
    """Validated rows, and what is known of their columns."""

    rows: Rows
    layout: Layout
    schema: pa.Schema | None  # of the blocks; None for arrays, whose rows carry no other columns
    whole_schema: pa.Schema | None = None  # of the rows that `whole_rows` gives
    replaced: Sequence[str] = ()  # columns of those that the output leaves out

    @classmethod
    def made_by_method(
        cls, labelled: Dataset[LabelledBlock], count: int, schema: pa.Schema
    ) -> "Table":
        """Return the table of `count` rows that have no features, such as nodes or edges."""
        blocks = labelled.map(lambda element: element.block)
        rows = Rows(blocks, count, invalid=0, dimensions=0, size=0, slots=1, distributed=True)
        return cls(rows, NO_FEATURES, schema, schema)


class PointSource(Protocol):
    """Rows that have features."""

    @property
    def name(self) -> str:
        """Return what the log calls the source."""

    def read(self, on_invalid: str) -> Table:
        """Read and validate the rows. What that caches belongs to the current cache scope."""

    def keeping_sparse(self) -> "PointSource":
        """Return the source for a method that takes sparse rows as they are."""


@dataclass(frozen=True)
class EdgeSource:
    """Rows that are the edges of a graph."""

    names: Sequence[str]  # of the columns: source, target, and perhaps a weight
    read: Callable[[], Dataset[pa.RecordBatch]]  # of those columns, cached in the current scope
    slots: int  # tasks that can run at once
    is_text: bool = False  # whether the ids come from a file in which everything is text
    missing: Sequence[str] = ()  # in such a file, the markers of no id
    weight_format: NumberFormat | None = None  # if the weights are text
