"""Blocks of NumPy rows for the engine on threads, and their results as NumPy columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cardume.data.blocks import FIRST_PLACE, Block, InvalidRows, LabelledBlock, Place, Rows
from cardume.data.features import Features, read_features
from cardume.data.sparse import is_sparse, is_worth_keeping
from cardume.data.tables import as_matrix
from cardume.data.validation import (
    TIME_AXIS,
    find_invalid_rows,
    refuse_dimensions,
    refuse_invalid_rows,
)
from cardume.engine.dataset import Dataset
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError
from cardume.metrics import DEFAULT_METRIC, Metric
from cardume.numeric.arrays import Floats, Ints, Values, take_rows
from cardume.numeric.parallel import cores

INVALID = -2  # the label of a row that `on_invalid="keep"` kept


@dataclass(eq=False)
class ArrayBlock(Block):
    """Rows of an array in memory. They keep their positions, so results can be put back in order."""

    features: Values
    row_weights: Floats | None
    row_time_and_keys: Floats | None
    metric: Metric
    positions: Ints | None = None  # where the rows stood in the array; None for the whole of it
    names: Sequence[str] | None = None  # of the features, if they came in a table
    place: Place = FIRST_PLACE
    weight_and_time: tuple[str, str] = ("weight", "time")  # the names of those columns

    def __len__(self) -> int:
        return self.features.shape[0]

    def take(self, rows: Ints) -> Block:
        weights = None if self.row_weights is None else self.row_weights[rows]
        time_and_keys = None if self.row_time_and_keys is None else self.row_time_and_keys[rows]
        positions = rows if self.positions is None else self.positions[rows]
        return ArrayBlock(
            self.features[rows] if is_sparse(self.features) else take_rows(self.features, rows),
            weights,
            time_and_keys,
            self.metric,
            positions,
            self.names,
        )

    def invalid_rows(self) -> list[InvalidRows]:
        """Describe the invalid rows."""
        axes = range(self.features.shape[1])
        columns = (
            ["X"] if is_sparse(self.features) else self.names or [f"X[:, {at}]" for at in axes]
        )

        def show(row: int, axis: int) -> str:
            value = "the value" if axis == TIME_AXIS else self.features[row, axis]
            return f"{value} in row {row if self.positions is None else self.positions[row]}"

        return list(find_invalid_rows(self, columns, show, *self.weight_and_time))


def array_rows(
    array: ArrayLike | Features,
    weight: ArrayLike | None = None,
    metric: Metric = DEFAULT_METRIC,
    on_invalid: str = "error",
    time_and_keys: Floats | None = None,
    weight_and_time: tuple[str, str] = ("weight", "time"),
) -> Rows:
    """Validate an array and its other columns, and return them as rows in a single block."""
    found = array if isinstance(array, Features) else read_features(array, metric)
    features = found.matrix
    count, dimensions = features.shape
    stored = getattr(features, "nnz", None)
    stays_sparse = stored is not None and is_worth_keeping(stored, count, dimensions)
    refuse_dimensions(dimensions, metric, stays_sparse)
    weights = None if weight is None else as_matrix(weight, "weight").ravel()
    for name, column in (("weight", weights), ("time, group_by or labels", time_and_keys)):
        if column is not None and len(column) != count:
            raise InputError(f"{name} has {len(column):,} values for {count:,} rows")
    block = ArrayBlock(
        features,
        weights,
        time_and_keys,
        metric,
        names=found.columns.names,
        weight_and_time=weight_and_time,
    )
    if on_invalid == "error":
        refuse_invalid_rows(block.invalid_rows())
    valid = block.count
    blocks: Dataset[Block] = ThreadDataset([block])
    size = 8 * count * dimensions
    return Rows(
        blocks, valid, count - valid, dimensions, size, cores(), False, is_sparse=stays_sparse
    )


def to_columns(labelled: Dataset[LabelledBlock], count: int) -> dict[str, NDArray[Any]]:
    """Return each added column in the input's order. An invalid row has `INVALID`, or NaN."""
    blocks: list[Any] = labelled.collect()
    if len(blocks) == 1 and blocks[0].block.positions is None and blocks[0].block.valid is None:
        return blocks[0].columns
    columns = {
        name: np.full((count, *values.shape[1:]), _fill_for(values), values.dtype)
        for name, values in (blocks[0].columns.items() if blocks else ())
    }
    for block, values in blocks:
        positions = np.arange(count) if block.positions is None else block.positions
        for name, column in columns.items():
            column[positions if block.valid is None else positions[block.valid]] = values[name]
    return columns


def _fill_for(values: NDArray[Any]) -> float:
    return np.nan if values.dtype.kind == "f" else INVALID
