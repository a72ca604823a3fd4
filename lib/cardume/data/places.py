"""Features that are places: which metric they get, and which of two is the latitude."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from cardume import quantities
from cardume.errors import InputError, require_extra
from cardume.metrics import DEFAULT_METRIC, METRICS, Haversine, Metric
from cardume.options.settings import MethodSettings, MetricSettings
from cardume.options.shared import AUTO
from cardume.progress import log
from cardume.spatial.sphere import has_longitude_first, says_latitude, says_longitude
from cardume.spelling import spell

S = TypeVar("S", bound=MethodSettings)


class Crs(NamedTuple):
    """The coordinate reference system of a column of points."""

    name: str  # its code if it has one
    metres: float | None  # in its unit; None if it is geographic, in degrees
    projjson: str | None = None  # None for WGS 84, which is GeoParquet's default


WGS_84 = Crs("OGC:CRS84", None)


@lru_cache
def read_crs(stored: str) -> Crs | None:
    """Return the system that some JSON names or describes, or None if it says that there is none."""
    given = json.loads(stored)
    code = (
        "{authority}:{code}".format(**given["id"])
        if isinstance(given, dict) and "id" in given
        else given
    )
    if isinstance(code, str):
        code = code.upper().replace("SRID:", "EPSG:") if len(code) < 20 else code
    if code in (None, "EPSG:0", "EPSG:ANY"):
        return None
    if code in (WGS_84.name, "EPSG:4326"):
        return WGS_84
    pyproj = require_extra("pyproj", "geo", "a coordinate system other than WGS 84")
    try:
        crs = pyproj.CRS.from_user_input(given if isinstance(given, dict) else code)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"the points have an unknown coordinate system: {error}") from error
    axis = crs.axis_info[0]
    if crs.is_geocentric or (crs.is_geographic and axis.unit_name != "degree"):
        raise InputError(f"convert the points from {crs.name} to degrees or to a map projection")
    name = ":".join(crs.to_authority() or [crs.name])
    return Crs(name, None if crs.is_geographic else axis.unit_conversion_factor, crs.to_json())


def are_latitude_and_longitude(names: Sequence[str]) -> bool:
    """Return whether two names say that they are those, in either order."""
    return len(names) == 2 and any(
        says_latitude(a) and says_longitude(b) for a, b in (names, names[::-1])
    )


def choose_metric(settings: MethodSettings, names: Sequence[str], crs: Crs | None = None) -> Metric:
    """Return the metric for features with these names. Raise unless the settings' lengths suit it."""
    if not isinstance(settings, MetricSettings):
        return settings.distance
    metric = settings.distance
    if settings.metric == AUTO and not (crs and crs.metres):
        has_unit = [isinstance(length, str) for _, length in settings.lengths]
        are_degrees = are_latitude_and_longitude(names) or settings.axis_order is not None
        if any(has_unit):
            metric = METRICS[Haversine.name]
        elif settings.suits_the_globe and (crs or (are_degrees and not has_unit)):
            metric = METRICS[Haversine.name]
            log.info(
                "the features are degrees on the globe, so distances are haversine, in metres; "
                "to take them as plain numbers, give %s",
                spell("metric", DEFAULT_METRIC.name),
            )
    if metric.is_geographic and crs and crs.metres:
        raise InputError(f"the points are in {crs.name}, a flat map; leave out {spell('metric')}")
    settled(settings, metric, crs)
    return metric


def settled(settings: S, metric: Metric, crs: Crs | None) -> S:
    """Return the settings with the chosen metric, and on a flat map, with lengths in its own unit."""
    if not isinstance(settings, MetricSettings):
        return settings

    def converted(name: str, length: Any) -> Any:
        if isinstance(length, list):
            return [converted(name, each) for each in length]
        if isinstance(length, str) and crs and crs.metres and settings.scale == "none":
            return quantities.metres(length) / crs.metres
        if name != "height":  # which never has a unit
            metric.parse_length(length, name)
        return length

    lengths = {name: converted(name, getattr(settings, name)) for name, _ in settings.lengths}
    return replace(settings, metric=metric.name, **lengths)


def is_longitude_first(names: Sequence[str], axis_order: str | None) -> bool:
    """Return whether the longitude comes first: in two columns, in one of arrays, or with no names.

    Latitude comes first by default, but not where people are as likely to mean the other order.
    """
    if len(names) == 2 and any(
        says(name) for name in names for says in (says_latitude, says_longitude)
    ):
        by_name = has_longitude_first(names)
        if axis_order and by_name != (axis_order == "lon-lat"):
            raise InputError(
                f"{spell('axis_order', axis_order)} contradicts the names {', '.join(names)}"
            )
        return by_name
    are_x_and_y = {name.rpartition(".")[2].strip().lower() for name in names} == {"x", "y"}
    if not axis_order and (len(names) == 1 or are_x_and_y):
        raise InputError(
            f"nothing says whether the latitude comes first in {', '.join(names)}; give "
            f"{spell('axis_order', 'lon-lat')} or {spell('axis_order', 'lat-lon')}"
        )
    return axis_order == "lon-lat"
