"""The spec of k-means: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.methods.centres.settings import WITH_DISTANCE, centre_outcome
from cardume.methods.centres.spec import CentreMethod
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.options.inputs import GROUP_BY, INITIAL_CENTERS, WEIGHT

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.sources import Table
    from cardume.io.models import ModelFolder
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model


class KMeansMethod(CentreMethod[KMeansSettings]):
    """k-means, as the front ends see it."""

    name = "kmeans"
    title = "k-means"
    purpose = "k-means that always returns k clusters"
    settings_type = KMeansSettings
    added = WITH_DISTANCE
    inputs = (GROUP_BY, INITIAL_CENTERS, WEIGHT)
    pooled: ClassVar = {
        "sse": "sum",
        "iterations": "max",
        "converged": "min",
        "empty_clusters": "sum",
    }
    headline: ClassVar = {"sse": "sum of squares"}

    def fit(self, table: Table, settings: KMeansSettings, context: FitContext) -> Clustering:
        from cardume.methods.kmeans.fit import fit_kmeans

        return fit_kmeans(table, settings, context)

    def model_type(self) -> type[Model]:
        from cardume.methods.centres.model import CentreModel

        return CentreModel

    def load_model(self, folder: ModelFolder, description: Mapping[str, Any]) -> Model:
        from cardume.methods.kmeans.sparse.model import SparseCentreModel

        kind = SparseCentreModel if "sparse_dimensions" in description else self.model_type()
        return kind.load(folder, description)

    def takes_sparse(self, settings: KMeansSettings) -> bool:
        return (
            settings.scale == "none"
            and not isinstance(settings.k, str)
            and not settings.batch_size
            and settings.init not in ("random-partition", "ward")
            and settings.repair in ("greedy", "none")
        )

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return centre_outcome(summary, f"error {summary['sse']:.9g}")

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.centres.panels import iterations_panel, sweep_panels

        errors = [*view.summary["errors"], view.summary["sse"]]
        yield from iterations_panel(view.summary, "Error", "sum of squares", errors)
        yield from sweep_panels(
            view.summary, ("silhouette", "silhouette"), ("sse", "sum of squares")
        )
