"""Points that are cached and shuffled as the float32 features from which they were made."""

from functools import cached_property
from typing import Any

import numpy as np

from cardume.data.blocks import Block
from cardume.data.excerpts import copy_points
from cardume.data.tiling import Locate
from cardume.numeric.arrays import Floats, Ints, take_rows

_COPIED_ROWS = 8_192


class Located:
    """Some points in a method's space. Where they arrive, they are made again on first use."""

    def __init__(self, points: Floats) -> None:
        self.points = points

    def __len__(self) -> int:
        return len(self.points)

    @staticmethod
    def of(block: Block, rows: Ints, locate: Locate, points: Floats) -> "Located":
        """Return the `points` that `locate` makes of these of a block's points."""
        if block.features.dtype != np.float32:
            return Located(points)
        located = _FromFloat32(block, rows, locate)
        located.points = points
        return located

    @staticmethod
    def stack(pieces: list["Located"]) -> "Located":
        """Concatenate one or more sets of points. The list is emptied, so that they are freed."""
        if len(pieces) == 1:
            return pieces.pop()
        starts = np.cumsum([0, *map(len, pieces)])
        points = np.empty((starts[-1], pieces[0].take(starts[:0]).points.shape[1]))
        for start in starts[-2::-1]:
            piece = pieces.pop()
            for rows in np.array_split(np.arange(len(piece)), len(piece) // _COPIED_ROWS + 1):
                points[start + rows] = piece.take(rows).points
        return Located(points)

    def take(self, rows: Ints) -> "Located":
        """Return the points at these positions."""
        return Located(take_rows(self.points, rows))


class _FromFloat32(Located):
    def __init__(self, block: Block, rows: Ints | None, locate: Locate) -> None:
        self._block = block
        self._rows = rows  # None for all
        self._locate = locate

    def __len__(self) -> int:
        return self._block.count if self._rows is None else len(self._rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _FromFloat32, (copy_points(self._block, self._rows), None, self._locate)

    @cached_property
    def points(self) -> Floats:  # type: ignore[override]
        return self._locate(copy_points(self._block, self._rows)).points

    def take(self, rows: Ints) -> Located:
        own = rows if self._rows is None else self._rows[rows]
        return _FromFloat32(self._block, own, self._locate)
