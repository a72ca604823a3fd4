"""FasterPAM (Schubert and Rousseeuw 2021), on a matrix of distances from any source.

For a candidate, one scan of its distances gives the change in loss of its swap with every medoid at
once. The best swap is made as soon as it lowers the loss.

In the kernels, `matrix` is the (n, n) float32 distances with its rows padded to a multiple of
LANES, and `shares` is the (n,) weights scaled to sum to 1. A *slot* is an index into the k medoids.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Float32s, Floats, Ints
from cardume.numeric.jit import helper, lean_kernel
from cardume.numeric.parallel import in_parallel
from cardume.numeric.simd import LANES, at_most, load
from cardume.spatial.lanes import pop_lane
from cardume.spatial.pairwise import FARTHEST, Distances

_STARTS = (2, 24)  # the least and the most random starts
_WORK = 4e8  # distances in the matrix, times starts
_SETTLED = 1e-9  # share of the loss that a swap must gain


class _State(NamedTuple):
    """The medoids, and each point's nearest two of them."""

    medoids: Ints  # (k,) the point in each slot
    removal: Floats  # (k,) how much the loss would rise without each medoid
    near: Ints  # (n,) the slot of each point's nearest medoid
    second: Ints  # (n,) the slot of its second nearest
    near_distance: Float32s  # (n,)
    second_distance: Float32s  # padded with -1 to the width of the matrix


def faster_pam(
    distances: Distances,
    weights: Floats,
    k: int,
    random: np.random.Generator,
    effort: float = 1,
    first: Ints | None = None,
) -> tuple[Ints, list[float]]:
    """Return the (k,) indices of the medoids from the best of several starts, and that run's
    losses.

    There is a loss before each sweep through the candidates, and one after the last. `effort`
    scales the number of starts. With `first`, the only start is from those points.
    """
    if first is not None:
        return _descend(distances, weights, k, random, np.unique(first).tolist())
    starts = int(np.clip(effort * _WORK / len(weights) ** 2, *_STARTS))
    runs = in_parallel(lambda stream: _descend(distances, weights, k, stream), random.spawn(starts))
    return min(runs, key=lambda run: run[1][-1])


def _descend(
    distances: Distances,
    weights: Floats,
    k: int,
    random: np.random.Generator,
    first: Sequence[int] = (),
) -> tuple[Ints, list[float]]:
    """Swap from one start until no swap helps, and return the medoids and the losses."""
    matrix = distances.matrix
    count = len(weights)
    shares = weights / weights.sum()
    state = _State(
        medoids=_initial_medoids(matrix[:, :count], shares, k, random, first),
        removal=np.empty(k),
        near=np.zeros(count, np.int64),
        second=np.zeros(count, np.int64),
        near_distance=np.empty(count, np.float32),
        second_distance=np.full(matrix.shape[1], -1, np.float32),
    )
    _assign_all(matrix, shares, state)

    def loss() -> float:
        return float((shares * state.near_distance).sum())

    order = random.permutation(count)
    changes = np.empty(k)
    losses = [loss()]
    idle = 0
    while idle < count and (len(losses) < 2 or losses[-1] < losses[-2]):
        idle = _sweep(matrix, shares, order, state, changes, _SETTLED * losses[-1], idle)
        losses.append(loss())
    return state.medoids, [value * float(weights.sum()) * distances.unit for value in losses]


def _initial_medoids(
    matrix: Float32s, shares: Floats, k: int, random: np.random.Generator, first: Sequence[int]
) -> Ints:
    """Return k medoids. Each after the `first` is drawn in proportion to its loss, as in k-means++."""
    medoids = np.empty(k, np.int64)
    nearest = np.full(len(shares), FARTHEST, np.float32)
    for slot in range(k):
        costs = np.cumsum(shares * nearest)
        if slot < len(first):
            medoids[slot] = first[slot]
        elif costs[-1] > 0:
            medoids[slot] = np.searchsorted(costs, random.random() * costs[-1], "right")
        else:  # the other points coincide with medoids
            medoids[slot] = np.setdiff1d(np.arange(len(shares)), medoids[:slot])[0]
        np.minimum(nearest, matrix[medoids[slot]], out=nearest)
    return medoids


@lean_kernel
def _assign_all(matrix: Float32s, shares: Floats, state: _State) -> None:
    """Fill the rest of `state` from its medoids."""
    for point in range(len(shares)):
        _assign(matrix, state, point)
    _update_removal_losses(shares, state)


@lean_kernel
def _sweep(
    matrix: Float32s,
    shares: Floats,
    order: Ints,
    state: _State,
    changes: Floats,
    least_gain: float,
    idle: int,
) -> int:
    """Try each candidate of the (n,) `order`, and make every swap that gains over `least_gain`.

    `idle` counts the candidates tried since the last swap, and its new value is returned. The sweep
    ends early when it reaches n. `changes` is (k,) scratch space.
    """
    for candidate in order:
        if idle >= len(order):
            break
        idle += 1
        if state.near_distance[candidate] > 0:
            leaving, change = _best_swap(matrix, shares, state, candidate, changes)
            if change < -least_gain:
                _swap(matrix, shares, state, leaving, candidate)
                idle = 0
    return idle


@helper
def _best_swap(
    matrix: Float32s, shares: Floats, state: _State, candidate: int, changes: Floats
) -> tuple[int, float]:
    """Return the best slot for the candidate, and the change in loss if it takes that slot.

    The (k,) `changes` are overwritten. Only points that are no farther from the candidate than from
    their second medoid make a change differ from the loss of removal.
    """
    for slot in range(len(changes)):
        changes[slot] = state.removal[slot]
    gain = 0.0
    row = matrix[candidate]
    for start in range(0, len(row), LANES):
        lanes = at_most(load(row, start), load(state.second_distance, start))
        while lanes:
            lane, lanes = pop_lane(lanes)
            point = np.uintp(start + lane)
            distance = np.float64(row[point])
            near = np.float64(state.near_distance[point])
            gain += shares[point] * min(distance - near, 0.0)
            if len(changes) > 1:
                changes[np.uintp(state.near[point])] += shares[point] * (
                    max(distance, near) - state.second_distance[point]
                )
            else:  # there is no second medoid to fall back on
                changes[0] += shares[point] * max(distance - near, 0.0)
    best = 0
    for slot in range(len(changes)):
        best = slot if changes[slot] < changes[best] else best
    return best, changes[best] + gain


@helper
def _swap(matrix: Float32s, shares: Floats, state: _State, leaving: int, candidate: int) -> None:
    """Put the candidate in the slot `leaving`, and bring the rest of `state` up to date."""
    state.medoids[leaving] = candidate
    for point in range(len(shares)):
        if state.near[point] == leaving or state.second[point] == leaving:
            _assign(matrix, state, point)
        elif matrix[candidate, point] < state.second_distance[point]:
            _offer(state, point, leaving, matrix[candidate, point])
    _update_removal_losses(shares, state)


@helper
def _assign(matrix: Float32s, state: _State, point: int) -> None:
    """Find a point's nearest two medoids among all k, and write them to `state`."""
    state.near_distance[point] = state.second_distance[point] = np.inf
    for slot in range(len(state.medoids)):
        if matrix[state.medoids[slot], point] < state.second_distance[point]:
            _offer(state, point, slot, matrix[state.medoids[slot], point])


@helper
def _offer(state: _State, point: int, slot: int, distance: np.float32) -> None:
    """Record the medoid in `slot` as the point's nearest or second. It must beat the present
    second.
    """
    if distance < state.near_distance[point]:
        state.second[point] = state.near[point]
        state.second_distance[point] = state.near_distance[point]
        state.near[point], state.near_distance[point] = slot, distance
    else:
        state.second[point], state.second_distance[point] = slot, distance


@helper
def _update_removal_losses(shares: Floats, state: _State) -> None:
    """Recompute the (k,) `state.removal`. It stays zero if there is only one medoid."""
    for slot in range(len(state.removal)):
        state.removal[slot] = 0.0
    for point in range(len(shares) if len(state.removal) > 1 else 0):
        rise = np.float64(state.second_distance[point]) - np.float64(state.near_distance[point])
        state.removal[np.uintp(state.near[point])] += shares[point] * rise
