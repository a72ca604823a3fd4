"""Geometry on the sphere, for the haversine and cosine metrics.

A latitude and a longitude become a unit vector. The *chord*, the straight line between two such
vectors, orders pairs as the arc along the globe does.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from cardume.errors import InputError
from cardume.numeric.arrays import Flags, Floats, Values
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.quantities import EARTH_RADIUS

_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(9, 0, -1))
_WORDS = {
    "lat": "latitude",
    "latitude": "latitude",
    "lon": "longitude",
    "lng": "longitude",
    "long": "longitude",
    "longitude": "longitude",
}
_ELSEWHERE = 1000.0  # beyond any longitude


def says_latitude(name: str) -> bool:
    """Return whether a column's name has a word for latitude, and none for longitude."""
    return _kinds_in(name) == {"latitude"}


def says_longitude(name: str) -> bool:
    """Return whether a column's name has a word for longitude, and none for latitude."""
    return _kinds_in(name) == {"longitude"}


def has_longitude_first(names: Sequence[str]) -> bool:
    """Return whether the names of two columns say that the longitude comes first."""
    if len(names) != 2:
        return False
    for kind, says in (("latitude", says_latitude), ("longitude", says_longitude)):
        if all(map(says, names)):
            raise InputError(
                "haversine takes a latitude and a longitude, "
                f"and both {names[0]!r} and {names[1]!r} name a {kind}"
            )
    return says_longitude(names[0]) or says_latitude(names[1])


def _kinds_in(name: str) -> set[str]:
    """Return which of "latitude" and "longitude" the words in a column's name stand for."""
    words = (word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name))
    return {_WORDS[word] for word in words if word in _WORDS}


def chord_of(metres: float) -> float:
    """Return the chord under an arc of this length. From half the globe on, it exceeds every chord."""
    angle = metres / EARTH_RADIUS
    return 2 * math.sin(angle / 2) if angle < math.pi else 3.0


def metres_of(chords: Floats) -> Floats:
    """Return the lengths of the arcs over these chords. An infinite chord stays infinite."""
    arcs = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / 2, 1))
    return np.where(chords < np.inf, arcs, np.inf)


@kernel
def off_the_globe(degrees: Floats) -> Flags:
    """Return (2, n) flags for the latitudes and longitudes in (n, 2) that are finite but impossible."""
    off = np.empty((2, len(degrees)), np.bool_)
    for row in range(len(degrees)):
        off[0, row] = 90 < abs(degrees[row, 0]) < np.inf
        off[1, row] = 360 < abs(degrees[row, 1]) < np.inf
    return off


def to_vectors(degrees: Floats) -> Floats:
    """Return the (n, 3) unit vectors of the (n, 2) latitudes and longitudes.

    The axes point north, east and towards Greenwich, so that vectors sort by latitude first.
    """
    vectors = np.empty((len(degrees), 3))
    over_ranges(len(degrees), lambda a, b: _to_vectors(degrees[a:b].ravel(), vectors[a:b].ravel()))
    return vectors


def to_degrees(vectors: Floats) -> Floats:
    """Return the (n, 2) latitudes and longitudes of the (n, 3) vectors, which may have any length."""
    north, east, front = vectors.T
    latitude = np.arctan2(north, np.hypot(east, front))
    longitude = np.arctan2(east, front)
    return np.degrees(np.column_stack([latitude, longitude]))


@kernel
def _to_vectors(degrees: Floats, vectors: Floats) -> None:
    """Fill the flat (3n,) `vectors` from the flat (2n,) latitudes and longitudes."""
    for row in range(len(degrees) // 2):
        north, level = _sine_and_cosine(degrees[2 * row])
        east, front = _sine_and_cosine(degrees[2 * row + 1])
        vectors[3 * row] = north
        vectors[3 * row + 1] = level * east
        vectors[3 * row + 2] = level * front


@helper
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Return the sine and the cosine of an angle in degrees.

    Unlike the system's functions, these series give the same bits on every machine, and are exact
    at quarter turns.
    """
    quarters = np.rint(degrees * (1 / 90))
    angle = (degrees - 90 * quarters) * (math.pi / 180)
    square = angle * angle
    odd = even = 0.0
    for at in range(len(_SINE)):
        odd = (odd + _SINE[at]) * square
    for at in range(len(_COSINE)):
        even = (even + _COSINE[at]) * square
    sine = angle + angle * odd
    cosine = 1 + even
    turn = np.int32(quarters)
    sine, cosine = (cosine, -sine) if turn & 1 else (sine, cosine)
    return (-sine, -cosine) if turn & 2 else (sine, cosine)


def to_bounded(degrees: Floats) -> Floats:
    """Return (n, 4) columns whose least and greatest values give `to_box` a box on the globe.

    They are the latitude, the longitude, the longitude if it is eastern, and the longitude if it is
    western.
    """
    latitude, longitude = degrees.T
    longitude = longitude - 360.0 * (longitude > 180) + 360.0 * (longitude < -180)
    is_east = longitude >= 0
    sides = np.where(is_east, longitude, _ELSEWHERE), np.where(is_east, -_ELSEWHERE, longitude)
    return np.column_stack([latitude, longitude, *sides])


def to_box(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the (k, 2) south-west and north-east corners, from the extremes of `to_bounded`.

    A box crosses the antimeridian if that makes it narrower. Its west then has the greater
    longitude.
    """
    crosses = (
        (low[:, 1] < 0)
        & (high[:, 1] >= 0)
        & (high[:, 3] + 360 - low[:, 2] < high[:, 1] - low[:, 1])
    )
    west, east = np.where(crosses, low[:, 2], low[:, 1]), np.where(crosses, high[:, 3], high[:, 1])
    return np.column_stack([low[:, 0], west]), np.column_stack([high[:, 0], east])


def unit_rows(points: Values) -> Floats:
    """Return the (n, d) rows scaled to length 1. A zero row stays zero."""
    units = np.zeros(points.shape)
    grain = 2**18 // points.shape[1] + 1
    over_ranges(len(points), lambda a, b: _unit_rows(points[a:b], units[a:b]), grain)
    return units


@kernel
def _unit_rows(points: Values, units: Floats) -> None:
    """Fill the zeroed (n, d) `units` with each row divided by its length.

    Dividing by the row's largest magnitude first gives v and 3v the same result.
    """
    for row in range(len(points)):
        largest = square = 0.0
        for value in points[row]:
            largest = max(largest, abs(value))
        for axis in range(points.shape[1] if largest else 0):
            units[row, axis] = points[row, axis] / largest
        for axis in range(points.shape[1] if largest else 0):  # apart, so that the others vectorise
            square += units[row, axis] ** 2
        for axis in range(points.shape[1] if largest else 0):
            units[row, axis] /= np.sqrt(square)
