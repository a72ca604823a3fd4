"""A start for long, thin groups that lie side by side at any angle, which k-means cuts across.

The sample is split in two again and again. Each cluster is first whitened by its own covariance, so
that neither its direction nor a far group decides the split.
"""

from typing import NamedTuple

import numpy as np

from cardume.data.sampling import subsample
from cardume.data.weighted import WeightedBlock
from cardume.methods.centres.plusplus import greedy_plus_plus
from cardume.methods.kmeans.descent import descend, new_assignment
from cardume.methods.mixture.components import Components, cholesky
from cardume.methods.mixture.floor import Floor
from cardume.methods.mixture.settings import MATRIX_FORMS
from cardume.numeric.arrays import Flags, Floats
from cardume.spatial.many_centres import nearest_centres

_TRIES = (2, 6)  # the fewest and the most runs of 2-means for each split
_TRIED_VALUES = 100_000  # rows times features, over all of them
_TRIED_ROWS = 1_000  # that each run sees, unless a full covariance needs more
_TRIED_ROWS_PER_AXIS = 10
_LLOYD_STEPS = 10


class _Split(NamedTuple):
    """A cluster's two halves, and what splitting it gains."""

    gain: float  # in log-likelihood
    halves: list[WeightedBlock]  # none, if the cluster's points cannot be told apart


def bisected(
    sample: WeightedBlock, k: int, form: str, floor: Floor, random: np.random.Generator
) -> Components | None:
    """Return k components, or None if whitening leaves too few distinct points for them."""
    is_diagonal = form not in MATRIX_FORMS
    clusters = [sample]
    splits: list[_Split] = []  # the best split of each cluster
    while len(clusters) < k:
        splits += [_best_split(new, is_diagonal, floor, random) for new in clusters[len(splits) :]]
        best = int(np.argmax([split.gain for split in splits]))
        if not splits[best].halves:
            return None
        del clusters[best]
        clusters += splits.pop(best).halves

    weights = np.array([cluster.weights.sum() for cluster in clusters])
    means, covariances = zip(*(_moments(cluster, is_diagonal) for cluster in clusters), strict=True)
    components = Components(weights / weights.sum(), np.array(means), np.array(covariances))
    return components.constrained(form).regularised(floor)


def _best_split(
    cluster: WeightedBlock, is_diagonal: bool, floor: Floor, random: np.random.Generator
) -> _Split:
    """Return the cluster's best split, of several that are tried on a subsample of it."""
    white = _whitened(cluster, is_diagonal, floor)
    rows_for_matrix = 0 if is_diagonal else _TRIED_ROWS_PER_AXIS * white.points.shape[1]
    size = max(_TRIED_ROWS, rows_for_matrix)
    centres = _best_two_means(subsample(white, size, random), is_diagonal, random)
    if centres is None:
        return _Split(-np.inf, [])
    side = _side_of_first(white, centres)
    return _Split(_gain(white, side, is_diagonal), [cluster.part(side), cluster.part(~side)])


def _best_two_means(
    white: WeightedBlock, is_diagonal: bool, random: np.random.Generator
) -> Floats | None:
    """Return the (2, d) centres whose halves are likeliest, or None if no run parts the points."""
    if (white.points == white.points[0]).all():
        return None
    best = None
    least_cost = np.inf
    for _ in range(np.clip(_TRIED_VALUES // white.points.size, *_TRIES)):
        centres = greedy_plus_plus(white, 2, random)
        descend(*white, centres, new_assignment(len(white.points)), np.inf, _LLOYD_STEPS)
        side = _side_of_first(white, centres)
        if not side.all() and (cost := _cost_of_halves(white, side, is_diagonal)) < least_cost:
            best = centres
            least_cost = cost
    return best


def _side_of_first(white: WeightedBlock, centres: Floats) -> Flags:
    """Flag the points that have the same nearest centre as the first point."""
    labels = nearest_centres(white.points, centres)[0]
    return labels == labels[0]


def _whitened(cluster: WeightedBlock, is_diagonal: bool, floor: Floor) -> WeightedBlock:
    """Return the cluster centred and transformed to have about unit covariance."""
    mean, covariance = _moments(cluster, is_diagonal)
    (covariance,) = floor.added_to(covariance[None])
    if is_diagonal:
        return WeightedBlock((cluster.points - mean) / np.sqrt(covariance), cluster.weights)
    whitener = np.linalg.inv(cholesky(covariance))
    return WeightedBlock((cluster.points - mean) @ whitener.T, cluster.weights)


def _gain(white: WeightedBlock, side: Flags, is_diagonal: bool) -> float:
    """Return how much likelier the whitened points are under a Gaussian for each side."""
    whole = white.weights.sum() * _log_volume(white, is_diagonal)
    return float(whole) - _cost_of_halves(white, side, is_diagonal)


def _cost_of_halves(white: WeightedBlock, side: Flags, is_diagonal: bool) -> float:
    """Return the negative log-likelihood under a Gaussian for each side, up to a constant."""
    cost = 0.0
    for half in (white.part(side), white.part(~side)):
        weight = half.weights.sum()
        cost += weight * (_log_volume(half, is_diagonal) - np.log(weight / white.weights.sum()))
    return float(cost)


def _log_volume(white: WeightedBlock, is_diagonal: bool) -> float:
    """Return half the log determinant. One more point of unit variance keeps it finite."""
    covariance = _moments(white, is_diagonal)[1]
    prior = 1 / (len(white.points) + 1)
    variances = covariance if is_diagonal else np.linalg.eigvalsh(covariance)
    return float(np.log((1 - prior) * variances + prior).sum() / 2)


def _moments(cluster: WeightedBlock, is_diagonal: bool) -> tuple[Floats, Floats]:
    """Return the cluster's weighted mean, and its (d, d) covariance or the (d,) diagonal of that."""
    shares = cluster.weights / cluster.weights.sum()
    offsets = cluster.points - cluster.points[0]  # so that a constant feature is exactly zero
    shift = shares @ offsets
    offsets -= shift
    covariance = shares @ offsets**2 if is_diagonal else (offsets.T * shares) @ offsets
    return cluster.points[0] + shift, covariance
