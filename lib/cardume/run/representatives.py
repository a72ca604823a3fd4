"""Ranks each cluster's most central rows, and measures every row's distance to the first.

A row is central if it is near its cluster's centre: the method's own, or else the mean. Ties go by a
hash of the features and then of the row's other cells, so that the order of the rows does not matter.
A task ranks the small clusters that it has whole. For a large one, the driver picks among
the best of each task.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cardume.data import sparse
from cardume.data.blocks import LabelledBlock
from cardume.data.excerpts import Labels, label_rows
from cardume.data.scaling import fit_space
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.data.weighted import open_weighted_points
from cardume.engine.dataset import Dataset
from cardume.methods.clustering import Clustering
from cardume.numeric.arrays import Floats, Ints, widened
from cardume.numeric.fixedpoint import sum_by_group, sum_rows_by_group, to_floats
from cardume.numeric.hashing import hash_rows
from cardume.run.members import Members, gather_members
from cardume.spatial.distance import Radius, scores_to_rows
from cardume.spatial.norms import EUCLIDEAN

LARGE_CLUSTER = 20_000  # rows


class _Ranked(NamedTuple):
    """Some rows, with all that decides their order, the weightiest first."""

    clusters: Ints
    centrality: Floats
    hashes: Any
    keys: Any
    pieces: Ints
    rows: Ints  # in the piece

    def best(self, count: int) -> tuple[Ints, Ints]:
        """Return the positions of each cluster's `count` best rows, in order, and their ranks."""
        order = np.lexsort(self[::-1])
        clusters = self.clusters[order]
        ranks = np.arange(1, len(order) + 1) - np.searchsorted(clusters, clusters)
        return order[ranks <= count], ranks[ranks <= count]


@dataclass(frozen=True)
class _Ranker:
    """What every task knows."""

    space: Space
    count: int
    large: Ints  # the clusters that are divided among pieces, rising
    is_sparse: bool
    quanta: tuple[Floats, Floats] | None = None  # of points and weights, if means are needed
    large_means: Floats | None = None

    def points(self, members: Members) -> Any:
        """Return the members' points."""
        if self.is_sparse:
            return sparse.embed(members.features, self.space.metric)
        return self.space.embed(members.features)

    def distances(self, points: Any, others: Any, rows: Ints) -> Floats:
        """Return the distance in the space from each point to `others[rows]`."""
        if self.is_sparse:
            return np.sqrt(sparse.squares_to_rows(points, others, rows))
        radius = Radius(self.space.metric.norm, math.inf, points.shape[1], np.empty(0))
        scores = scores_to_rows(points, others, rows, radius)
        return np.sqrt(scores) if radius.norm == EUCLIDEAN else scores

    def sums(self, members: Members, groups: Ints, count: int) -> tuple[Ints, Ints]:
        """Return the exact sums of the points and the weights in each of `count` groups."""
        assert self.quanta is not None
        return (
            sum_rows_by_group(self.points(members), members.weights, groups, count, self.quanta[0]),
            sum_by_group(members.weights, groups, count, self.quanta[1]),
        )

    def means(self, sums: tuple[Ints, Ints]) -> Floats:
        """Return the means that the sums stand for."""
        assert self.quanta is not None
        points, weights = map(to_floats, sums, self.quanta)
        return points / weights.clip(min=1e-300)[:, None]

    def large_sums(self, members: Members) -> tuple[Ints, Ints]:
        """Return the sums of the large clusters, and last of all others."""
        clusters = members.columns["cluster"]
        others = len(self.large)
        groups = np.where(
            np.isin(clusters, self.large), np.searchsorted(self.large, clusters), others
        )
        return self.sums(members, groups, others + 1)

    def best(self, members: Members) -> tuple[_Ranked, Ints]:
        """Return the best rows of each cluster in a piece, and their ranks within the piece."""
        points, clusters = self.points(members), members.columns["cluster"]
        centrality = members.columns.get("distance")
        if centrality is None:
            ids, groups = np.unique(clusters, return_inverse=True)
            means = self.means(self.sums(members, groups, len(ids)))
            if self.large_means is not None:
                means[np.isin(ids, self.large)] = self.large_means[:-1][np.isin(self.large, ids)]
            centrality = self.distances(points, means, groups)
        features = members.features
        hashes = sparse.hash_rows(features) if self.is_sparse else hash_rows(widened(features))
        rows = np.arange(len(clusters))
        ranked = _Ranked(
            clusters, centrality, hashes, members.keys, 0 * rows + members.number, rows
        )
        chosen, ranks = ranked.best(self.count)
        return _Ranked._make(column[chosen] for column in ranked), ranks


def rank_rows(
    table: Table, found: Clustering, source: object, scale: str, count: int
) -> Dataset[LabelledBlock]:
    """Return the labelled rows with `rank`, which is 0 past the first `count`, and with `distance`."""
    rows = table.rows
    if not found.count:
        return found.labelled.map(lambda part: part._replace(columns=_unranked(part.columns)))
    sizes, types = found.labelled.map(_census).reduce(_joined)
    space = fit_space(rows, table.layout.metric, scale)
    ranker = _Ranker(space, count, np.flatnonzero(sizes > LARGE_CLUSTER), rows.is_sparse)
    pieces = gather_members(table, found.labelled, source, ranker.large).cache()
    clustered = pieces.flat_map(lambda piece: [piece] if piece.features.shape[1] else [])
    if "distance" not in types:
        ranker = _with_means(ranker, table, clustered)
    firsts, of_large = _rank_large(ranker, clustered)

    def label(members: Members) -> Labels:
        columns = _unranked(members.columns)
        if members.features.shape[1]:
            best, ranks = ranker.best(members)
            is_small = ~np.isin(best.clusters, ranker.large)
            columns["rank"][best.rows[is_small]] = ranks[is_small]
            is_own = of_large[0].pieces == members.number
            columns["rank"][of_large[0].rows[is_own]] = of_large[1][is_own]
            points, is_first = ranker.points(members), is_small & (ranks == 1)
            clusters = np.append(ranker.large, best.clusters[is_first])
            order = np.argsort(clusters)
            own = order[np.searchsorted(clusters[order], members.columns["cluster"])]
            others = sparse.stack([*firsts, points[best.rows[is_first]]])
            columns["distance"] = space.to_distances(ranker.distances(points, others, own))
        return Labels(members.origins, columns)

    return label_rows(rows, pieces.map(label), types | {"rank": np.int32, "distance": np.float64})


def _unranked(columns: dict[str, Any]) -> dict[str, Any]:
    rows = len(columns["cluster"])
    return columns | {"rank": np.zeros(rows, np.int32), "distance": np.full(rows, np.nan)}


def _census(part: LabelledBlock) -> tuple[Ints, dict[str, Any]]:
    """Return the rows of each cluster, up to the last one here, and the types of the added columns."""
    sizes = np.bincount(part.columns["cluster"] + 1)[1:]
    return sizes, {name: values.dtype for name, values in part.columns.items()}


def _joined(a: tuple[Ints, Any], b: tuple[Ints, Any]) -> tuple[Ints, Any]:
    short, long = sorted((a[0], b[0]), key=len)
    return long + np.pad(short, (0, len(long) - len(short))), a[1]


def _with_means(ranker: _Ranker, table: Table, clustered: Dataset[Members]) -> _Ranker:
    """Return a ranker that can take exact means, and has those of the large clusters."""
    space = ranker.space
    with open_weighted_points(
        table.rows, lambda block: space.embed(block.compact_points), None
    ) as all_points:
        ranker = replace(
            ranker, quanta=(all_points.quanta(*all_points.values), all_points.quanta())
        )
    if not len(ranker.large):
        return ranker
    sums = clustered.map(ranker.large_sums).reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return replace(ranker, large_means=ranker.means(sums))


def _rank_large(
    ranker: _Ranker, clustered: Dataset[Members]
) -> tuple[list[Any], tuple[_Ranked, Ints]]:
    """Return the first point of each large cluster, and the best rows of those with their ranks."""
    if not len(ranker.large):
        return [], (_Ranked._make(np.empty((6, 0), np.int64)), np.empty(0, np.int64))

    def candidates(members: Members) -> tuple[_Ranked, Any]:
        best, _ = ranker.best(members)
        best = _Ranked._make(column[np.isin(best.clusters, ranker.large)] for column in best)
        return best, ranker.points(members._replace(features=members.features[best.rows]))

    found, points = zip(*clustered.map(candidates).collect(), strict=True)
    ranked = _Ranked._make(map(np.concatenate, zip(*found, strict=True)))
    chosen, ranks = ranked.best(ranker.count)
    best = _Ranked._make(column[chosen] for column in ranked)
    return [sparse.stack(list(points))[chosen[ranks == 1]]], (best, ranks)
