"""DBSCAN's panels in the report: the k-distance curve, and the load of each tile."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cardume import quantities
from cardume.charts.chart import ACCENT, MUTED, Axis, Chart, Panel
from cardume.charts.common import bar_chart
from cardume.charts.view import Aggregation, ReportRows, ReportView
from cardume.data.tiling import sample_points
from cardume.methods.clustering import Clustering
from cardume.methods.dbscan.clustering import DBSCANClustering
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.settings import DBSCANSettings
from cardume.methods.dbscan.suggest import MAX_MIN_POINTS
from cardume.numeric.arrays import Floats
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.neighbours import closest

_TILE_BARS = 128
_QUERY_ROWS = (100, 300)  # of the k-distance curve, at least and at most
_REACH = 3  # times eps
_NEIGHBOUR_VALUES = 1_000_000


def dbscan_panels(view: ReportView) -> Iterator[Panel]:
    """Yield the k-distance curve, if it was measured, and the tiles, if there were several."""
    if view.measured is not None and np.isfinite(view.measured).any():
        yield _k_distances(view.summary["parameters"], view.measured)
    if len(tiles := view.summary.get("tiles", ())) > 1:
        yield _tiles(tiles, view.summary["crowd_rows"])


def measure_k_distances(rows: ReportRows, found: Clustering | None) -> Aggregation | None:
    """Measure, for a sample, how far each row must reach to be core. The result is sorted."""
    parameters = rows.summary["parameters"]
    if not 2 <= parameters["min_points"] <= MAX_MIN_POINTS:
        return None
    if isinstance(found, DBSCANClustering):
        neighbourhood, sample = found.neighbourhood, found.sample
    else:
        settings = DBSCANSettings.from_values(parameters)
        neighbourhood = Neighbourhood.fit(
            rows.table.rows, rows.table.layout, settings, settings.eps
        )
        sample = CountedPoints(np.empty((0, 0)))

    queries = _query_points(rows, neighbourhood, sample)
    # Where most rows are clustered, the curve need not be followed far past eps, which is costly.
    is_mostly_noise = rows.summary["noise"] > rows.table.rows.count / 2
    radius = neighbourhood.radius
    reach = radius.within(math.inf if is_mostly_noise else _REACH * radius.length)
    search = partial(closest, queries, radius=reach, min_weight=neighbourhood.min_weight)
    if len(sample.points):  # the sample bounds each distance, which prunes the search
        search = partial(search, at_most=search(sample)[1])
    return Aggregation(
        of_block=lambda block: search(neighbourhood.locate(block))[0],
        combine=lambda a, b: search(CountedPoints.stack([a, b]))[0],
        finish=lambda nearest: np.sort(neighbourhood.space.to_distances(search(nearest)[1])),
    )


def _query_points(rows: ReportRows, neighbourhood: Neighbourhood, sample: CountedPoints) -> Floats:
    """Return the points of the curve: some of the plan's sample, or else of a new one."""
    values_per_query = neighbourhood.min_points * len(neighbourhood.radius.along)
    size = int(np.clip(_NEIGHBOUR_VALUES // values_per_query, *_QUERY_ROWS))
    if not len(sample.points):
        labelled_rows = replace(rows.table.rows, blocks=rows.labelled.map(lambda part: part.block))
        sample = sample_points(labelled_rows, neighbourhood.locate, 2 * size)
    return sample.points[np.random.default_rng(0).permutation(len(sample.points))[:size]]


def _k_distances(parameters: Mapping[str, Any], distances: np.ndarray) -> Panel:
    """Draw the sorted k-distances, with a line at eps."""
    spelled_eps = parameters["eps"]
    finite = distances[np.isfinite(distances)]
    eps = quantities.metres(spelled_eps) if isinstance(spelled_eps, str) else spelled_eps
    top = max(2.5 * eps, 1.1 * float(np.quantile(finite, 0.9)))
    label = "distance, m" if isinstance(spelled_eps, str) else "distance"
    chart = Chart(Axis("rows, from the densest", 0, 100, unit="%"), Axis(label, 0, top))
    chart.line(np.linspace(0, 100, len(distances))[: len(finite)], finite.clip(max=10 * top))
    chart.level(eps, f"eps {spelled_eps}")
    note = (
        f"How far a row must reach for {parameters['min_points']:,} points, from "
        f"{len(distances):,} sampled rows. Below the line they are core: "
        f"{np.mean(distances <= eps):.0%}."
    )
    return Panel("The k-distance curve", note, chart)


def _tiles(tiles: list[Mapping[str, Any]], hotspot_rows: int) -> Panel:
    """Draw a bar of each tile's own rows and halo rows."""
    loads = np.array([tile["rows"] + tile["halo_rows"] for tile in tiles])
    # Of many tiles, the heaviest of each run stands for it.
    shown = [
        tiles[run[loads[run].argmax()]]
        for run in np.array_split(np.arange(len(tiles)), min(len(tiles), _TILE_BARS))
    ]
    chart = bar_chart(
        "tile", [tile["tile"] for tile in shown], Axis("rows", 0, max(loads.max(), 1) * 1.06, True)
    )
    for at, tile in enumerate(shown):
        text = "tile {tile}: {rows:,} rows, {halo_rows:,} in its halo, {seconds} s".format(**tile)
        chart.bar((at - 0.4, at + 0.4), (0, tile["rows"]), ACCENT, text)
        chart.bar(
            (at - 0.4, at + 0.4), (tile["rows"], tile["rows"] + tile["halo_rows"]), MUTED, text
        )
    chart.key = {"its own rows": ACCENT, "halo": MUTED}
    slowest = max(tile["seconds"] for tile in tiles)
    note = f"The heaviest of {len(tiles):,} tiles had {loads.max() / max(loads.mean(), 1):.2f} "
    note += f"times the mean load. The slowest took {slowest:.2g} s."
    if hotspot_rows:
        note += f" {hotspot_rows:,} more rows were in hotspots."
    return Panel("Tiles", note, chart)
