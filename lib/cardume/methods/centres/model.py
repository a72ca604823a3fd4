"""What k-means learns: k centres. The other methods with centres extend it.

A *misfit* is a row that lies beyond the radius of its cluster (see `radii.py`). Many misfits among
new rows are a sign that the data has drifted.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from cardume.data.blocks import LabelledBlock
from cardume.data.cluster_stats import ClustersById, ClusterStats, Members, describe
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import Dataset
from cardume.methods.cluster_table import ClusterValues, cluster_table, measure_block
from cardume.methods.model import HeldModel, Stored, share_table
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.spatial.many_centres import CentreIndex


@dataclass(frozen=True)
class CentreModel(HeldModel):
    """A model that puts each row in the cluster of its nearest centre."""

    # The fields that have an entry for each cluster, with their names in the stored table.
    STORED: ClassVar = {"points": "scaled_center", "shares": "share", "radii": "radius"}
    TABLES: ClassVar[tuple[str, ...]] = ("centers",)

    space: Space
    points: Floats  # (k, axes) the centres, in the space
    shares: Floats  # (k,) each cluster's share of the training rows
    radii: Floats = field(default_factory=lambda: np.empty(0), kw_only=True)  # see `with_radii`
    misfit_share: float = field(default=0.0, kw_only=True)  # of the training rows

    @property
    def centers(self) -> Floats:
        """Return the (k, d) centres in the input's units."""
        return self.space.metric.centres(self.space.restore(self.points))

    @property
    def dimensions(self) -> int:
        """Return the number of features."""
        return 2 if self.space.metric.is_geographic else self.points.shape[1]

    @property
    def values(self) -> ClusterValues:
        return ClusterValues(self.centers)

    def assign(self, points: Floats) -> dict[str, Any]:
        """Return the added columns for (n, axes) points in the space.

        The extra entry `apart` is each point's distance from its centre, as the radii measure it.
        """
        labels, squares = self.centre_of(points)
        distances = apart = self.space.metric.from_squares(squares)
        if self.space.metric.is_angular:
            distances = np.where(points.any(axis=1), distances, 1.0)  # scaling can leave zeros
        if self.space.metric.on_sphere:
            apart = np.sqrt(squares)
        return {"cluster": labels, "distance": distances, "apart": apart}

    def centre_of(self, points: Floats) -> tuple[Ints, Floats]:
        """Return each point's cluster, and its squared distance to that centre."""
        return self._index.nearest(points)

    @cached_property
    def _index(self) -> CentreIndex:
        return CentreIndex(self.points)

    def misfits(self, columns: Mapping[str, Any]) -> Flags:
        if not len(self.radii):
            return np.zeros(len(columns["cluster"]), np.bool_)
        return columns["apart"] > self.radii[columns["cluster"]]

    def describe(
        self,
        table: Table,
        labelled: Dataset[LabelledBlock],
        totals: Mapping[str, np.ndarray] | None = None,
    ) -> tuple[pa.Table, dict[str, int]]:
        """Return the table of clusters and the count of misfits.

        `totals` are further (k,) columns, which the table shows after the clusters' sizes.
        """
        k, misfits = len(self.points), 0
        stats = self._extents(np.empty((0, self.dimensions)), np.empty(0, np.int32), k)
        if measured := labelled.map_reduce(
            self._measure, lambda a, b: (a[0].absorb(b[0], k), a[1] + b[1])
        ):
            stats, misfits = measured[0].of_all(k), measured[1]
        sizes = {"size": stats.rows}
        if totals and "size" in totals:  # it is a weight, so the rows get a column of their own
            sizes["rows"] = stats.rows
        clusters = cluster_table(stats, self.centers, {**sizes, **(totals or {})}, table.layout)
        return clusters, {"misfits": misfits}

    def _measure(self, labelled: LabelledBlock) -> tuple[ClustersById, int]:
        """Return the statistics of a block's clusters, and its count of misfits."""
        stats = measure_block(
            labelled, len(self.points), lambda block, *labels: self._extents(block.points, *labels)
        )
        return stats, int(self.misfits(labelled.columns).sum())

    def _extents(self, features: Floats, clusters: Ints, count: int) -> ClusterStats:
        """Return the rows and the bounding box of each of `count` clusters."""
        nothing = np.empty((len(features), 0))
        return describe(
            Members(nothing, nothing, self.space.metric.to_bound(features)), clusters, count
        )

    def stored(self) -> Stored:
        columns = share_table(self.shares) | {"center": self.centers}
        columns |= {name: getattr(self, field) for field, name in self.STORED.items()}
        if not len(self.radii):
            columns["radius"] = np.full(len(self.shares), np.inf)
        description = self.space.description() | {"misfit_share": self.misfit_share}
        return Stored(description, {"centers": columns})

    @classmethod
    def restored(cls, stored: Stored, **others: Any) -> Self:
        description, tables = stored
        values = {field: tables["centers"][name] for field, name in cls.STORED.items()}
        return cls(
            Space.from_description(description),
            **values,
            **others,
            misfit_share=description["misfit_share"],
        )
