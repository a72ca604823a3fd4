"""What the estimators with k centres share: k-means, k-medoids and Gaussian mixtures."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from cardume.data.array_blocks import array_rows
from cardume.data.features import FeatureColumns
from cardume.data.sparse import canonical
from cardume.errors import InputError
from cardume.io.read.table import TableSource
from cardume.io.spark.table import quoted
from cardume.methods.clustering import Clustering
from cardume.metrics import DEFAULT_METRIC
from cardume.ml.estimator import EstimatorStage
from cardume.ml.model import ModelStage
from cardume.ml.options import CENTERS, FEATURES_COL, PREDICTION_COL
from cardume.ml.summary import RunSummary
from cardume.numeric.arrays import Floats, Ints
from cardume.options.clusters import REPRESENTATIVES
from cardume.options.inputs import GROUP_BY, PREVIOUS
from cardume.report.findings import Findings
from cardume.run.fit import FitRequest
from cardume.run.groups.model import GroupedModel

Summary = TypeVar("Summary", bound="CentreSummary")
M = TypeVar("M", bound="CentreModelStage[Any]")


class CentreSummary(RunSummary):
    """The summary of a fit, with the attributes of MLlib's training summaries."""

    def __init__(
        self,
        findings: Findings,
        model: "CentreModelStage[Any]",
        dataset: DataFrame,
        found: Clustering,
    ) -> None:
        super().__init__(findings)
        self._model = model
        self._dataset = dataset
        self._sizes = cast(Ints, found.values.rows)
        self._total_weight = found.total_weight or 0.0

    @property
    def k(self) -> int:
        """The number of clusters."""
        return len(self._sizes)

    @property
    def numIter(self) -> int:
        """The number of iterations that were run."""
        return self["iterations"]

    @property
    def repairs(self) -> list[dict[str, Any]]:
        """A dict for each repair of a degenerate cluster, such as an empty one."""
        return self.get("repairs", [])

    @property
    def sweep(self) -> list[dict[str, Any]]:
        """The scores of each k, if `k` was a range. Otherwise it is empty."""
        return self.get("sweep", [])

    @property
    def choice(self) -> str | None:
        """Why this k was picked, if `k` was a range. Otherwise it is None."""
        return self.get("choice")

    @property
    def clusterSizes(self) -> list[int]:
        """The number of rows that shaped each cluster."""
        return self._sizes.tolist()

    @property
    def featuresCol(self) -> str | list[str]:
        """The name of the column of features, or the names if there are several."""
        return self._model._value(FEATURES_COL)

    @property
    def predictionCol(self) -> str:
        """The name of the column of clusters in `predictions`."""
        return self._model._value(PREDICTION_COL)

    @cached_property
    def predictions(self) -> DataFrame:
        """The training rows, as the model's `transform` labels them."""
        return self._model.transform(self._dataset)

    @property
    def cluster(self) -> DataFrame:
        """A DataFrame with only the training rows' clusters."""
        return self.predictions.select(quoted(self.predictionCol))


class CentreModelStage(ModelStage[Summary]):
    """A model with k centres."""

    SUMMARY: type[Summary]

    def clusterCenters(self) -> list[np.ndarray]:
        """Return the centres in the input's units, in the order of `clusterNumbers`."""
        return list(self._columns_of_fit.in_input_order(self._centres).copy())

    def predict(self, value: Any) -> int:
        """Return the cluster of one point, without a Spark job.

        Parameters
        ----------
        value : Vector or sequence of float
            The features, in the input's units and in the order of the fit.

        Returns
        -------
        int
            The cluster that `transform` would give it.
        """
        return int(self._label_one(value)["cluster"][0])

    @property
    def _centres(self) -> Floats:
        centres: Any = self._fitted.model.values.centres
        return centres.toarray() if self._fitted.model.is_sparse else centres

    @property
    def _columns_of_fit(self) -> FeatureColumns:
        return FeatureColumns(longitude_first=self._fitted.longitude_first)

    def _as_cost(self, sse: float) -> float:
        """Return a sum of squares as MLlib's cost, which under cosine is the sum of 1 - cos."""
        return sse / 2 if self._fitted.model.space.metric.is_angular else sse

    def _label_one(self, value: Any) -> dict[str, Any]:
        """Return the columns that `transform` would add for one point, as arrays of length 1."""
        if self._fitted.time_and_keys.group_by:
            raise InputError("the model has groups, and a point alone has no key; use transform")
        point = value.toArray() if hasattr(value, "toArray") else value
        points = canonical(np.array([point], float)) if self._fitted.model.is_sparse else [point]
        rows = array_rows(
            self._columns_of_fit.find_in(points, DEFAULT_METRIC),
            metric=self._fitted.model.space.metric,
        )
        label, _ = self._labeller()
        (labelled,) = label(rows.blocks).collect()
        return labelled.columns

    def _fitted_params(self) -> dict[str, Any]:
        model = self._fitted.model
        counts = model.counts if isinstance(model, GroupedModel) else [len(model.shares)]
        return super()._fitted_params() | {"k": int(max(counts, default=1))}


class CentreEstimator(EstimatorStage[M]):
    """An estimator whose model has k centres."""

    def fitTransform(self, dataset: DataFrame) -> DataFrame:
        """Fit a model to `dataset`, and return its rows with their clusters.

        Parameters
        ----------
        dataset : DataFrame
            The rows to cluster.

        Returns
        -------
        DataFrame
            The same as `fit(dataset).transform(dataset)`.
        """
        if self._value(REPRESENTATIVES):  # a model ranks no rows
            return self._cluster(dataset)[0]
        return self.fit(dataset).transform(dataset)

    def _request(self, dataset: DataFrame) -> FitRequest[Any]:
        request = super()._request(dataset)
        centres = self._given_centres()
        if centres is None:
            return request
        layout = cast(TableSource, request.source).layout
        columns = FeatureColumns(None if layout.is_array else layout.names, layout.longitude_first)
        matrix = columns.find_centres(centres, layout.metric, "initialCenters")
        return replace(request, initial_centers=matrix)

    def _summarise(
        self, model: M, dataset: DataFrame, findings: Findings, found: Clustering
    ) -> CentreSummary:
        if not self._value(GROUP_BY):
            model._assign({"k": found.count})
        return model.SUMMARY(findings, model.copy(), dataset, found)

    def _given_centres(self) -> Any:
        """Return `initialCenters` as a list of rows or a table of named columns, if it is set."""
        centres = self._value(CENTERS)
        return pa.table(centres) if isinstance(centres, dict) else centres

    def _in_effect(self, name: str) -> Any:
        if name == "k" and not self.isSet(name):
            centres = self._given_centres()
            if centres is not None:
                return len(centres)
        return super()._in_effect(name)

    def _settings(self) -> Any:
        settings = super()._settings()
        follows = self._value(PREVIOUS) and not self._value(GROUP_BY)
        is_k_implied = (follows or self._given_centres() is not None) and not self.isSet("k")
        return replace(settings, k=None) if is_k_implied else settings
