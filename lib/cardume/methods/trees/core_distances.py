"""Exact core distances for the points whose neighbours may lie beyond their tile.

A point's *core distance* is the radius that holds `min_points` rows. Its own tile gives an upper
bound. If that bound reaches other tiles, the point queries them, and keeps the nearest rows of all
answers. Distances are held as *scores*, which are squared under the Euclidean norm.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.tiling import tasks_for
from cardume.engine.dataset import Dataset
from cardume.methods.trees.tiles import DistinctTile, TreePlan
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.neighbours import Search
from cardume.spatial.shortlist import sifted


class _Query(NamedTuple):
    """Points of one tile that ask a tile for their nearest rows."""

    tile: int
    leaves: Ints
    points: Floats
    radii: Floats  # upper bounds on their core distances, from their own tile


class _Answer(NamedTuple):
    """The nearest rows that one tile has to the points of a query."""

    leaves: Ints
    scores: Floats  # (leaves, min_points) the least scores of each


def settle_core_distances(
    rows: Rows, plan: TreePlan, tiles: Dataset[DistinctTile]
) -> dict[int, tuple[Ints, Floats]]:
    """Return, by tile, the leaves whose neighbours may lie elsewhere, and their exact core scores."""
    if plan.min_points == 1 or plan.partition.tiles == 1:
        return {}
    tasks = tasks_for(rows, plan.partition.tiles)
    answers = (
        tiles.emit(partial(_send_queries, plan)).group_by_key(tasks).emit(partial(_answer, plan))
    )
    by_tile = answers.group_by_key(min(tasks, rows.slots))
    return dict(by_tile.map(partial(_combine_answers, plan)).collect(16 * rows.count))


def _send_queries(
    plan: TreePlan, tile: DistinctTile
) -> Iterator[tuple[int, CountedPoints | _Query]]:
    """Yield the tile's points to itself, and queries to the tiles that their bounds reach.

    A point that queries another tile queries its own too, so that its answers cover all its
    neighbours.
    """
    if not len(tile.points):
        return
    yield tile.number, CountedPoints(tile.points, tile.copies)
    radii = plan.rough_radii(tile.number, tile.points, plan.min_points)
    if radii is None:
        radii = plan.distances(plan.core_scores(plan.search(tile.points), tile.copies))
    asked = dict(plan.partition.others_within(tile.number, tile.points, radii))
    if asked:
        asked[tile.number] = np.unique(np.concatenate(list(asked.values())))
    for other, leaves in asked.items():
        yield other, _Query(tile.number, leaves, tile.points[leaves], radii[leaves])


def _answer(
    plan: TreePlan, key_and_records: tuple[int, list[CountedPoints | _Query]]
) -> Iterator[tuple[int, _Answer]]:
    """Answer the queries that one tile has received, from that tile's points."""
    own = [record for record in key_and_records[1] if isinstance(record, CountedPoints)]
    queries = [record for record in key_and_records[1] if isinstance(record, _Query)]
    if not own or not queries:
        return
    centres = np.concatenate([query.points for query in queries])
    counted = sifted(own[0], centres, np.concatenate([query.radii for query in queries]))
    if not len(counted.points):
        return
    search = Search(centres, counted.points, plan.radius, plan.min_points)
    scores = search.least_scores(counted.units, plan.min_points, plan.min_points)
    ends = np.cumsum([len(query.leaves) for query in queries])
    for query, own_scores in zip(queries, np.split(scores, ends[:-1]), strict=True):
        yield query.tile, _Answer(query.leaves, own_scores)


def _combine_answers(
    plan: TreePlan, key_and_records: tuple[int, list[_Answer]]
) -> tuple[int, tuple[Ints, Floats]]:
    """Return a tile's queried leaves, and the `min_points`-th least score in each one's answers."""
    tile, answers = key_and_records
    leaves = np.unique(np.concatenate([answer.leaves for answer in answers]))
    best = np.full((len(leaves), plan.min_points), np.inf)
    for answer in answers:
        at = np.searchsorted(leaves, answer.leaves)
        best[at] = np.sort(np.hstack([best[at], answer.scores]), axis=1)[:, : plan.min_points]
    return tile, (leaves, best[:, -1].copy())
