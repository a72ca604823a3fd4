"""Parses numbers that arrive as text, with either decimal mark and with thousands separators."""

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cardume.errors import InputError
from cardume.numeric.arrays import Floats

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be a thousand, or one and a bit
_AS_IN_ACCOUNTS = r"^(?:\(([.,]?\d[^()]*)\)|([.,]?\d[^-]*)-)$"  # (80.5) or 80.5-
_OTHER_MARK = {".": ",", ",": "."}


class Parsed(NamedTuple):
    """The numbers of a text column, and the cells that could not be read."""

    numbers: pa.Array  # null where the text is empty, a marker or unreadable
    unreadable: pa.Array  # the texts that are none of these


@dataclass(frozen=True)
class NumberFormat:
    """How one column spells its numbers."""

    is_numeric: ClassVar[bool] = True  # if not, the text stands for numbers only as a feature

    column: str
    decimal: str | None = None  # the decimal mark, if it is known
    likely: str | None = "."  # otherwise, the mark that 1.234 or 1,234 may be taken to have
    missing: tuple[str, ...] = ()  # markers of a missing value

    def parse(self, text: pa.Array) -> Parsed:
        """Read the text as float64. Raise if a cell's mark is ambiguous and is not the likely one."""
        numbers, unreadable = self._parse(text)
        if markers := marker_values(self.missing):
            numbers = pc.if_else(pc.is_in(numbers, pa.array(markers)), None, numbers)
        return Parsed(numbers, unreadable)

    def _parse(self, text: pa.Array) -> Parsed:
        if (self.decimal or self.likely) == ".":
            with suppress(pa.ArrowInvalid):  # one odd cell fails the fast way for all
                return Parsed(text.cast(pa.float64()), text[:0])
        cells = _tidy(text)
        cells = pc.if_else(pc.is_in(cells, _tidy(pa.array(["", *self.missing]))), None, cells)
        if self.decimal is None:
            self._refuse_ambiguity(cells)
        likely = self.likely or "."
        marks = [self.decimal] if self.decimal else [likely, _OTHER_MARK[likely]]
        numbers = pc.coalesce(*(_read(cells, mark) for mark in marks))
        return Parsed(numbers, text.filter(pc.and_(cells.is_valid(), numbers.is_null())))

    def _refuse_ambiguity(self, cells: pa.Array) -> None:
        ambiguous = cells.filter(pc.match_substring_regex(cells, _AMBIGUOUS))
        for value in pc.unique(ambiguous).to_pylist():
            if value[-4] != self.likely:
                raise InputError(
                    f"column {self.column!r} has {value!r}, which may hold a decimal mark or a "
                    "thousands separator; say which mark is decimal: --decimal point or --decimal comma"
                )


def as_floats(column: pa.Array) -> Floats:
    """Return the column as float64, with NaN for null."""
    if pa.types.is_decimal(column.type):  # Arrow rounds text to the nearest float, but not decimals
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def decimal_marks(text: pa.Array) -> set[str]:
    """Return the decimal marks that the cells prove: some cell is a number under that mark alone."""
    cells = _tidy(text)
    readable = {mark: _read(cells, mark).is_valid() for mark in _OTHER_MARK}
    return {
        mark
        for mark in _OTHER_MARK
        if pc.and_not(readable[mark], readable[_OTHER_MARK[mark]]).true_count
    }


def has_numbers(text: pa.Array) -> bool:
    """Return whether any cell is a number, under either decimal mark."""
    return any(_read(_tidy(text), mark).null_count < len(text) for mark in _OTHER_MARK)


def are_numbers(cells: list[str]) -> list[bool]:
    """Return whether each cell is a number in digits, under either decimal mark."""
    text = _tidy(pa.array(cells, pa.string()))
    numbers = pc.coalesce(*(_read(text, mark) for mark in _OTHER_MARK))
    return pc.is_finite(numbers).fill_null(False).to_pylist()


def marker_values(markers: tuple[str, ...]) -> list[float]:
    """Return the values of the markers that are numbers, so that -200 also stands for -200.0."""
    cells = pa.array([marker.replace(",", ".") for marker in markers], pa.string())
    return _read(cells, ".").drop_null().to_pylist()


def _tidy(text: pa.Array) -> pa.Array:
    """Return the cells without outer spaces, and with negative numbers written as -80.5."""
    cells = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    if pc.or_(pc.ends_with(cells, ")"), pc.ends_with(cells, "-")).true_count:
        return pc.replace_substring_regex(cells, _AS_IN_ACCOUNTS, r"-\1\2")
    return cells


def _read(cells: pa.Array, mark: str) -> pa.Array:
    """Return the cells as numbers with this decimal mark, and null where they are not numbers."""
    grouping = f"[{_OTHER_MARK[mark]} '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    grouped = pc.match_substring_regex(
        cells, rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?$"
    )
    if grouped.true_count:
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, grouping, ""), cells)
    if mark == ",":
        cells = pc.if_else(
            pc.match_substring(cells, "."), None, pc.replace_substring(cells, ",", ".")
        )
    return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None).cast(pa.float64())
