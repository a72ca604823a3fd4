"""The metrics. Each is one class, which checks features, places them in a space, and measures there.

Methods seek neighbours under a plain norm. A metric that is none, such as haversine, *embeds* its
features as points whose norm orders pairs as the metric does. A length in that space is a *radius*.

The command's `--help` lists these classes, so NumPy and Numba load only when a method is called.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from cardume import quantities
from cardume.errors import InputError
from cardume.spatial import norms
from cardume.spelling import spell

if TYPE_CHECKING:
    from cardume.numeric.arrays import Flags, Floats, Values

METRICS: dict[str, Metric] = {}  # by name; defining a subclass adds it


class Requirement(NamedTuple):
    """What a metric asks of a row, as an error message words it."""

    axis: int | None  # of the feature that is at fault, or None for the row as a whole
    complaint: str  # follows the feature's value, if there is an axis


class Metric:
    """The base of all metrics. As it stands, it is the Euclidean distance between the features."""

    name: ClassVar[str]
    norm: ClassVar[int] = norms.EUCLIDEAN
    formula: ClassVar[int] = norms.ROOT_OF_SQUARES
    has_means: ClassVar[bool] = False  # whether k-means and Ward's linkage can average its points
    unit: ClassVar[float] = 1.0  # the distance of rows whose points are 1 apart, if they are near
    is_angular: ClassVar[bool] = False  # whether only the direction of a row counts
    is_geographic: ClassVar[bool] = False  # whether the features are a latitude and a longitude
    requirements: ClassVar[Mapping[str, Requirement]] = {}

    def __init_subclass__(cls) -> None:
        METRICS[cls.name] = cls()

    @property
    def keeps_features(self) -> bool:
        """Return whether the points are the features themselves."""
        return type(self).embed is Metric.embed

    @property
    def on_sphere(self) -> bool:
        """Return whether the points are unit vectors."""
        return self.is_angular or self.is_geographic

    def check_features(self, dimensions: int) -> None:
        """Raise if the metric cannot take these features. `dimensions` is 0 while it is unknown."""

    def check_scale(self, scale: str) -> None:
        """Raise if the metric cannot take features that are scaled in this way."""

    def unmet(self, features: Floats) -> dict[str, Flags]:
        """For each of the `requirements`, flag the rows of the (n, d) features that fail it."""
        return {}

    def axes(self, dimensions: int) -> int:
        """Return how many coordinates the points of so many features have."""
        return dimensions

    def embed(self, features: Values) -> Floats:
        """Return the (n, axes) points of the (n, d) features."""
        from cardume.numeric.arrays import widened

        return widened(features)

    def parse_length(self, eps: float | str | None, option: str = "eps") -> float:
        """Return the distance that the user means by `eps`. None is no limit."""
        if isinstance(eps, str):
            raise InputError(
                f"{spell(option, eps)} has a unit, which needs {spell('metric', Haversine.name)}, "
                f"or points with a coordinate system and no {spell('scale')}"
            )
        return math.inf if eps is None else eps

    def format_length(self, distance: float) -> float | str:
        """Return a distance as `parse_length` takes it."""
        return distance

    def to_radius(self, distance: float) -> float:
        """Return how far apart two points are if their rows are this distance apart."""
        return distance

    def to_distances(self, radii: Floats) -> Floats:
        """Return the distances of rows whose points are these radii apart."""
        return radii

    def from_squares(self, squares: Floats) -> Floats:
        """Return the distances of rows from the squared Euclidean distances of their points."""
        return self.to_distances(squares**0.5)

    def farthest(self, axes: int, largest: float) -> float:
        """Return a bound on the distances among points with no coordinate above `largest`."""
        return max(4 * axes * largest, 1)

    def to_average(self, features: Floats, points: Floats | None = None) -> Floats:
        """Return the values whose mean gives a centre. `points` spares embedding them again."""
        return features

    def centres(self, means: Floats) -> Floats:
        """Return centres in the features' units, from the means of `to_average`."""
        return means

    def to_bound(self, features: Floats) -> Floats:
        """Return the columns whose least and greatest values give a bounding box."""
        return features

    def corners(self, low: Floats, high: Floats, dimensions: int) -> tuple[Floats, Floats]:
        """Return the boxes' (k, d) corners, from the least and greatest values of `to_bound`."""
        return low[:, :dimensions], high[:, :dimensions]


class Euclidean(Metric):
    """The root of the sum of the squared differences."""

    name = "euclidean"
    has_means = True


class Manhattan(Metric):
    """The sum of the absolute differences."""

    name = "manhattan"
    norm = norms.MANHATTAN
    formula = norms.SUM_OF_ABSOLUTES


class Chebyshev(Metric):
    """The largest absolute difference."""

    name = "chebyshev"
    norm = norms.CHEBYSHEV
    formula = norms.LARGEST_ABSOLUTE


class Cosine(Metric):
    """One minus the cosine of the angle, which is half the squared chord between unit vectors."""

    name = "cosine"
    formula = norms.HALF_OF_SQUARES
    has_means = True
    is_angular = True
    requirements: ClassVar = {
        "direction": Requirement(None, "a zero vector, which has no direction")
    }

    def unmet(self, features: Floats) -> dict[str, Flags]:
        return {"direction": ~features.any(axis=1)}

    def embed(self, features: Values) -> Floats:
        from cardume.spatial import sphere

        return sphere.unit_rows(features)

    def to_radius(self, distance: float) -> float:
        return math.sqrt(2 * distance)

    def to_distances(self, radii: Floats) -> Floats:
        return radii**2 / 2

    def from_squares(self, squares: Floats) -> Floats:
        return squares / 2


class Haversine(Metric):
    """Metres along the globe. Points are unit vectors, whose chords order pairs as the arcs do."""

    name = "haversine"
    formula = norms.ARC_OF_CHORD
    unit = quantities.EARTH_RADIUS
    is_geographic = True
    requirements: ClassVar = {
        "latitude": Requirement(
            0, ", which is no latitude (the columns may be swapped, or need the metric euclidean)"
        ),
        "longitude": Requirement(1, ", which is no longitude"),
    }

    def check_features(
        self,
        dimensions: int,
    ) -> None:
        if dimensions not in (0, 2):
            raise InputError(
                f"haversine takes 2 features, a latitude and a longitude, not {dimensions}"
            )

    def check_scale(self, scale: str) -> None:
        if scale != "none":
            raise InputError(
                f"haversine measures the globe as it is, and takes no {spell('scale')}"
            )

    def unmet(self, features: Floats) -> dict[str, Flags]:
        from cardume.spatial import sphere

        return dict(zip(self.requirements, sphere.off_the_globe(features), strict=True))

    def axes(self, dimensions: int) -> int:
        return 3

    def embed(self, features: Floats) -> Floats:
        from cardume.spatial import sphere

        return sphere.to_vectors(features)

    def parse_length(self, eps: float | str | None, option: str = "eps") -> float:
        if eps is None:
            return math.inf
        if not isinstance(eps, str):
            raise InputError(
                f"under haversine {spell(option)} needs a unit of m, km or mi, as in {eps:g}km"
            )
        return quantities.metres(eps)

    def format_length(self, distance: float) -> float | str:
        return f"{distance:g}m" if distance < 1000 else f"{distance / 1000:g}km"

    def to_radius(self, distance: float) -> float:
        from cardume.spatial import sphere

        return sphere.chord_of(distance)

    def to_distances(self, radii: Floats) -> Floats:
        from cardume.spatial import sphere

        return sphere.metres_of(radii)

    def farthest(self, axes: int, largest: float) -> float:
        return 4 * self.unit

    def to_average(self, features: Floats, points: Floats | None = None) -> Floats:
        return self.embed(features) if points is None else points

    def centres(self, means: Floats) -> Floats:
        from cardume.spatial import sphere

        return sphere.to_degrees(means[:, :3])

    def to_bound(self, features: Floats) -> Floats:
        from cardume.spatial import sphere

        return sphere.to_bounded(features)

    def corners(self, low: Floats, high: Floats, dimensions: int) -> tuple[Floats, Floats]:
        from cardume.spatial import sphere

        return sphere.to_box(low, high)


DEFAULT_METRIC = METRICS[Euclidean.name]
