"""k-means on sparse rows, in memory that grows with their stored values and not with their width.

The start is the best of a few runs on a sample. Lloyd's iteration then runs over all rows, and a centre
that loses its rows moves to the row that is farthest from its own.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cardume.data import sparse
from cardume.data.blocks import Rows
from cardume.data.space import Space
from cardume.data.weighted import measure_extent
from cardume.engine.threads import ThreadDataset
from cardume.methods.centres.clustering import CentreFit
from cardume.methods.centres.fitting import given_centres, requested_ks
from cardume.methods.centres.lloyd_step import ClusterSums
from cardume.methods.centres.problem import refuse_few_points
from cardume.methods.centres.radii import with_radii
from cardume.methods.clustering import FitContext
from cardume.methods.kmeans.lloyd import LAST_REPAIRS, Solution
from cardume.methods.kmeans.repair import Repair
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.methods.kmeans.sparse.model import SparseCentreModel, SparseCentres
from cardume.methods.kmeans.sparse.passes import SparseBlock, SparsePoints, open_sparse_points
from cardume.numeric.arrays import Ints
from cardume.numeric.fixedpoint import to_floats
from cardume.numeric.parallel import in_parallel

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000  # unless k needs more
_RUNS = 4  # on the sample
_STEPS = 8  # of each


def find_sparse_centres(rows: Rows, settings: KMeansSettings, context: FitContext) -> CentreFit:
    """Return the best solution of all restarts, as a model."""
    metric, timer = settings.distance, context.timer
    given = given_centres(settings, context)
    (k,) = requested_ks(settings, given, rows.dimensions)
    with open_sparse_points(rows, metric) as points:
        sample = _sample(points, k, settings.seed)
        solutions = []
        for restart in range(settings.restarts):
            random = np.random.default_rng([settings.seed % 2**64, restart])
            with timer.phase("start", f"choosing {k:,} initial centres"):
                if given is None:
                    centres = _initial_centres(sample, k, settings, random)
                else:
                    centres = sparse.embed(sparse.canonical(given), metric)
            with timer.phase("iterate", "moving the centres"):
                solutions.append(_lloyd(points, centres, settings))
        solution = min(solutions, key=lambda solution: solution.sums.sse)
        if context.initial_centers is None:
            order = np.lexsort((sparse.hash_rows(solution.centres), -solution.sums.weights))
            solution = solution.reordered(order)
        sums = solution.sums
        model = SparseCentreModel(Space(metric), solution.centres, sums.rows / sums.rows.sum())
        measured = partial(with_radii, model, points.passes, sums.rms_distances)
        model = measured() if context.keep_model else model
    totals = {"sse": sums.costs}
    return CentreFit(model, sums.rows, sums.weights, totals, solution.statistics(), measured)


def _sample(points: SparsePoints, k: int, seed: int) -> SparseBlock:
    """Return the distinct points of least hash, or raise if there are fewer than k."""
    chosen = points.first_by(max(_SAMPLE_ROWS, 2 * k), seed)
    refuse_few_points(len(chosen.hashes), k)
    count = max(int(np.searchsorted(chosen.points.indptr, _SAMPLE_VALUES)), 2 * k)
    return SparseBlock(chosen.points[:count], to_floats(chosen.limbs, points.quanta())[:count])


def _initial_centres(
    sample: SparseBlock, k: int, settings: KMeansSettings, random: np.random.Generator
) -> sparse.Sparse:
    """Return the centres that the settings' `init` starts from."""
    points, weights = sample
    if settings.init == "random":
        return points[random.choice(len(weights), k, False, weights / weights.sum())]
    if settings.init != "auto":
        return points[_plus_plus(sample, k, random)]
    extent = measure_extent(len(weights), points.data, weights)
    at_driver = SparsePoints(ThreadDataset([sample]), extent, points.shape[1])
    briefly = replace(settings, max_iter=_STEPS, repair="greedy", repair_timing="first")

    def run(random: np.random.Generator) -> Solution:
        return _lloyd(at_driver, points[_plus_plus(sample, k, random)], briefly)

    return min(in_parallel(run, random.spawn(_RUNS)), key=lambda found: found.sums.sse).centres


def _plus_plus(sample: SparseBlock, k: int, random: np.random.Generator) -> Ints:
    """Return the rows that greedy k-means++ picks."""
    points, weights = sample
    by_feature, lengths = points.T.tocsr(), sparse.squared_lengths(points)
    trials = 2 + int(math.log(k))
    costs, chances = np.full(len(weights), np.inf), weights.copy()
    chosen = np.empty(k, np.int64)
    for at in range(k):
        candidates = random.choice(len(weights), trials, p=chances / chances.sum())
        products = (points[candidates] @ by_feature).toarray()
        squares = (lengths[candidates, None] + lengths - 2 * products).clip(min=0)
        tried = np.minimum(squares * weights, costs)
        best = tried.sum(axis=1).argmin()
        chosen[at], costs = candidates[best], tried[best]
        chances = np.maximum(costs, 1e-300)  # rounding may hide the difference of two points
        chances[chosen[: at + 1]] = 0
    return chosen


def _lloyd(points: SparsePoints, centres: sparse.Sparse, settings: KMeansSettings) -> Solution:
    """Iterate until a step gains less than `tol` of the error, and repair any empty clusters."""
    errors: list[float] = []
    repairs: list[Repair] = []
    converged, repairing = False, settings.repair != "none"
    sums = points.lloyd_step(centres)
    while not converged and len(errors) < settings.max_iter:
        errors.append(sums.sse)
        centres = _moved(centres, sums, settings)
        if repairing and settings.repair_timing == "first" and not sums.rows.all():
            centres = _repaired(points, centres, sums, len(errors), repairs)
        sums = points.lloyd_step(centres)
        converged = errors[-1] - sums.sse <= settings.tol * sums.sse
        if converged and repairing and not sums.rows.all() and len(repairs) < 2 * len(sums.rows):
            centres = _repaired(points, centres, sums, len(errors), repairs)
            sums, converged = points.lloyd_step(centres), False

    for _ in range(LAST_REPAIRS + len(sums.rows) if repairing else 0):
        if sums.rows.all():
            break
        centres = _repaired(points, centres, sums, len(errors), repairs)
        sums = points.lloyd_step(centres)
    return Solution(centres, sums, errors, repairs, converged).checked(repairing)


def _moved(centres: sparse.Sparse, sums: ClusterSums, settings: KMeansSettings) -> sparse.Sparse:
    """Return the means. A centre stays if it has no rows, or under cosine if those cancel out."""
    means: sparse.Sparse = sums.means
    stays = sums.rows == 0
    if settings.distance.is_angular:
        stays |= np.diff(means.indptr) == 0
    means = sparse.embed(means, settings.distance)
    return _with_rows(means, np.flatnonzero(stays), centres[stays])


def _repaired(
    points: SparsePoints,
    centres: sparse.Sparse,
    sums: ClusterSums,
    iteration: int,
    done: list[Repair],
) -> sparse.Sparse:
    """Move the centres without rows to the rows that are farthest from theirs, and record that."""
    lost = np.flatnonzero(sums.rows == 0)
    farthest = points.first_by(len(lost), 0, centres).points
    _, copy, copies = np.unique(sparse.hash_rows(centres), return_inverse=True, return_counts=True)
    for cluster, donor in zip(lost, SparseCentres(centres).nearest(farthest)[0], strict=True):
        kind = "coincident" if copies[copy[cluster]] > 1 else "empty"
        done.append(Repair(iteration, kind, int(cluster), int(donor)))
    return _with_rows(centres, lost, farthest)


def _with_rows(matrix: sparse.Sparse, rows: Ints, others: sparse.Sparse) -> sparse.Sparse:
    """Return the matrix with the rows of `others` in place of these."""
    if not len(rows):
        return matrix
    order = np.arange(matrix.shape[0])
    order[rows] = len(order) + np.arange(len(rows))
    return sparse.stack([matrix, others])[order]
