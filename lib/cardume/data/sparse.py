"""Rows of which most values are zero, as SciPy's compressed sparse rows.

Every such matrix here is *canonical*: float64, with rising indices and no stored zero, so that equal
rows have equal bytes. SciPy loads only when there is one.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.number_format import as_floats
from cardume.errors import InputError
from cardume.metrics import Metric
from cardume.numeric import fixedpoint
from cardume.numeric.arrays import Floats, Hashes, Ints
from cardume.numeric.hashing import mix
from cardume.numeric.jit import kernel

Sparse = Any  # a `scipy.sparse.csr_array`

MAX_SPARSE_DIMENSIONS = 2**24
# Narrower or fuller rows are made dense. A change to these changes the labels of k-means.
LEAST_DIMENSIONS = 257
_MOST_FILLED = 1 / 8


def is_sparse(values: Any) -> bool:
    """Return whether this is one of SciPy's sparse matrices or arrays."""
    return hasattr(values, "tocsr")


def is_worth_keeping(stored: int, rows: int, dimensions: int) -> bool:
    """Return whether rows with so many stored values between them are best left sparse."""
    return dimensions >= LEAST_DIMENSIONS and stored <= _MOST_FILLED * rows * dimensions


def canonical(values: Any, shape: tuple[int, int] | None = None) -> Sparse:
    """Return a canonical copy of whatever `csr_array` takes."""
    from scipy.sparse import csr_array

    matrix = csr_array(values, shape, np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def stack(pieces: list[Any]) -> Any:
    """Concatenate the rows of one or more matrices, which are all sparse or all dense."""
    if len(pieces) == 1:
        return pieces[0]
    if not is_sparse(pieces[0]):
        return np.concatenate(pieces)
    from scipy.sparse import vstack

    return vstack(pieces, format="csr")


def stored_values(vectors: pa.Array) -> int:
    """Return how many values a column of MLlib's vectors stores."""
    return len(vectors.flatten()[3].flatten())


def stays_sparse(vectors: pa.Array, dimensions: int) -> bool:
    """Return whether a block of MLlib's vectors is read as a sparse matrix."""
    return (
        dimensions >= LEAST_DIMENSIONS and 2 * stored_values(vectors) <= len(vectors) * dimensions
    )


def to_vectors(matrix: Sparse) -> pa.Array:
    """Return the rows as the structs in which MLlib stores sparse vectors."""
    rows, dimensions = matrix.shape
    starts = matrix.indptr.astype(np.int32)
    fields = {
        "type": np.zeros(rows, np.int8),
        "size": np.full(rows, dimensions, np.int32),
        "indices": pa.ListArray.from_arrays(starts, matrix.indices.astype(np.int32)),
        "values": pa.ListArray.from_arrays(starts, matrix.data),
    }
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def from_vectors(vectors: pa.Array, dimensions: int) -> Sparse:
    """Return a column of MLlib's vectors, sparse or dense. A null one has NaN as its first value."""
    kind, _, indices, values = vectors.flatten()
    rows = np.repeat(np.arange(len(vectors)), pc.list_value_length(values).fill_null(0).to_numpy())
    columns = np.arange(len(rows)) - np.searchsorted(rows, np.arange(len(vectors)))[rows]
    has_indices = pc.equal(kind, 0).fill_null(False)
    listed = indices.filter(has_indices).flatten().to_numpy()
    if len(listed) and not 0 <= listed.min() <= listed.max() < dimensions:
        raise InputError(f"a sparse vector of size {dimensions:,} has an index outside it")
    columns[has_indices.to_numpy(zero_copy_only=False)[rows]] = listed
    nulls = np.flatnonzero(vectors.is_null().to_numpy(zero_copy_only=False))
    numbers = np.append(as_floats(values.flatten()), np.full(len(nulls), np.nan))
    places = np.append(rows, nulls), np.append(columns, 0 * nulls)
    return canonical((numbers, places), (len(vectors), dimensions))


def by_row(function: np.ufunc, matrix: Sparse, values: Floats) -> Floats:
    """Reduce one value for each stored one to a value for each row, which is 0 if it has none."""
    filled = np.flatnonzero(np.diff(matrix.indptr))
    reduced = np.zeros(matrix.shape[0])
    reduced[filled] = function.reduceat(values, matrix.indptr[filled])
    return reduced


def magnitudes(matrix: Sparse) -> Floats:
    """Return each row's largest magnitude, which is NaN if it has one."""
    return by_row(np.maximum, matrix, abs(matrix.data))


def squared_lengths(matrix: Sparse) -> Floats:
    """Return the sum of each row's squares."""
    return _squared_lengths(matrix.indptr.astype(np.int64), matrix.data)


@kernel
def _squared_lengths(starts: Ints, values: Floats) -> Floats:
    """Return the (n,) sums of squares, each taken in order, given the (n + 1,) offsets of the rows."""
    squares = np.zeros(len(starts) - 1)
    for row in range(len(squares)):
        for value in values[starts[row] : starts[row + 1]]:
            squares[row] += value * value
    return squares


def divided(matrix: Sparse, divisors: Floats) -> Sparse:
    """Return the matrix with each row divided by its own number."""
    values = matrix.data / np.repeat(divisors, np.diff(matrix.indptr))
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)


def embed(matrix: Sparse, metric: Metric) -> Sparse:
    """Return the rows' points, which under cosine have the length 1."""
    if not metric.is_angular:
        return matrix
    matrix = divided(matrix, magnitudes(matrix))  # so that v and 3v give the same point
    return divided(matrix, np.sqrt(squared_lengths(matrix)))


def hash_rows(matrix: Sparse, seed: int = 0) -> Hashes:
    """Return a seeded hash of each row."""
    starts, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return _hash_rows(starts, indices, matrix.data.view(np.uint64), np.uint64(seed % 2**64))


@kernel
def _hash_rows(starts: Ints, indices: Ints, bits: Hashes, seed: np.uint64) -> Hashes:
    """Return the (n,) hashes of the rows that start at the (n + 1,) offsets."""
    hashes = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(hashes)):
        state = mix(seed)
        for at in range(starts[row], starts[row + 1]):
            state = mix(mix(state ^ np.uint64(indices[at])) ^ bits[at])
        hashes[row] = state
    return hashes


def squares_to_rows(points: Sparse, others: Sparse, rows: Ints) -> Floats:
    """Return the squared distance from each point to `others[rows]`."""
    return squared_lengths(points - others[rows])


def sum_by_group(
    matrix: Sparse, weights: Floats, group: Ints, groups: int, quanta: Floats
) -> list[Sparse]:
    """Return the exact sums of the weighted rows by group, as a matrix of integers for each quantum."""
    rows, values = len(group), matrix.data * np.repeat(weights, np.diff(matrix.indptr))
    limbs = fixedpoint.sum_by_group(values, np.arange(len(values)), len(values), quanta)
    members = type(matrix)((np.ones(rows, np.int64), (group, np.arange(rows))), (groups, rows))
    return [
        members @ type(matrix)((limb, matrix.indices, matrix.indptr), matrix.shape)
        for limb in limbs.T.copy()
    ]
