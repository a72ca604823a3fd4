"""The spec of a Gaussian mixture: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.data.added import CLUSTER_COLUMN, AddedColumn
from cardume.methods.centres.settings import centre_outcome
from cardume.methods.centres.spec import CentreMethod
from cardume.methods.mixture.settings import MixtureSettings
from cardume.options.inputs import GROUP_BY, INITIAL_CENTERS, WEIGHT

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model


class MixtureMethod(CentreMethod[MixtureSettings]):
    """The Gaussian mixture, as the front ends see it."""

    name = "mixture"
    title = "Gaussian mixture"
    purpose = "soft Gaussian clusters of any orientation"
    settings_type = MixtureSettings
    added: ClassVar = CLUSTER_COLUMN | {"probability": AddedColumn("float64")}
    inputs = (GROUP_BY, INITIAL_CENTERS, WEIGHT)
    pooled: ClassVar = {
        "log_likelihood": "mean",
        "bic": "sum",
        "iterations": "max",
        "converged": "min",
        "collapsed_components": "sum",
    }
    headline: ClassVar = {"log_likelihood": "mean log-likelihood"}

    def fit(self, table: Table, settings: MixtureSettings, context: FitContext) -> Clustering:
        from cardume.methods.mixture.fit import fit_mixture

        return fit_mixture(table, settings, context)

    def model_type(self) -> type[Model]:
        from cardume.methods.mixture.model import MixtureModel

        return MixtureModel

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return centre_outcome(summary, f"mean log-likelihood {summary['log_likelihood']:.6g}")

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.centres.panels import iterations_panel, sweep_panels

        label = self.headline["log_likelihood"]
        values = [*view.summary["log_likelihoods"], view.summary["log_likelihood"]]
        yield from iterations_panel(view.summary, "Likelihood", label, values)
        deciding = ("bic", "BIC")
        if "corrected_bic" in view.summary.get("sweep", [{}])[0]:  # a stored result may lack it
            deciding = ("corrected_bic", "corrected BIC")
        yield from sweep_panels(view.summary, deciding, ("log_likelihood", label))
