"""The data of the report's map: sampled points, outlines, and where each listed cluster lies."""

import base64
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.charts.chart import as_text
from cardume.charts.legend import PALETTE, Legend
from cardume.data.layout import Layout
from cardume.data.plane import boxes_in
from cardume.errors import require_extra
from cardume.numeric.arrays import Floats
from cardume.report.projection import Projection
from cardume.report.sample import ReportSample
from cardume.run.outlines import GEOMETRY

_MAX_VERTICES = 100_000


class Map(NamedTuple):
    """The map's note, and what `page.js` draws it from."""

    note: str
    data: dict[str, Any]


def make_map(
    sample: ReportSample, projection: Projection, legend: Legend, listed: pa.Table, layout: Layout
) -> Map:
    """Return the map of the sample, with the boxes and any outlines of the `listed` clusters."""
    frame = np.array(projection.frame())
    origin, scale = frame[:, 0] / 2 + frame[:, 1] / 2, frame[:, 1] / 2 - frame[:, 0] / 2

    def packed(points: Floats) -> str:
        """Single precision is enough once the points are measured from the middle of the frame."""
        return _base64(((points / 2 - origin / 2) / (scale / 2)).clip(-1e38, 1e38).astype("<f4"))

    shades = legend.shades(sample.labels)
    # Noise is drawn first, and the largest last.
    order = np.argsort(-shades.astype(np.int8), kind="stable")
    data = {
        "frame": frame.tolist(),
        "origin": origin.tolist(),
        "scale": scale.tolist(),
        "labels": list(map(as_text, projection.labels)),
        "keepsProportions": projection.keeps_proportions,
        "onGlobe": projection.on_globe,
        "metres": projection.metres,
        "points": packed(projection.points[order]),
        "clusters": _base64(np.append(legend.numbers, -1).astype("<i4")[sample.labels[order]]),
        "runs": list(
            zip(PALETTE, np.bincount(shades, minlength=len(PALETTE)).tolist(), strict=True)
        )[::-1],
        "badges": _badges(sample, projection, legend, frame),
        "boxes": [],
        "outlines": [],
    }
    notes = [projection.note]
    if len(projection.points) < sample.rows:
        notes.append(f"A random {len(projection.points):,} of the {sample.rows:,} rows.")
    if (sample.labels < 0).any():
        notes.append("Noise is grey.")
    if strays := np.sum(
        ((projection.points < frame[:, 0]) | (projection.points > frame[:, 1])).any(axis=1)
    ):
        notes.append(f"{strays:,} stray points lie outside the first view.")

    if len(sample.names) == 2 and len(listed):
        corners = np.hstack([projection.placed(each) for each in boxes_in(listed, layout)])
        corners[:, 2] += 360.0 * (corners[:, 2] < corners[:, 0])
        data["boxes"] = [None if np.isnan(box).any() else box.tolist() for box in corners]
        if GEOMETRY in listed.column_names:
            rings, drawn = _outlines(listed, legend)
            data["outlines"] = [
                (PALETTE[shade], packed(projection.placed(own))) for shade, own in rings
            ]
            if drawn < len(legend.sizes):
                notes.append(f"The {drawn:,} largest clusters have their outlines.")
    return Map(" ".join(filter(None, notes)), data)


def _base64(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _badges(
    sample: ReportSample, projection: Projection, legend: Legend, frame: Floats
) -> list[dict[str, Any]]:
    """Return a label on a central point of each featured cluster, unless another is too close."""
    badges: list[dict[str, Any]] = []
    taken: list[Floats] = []
    halves = frame[:, 1] / 2 - frame[:, 0] / 2
    for cluster in legend.featured.tolist():
        members = projection.points[sample.labels == cluster]
        if not len(members):
            continue
        shares = members / 4 / halves * 2  # of the frame
        central = abs(shares - np.median(shares, axis=0)).sum(axis=1).argmin()
        if all(abs(shares[central] - other).max() > 0.05 for other in taken):
            taken.append(shares[central])
            x, y = members[central].tolist()
            badges.append(
                {
                    "x": x,
                    "y": y,
                    "text": str(legend.numbers[cluster]),
                    "colour": legend.colour(cluster),
                }
            )
    return badges


def _outlines(listed: pa.Table, legend: Legend) -> tuple[list[tuple[int, Floats]], int]:
    """Return each colour's rings, with NaN between them, and of how many clusters they are."""
    shapely = require_extra("shapely", "geo", "a report with outlines")
    stored = listed[GEOMETRY].to_numpy(zero_copy_only=False)
    is_text = listed[GEOMETRY].type != pa.binary()
    polygons = (
        shapely.from_wkt(stored, on_invalid="ignore") if is_text else shapely.from_wkb(stored)
    )
    drawn = int(np.searchsorted(np.cumsum(shapely.get_num_coordinates(polygons)), _MAX_VERTICES))
    parts, cluster_of_part = shapely.get_parts(polygons[:drawn], return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    shades = legend.shades(legend.positions(listed["cluster"].to_numpy()))[
        cluster_of_part[part_of_ring]
    ]
    by_shade = []
    for shade in np.unique(shades).tolist():
        vertices, ring = shapely.get_coordinates(rings[shades == shade], return_index=True)
        by_shade.append(
            (shade, np.insert(vertices, np.flatnonzero(np.diff(ring)) + 1, np.nan, axis=0))
        )
    return by_shade, drawn
