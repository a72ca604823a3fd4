"""The result of a method with k centres."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from cardume.data.blocks import Rows
from cardume.data.sources import Table
from cardume.methods.centres.model import CentreModel
from cardume.methods.cluster_table import ClusterValues, own_columns, with_columns
from cardume.methods.clustering import Clustering
from cardume.methods.model import Model
from cardume.numeric.arrays import Floats, Ints
from cardume.progress import Timer


@dataclass(frozen=True)
class CentreFit:
    """A fitted model, and the totals of the rows that shaped it."""

    model: CentreModel
    rows: Ints  # (k,)
    weights: Floats  # (k,)
    totals: dict[str, Floats]  # the method's own columns for the table of clusters
    statistics: dict[str, Any]  # for the summary
    with_radii: Callable[[], CentreModel]  # a pass over the points, which on Spark are soon freed


@dataclass(frozen=True, kw_only=True)
class CentreClustering(Clustering):
    """A clustering whose rows are labelled by the fitted model, as new rows would be."""

    fit: CentreFit

    @classmethod
    def of(cls, fit: CentreFit, rows: Rows) -> "CentreClustering":
        """Return the clustering that the fit gives to these rows."""
        labelled = fit.model.label(rows.blocks)
        return cls(
            labelled=labelled,
            count=len(fit.rows),
            statistics=fit.statistics,
            total_weight=float(fit.weights.sum()),
            fit=fit,
        )

    @property
    def values(self) -> ClusterValues:
        return self.fit.model.values._replace(totals=self.fit.totals, rows=self.fit.rows)

    def model(self) -> CentreModel:
        return self.fit.model

    def with_drift(self, model: Model) -> Model:
        return model if len(self.fit.model.radii) else self.fit.with_radii()

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        totals = ({"size": self.fit.weights} if table.layout.weight else {}) | self.fit.totals
        with timer.phase("measure", "measuring the clusters"):
            clusters, _ = self.fit.model.describe(table, self.labelled, totals)
            clusters = with_columns(clusters, own_columns(self.values, table))
        yield clusters
