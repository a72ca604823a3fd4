"""The exact search for the neighbours of points that lie in tiles.

A *place* is a distinct point, and its *members* are the nodes there. The search takes two shuffles.
Each tile bounds how far its places' neighbours can be, and sends a request to the tiles within that
bound. They reply with the places that may be neighbours, which form the tile's *halo*. The tile
then searches its own places and its halo.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.graph.shards import Arcs
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.trees.tiles import TreePlan
from cardume.numeric.arrays import Floats, Ints, take_rows
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import prefetch
from cardume.numeric.sorting import spans
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.distance import Radius, distance_of, distances, score_between
from cardume.spatial.kdtree import build_tree
from cardume.spatial.neighbours import nearest, neighbour_weights
from cardume.spatial.shortlist import shortlisted
from cardume.spatial.treesearch import slots_within, weigh_slots
from cardume.spelling import spell

MAX_TILE_EDGES = 100_000_000
_AHEAD = 8  # places, for which the scattered output is fetched early
_SMALL_HALO = 1.1  # the most places that a tile may know, over its own
_ESTIMATE_SAMPLE = 4_096


class Places(NamedTuple):
    """Distinct points, and the nodes that lie at each."""

    points: Floats
    starts: Ints  # the members of place p are members[starts[p]:starts[p + 1]], rising
    members: Ints

    @property
    def copies(self) -> Ints:
        """Return the number of members of each place."""
        return np.diff(self.starts)

    def take(self, places: Ints, most: int) -> "Places":
        """Return these places, each with at most its first `most` members."""
        copies = self.copies[places].clip(max=most)
        members = self.members[spans(self.starts[places], copies)]
        return Places(self.points[places], np.append(0, np.cumsum(copies)), members)

    @classmethod
    def stack(cls, pieces: list["Places"]) -> "Places":
        """Concatenate one or more sets of places."""
        if len(pieces) == 1:
            return pieces[0]
        points = np.concatenate([piece.points for piece in pieces])
        copies = np.concatenate([piece.copies for piece in pieces])
        members = np.concatenate([piece.members for piece in pieces])
        return cls(points, np.append(0, np.cumsum(copies)), members)


class Query(NamedTuple):
    """Which neighbours to find for each node."""

    neighbors: int  # for each node; 0 for all within the radius
    scale_rank: int  # a place's scale is the distance to this nearest other
    radius: float | None = None

    @property
    def places(self) -> int:
        """Return how many nearest places each place must know, itself included."""
        return max(self.neighbors, self.scale_rank) + 1

    def among(self, nodes: int) -> "Query":
        """Return the query for no more neighbours than so many nodes have."""
        return self._replace(neighbors=min(self.neighbors, nodes - 1))


class Found(NamedTuple):
    """The neighbours of one tile's places. They take less than half the bytes of their arcs."""

    known: Places  # the tile's own places, and then its halo
    places: Ints  # the own ones, in the order searched
    list_starts: Ints  # the neighbours of places[i] are near[list_starts[i]:list_starts[i + 1]]
    near: Ints
    degrees: Ints  # of each member of places[i]
    lengths: Floats = np.empty(0)  # to each of `near`; if empty, they are measured on `known`

    @property
    def nodes(self) -> Ints:
        """Return the tile's own nodes."""
        return self.known.members[: self.known.starts[len(self.places)]]

    @property
    def node_degrees(self) -> Ints:
        """Return the number of arcs from each of those nodes."""
        degrees = np.empty(len(self.places), np.int32)
        degrees[self.places] = self.degrees
        return np.repeat(degrees, self.known.copies[: len(degrees)])

    def arcs(self, radius: Radius, by_source: bool) -> Arcs:
        """Return the arcs from the tile's own nodes, with their distances in the plan's space."""
        counts = self.node_degrees.astype(np.int64)
        order = np.argsort(self.nodes) if by_source else slice(None)
        first_arc = np.empty(len(counts), np.int64)
        first_arc[order] = np.cumsum(counts[order]) - counts[order]
        total = int(counts.sum())
        arcs = Arcs(np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total))
        known, places, list_starts, near, degrees, lengths = self

        def of_range(a: int, b: int) -> None:
            own = Found(known, places[a:b], list_starts[a:], near, degrees[a:b], lengths)
            _to_arcs(own, radius, first_arc, arcs)

        over_ranges(len(places), of_range, 1024)
        return arcs


class _Request(NamedTuple):
    """A tile's request for the places within these radii of these points."""

    tile: int
    points: Floats
    radii: Floats


def search_tiles(
    tiles: Dataset[tuple[int, Places]], plan: TreePlan, query: Query, tasks: int
) -> Dataset[tuple[Found, Floats]]:
    """Return every tile's neighbours and its nodes' scales, given (tile number, places) pairs."""
    if plan.partition.tiles == 1:
        return tiles.map(lambda tile: _search(plan.radius, query, tile[1], []))

    def search(key_and_records: tuple[int, list[tuple[bool, Places]]]) -> tuple[Found, Floats]:
        _, records = key_and_records
        (own,) = (places for is_own, places in records if is_own)
        halo = [places for is_own, places in records if not is_own]
        return _search(plan.radius, query, own, halo)

    requests = tiles.emit(partial(_ask, plan, query)).group_by_key(tasks)
    return requests.emit(partial(_answer, plan.radius, query)).group_by_key(tasks).map(search)


def _ask(
    plan: TreePlan, query: Query, tile: tuple[int, Places]
) -> Iterator[tuple[int, Places | _Request]]:
    """Address a tile's places to itself, and a request to each tile that may hold their neighbours."""
    number, own = tile
    yield number, own
    radii = plan.rough_radii(number, own.points, query.places)
    if radii is None:
        last = nearest(own.points, own.points, plan.radius, query.places)[:, -1]
        radii = np.where(last < 0, np.inf, distances(own.points, own.points[last], plan.radius))
    radii = np.maximum(radii, query.radius or 0)
    for other, rows in plan.partition.others_within(number, own.points, radii):
        yield other, _Request(number, own.points[rows], radii[rows])


def _answer(
    radius: Radius, query: Query, key_and_records: tuple[int, list[Places | _Request]]
) -> Iterator[tuple[int, tuple[bool, Places]]]:
    """Pass a tile's places on to itself, flagged True, and reply to each request, flagged False."""
    number, records = key_and_records
    requests = [record for record in records if isinstance(record, _Request)]
    for own in (record for record in records if isinstance(record, Places)):
        yield number, (True, own)
        if not requests:
            continue
        _, centres, radii = zip(*requests, strict=True)
        ends = np.cumsum(list(map(len, radii)))
        asking, reach = np.concatenate(centres), np.concatenate(radii)
        own = own.take(np.flatnonzero(shortlisted(own.points, asking, reach)), 2**31)
        near = nearest(asking, own.points, radius.within(reach.max()), query.places)
        for request, found in zip(requests, np.split(near, ends[:-1]), strict=True):
            needed = np.zeros(len(own.points), np.bool_)
            most = query.neighbors
            needed[found[found >= 0]] = True
            if query.radius is not None:
                sides = [CountedPoints(own.points), CountedPoints(request.points)]
                needed |= neighbour_weights(sides, radius.within(query.radius), 1)[0] > 0
                most = 2**31
            yield request.tile, (False, own.take(np.flatnonzero(needed), most))


def _search(radius: Radius, query: Query, own: Places, halo: list[Places]) -> tuple[Found, Floats]:
    """Find the neighbours and the scales of a tile's own nodes, among its own places and its halo."""
    known = Places.stack([own, *halo])
    # Searching for a small halo too costs less than a second tree.
    asking = known.points if len(known.points) <= _SMALL_HALO * len(own.points) else own.points
    near = nearest(asking, known.points, radius, min(query.places, len(known.points)))[
        : len(own.points)
    ]
    scaling = take_rows(known.points, near[:, min(query.scale_rank, near.shape[1] - 1)])
    scales = np.repeat(distances(own.points, scaling, radius), own.copies)
    if query.radius is not None:
        return Found(known, *_within(own, known, radius.within(query.radius))), scales
    places = np.arange(len(near), dtype=np.int32)
    list_starts = np.arange(len(near) + 1) * near.shape[1]
    degrees = np.full(len(near), query.neighbors, np.int32)
    return Found(known, places, list_starts, near.ravel(), degrees), scales


def _within(own: Places, known: Places, radius: Radius) -> tuple[Ints, Ints, Ints, Ints]:
    """Find the known places within the radius of each own place.

    Return the own places in the order searched, where each one's list starts, the concatenated
    lists, and the degree that each member of the place has.
    """
    tree = build_tree(known.points, radius)
    asking = build_tree(own.points, radius)
    # A low estimate from a sample refuses a hopeless radius before the full count is paid for.
    step = len(own.points) // _ESTIMATE_SAMPLE + 1
    sample = build_tree(own.points[::step].copy(), radius)
    refuse_many(weigh_slots(sample, tree, known.copies, radius, 2**31).sum() * step / 4)
    degrees = weigh_slots(asking, tree, known.copies, radius, 2**31) - 1
    refuse_many(float(degrees @ own.copies[asking.order]))
    list_starts, slots = slots_within(asking, tree, radius)
    near = tree.order.astype(np.int32)[slots]
    return asking.order.astype(np.int32), list_starts, near, degrees.astype(np.int32)


def refuse_many(arcs: float) -> None:
    """Raise if one tile has more arcs than its task can hold."""
    if arcs > 2 * MAX_TILE_EDGES:
        raise InputError(
            f"a tile has more than {MAX_TILE_EDGES:,} edges; "
            f"give a smaller {spell('eps')}, or more {spell('partitions')}"
        )


@kernel
def _to_arcs(found: Found, radius: Radius, first_arc: Ints, arcs: Arcs) -> None:
    """Write the arcs of every member of the found places into `arcs`.

    Each member takes the members of its place's neighbours in order, skipping itself, until it has its
    degree. They are written from `first_arc[member]` on, so threads never write the same entry.
    """
    (points, starts, members), places, list_starts, near, degrees, lengths = found
    for at, place in enumerate(places):
        upcoming = first_arc[starts[places[min(at + _AHEAD, len(places) - 1)]]]
        for step in range(0, 16, 8):
            prefetch(arcs.sources, upcoming + step)
            prefetch(arcs.targets, upcoming + step)
            prefetch(arcs.weights, upcoming + step)
        for own in range(starts[place], starts[place + 1]):
            arc = first_arc[own]
            stop = first_arc[own] + degrees[at]
            for entry in range(list_starts[at], list_starts[at + 1]):
                other = near[entry]
                if len(lengths):
                    distance = lengths[entry]
                else:
                    score = score_between(points[place], points[other], radius)
                    distance = distance_of(score, radius.norm)
                # One member more than is needed, as the node itself may be among them.
                end = min(starts[other + 1], starts[other] + stop - arc + 1)
                for member in range(starts[other], end):
                    if member != own and arc < stop:
                        arcs.sources[arc], arcs.targets[arc] = members[own], members[member]
                        arcs.weights[arc] = distance
                        arc += 1
