"""What the methods with k centres share: checking k, preparing the rows, and sweeping over k.

A *sweep* fits every k of a range, scores each solution, and picks the best.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.scaling import fit_space
from cardume.data.space import Space
from cardume.data.sparse import is_sparse, magnitudes
from cardume.data.weighted import MAX_MAGNITUDE, open_weighted_points
from cardume.engine.dataset import Passes
from cardume.engine.shared_passes import sharing_passes
from cardume.errors import InputError
from cardume.methods.centres.problem import Problem
from cardume.methods.centres.settings import CentreSettings
from cardume.methods.clustering import FitContext
from cardume.numeric.arrays import Floats, Ints
from cardume.options.kinds import values_of_k
from cardume.progress import Timer
from cardume.spelling import spell

S = TypeVar("S")
Sweep = list[dict[str, Any]]  # the scores of each k, as the summary lists them

MAX_CENTRE_VALUES = 16_000_000  # every task returns a few integers for each
_LEAST_EFFORT = 1 / 12  # on a large input, the work of one search is spread over a range of k


@dataclass(frozen=True)
class Solver(Generic[S]):
    """The steps of one method that a sweep needs. `S` is the type of the method's solutions."""

    solve: Callable[[Timer, Problem], S]
    error: Callable[[S], float]  # lower is better
    grow: Callable[[Problem, S], S]  # from the solution for k - 1, and no worse than that
    score: Callable[[Problem, S], dict[str, Any]]  # a solution's entry in the sweep
    pick: Callable[[Problem, list[S], Sweep], tuple[int, str]]  # the best one's index, and why
    # May mend the solution for k from the one for k + 1, both of which it is given.
    shrink: Callable[[Problem, S, S], S] | None = None


class Prepared(NamedTuple):
    """The fitted space, the problem to solve in it, and the values of k to try."""

    space: Space
    problem: Problem  # of the largest k
    ks: range
    start: Floats | None  # (k, axes) the centres to start from, in the space


def refuse_many_values(values: int) -> None:
    """Raise if k times the features is past the limit."""
    if values > MAX_CENTRE_VALUES:
        raise InputError(
            f"k times the features is {values:,}, past the limit of {MAX_CENTRE_VALUES:,}"
        )


@contextmanager
def prepared(
    rows: Rows,
    settings: CentreSettings,
    context: FitContext,
    least_sample: int = 0,
    refuse_size: Callable[[int], None] = refuse_many_values,
) -> Iterator[Prepared]:
    """Check k, scale the features, and make the points ready for many passes.

    `refuse_size` is told how many values the centres have, and may raise.
    """
    given = given_centres(settings, context)
    ks = requested_ks(settings, given, rows.dimensions)
    refuse_size(ks[-1] * rows.dimensions)
    given = given.toarray() if is_sparse(given) else given
    with context.timer.phase("scale", f"measuring {rows.count:,} rows"):
        space = fit_space(rows, settings.distance, settings.scale)
    with open_weighted_points(
        rows,
        lambda block: space.embed(block.compact_points),
        settings.partitions,
        space.metric.axes(rows.dimensions),
    ) as all_points:
        problem = Problem(all_points, ks[-1], settings, least_sample=least_sample)
        yield Prepared(space, problem, ks, None if given is None else space.embed(given))


def solve_best_k(
    solver: Solver[S], largest: Problem, ks: range, timer: Timer
) -> tuple[S, dict[str, Any]]:
    """Return the solution for the best of `ks`, and the sweep's statistics if there are several.

    All values of k are fitted side by side, so they share one sample and every pass over the rows.
    A solution that is worse than the one for k - 1 is replaced by one grown from that.
    """
    if len(ks) == 1:
        return solver.solve(timer, largest), {}
    with timer.phase("sweep", f"fitting each k from {ks[0]:,} to {ks[-1]:,}"):
        effort = 1 if largest.sampler.is_whole else max(_LEAST_EFFORT, 1 / len(ks))
        largest.sample  # noqa: B018  # draw it before the fits start, so that they share it

        def for_k(k: int, passes: Passes[Any]) -> S:
            return solver.solve(Timer(quiet=True), largest.narrowed(k, passes, effort))

        solutions = sharing_passes(largest.all_points.passes, [partial(for_k, k) for k in ks])

        def grow_where_worse() -> None:
            for index in range(1, len(ks)):
                if solver.error(solutions[index]) > solver.error(solutions[index - 1]):
                    solutions[index] = solver.grow(problem_for(ks[index]), solutions[index - 1])

        def problem_for(k: int) -> Problem:
            return largest.narrowed(k, largest.all_points.passes, effort)

        grow_where_worse()
        if solver.shrink:
            for index in reversed(range(len(ks) - 1)):
                solutions[index] = solver.shrink(
                    problem_for(ks[index]), *solutions[index : index + 2]
                )
            grow_where_worse()
        sweep = [
            {"k": k} | solver.score(largest, solution)
            for k, solution in zip(ks, solutions, strict=True)
        ]
        best, choice = solver.pick(largest, solutions, sweep)
    return solutions[best], {"sweep": sweep, "choice": choice}


def by_falling_size(centres: Floats, weights: Floats) -> Ints:
    """Return the order of the clusters by falling weight. Their centres' coordinates break ties."""
    return np.lexsort((*centres.T[::-1], -weights))


def given_centres(settings: CentreSettings, context: FitContext) -> Any:
    """Return the dense or sparse centres to start from: the user's, a previous run's, or None."""
    given, earlier = context.initial_centers, context.earlier_centers
    if given is None and earlier is not None and settings.k in (None, earlier.shape[0]):
        return earlier
    return given


def requested_ks(settings: CentreSettings, given: Any, dimensions: int) -> range:
    """Return the values of k to try, after checking them against any given initial centres."""
    if given is None:
        if settings.k is None:
            raise InputError(f"{spell('k')} is required, unless initial centres are given")
        k = values_of_k(settings.k)[-1]
    else:
        k = given.shape[0]
        if settings.k not in (None, k) or given.shape[1] != dimensions or not k:
            wanted = f"{settings.k or 'some'} centres of {dimensions} features"
            raise InputError(
                f"{k} initial centres of {given.shape[1]} features were given for {wanted}"
            )
        largest = magnitudes(given) if is_sparse(given) else abs(given).max(axis=1)
        if not (largest <= MAX_MAGNITUDE).all():
            raise InputError("an initial centre is null, not finite, or past 1e100")
        if settings.distance.is_angular and settings.scale == "none" and not largest.all():
            raise InputError("an initial centre is a zero vector, which has no direction")
    return values_of_k(settings.k or k)
