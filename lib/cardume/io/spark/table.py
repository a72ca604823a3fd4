"""A DataFrame as a table. It is read once, into blocks that Spark caches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql import types as sql_types
from pyspark.sql.types import StructType

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.arrow_types import is_number
from cardume.data.blocks import Block, Place
from cardume.data.layout import NO_FEATURES, Layout
from cardume.engine.dataset import Dataset, T
from cardume.engine.spark.dataset import SparkDataset
from cardume.engine.spark.limits import limits_of
from cardume.engine.spark.overrides import overridden
from cardume.engine.spark.session import task_slots
from cardume.errors import InputError
from cardume.io.read.batching import large_batches
from cardume.io.read.fields import COORDINATE, Fields, X, Y
from cardume.io.read.held import Check, HeldTable, Placed, Report
from cardume.io.read.table import first_rows
from cardume.io.read.text.dialect import ReadOptions
from cardume.io.read.validation import settle, validate
from cardume.io.spark.ordering import in_repeatable_order, with_repeatable_bytes
from cardume.io.spark.schemas import to_arrow_schema
from cardume.io.spark.vectors import with_null_indices, without_null_indices

# At this value Spark does not measure the size of its Arrow batch after every row.
NO_BYTE_LIMIT = {"spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1)}
_FIXED_WIDTH = (
    sql_types.NumericType,
    sql_types.BooleanType,
    sql_types.DateType,
    sql_types.TimestampType,
)


@dataclass(frozen=True, kw_only=True)
class SparkTable(HeldTable):
    """A DataFrame, with what its reader has learned about it."""

    frame: DataFrame
    settings: Mapping[str, str] = field(default_factory=dict)  # Spark settings for reading it
    # Slower settings, under which it is read again if a task has refused its share of a file.
    careful_settings: Mapping[str, str] | None = None
    batches: SparkDataset[pa.RecordBatch] | None = None  # its rows, if they are parsed in Python

    @classmethod
    def of(cls, frame: DataFrame, features: Sequence[str] = (), **known: Any) -> "SparkTable":
        """Return the frame as a table. Text columns among the `features` may hold numbers."""
        table = cls(schema=to_arrow_schema(frame.schema), frame=frame, **known)
        return table.with_numbers_in_text(features, ReadOptions())

    @property
    def slots(self) -> int:
        return task_slots(self.frame.sparkSession)

    @property
    def broadcast_bytes(self) -> int:
        return limits_of(self.frame.sparkSession).fetch * 2 // 3  # they pass through the driver

    def _hold(
        self, check: Check, layout: Layout, fields: Fields
    ) -> tuple[Dataset[Placed], list[Report]]:
        batching = _batch_settings(self.frame.schema, fields, layout)

        def read() -> tuple[Dataset[Placed], list[Report]]:
            batches = self._batches(partial(large_batches, layout=layout, fields=fields))
            return batches.map_runs(id, _placed).hold(check, batching)

        return self._with_settings(read)

    def read_fields(self, positions: Sequence[int]) -> Dataset[pa.RecordBatch]:
        narrow, fields = self._with_only(positions)
        batching = _batch_settings(narrow.frame.schema, fields, NO_FEATURES)

        def read() -> Dataset[pa.RecordBatch]:
            batches = narrow._batches(lambda rows: large_batches(map(fields.extract, rows)))
            return batches.hold(lambda batch: (with_repeatable_bytes(batch), []), batching)[0]

        return self._with_settings(read)

    def head(self, positions: Sequence[int], rows: int) -> pa.Table:
        first = replace(self, frame=self.frame.limit(rows), batches=None)
        narrow, fields = first._with_only(positions)
        batches = narrow._batches(partial(map, fields.extract), repeatable=False)
        in_one_task = replace(batches, tasks=1)  # as Spark runs a limit
        return first_rows(
            self.fields.select(positions), self._with_settings(in_one_task.collect), rows
        )

    def in_parts(self, count: int) -> "SparkTable":
        return replace(self, frame=self.frame.repartition(count), batches=None)

    def narrowed(self, layout: Layout) -> tuple["SparkTable", Layout]:
        if self.batches is not None:  # its rows are parsed in Python, so all columns cross anyway
            return self, layout
        return self._with_only(layout.used)[0], layout.for_columns(layout.used)

    def stream(self, layout: Layout, on_invalid: str) -> Dataset[Block]:
        """Return blocks for one lazy pass, with nothing cached. Invalid rows raise when reached.

        The table must be `narrowed`.
        """
        fields = self.fields.select(range(len(self.schema)))

        def checked(batch: pa.RecordBatch) -> Block:
            batch = fields.extract(batch)
            block = ArrowBlock(batch, layout)
            settled = settle([validate(block)], layout, on_invalid)
            return block if settled == layout else ArrowBlock(batch, settled)

        return self._batches(partial(large_batches, layout=layout), repeatable=False).map(checked)

    def column(self, frame: DataFrame, position: int) -> Column:
        """Return a field as a column of `frame`, which is this table under any unique names.

        For a coordinate, which only Python can read, it is the points as WKB or as GeoArrow has them.
        """
        first, *inner = self.fields.paths[position]
        column = frame[quoted(frame.columns[first])]
        kind: Any = frame.schema[first].dataType
        for at in inner:
            if at in (X, Y):
                if kind.typeName() in ("geometry", "geography"):
                    return sql.call_function("st_asbinary", column)
                return column.getField("xy"[at == Y]) if isinstance(kind, StructType) else column
            column, kind = column.getField(kind[at].name), kind[at].dataType
        return column

    def _with_only(self, positions: Sequence[int]) -> tuple["SparkTable", Fields]:
        """Return a table that has these fields and as few others as possible, and the fields in it."""
        if self.batches is not None:
            return self, self.fields.select(positions)
        plain = with_plain_names(self.frame)
        names = self.fields.select(positions).schema.names
        frame = plain.select([self.column(plain, at) for at in positions]).toDF(*names)
        schema = to_arrow_schema(frame.schema)
        for at, (*_, last) in enumerate(self.fields.select(positions).paths):
            if last in (X, Y) and not is_number(schema.types[at]):
                field = schema.field(at)
                schema = schema.set(
                    at, field.with_metadata(field.metadata | {COORDINATE: str(last)})
                )
        table = replace(self, schema=schema, frame=frame, number_formats={})
        return table, table.fields.select(range(len(positions)))

    def _batches(
        self, regroup: Callable[[Iterable[pa.RecordBatch]], Iterable[T]], repeatable: bool = True
    ) -> SparkDataset[T]:
        """Return what `regroup` makes of each task's rows, which come in a repeatable order if asked."""
        if self.batches is not None:
            return self.batches.map_runs(id, lambda _, batches: regroup(batches))
        plain = with_plain_names(self.frame)
        plain, vectors = without_null_indices(in_repeatable_order(plain) if repeatable else plain)
        restore = partial(with_null_indices, positions=vectors)
        return SparkDataset(plain, lambda rows: regroup(map(restore, rows)))

    def _with_settings(self, read: Callable[[], T]) -> T:
        spark = self.frame.sparkSession
        try:
            with overridden(spark, self.settings):
                return read()
        except InputError:
            if not self.careful_settings:
                raise
        with overridden(spark, self.careful_settings):
            return read()


def _placed(task: int, batches: Iterable[pa.RecordBatch]) -> Iterator[Placed]:
    return ((Place(task, at), with_repeatable_bytes(batch)) for at, batch in enumerate(batches))


def with_plain_names(table: DataFrame) -> DataFrame:
    """Rename the columns c0, c1, ..., so that no later step has to quote dots and backticks."""
    return table.toDF(*(f"c{position}" for position in range(len(table.columns))))


def quoted(name: str) -> str:
    """Return the column name in backticks, so that Spark takes it literally."""
    return "`" + name.replace("`", "``") + "`"


def _batch_settings(schema: StructType, fields: Fields, layout: Layout) -> dict[str, str]:
    """Return the Spark settings under which these rows pass to Python fastest.

    Spark 4 measures its batch after every row, which costs more than the rest of the transfer. Rows
    of a bounded width need no such guard, because their count bounds the batch.
    """
    features = {fields.paths[at] for at in layout.positions}
    others = [column.dataType for at, column in enumerate(schema) if (at,) not in features]
    if not all(isinstance(kind, _FIXED_WIDTH) for kind in others):
        nested = any(not isinstance(kind, sql_types.AtomicType) for kind in others)
        # The measuring takes quadratic time in a batch of null arrays.
        return {"spark.sql.execution.arrow.maxRecordsPerBatch": "1000"} if nested else {}
    if layout.is_array or len(schema) > 1_000:
        return NO_BYTE_LIMIT | {"spark.sql.execution.arrow.maxRecordsPerBatch": "2500"}
    return NO_BYTE_LIMIT
