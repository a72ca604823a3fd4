"""Reads a time column as numbers. Dates become microseconds since 1970, and numbers stay as they are.

Each block reports examples of the spellings that it has `seen`. Those of all blocks together
*settle* the parser: they show, for instance, whether the day or the month comes first.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.number_format import NumberFormat, as_floats, has_numbers
from cardume.errors import InputError
from cardume.numeric.arrays import Floats
from cardume.spelling import spell

# Millions of distinct times have few distinct days, clock times and zones, so each text is cut into
# these parts, and libraries parse the distinct values of each.
_PARTS = (
    r"^(?P<day>\D*\d+\D+\d+(?:[-/.]\d+)?)(?:(?:t|,? | at )"
    r"(?P<clock>\d\d?(?::\d\d){0,2})(?P<fraction>[.,]\d+)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>(?:z|utc|gmt)? ?(?:[+-]\d\d:?(?:\d\d)?)?))?$"
)
_WITHOUT_MARKS = {
    r"^((?:19|20)\d\d)(\d\d)(\d\d)$": r"\1-\2-\3",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)": r"\1-\2-\3 \4:\5:\6",
}
_DAY_IN_DIGITS = re.compile(r"(?:[a-z]+\.?,? )?(\d+)([-/.])(\d+)[-/.](\d+)")
_EPOCH = datetime(1970, 1, 1)
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 15))
_HOUR = 3_600  # seconds


class Times(NamedTuple):
    """A block's times, and what their text shows of the column's spelling."""

    values: Floats  # NaN where there is none
    seen: dict[str, str]  # an example of a date, number, hour, offset, and each order of a date


@dataclass(frozen=True)
class TimeParser:
    """How to read one time column."""

    name: str
    position: int
    dated: bool  # whether the time limit has a unit
    order: str | None = None  # of 01/02/2024: dmy or mdy; of 24/02/01, ymd
    number_format: NumberFormat | None = None  # if it holds numbers as text
    has_offsets: bool = False  # whether some of its text gives an offset from UTC
    has_hours: bool = False  # of whole numbers that spell dates: whether some give the time of day

    def read(self, column: pa.Array) -> Times:
        """Return the column's times as numbers, with NaN where a cell is null or unreadable."""
        if not self.dated:
            numbers = self.number_format.parse(column).numbers if self.number_format else column
            return Times(as_floats(numbers), {})
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return Times(_microseconds(column, getattr(column.type, "tz", None)), {})
        text = column.cast(pa.string())
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):  # ISO 8601 throughout, the fast way
                seen = {"date": "", "offset": ""} if zone else {"date": ""}
                return Times(_microseconds(text, zone), seen)
        return _parse(text, self.order)

    def settled(self, seen: dict[str, str]) -> "TimeParser":
        """Return the parser with the date order and the spelling that the whole column proves."""
        order = self._proven_order(seen)
        return replace(self, order=order, has_offsets="offset" in seen, has_hours="hour" in seen)

    def _proven_order(self, seen: dict[str, str]) -> str | None:
        """Return the given date order, or else the one that `seen` proves. Raise if it is ambiguous."""
        if "number" in seen and "date" not in seen:
            raise InputError(
                f"column {self.name!r} holds numbers such as {seen['number']}, not dates; "
                f"give {spell('time_eps')} as a bare number, in the column's own unit"
            )
        if not self.order and "ymd" in seen and "year_last" not in seen:
            raise InputError(
                f"column {self.name!r} has {seen['ymd']!r}, whose year may come first or last; "
                f"give {spell('date_order', 'dmy')}, mdy or ymd"
            )
        proven: list[str] = [order for order in ("dmy", "mdy") if order in seen]
        if self.order or not (proven or "either" in seen):
            return self.order
        if len(proven) == 1:
            return proven[0]
        examples = " and ".join(repr(seen[kind]) for kind in proven or ["either"])
        raise InputError(
            f"column {self.name!r} has {examples}, and so does not show whether the day or the "
            f"month comes first; give {spell('date_order', 'dmy')} or {spell('date_order', 'mdy')}"
        )

    def bounds(self, least: Floats, most: Floats, kind: pa.DataType) -> tuple[pa.Array, pa.Array]:
        """Return the ends of spans of time in the column's type, `kind`. NaN becomes null.

        Text becomes timestamps, which have a zone only if the text has offsets.
        """
        if self.dated or not pa.types.is_floating(kind):
            # Past 2⁵³ a time was rounded when it was read, and must still lie within its span.
            least = np.where(abs(least) >= 2**53, np.nextafter(least, -np.inf), least)
            most = np.where(abs(most) >= 2**53, np.nextafter(most, np.inf), most)
        return self._restore(least, kind), self._restore(most, kind)

    def _restore(self, times: Floats, kind: pa.DataType) -> pa.Array:
        """Convert numbers back to times of the type `kind`, as `bounds` describes."""
        if not self.dated:
            if pa.types.is_integer(kind):
                return _whole_numbers(times).cast(kind)
            numbers = pa.array(times, from_pandas=True)
            return numbers if self.number_format else numbers.cast(kind, safe=False)
        if pa.types.is_timestamp(kind):
            return _whole_numbers(times).cast(pa.timestamp("us", kind.tz))
        stamps = _whole_numbers(times).cast(pa.timestamp("us", "UTC" if self.has_offsets else None))
        if pa.types.is_integer(kind):  # such as 20240301, or 20240301103000
            spelling = "%Y%m%d%H%M%S" if self.has_hours else "%Y%m%d"
            return pc.strftime(stamps.cast(pa.timestamp("s")), spelling).cast(kind)
        return stamps.cast(kind) if pa.types.is_date(kind) else stamps


def _whole_numbers(values: Floats) -> pa.Array:
    """Return the values as int64, clipped to its range, with null for NaN."""
    limits = np.iinfo(np.int64)
    is_largest = values >= limits.max  # which no float64 equals
    whole = np.where(is_largest, 0, np.nan_to_num(values).clip(min=limits.min)).astype(np.int64)
    return pa.array(np.where(is_largest, limits.max, whole), mask=np.isnan(values))


def _microseconds(column: pa.Array, zone: str | None) -> Floats:
    return as_floats(column.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64()))


def _parse(text: pa.Array, order: str | None) -> Times:
    """Parse dates in any spelling. What a cell gives never depends on the other cells."""
    encoded = text.dictionary_encode()
    typed = encoded.dictionary
    parts = _cut_into_parts(typed)
    days = parts["day"].dictionary_encode()
    day_of = days.indices.to_numpy()
    parsed_days = [_parse_day(day, order) for day in days.dictionary.to_pylist()]
    zones = parts["zone"].dictionary_encode()
    offsets = np.array([_parse_offset(zone) for zone in zones.dictionary.to_pylist()])
    seconds = np.array([day.seconds for day in parsed_days])[day_of]
    seconds = seconds + _parse_clock(parts) - offsets[zones.indices.to_numpy()]
    digits = pc.utf8_rpad(pc.utf8_slice_codeunits(parts["fraction"], 1, 7), 6, "0")
    values = seconds * 1e6 + as_floats(digits)

    valid = ~np.isnan(values)
    kinds = {"date": valid, "hour": _is_given(parts["clock"]), "offset": _is_given(parts["zone"])}
    for kind in {kind for day in parsed_days for kind in day.shows}:
        kinds[kind] = np.array([kind in day.shows for day in parsed_days])[day_of]
    examples = {kind: np.flatnonzero(rows & valid) for kind, rows in kinds.items()}
    seen = {kind: typed[rows[0]].as_py() for kind, rows in examples.items() if len(rows)}
    for example in typed.take(np.flatnonzero(~valid)[:10]):
        if has_numbers(pa.array([example])):
            seen["number"] = example.as_py()
    return Times(np.append(values, np.nan)[encoded.indices.fill_null(len(typed)).to_numpy()], seen)


def _cut_into_parts(text: pa.Array) -> dict[str, pa.Array]:
    """Return each of the `_PARTS` by name. A part that a text lacks is empty."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    for pattern, replacement in {r"[\s\p{Z}]{2,}|[^\P{Z} ]": " ", **_WITHOUT_MARKS}.items():
        if pc.match_substring_regex(text, pattern).true_count:  # far quicker than replacing
            text = pc.replace_substring_regex(text, pattern, replacement)
    found = pc.extract_regex(text, _PARTS)
    return {
        field.name: part.fill_null("")
        for field, part in zip(found.type, found.flatten(), strict=True)
    }


def _is_given(part: pa.Array) -> np.ndarray:
    return pc.binary_length(part).to_numpy() > 0


class _Day(NamedTuple):
    """A date, and what its text shows of the column's order of day, month and year."""

    seconds: float  # since 1970, or NaN if there is no such date
    shows: frozenset[str] = frozenset()  # keys of `Times.seen`


@lru_cache(maxsize=2**16)
def _parse_day(text: str, order: str | None) -> _Day:
    """Parse a date without its time of day, in the given order or else in one that it allows."""
    if not (found := _DAY_IN_DIGITS.fullmatch(text)):
        return _Day(_parse_named_month(text))
    first, mark, second, third = found.groups()
    digits = f"{first} {second} {third}"
    if len(first) == 4:
        return _Day(_strptime(digits, "%Y %m %d"))
    year = "%y" if len(third) == 2 else "%Y"
    spellings = {"dmy": f"%d %m {year}", "mdy": f"%m %d {year}"}
    if len(third) == 2 and (order == "ymd" or (len(digits) == 8 and mark != ".")):
        spellings["ymd"] = "%y %m %d"
    digits = digits if len(first) > 1 else f"0{digits}"  # as a year, it needs two digits
    readings = {name: _strptime(digits, spelling) for name, spelling in spellings.items()}
    possible = [name for name, seconds in readings.items() if not np.isnan(seconds)]
    shows = {"ymd" if "ymd" in possible else "year_last"}
    if "dmy" in possible and ("mdy" not in possible or mark == "."):  # dots put the day first
        shows.add("dmy")
    elif "mdy" in possible and "dmy" not in possible:
        shows.add("mdy")
    elif readings["dmy"] != readings["mdy"]:
        shows.add("either")
    chosen = order or next(iter(possible), "dmy")
    return _Day(readings.get(chosen, readings["dmy"]), frozenset(shows))


def _strptime(text: str, spelling: str) -> float:
    try:
        return (datetime.strptime(text, spelling) - _EPOCH).total_seconds()
    except ValueError:
        return np.nan


class _FixedCentury(dateutil.parser.parserinfo):
    """Reads two-digit years as strptime does, whereas dateutil goes by today's date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Return the year with its century."""
        return year if century_specified or year > 99 else year + (2000 if year < 69 else 1900)


def _parse_named_month(text: str) -> float:
    """Return the seconds since 1970 of a date such as "fri, march 1st, 2024", or NaN."""
    english = _FixedCentury(dayfirst=not re.match(r"\D*\d{4}", text))
    with suppress(ValueError, OverflowError):
        # dateutil fills what is missing from a default, so two defaults must give one date.
        one, other = (dateutil.parser.parse(text, english, default=day) for day in _DEFAULTS)
        if one == other and not one.tzinfo and re.search("[a-z]{3}", text):
            return (one - _EPOCH).total_seconds()
    return np.nan


def _parse_clock(parts: dict[str, pa.Array]) -> Floats:
    """Return the whole seconds since midnight, or NaN if there is no such time of day."""
    clocks = parts["clock"].dictionary_encode()
    distinct = pc.utf8_lpad(clocks.dictionary, 1, "0")
    readings = [
        pc.strptime(pc.binary_join_element_wise("1970-01-01", distinct, " "), spelling, "s", True)
        for spelling in ("%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d %H")
    ]
    clock_of = clocks.indices.to_numpy()
    seconds = as_floats(pc.coalesce(*readings).cast(pa.int64()))[clock_of]
    is_pm = pc.equal(parts["half"], "p").to_numpy(zero_copy_only=False)
    of_half = np.where(seconds < 13 * _HOUR, seconds % (12 * _HOUR) + 12 * _HOUR * is_pm, np.nan)
    seconds = np.where(_is_given(parts["half"]), of_half, seconds)
    lacks_seconds = pc.count_substring(distinct, ":").to_numpy()[clock_of] < 2
    return np.where(lacks_seconds & _is_given(parts["fraction"]), np.nan, seconds)


def _parse_offset(zone: str) -> float:
    """Return the seconds by which a zone such as "gmt+02:00" is ahead of UTC, or NaN."""
    offset = zone.lstrip("zutcgm ").replace(":", "") or "+00"
    try:
        return -datetime.strptime("1970" + offset.ljust(5, "0"), "%Y%z").timestamp()
    except ValueError:
        return np.nan


def check_time_options(time: object, time_eps: float | str | None) -> None:
    """Raise unless a time column and a limit in time are given together, or not at all."""
    if (time is None) != (time_eps is None):
        raise InputError(
            f"{spell('time')} and {spell('time_eps')} go together; give both, or neither"
        )
