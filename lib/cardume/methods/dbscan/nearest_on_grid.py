"""Finds the cluster of each new point's nearest core, in up to three dimensions.

The cores and the new points share one grid, whose cells are cliques. A point whose cell has a core,
with no other cluster in the cells around, is in that cluster without a single distance test.
"""

import math

import numpy as np

from cardume.methods.dbscan.components import NOISE
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial.distance import Radius, distance_of, is_nearer, score_of
from cardume.spatial.grid import Grid, build_grid, cursors_at, run_around

UNSETTLED = -2
_FEW_ROWS = 512  # around a cell; among more, a tree finds the nearest sooner


def settle_on_grid(
    points: Floats, cores: Floats, of_cores: Ints, radius: Radius
) -> tuple[Ints, Flags]:
    """Return each point's cluster or `UNSETTLED`, and flags for the cores that the latter may need."""
    grid = build_grid(np.concatenate([cores, points]), radius) if len(points) else None
    if grid is None:
        return np.full(len(points), UNSETTLED, np.int32), np.ones(len(cores), np.bool_)
    # The sort is stable, so a cell's cores come before its new points.
    firsts = grid.order[grid.starts[:-1]]
    cell_label = np.append(of_cores, NOISE).astype(np.int32).take(firsts, mode="clip")
    clusters = np.empty(len(points), np.int32)
    is_needed = np.zeros(len(firsts), np.bool_)

    def of_cells(first: int, stop: int) -> None:
        cursors = cursors_at(grid, first)
        _settle(grid, cursors, first, stop, radius.limit, cell_label, clusters, is_needed)

    over_ranges(len(firsts), of_cells, 2048)
    needed = np.zeros(len(grid.order), np.bool_)
    if is_needed.any():
        needed[grid.order[np.repeat(is_needed, np.diff(grid.starts))]] = True
    return clusters, needed[: len(cores)]


@kernel
def _settle(
    grid: Grid,
    cursors: Ints,
    first: int,
    stop: int,
    limit: float,
    cell_label: Ints,
    clusters: Ints,
    is_needed: Flags,
) -> None:
    """Write the (points,) `clusters` of the new points in the cells [first, stop).

    `cell_label`, (cells,), has the cluster of each cell's cores, or -1 if it has none. The cells
    around a point that stays unsettled are flagged in the (cells,) `is_needed`.
    """
    cores = len(grid.order) - len(clusters)
    around = np.empty(5 * len(grid.runs), np.int64)  # the cells that have cores
    for cell in range(first, stop):
        if grid.order[grid.starts[cell + 1] - 1] < cores:
            continue
        count = rows = rivals = 0
        for run in range(len(grid.runs)):
            run_first, run_stop = run_around(grid, cursors, cell, run)
            for other in range(run_first, run_stop):
                if cell_label[other] >= 0:
                    around[count] = other
                    count += 1
                    rows += grid.starts[other + 1] - grid.starts[other]
                    rivals += cell_label[other] != cell_label[cell]
        is_crowded = rivals > 0 and rows > _FEW_ROWS
        for other in around[: count if is_crowded else 0]:
            is_needed[other] = True
        for row in range(grid.starts[cell], grid.starts[cell + 1]):
            if grid.order[row] >= cores:
                label = UNSETTLED if is_crowded else cell_label[cell]
                if rivals and not is_crowded:
                    label = _nearest_label(grid, row, around[:count], cores, limit, cell_label)
                clusters[grid.order[row] - cores] = label


@helper
def _nearest_label(
    grid: Grid, row: int, cells: Ints, cores: int, limit: float, cell_label: Ints
) -> int:
    """Return the cluster of the row's nearest core in these cells, or -1 if none is within reach."""
    label = NOISE
    nearest, least = row, math.inf
    for cell in cells:
        for other in range(grid.starts[cell], grid.starts[cell + 1]):
            if grid.order[other] >= cores:
                break
            score = score_of(grid.points, row, other, grid.axes, grid.norm)
            if score <= limit:
                distance = distance_of(score, grid.norm)
                if is_nearer(distance, grid.points[other], least, grid.points[nearest]):
                    label, nearest, least = cell_label[cell], other, distance
    return label
