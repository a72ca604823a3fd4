"""A Laplacian as a product with blocks of vectors: at the driver, or in a pass over the executors."""

import operator
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cardume.data.graph.shards import Graph, Shard
from cardume.engine.dataset import Passes
from cardume.engine.threads import ThreadDataset
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.memory import pooled_bytes
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES, load, multiply_add, splat, store

Vectors = NDArray[Any]  # (nodes, width) of float32 or float64, C-ordered
_PASS_BYTES = 48 * 2**20  # of a block that is sent to every task, and whose product comes back


class _Rows(NamedTuple):
    """The Laplacian's rows from `first` on: the diagonal, and the rest in compressed sparse form."""

    first: int
    starts: Ints
    targets: Ints
    weights: Floats  # to subtract
    diagonal: Floats


@dataclass(frozen=True)
class Laplacian:
    """A sparse Laplacian of `size` nodes, whose rows are sharded as the graph is."""

    size: int
    upper: float  # no eigenvalue is greater
    normalised: bool
    unit: float  # a usual diagonal entry; tolerances follow it, so the weights' unit has no effect
    rows: Passes[_Rows]

    @property
    def is_at_driver(self) -> bool:
        """Return whether a product needs no Spark job."""
        return isinstance(self.rows, ThreadDataset)

    def width_at_once(self, itemsize: int) -> int:
        """Return how many columns of a block to multiply at a time.

        At the driver a few columns stay in the CPU cache. A Spark pass is costly, so it takes many.
        """
        if self.is_at_driver:
            return LANES
        return max(1, _PASS_BYTES // itemsize // self.size)

    def step(self, x: Vectors, out: Vectors, scale: float, shift: float) -> None:
        """Set out ← scale · (L − shift) · x − out, to the same bits however the rows are sharded.

        Both blocks must be `padded`.
        """
        if isinstance(self.rows, ThreadDataset):
            for rows in self.rows.collect():
                _step_rows(rows, x, out[rows.first :], scale, shift)
            return

        def product(rows: _Rows) -> list[tuple[int, Vectors]]:
            found = np.zeros((len(rows.diagonal), x.shape[1]), x.dtype)
            _step_rows(rows, x, found, scale, shift)
            return [(rows.first, found)]

        for first, found in self.rows.aggregate(product, operator.add):
            own = out[first : first + len(found)]
            np.subtract(found, own, out=own)


def padded(block: Vectors) -> Vectors:
    """Return an aligned copy with spare rows, into which the last rows' vector loads may run."""
    rows, width = block.shape
    buffer = pooled_bytes((rows + LANES) * width * block.itemsize)
    copy = buffer.view(block.dtype).reshape(-1, width)
    copy[:rows] = block
    copy[rows:] = 0
    return copy


@contextmanager
def open_laplacian(
    graph: Graph, kept: Flags, degrees: Floats, normalised: bool
) -> Iterator[Laplacian]:
    """Yield the Laplacian of the kept nodes, which must be whole components of the graph.

    It is I − D^−½ A D^−½ if `normalised`, and otherwise D − A. `degrees` is the diagonal of D, with
    any regularisation added.
    """
    factors = np.where(degrees > 0, degrees, 1) ** -0.5 if normalised else None
    diagonal = (degrees > 0).astype(np.float64) if normalised else degrees
    restrict = partial(_restricted, kept, factors, diagonal)
    entries = diagonal[kept & (diagonal > 0)]
    upper = 2 * float(entries.max()) if len(entries) else 1.0
    unit = float(np.median(entries)) if len(entries) else 1.0
    with closing(graph.shards.map(restrict).for_passes()) as rows:
        yield Laplacian(int(kept.sum()), upper, normalised, unit, rows)


def _restricted(kept: Flags, factors: Floats | None, diagonal: Floats, shard: Shard) -> _Rows:
    """Return a shard's rows of the Laplacian, with the kept nodes renumbered from 0."""
    if factors is not None:
        shard = shard._replace(
            weights=shard.weights * (factors[shard.sources] * factors[shard.targets])
        )
    if kept.all():
        return _Rows(
            shard.first, shard.starts, shard.targets, shard.weights, diagonal[shard.nodes].copy()
        )
    number = np.append(0, np.cumsum(kept)).astype(np.int32)
    own = kept[shard.nodes]
    shard = shard.only(kept[shard.sources] & kept[shard.targets])
    starts = shard.starts[np.append(own, True)]
    return _Rows(
        int(number[shard.first]),
        starts,
        number[shard.targets],
        shard.weights,
        diagonal[shard.nodes][own],
    )


def _step_rows(rows: _Rows, x: Vectors, out: Vectors, scale: float, shift: float) -> None:
    """Apply `_step` to all of a shard's rows, on the threads."""
    count = len(rows.diagonal)
    grain = 1 + 100_000 * count // (len(rows.targets) + count + 1)
    over_ranges(
        count, lambda a, b: _step(rows, a, b, x, out, scale, shift, np.empty(LANES, x.dtype)), grain
    )


@lean_kernel
def _step(
    rows: _Rows,
    start: int,
    stop: int,
    x: Vectors,
    out: Vectors,
    scale: float,
    shift: float,
    scratch: Vectors,
) -> None:
    """Set out ← scale · (L − shift) · x − out for the shard's rows [start, stop).

    `x` is the whole padded (nodes, width) block, and `out` starts at the shard's first row. The
    (LANES,) `scratch` holds a last, partial vector, so that no store runs into the next row. Each
    sum follows the order of the row's edges.
    """
    width = x.shape[1]
    real = x.dtype.type
    for column in range(0, width, LANES):
        for row in range(np.uintp(start), np.uintp(stop)):
            at = np.intp(row) * width + column
            sums = load(x, rows.first * width + at) * splat(real(shift - rows.diagonal[row]))
            for edge in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + np.uintp(1)])):
                other = load(x, rows.targets[edge] * width + column)
                sums = multiply_add(other, splat(real(rows.weights[edge])), sums)
            sums = sums * splat(real(-scale))
            if column + LANES <= width:
                store(out, at, sums - load(out, at))
            else:
                store(scratch, 0, sums)
                for lane in range(np.uintp(width - column)):
                    cell = row, np.uintp(column) + lane
                    out[cell] = scratch[lane] - out[cell]
