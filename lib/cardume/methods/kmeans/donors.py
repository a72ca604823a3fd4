"""Brings to the driver the rows of the *donors*: the clusters that a repair may split."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from cardume.data.weighted import WeightedBlock
from cardume.methods.centres.lloyd_step import ClusterSums, cost_quanta
from cardume.methods.centres.problem import Problem
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.numeric.arrays import Floats, Ints, copy_point, grouped, precedes
from cardume.numeric.fixedpoint import sum_by_group, to_floats
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial.distance import squares_to_own
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.nearest import grain_for

DONOR_ROWS = 20_000  # gathered whole; of a larger donor, a sample of this size
_GATHERED_VALUES = 4_000_000


class Spread(NamedTuple):
    """How each cluster's rows lie around their mean."""

    costs: Floats  # (k,) weighted sums of squared distances
    radius: Floats  # (k,) the farthest row's squared distance
    farthest: Floats  # (k, d) that row


# Of some of the rows: the costs in fixed point, the radii, and the farthest rows.
_PartialSpread = tuple[Ints, Floats, Floats]


def measure_spread(problem: Problem[KMeansSettings], centres: Floats, means: Floats) -> Spread:
    """Measure in one pass how the rows lie around `means`, in the clusters that `centres` give."""
    quanta = cost_quanta(problem.all_points, means)

    def measure_block(block: WeightedBlock) -> _PartialSpread:
        def measure_range(start: int, stop: int) -> _PartialSpread:
            piece = block.part(slice(start, stop))
            labels = nearest_centres(piece.points, centres)[0]
            squares = squares_to_own(piece.points, labels, means)
            costs = sum_by_group(squares * piece.each_weight, labels, len(means), quanta)
            return costs, *_farthest(piece.points, labels, squares, len(means))

        return reduce(combine, over_ranges(len(block.points), measure_range, grain_for(centres)))

    def combine(a: _PartialSpread, b: _PartialSpread) -> _PartialSpread:
        labels = np.tile(np.arange(len(means), dtype=np.int32), 2)
        points = np.vstack([a[2], b[2]])
        squares = np.append(a[1], b[1])
        return a[0] + b[0], *_farthest(points, labels, squares, len(means))

    costs, radius, farthest = problem.all_points.passes.aggregate(measure_block, combine)
    return Spread(to_floats(costs, quanta), radius, farthest)


@kernel
def _farthest(points: Floats, labels: Ints, squares: Floats, k: int) -> tuple[Floats, Floats]:
    """Return each cluster's greatest of the (n,) `squares` as (k,), and the points there as (k, d).

    Ties go to the point that sorts first, so the order of the rows does not matter. A cluster with
    no square above zero gets zeros.
    """
    radius = np.zeros(k)
    farthest = np.zeros((k, points.shape[1]))
    for row, label in enumerate(labels):
        if squares[row] > radius[label] or (
            squares[row] == radius[label] > 0 and precedes(points[row], farthest[label])
        ):
            radius[label] = squares[row]
            copy_point(points[row], farthest[label])
    return radius, farthest


def gather_rows(
    problem: Problem[KMeansSettings],
    centres: Floats,
    sums: ClusterSums,
    spread: Spread,
    donors: Ints,
    salt: int,
) -> dict[int, WeightedBlock]:
    """Return each donor's distinct rows, or a sample of them if they are many.

    A sample always holds the donor's farthest row, so that a split exists. `salt` varies the draw.
    """
    sampler = problem.sampler
    sample = sampler.uniform
    if not sampler.is_whole:
        size = np.clip(_GATHERED_VALUES // (len(donors) * centres.shape[1]), 16, DONOR_ROWS)
        rates = np.zeros(problem.k)
        rates[donors] = np.where(sums.rows[donors] <= size, np.inf, size / sums.weights[donors])
        means = sums.means[donors]
        radius = spread.radius[donors].max() * (1 + 1e-9)
        few_donors = 8 * len(donors) <= problem.k

        def rate(points: Floats) -> Floats:
            """Return each point's sampling rate, which is zero outside the donors."""
            rows = np.arange(len(points))
            chances = np.zeros(len(points))
            if few_donors:  # rows beyond their radius are spared the search of all centres
                rows = rows[nearest_centres(points, means)[1] <= radius]
            chances[rows] = rates[nearest_centres(points[rows], centres)[0]]
            return chances

        sample = sampler.draw(rate, salt)
    members = dict(grouped(nearest_centres(sample.points, centres)[0], problem.k))
    gathered = {}
    for donor in donors.tolist():
        rows = sample.part(members.get(donor, slice(0)))
        farthest = spread.farthest[donor]
        if not (rows.points == farthest).all(axis=1).any():
            rows = WeightedBlock(
                np.vstack([rows.points, farthest]),
                np.append(rows.weights, problem.all_points.weights.smallest),
            )
        gathered[donor] = rows
    return gathered
