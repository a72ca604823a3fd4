"""Measures each feature's shift and divisor exactly, over all rows, for `--scale`."""

import operator
from collections.abc import Callable

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.space import Space
from cardume.data.weighted import WeightedBlock, WeightedPoints, open_weighted_points, weight_of
from cardume.metrics import Metric
from cardume.numeric.arrays import Floats, Hashes, Ints
from cardume.numeric.fixedpoint import sum_rows_by_group, to_floats
from cardume.numeric.jit import helper, kernel

ROUNDING = 8 * 2.0**-52  # of a value: what a few steps of arithmetic can leave in its last bits
_DIGIT = 8  # bits of a quantile that one pass settles
_SIGN = np.uint64(1 << 63)


def fit_space(rows: Rows, metric: Metric, scale: str) -> Space:
    """Measure the shift and the divisor of each feature. One that does not vary is only shifted."""
    metric.check_scale(scale)
    if scale == "none" or not rows.count:
        return Space(metric)
    measure = {"standard": _standard, "minmax": _minmax, "robust": _robust}[scale]
    with open_weighted_points(rows, lambda block: block.points, None) as all_points:
        shift, spread = measure(all_points)
    return Space(metric, scale, shift, np.where(spread > 0, spread, 1.0))


def _unless_rounding(spread: Floats, low: Floats, extent: Floats) -> Floats:
    """Return the spread; but for a feature that varies only by rounding, the size of its values.

    Divided by that, its differences stay in the last bits, whatever its unit.
    """
    return np.where((extent > 0) & (extent <= ROUNDING * abs(low)), abs(low), spread)


def _minmax(all_points: WeightedPoints) -> tuple[Floats, Floats]:
    """Return each feature's least value and its range."""
    low, extent = _range(all_points)
    return low, _unless_rounding(extent, low, extent)


def _range(all_points: WeightedPoints) -> tuple[Floats, Floats]:
    """Return each feature's least value, and how far its greatest is above that."""

    def least(block: WeightedBlock) -> Floats:
        return np.stack(
            [block.points.min(0, initial=np.inf), -block.points.max(0, initial=-np.inf)]
        )

    low, minus_high = all_points.passes.aggregate(least, lambda a, b: np.minimum(a, b))
    return low, -minus_high - low


def _standard(all_points: WeightedPoints) -> tuple[Floats, Floats]:
    """Return each feature's weighted mean and standard deviation."""
    largest, smallest = all_points.values
    total = _weighted_sum(all_points, lambda points: np.ones((len(points), 1)), 1, 1)
    low, extent = _range(all_points)
    sums = _weighted_sum(all_points, lambda points: points, largest, smallest)
    mean = np.where(extent > 0, sums / total, low)
    squares = _weighted_sum(
        all_points, lambda points: (points - mean) ** 2, 4 * largest**2, (smallest * 2.0**-53) ** 2
    )
    return mean, _unless_rounding(np.sqrt(squares / total), low, extent)


def _weighted_sum(
    all_points: WeightedPoints, term: Callable[[Floats], Floats], largest: float, smallest: float
) -> Floats:
    """Return the weighted column sums of `term(points)`, whose magnitudes lie in the given range."""
    quanta = all_points.quanta(largest, smallest)

    def of_block(block: WeightedBlock) -> Ints:
        one_group = np.zeros(len(block.points), np.int64)
        return sum_rows_by_group(term(block.points), block.each_weight, one_group, 1, quanta)

    return to_floats(all_points.passes.aggregate(of_block, operator.add), quanta)[0]


def _robust(all_points: WeightedPoints) -> tuple[Floats, Floats]:
    """Return the median and the interquartile range, or a stand-in where the quartiles coincide."""
    median, spread = _median_and_quartile_range(all_points)
    coincide = spread <= ROUNDING * abs(median)
    if not coincide.any():
        return median, spread
    spread = np.where(coincide, _mean_departure(all_points, median), spread)
    low, extent = _range(all_points)
    return median, _unless_rounding(np.where(spread > 0, spread, extent), low, extent)


def _mean_departure(all_points: WeightedPoints, median: Floats) -> Floats:
    """Return the mean distance from the median of the values that differ from it, or 0 if none do.

    It follows the feature's unit, and leaves a rare flag of 0 and 1 as it is.
    """

    def distances(points: Floats) -> Floats:
        apart = abs(points - median)
        return np.where(apart > ROUNDING * abs(median), apart, 0.0)

    largest, smallest = all_points.values
    total = _weighted_sum(all_points, distances, 2 * largest, smallest * 2.0**-53)
    weight = _weighted_sum(all_points, lambda points: np.sign(distances(points)), 1, 1)
    return total / np.where(weight > 0, weight, 1.0)


def _median_and_quartile_range(all_points: WeightedPoints) -> tuple[Floats, Floats]:
    """Return the median and the interquartile range, by radix selection.

    Each pass settles the next `_DIGIT` bits of six values per feature: the rows just below and just
    above each quartile. Quartiles interpolate between those as NumPy's do, and a row of weight w
    counts as w rows.
    """
    quantum = all_points.quanta()[0]
    prefixes = np.zeros((all_points.dimensions, 6), np.uint64)
    ranks = np.empty(0, np.int64)
    blend = np.empty(0)
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        counts = _count_digits(all_points, quantum, prefixes, shift)
        below = np.cumsum(counts, axis=2) - counts
        if not len(ranks):
            row = min(1, all_points.weights.smallest) / quantum
            ranks, blend = _quartile_ranks(int(counts[0, 0].sum()), row)
        digits = (below + counts <= ranks[..., None]).sum(axis=2)
        ranks = ranks - np.take_along_axis(below, digits[..., None], axis=2)[..., 0]
        prefixes = prefixes | digits.astype(np.uint64) << np.uint64(shift)
    values = np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)
    first, median, third = (values[:, :3] + (values[:, 3:] - values[:, :3]) * blend).T
    return median, third - first


def _count_digits(all_points: WeightedPoints, quantum: float, prefixes: Hashes, shift: int) -> Ints:
    """Return the sum of the `_histograms` of all blocks."""
    return all_points.passes.aggregate(
        lambda block: _histograms(block.points, block.weights, quantum, prefixes, shift),
        operator.add,
    )


def _quartile_ranks(total: int, row: float) -> tuple[Ints, Floats]:
    """Return the (1, 6) ranks below and then above the quartiles, and the 3 shares that blend them.

    The ranks, the `total` weight and the weight of one `row` are all in quanta.
    """
    step = max(1, int(row))
    divided = [divmod((total - step) * quarter, 4 * step) for quarter in (1, 2, 3)]
    lower, rest = np.array(divided, object).T
    ranks = np.minimum(np.concatenate([lower, lower + 1]) * step, total - 1)
    return ranks.astype(np.int64)[None], (rest / (4 * step)).astype(np.float64)


@kernel
def _histograms(
    points: Floats, weights: Floats, quantum: float, prefixes: Hashes, shift: int
) -> Ints:
    """Return (d, 6, 2**_DIGIT): by axis and prefix, the weight of the values with each next digit.

    `points` is (n, d). The (d, 6) `prefixes` hold the leading bits that are settled so far, and the
    digit starts at the bit `shift`. Weights are counted in whole quanta.
    """
    counts = np.zeros((*prefixes.shape, 1 << _DIGIT), np.int64)
    for row in range(len(points)):
        weight = round(weight_of(weights, row) / quantum)
        for axis in range(points.shape[1]):
            key = _sortable(points[row, axis])
            for at in range(prefixes.shape[1]):
                digit = (key ^ prefixes[axis, at]) >> np.uint64(shift)
                if digit < 1 << _DIGIT:
                    counts[axis, at, digit] += weight
    return counts


@helper
def _sortable(value: float) -> np.uint64:
    """Return an unsigned integer that sorts as the value does. -0.0 counts as 0.0."""
    bits = np.float64(value + 0.0).view(np.uint64)
    return ~bits if bits & _SIGN else bits | _SIGN
