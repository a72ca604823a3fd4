"""What every estimator does: fit a model, and give it the summary of the fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from cardume.engine.scope import cache_scope
from cardume.errors import InputError
from cardume.io.read.table import TableSource
from cardume.methods.clustering import Clustering
from cardume.ml.model import ModelStage
from cardume.ml.stage import Stage
from cardume.ml.summary import RunSummary
from cardume.report.findings import Findings
from cardume.run.fit import FitRequest, fit
from cardume.run.result import Result

M = TypeVar("M", bound=ModelStage[Any])


class EstimatorStage(Stage, Estimator[M]):
    """The base of the estimators."""

    MODEL: type[M]

    def _fit(self, dataset: DataFrame) -> M:
        with self._running_on(dataset):
            request = self._request(dataset)
            source = request.source
            if not isinstance(source, TableSource):
                raise InputError(
                    "a graph gives no model for new rows; label its nodes with fitTransform"
                )
            additions = self._additions(source)
            request = replace(request, source=source.without_other_columns(), keep_model=True)
            # What the model caches has a scope of its own, as it outlives the run.
            with fit(request) as result, cache_scope() as of_model:
                model = self._copyValues(self.MODEL(result.model))._resetUid(self.uid)
                model._caches.push(of_model.pop_all())
                reopen = partial(self._labelled_again, dataset, source, request, result)
                findings = Findings(result, self._about(result, request), reopen, additions)
                model._summary = self._summarise(model, dataset, findings, result.clustering)
            return model

    def _summarise(
        self, model: M, dataset: DataFrame, findings: Findings, found: Clustering
    ) -> RunSummary:
        """Return the model's training summary."""
        return RunSummary(findings)

    @contextmanager
    def _labelled_again(
        self, dataset: DataFrame, source: TableSource, request: FitRequest[Any], result: Result
    ) -> Iterator[Result]:
        """Yield the result of a fit that has freed its caches. Its model labels the rows again."""
        with self._running_on(dataset), cache_scope():
            table = source.read(request.on_invalid)
            labelled = result.model.model.predict(table.rows, request.settings.partitions)
            yield result.with_rows(table, labelled)
