"""Measures recall on a sample, and finds how many cells each point must probe to reach it.

The true neighbours of some *queries* are found among all points. A true pair is found once either of
its points probes the other's home, so the recall at every depth is known before the search runs.
"""

from typing import NamedTuple

import numpy as np

from cardume.methods.approximate.leaf_points import LeafPoints, Numbered
from cardume.numeric.arrays import Ints
from cardume.numeric.hashing import hash_rows
from cardume.spatial.cell_scan import NO_PAIRS, Coded, Scan, trusted_scores
from cardume.spatial.cells import Cells
from cardume.spatial.codes import Coder, Codes
from cardume.spatial.distance import Radius
from cardume.spatial.neighbour_lists import Lists, Pairs

_MOST_PAIRS = 32_768
_LEAST_PAIRS = 1_000
_STANDARD_ERRORS = 3  # by which the sample's recall must be above the wanted one


class Wanted(NamedTuple):
    """The neighbours whose share is the recall."""

    radius: Radius  # all within this, unless its limit is NO_PAIRS
    nearest: int = 0  # and otherwise so many nearest


class TruePairs(NamedTuple):
    """A sample of the true pairs, by the codes of their points."""

    queries: Codes
    others: Codes  # of each pair
    query_of: Ints  # each pair's row in `queries`
    lost: float  # the share of the nearest that a list would lose if it trusted the estimates


def true_pairs(points: LeafPoints, coder: Coder, queries: Coded, wanted: Wanted) -> TruePairs:
    """Find the queries' wanted neighbours exactly, and return up to `_MOST_PAIRS` of those pairs.

    A small radius may hold too few pairs to measure by. The nearest pairs beyond it then fill up the
    sample, each drawn together until it is just within the radius, where pairs are hardest to find.
    """
    count = wanted.nearest or 1
    known = 2 * with_spare(count) if wanted.nearest else 1
    every_query = np.arange(len(queries.ids))

    def of_piece(piece: Numbered) -> tuple[Lists, Pairs]:
        scan = Scan(queries, known, wanted.radius, _thinned)
        scan.compare_all(piece.coded(coder))
        return scan.lists, _thinned(Pairs.stack(scan.consumed))

    def merge(a: tuple[Lists, Pairs], b: tuple[Lists, Pairs]) -> tuple[Lists, Pairs]:
        lists = a[0].take(every_query)
        lists.absorb(every_query, b[0])
        return lists, _thinned(Pairs.stack([a[1], b[1]]))

    lists, pairs = points.pieces.map(of_piece).reduce(merge)
    lost = _lost_by_estimates(points, coder, queries, lists, count) if wanted.nearest else 1.0
    lists = lists.by_distance(count)
    nearest = Pairs(np.repeat(queries.ids, count), lists.ids.ravel(), lists.squares.ravel())
    nearest = nearest.take((nearest.seconds >= 0) & (nearest.squares > wanted.radius.limit))
    if wanted.radius.limit == NO_PAIRS:
        pairs = _thinned(nearest)
    others = points.codes_of(pairs.seconds, coder)
    if wanted.radius.limit != NO_PAIRS and (lacking := _LEAST_PAIRS - len(pairs.firsts)) > 0:
        beyond = nearest.take(np.argsort(nearest.squares, kind="stable")[:lacking])
        starts = queries.points[np.searchsorted(queries.ids, beyond.firsts)]
        shares = np.sqrt(wanted.radius.limit / beyond.squares)[:, None]
        drawn_in = starts + (points.points_of(beyond.seconds) - starts) * shares
        pairs, others = Pairs.stack([pairs, beyond]), Codes.stack([others, coder.encode(drawn_in)])
    return TruePairs(queries.codes, others, np.searchsorted(queries.ids, pairs.firsts), lost)


def with_spare(count: int) -> int:
    """Return how long a list must be, if estimates may rank the last of its `count` nearest wrongly."""
    return count + 2 + count // 8


def _lost_by_estimates(
    points: LeafPoints, coder: Coder, queries: Coded, lists: Lists, count: int
) -> float:
    """Return the share of the `count` nearest that scores rank behind a list's end, in longer lists.

    Rounding is not always random: where features have few values, its errors add up.
    """
    rows = np.arange(min(len(lists.ids), _MOST_PAIRS // lists.ids.shape[1]))
    ids, _, squares = lists.take(rows)
    if ids.min() < 0:  # the points are few
        return 1.0
    own, others = queries.codes.take(rows.repeat(ids.shape[1])), points.codes_of(ids.ravel(), coder)
    scores = trusted_scores(own, others, squares.ravel(), coder.unit).reshape(ids.shape)
    last = np.sort(scores, axis=1)[:, with_spare(count) - 1, None]
    return float(np.mean(scores[:, :count] > last))


def _thinned(pairs: Pairs) -> Pairs:
    """Return the pairs of least hash. Thinning pieces first gives the same ones."""
    if len(pairs.firsts) <= _MOST_PAIRS:
        return pairs
    hashes = hash_rows(np.column_stack([pairs.firsts, pairs.seconds]).astype(np.float64))
    return pairs.take(np.argpartition(hashes, _MOST_PAIRS)[:_MOST_PAIRS])


def depth_for(
    recall: float, pairs: TruePairs, cells: Cells, depths: range
) -> tuple[int, float] | None:
    """Return the least of the depths that reaches the recall, and the recall that it has; or None."""
    if not len(pairs.query_of):  # no point has a neighbour, as when each is a group of its own
        return depths[0], 1.0
    of_queries = cells.probes(pairs.queries, depths[-1])[pairs.query_of]
    of_others = cells.probes(pairs.others, depths[-1])
    is_hit = (of_queries == of_others[:, :1]) | (of_others == of_queries[:, :1])
    needed = np.where(is_hit.any(axis=1), is_hit.argmax(axis=1) + 1, depths.stop)
    totals = np.bincount(pairs.query_of)
    for depth in depths:
        found = np.bincount(pairs.query_of, needed <= depth)
        share = float(found.sum() / totals.sum())
        # The pairs of one query are found or missed together, so the error is taken over queries.
        error = np.sqrt(((found - share * totals) ** 2).sum()) / totals.sum()
        if share - _STANDARD_ERRORS * error >= recall:
            return depth, share
    return None
