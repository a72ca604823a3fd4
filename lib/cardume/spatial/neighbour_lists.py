"""Sorted lists of each point's nearest others, and pairs of points within a radius."""

from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import helper, lean_kernel


class Lists(NamedTuple):
    """The nearest others of n points, by rising score and then by id. Each array is (n, count)."""

    ids: Ints  # padded with -1
    scores: Floats  # squared distances or estimates of them, padded with infinity
    squares: Floats  # the squared distances themselves

    @classmethod
    def empty(cls, points: int, count: int) -> "Lists":
        """Return lists that hold nothing yet."""
        return cls(np.full((points, count), -1, np.int32), *np.full((2, points, count), np.inf))

    def take(self, rows: Ints) -> "Lists":
        """Return the lists of these points."""
        return Lists._make(column.take(rows, axis=0) for column in self)

    def absorb(self, rows: Ints, others: "Lists") -> None:
        """Merge in the lists that these points have among other neighbours."""
        _absorb(self, rows.astype(np.int32), others)

    def by_distance(self, count: int) -> "Lists":
        """Return the `count` nearest of each list, with their squares as their scores."""
        nearest = Lists.empty(len(self.ids), count)
        nearest.absorb(np.arange(len(self.ids)), self._replace(scores=self.squares))
        return nearest


@lean_kernel
def _absorb(lists: Lists, rows: Ints, others: Lists) -> None:
    """Insert each entry of the m `others` into the list of the (m,) row that it belongs to."""
    for at, row in enumerate(rows):
        ids, scores, squares = lists.ids[row], lists.scores[row], lists.squares[row]
        for entry in range(others.ids.shape[1]):
            other, score = others.ids[at, entry], others.scores[at, entry]
            rank = min(entry + 1, len(ids)) if ids[min(entry, len(ids) - 1)] < 0 else len(ids)
            while rank and precedes(score, other, scores[rank - 1], ids[rank - 1]):
                rank -= 1
                if rank + 1 < len(ids):
                    ids[rank + 1], scores[rank + 1] = ids[rank], scores[rank]
                    squares[rank + 1] = squares[rank]
                ids[rank], scores[rank], squares[rank] = other, score, others.squares[at, entry]


@helper
def precedes(score: float, own: int, other_score: float, other: int) -> bool:
    """Return whether the neighbour `own` comes before `other` in a list."""
    return score < other_score or (score == other_score and own < other)


class Pairs(NamedTuple):
    """Pairs of points within a radius, by their ids."""

    firsts: Ints
    seconds: Ints
    squares: Floats

    def take(self, rows: Ints | Flags | slice) -> "Pairs":
        """Return the pairs that `rows` selects."""
        return Pairs._make(column[rows] for column in self)

    @classmethod
    def stack(cls, pieces: list["Pairs"]) -> "Pairs":
        """Concatenate any number of sets of pairs."""
        none = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *pieces, strict=True)))
