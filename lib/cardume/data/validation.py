"""Describes invalid rows, and raises the errors that refuse an input."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cardume.data.blocks import Block, InvalidRows
from cardume.data.sparse import MAX_SPARSE_DIMENSIONS, is_sparse
from cardume.errors import InputError
from cardume.metrics import Metric
from cardume.options.inputs import MIN_ROWS
from cardume.progress import log
from cardume.spelling import spell

MAX_DIMENSIONS = 65_536
TIME_AXIS = -1  # in place of a feature's axis


def find_invalid_rows(
    block: Block,
    columns: Sequence[str],
    show: Callable[[int, int], str],
    weight: str | None,
    time: str | None,
) -> Iterator[InvalidRows]:
    """Yield the block's invalid rows, for each column and each rule that it breaks.

    `columns`, `weight` and `time` are names. `show(row, axis)` formats a value for the user.
    """
    for rule, broken in block.faults.items():
        rows = np.flatnonzero(broken)
        if requirement := block.metric.requirements.get(rule):
            axis, complaint = requirement
            if axis is None:
                yield InvalidRows(",".join(columns[:4]), len(rows), complaint)
            else:
                column = columns[min(axis, len(columns) - 1)]
                yield InvalidRows(column, len(rows), show(rows[0], axis) + complaint)
        elif rule == "weight" and block.row_weights is not None:
            yield InvalidRows(str(weight), len(rows), f"the weight {block.row_weights[rows[0]]}")
        elif rule == "time":
            yield InvalidRows(str(time), len(rows), show(rows[0], TIME_AXIS))
        elif len(columns) == 1:  # an array column or a sparse matrix holds all axes
            values: Any = block.features[rows[:1]]
            axis = int(np.isfinite(values.toarray() if is_sparse(values) else values).argmin())
            yield InvalidRows(columns[0], len(rows), show(rows[0], axis))
        else:
            for axis, finite in enumerate(np.isfinite(block.features[rows]).T):
                if not finite.all():
                    yield InvalidRows(
                        columns[axis], int((~finite).sum()), show(rows[finite.argmin()], axis)
                    )


def refuse_dimensions(dimensions: int, metric: Metric, are_sparse: bool = False) -> None:
    """Raise if the metric cannot take this number of features, or if it is past the limit."""
    metric.check_features(dimensions)
    if are_sparse and dimensions > MAX_SPARSE_DIMENSIONS:
        raise InputError(
            f"{dimensions:,} features are past the limit of {MAX_SPARSE_DIMENSIONS:,} for sparse rows"
        )
    if not are_sparse and dimensions > MAX_DIMENSIONS:
        raise InputError(
            f"{dimensions:,} features are past the limit of {MAX_DIMENSIONS:,}; project them to fewer. "
            "Only k-means takes more, as sparse vectors: with one k, and with no scaling, groups, "
            "batches or other repair than greedy"
        )


def check_row_count(rows: int, min_rows: int) -> None:
    """Raise if the input has fewer rows than it must, and warn if it has none."""
    if rows < MIN_ROWS.check(min_rows):
        raise InputError(f"the input has {rows:,} rows, fewer than {spell('min_rows', min_rows)}")
    if not rows:
        log.warning("the input has no rows")


def refuse_invalid_rows(
    invalid_rows: Iterable[InvalidRows], keeping: str = "keep them with no cluster"
) -> None:
    """Raise for the first column that has invalid rows, if there is one.

    `keeping` tells the user what `on_invalid="keep"` would do with such rows.
    """
    invalid_rows = list(invalid_rows)
    if not invalid_rows:
        return
    column, _, example = invalid_rows[0]
    rows = sum(invalid.rows for invalid in invalid_rows if invalid.column == column)
    others = sorted({invalid.column for invalid in invalid_rows} - {column})
    also = f" (more in {', '.join(map(repr, others[:5]))})" if others else ""
    raise InputError(
        f"column {column!r} has {rows:,} invalid {'row' if rows == 1 else 'rows'}, such as "
        f"{example}{also}; mend them, or {keeping}: {spell('on_invalid', 'keep')}"
    )
