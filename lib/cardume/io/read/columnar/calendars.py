"""Converts the dates that Spark wrote in its legacy calendar, which is Julian before 1582-10-15.

As in Spark, a date keeps its year, month and day, and a timestamp keeps its local time too.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.io import nested
from cardume.io.metadata.spark import VERSION

_LEGACY_DATES = b"org.apache.spark.legacyDateTime"
_LEGACY_INT96 = b"org.apache.spark.legacyINT96"
_ZONE = b"org.apache.spark.timeZone"
_FIRST_PROLEPTIC = b"3.1.0"  # from this release on, only the keys above mark the legacy calendar

_FIRST_GREGORIAN_DAY = -141_427
_YEAR_1900 = -2_208_988_800_000_000  # before it, Java's old time zones have only one offset
_DAY = 86_400_000_000
_MICROSECOND = timedelta(microseconds=1)
_JULIAN_EPOCH = -719_470  # 1 March of the year 0


@dataclass(frozen=True)
class LegacyCalendar:
    """Which values of a file are in the legacy calendar, and the writer's time zone."""

    dates: bool  # and the timestamps that are not INT96
    int96: bool
    zone: str

    def rebase(self, column: pa.Array, kind: pa.DataType) -> pa.Array:
        """Return a column in the proleptic calendar, and in `kind`, which gives INT96 its zone."""
        if any(map(pa.types.is_temporal, nested.leaf_types(kind))):
            return nested.convert(column, kind, self._rebase_leaf)
        return column

    def _rebase_leaf(self, array: pa.Array, kind: pa.DataType) -> pa.Array:
        is_instant = pa.types.is_timestamp(kind) and kind.tz and kind.unit != "ns"
        if self.dates and pa.types.is_date32(kind):
            days = array.cast(pa.int32()).fill_null(0).to_numpy()
            array = pa.array(_rebase_days(days), pa.int32(), mask=_nulls(array))
        elif is_instant and (self.dates if array.type.tz else self.int96):
            array = _rebase_times(array.cast(pa.timestamp("us", "UTC")), self.zone)
        return array.cast(kind)


def legacy_calendar(schema: pa.Schema) -> LegacyCalendar | None:
    """Return how to convert the dates of a file with this schema, or None if they need nothing."""
    metadata = schema.metadata or {}
    if VERSION not in metadata:
        return None
    dates = metadata[VERSION] < b"3.0.0" or _LEGACY_DATES in metadata
    int96 = metadata[VERSION] < _FIRST_PROLEPTIC or _LEGACY_INT96 in metadata
    zone = metadata.get(_ZONE, b"UTC").decode()
    return LegacyCalendar(dates, int96, zone) if dates or int96 else None


def as_proleptic(schema: pa.Schema) -> pa.Schema:
    """Return the schema with metadata that tells Spark not to convert the dates a second time."""
    if not legacy_calendar(schema):
        return schema
    legacy = (_LEGACY_DATES, _LEGACY_INT96, _ZONE)
    metadata = {key: value for key, value in schema.metadata.items() if key not in legacy}
    return schema.with_metadata(metadata | {VERSION: max(metadata[VERSION], _FIRST_PROLEPTIC)})


def _nulls(array: pa.Array) -> np.ndarray:
    return array.is_null().to_numpy(zero_copy_only=False)


def _rebase_days(days: np.ndarray) -> np.ndarray:
    """Return days since 1970 for the same dates. A leap day that is only Julian becomes 1 March."""
    if days.min(initial=0) >= _FIRST_GREGORIAN_DAY:
        return days
    century = (days.astype(np.int64) - _JULIAN_EPOCH) // 36_525
    return np.where(days < _FIRST_GREGORIAN_DAY, days + 2 - century + century // 4, days)


def _rebase_times(array: pa.Array, zone_name: str) -> pa.Array:
    micros = array.cast(pa.int64()).fill_null(0).to_numpy()
    old = micros < _YEAR_1900
    if not old.any():
        return array
    zone = _time_zone(zone_name)
    # Java takes that offset from the zone's latest standard time, which is winter's.
    offsets = (datetime(2037, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
    standard = min(offset or timedelta() for offset in offsets) // _MICROSECOND
    days, time_of_day = np.divmod(micros[old] + standard, _DAY)
    local = _rebase_days(days) * _DAY + time_of_day
    rebased = micros.copy()
    if isinstance(zone, ZoneInfo):
        clock = pa.array(local, pa.timestamp("us"))
        instants = pc.assume_timezone(clock, zone.key, ambiguous="latest", nonexistent="latest")
        rebased[old] = instants.cast(pa.int64()).to_numpy()
    else:
        rebased[old] = local - standard
    return pa.array(rebased, array.type, mask=_nulls(array))


def _time_zone(name: str) -> tzinfo:
    """Return the zone that Java knows by this name, which may be an offset such as `GMT+02:00`."""
    if offset := re.search(r"[+-]\d\d:\d\d$", name):
        return datetime.strptime(offset[0], "%z").tzinfo or UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        return UTC
