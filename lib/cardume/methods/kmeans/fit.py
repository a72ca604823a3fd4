"""k-means that repairs degenerate solutions (Damasceno 2016).

The initial centres are by default the best that a search finds on a sample (`seeding.py`). Lloyd's
iteration then runs over all rows (`lloyd.py`): in each pass, tasks assign their rows to the nearest
centres and return exact sums per cluster, and the driver moves the centres to the means.

A solution is *degenerate* if a centre has no rows. A *repair* gives such a centre part of another
cluster, so that the result has k clusters (`repair.py`). Given a range of k, every k is fitted, and
the silhouette on a validation sample picks one.
"""

from functools import partial
from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.sources import Table
from cardume.methods.centres.clustering import CentreClustering, CentreFit
from cardume.methods.centres.fitting import Solver, Sweep, by_falling_size, prepared, solve_best_k
from cardume.methods.centres.model import CentreModel
from cardume.methods.centres.problem import Problem
from cardume.methods.centres.radii import with_radii
from cardume.methods.clustering import FitContext
from cardume.methods.gather import gathered_if_small
from cardume.methods.kmeans.large_start import is_large
from cardume.methods.kmeans.lloyd import Solution, lloyd
from cardume.methods.kmeans.seeding import initial_centres
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.methods.kmeans.sparse.fit import find_sparse_centres
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.memory import require_driver_memory
from cardume.progress import Timer
from cardume.quality.sweep import geometric_scores, pick_by_silhouette, validation_sample
from cardume.spatial.many_centres import nearest_centres

_BYTES_PER_VALUE = 120  # of the centres: their sums, their samples, and the steps between them


def fit_kmeans(table: Table, settings: KMeansSettings, context: FitContext) -> CentreClustering:
    """Find the centres, at the driver if the rows are few, and label the rows with them."""
    if table.rows.is_sparse:
        return CentreClustering.of(find_sparse_centres(table.rows, settings, context), table.rows)
    has_large_k = isinstance(settings.k, int) and is_large(settings.k, table.rows.dimensions)
    rows = gathered_if_small(table.rows, settings.partitions, is_costly=has_large_k)
    return CentreClustering.of(find_centres(rows, settings, context), table.rows)


def find_centres(rows: Rows, settings: KMeansSettings, context: FitContext) -> CentreFit:
    """Solve for k, or for each k of a range, and build the model of the best solution."""
    with prepared(rows, settings, context, refuse_size=_refuse_size) as (space, problem, ks, start):
        solver = Solver(
            solve=partial(_solve, start),
            error=lambda solution: solution.sums.sse,
            grow=_grow,
            score=_score,
            pick=_pick,
        )
        solution, sweep_statistics = solve_best_k(solver, problem, ks, context.timer)
        if context.initial_centers is None:
            solution = solution.reordered(by_falling_size(solution.centres, solution.sums.weights))
        sums = solution.sums
        model = CentreModel(space, solution.centres, sums.rows / sums.rows.sum())
        measured = partial(with_radii, model, problem.all_points.passes, sums.rms_distances)
        model = measured() if context.keep_model else model
    area = space.metric.unit**2  # on the globe, errors are given in square metres
    statistics = solution.statistics(area) | sweep_statistics
    return CentreFit(
        model, sums.rows, sums.weights, {"sse": sums.costs * area}, statistics, measured
    )


def _refuse_size(values: int) -> None:
    require_driver_memory(values * _BYTES_PER_VALUE, f"k times the features, which is {values:,},")


def _solve(given: Floats | None, timer: Timer, problem: Problem[KMeansSettings]) -> Solution:
    """Return the best solution of all restarts, each from the `given` centres or from new ones."""
    settings = problem.settings
    # Centres from the search start near an optimum, so Lloyd may stop sooner.
    seeded_by_search = given is None and settings.init == "auto"
    solutions = []
    for restart in range(settings.restarts):
        random = problem.random(restart)
        with timer.phase("start", f"choosing {problem.k:,} initial centres"):
            centres = initial_centres(problem, random) if given is None else given
        with timer.phase("iterate", "moving the centres"):
            solutions.append(lloyd(problem, centres, random, seeded_by_search))
    return min(solutions, key=lambda solution: solution.sums.sse)


def _grow(problem: Problem[KMeansSettings], smaller: Solution) -> Solution:
    """Solve for k from the solution for k - 1, plus the sampled row that it serves worst."""
    problem = problem.narrowed(
        problem.k, problem.all_points.passes, problem.effort, batch_size=None
    )
    points, weights = problem.sample
    worst = np.argmax(nearest_centres(points, smaller.centres)[1] * weights)
    centres = np.vstack([smaller.centres, points[worst]])
    return lloyd(problem, centres, problem.random(), searched=False)


def _score(problem: Problem[KMeansSettings], solution: Solution) -> dict[str, Any]:
    """Return a solution's entry in the sweep."""
    validation = validation_sample(problem.sample)
    labels = nearest_centres(validation.points, solution.centres)[0]
    scores = geometric_scores(validation, labels, problem.settings.distance)
    return {
        "sse": solution.sums.sse * problem.settings.distance.unit**2,
        "iterations": len(solution.errors),
        **scores,
    }


def _pick(
    problem: Problem[KMeansSettings], solutions: list[Solution], sweep: Sweep
) -> tuple[int, str]:
    """Return the index of the solution with the best silhouette, and the reason to show."""
    validation = validation_sample(problem.sample)

    def labels_of(index: int) -> Ints:
        return nearest_centres(validation.points, solutions[index].centres)[0]

    return pick_by_silhouette(sweep, validation, labels_of, problem.settings.distance)
