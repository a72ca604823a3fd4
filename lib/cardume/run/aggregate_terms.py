"""The terms of `--aggregate`: which column each reads, and how its cells become values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.added import AddedColumn
from cardume.data.arrow_types import is_number, is_sortable, sql_name
from cardume.data.keys import tidy_text
from cardume.data.labelled_rows import field_of
from cardume.data.number_format import NumberFormat, as_floats, marker_values
from cardume.data.times import TimeParser
from cardume.errors import InputError
from cardume.io.read.columns import find_named
from cardume.io.read.fields import Fields
from cardume.io.read.table import InputTable
from cardume.io.read.text.dialect import HEAD_LINES
from cardume.io.write.files import with_columns
from cardume.spelling import spell

FUNCTIONS = ("mean", "sum", "min", "max", "count_distinct")
MAX_TERMS = 1_000
# A column's name may hold commas and brackets, so a term ends only where the next one starts.
_TERM = re.compile(r"\s*(\w+)\s*\((.*?)\)\s*(?:,(?=\s*\w+\s*\()|,?\s*$)", re.DOTALL)


@dataclass(frozen=True)
class Term:
    """One function of one column."""

    function: str
    column: str
    kind: pa.DataType
    missing: tuple[str, ...] = ()  # the markers of a missing value
    is_typed_text: bool = False  # whether it comes from a file in which everything is text
    number_format: NumberFormat | None = None  # if its text holds numbers
    time_parser: TimeParser | None = None  # if its text holds dates

    @property
    def name(self) -> str:
        """Return the name of its column in the table of clusters."""
        return f"{self.function}_{self.column}"

    def read(self, cells: pa.Array) -> pa.Array:
        """Return the cells in a type that Arrow can total, with null for what is missing."""
        values = self._parsed(cells) if cells.type == pa.string() else cells
        kind = values.type
        if is_number(kind) and (markers := marker_values(self.missing)):
            is_marker = pc.is_in(pa.array(as_floats(values)), pa.array(markers))
            values = pc.if_else(is_marker, None, values)
        if pa.types.is_floating(kind) and pc.is_nan(values).true_count:
            values = pc.if_else(pc.is_nan(values), None, values)
        if pa.types.is_duration(kind):
            values = values.cast(pa.int64())
        if self.function == "mean" and kind != pa.float64():
            return pa.array(as_floats(values), from_pandas=True)
        if self.function == "sum" and pa.types.is_decimal128(kind):
            return values.cast(pa.decimal128(38, kind.scale))
        if self.function == "sum" and pa.types.is_boolean(kind):
            return values.cast(pa.int64())
        if self.function == "count_distinct" and pa.types.is_floating(kind):
            return pc.add(values, pa.scalar(0, kind))  # -0.0 is 0.0
        return values

    def _parsed(self, text: pa.Array) -> pa.Array:
        """Return text as numbers or times if it holds those. Raise at a cell that is neither."""
        if self.number_format:
            numbers, unreadable = self.number_format.parse(text)
            self._refuse_unreadable(unreadable, "number")
            return numbers
        if self.is_typed_text:
            text = tidy_text(text)
            text = pc.if_else(pc.is_in(text, pa.array(["", *self.missing])), None, text)
        if not self.time_parser:
            return text
        times, seen = self.time_parser.read(text)
        if (settled := self.time_parser.settled(seen)).order != self.time_parser.order:
            times, _ = settled.read(text)
        values = pa.array(times, from_pandas=True)
        self._refuse_unreadable(text.filter(pc.and_(text.is_valid(), values.is_null())), "date")
        return values

    def _refuse_unreadable(self, cells: pa.Array, thing: str) -> None:
        if len(cells):
            raise InputError(
                f"{self.function}({self.column}) has met {cells[0].as_py()!r}, which is no {thing}; "
                f"if it stands for a missing value, give it as {spell('missing')}"
            )

    def restore(self, values: pa.Array) -> pa.Array:
        """Return the results in the column's own type, if `read` had to change that."""
        if self.time_parser:
            times = as_floats(values)
            return self.time_parser.bounds(times, times, self.kind)[self.function == "max"]
        if pa.types.is_duration(self.kind) and self.function != "count_distinct":
            return values.cast(pa.int64(), safe=False).cast(self.kind)
        return values


def find_terms(
    wanted: Sequence[str],
    kept: pa.Schema,
    added: Mapping[str, AddedColumn],
    table: InputTable,
    missing: Sequence[str] = (),
    date_order: str | None = None,
) -> list[Term]:
    """Return the terms, or raise unless they suit the columns `kept` from `table`, or the added ones."""
    numeric = [field_of(name, column) for name, column in added.items() if not column.words]
    fields = Fields.of(with_columns(kept, numeric)).schema
    terms = {}
    for function, name in _parse(wanted):
        field = fields.field(find_named(name, fields, spell("aggregate")))
        term = Term(function, field.name, field.type, tuple(missing), table.is_text)
        if field.type == pa.string() and field.name in table.fields.schema.names:
            term = _for_text(term, table, date_order)
        kind = field.type
        can_add = (
            term.number_format
            or is_number(kind)
            or kind == pa.bool_()
            or pa.types.is_duration(kind)
        )
        if not is_sortable(kind) or (function in ("mean", "sum") and not can_add):
            raise InputError(
                f"{spell('aggregate')} cannot take the {function} of {field.name!r}, "
                f"which holds {sql_name(kind)}"
            )
        terms[term.name] = term
    if len(terms) > MAX_TERMS:
        raise InputError(f"{spell('aggregate')} is past the limit of {MAX_TERMS:,} terms")
    return list(terms.values())


def _parse(wanted: Sequence[str]) -> list[tuple[str, str]]:
    """Return the function and the column of each term."""
    terms = []
    for text in wanted:
        start = 0
        while start < len(text) or not start:
            found = _TERM.match(text, start)
            if not found or found[1].lower() not in FUNCTIONS:
                raise InputError(
                    f"{spell('aggregate')} takes terms such as mean(speed), and not {text[start:]!r}; "
                    f"the functions are {', '.join(FUNCTIONS)}"
                )
            terms.append((found[1].lower(), found[2].strip().strip("`")))
            start = found.end()
    return terms


def _for_text(term: Term, table: InputTable, date_order: str | None) -> Term:
    """Return the term for a column of text, with a parser if the first rows show numbers or dates."""
    position = table.fields.schema.names.index(term.column)
    if term.function == "count_distinct":
        return term
    if number_format := table.number_formats.get(position):
        return replace(term, number_format=number_format)
    if term.function in ("mean", "sum"):
        return term
    cells = table.head([position], HEAD_LINES).column(0).combine_chunks().drop_null()
    parser = TimeParser(term.column, position, dated=True, order=date_order)
    times, seen = parser.read(cells)
    are_dates = pa.array(times, from_pandas=True).null_count * 2 < len(cells)
    return replace(term, time_parser=parser.settled(seen)) if are_dates else term
