"""The spec of connected components: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.errors import InputError
from cardume.methods.components.settings import ComponentsSettings
from cardume.methods.spec import Method
from cardume.options.edges import BIPARTITE, WEIGHTS_ARE
from cardume.spelling import spell

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.graph.checking import EdgeInput
    from cardume.methods.clustering import Clustering, FitContext


class ComponentsMethod(Method[ComponentsSettings]):
    """Connected components, which take only an edge list."""

    name = "components"
    title = "Connected components"
    purpose = "the connected components of an edge list, such as matched pairs"
    settings_type = ComponentsSettings
    takes_points = False
    takes_edges = True
    edge_options = (WEIGHTS_ARE, BIPARTITE)
    bytes_per_edge = 80
    headline: ClassVar = {"largest": "in the largest"}

    def fit_edges(
        self, edges: EdgeInput, settings: ComponentsSettings, context: FitContext
    ) -> Clustering:
        from cardume.methods.components.fit import fit_components

        return fit_components(edges, settings, context.timer)

    def for_input(self, settings: ComponentsSettings, has_edges: bool) -> ComponentsSettings:
        if not has_edges:
            raise InputError(f"components are those of an edge list; give {spell('edges')}")
        return settings

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return f"; the largest has {summary['largest']:,} nodes, and {summary['alone']:,} are alone"

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.components.panels import nodes_by_size

        return nodes_by_size(view)
