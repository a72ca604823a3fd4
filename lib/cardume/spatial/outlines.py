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
_LOOSENESS, _LEAST_RATIO, _CONVEX_RATIO = 4.0, 0.05, 0.55
_PER_PATCH = 4  # occupied cells, if they are spread evenly over the grid
_SOLID = 1.75  # times as loose, so that a hull does not cut into a cluster's inside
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
    """Return a hull with holes, but none for the gaps that chance leaves between points.

    Square *patches* of cells tell a cluster's inside from its edges. The hull is made from the edges
    alone, unless it then runs into the inside.
    """
    side = SIDE * (_PER_PATCH / len(centres)) ** 0.5
    patches = tuple((centres / side).astype(np.int64).T)
    occupied = np.zeros((int(SIDE / side) + 1,) * 2, np.bool_)
    occupied[patches] = True
    is_inner = _surrounded(occupied)[patches]
    if is_inner.any():
        ratio = min(ratio * _SOLID, 1)
        inside, hollows = centres[is_inner].T, side * (np.argwhere(_surrounded(~occupied)).T + 0.5)
        outer, holes = _hull_and_holes(centres[~is_inner], ratio, side)
        is_false = np.array([shapely.contains_xy(hole, *inside).any() for hole in holes], np.bool_)
        is_mixed = any(shapely.contains_xy(hole, *hollows).any() for hole in holes[is_false])
        if not is_mixed and shapely.intersects_xy(outer, *inside).all():
            return _pierced(outer, holes[~is_false])
    return _pierced(*_hull_and_holes(centres, ratio, side))


def _hull_and_holes(centres: Floats, ratio: float, side: float) -> tuple[Any, Any]:
    """Return a concave hull, filled, and an array of its holes that are larger than four patches."""
    hull = shapely.concave_hull(shapely.linestrings(centres), ratio, allow_holes=True)
    if hull.geom_type != "Polygon":  # as the centres are in a line
        return hull, np.empty(0, object)
    filled = shapely.polygons(shapely.get_rings(hull))
    shapely.prepare(filled)
    return filled[0], filled[1:][shapely.area(filled[1:]) > 4 * side**2]


def _pierced(outer: Any, holes: Any) -> Any:
    return (
        shapely.Polygon(outer.exterior, [hole.exterior for hole in holes]) if len(holes) else outer
    )


def _surrounded(flags: Flags) -> Flags:
    """Flag the places of a grid that are flagged, together with all of their eight neighbours."""
    across = flags[:-2] & flags[1:-1] & flags[2:]
    found = np.zeros_like(flags)
    found[1:-1, 1:-1] = across[:, :-2] & across[:, 1:-1] & across[:, 2:]
    return found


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
