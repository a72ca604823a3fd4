"""What HDBSCAN learns: its distinct points, with their core distances and clusters.

A new row hangs on the training point that is nearest by mutual reachability. It is in that point's
cluster if it would join the tree before the cluster merges into its parent, and is otherwise noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from cardume.data.blocks import LabelledBlock
from cardume.data.excerpts import Columns
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.cluster_table import measure_clusters, stats_table
from cardume.methods.model import HeldModel, Stored, noise_share, share_table
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial.distance import Radius, distance_of, score_between
from cardume.spatial.neighbours import NearestIndex

MAX_MODEL_BYTES = 4 * 2**30
_BYTES_PER_POINT = 28  # besides its coordinates
_NEIGHBOURS_AT_ONCE = 2**23

# The fields with an entry for each cluster or for each point, by their names in the stored tables.
_OF_CLUSTERS = {"reach": "reaches", "peak": "peaks"}
_OF_POINTS = {
    "point": "points",
    "copies": "copies",
    "core_distance": "core_distances",
    "cluster": "labels",
    "probability": "probabilities",
}


def refuse_large_model(rows: int, axes: int) -> None:
    """Raise if the model of so many rows may be too large for a task to hold."""
    size = rows * (8 * axes + _BYTES_PER_POINT)
    if size > MAX_MODEL_BYTES:
        raise InputError(
            f"a model of {rows:,} rows would take {size / 2**30:.1f} GiB, past HDBSCAN's limit of "
            f"{MAX_MODEL_BYTES / 2**30:g} GiB; label the rows without a model, or fit one on a sample"
        )


@dataclass(frozen=True, kw_only=True)
class DensityModel(HeldModel):
    """The training points of HDBSCAN. Distances are under the metric."""

    TABLES: ClassVar = ("shares", "points")

    space: Space
    dimensions: int
    min_points: int
    shares: Floats  # (k,) each cluster's share of the training rows
    reaches: Floats  # (k,) the distance at which each cluster merges into its parent
    peaks: Floats  # (k,) the distance within which a row has the probability 1
    points: Floats  # (n, axes) in the space
    copies: Ints  # (n,) the rows at each point
    core_distances: Floats  # (n,)
    labels: Ints  # (n,)
    probabilities: Floats  # (n,)

    @property
    def misfit_share(self) -> float:
        """Return the share of the training rows that were noise."""
        return noise_share(self.shares)

    @property
    def is_costly(self) -> bool:
        return True

    @cached_property
    def _index(self) -> NearestIndex:
        radius = Radius(self.space.metric.norm, np.inf, self.points.shape[1], np.empty(0))
        return NearestIndex(self.points, radius)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_index"}

    def assign(self, points: Floats) -> Columns:
        """Return each point's cluster and probability. A training point keeps those of the fit."""
        # The point of least mutual reachability is sought among these, as the `hdbscan` package does.
        count = min(max(2 * self.min_points - 2, self.min_points), len(self.points))
        anchors = np.empty(len(points), np.int64)
        apart = np.empty(len(points))
        step = _NEIGHBOURS_AT_ONCE // count + 1
        for start in range(0, len(points), step):
            piece = slice(start, start + step)
            self._find_anchors(points[piece], count, anchors[piece], apart[piece])

        labels = self.labels[anchors]
        is_known = np.isnan(apart)
        labels[~is_known & (apart >= np.append(self.reaches, 0)[labels])] = -1
        peaks = np.append(self.peaks, 0)[labels]
        firmness = np.divide(peaks, apart, out=(labels >= 0) * 1.0, where=apart > peaks)
        return {
            "cluster": labels,
            "probability": np.where(is_known, self.probabilities[anchors], firmness),
        }

    def _find_anchors(self, points: Floats, count: int, anchors: Ints, apart: Floats) -> None:
        """Write the training point that each hangs on, and how far it is: NaN if they coincide."""
        neighbours = self._index.nearest(points, count)
        radius = self._index.radius

        def of_range(start: int, stop: int) -> None:
            own = slice(start, stop)
            radii = np.empty((stop - start, count))
            _measure(points[own], self.points, neighbours[own], radius, radii)
            distances = self.space.to_distances(radii.ravel()).reshape(radii.shape)
            _choose_anchors(
                neighbours[own],
                distances,
                self.copies,
                self.core_distances,
                self.min_points,
                anchors[own],
                apart[own],
            )

        over_ranges(len(points), of_range, 4096)

    def misfits(self, columns: Mapping[str, Any]) -> Flags:
        return columns["cluster"] < 0

    def describe(
        self, table: Table, labelled: Dataset[LabelledBlock]
    ) -> tuple[pa.Table, dict[str, int]]:
        stats = measure_clusters(labelled, len(self.shares), table.layout)
        noise = table.rows.count - int(stats.rows.sum())
        return stats_table(stats, table.layout), {"misfits": noise, "noise": noise}

    def stored(self) -> Stored:
        of_clusters, of_points = (
            {name: getattr(self, field) for name, field in names.items()}
            for names in (_OF_CLUSTERS, _OF_POINTS)
        )
        description = {
            "dimensions": self.dimensions,
            "min_points": self.min_points,
            "misfit_share": self.misfit_share,
        }
        tables = {"shares": share_table(self.shares) | of_clusters, "points": of_points}
        return Stored(self.space.description() | description, tables)

    @classmethod
    def restored(cls, stored: Stored) -> "DensityModel":
        description, tables = stored
        return cls(
            space=Space.from_description(description),
            dimensions=description["dimensions"],
            min_points=description["min_points"],
            shares=tables["shares"]["share"],
            **{field: tables["shares"][name] for name, field in _OF_CLUSTERS.items()},
            **{field: tables["points"][name] for name, field in _OF_POINTS.items()},
        )


@lean_kernel
def _measure(
    points: Floats, trained: Floats, neighbours: Ints, radius: Radius, radii: Floats
) -> None:
    """Fill the (m, count) `radii` from the (m, axes) points to their `neighbours` among `trained`."""
    for row in range(len(points)):
        for rank in range(neighbours.shape[1]):
            score = score_between(points[row], trained[neighbours[row, rank]], radius)
            radii[row, rank] = distance_of(score, radius.norm)


@lean_kernel
def _choose_anchors(
    neighbours: Ints,
    distances: Floats,
    copies: Ints,
    core_distances: Floats,
    min_points: int,
    anchors: Ints,
    apart: Floats,
) -> None:
    """Fill the (m,) `anchors` and `apart` from the (m, count) neighbours, which are nearest first."""
    for row in range(len(neighbours)):
        rank = rows = 0
        while rows < min_points and rank < neighbours.shape[1]:
            rows += copies[neighbours[row, rank]]
            rank += 1
        own_core = distances[row, rank - 1]
        anchors[row], apart[row] = neighbours[row, 0], np.inf
        for rank in range(neighbours.shape[1]):
            reach = max(distances[row, rank], own_core, core_distances[neighbours[row, rank]])
            if reach < apart[row]:
                anchors[row], apart[row] = neighbours[row, rank], reach
        if distances[row, 0] == 0:
            anchors[row], apart[row] = neighbours[row, 0], np.nan
