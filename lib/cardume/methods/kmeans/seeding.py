"""The initial centres of each `--init`."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from cardume.data.weighted import WeightedBlock
from cardume.methods.centres.lloyd_step import lloyd_step
from cardume.methods.centres.plusplus import greedy_plus_plus
from cardume.methods.centres.problem import Problem
from cardume.methods.kmeans.large_start import is_large, large_start
from cardume.methods.kmeans.search import search
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.ward import cut, ward_linkage

WARD_ROWS = 10_000  # unless k is larger: the linkage is quadratic
_PARALLEL_ROUNDS = 5


def initial_centres(problem: Problem[KMeansSettings], random: Generator) -> Floats:
    """Return the (k, d) centres that the settings' `init` starts from."""
    uniform = problem.sampler.uniform  # which refuses too few distinct points before any work
    if len(uniform.points) == problem.k and problem.settings.init == "auto":
        return uniform.points
    centres = _INITS[problem.settings.init](problem, random)
    return problem.project(centres, uniform.points[: problem.k])


def _auto(problem: Problem[KMeansSettings], random: Generator) -> Floats:
    """Return the best centres that can be found on a sample, in the way that suits k."""
    is_tried = is_large(problem.k, problem.all_points.dimensions)
    if is_tried and (centres := large_start(problem, random)) is not None:
        return centres
    return search(problem.sample, problem.k, random, problem.effort)


def _random_rows(sample: WeightedBlock, count: int, random: Generator) -> np.ndarray:
    """Return the indices of `count` different rows, drawn by weight."""
    return random.choice(len(sample.points), count, False, sample.weights / sample.weights.sum())


def _random(problem: Problem[KMeansSettings], random: Generator) -> Floats:
    """Return k distinct rows, drawn by weight."""
    sample = problem.sampler.uniform if problem.sampler.is_whole else problem.sample
    return sample.points[_random_rows(sample, problem.k, random)]


def _random_partition(problem: Problem[KMeansSettings], random: Generator) -> Floats:
    """Return the means of a random partition. A cluster with no rows starts at the mean of all."""
    k = problem.k
    hash_points = problem.all_points.hasher(int(random.integers(2**62)))

    def random_cluster(points: Floats) -> Ints:
        return (hash_points(points) % np.uint64(k)).astype(np.int32)

    sums = lloyd_step(
        problem.all_points, np.zeros((k, problem.all_points.dimensions)), random_cluster
    )
    return np.where(
        sums.rows[:, None] > 0, sums.means, sums.weights @ sums.means / sums.weights.sum()
    )


def _ward(problem: Problem[KMeansSettings], random: Generator) -> Floats:
    """Return the means of Ward's clusters on a random half of the sample (R-Ward)."""
    count = len(problem.sample.points)
    size = max(min(count // 2, WARD_ROWS), problem.k)
    sample = problem.sample.part(random.choice(count, size, replace=False))
    labels = cut(ward_linkage(*sample)[0], problem.k)
    sums = np.zeros((problem.k, problem.all_points.dimensions))
    np.add.at(sums, labels, sample.points * sample.weights[:, None])
    return sums / np.bincount(labels, sample.weights)[:, None]


def _parallel(problem: Problem[KMeansSettings], random: Generator) -> Floats:
    """Run k-means|| (Bahmani et al. 2012): oversample in a few passes, then reduce by k-means++."""
    sampler = problem.sampler
    k = problem.k
    drawn = sampler.uniform.points[_random_rows(sampler.uniform, 1, random)]
    sums = lloyd_step(problem.all_points, drawn)
    for _ in range(_PARALLEL_ROUNDS):
        if not sums.sse:
            break
        more = sampler.draw(_by_distance(drawn, 2 * k / sums.sse), int(random.integers(2**62)))
        drawn = np.vstack([drawn, more.points])
        sums = lloyd_step(problem.all_points, drawn)
    candidates = WeightedBlock(drawn, sums.weights).part(sums.rows > 0)
    return greedy_plus_plus(
        candidates if len(candidates.points) >= k else problem.sample, k, random
    )


def _by_distance(centres: Floats, factor: float) -> Callable[[Floats], Floats]:
    """Return a sampling rate of `factor` times the squared distance to the nearest centre."""
    return lambda points: nearest_centres(points, centres)[1] * factor


_INITS: dict[str, Callable[[Problem, Generator], Floats]] = {
    "auto": _auto,
    "kmeans++": lambda problem, random: greedy_plus_plus(problem.sample, problem.k, random),
    "kmeans-parallel": _parallel,
    "random": _random,
    "random-partition": _random_partition,
    "ward": _ward,
}
