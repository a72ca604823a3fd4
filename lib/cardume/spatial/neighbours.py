"""Neighbour searches between two sets of points.

A search uses kd-trees (see `treesearch`) where they prune well. In many dimensions they do not, and
it uses screens (see `products`) instead. Both ways find the same neighbours.
"""

from functools import cached_property

import numpy as np

from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial import shortlist
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.distance import Radius, distances, scores_to_rows
from cardume.spatial.kdtree import Tree, build_tree
from cardume.spatial.lanes import to_masks
from cardume.spatial.norms import EUCLIDEAN
from cardume.spatial.products import nearest_rows, weigh_rows
from cardume.spatial.ranked import least_scores
from cardume.spatial.screens import Screen, build_screen
from cardume.spatial.sketch import SCREEN_COST, Sketcher, fit_sketcher
from cardume.spatial.treesearch import Offer, leaves_per_search, nearest_slots, weigh_slots

_TREE_ALWAYS = 8  # up to this many axes, trees are always used
_TREE_RARELY = 64  # from this many axes on, screens are considered first
# Above this cost, in nanoseconds a pair, so many pairs pass the screen that a tree may still win.
_DENSE_COST = 15
_FEW_QUERIES = 32  # fewer do not repay building screens, in any number of axes
_FEW_PAIRS = 4_000_000  # fewer pairs than this do not repay fitting a sketcher
_VISIT_COST = 2.5  # nanoseconds per axis for a point to visit a leaf, its descent included
_FOUND_AT_ONCE = 2**22  # neighbours that `closest` holds in memory
_THINNING = 32  # `closest` first bounds its distances with one point in this many
_FIRST_COUNT = 256  # the most neighbours that `closest` asks for in its first pass


class Search:
    """A search for the neighbours of the `asking` points among the `offered` points.

    The two may be the same array, and neither may be empty. `min_weight` is how many neighbours a
    query needs, which helps to choose between trees and screens. A search with an infinite radius
    is planned for a typical distance to those neighbours, and may only seek nearest points.
    """

    def __init__(self, asking: Floats, offered: Floats, radius: Radius, min_weight: int) -> None:
        self._sides = [asking] if asking is offered else [asking, offered]
        self.radius = radius
        self._planned_radius = radius
        self._planned_weight = min_weight
        if radius.limit == np.inf and radius.norm == EUCLIDEAN and radius.axes > _TREE_ALWAYS:
            self._planned_radius = _typical_radius(asking, offered, radius, min_weight)
            self._planned_weight = len(offered)

    @cached_property
    def trees(self) -> list[Tree]:
        """Return the trees of the asking and the offered points, or one tree if they are the same."""
        return [build_tree(points, self._planned_radius) for points in self._sides]

    @cached_property
    def sketcher(self) -> Sketcher | None:
        """Return the sketcher for the screens, or None if screens are slower or unusable."""
        radius = self._planned_radius
        offered = self._sides[-1]
        few = len(self._sides[0]) * len(offered) < _FEW_PAIRS
        if radius.norm != EUCLIDEAN or radius.axes <= _TREE_ALWAYS or few:
            return None
        sketcher = fit_sketcher(offered, radius) if radius.axes >= _TREE_RARELY else None
        if sketcher and sketcher.cost < _DENSE_COST and not len(radius.tolerances):
            return sketcher
        visits = leaves_per_search(self.trees[0], self.trees[-1], radius, self._planned_weight)
        per_pair = visits * radius.axes * _VISIT_COST / len(offered)
        if per_pair < _TREE_ALWAYS * SCREEN_COST:
            return None
        sketcher = sketcher or fit_sketcher(offered, radius)
        return sketcher if sketcher and sketcher.cost < per_pair else None

    @property
    def cost_of_pair(self) -> float | None:
        """Return the nanoseconds that a core takes for each pair, or None if trees skip most pairs."""
        return self.sketcher.cost if self.sketcher else None

    @cached_property
    def screens(self) -> list[Screen]:
        """Return the screens, in the same order as `trees`, or an empty list if trees are to be used."""
        screens = [self.sketcher and build_screen(points, self.sketcher) for points in self._sides]
        return [screen for screen in screens if screen] if all(screens) else []

    def nearest(self, count: int) -> Ints:
        """Return the (queries, count) rows of the nearest neighbours, nearest first, padded with -1."""
        if self.screens:
            return nearest_rows(self.screens[0], self.screens[-1], self.radius, count)
        return _nearest_in_tree(self.trees[0], self.trees[-1], self.radius, count)

    def least_scores(self, copies: Ints, count: int, kept: int) -> Floats:
        """Return the last `kept` of each query's `count` least scores, as (queries, kept).

        An offered point counts as often as its row of `copies` says.
        """
        if not self.screens:
            return least_scores(self.trees[0], self.trees[-1], copies, self.radius, count, kept)
        rows = self.nearest(count)
        asking, offered = self._sides[0], self._sides[-1]
        reached = np.cumsum(np.where(rows < 0, count, copies[rows]), axis=1)
        found = []
        for rank in range(count - kept, count):
            others = rows[np.arange(len(rows)), (reached > rank).argmax(axis=1)]
            scores = scores_to_rows(asking, offered, others, self.radius)
            found.append(np.where(others < 0, np.inf, scores))
        return np.column_stack(found)


def neighbour_weights(sides: list[CountedPoints], radius: Radius, min_weight: int) -> list[Ints]:
    """Return, for each side, the total weight of each point's neighbours, capped at `min_weight`.

    With two sides, a point's neighbours are sought on the other side. With one, they are sought on
    its own, and include the point itself.
    """
    if not all(len(side.points) for side in sides):
        return [np.zeros(len(side.points), np.int64) for side in sides]
    search = Search(sides[0].points, sides[-1].points, radius, min_weight)
    if radius.limit < np.inf and search.screens:
        return weigh_rows(search.screens, sides, radius, min_weight)
    others = zip(search.trees, search.trees[::-1], sides[::-1], strict=True)
    return [_weigh_in_tree(own, tree, side.units, radius, min_weight) for own, tree, side in others]


def neighbour_weights_at(
    asking: Floats, counted: CountedPoints, radii: list[Radius], min_weight: int
) -> list[Ints]:
    """Return, for each of the ascending radii, the weight of the counted points around each query.

    The weights are capped at `min_weight`.
    """
    search = Search(asking, counted.points, radii[-1], min_weight)
    if not len(asking) or not len(counted.points) or search.sketcher:
        return [
            neighbour_weights([CountedPoints(asking.view()), counted], radius, min_weight)[0]
            for radius in radii
        ]
    return [
        _weigh_in_tree(search.trees[0], search.trees[-1], counted.units, radius, min_weight)
        for radius in radii
    ]


def _weigh_in_tree(asking: Tree, tree: Tree, units: Ints, radius: Radius, min_weight: int) -> Ints:
    """Return the result of `weigh_slots` by row instead of by slot."""
    totals = np.empty(len(asking.order), np.int64)
    totals[asking.order] = weigh_slots(asking, tree, units, radius, min_weight)
    return totals


def nearest(asking: Floats, offered: Floats, radius: Radius, count: int = 1) -> Ints:
    """Return the (queries, count) rows of the nearest neighbours in `offered`, padded with -1.

    Duplicates in `offered` slow the search.
    """
    if not len(asking) or not len(offered):
        return np.full((len(asking), count), -1, np.int32)
    return Search(asking, offered, radius, count).nearest(count)


class NearestIndex:
    """Distinct points that are searched again and again, and so keep their tree."""

    def __init__(self, offered: Floats, radius: Radius) -> None:
        self._offered = offered
        self.radius = radius

    def __reduce__(self) -> tuple[type, tuple[Floats, Radius]]:
        # The tree is quicker to build than to send.
        return NearestIndex, (self._offered, self.radius)

    @cached_property
    def _tree(self) -> tuple[Tree, Offer]:
        tree = build_tree(self._offered, self.radius)
        return tree, Offer.of(tree, _every_lane(tree))

    def nearest(self, asking: Floats, count: int) -> Ints:
        """Return the (queries, count) rows of the nearest neighbours, padded with -1."""
        suits_screens = self.radius.axes > _TREE_ALWAYS and len(asking) >= _FEW_QUERIES
        if suits_screens or not len(asking) or not len(self._offered):
            return nearest(asking, self._offered, self.radius, count)
        tree, offer = self._tree
        return _nearest_in_tree(build_tree(asking, self.radius), tree, self.radius, count, offer)


def _typical_radius(asking: Floats, offered: Floats, radius: Radius, count: int) -> Radius:
    """Estimate, from a few queries, how far away the `count` nearest neighbours are.

    The estimate only helps to plan the search, and does not affect its result.
    """
    tried = asking[:: len(asking) // 16 + 1, : radius.axes]
    others = offered[:, : radius.axes]
    squares = np.einsum("ij,ij->i", others, others) - 2 * tried @ others.T
    rank = min(count, len(offered) - 1)
    rows = np.argpartition(squares, rank)[:, rank]
    return radius.within(float(np.median(np.linalg.norm(tried - others[rows], axis=1))) or 1.0)


def _every_lane(tree: Tree) -> Ints:
    return to_masks(np.ones(len(tree.order), np.bool_))


def _nearest_in_tree(
    asking: Tree, tree: Tree, radius: Radius, count: int, offer: Offer | None = None
) -> Ints:
    """Return the (queries, count) rows of the nearest neighbours in `tree`, padded with -1."""
    offer = offer or Offer.of(tree, _every_lane(tree))
    slots = nearest_slots(asking, _every_lane(asking), tree, offer, radius, count)
    rows = np.empty_like(slots)
    over_ranges(len(slots), lambda a, b: _to_rows(slots[a:b], asking.order[a:b], tree.order, rows))
    return rows


@kernel
def _to_rows(slots: Ints, own_rows: Ints, order: Ints, rows: Ints) -> None:
    """Translate the (m, k) `slots` to rows by `order`, and write them to `rows[own_rows]`. -1 stays."""
    for at, row in enumerate(own_rows):
        for rank in range(slots.shape[1]):
            rows[row, rank] = order[slots[at, rank]] if slots[at, rank] >= 0 else -1


def closest(
    asking: Floats,
    counted: CountedPoints,
    radius: Radius,
    min_weight: int,
    at_most: Floats | float = np.inf,
) -> tuple[CountedPoints, Floats]:
    """Find the nearest points that give each query a total weight of `min_weight`.

    Return the distinct points that any query needs, and the distance at which each query reaches
    that weight, which is infinite if it never does.

    To search several sets, call this on each, and then on all the points that those calls return.
    `at_most` may give a known upper bound on each query's distance, to speed the search up.
    """
    is_large = len(counted.points) > _THINNING * max(len(asking), 4096)
    if radius.axes <= shortlist.MAX_AXES and is_large:
        # Distances within a subset are upper bounds, which rule out most of the points.
        thinned = counted.take(np.arange(0, len(counted.points), _THINNING))
        _, in_thinned = closest(asking, thinned, radius, min_weight)
        radii = np.minimum(in_thinned, np.minimum(at_most, radius.length))
        counted = shortlist.sifted(counted, asking[:, : radius.axes], radii)
    counted = counted.with_weight.collapsed()
    reached_at = np.full(len(asking), np.inf)
    needed = np.zeros(len(counted.points), np.bool_)
    if not len(needed) or not len(asking):
        return counted.take(needed), reached_at
    tree = build_tree(counted.points, radius)
    units = np.append(counted.units, 0)
    count = min(-(-min_weight // int(np.median(counted.units))), _FIRST_COUNT)
    pending = np.arange(len(asking))
    while len(pending):  # a query whose neighbours are light must ask again for more
        count = min(count, len(needed))
        unfinished = []
        batches = min(len(pending), len(pending) * count // _FOUND_AT_ONCE + 1)
        for rows in np.array_split(pending, batches):
            points = asking[rows]
            totals = np.zeros(len(rows), np.int64)
            for found in _nearest_in_tree(build_tree(points, radius), tree, radius, count).T:
                lacking = (totals < min_weight) & (found >= 0)
                needed[found[lacking]] = True
                totals[lacking] += units[found[lacking]]
                last = np.flatnonzero(lacking & (totals >= min_weight))
                reached_at[rows[last]] = distances(
                    points[last], counted.points[found[last]], radius
                )
            unfinished.append(rows[(totals < min_weight) & (found >= 0) & (count < len(needed))])
        count = 4 * count
        pending = np.concatenate(unfinished)
    return counted.take(needed), reached_at
