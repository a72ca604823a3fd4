"""The spec of spectral clustering: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.methods.spec import Method
from cardume.methods.spectral.settings import SpectralSettings

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.graph.edge_list import InputGraph
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext


class SpectralMethod(Method[SpectralSettings]):
    """Spectral clustering, which takes points or an edge list."""

    name = "spectral"
    title = "Spectral clustering"
    purpose = "clusters of a graph, or of points of any shape, from a Laplacian's eigenvectors"
    settings_type = SpectralSettings
    takes_edges = True
    headline: ClassVar = {"normalized_cut": "normalised cut"}

    def fit(self, table: Table, settings: SpectralSettings, context: FitContext) -> Clustering:
        from cardume.methods.spectral.fit import fit_spectral

        return fit_spectral(table, settings, context)

    def fit_graph(
        self, given: InputGraph, settings: SpectralSettings, context: FitContext
    ) -> Clustering:
        from cardume.methods.spectral.fit import spectral_of_graph

        return spectral_of_graph(given, settings, context.timer)

    def outcome(self, summary: Mapping[str, Any]) -> str:
        if aside := summary["set_aside"]["components"]:
            return f"; {aside:,} tiny components set aside as {summary['noise']:,} rows of noise"
        return ""

    def bytes_per_row(self, settings: SpectralSettings) -> int:
        return 1000 + 60 * settings.neighbors

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.spectral.panels import eigenvalues

        return eigenvalues(view)
