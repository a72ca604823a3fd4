"""A Laplacian's smallest eigenpairs, by Chebyshev-filtered subspace iteration (Zhou and Saad 2007).

The *block* is a (nodes, width) matrix of trial vectors. A polynomial in L damps all that lies above
the block's eigenvalues, and Rayleigh–Ritz then finds the best vectors in the block's span. The
Laplacian is used only in products with the block.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cardume.errors import CardumeError, InputError
from cardume.methods.spectral.laplacian import Laplacian, Vectors, padded
from cardume.numeric.arrays import Floats
from cardume.numeric.memory import require_driver_memory
from cardume.numeric.parallel import in_parallel
from cardume.numeric.simd import LANES
from cardume.progress import log
from cardume.spelling import spell

MAX_PRODUCTS = 50_000
MAX_VALUES = 400_000_000  # in a block
_BYTES_PER_VALUE = 16  # at the least: the driver holds about four blocks
_WHOLE_SPACE = 256  # nodes, up to which the block spans every direction and nothing is iterated
_FIRST_DEGREE = 8  # of the polynomial
_PATIENCE = 2_000  # products, after which the block is widened
_SLOW = 0.05  # of the upper bound: below it many products are needed, and spare vectors pay
_FLOAT32_FROM = 2**19  # values in a block, from which it starts in float32
# The least residuals that each precision can reach, as shares of the upper bound.
_FLOAT32_RESIDUAL = 1e-6
_FLOAT64_RESIDUAL = 1e-11
_GROWTH = {4: 1e4, 8: 1e6}  # by item size: how much one direction may outgrow the rest
_CHUNK = 2_048  # rows


class Eigenpairs(NamedTuple):
    """A Laplacian's smallest eigenvalues, their vectors, and how many products they took."""

    values: Floats  # rising; all that have converged, which may be more than were asked for
    estimates: Floats  # of `count` values
    vectors: Vectors  # (nodes, count)
    products: int
    unit: float = 1.0  # the Laplacian's usual diagonal entry


def smallest_eigenpairs(
    laplacian: Laplacian,
    count: int,
    random: np.random.Generator,
    must_converge: Callable[[Floats, Floats], int] | None = None,
) -> Eigenpairs:
    """Return the `count` smallest eigenpairs, or raise if they do not converge.

    `must_converge(values, residuals)` may say that fewer than `count` of them have to converge.
    """
    size = laplacian.size
    upper = laplacian.upper
    width = _first_width(size, count)
    if size * width > MAX_VALUES:
        raise InputError(
            f"{size:,} nodes times {width} vectors are past the limit of {MAX_VALUES:,} values"
        )
    if not laplacian.is_at_driver:
        require_driver_memory(size * width * _BYTES_PER_VALUE, f"{width} vectors of {size:,} nodes")
    in_float32 = size * width >= _FLOAT32_FROM and laplacian.normalised
    precision: type = np.float32 if in_float32 else np.float64
    block = random.random((size, width), np.float32).astype(precision) - 0.5
    cutoff = upper / 2
    degree = _FIRST_DEGREE
    products = 0
    patience = _PATIENCE

    with threadpool_limits(1, "blas"):  # its own threads would change the last bits
        while products < MAX_PRODUCTS:
            if block.shape[1] < size:
                _filter(laplacian, block, cutoff, degree)
                products += degree
            values, residuals = _rayleigh_ritz(laplacian, block)
            products += 1
            tolerances = _tolerances(values, laplacian)
            needed = must_converge(values[:count], residuals[:count]) if must_converge else count
            excess = residuals / tolerances
            if block.shape[1] == size or excess[:needed].max() <= 1:
                converged = size if block.shape[1] == size else np.append(excess > 1, True).argmax()
                return Eigenpairs(
                    values[:converged].clip(0),
                    values[:count],
                    block[:, :count],
                    products,
                    laplacian.unit,
                )
            log.debug(
                "%d products: residuals are %.2g times too large", products, excess[:needed].max()
            )
            cutoff, degree = _next_filter(values, excess[:needed], upper, degree)
            needs_float64 = tolerances[:needed].min() < _FLOAT32_RESIDUAL * upper
            if needs_float64 and residuals[:needed].max() < 20 * _FLOAT32_RESIDUAL * upper:
                block = block.astype(np.float64, copy=False)
            if products > patience:  # eigenvalues crowd the block's edge
                block = _widened(block, 2 * block.shape[1], random)
                patience = 2 * products
            elif values[-1] < _SLOW * upper:
                block = _widened(block, LANES, random)
    raise CardumeError(
        f"the eigenvectors did not converge in {products:,} products; the graph's eigenvalues "
        f"lie too close together: try another {spell('k')}, the symmetric Laplacian, "
        f"or more {spell('regularization')}"
    )


def _first_width(size: int, count: int) -> int:
    """Return how many vectors the block starts with.

    Spare vectors speed the others' convergence, and up to a whole SIMD vector they cost little.
    """
    wanted = count + max(4, count / 5)
    step = 8 if wanted <= LANES / 2 else LANES
    return size if size <= _WHOLE_SPACE else min(size, math.ceil(wanted / step) * step)


def _widened(block: Vectors, width: int, random: np.random.Generator) -> Vectors:
    """Return the block with random columns added up to `width`, as far as memory allows."""
    more = min(width, len(block), MAX_VALUES // 4 // len(block)) - block.shape[1]
    if more <= 0:
        return block
    return np.hstack(
        [block, random.random((len(block), more), np.float32).astype(block.dtype) - 0.5]
    )


def _tolerances(values: Floats, laplacian: Laplacian) -> Floats:
    """Return the residual below which each eigenpair counts as converged.

    A value is off by about residual² / gap, and a vector by residual / gap.
    """
    gaps = values[-1] - values
    for_values = np.sqrt(1e-7 * laplacian.unit * gaps)
    return np.minimum(for_values, gaps / 20).clip(_FLOAT64_RESIDUAL * laplacian.upper)


def _next_filter(values: Floats, excess: Floats, upper: float, degree: int) -> tuple[float, int]:
    """Return the next filter's cutoff, and a degree that should suffice if the values are right.

    `excess` is each needed pair's residual divided by its tolerance.
    """
    most = min(3 * degree, 1_000)
    wanted = values[: len(excess)]
    cutoff = max(values[-1], wanted[-1] + (upper - wanted[-1]) * (1.5 / most) ** 2)
    cutoff = min(cutoff, upper * (1 - 1e-3))
    rates = np.arccosh(1 + 2 * (cutoff - wanted).clip(1e-12 * upper) / (upper - cutoff))
    return cutoff, int(np.clip(np.ceil((np.log(4 * excess.clip(0.25)) / rates).max()), 2, most))


def _filter(laplacian: Laplacian, block: Vectors, cutoff: float, degree: int) -> None:
    """Multiply the block, in place, by the Chebyshev polynomial that is small from `cutoff` up.

    The columns are made orthonormal every few steps, before one direction can swamp the others.
    """
    centre = (laplacian.upper + cutoff) / 2
    half = (laplacian.upper - cutoff) / 2
    safe_steps = max(1, int(math.log(_GROWTH[block.itemsize]) / math.acosh(centre / half)))
    previous = np.zeros_like(block)
    width = laplacian.width_at_once(block.itemsize)
    for done in range(0, degree, safe_steps):
        for columns in (slice(at, at + width) for at in range(0, block.shape[1], width)):
            x, out = padded(block[:, columns]), padded(previous[:, columns])
            for step in range(done, min(done + safe_steps, degree)):
                laplacian.step(x, out, (2 if step else 1) / half, centre)
                x, out = out, x
            block[:, columns], previous[:, columns] = x[: len(block)], out[: len(block)]
        # The recurrence is linear, so it goes on unharmed if both terms are mixed alike.
        goes_on = done + safe_steps < degree
        whitening = _whitening(_inner(block, block, np.float64))
        _mix([block, previous] if goes_on else [block], whitening)


def _rayleigh_ritz(laplacian: Laplacian, block: Vectors) -> tuple[Floats, Floats]:
    """Turn the block into its Ritz vectors; return their values and residuals."""
    if len(block) == block.shape[1]:
        block[:] = np.eye(len(block))
    image = np.empty_like(block)
    width = laplacian.width_at_once(block.itemsize)
    for columns in (slice(at, at + width) for at in range(0, block.shape[1], width)):
        x = padded(block[:, columns])
        out = padded(np.zeros_like(x[: len(block)]))
        laplacian.step(x, out, 1.0, 0.0)
        image[:, columns] = out[: len(block)]
    whitening = _whitening(_inner(block, block))
    values, rotation = np.linalg.eigh(whitening.T @ _inner(block, image) @ whitening)
    _mix([block, image], whitening @ rotation)
    scaled = values.astype(block.dtype)
    squares = _summed(
        len(block),
        lambda rows: ((image[rows] - block[rows] * scaled) ** 2).sum(axis=0, dtype=float),
    )
    return values, np.sqrt(squares)


def _whitening(gram: Floats) -> Floats:
    """Return W such that the columns of X·W are orthonormal, given XᵀX."""
    lengths = np.sqrt(np.diag(gram))
    spread, axes = np.linalg.eigh(gram / np.outer(lengths, lengths))
    return axes / np.sqrt(spread.clip(spread[-1] * 1e-15)) / lengths[:, None]


def _inner(a: Vectors, b: Vectors, precision: type | None = None) -> Floats:
    """Return aᵀb in float64. Each chunk of rows is multiplied in `precision`, if that is given."""

    def of_rows(rows: slice) -> Floats:
        left = a[rows].astype(precision or a.dtype, copy=False)
        return (left.T @ (left if a is b else b[rows])).astype(np.float64)

    return _summed(len(a), of_rows)


def _mix(blocks: list[Vectors], mixing: Floats) -> None:
    """Multiply each block by `mixing` from the right, in place."""

    def of_rows(rows: slice) -> None:
        for block in blocks:
            block[rows] = block[rows] @ rounded

    rounded = mixing.astype(blocks[0].dtype)
    in_parallel(of_rows, _chunks(0, len(blocks[0])))


def _summed(count: int, term: Callable[[slice], Floats]) -> Floats:
    """Sum `term` over chunks of `count` rows, in one order whatever the number of threads."""
    spans = [
        _chunks(start, min(start + 8 * _CHUNK, count)) for start in range(0, count, 8 * _CHUNK)
    ]
    return reduce(np.add, in_parallel(lambda span: reduce(np.add, map(term, span)), spans))


def _chunks(start: int, stop: int) -> list[slice]:
    return [slice(at, at + _CHUNK) for at in range(start, stop, _CHUNK)]
