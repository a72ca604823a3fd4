"""A polygon around each cluster of points in the plane, which follows its shape.

A cluster's bounding box is divided into `SIDE` × `SIDE` *cells*, and only which of them have points
matters. The outline is the concave hull of those cells' centres, widened so that it covers the cells.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import lean_kernel

SIDE = 128
CELL_BITS = 14
_LEAST_CELL = 1e-9  # of a coordinate, so that a point or a line still gets an area
# A hull's edges may be this long, over the root of its cells, as a share of the longest that there is.
_LOOSENESS, _LEAST_RATIO, _CONVEX_RATIO = 4.0, 0.08, 0.55
_SMOOTHING = 0.5  # cells
_MARGIN = 1.25  # times what must be covered, as the corners of a widened shape are cut
_HALF_DIAGONAL = 0.5**0.5


class Grids(NamedTuple):
    """Each cluster's grid, as (clusters, 2) arrays with x first."""

    low: Floats
    cell: Floats  # the size of one
    wraps: bool  # whether x is a longitude, which may then run past 180

    @classmethod
    def over(cls, low: Floats, high: Floats, wraps: bool) -> "Grids":
        """Return grids over these boxes. One that crosses the antimeridian has its greater x low."""
        high = np.where(high < low, high + 360, high)
        least = _LEAST_CELL * np.maximum(abs(low), abs(high))
        cell = np.maximum(high / SIDE - low / SIDE, least)
        return cls(low, np.where(cell > 0, cell, _LEAST_CELL), wraps)

    def occupied(self, points: Floats, clusters: Ints) -> Ints:
        """Return the distinct cells of the (n, 2) points, each packed with its cluster, rising."""
        cells = np.empty(len(points), np.int64)
        recent = np.full(2**18, -1, np.int64)
        return distinct(cells[: _locate(points, clusters, self, recent, cells)])


def distinct(cells: Ints) -> Ints:
    """Return the distinct values, rising."""
    cells = np.sort(cells)
    return cells[np.diff(cells, prepend=-1) != 0]


@lean_kernel
def _locate(points: Floats, clusters: Ints, grids: Grids, recent: Ints, cells: Ints) -> int:
    """Write the packed cells of the (n, 2) points that have a cluster, and return how many.

    `recent` is a cache of cells, with a power of two of slots, which spares the sort most repeats.
    """
    count = 0
    for row, cluster in enumerate(clusters):
        if cluster < 0:
            continue
        x = points[row, 0]
        if grids.wraps:
            x = x - 360.0 * (x > 180) + 360.0 * (x < -180)
            x += 360.0 * (x < grids.low[cluster, 0])
        column = (x / 2 - grids.low[cluster, 0] / 2) / (grids.cell[cluster, 0] / 2)
        line = (points[row, 1] / 2 - grids.low[cluster, 1] / 2) / (grids.cell[cluster, 1] / 2)
        cell = np.int64(cluster) << CELL_BITS | min(int(column), SIDE - 1) * SIDE + min(
            int(line), SIDE - 1
        )
        slot = (cell + np.int64(cluster) * 40_503) & len(recent) - 1
        cells[count] = cell
        count += recent[slot] != cell
        recent[slot] = cell
    return count


def outline_cells(cells: Ints, grids: Grids) -> tuple[Ints, Any]:
    """Return the clusters that the distinct, rising cells belong to, and an array of their polygons."""
    clusters, starts, counts = np.unique(cells >> CELL_BITS, return_index=True, return_counts=True)
    owners = np.repeat(np.arange(len(clusters)), counts)
    centres = np.column_stack(np.divmod(cells & 2**CELL_BITS - 1, SIDE)) + 0.5
    ratios = np.maximum(_LOOSENESS / np.sqrt(counts), _LEAST_RATIO)
    is_convex = ratios >= _CONVEX_RATIO

    hulls = np.empty(len(clusters), object)
    few = is_convex[owners]
    if few.any():
        paths = _paths(centres[few], np.cumsum(is_convex)[owners[few]] - 1)
        hulls[is_convex] = shapely.convex_hull(paths)
    for at in np.flatnonzero(~is_convex).tolist():
        hulls[at] = _concave_hull(centres[starts[at] : starts[at] + counts[at]], ratios[at])
    hulls[~is_convex] = shapely.simplify(hulls[~is_convex], _SMOOTHING)
    margins = _MARGIN * (_HALF_DIAGONAL + _SMOOTHING * ~is_convex)
    polygons = shapely.buffer(hulls, margins, quad_segs=2)

    vertices, of = shapely.get_coordinates(polygons, return_index=True)
    shapely.set_coordinates(polygons, grids.low[clusters[of]] + vertices * grids.cell[clusters[of]])
    return clusters, _within_the_globe(polygons) if grids.wraps else polygons


def _paths(points: Floats, owners: Ints) -> Any:
    """Return a line through each owner's points, which is much cheaper to make than a multipoint."""
    repeats = 1 + (np.bincount(owners) == 1)[owners]  # a line needs two
    return shapely.linestrings(points.repeat(repeats, axis=0), indices=owners.repeat(repeats))


def _concave_hull(centres: Floats, ratio: float) -> Any:
    """Return a hull with holes. It is made from the cells at the edges, as the others change nothing."""
    is_inner = _have_all_neighbours(centres.astype(np.int64))
    hull = shapely.concave_hull(shapely.linestrings(centres[~is_inner]), ratio, allow_holes=True)
    inner = centres[is_inner].T
    if not inner.size:
        return hull
    holes = [
        ring
        for ring in hull.interiors
        if not shapely.contains_xy(shapely.Polygon(ring), *inner).any()
    ]
    hull = shapely.Polygon(hull.exterior, holes)
    shapely.prepare(hull)
    return hull if shapely.intersects_xy(hull, *inner).all() else hull.convex_hull


def _have_all_neighbours(cells: Ints) -> Flags:
    """Flag those of the (n, 2) cells whose eight neighbours are all among them."""
    occupied = np.zeros((SIDE + 2, SIDE + 2), np.bool_)
    occupied[cells[:, 0] + 1, cells[:, 1] + 1] = True
    across = occupied[:-2] & occupied[1:-1] & occupied[2:]
    return (across[:, :-2] & across[:, 1:-1] & across[:, 2:])[cells[:, 0], cells[:, 1]]


def _within_the_globe(polygons: Any) -> Any:
    """Cut the polygons at the poles, and in two at the antimeridian, as GeoJSON asks."""
    west, south, east, north = shapely.bounds(polygons).T
    globe = shapely.box(-180, -90, 180, 90)
    for at in np.flatnonzero((west < -180) | (east > 180) | (south < -90) | (north > 90)).tolist():
        copies = [
            shapely.transform(polygons[at], partial(np.add, (turn, 0))) for turn in (-360, 0, 360)
        ]
        parts = shapely.get_parts(shapely.intersection(copies, globe))
        polygons[at] = shapely.union_all(parts[shapely.area(parts) > 0])
    return polygons
