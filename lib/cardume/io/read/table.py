"""A table that has been opened but not read, and the sources that a run makes of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import pyarrow as pa

from cardume.data.arrow_types import is_vector
from cardume.data.feature_values import find_spelling
from cardume.data.layout import Columns, Layout
from cardume.data.names import normalise_name, split_terms
from cardume.data.number_format import NumberFormat, marker_values
from cardume.data.places import choose_metric
from cardume.data.sources import EdgeSource, Table
from cardume.data.times import check_time_options
from cardume.engine.dataset import Dataset
from cardume.io.read import columns as finding
from cardume.io.read.fields import Fields
from cardume.io.read.text.dialect import HEAD_LINES, ReadOptions, find_number_formats
from cardume.metrics import Metric
from cardume.options.settings import MethodSettings


@dataclass(frozen=True, kw_only=True)
class InputTable(ABC):
    """A table on either engine. Positions are those of its `fields`."""

    schema: pa.Schema
    # By position, the formats of the text columns that hold numbers.
    number_formats: Mapping[int, NumberFormat] = field(default_factory=dict)
    is_text: bool = False  # whether it comes from a file in which everything is text
    unlisted: frozenset[str] = frozenset()  # columns that a glob without a dot passes over
    most_rows: int = 0  # that it may have, if Arrow reads it

    @cached_property
    def fields(self) -> Fields:
        """Return the columns, and the fields of structs."""
        return Fields.of(self.schema, self.unlisted)

    @property
    @abstractmethod
    def slots(self) -> int:
        """Return how many tasks its engine runs at once."""

    @abstractmethod
    def read(self, layout: Layout, on_invalid: str) -> Table:
        """Validate the rows, and return them as blocks of the fields in the layout."""

    @abstractmethod
    def read_fields(self, positions: Sequence[int]) -> Dataset[pa.RecordBatch]:
        """Return only these fields of all rows. What that caches belongs to the current scope."""

    @abstractmethod
    def head(self, positions: Sequence[int], rows: int) -> pa.Table:
        """Return these fields of the first rows, at the driver."""

    def find(
        self, columns: Columns, metric: Metric | MethodSettings, time_eps: float | str | None = None
    ) -> Layout:
        """Find the columns that the user names, and check that they can serve.

        Given settings in place of a metric, this chooses the one that they and the features call for.
        """
        schema = self.fields.schema
        formats = self.number_formats
        check_time_options(columns.time, time_eps)
        of_features = {**formats, **self._booleans_and_dates(columns)}
        layout = finding.find_features(schema, columns.features, of_features, columns.weight)
        if not isinstance(metric, Metric):
            metric = choose_metric(metric, layout.names, layout.crs)
        layout = layout.with_metric(metric, columns.axis_order)
        layout = finding.with_keys(layout, schema, columns.group_by)
        dated = isinstance(time_eps, str)
        layout = finding.with_time(layout, schema, formats, columns.time, dated, columns.date_order)
        if columns.cluster:
            layout = finding.with_labels(layout, schema, columns.cluster, columns.truth)
        return replace(
            layout,
            id=finding.find_id(schema, columns.id) if columns.id else None,
            missing=tuple(marker_values(tuple(columns.missing or ()))),
            is_text=self.is_text,
        )

    def _booleans_and_dates(self, columns: Columns) -> dict[int, NumberFormat]:
        """Return the formats of the named features whose text holds those, going by the first rows."""
        schema = self.fields.schema
        terms = [t for value in columns.features or () for t in split_terms(value, schema.names)]
        named = set(map(normalise_name, terms))
        texts = [
            at
            for at, column in enumerate(schema)
            if column.type == pa.string()
            and at not in self.number_formats
            and normalise_name(column.name) in named
        ]
        head = self.head(texts, HEAD_LINES).columns if texts else []
        found = {
            at: find_spelling(schema.names[at], cells.combine_chunks(), columns.date_order)
            for at, cells in zip(texts, head, strict=True)
        }
        return {at: spelling for at, spelling in found.items() if spelling}

    def with_numbers_in_text(self, wanted: Sequence[str], reading: ReadOptions) -> Self:
        """Return a typed table with the formats of those wanted text columns that hold numbers.

        A column that only a glob names counts if most of its first cells are numbers.
        """
        schema = self.fields.schema
        terms = [term for value in wanted for term in split_terms(value, schema.names)]
        texts = [
            at
            for at, column in enumerate(schema)
            if column.type == pa.string() and any(_names(term, column) for term in terms)
        ]
        if not texts:
            return self
        cells = [column.combine_chunks() for column in self.head(texts, HEAD_LINES).columns]
        samples = {at: (schema.names[at], column) for at, column in zip(texts, cells, strict=True)}
        named = set(map(normalise_name, terms))
        formats = {
            at: number_format
            for at, number_format in find_number_formats(samples, reading, comma_free=True).items()
            if normalise_name(schema.names[at]) in named or _mostly(number_format, samples[at][1])
        }
        return replace(self, number_formats=formats)

    def edges(self, wanted: Sequence[str], missing: Sequence[str] = ()) -> EdgeSource:
        """Return the wanted columns as a source of edges."""
        positions = finding.find_edges(self.fields.schema, wanted, self.number_formats)
        return EdgeSource(
            names=self.fields.select(positions).schema.names,
            read=partial(self.read_fields, positions),
            slots=self.slots,
            is_text=self.is_text,
            missing=missing,
            weight_format=self.number_formats.get(positions[-1]),
        )

    def in_parts(self, count: int) -> "InputTable":
        """Return the table in so many parts, as far as its reader can divide it."""
        return self

    def narrowed(self, layout: Layout) -> tuple["InputTable", Layout]:
        """Return a table and a layout without the other columns, if reading those would cost time."""
        return self, layout


def first_rows(fields: Fields, batches: Iterable[pa.RecordBatch], rows: int) -> pa.Table:
    """Return the first rows of some batches of these fields, and read no further."""
    taken = []
    for batch in batches:
        taken.append(batch.slice(0, rows).rename_columns(fields.schema.names))
        rows -= len(batch)
        if rows <= 0:
            break
    return pa.Table.from_batches(taken) if taken else fields.schema.empty_table()


def _names(term: str, column: pa.Field) -> bool:
    return normalise_name(term) == normalise_name(column.name) or finding.matches_glob(column, term)


def _mostly(number_format: NumberFormat, cells: pa.Array) -> bool:
    """Return whether most of the cells that are not empty are numbers."""
    numbers, unreadable = replace(number_format, decimal=number_format.decimal or ".").parse(cells)
    return len(numbers) - numbers.null_count > len(unreadable)


@dataclass(frozen=True)
class TableSource:
    """The rows of a table, of which a method reads the columns in `layout`."""

    table: InputTable
    layout: Layout
    name: str = "the rows"

    def read(self, on_invalid: str) -> Table:
        """Read and validate the rows."""
        return self.table.read(self.layout, on_invalid)

    def keeping_sparse(self) -> "TableSource":
        """Leave MLlib's vectors sparse, if the features are such."""
        kinds = [self.table.fields.schema.types[at] for at in self.layout.positions]
        is_kept = self.layout.is_array and is_vector(kinds[0]) and not self.layout.keys
        is_kept &= 0 not in self.layout.missing  # then every value that is not stored is missing
        return replace(self, layout=replace(self.layout, keeps_sparse=is_kept))

    def without_other_columns(self) -> "TableSource":
        """Leave out the columns that the method does not read, for a run that returns no rows."""
        table, layout = self.table.narrowed(self.layout)
        return replace(self, table=table, layout=layout)
