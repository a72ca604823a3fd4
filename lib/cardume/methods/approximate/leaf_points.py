"""The distinct points of the input, which lie in tiles, and are known to the driver by number."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.located import Located
from cardume.engine.dataset import Dataset, U
from cardume.errors import confirm_count
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.numbering import number_leaves
from cardume.methods.trees.tiles import DistinctTile
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.cell_scan import Coded
from cardume.spatial.codes import Coder, Codes


class Numbered(NamedTuple):
    """Some of the distinct points, with their numbers as leaves."""

    located: Located
    leaves: Ints

    def take(self, rows: Ints) -> "Numbered":
        """Return the points at these positions."""
        return Numbered(self.located.take(rows), self.leaves[rows])

    def coded(self, coder: Coder) -> Coded:
        """Return the points with their codes."""
        return Coded(
            self.located.points, coder.encode(self.located.points), self.leaves, coder.unit
        )


@dataclass(frozen=True)
class LeafPoints:
    """All distinct points."""

    leaves: Leaves
    tiles: Dataset[DistinctTile]
    numbers: dict[int, Ints]  # of each tile's points
    pieces: Dataset[Numbered]  # one for each tile
    columns: int  # of a point

    @classmethod
    def of(cls, rows: Rows, tiles: Dataset[DistinctTile], columns: int) -> "LeafPoints":
        """Cache the tiles, and number their points."""
        tiles = tiles.cache()
        leaves, numbers = number_leaves(rows, tiles)
        pairs: Dataset[Any] = tiles.with_values(attrgetter("number"), numbers)
        pieces = pairs.map(lambda pair: Numbered(pair[0].located, pair[1]))
        if not tiles.can_carry(numbers):  # so that they meet in only one shuffle
            pieces = pieces.cache()
        return cls(leaves, tiles, numbers, pieces, columns)

    @property
    def count(self) -> int:
        """Return how many there are."""
        return len(self.leaves.keys)

    def points_of(self, wanted: Ints) -> Floats:
        """Bring the points of these leaves to the driver, in that order."""
        pieces, order = self._gather(wanted, lambda points: points, 8 * self.columns)
        return np.concatenate(pieces)[order]

    def codes_of(self, wanted: Ints, coder: Coder) -> Codes:
        """Bring the codes of these leaves to the driver, in that order."""
        pieces, order = self._gather(wanted, coder.encode, self.columns + 20)
        return Codes.stack(pieces).take(order)

    def _gather(
        self, wanted: Ints, convert: Callable[[Floats], U], bytes_each: int
    ) -> tuple[list[U], Ints]:
        """Return what `convert` makes of each tile's wanted points, and where each is among those."""
        distinct = np.unique(wanted).astype(np.int32)

        def of_piece(piece: Numbered) -> tuple[Ints, U]:
            own = piece.take(np.flatnonzero(np.isin(piece.leaves, distinct)))
            return own.leaves, convert(own.located.points)

        found = self.pieces.map(of_piece).collect(len(distinct) * (bytes_each + 4))
        leaves = np.concatenate([own for own, _ in found])
        confirm_count("points", len(distinct), len(leaves))
        order = np.argsort(leaves)[np.searchsorted(distinct, wanted)]
        return [converted for _, converted in found], order
