"""The spec of DBSCAN: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.data.added import CLUSTER_COLUMN, AddedColumn
from cardume.methods.dbscan.settings import ROLES, DBSCANSettings
from cardume.methods.spec import Method
from cardume.options.inputs import DATE_ORDER, GROUP_BY, TIME, WEIGHT

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import Aggregation, ReportRows, ReportView
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model


class DBSCANMethod(Method[DBSCANSettings]):
    """DBSCAN, which adds a cluster and a role to each row."""

    name = "dbscan"
    title = "DBSCAN"
    purpose = "exact density-based clustering"
    settings_type = DBSCANSettings
    added: ClassVar = CLUSTER_COLUMN | {"role": AddedColumn("int8", ROLES)}
    inputs = (GROUP_BY, TIME, DATE_ORDER, WEIGHT)
    has_model = True
    knows_groups = True

    def fit(self, table: Table, settings: DBSCANSettings, context: FitContext) -> Clustering:
        from cardume.methods.dbscan.fit import fit_dbscan

        return fit_dbscan(table, settings, context)

    def model_type(self) -> type[Model]:
        from cardume.methods.dbscan.model import CoreModel

        return CoreModel

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return f", {summary['noise']:,} noise"

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.dbscan.panels import dbscan_panels

        return dbscan_panels(view)

    def report_aggregation(self, rows: ReportRows, found: Clustering | None) -> Aggregation | None:
        from cardume.methods.dbscan.panels import measure_k_distances

        return measure_k_distances(rows, found)
