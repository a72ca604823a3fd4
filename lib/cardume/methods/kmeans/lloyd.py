"""Lloyd's iteration, with repairs between its steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cardume.errors import InputError
from cardume.methods.centres.lloyd_step import ClusterSums, lloyd_step
from cardume.methods.centres.problem import Problem, mean_variance
from cardume.methods.kmeans.batches import move_by_batches
from cardume.methods.kmeans.repair import Repair, renumbered, repair
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.numeric.arrays import Floats, Ints
from cardume.progress import log

LAST_REPAIRS = 10  # rounds after the last iteration, before centres are simply put on rows


@dataclass(frozen=True)
class Solution:
    """The centres that one run of k-means ended with, and its history."""

    centres: Floats
    sums: ClusterSums  # of the rows around those centres
    errors: list[float]  # at each iteration's assignment
    repairs: list[Repair]
    converged: bool

    def reordered(self, order: Ints) -> "Solution":
        """Return the solution renumbered, so that cluster i is the old cluster `order[i]`."""
        sums = ClusterSums._make(column[order] for column in self.sums)
        return replace(
            self, centres=self.centres[order], sums=sums, repairs=renumbered(self.repairs, order)
        )

    def checked(self, repairing: bool) -> "Solution":
        """Return the solution, or raise if repairs have left a cluster empty."""
        if repairing and _is_degenerate(self.sums):
            k = len(self.sums.rows)
            raise InputError(f"the points are too close for float64 to tell {k:,} of them apart")
        return self

    def statistics(self, area: float = 1.0) -> dict[str, Any]:
        """Return what the summary says of it. Errors are multiplied by `area`."""
        return {
            "sse": self.sums.sse * area,
            "iterations": len(self.errors),
            "converged": self.converged,
            "empty_clusters": int(np.sum(self.sums.rows == 0)),
            "errors": [error * area for error in self.errors],
            "repairs": [repair._asdict() for repair in self.repairs],
        }


def lloyd(
    problem: Problem[KMeansSettings], centres: Floats, random: np.random.Generator, searched: bool
) -> Solution:
    """Iterate from these centres, repair any empty clusters, and return the solution.

    The iteration stops when the centres' squared shifts add up to `tol` times the mean variance.
    Centres that were `searched` on a sample also stop when a step gains less than `tol` of the
    error per million feature values, at most ten times `tol`: among millions of rows they would
    creep on for hundreds of passes, to no purpose.
    """
    settings = problem.settings
    repairing = settings.repair not in ("none", "m-kmeans")
    errors: list[float] = []
    repairs: list[Repair] = []
    converged = False
    if settings.batch_size:
        centres, errors, converged = move_by_batches(problem, centres, random)

    sums = lloyd_step(problem.all_points, centres)
    tolerance = settings.tol * mean_variance(centres, sums)
    millions_of_values = problem.all_points.count * problem.all_points.dimensions / 1e6
    least_gain = settings.tol * min(10, millions_of_values)
    while not settings.batch_size and not converged and len(errors) < settings.max_iter:
        errors.append(sums.sse)
        log.debug("iteration %d: error %.9g", len(errors), sums.sse)
        moved = _update(problem, centres, sums)
        shifts = ((moved - centres) ** 2).sum(axis=1)
        converged = bool(shifts.sum() <= tolerance)
        if searched and not problem.sampler.is_whole:
            converged |= bool(shifts @ sums.weights <= least_gain * sums.sse)
        if repairing and _is_degenerate(sums) and (converged or settings.repair_timing == "first"):
            moved = repair(problem, centres, sums, random, len(errors), repairs)
            converged = False
        if not np.array_equal(moved, centres):
            centres = moved
            sums = lloyd_step(problem.all_points, moved, with_means=not converged)
            if converged and _is_degenerate(sums):  # a repair needs the means after all
                sums = lloyd_step(problem.all_points, moved)

    for attempt in range(LAST_REPAIRS + problem.k if repairing else 0):
        if not _is_degenerate(sums):
            break
        pin = attempt >= LAST_REPAIRS
        centres = repair(problem, centres, sums, random, len(errors), repairs, pin=pin)
        sums = lloyd_step(problem.all_points, centres)
    return Solution(centres, sums, errors, repairs, converged).checked(repairing)


def _is_degenerate(sums: ClusterSums) -> bool:
    """Return whether a cluster is empty.

    That covers coincident centres too, because the first of them takes all their rows.
    """
    return not sums.rows.all()


def _update(problem: Problem[KMeansSettings], centres: Floats, sums: ClusterSums) -> Floats:
    """Return the next centres. One without rows stays where it is."""
    moved = sums.means
    if problem.settings.repair == "m-kmeans":  # Pakhira 2009: the old centre counts as a member
        moved = moved + (centres - moved) / (sums.weights[:, None] + 1)
    return np.where(sums.rows[:, None] > 0, problem.project(moved, centres), centres)
