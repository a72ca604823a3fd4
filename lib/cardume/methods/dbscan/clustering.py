"""DBSCAN's result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from cardume.data.cluster_stats import ClusterStats
from cardume.data.sources import Table
from cardume.methods.clustering import Clustering
from cardume.methods.dbscan.cores import keep_cores
from cardume.methods.dbscan.model import CoreModel
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.table import dbscan_table, measure_stats, measure_table
from cardume.numeric.arrays import Floats
from cardume.progress import Timer
from cardume.spatial.counted_points import CountedPoints


@dataclass(frozen=True, kw_only=True)
class DBSCANClustering(Clustering):
    """The result of DBSCAN. The tiles can measure their clusters, which spares the table a pass."""

    neighbourhood: Neighbourhood
    shares: Floats  # each cluster's share of the valid rows
    # All clusters in order, in at least one page, if the tiles have measured them.
    pages: Callable[[], Iterable[ClusterStats]] | None
    sample: CountedPoints  # the plan's sample; empty if it needed none

    def model(self) -> CoreModel:
        """Return the core points as a model that can label new rows."""
        cores, count = keep_cores(self.labelled, self.neighbourhood)
        return CoreModel(self.neighbourhood, cores, count, self.shares)

    def stats(self, table: Table) -> ClusterStats:
        """Return the sizes and centres of all clusters at once."""
        if self.pages:
            return ClusterStats.stack(list(self.pages()))
        return measure_stats(self.neighbourhood, table, self.labelled, self.count)

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        if not (self.pages and self.neighbourhood.with_extents):
            yield measure_table(self.neighbourhood, table, self.labelled, self.count)[0]
            return
        first = 0
        for stats in self.pages():
            yield dbscan_table(self.neighbourhood, table, stats, first)
            first += len(stats.rows)
