"""`--init auto`: a search for the best centres of a weighted sample.

A trial moves one centre, usually one that is little missed, into another cluster, usually a costly
one, and lets the clusters around both places settle (after Fränti's random swap, 2018). Working on
that *region* alone keeps a trial's cost flat as k grows. Early trials may go slightly uphill, as in
annealing. The budget counts work, not time, so the result does not depend on the machine's speed.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cardume.data.weighted import WeightedBlock
from cardume.methods.centres.plusplus import greedy_plus_plus
from cardume.methods.kmeans.descent import Assignment, descend, new_assignment
from cardume.numeric.arrays import Floats, Ints, copy_point
from cardume.numeric.hashing import mix, uniform
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import in_parallel
from cardume.spatial.distance import squared_between

_CHAINS = 2  # independent searches, however many cores there are
_WORK = 8e8  # per chain, in units of about a nanosecond
_TRIALS_PER_CLUSTER = 150
_FIRST_TRIALS = 4  # likewise in the first stage
_FEW_CLUSTERS = 10  # a smaller k counts as this, for those trials and for the size of a cluster
_LARGE_CLUSTER = 64  # distinct points
_SAME = 1 + 1e-9  # the ratio of two errors that agree
_STAGES = 20  # between which all clusters settle, and the temperature falls
_TEMPERATURE = 0.05  # at first, as a share of a cluster's mean cost
_NEIGHBOURS = 10  # clusters around each end of a move
_STEPS = 60  # the most that one descent takes


class _State(NamedTuple):
    """The current solution of one chain."""

    centres: Floats
    assignment: Assignment
    costs: Floats  # (k,) weighted sums of squared distances
    removal_costs: Floats  # (k,) about how much the error would rise without it


class _Best(NamedTuple):
    """The best solution that a chain has seen."""

    error: float
    centres: Floats
    is_last: bool


def search(sample: WeightedBlock, k: int, random: np.random.Generator, effort: float) -> Floats:
    """Return the best (k, d) centres that any chain finds. `effort` scales the budget of work.

    The search ends early once the chains have come to the same error. Few points have so many
    local optima that this may happen by chance, so there it goes on.
    """
    chains = [_anneal(sample, k, stream, _WORK * effort) for stream in random.spawn(_CHAINS)]
    may_agree = len(sample.points) >= _LARGE_CLUSTER * max(k, _FEW_CLUSTERS)
    for stage in range(_STAGES + 1):
        bests = in_parallel(next, chains)
        errors = [best.error for best in bests]
        agree = may_agree and stage > 0 and max(errors) <= min(errors) * _SAME
        if agree or any(best.is_last for best in bests):
            break
    return min(bests, key=lambda best: best.error).centres


def _anneal(
    sample: WeightedBlock, k: int, random: np.random.Generator, work: float
) -> Iterator[_Best]:
    """Run one chain from a k-means++ start, and yield its best so far after each stage."""
    points, weights = sample
    state = _State(
        greedy_plus_plus(sample, k, random), new_assignment(len(points)), np.empty(k), np.empty(k)
    )
    step_work = _step_work(len(points), k, points.shape[1])
    stages = int(np.clip(work / (10 * step_work), 2, _STAGES))
    steps = int(np.clip(work / (4 * stages * step_work), 3, _STEPS))
    least, centres = math.inf, state.centres
    for stage in range(stages + 1):
        error = descend(points, weights, state.centres, state.assignment, math.inf, steps)[0]
        if error < least:
            least, centres = error, state.centres.copy()
        is_last = stage == stages or k == 1 or error == 0
        yield _Best(least, centres, is_last)
        _update_costs(weights, state.assignment, np.arange(k), state)
        trials = (
            _TRIALS_PER_CLUSTER * k // stages if stage else _FIRST_TRIALS * max(k, _FEW_CLUSTERS)
        )
        temperature = _TEMPERATURE * error / k * max(0, 1 - 1.25 * (stage + 1) / stages)
        draws = random.random((trials, 5))
        _try_moves(points, weights, state, draws, temperature, work / stages)


@kernel
def _step_work(count: int, k: int, dimensions: int) -> float:
    """Estimate the work of one step of descent on `count` points, in the units of `_WORK`."""
    return count * (8 + 1.5 * dimensions + k * (dimensions + 4) / 80) + 1500


@kernel
def _try_moves(
    points: Floats, weights: Floats, state: _State, draws: Floats, temperature: float, budget: float
) -> None:
    """Try a move for each row of `draws` until the budget is spent, and keep the accepted in `state`.

    `points` is (n, d) and `weights` is (n,). `draws` is (trials, 5) uniform numbers, which decide
    how greedy the picks are, the centre to move, the cluster that it enters, the row that it lands
    on, and how far uphill the trial may end. A rejected trial leaves `state` as it was.
    """
    k, dimensions = state.centres.shape
    rows = np.empty(len(points), np.int64)
    scratch = new_assignment(len(points))
    local_points = np.empty(points.shape)
    local_weights = np.empty(len(points))
    for draw in draws:
        source = _pick(state.removal_costs, 1.0, draw[0], draw[1])
        destination = _pick(state.costs, -1.0, draw[0], draw[2])
        region, count = _region(state, source, destination, rows)
        before = 0.0
        centres = np.empty((len(region), dimensions))
        for at, cluster in enumerate(region):
            copy_point(state.centres[cluster], centres[at])
            before += state.costs[cluster]
        # The moved centre, `centres[0]`, lands on a row of the destination, drawn by its cost.
        target = draw[3] * state.costs[destination]
        for at, row in enumerate(rows[:count]):
            copy_point(points[row], local_points[at])
            local_weights[at] = weights[row]
            if state.assignment.labels[row] == destination and target >= 0:
                target -= weights[row] * state.assignment.squares[row]
                copy_point(points[row], centres[0])

        goal = before - temperature * math.log(1 - draw[4])
        assignment = Assignment(
            scratch.labels[:count], scratch.squares[:count], scratch.leads[:count]
        )
        after, steps = descend(
            local_points[:count], local_weights[:count], centres, assignment, goal, _STEPS
        )
        if after < goal:
            _update_costs(local_weights[:count], assignment, region, state)
            for at, cluster in enumerate(region):
                copy_point(centres[at], state.centres[cluster])
            for at, row in enumerate(rows[:count]):
                state.assignment.labels[row] = region[assignment.labels[at]]
                state.assignment.squares[row] = assignment.squares[at]
        budget -= (
            (steps + 1) * _step_work(count, len(region), dimensions)
            + len(points)
            + k * (dimensions + 20)
        )
        if budget < 0:
            break


@kernel
def _pick(values: Floats, sign: float, greed: float, draw: float) -> int:
    """Return the cluster with the least sign · value among some random ones of the (k,) `values`.

    The number of clusters drawn rises from one to about 2k as `greed` goes from 0 to 1. The uniform
    number `draw` seeds the choice.
    """
    state = np.uint64(draw * 2.0**53)
    best = int(uniform(state) * len(values))
    for _ in range(int((2.0 * len(values)) ** (greed * greed)) - 1):
        state = mix(state)
        other = int(uniform(state) * len(values))
        best = other if sign * values[other] < sign * values[best] else best
    return best


@kernel
def _region(state: _State, source: int, destination: int, rows: Ints) -> tuple[Ints, int]:
    """Return the clusters around both ends of a move, `source` first, and their number of points.

    The indices of those points are written to the start of the (n,) `rows`.
    """
    k = len(state.centres)
    inside = np.zeros(k, np.bool_)
    squares = np.empty(k)
    region = np.empty(2 * _NEIGHBOURS + 1, np.int64)
    size = 1
    region[0] = source
    inside[source] = True
    for end in (source, destination):
        for cluster in range(k):
            squares[cluster] = squared_between(state.centres[cluster], state.centres[end])
        for _ in range(min(_NEIGHBOURS, k)):
            nearest = 0
            for cluster in range(k):
                nearest = cluster if squares[cluster] < squares[nearest] else nearest
            squares[nearest] = np.inf
            if not inside[nearest]:
                region[size] = nearest
                inside[nearest] = True
                size = size + 1
    count = 0
    for row, label in enumerate(state.assignment.labels):
        rows[count] = row
        count += inside[label]
    return region[:size], count


@kernel
def _update_costs(weights: Floats, assignment: Assignment, clusters: Ints, state: _State) -> None:
    """Recompute the costs and removal costs of `clusters` in `state`.

    `weights` and `assignment` cover all points of those clusters, and the labels index `clusters`.
    """
    for cluster in clusters:
        state.costs[cluster] = state.removal_costs[cluster] = 0.0
    for row, label in enumerate(assignment.labels):
        state.costs[clusters[label]] += weights[row] * assignment.squares[row]
        state.removal_costs[clusters[label]] += weights[row] * assignment.leads[row]
