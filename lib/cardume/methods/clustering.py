"""What a method is given besides its rows and settings, and what it returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from cardume.data.blocks import LabelledBlock
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.methods.cluster_table import NO_VALUES, ClusterValues, measure_clusters, stats_table
from cardume.methods.model import Model
from cardume.numeric.arrays import Floats
from cardume.progress import Timer


@dataclass(frozen=True)
class FitContext:
    """What the run asks of a method."""

    timer: Timer
    initial_centers: Floats | None = None  # (k, d) in the input's units
    earlier_centers: Floats | None = None  # likewise, of a previous run; they serve if k fits
    keep_model: bool = False  # whether the model will be kept, and so needs what shows drift later
    describe_clusters: bool = False  # whether the table of clusters will be read


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """A method's result. A subclass overrides what it knows better than a pass over the rows."""

    labelled: Dataset[LabelledBlock]  # every row once, with the columns that the method adds
    count: int  # of clusters, which are numbered from 0; noise is -1
    statistics: dict[str, Any] = field(default_factory=dict)  # for the summary
    total_weight: float | None = None  # of the rows, if the method has measured it
    table: Table | None = None  # if the labelled rows are not the input's, but nodes or edges
    at_driver: Dataset[LabelledBlock] | None = None  # the labelled points, if they were gathered

    @property
    def values(self) -> ClusterValues:
        """Return what the fit knows of each cluster, such as its centre."""
        return NO_VALUES

    def all_statistics(self) -> dict[str, Any]:
        """Return the statistics, with those that take time and that only a summary needs."""
        return self.statistics

    def model(self) -> Model | None:
        """Return the model for new rows, if the method has one."""
        return None

    def with_drift(self, model: Model) -> Model:
        """Return its model with what shows drift, which a fit without `keep_model` may have left out."""
        return model

    def linkage(self) -> Floats | None:
        """Return the tree of merges in SciPy's format, if the method keeps one."""
        return None

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        """Yield the table of clusters in order, in at least one page."""
        with timer.phase("measure", "measuring the clusters"):
            stats = measure_clusters(self.at_driver or self.labelled, self.count, table.layout)
        yield stats_table(stats, table.layout)
