"""The spec of k-medoids: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.methods.centres.settings import WITH_DISTANCE, centre_outcome
from cardume.methods.centres.spec import CentreMethod
from cardume.methods.kmedoids.settings import KMedoidsSettings
from cardume.options.inputs import GROUP_BY, WEIGHT

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.graph.edge_list import InputGraph
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model


class KMedoidsMethod(CentreMethod[KMedoidsSettings]):
    """k-medoids, as the front ends see it."""

    name = "kmedoids"
    title = "k-medoids"
    purpose = "clusters around k of the rows, under any metric"
    settings_type = KMedoidsSettings
    added = WITH_DISTANCE
    inputs = (GROUP_BY, WEIGHT)
    takes_edges = True
    pooled: ClassVar = {"loss": "sum", "sampled": "max"}
    headline: ClassVar = {"loss": "total distance"}

    def fit(self, table: Table, settings: KMedoidsSettings, context: FitContext) -> Clustering:
        from cardume.methods.kmedoids.fit import fit_kmedoids

        return fit_kmedoids(table, settings, context)

    def fit_graph(
        self, given: InputGraph, settings: KMedoidsSettings, context: FitContext
    ) -> Clustering:
        from cardume.methods.kmedoids.on_graph import medoids_of_graph

        return medoids_of_graph(given, settings, context.timer)

    def model_type(self) -> type[Model]:
        from cardume.methods.kmedoids.model import MedoidModel

        return MedoidModel

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return centre_outcome(summary, f"loss {summary['loss']:.9g}")

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.charts.chart import Panel
        from cardume.charts.common import curve_chart, has_moved
        from cardume.methods.centres.panels import sweep_panels

        losses = view.summary["losses"]
        step = "sweep of swaps"
        if view.summary["sampled"]:
            step = "pass over all rows, after a search on a sample"
        note = f"The rows' total distance to their medoids, at each {step}."
        if has_moved(losses):
            chart = curve_chart("step", range(len(losses)), "total distance", losses)
            yield Panel("Loss by step", note, chart)
        yield from sweep_panels(
            view.summary, ("silhouette", "silhouette"), ("loss", "total distance")
        )
