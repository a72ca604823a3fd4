"""k-medoids: k of the rows, chosen so that all rows' distances to the nearest add up to the least.

That sum is the *loss*. FasterPAM (`swaps.py`) swaps medoids for other points while the loss falls,
and needs a matrix of all distances. With at most `EXACT_ROWS` distinct rows, or fewer if they are very
wide, it runs on all of them, and ends at a local optimum. Otherwise it runs on small weighted samples,
and each medoid then gives way to a better member of its cluster (`refine.py`): on a larger sample,
then on all rows.

Given a range of k, every k is fitted, and the silhouette on a validation sample picks one.
"""

import threading
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.lookup import PointLookup
from cardume.data.sampling import subsample
from cardume.data.sources import Table
from cardume.data.weighted import WeightedBlock, WeightedPoints
from cardume.errors import InputError
from cardume.methods.centres.clustering import CentreClustering, CentreFit
from cardume.methods.centres.fitting import Solver, Sweep, by_falling_size, prepared, solve_best_k
from cardume.methods.centres.problem import Problem
from cardume.methods.centres.radii import with_radii
from cardume.methods.clustering import FitContext
from cardume.methods.gather import gathered_if_small
from cardume.methods.kmedoids.model import MedoidModel, nearest_medoids
from cardume.methods.kmedoids.refine import Solution, refine
from cardume.methods.kmedoids.settings import KMedoidsSettings
from cardume.methods.kmedoids.swaps import faster_pam
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.parallel import using_cores
from cardume.options.kinds import values_of_k
from cardume.progress import Timer
from cardume.quality.sweep import geometric_scores, pick_by_silhouette, validation_sample
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.pairwise import distance_matrix

EXACT_ROWS = 20_000  # distinct rows, whose distances take 1.6 GB
EXACT_VALUES = 16_000_000  # those rows times their features
MAX_K = 10_000
SEARCHED_ROWS = 4_000  # in a small sample, unless k needs more
SEARCHED_PER_CLUSTER = 60
_SAMPLES = 4  # the most small samples that are searched
_SAMPLE_STEPS = 6  # of refinement on the larger sample
_PASSES = 3  # of refinement on all rows
_matrix_lock = threading.Lock()  # so that a sweep's concurrent fits hold one matrix at a time


def fit_kmedoids(table: Table, settings: KMedoidsSettings, context: FitContext) -> CentreClustering:
    """Find the medoids, at the driver if the rows are few, and label the rows with them."""
    rows = gathered_if_small(table.rows, settings.partitions)
    return CentreClustering.of(find_medoids(rows, settings, context), table.rows)


def find_medoids(rows: Rows, settings: KMedoidsSettings, context: FitContext) -> CentreFit:
    """Solve for k, or for each k of a range, and build the model of the best solution."""
    if settings.k and values_of_k(settings.k)[-1] > MAX_K:
        raise InputError(f"k {settings.k} is past the limit of {MAX_K:,} for k-medoids")
    exact_rows = min(EXACT_ROWS, EXACT_VALUES // rows.dimensions)
    with prepared(rows, settings, context, least_sample=exact_rows) as (space, problem, ks, start):
        solver = Solver(
            partial(_solve, start), lambda solution: solution.loss, _grow, _score, _pick
        )
        solution, sweep_statistics = solve_best_k(solver, problem, ks, context.timer)
        solution = solution.reordered(by_falling_size(solution.medoids, solution.weights))

        features = solution.medoids
        if not space.keeps_features:
            lookup = PointLookup(
                solution.medoids, lambda block: CountedPoints(space.embed(block.compact_points))
            )
            features = lookup.features(rows.blocks)
        model = MedoidModel(space, solution.medoids, solution.rows / solution.rows.sum(), features)
        measured = partial(
            with_radii, model, problem.all_points.passes, solution.losses / solution.weights
        )
        model = measured() if context.keep_model else model
        statistics = {
            "loss": solution.loss,
            "losses": solution.history,
            "sampled": not _searches_all_rows(problem),
        }
    return CentreFit(
        model,
        solution.rows,
        solution.weights,
        {"loss": solution.losses},
        statistics | sweep_statistics,
        measured,
    )


def _searches_all_rows(problem: Problem[KMedoidsSettings]) -> bool:
    """Return whether FasterPAM can search all the distinct rows at once."""
    return problem.sampler.is_whole and len(problem.sample.points) <= EXACT_ROWS


def _solve(start: Floats | None, timer: Timer, problem: Problem[KMedoidsSettings]) -> Solution:
    """Find medoids, and compute their loss on all rows. If they came from a sample, refine them."""
    all_points = problem.all_points
    sample = problem.sample
    metric = problem.settings.distance
    with timer.phase("search", f"swapping {problem.k:,} medoids"):
        if _searches_all_rows(problem):
            medoids, losses = _swap(problem, sample, start, stream=0, effort=1)
        else:
            medoids = _best_of_samples(problem, start)
            losses = []
    with timer.phase("refine", "measuring the medoids against all rows"):
        solution = refine(
            all_points, sample, medoids, metric, 0 if _searches_all_rows(problem) else _PASSES
        )
    return replace(solution, history=[*losses[:-1], *solution.history])


def _swap(
    problem: Problem[KMedoidsSettings],
    sample: WeightedBlock,
    start: Floats | None,
    stream: int,
    effort: float,
) -> tuple[Floats, list[float]]:
    """Run FasterPAM on the sample, and return the (k, axes) medoids and the history of the loss.

    With `start`, it swaps from the sampled points that are nearest to those.
    """
    first = (
        None
        if start is None
        else nearest_medoids(start, sample.points, problem.settings.distance)[0]
    )
    with _matrix_lock, using_cores(problem.cores):
        distances = distance_matrix(sample.points, problem.settings.distance.formula)
        chosen, losses = faster_pam(
            distances,
            sample.weights,
            problem.k,
            problem.random(stream),
            problem.effort * effort,
            first,
        )
    return sample.points[chosen], losses


def _best_of_samples(problem: Problem[KMedoidsSettings], start: Floats | None) -> Floats:
    """Search several small samples, and return the medoids that do best on the larger one.

    A single small sample often misjudges which groups deserve a medoid.
    """
    sample = problem.sample
    metric = problem.settings.distance
    size = max(min(max(SEARCHED_ROWS, SEARCHED_PER_CLUSTER * problem.k), EXACT_ROWS), 2 * problem.k)
    affordable = round(problem.effort * _SAMPLES * min(1, SEARCHED_ROWS / size) ** 2)
    tries = np.clip(affordable, 1, len(sample.points) // size or 1)
    starts = []
    for index in range(tries):
        small = subsample(sample, size, problem.random(_SAMPLES + index))
        starts.append(_swap(problem, small, start, stream=index, effort=1 / _SAMPLES)[0])
    tried = (
        refine(WeightedPoints.of(sample), sample, medoids, metric, _SAMPLE_STEPS)
        for medoids in starts
    )
    return min(tried, key=lambda solution: solution.loss).medoids


def _grow(problem: Problem[KMedoidsSettings], smaller: Solution) -> Solution:
    """Solve for k from the solution for k - 1, plus the sampled row that it serves worst."""
    points, weights = problem.sample
    metric = problem.settings.distance
    worst = np.argmax(nearest_medoids(points, smaller.medoids, metric)[1] * weights)
    medoids = np.vstack([smaller.medoids, points[worst]])
    return refine(problem.all_points, problem.sample, medoids, metric, _PASSES)


def _pick(
    problem: Problem[KMedoidsSettings], solutions: list[Solution], sweep: Sweep
) -> tuple[int, str]:
    """Return the index of the solution with the best silhouette, and the reason to show."""
    validation = validation_sample(problem.sample)
    metric = problem.settings.distance

    def labels_of(index: int) -> Ints:
        return nearest_medoids(validation.points, solutions[index].medoids, metric)[0]

    return pick_by_silhouette(sweep, validation, labels_of, metric)


def _score(problem: Problem[KMedoidsSettings], solution: Solution) -> dict[str, Any]:
    """Return a solution's entry in the sweep."""
    validation = validation_sample(problem.sample)
    metric = problem.settings.distance
    labels = nearest_medoids(validation.points, solution.medoids, metric)[0]
    return {"loss": solution.loss, **geometric_scores(validation, labels, metric)}
