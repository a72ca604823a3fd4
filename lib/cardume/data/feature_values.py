"""Features that are not plain numbers: a boolean is 0 or 1, and a time is seconds since 1970."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from cardume.data.arrow_types import is_number
from cardume.data.number_format import NumberFormat, Parsed, as_floats
from cardume.data.times import TimeParser
from cardume.errors import InputError
from cardume.numeric.arrays import Floats

_FALSE, _TRUE = ["false", "f", "no", "n"], ["true", "t", "yes", "y"]
_MICROSECONDS = 1e6  # in a second


def is_feature(kind: pa.DataType) -> bool:
    """Return whether a plain type holds single values that can be a feature."""
    return is_number(kind) or types.is_boolean(kind) or _is_time(kind) or types.is_duration(kind)


def _is_time(kind: pa.DataType) -> bool:
    return types.is_timestamp(kind) or types.is_date(kind)


def feature_values(column: pa.Array) -> Floats:
    """Return the column as float64, with NaN for null. A time without a zone is taken as UTC."""
    if _is_time(column.type):
        return TimeParser("", 0, dated=True).read(column).values / _MICROSECONDS
    if types.is_duration(column.type):
        return (
            as_floats(column.cast(pa.duration("us"), safe=False).cast(pa.int64())) / _MICROSECONDS
        )
    return as_floats(column)


@dataclass(frozen=True)
class BooleanFormat(NumberFormat):
    """A column of text that says true or false, or yes or no, in any letter case."""

    is_numeric: ClassVar = False

    def parse(self, text: pa.Array) -> Parsed:
        words = pc.utf8_lower(pc.utf8_trim_whitespace(text))
        found = pc.index_in(words, pa.array(_FALSE + _TRUE))
        numbers = pc.greater_equal(found, len(_FALSE)).cast(pa.float64())
        return Parsed(numbers, _unreadable(text, numbers))


@dataclass(frozen=True)
class DateFormat(NumberFormat):
    """A column of text that holds dates or times."""

    is_numeric: ClassVar = False
    order: str | None = None  # of day, month and year, where the text does not show it

    def parse(self, text: pa.Array) -> Parsed:
        parser = TimeParser(self.column, 0, dated=True, order=self.settled(text).order)
        numbers = pa.array(parser.read(text).values / _MICROSECONDS, from_pandas=True)
        return Parsed(numbers, _unreadable(text, numbers))

    def settled(self, text: pa.Array) -> "DateFormat":
        """Return the format with the order that this text proves. Raise if it is ambiguous."""
        if self.order:
            return self
        parser = TimeParser(self.column, 0, dated=True)
        seen = parser.read(text).seen
        seen.pop("number", None)
        try:
            return replace(self, order=parser.settled(seen).order)
        except InputError:
            raise InputError(
                f"the first rows of column {self.column!r} do not show the order of day, month and "
                "year; write its dates as 2024-02-13"
            ) from None


def _unreadable(text: pa.Array, numbers: pa.Array) -> pa.Array:
    is_given = pc.not_equal(pc.utf8_trim_whitespace(text), "").fill_null(False)
    return text.filter(pc.and_(is_given, numbers.is_null()))


def find_spelling(name: str, cells: pa.Array, date_order: str | None) -> NumberFormat | None:
    """Return the format of a text column whose first cells are mostly booleans or dates, or None."""
    numbers, unreadable = BooleanFormat(name).parse(cells)
    if len(numbers) - numbers.null_count > len(unreadable):
        return BooleanFormat(name)
    times = TimeParser(name, 0, dated=True, order=date_order).read(cells).values
    if 2 * np.isfinite(times).sum() > len(cells) - cells.null_count:
        return DateFormat(name, order=date_order).settled(cells)
    return None
