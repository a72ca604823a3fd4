"""Projects the sampled rows onto the plane of the report's map."""

import math
from typing import NamedTuple

import numpy as np

from cardume.data.layout import Layout
from cardume.data.plane import crs_of, is_y_first
from cardume.numeric.arrays import Floats
from cardume.report.sample import ReportSample
from cardume.spatial.sketch import principal_axes
from cardume.spatial.sphere import unit_rows

_OUTLIER_SHARE = 0.002  # of the rows on each side may be left out, if they would squeeze the others


class Projection(NamedTuple):
    """The sample in two dimensions, with the axes' labels and a note on how it was projected."""

    points: Floats  # (n, 2)
    labels: tuple[str, str]
    note: str = ""
    keeps_proportions: bool = False
    on_globe: bool = False
    metres: float | None = None  # in a unit of a flat map
    cut: float = -math.inf  # the longitude up to which points are drawn a turn further east

    @property
    def is_of_places(self) -> bool:
        """Return whether it is a map of the ground."""
        return self.on_globe or self.metres is not None

    def placed(self, points: Floats) -> Floats:
        """Return other (n, 2) points, which have x first, where the map has them."""
        return np.column_stack([points[:, 0] + 360.0 * (points[:, 0] <= self.cut), points[:, 1]])

    def frame(self) -> list[list[float]]:
        """Return the range of each axis that shows the points, except for far outliers."""
        ranges = []
        for values in self.points.T:
            # Halving keeps the sums and differences of huge values finite.
            quantiles = [0, _OUTLIER_SHARE, 1 - _OUTLIER_SHARE, 1]
            least, low, high, most = np.quantile(values / 2, quantiles, method="nearest").tolist()
            if not 0 < 3 * (high - low) < most - least:
                low, high = least, most
            half_span = (
                max((high - low) * 1.07, abs(low) * 1e-9) if high > low else abs(low) / 50 or 1.0
            )
            ranges.append([max(low + high - half_span, -1e308), min(low + high + half_span, 1e308)])
        return ranges


def project(sample: ReportSample, layout: Layout, is_scaled: bool) -> Projection:
    """Spread one feature upwards at random, show two as they are, and reduce more to two components."""
    features, names = sample.features, sample.names
    if len(names) == 1:
        jitter = np.random.default_rng(0).random(len(features))
        return Projection(
            np.column_stack([features, jitter]), (names[0], ""), "Spread upwards at random."
        )
    if len(names) > 2:
        return _principal_components(features, is_scaled, layout.metric.is_angular)

    across, up = (1, 0) if is_y_first(layout) else (0, 1)
    points, crs = features[:, [across, up]], crs_of(layout)
    if crs and not crs.metres and (abs(points[:, 1]) <= 90).all():
        return _on_globe(points)
    if crs and crs.metres:
        return Projection(
            points, (names[across], names[up]), f"In {crs.name}.", True, metres=crs.metres
        )
    width, height = np.ptp(points / 2, axis=0)
    is_square_enough = height / 3 < width < 6 * height
    return Projection(
        points, (names[across], names[up]), "", bool(is_square_enough) and not is_scaled
    )


def _principal_components(features: Floats, is_scaled: bool, is_angular: bool) -> Projection:
    largest = abs(features).max(axis=0 if is_scaled else None)
    points = features / (largest + 1e-300)  # squares must not overflow
    if is_scaled:
        points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    points = unit_rows(points) if is_angular else points
    points = points - points.mean(axis=0)
    axes = principal_axes(points[:: len(points) * features.shape[1] // 1_000_000 + 1])[:, :2]
    projected = np.pad(points @ axes, ((0, 0), (0, 2 - axes.shape[1])))
    kept = projected.var(axis=0).sum() / (points.var(axis=0).sum() or 1)
    count = features.shape[1]
    note = f"Two principal components, with {kept:.0%} of the variance of {count:,} features."
    projected /= projected.std(axis=0).max() or 1
    return Projection(projected, ("first component", "second component"), note, True)


def _on_globe(degrees: Floats) -> Projection:
    """Return a map that is cut at the antimeridian, or at the widest gap if rows lie astride it."""
    longitudes = degrees[:, 0] - 360.0 * (degrees[:, 0] > 180) + 360.0 * (degrees[:, 0] < -180)
    points = np.column_stack([longitudes, degrees[:, 1]])
    found = Projection(points, ("longitude", "latitude"), keeps_proportions=True, on_globe=True)
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps.max() <= gaps[-1] + 60:
        return found
    cut = float(ordered[gaps.argmax()] + gaps.max() / 2)
    found = found._replace(cut=cut, note="Longitudes run on past 180°.")
    return found._replace(points=found.placed(points))
