"""Short float32 stand-ins for points of many dimensions.

A *sketch* is a point's leading principal components, and the length of what is left. Two sketches
are never farther apart than their points, so a pair whose sketches are beyond the radius cannot be
neighbours. Where the variance is spread over too many axes for that, byte codes serve (see `codes`).
"""

from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Float32s, Floats
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial.distance import Radius

_FITTED_ROWS = 1024  # rows that give the principal axes
_TRIED_ROWS = 384  # rows on which each width is tried
_WIDTHS = (8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512, 768, 1024)
_FARTHEST = 1e15  # in units of the radius; squares must fit float32
_CHUNK_VALUES = 2**20
# Nanoseconds on a desktop core. Only their ratios matter.
SCREEN_COST = 0.008  # per pair and axis of the sketch
_CODE_COST = 0.3  # of that, per axis of a byte code
_CODE_ERROR = 0.022  # of a code, as a share of its length
_RECHECK_COST = (25, 0.2)  # per pair, and per axis of the points


class Sketcher(NamedTuple):
    """The projection that turns points into sketches."""

    origin: Floats
    radius: float  # a sketch's unit
    basis: Floats  # (d, width), orthonormal
    cost: float  # the expected nanoseconds to screen a pair, and recheck it if it passes
    by_codes: bool = (
        False  # whether byte codes screen the pairs, and the sketches only arrange them
    )

    @property
    def slack(self) -> float:
        """Return a bound on rounding: a squared distance is off by under slack · (1 + |a|² + |b|²)."""
        return (self.basis.shape[1] + 9) * 2.0**-23 + (len(self.basis) * 2.0**-46) ** 0.5

    def sketch(self, points: Floats) -> Float32s | None:
        """Return the (n, width + 1) sketches, or None if some point is too far out for float32."""
        dimensions, width = self.basis.shape
        step = _CHUNK_VALUES // len(self.basis) + 1
        sketches = np.empty((len(points), width + 1), np.float32)
        centred = np.empty((step * 4, dimensions))
        squares = np.empty(step * 4)
        for start in range(0, len(points), step * 4):
            chunk = points[start : start + step * 4]
            self._centre(chunk, centred, squares)
            if not squares[: len(chunk)].max() < _FARTHEST**2:
                return None
            leading = centred[: len(chunk)] @ self.basis
            left = squares[: len(chunk)] - np.einsum("ij,ij->i", leading, leading)
            sketches[start : start + len(chunk)] = np.column_stack([leading, np.sqrt(left.clip(0))])
        return sketches

    def _centre(self, points: Floats, centred: Floats, squares: Floats) -> None:
        scale = 1 / self.radius
        over_ranges(
            len(points),
            lambda a, b: _centre(points[a:b], self.origin, scale, centred[a:b], squares[a:b]),
            2048,
        )


@kernel
def _centre(points: Floats, origin: Floats, scale: float, centred: Floats, squares: Floats) -> None:
    """Write the points, shifted by the (d,) origin and scaled, to the first n rows of `centred`.

    Their squared lengths go to `squares`. Columns of `points` past the first d are ignored.
    """
    for row in range(len(points)):
        square = 0.0
        for axis in range(len(origin)):
            value = centred[row, axis] = (points[row, axis] - origin[axis]) * scale
            square += value * value
        squares[row] = square


def fit_sketcher(points: Floats, radius: Radius) -> Sketcher | None:
    """Return the sketcher whose width costs least on a sample, or None if float32 cannot hold it.

    A short sketch is screened faster, but lets more pairs through to the exact recheck.
    """
    random = np.random.default_rng(0)
    sample = points[random.permutation(len(points))[: _FITTED_ROWS + _TRIED_ROWS], : radius.axes]
    with np.errstate(all="ignore"):
        origin = np.sort(sample[:64], axis=0)[len(sample[:64]) // 2]
        sample = (sample - origin) / radius.length
    if not abs(sample).max() < _FARTHEST:
        return None
    basis = principal_axes(sample[:_FITTED_ROWS])
    tried = sample[-_TRIED_ROWS:]
    rotated = tried @ basis
    squares = np.einsum("ij,ij->i", tried, tried)
    recheck = _RECHECK_COST[0] + _RECHECK_COST[1] * radius.axes
    options = []
    for width in {min(width, basis.shape[1]) for width in _WIDTHS}:
        sketcher = Sketcher(origin, radius.length, np.ascontiguousarray(basis[:, :width]), 0)
        leading = rotated[:, :width]
        left = np.sqrt((squares - np.einsum("ij,ij->i", leading, leading)).clip(0))
        products = leading @ leading.T + np.outer(left, left)
        apart = (squares[:, None] + squares) * (1 - sketcher.slack) - 2 * products
        passed = (np.count_nonzero(apart <= 1) - len(tried)) / len(tried) ** 2
        options.append(sketcher._replace(cost=(width + 4) * SCREEN_COST + passed * recheck))
    lengths = np.sqrt(squares) * _CODE_ERROR
    apart = squares[:, None] + squares - 2 * tried @ tried.T
    passed = (np.count_nonzero(apart <= (1 + lengths[:, None] + lengths) ** 2) - len(tried)) / len(
        tried
    ) ** 2
    cost = (radius.axes * _CODE_COST + 12) * SCREEN_COST + passed * recheck
    options.append(
        Sketcher(origin, radius.length, basis[:, : _WIDTHS[0]].copy(), cost, by_codes=True)
    )
    return min(options, key=lambda option: option.cost)


def principal_axes(sample: Floats) -> Floats:
    """Return the sample's principal axes as columns, in order of falling variance."""
    centred = sample - sample.mean(axis=0)
    if centred.shape[1] > len(centred):
        return np.linalg.svd(centred, full_matrices=False)[2].T
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
