"""The six repairs of Damasceno (2016). Each finds a new centre for a cluster that lost its rows.

`random` moves the lost centre to a random row. The others split a *donor* cluster in two, and
differ in which donor they choose (`_priority`) and how they split it (`_leaving`).
"""

from typing import Any, NamedTuple

import numpy as np

from cardume.data.weighted import WeightedBlock
from cardume.methods.centres.lloyd_step import ClusterSums
from cardume.methods.centres.problem import Problem
from cardume.methods.kmeans.donors import gather_rows, measure_spread
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import kernel
from cardume.spatial.many_centres import nearest_centres

BIPARTITION_ROWS = 512  # among which the best pair is sought: the search is cubic
_SIGN_DRAWS = 64


class Repair(NamedTuple):
    """The record of one repaired cluster."""

    iteration: int
    kind: str  # "empty" is the thesis's type 1, "coincident" its type 2
    cluster: int
    donor: int | None  # None if the centre was put on a random row


def renumbered(repairs: list[Repair], order: Ints) -> list[Repair]:
    """Return the repairs with new cluster numbers, where cluster i is the old cluster `order[i]`."""
    new_number = np.argsort(order).tolist()
    return [
        record._replace(
            cluster=new_number[record.cluster],
            donor=None if record.donor is None else new_number[record.donor],
        )
        for record in repairs
    ]


def repair(
    problem: Problem[KMeansSettings],
    centres: Floats,
    sums: ClusterSums,
    random: np.random.Generator,
    iteration: int,
    done: list[Repair],
    pin: bool = False,
) -> Floats:
    """Return the next centres, with the empty clusters of `sums` repaired.

    Each repair is appended to `done`. With `pin`, lost centres go onto rows and no other centre
    moves, so nothing can take those rows from them.
    """
    lost = np.flatnonzero(sums.rows == 0).tolist()
    _, distinct_index, copies = np.unique(
        centres + 0.0, axis=0, return_inverse=True, return_counts=True
    )
    kinds = np.where(copies[distinct_index.ravel()] > 1, "coincident", "empty").tolist()
    moved = centres.copy() if pin else sums.means.copy()
    if pin or problem.settings.repair == "random":
        donors = _move_to_random_rows(problem, moved, lost, random)
    else:
        donors = _split_donors(problem, centres, sums, moved, lost, random)
    done += [
        Repair(iteration, kinds[cluster], cluster, donor)
        for cluster, donor in zip(lost, donors, strict=False)
    ]
    return moved if pin else problem.project(moved, centres)


def _move_to_random_rows(
    problem: Problem[KMeansSettings], moved: Floats, lost: list[int], random: np.random.Generator
) -> list[int | None]:
    """Put the lost centres, in `moved`, on sampled rows that no other centre lies on.

    Return a None for each centre that was placed, as it has no donor.
    """
    points, weights = problem.sampler.uniform
    free = np.flatnonzero(nearest_centres(points, np.delete(moved, lost, axis=0))[1] > 0)
    count = min(len(lost), len(free))
    if count:
        chances = weights[free] / weights[free].sum()
        moved[lost[:count]] = points[random.choice(free, count, replace=False, p=chances)]
    return [None] * count


def _split_donors(
    problem: Problem[KMeansSettings],
    centres: Floats,
    sums: ClusterSums,
    moved: Floats,
    lost: list[int],
    random: np.random.Generator,
) -> list[int | None]:
    """Split one donor for each lost cluster, write both centres to `moved`, and return the donors.

    Means and priorities are updated before the next donor is chosen. There may be fewer donors than
    lost clusters.
    """
    method = problem.settings.repair
    spread = measure_spread(problem, centres, moved)
    priorities = np.where(
        spread.radius > 0, _priority(method, spread.costs, spread.radius, random), 0
    )
    # No more donors than this can be needed, and their halves may give again.
    candidates = np.argsort(-priorities, kind="stable")[
        : min(len(lost), np.count_nonzero(priorities))
    ]
    if not len(candidates):
        problem.sampler  # noqa: B018  # raises if there are fewer distinct points than clusters
        return []
    members = gather_rows(problem, centres, sums, spread, candidates, int(random.integers(2**62)))
    priorities[np.setdiff1d(np.arange(problem.k), candidates)] = 0

    donors: list[int | None] = []
    for cluster in lost:
        donor = int(priorities.argmax())
        if not priorities[donor]:
            break  # the samples are used up; the next iteration goes on
        rows = members[donor]
        leaving = _leaving(method, rows, moved[donor], random)
        priorities[donor] = 0
        for side, chosen in ((donor, ~leaving), (cluster, leaving)):
            if chosen.any():
                half = members[side] = rows.part(chosen)
                first = half.points[0]  # measured from a member, equal rows average to themselves
                moved[side] = first + half.weights @ (half.points - first) / half.weights.sum()
                squares = _squares(half.points, moved[side])
                priorities[side] = _priority(method, half.weights @ squares, squares.max(), random)
        donors.append(donor)
    return donors


def _priority(method: str, costs: Any, radius: Any, random: np.random.Generator) -> Floats:
    """Return each cluster's priority as a donor. The highest is split, and one of zero never is."""
    if method == "epsilon-random":
        return (1 - random.random(np.shape(costs))) * (costs > 0)
    return radius if method == "greedy" else costs


def _leaving(
    method: str, rows: WeightedBlock, centre: Floats, random: np.random.Generator
) -> Flags:
    """Flag the donor's rows that go to the new centre."""
    points = rows.points
    squares = _squares(points, centre)
    farthest = int(squares.argmax())
    if method == "greedy":
        leaving = _squares(points, points[farthest]) < squares
    elif method == "bipartition":
        kept, new = _best_pair(rows, farthest)
        leaving = _squares(points, new) < _squares(points, kept)
    elif method == "epsilon-greedy":
        # Splitting by the sign is the limit of a tiny step, which large coordinates would swallow.
        leaving = (points - centre) @ (points[farthest] - centre) > 0
    else:
        for _ in range(_SIGN_DRAWS):
            leaving = (points - centre) @ random.choice([-1.0, 1.0], len(centre)) > 0
            if leaving.any() and not leaving.all():
                break
    # A sample, or rounding, may leave one side empty.
    return leaving if leaving.any() and not leaving.all() else np.arange(len(points)) == farthest


def _squares(points: Floats, centre: Floats) -> Floats:
    return ((points - centre) ** 2).sum(axis=1)


def _best_pair(rows: WeightedBlock, farthest: int) -> Floats:
    """Return the (2, d) rows that cost least as the two centres of these rows."""
    if len(rows.points) > BIPARTITION_ROWS:  # they stand in the order of a seeded hash
        rows = rows.part(np.union1d(np.arange(BIPARTITION_ROWS - 1), [farthest]))
    costs = np.stack([_squares(rows.points, point) * rows.weights for point in rows.points])
    return rows.points[list(_cheapest_two(costs))]


@kernel
def _cheapest_two(costs: Floats) -> tuple[int, int]:
    """Return the two rows of the (n, n) matrix whose element-wise minimum has the least sum."""
    best = (0, 0)
    least = np.inf
    for a in range(len(costs)):
        for b in range(a):
            total = 0.0
            for row in range(costs.shape[1]):
                total += min(costs[a, row], costs[b, row])
            if total < least:
                best, least = (b, a), total
    return best
