"""The core points of a clustering, and how a new row finds the nearest one within the radius."""

from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Block, LabelledBlock
from cardume.engine.dataset import DRIVER, Dataset
from cardume.engine.threads import ThreadDataset
from cardume.methods.dbscan.components import NOISE
from cardume.methods.dbscan.nearest_on_grid import UNSETTLED, settle_on_grid
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.settings import ROLES
from cardume.numeric.arrays import Floats, Ints, take_rows
from cardume.numeric.sorting import distinct_by_hash
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.neighbours import NearestIndex
from cardume.spatial.norms import CHEBYSHEV

SMALL_MODEL = 1_000_000  # coordinates that the driver holds, and gives to every task


class Cores(NamedTuple):
    """Core points, (n, d), and the cluster of each, (n,)."""

    points: Floats
    clusters: Ints

    @classmethod
    def none(cls, neighbourhood: Neighbourhood) -> "Cores":
        """Return an empty set of cores, with as many columns as the neighbourhood's points."""
        return cls(np.empty((0, len(neighbourhood.radius.along))), np.empty(0, np.int32))

    @classmethod
    def stack(cls, neighbourhood: Neighbourhood, pieces: list["Cores"]) -> "Cores":
        """Return the cores of all pieces."""
        return cls(*map(np.concatenate, zip(cls.none(neighbourhood), *pieces, strict=True)))

    @classmethod
    def gather(cls, neighbourhood: Neighbourhood, pieces: list["Cores"]) -> "Cores":
        """Return the cores of all pieces, with each distinct point once."""
        cores = cls.stack(neighbourhood, pieces)
        return cores.take(CountedPoints(cores.points).distinct_rows())

    def take(self, rows: np.ndarray) -> "Cores":
        """Return the cores at these positions or flags."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return Cores(take_rows(self.points, rows), self.clusters[rows])


def is_few(count: int, neighbourhood: Neighbourhood) -> bool:
    """Return whether so many cores are few enough for the driver and for every task."""
    return count * len(neighbourhood.radius.along) <= SMALL_MODEL


def keep_cores(
    labelled: Dataset[LabelledBlock], neighbourhood: Neighbourhood
) -> tuple[Dataset[Cores], int]:
    """Return the distinct cores of each block and their count. Few cores are gathered at the driver."""

    def of_block(labelled_block: LabelledBlock) -> tuple[Cores, list[tuple[int, int]]]:
        points = neighbourhood.locate(labelled_block.block).points
        rows = Cores(points, labelled_block.columns["cluster"])
        is_core = labelled_block.columns["role"] == ROLES.index("core")
        cores = Cores.gather(neighbourhood, [rows.take(is_core)])
        return cores, [(DRIVER, len(cores.points))]

    cores, counts = labelled.cache_and_emit(of_block)
    count = sum(counts.collect())
    if not is_few(count, neighbourhood):
        return cores, count
    gathered = Cores.gather(neighbourhood, cores.collect())
    cores.release()
    return ThreadDataset([gathered]), len(gathered.points)


class CoreIndex:
    """Distinct cores, prepared to be searched many times."""

    def __init__(self, neighbourhood: Neighbourhood, cores: Cores) -> None:
        self._neighbourhood = neighbourhood
        self._cores = cores
        self._clusters = np.append(cores.clusters, np.int32(NOISE))  # the last is for position -1
        radius = neighbourhood.radius
        if not neighbourhood.timed:
            self._near = NearestIndex(cores.points, radius)
            return
        identical = radius._replace(norm=CHEBYSHEV, limit=0.0, tolerances=0 * radius.tolerances)
        self._identical = NearestIndex(cores.points, identical)
        needed = _first_and_last_by_period(cores.points, radius.axes, radius.tolerances[0])
        self._near = NearestIndex(cores.points[needed], radius)
        self._needed = np.append(needed, -1)

    def nearest(self, points: Floats) -> Ints:
        """Return the position of each point's nearest core within the radius, or -1."""
        if not self._neighbourhood.timed:
            return self._near.nearest(points, 1)[:, 0]
        # Of the cores at one place, which share a cluster, prefer the row itself.
        found = self._identical.nearest(points, 1)[:, 0]
        others = np.flatnonzero(found < 0)
        found[others] = self._needed[self._near.nearest(points[others], 1)[:, 0]]
        return found

    def clusters(self, points: Floats) -> Ints:
        """Return the cluster of each point's nearest core, or -1."""
        return self._clusters[self.nearest(points)]

    def label(self, block: Block) -> LabelledBlock:
        """Give each row the cluster of its nearest core. A row is core only if it equals that core."""
        points = self._neighbourhood.locate(block).points
        found = self.nearest(points)
        roles = (found >= 0).astype(np.int8)  # positions in ROLES: noise or border, so far
        placed = np.flatnonzero(found >= 0)
        roles[placed] += (self._cores.points[found[placed]] == points[placed]).all(axis=1)
        return LabelledBlock(block, {"cluster": self._clusters[found], "role": roles})


def _first_and_last_by_period(points: Floats, axis: int, time_limit: float) -> Ints:
    """Return the positions of each place's first and last core in each period of half `time_limit`.

    A time window that holds any core of such a period holds its first or its last. The rest would
    all tie in distance, and slow the search.
    """
    times = points[:, axis]
    periods = points.copy()
    if time_limit:
        periods[:, axis] = np.floor(times / time_limit * 2)
    first, period, _ = distinct_by_hash(periods)
    earliest, latest = times[first], times[first]
    np.minimum.at(earliest, period, times)
    np.maximum.at(latest, period, times)
    return np.flatnonzero((times == earliest[period]) | (times == latest[period]))


def clusters_by_cores(neighbourhood: Neighbourhood, cores: Cores, block: Block) -> Ints:
    """Return only the clusters of `CoreIndex.label`, which a grid settles for most rows at a glance."""
    points = neighbourhood.locate(block).points
    clusters, is_needed = settle_on_grid(points, *cores, neighbourhood.radius)
    others = np.flatnonzero(clusters == UNSETTLED)
    if len(others):
        cores = Cores.gather(neighbourhood, [cores.take(is_needed)])
        clusters[others] = CoreIndex(neighbourhood, cores).clusters(take_rows(points, others))
    return clusters
