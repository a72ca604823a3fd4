"""The spec of HDBSCAN: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from cardume.data.added import CLUSTER_COLUMN, AddedColumn
from cardume.methods.hdbscan.settings import HDBSCANSettings
from cardume.methods.spec import Method
from cardume.options.inputs import GROUP_BY

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model


class HDBSCANMethod(Method[HDBSCANSettings]):
    """HDBSCAN, which adds a cluster and a membership probability to each row."""

    name = "hdbscan"
    title = "HDBSCAN"
    purpose = "density-based clusters of any density"
    settings_type = HDBSCANSettings
    added: ClassVar = CLUSTER_COLUMN | {"probability": AddedColumn("float64")}
    inputs = (GROUP_BY,)
    has_model = True
    pooled: ClassVar = {"noise": "sum", "recall": "min"}

    def fit(self, table: Table, settings: HDBSCANSettings, context: FitContext) -> Clustering:
        from cardume.methods.hdbscan.fit import fit_hdbscan

        return fit_hdbscan(table, settings, context)

    def model_type(self) -> type[Model]:
        from cardume.methods.hdbscan.model import DensityModel

        return DensityModel

    def bytes_per_row(self, settings: HDBSCANSettings) -> int:
        return 200

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.hdbscan.panels import condensed_tree

        return condensed_tree(view)
