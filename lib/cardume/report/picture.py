"""Projects the sampled points onto two dimensions, and draws them as an image."""

import base64
import io
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cardume.charts.chart import Axis, Chart, Panel
from cardume.charts.legend import Legend
from cardume.metrics import METRICS
from cardume.numeric.arrays import Floats, Ints
from cardume.report.sample import ReportSample
from cardume.spatial.sketch import principal_axes
from cardume.spatial.sphere import says_latitude, says_longitude, unit_rows

_PIXELS = 1_100_000
_ASPECTS = (1.35, 2.4)  # the least and greatest width over height, where proportions are kept
# Pairs of a number of rows and the radius of a dot for up to so many. Beyond them the radius is 1.
_RADII = ((300, 7), (2_000, 5), (10_000, 3), (60_000, 2))
_SPECKS = 3_000  # clustered rows that fall on fewer pixels than this get larger dots
_OUTLIER_SHARE = 0.002  # of the rows on each side may be left out, if they would squeeze the others


class _Projection(NamedTuple):
    """The sample in two dimensions, with the axes' labels and a note on how it was projected."""

    points: Floats  # (n, 2)
    labels: tuple[str, str]
    proportion: float | None  # the length of a unit of x over that of y, if it is to be kept
    note: str
    on_globe: bool = False


def draw_points(sample: ReportSample, legend: Legend, parameters: Mapping[str, Any]) -> Panel:
    """Return the scatter plot of the sample, with each featured cluster's number on it."""
    projection = _project(sample, parameters)
    chart = _empty_chart(projection)
    across = chart.x.place(projection.points[:, 0])
    up = chart.y.place(projection.points[:, 1])
    inside = (across >= 0) & (across <= 100) & (up >= 0) & (up <= 100)
    chart.image = _paint(across[inside], up[inside], sample.labels[inside], legend, chart.aspect)

    for cluster in legend.featured.tolist():
        members = projection.points[(sample.labels == cluster) & inside]
        if not len(members):
            continue
        # The badge goes on the member nearest to the median, unless another badge is too close.
        spans = np.array([chart.x.high - chart.x.low, chart.y.high - chart.y.low])
        distances = abs((members - np.median(members, axis=0)) / spans).sum(axis=1)
        middle = members[distances.argmin()]
        badge = chart.mark(
            middle[0], middle[1], legend.colour(cluster), str(legend.numbers[cluster])
        )
        if all(abs(badge.x - other.x) > 5 or abs(badge.y - other.y) > 6 for other in chart.badges):
            chart.badges.append(badge)

    notes = [projection.note]
    if len(projection.points) < sample.rows:
        notes.append(f"A random {len(projection.points):,} of the {sample.rows:,} rows.")
    if len(projection.points) > _RADII[-1][0]:
        notes.append("Deeper colour is denser.")
    if (sample.labels < 0).any():
        notes.append("Noise is grey.")
    if not inside.all():
        notes.append(f"{np.sum(~inside):,} stray points lie outside the frame.")
    return Panel("The points", " ".join(filter(None, notes)), chart)


def _project(sample: ReportSample, parameters: Mapping[str, Any]) -> _Projection:
    """Project the sample onto a plane.

    One feature is spread upwards at random, two are shown as they are or as a map, and more are
    reduced to two principal components.
    """
    features = sample.features
    names = sample.names
    is_scaled = parameters["scale"] != "none"
    metric = METRICS[parameters["metric"]]
    if len(names) == 1:
        jitter = np.random.default_rng(0).random(len(features))
        return _Projection(
            np.column_stack([features, jitter]), (names[0], ""), None, "Spread upwards at random."
        )
    if len(names) == 2:
        latitude_first = says_latitude(names[0]) and says_longitude(names[1])
        up = 0 if metric.is_geographic or latitude_first else 1
        is_named = says_latitude(names[up]) and says_longitude(names[1 - up])
        if metric.is_geographic or (is_named and (abs(features[:, up]) <= 90).all()):
            return _on_globe(features[:, up], features[:, 1 - up], (names[1 - up], names[up]))
        return _Projection(features, (names[0], names[1]), None if is_scaled else 1.0, "")

    largest = abs(features).max(axis=0 if is_scaled else None)
    points = features / (largest + 1e-300)  # squares must not overflow
    if is_scaled:
        points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    points = unit_rows(points) if metric.is_angular else points
    points = points - points.mean(axis=0)
    axes = principal_axes(points[:: len(points) * len(names) // 1_000_000 + 1])[:, :2]
    projected = np.pad(points @ axes, ((0, 0), (0, 2 - axes.shape[1])))
    kept = projected.var(axis=0).sum() / (points.var(axis=0).sum() or 1)
    note = f"Two principal components, with {kept:.0%} of the variance of {len(names):,} features."
    return _Projection(
        projected / (projected.std(axis=0).max() or 1),
        ("first component", "second component"),
        1.0,
        note,
    )


def _on_globe(latitudes: Floats, longitudes: Floats, labels: tuple[str, str]) -> _Projection:
    """Return a map that is cut at the antimeridian, or at the widest gap if rows lie astride it."""
    longitudes = (longitudes + 180) % 360 - 180
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps.max() > gaps[-1] + 60:
        longitudes = np.where(longitudes <= ordered[gaps.argmax()], longitudes + 360, longitudes)
    middle = (latitudes.min() + latitudes.max()) / 2
    proportion = max(math.cos(math.radians(middle)), 1e-4) if np.ptp(latitudes) < 100 else 1.0
    return _Projection(
        np.column_stack([longitudes, latitudes]),
        labels,
        proportion,
        "In true proportions at the middle latitude.",
        True,
    )


def _empty_chart(projection: _Projection) -> Chart:
    """Return a chart whose axes frame the points, except for far outliers."""
    ranges = []
    for values in projection.points.T:
        # Halving keeps the sums and differences of huge values finite.
        quantiles = [0, _OUTLIER_SHARE, 1 - _OUTLIER_SHARE, 1]
        least, low, high, most = np.quantile(values / 2, quantiles, method="nearest")
        if not 0 < 3 * (high - low) < most - least:
            low, high = least, most
        if high > low:
            half_span = max(float(high - low) * 1.07, abs(low) * 1e-9)
        else:
            half_span = abs(low) / 50 or 1.0
        ranges.append([float(low + high), half_span])
    (x, width), (y, height) = ranges  # centres, and half of each span

    aspect = 1.7 if projection.labels[1] else 3.2
    if projection.proportion and (projection.on_globe or 1 / 3 < width / height < 6):
        natural = width * projection.proportion / height
        aspect = min(max(natural, _ASPECTS[0]), _ASPECTS[1])
        width, height = width * max(1, aspect / natural), height * max(1, natural / aspect)
    unit = "°" if projection.on_globe else ""
    across = Axis(projection.labels[0], x - width, x + width, unit=unit, wraps=projection.on_globe)
    up = Axis(projection.labels[1], y - height, y + height, unit=unit)
    return Chart(across, up, round(aspect, 3))


def _dot_pixels(
    rows: Ints, pixel_y: Ints, pixel_x: Ints, radius: int, shape: tuple[int, int]
) -> tuple[Ints, Ints]:
    """Return two parallel arrays: the row and the flat pixel index, for each pixel of each dot."""
    steps = range(-radius, radius + 1)
    limit = radius * (radius + 1) if radius > 1 else radius * radius
    disc = np.array([(a, b) for a in steps for b in steps if a * a + b * b <= limit])
    places = (pixel_y[rows, None] + disc[:, 0], pixel_x[rows, None] + disc[:, 1])
    return rows.repeat(len(disc)), np.ravel_multi_index(places, shape, "clip").ravel()


def _paint(across: Floats, up: Floats, labels: Ints, legend: Legend, aspect: float) -> str:
    """Return the points at these positions as a PNG in Base64.

    A pixel has the mean colour of its clustered rows, or else the colour of noise. The more rows it
    has, the deeper its colour.
    """
    radius = next((radius for rows, radius in _RADII if len(labels) <= rows), 1)
    height = round(math.sqrt(_PIXELS / aspect))
    width = round(height * aspect)
    pixel_y = np.round((100 - up) / 100 * (height - 1)).astype(np.int64)
    pixel_x = np.round(across / 100 * (width - 1)).astype(np.int64)
    spots, first = np.unique(np.where(labels < 0, -1, pixel_y * width + pixel_x), return_index=True)
    rows, pixels = _dot_pixels(np.arange(len(labels)), pixel_y, pixel_x, radius, (height, width))
    if len(spots) < _SPECKS and radius < 3:  # clusters that are mere specks get larger dots
        more = _dot_pixels(first[spots >= 0], pixel_y, pixel_x, 4, (height, width))
        rows, pixels = np.append(rows, more[0]), np.append(pixels, more[1])

    def pixel_sums(weights: Floats) -> np.ndarray:
        """Return, for each painted pixel, the sum of the weights of the rows that cover it."""
        return np.bincount(pixels, weights[rows], width * height)[painted]

    counts = np.bincount(pixels, minlength=width * height)
    painted = np.flatnonzero(counts)
    influence = np.where(labels < 0, 1e-3, 1.0)
    total = pixel_sums(influence)
    colours = legend.colours(labels)
    shades = np.column_stack([pixel_sums(channel * influence) / total for channel in colours.T])
    if len(labels) <= _RADII[1][0]:
        faintest = 0.8
    elif radius > 1:
        faintest = 0.6
    else:
        faintest = 0.42
    depth = np.log(counts[painted]) / np.log(max(np.quantile(counts[painted], 0.99), 4))
    opacity = np.round((faintest + (1 - faintest) * depth.clip(max=1)) * 16)[:, None] / 16
    image = np.full((width * height, 3), 255, np.uint8)
    image[painted] = 255 - (255 - shades) * opacity * np.where(total < 0.999, 0.8, 1)[:, None]
    png = io.BytesIO()
    Image.fromarray(image.reshape(height, width, 3)).save(png, "PNG", compress_level=2)
    return base64.b64encode(png.getvalue()).decode()
