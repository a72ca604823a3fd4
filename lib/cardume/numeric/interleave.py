"""Turns columns into rows, as Arrow has the one and the kernels want the other."""

from collections.abc import Sequence

import numpy as np

from cardume.numeric.arrays import Floats
from cardume.numeric.jit import lean_kernel
from cardume.numeric.memory import pooled_bytes

_GROUP = 8  # columns, which fill one cache line of each row


def interleave(columns: Sequence[Floats]) -> Floats:
    """Return the (n, d) matrix of d columns."""
    rows = (
        pooled_bytes(8 * len(columns[0]) * len(columns)).view(np.float64).reshape(-1, len(columns))
    )
    views = [np.ascontiguousarray(column).view() for column in columns]
    for view in views:
        view.flags.writeable = False  # as Arrow's are, so that Numba compiles one variant
    for first in range(0, len(views), _GROUP):
        group = views[first : first + _GROUP]
        _copy_group(tuple(group + group[:1] * (_GROUP - len(group))), len(group), rows, first)
    return rows


@lean_kernel
def _copy_group(columns: tuple[Floats, ...], count: int, rows: Floats, first: int) -> None:
    """Copy `count` of the (n,) columns into the (n, d) `rows`, from its column `first` on."""
    step = 256  # rows, whose cache lines stay in the first cache while each column visits them
    for start in range(0, len(rows), step):
        for at in range(count):
            column = columns[at]
            for row in range(np.uintp(start), np.uintp(min(start + step, len(rows)))):
                rows[row, np.uintp(first + at)] = column[row]
