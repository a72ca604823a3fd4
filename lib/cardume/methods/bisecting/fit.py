"""Bisecting k-means (Steinbach, Karypis and Kumar 2000).

The cluster with the greatest sum of squares is split by 2-means, until there are k or none can be
split (`kmeans/splits.py`). Divisive linkage finds the same splits, and keeps their heights instead.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cardume.data.sources import Table
from cardume.errors import TooFewPoints
from cardume.methods.bisecting.model import SplitModel
from cardume.methods.bisecting.settings import BisectingSettings
from cardume.methods.centres.clustering import CentreClustering, CentreFit
from cardume.methods.centres.fitting import by_falling_size, prepared
from cardume.methods.centres.lloyd_step import ClusterSums, lloyd_step
from cardume.methods.centres.problem import Problem
from cardume.methods.centres.radii import with_radii
from cardume.methods.clustering import FitContext
from cardume.methods.gather import gathered_if_small
from cardume.methods.kmeans.splits import Limits, find_splits


def fit_bisecting(
    table: Table, settings: BisectingSettings, context: FitContext
) -> CentreClustering:
    """Find the splits, at the driver if the rows are few, and label the rows with them."""
    rows = gathered_if_small(table.rows, settings.partitions)
    with prepared(rows, settings, context) as (space, problem, _, _):
        with context.timer.phase("divide", "splitting the costliest cluster in turn"):
            problem = _with_enough_points(problem)
            splits, sums = find_splits(problem, _limits(problem, settings))
            centres = problem.project(sums.means, problem.sample.points[:1])
            if space.metric.on_sphere:  # where the centres are not the means
                sums = lloyd_step(problem.all_points, centres, splits.leaf_of, with_means=False)
        order = by_falling_size(centres, sums.weights)
        sums = ClusterSums(sums.rows[order], sums.weights[order], sums.costs[order], centres[order])
        of_leaves = np.argsort(order).astype(np.int32)
        model = SplitModel(space, sums.means, sums.rows / sums.rows.sum(), splits, of_leaves)
        measured = partial(with_radii, model, problem.all_points.passes, sums.rms_distances)
        model = measured() if context.keep_model else model
    area = space.metric.unit**2
    totals = {"sse": sums.costs * area}
    fit = CentreFit(model, sums.rows, sums.weights, totals, {"sse": sums.sse * area}, measured)
    return CentreClustering.of(fit, table.rows)


def _with_enough_points(problem: Problem) -> Problem:
    """Return the problem with a k that is at most the number of distinct points."""
    try:
        problem.sampler  # noqa: B018
    except TooFewPoints as few:
        return replace(problem, k=few.points)
    return problem


def _limits(problem: Problem, settings: BisectingSettings) -> Limits:
    """Return the limits. A least size of 1 is none, even where the weights are below 1."""
    size = settings.min_divisible_cluster_size
    weight = size * problem.sample.weights.sum() if size < 1 else size
    return Limits(problem.k, weight=0 if size == 1 else weight, steps=settings.max_iter)
