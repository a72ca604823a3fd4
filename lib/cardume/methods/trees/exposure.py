"""Finds a tile's *exposed* points: those that could have a spanning edge to another tile.

Around a point, the plane is cut into narrow cones. If each holds a point that is nearer than the tile's
border, any edge across the border is the longest side of a triangle, and so in no spanning tree
(Yao 1982). That leaves the points along the border and around large gaps. On the globe the cones are
bearings. Space would need so many that testing them costs more than it saves.
"""

from itertools import product

import numpy as np

from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import helper, kernel, lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES, Lanes, at_most, load, maximum, splat, store, where_less
from cardume.spatial.distance import Radius
from cardume.spatial.kdtree import MAX_DEPTH, Tree
from cardume.spatial.lanes import axis_of, point_in, scores_to
from cardume.spatial.neighbours import Search
from cardume.spatial.norms import EUCLIDEAN

_MAX_LEAVES = 96  # searched for a point before it is taken as exposed
_MIN_CELLS, _MAX_CELLS = 32, 512  # along each side of a grid
# In cells, with their mirror images: the steps that lead well inside each cone.
_STEPS_TO_8_CONES = [(5, 2)]
_STEPS_TO_16_CONES = [(8, 2), (10, 7)]


def exposed_rows(
    points: Floats, search: Search, core_scores: Floats, clearances: Floats, on_globe: bool
) -> Flags:
    """Flag the points, which `search` is over, that are exposed. In three or more dimensions, all are.

    The globe counts as two dimensions. `clearances` are the scores of the points' distances to the
    tile's border, and `core_scores` may be empty.
    """
    exposed = np.ones(len(clearances), np.bool_)
    radius = search.radius
    if radius.axes > 2 and not on_globe:
        return exposed
    tree = search.trees[0]
    # The cones divide each side of a square around the point into this many parts.
    if radius.axes == 1:
        per_side = 1
    elif radius.norm == EUCLIDEAN:
        per_side = 2
    else:
        per_side = 4
    if radius.axes == 2 and not on_globe:
        exposed = _bounds_by_grid(points, core_scores, radius) >= clearances * (1 - 1e-9)
    by_slot = np.zeros(len(tree.leaves) * LANES)
    by_slot[: len(tree.order)] = core_scores[tree.order] if len(core_scores) else 0

    def of_range(start: int, stop: int) -> None:
        queue = np.empty(_MAX_LEAVES + 2 * MAX_DEPTH, np.int64)
        cones = np.empty(LANES)
        _expose(tree, start, stop, radius, by_slot, clearances, per_side, queue, cones, exposed)

    over_ranges(len(tree.order), of_range)
    return exposed


def _bounds_by_grid(points: Floats, core_scores: Floats, radius: Radius) -> Floats:
    """Return for each point of the plane a score within which all its cones have a point, or infinity.

    This settles most points without a search. The plane is cut into cells of several sizes, and from
    anywhere in a cell, each of some cells nearby lies wholly in one cone.
    """
    low = np.array([column.min() for column in points.T])
    extent = float(max(column.max() - column.min() for column in points.T))
    side = min(_MAX_CELLS, 2 ** (len(points).bit_length() // 2) // 2)
    if side < _MIN_CELLS or not extent / side > 1e-140:
        return np.full(len(points), np.inf)
    width = extent / side * (1 + 1e-9)
    least = np.full((side, side), np.inf)
    cells = _least_by_cell(points, core_scores, low, 1 / width, least)
    steps = _STEPS_TO_8_CONES if radius.norm == EUCLIDEAN else _STEPS_TO_16_CONES
    return _bounds_of_cells(least, width, steps, radius).ravel()[cells]


def _bounds_of_cells(
    least: Floats, width: float, steps: list[tuple[int, int]], radius: Radius
) -> Floats:
    """Return each cell's bound: the least under this grid, or under any of twice the width or more."""
    side = len(least)
    margin = max(x + y for x, y in steps) + 2  # in cells, this bounds the distance under every norm
    bounds = np.full_like(least, (margin * width) ** (2 if radius.norm == EUCLIDEAN else 1))
    padded = np.pad(least, margin, constant_values=np.inf)
    for step, x_sign, y_sign in product(steps, (1, -1), (1, -1)):
        for x, y in (step, step[::-1]):
            np.maximum(
                bounds,
                padded[margin + x * x_sign :, margin + y * y_sign :][:side, :side],
                out=bounds,
            )
    if side == _MIN_CELLS:
        return bounds
    halves = np.minimum(least[::2], least[1::2])
    coarser = _bounds_of_cells(
        np.minimum(halves[:, ::2], halves[:, 1::2]), 2 * width, steps, radius
    )
    return np.minimum(bounds, coarser.repeat(2, axis=0).repeat(2, axis=1))


@kernel
def _least_by_cell(
    points: Floats, core_scores: Floats, low: Floats, scale: float, least: Floats
) -> Ints:
    """Return the cell of each of the (n, 2) points, and lower `least` there to its core score, or 0."""
    cells = np.empty(len(points), np.int32)
    for row in range(len(points)):
        x = int((points[row, 0] - low[0]) * scale)
        y = int((points[row, 1] - low[1]) * scale)
        least[x, y] = min(least[x, y], core_scores[row] if len(core_scores) else 0.0)
        cells[row] = x * len(least) + y
    return cells


@lean_kernel
def _expose(
    tree: Tree,
    start: int,
    stop: int,
    radius: Radius,
    core_scores: Floats,
    clearances: Floats,
    per_side: int,
    queue: Ints,
    cones: Floats,
    exposed: Flags,
) -> None:
    """Write, for the points in the slots [start, stop), whether some cone around each stays empty.

    Only those that are flagged so far are searched for.
    `exposed` and `clearances` are (n,) in the input's order, and `core_scores` is by slot, padded
    to whole leaves. `queue` and `cones` are scratch space. A search that gives up leaves its point
    exposed, which is always safe.
    """
    for slot in range(start, stop):
        row = tree.order[slot]
        if not exposed[row]:
            continue
        point = point_in(tree.leaves, slot)
        empty = (1 << (4 * per_side if len(point) > 1 else 2)) - 1  # a bit for each cone
        limit = clearances[row] * (1 - 1e-9)
        queue[0] = 0
        queued, visited = 1, 0
        while visited < queued and empty:
            leaf, queued = _nearest_leaf(tree, point, queue[visited], queue, queued)
            visited += 1
            apart = scores_to(tree.leaves, leaf, point, radius)
            reachability = maximum(load(core_scores, leaf * LANES), apart)
            lanes = at_most(reachability, splat(limit)) & ~at_most(apart, splat(0.0))
            store(cones, 0, _cones(tree, leaf, point, per_side))
            for lane in range(LANES):
                empty &= ~((lanes >> lane & 1) << np.int64(cones[lane]))
        exposed[row] = empty != 0


@helper
def _nearest_leaf(
    tree: Tree, point: Floats, node: int, queue: Ints, queued: int
) -> tuple[int, int]:
    """Descend from `node` towards the point, and return the leaf and the queue's new length.

    The branches passed are queued, the deepest first. One leaf from each of those surrounds the
    point, as the many leaves of one branch would not.
    """
    end = queued
    while tree.right[node]:
        goes_right = point[tree.axis[node]] >= tree.low[tree.right[node], tree.axis[node]]
        queue[end], node = (
            (node + 1, tree.right[node]) if goes_right else (tree.right[node], node + 1)
        )
        end += 1
    for step in range((end - queued) // 2):
        queue[queued + step], queue[end - 1 - step] = queue[end - 1 - step], queue[queued + step]
    return tree.first[node], min(end, _MAX_LEAVES)


@helper
def _cones(tree: Tree, leaf: int, point: Floats, per_side: int) -> Lanes:
    """Return the cone of each point of the leaf: its side of the square, then its part of that side."""
    zero, one = splat(0.0), splat(1.0)
    x, y = _offsets(tree, leaf, point)
    wide, tall = maximum(x, zero - x), maximum(y, zero - y)
    along, across = where_less(wide, tall, y, x), where_less(wide, tall, x, y)
    side = where_less(wide, tall, splat(2.0), zero) + where_less(along, zero, one, zero)
    cones = side * splat(float(per_side))
    for place in range(1, per_side):
        threshold = maximum(wide, tall) * splat(2 * place / per_side - 1)
        cones = cones + where_less(threshold, across, one, zero)
    return cones


@helper
def _offsets(tree: Tree, leaf: int, point: Floats) -> tuple[Lanes, Lanes]:
    """Return the x and y offsets from the point to those of the leaf; on the globe, north and east."""
    x = axis_of(tree.leaves, leaf, 0) - splat(point[0])
    y = axis_of(tree.leaves, leaf, 1) - splat(point[1]) if len(point) > 1 else splat(0.0)
    if len(point) < 3:
        return x, y
    z = axis_of(tree.leaves, leaf, 2) - splat(point[2])
    level = np.hypot(point[1], point[2])
    east, front = (point[1] / level, point[2] / level) if level else (0.0, 1.0)
    outwards = y * splat(east) + z * splat(front)
    return x * splat(level) - outwards * splat(point[0]), y * splat(front) - z * splat(east)
