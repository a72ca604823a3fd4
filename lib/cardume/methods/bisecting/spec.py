"""The spec of bisecting k-means: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.methods.bisecting.settings import BisectingSettings
from cardume.methods.centres.settings import WITH_DISTANCE, centre_outcome
from cardume.methods.spec import Method
from cardume.options.inputs import GROUP_BY, WEIGHT

if TYPE_CHECKING:
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model


class BisectingMethod(Method[BisectingSettings]):
    """Bisecting k-means, as the front ends see it."""

    name = "bisecting"
    title = "Bisecting k-means"
    purpose = "k-means that splits one cluster at a time"
    settings_type = BisectingSettings
    added = WITH_DISTANCE
    inputs = (GROUP_BY, WEIGHT)
    has_model = True
    pooled: ClassVar = {"sse": "sum"}
    headline: ClassVar = {"sse": "sum of squares"}

    def fit(self, table: Table, settings: BisectingSettings, context: FitContext) -> Clustering:
        from cardume.methods.bisecting.fit import fit_bisecting

        return fit_bisecting(table, settings, context)

    def model_type(self) -> type[Model]:
        from cardume.methods.bisecting.model import SplitModel

        return SplitModel

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return centre_outcome(summary, f"error {summary['sse']:.9g}")
