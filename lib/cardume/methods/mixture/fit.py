"""Gaussian mixtures by expectation–maximisation (Dempster, Laird and Rubin 1977).

First a *floor* is measured: a small variance that is added to every component's, so that none
becomes singular (`floor.py`). Several starts are then compared on a sample, so that few passes over
all rows are left (`starts.py`). In each pass, tasks return every component's weighted moments. The
driver updates the components (`em.py`). If one has emptied, or has *collapsed* onto an outlier or onto
copies of a row, another is split in two to replace it.

Given a range of k, every k is fitted, and a corrected BIC picks one (`selection.py`).
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.errors import InputError
from cardume.methods.centres.clustering import CentreClustering, CentreFit
from cardume.methods.centres.fitting import (
    MAX_CENTRE_VALUES,
    Solver,
    by_falling_size,
    prepared,
    solve_best_k,
)
from cardume.methods.centres.problem import Problem
from cardume.methods.centres.radii import with_radii
from cardume.methods.clustering import FitContext
from cardume.methods.gather import gathered_if_small
from cardume.methods.mixture.components import Densities
from cardume.methods.mixture.em import Solution, iterate, start_from
from cardume.methods.mixture.expectation import posteriors
from cardume.methods.mixture.floor import Floor, choose_floor
from cardume.methods.mixture.model import MixtureModel
from cardume.methods.mixture.repair import split
from cardume.methods.mixture.selection import (
    bic,
    pick_by_bic,
    rounding_correction,
    small_sample_correction,
)
from cardume.methods.mixture.settings import MATRIX_FORMS, MixtureSettings
from cardume.methods.mixture.starts import best_start
from cardume.numeric.arrays import Floats
from cardume.progress import Timer
from cardume.spelling import spell


def fit_mixture(table: Table, settings: MixtureSettings, context: FitContext) -> CentreClustering:
    """Find the components, at the driver if the rows are few, and label the rows with them."""
    rows = gathered_if_small(table.rows, settings.partitions)
    return CentreClustering.of(find_components(rows, settings, context), table.rows)


def find_components(rows: Rows, settings: MixtureSettings, context: FitContext) -> CentreFit:
    """Solve for k, or for each k of a range, and build the model of the best solution."""
    with prepared(rows, settings, context) as (space, problem, ks, start):
        has_matrices = settings.covariance in MATRIX_FORMS
        if has_matrices and ks[-1] * rows.dimensions**2 > MAX_CENTRE_VALUES:
            raise InputError(
                f"k times the features squared is past the limit of {MAX_CENTRE_VALUES:,}; "
                f"use {spell('covariance', 'diag')}"
            )
        with context.timer.phase("start", "measuring the least variance"):
            floor = choose_floor(problem, space)
        solver = Solver(
            solve=partial(_solve, start, floor),
            error=lambda solution: -solution.log_likelihood,
            grow=partial(_grow, floor),
            score=partial(_score_in_sweep, space, floor),
            pick=lambda _problem, _solutions, sweep: pick_by_bic(sweep),
            shrink=partial(_shrink, floor),
        )
        solution, sweep_statistics = solve_best_k(solver, problem, ks, context.timer)
        if context.initial_centers is None:
            shares = solution.sums.sizes / solution.sums.sizes.sum()
            # The shares are rounded, so that the error of their sums cannot break a tie.
            order = by_falling_size(solution.components.means, shares.round(10))
            solution = solution.reordered(order)

        proportions, means, covariances = solution.components
        sums = solution.sums
        model = MixtureModel(space, means, sums.rows / sums.rows.sum(), proportions, covariances)
        typical = np.full(len(means), math.sqrt(rows.dimensions))  # Mahalanobis distances
        measured = partial(with_radii, model, problem.all_points.passes, typical)
        model = measured() if context.keep_model else model
    statistics = _score(space, problem, solution) | {
        "converged": solution.converged,
        "log_likelihoods": [value - _log_volume(space) for value in solution.history],
        "repairs": [repair._asdict() for repair in solution.repairs],
    }
    return CentreFit(
        model,
        sums.rows,
        sums.sizes,
        {"weight": proportions},
        statistics | sweep_statistics,
        measured,
    )


def _solve(
    given: Floats | None, floor: Floor, timer: Timer, problem: Problem[MixtureSettings]
) -> Solution:
    """Run EM on all rows, from the `given` means or else from the best start on a sample."""
    all_points = problem.all_points
    settings = problem.settings
    with timer.phase("start", f"choosing {problem.k:,} initial components"):
        if given is None:
            searched = best_start(problem, floor)
            start = searched.components
            earlier = searched.repairs
            repairing = not searched.collapsed
        else:
            start = start_from(all_points, given, settings.covariance, floor)
            earlier = []
            repairing = True
    with timer.phase("iterate", "moving the components"):
        solution = iterate(all_points, start, settings, floor, repairing)
    earlier = [repair._replace(iteration=0) for repair in earlier]
    return replace(solution, repairs=[*earlier, *solution.repairs])


def _grow(floor: Floor, problem: Problem[MixtureSettings], smaller: Solution) -> Solution:
    """Solve for k from the solution for k - 1.

    Its widest component is split so slightly that the likelihood starts as it was.
    """
    spare = smaller.components.take(np.append(np.arange(problem.k - 1), 0))
    spare.proportions[-1] = 0
    start, _ = split(spare, problem.k - 1, problem.settings.covariance, separation=0.01)
    return iterate(problem.all_points, start, problem.settings, floor, repairing=False)


def _shrink(
    floor: Floor, problem: Problem[MixtureSettings], current: Solution, larger: Solution
) -> Solution:
    """Return the `current` solution for k, or a likelier one made from the solution for k + 1.

    If the solution for k + 1 has more collapsed components, as when one sits on an outlier, drop its
    least useful ordinary component and run EM again. Then k gains from the outlier too, and the
    comparison does not favour k + 1.
    """
    if larger.collapsed <= current.collapsed or problem.k <= larger.collapsed:
        return current
    points, weights = problem.sample
    densities = Densities.of(larger.components)
    probabilities = posteriors(points, densities, with_probabilities=True).probabilities
    loss_without = -weights @ np.log((1 - probabilities).clip(min=1e-300))
    # Never drop a component of at most d rows: no other can take over its outliers.
    loss_without[larger.sums.rows <= problem.all_points.dimensions] = np.inf
    rest = larger.components.take(np.delete(np.arange(problem.k + 1), loss_without.argmin()))
    start = rest._replace(proportions=rest.proportions / rest.proportions.sum())
    solution = iterate(problem.all_points, start, problem.settings, floor, repairing=False)
    return solution if solution.log_likelihood > current.log_likelihood else current


def _log_volume(space: Space) -> float:
    """Return what scaling adds to a log density."""
    return 0.0 if space.divisor is None else float(np.log(space.divisor).sum())


def _score(space: Space, problem: Problem[MixtureSettings], solution: Solution) -> dict[str, Any]:
    """Return the statistics of a solution, with its likelihood in the input's units."""
    likelihood = solution.log_likelihood - _log_volume(space)
    return {
        "log_likelihood": likelihood,
        "bic": bic(solution, problem.settings.covariance, likelihood),
        "iterations": len(solution.history),
        "collapsed_components": solution.collapsed,
    }


def _score_in_sweep(
    space: Space, floor: Floor, problem: Problem[MixtureSettings], solution: Solution
) -> dict[str, Any]:
    """Return a solution's entry in the sweep. Its corrected BIC is None if the rows are too few."""
    scores = _score(space, problem, solution)
    corrected = scores["bic"] + small_sample_correction(solution, problem.settings.covariance)
    corrected += rounding_correction(solution, floor)
    return scores | {"corrected_bic": corrected if math.isfinite(corrected) else None}
