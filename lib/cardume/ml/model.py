"""What every fitted model does: label a DataFrame, and be saved and loaded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar, cast

import pyarrow as pa
from pyspark.ml import Model
from pyspark.ml.param import Param
from pyspark.sql import DataFrame

from cardume.data.added import AddedColumn
from cardume.errors import InputError
from cardume.io.models import ModelFolder
from cardume.io.read.table import TableSource
from cardume.io.spark.table import SparkTable
from cardume.ml.stage import Stage
from cardume.ml.summary import RunSummary
from cardume.ml.transform import Labeller, with_labels_added
from cardume.options.inputs import ON_INVALID
from cardume.options.shared import PARTITIONS
from cardume.report.findings import Findings
from cardume.run.models import FittedModel
from cardume.run.predict import PredictRequest, predict
from cardume.run.result import Result
from cardume.run.summary import describe_run

Summary = TypeVar("Summary", bound=RunSummary)


class ModelStage(Stage, Model, Generic[Summary]):
    """The base of the models that the estimators return."""

    _summary: Summary | None = None

    def __init__(self, fitted: FittedModel) -> None:
        """Wrap a fitted model. Users get one from an estimator's `fit`, or from `load`."""
        super().__init__()
        self._fitted = fitted

    def __repr__(self) -> str:
        details = "".join(f", {name}={value}" for name, value in self._details().items())
        return f"{type(self).__name__}: uid={self.uid}{details}, numFeatures={self.numFeatures}"

    def _details(self) -> dict[str, Any]:
        """Return what the `repr` shows between the uid and the number of features, as MLlib's does."""
        return {"k": self.numClusters}

    def _in_effect(self, name: str) -> Any:
        return (
            self._fitted.model.space.metric.name if name == "metric" else super()._in_effect(name)
        )

    @property
    def numFeatures(self) -> int:
        """The number of features that the model was fitted on."""
        return self._fitted.model.dimensions

    @property
    def numClusters(self) -> int:
        """The number of clusters that were found."""
        return len(self._fitted.model.shares)

    @property
    def clusterNumbers(self) -> list[int]:
        """Each cluster's number, in the model's order. After a fit with `previous`, they have gaps."""
        return self._fitted.numbering.of_positions.tolist()

    @property
    def hasSummary(self) -> bool:
        """Whether the model has a training summary. A loaded one has none."""
        return self._summary is not None

    @property
    def summary(self) -> Summary:
        """The statistics of the fit. A loaded model has none, and raises `RuntimeError`."""
        if self._summary is None:
            raise RuntimeError("a loaded model has no training summary")
        return self._summary

    def drift(self, dataset: DataFrame) -> RunSummary:
        """Measure how far the rows of `dataset` have moved from the training rows.

        Parameters
        ----------
        dataset : DataFrame
            The new rows, as for `transform`.

        Returns
        -------
        RunSummary
            The summary of `cardume predict`. Its key "drift" has `misfit_share`,
            `training_misfit_share` and `moved_share`, and its `clusters` has each one's share.
        """
        with self._predicting(dataset) as result:
            parameters = {"scale": self._fitted.model.space.scale}
            about = describe_run(result, "predict", "a DataFrame", parameters, "spark")
            return RunSummary(Findings(result, about, partial(self._predicting, dataset)))

    @contextmanager
    def _predicting(self, dataset: DataFrame) -> Iterator[Result]:
        with self._running_on(dataset):
            request = PredictRequest(
                self._fitted,
                self._source(dataset).without_other_columns(),
                self._value(ON_INVALID),
                self._value(PARTITIONS),
                describe_clusters=True,
            )
            with predict(request) as result:
                yield result

    def _source(self, dataset: DataFrame) -> TableSource:
        columns = self._columns()
        table = SparkTable.of(dataset, columns.features or self._fitted.features)
        source = TableSource(table, self._fitted.find_columns(table, columns))
        return source.keeping_sparse() if self._fitted.model.is_sparse else source

    def transform(
        self, dataset: DataFrame, params: dict[Param[Any], Any] | None = None
    ) -> DataFrame:
        """Return `dataset` with the cluster of each row.

        Columns are added as by `withColumn`, and an existing one is never replaced. The result may
        be lazy, so that an invalid row fails only the action that reaches it. A large `DBSCANModel`
        needs a shuffle instead, and returns a new DataFrame that reads Spark's cache until
        `unpersist`.

        Parameters
        ----------
        dataset : DataFrame
            The rows to label. Their features are found by name, in any order. If columns were
            renamed since the fit, list them with `setFeaturesCol`.
        params : dict, optional
            Values, by `Param`, that override the stage's own for this call.

        Returns
        -------
        DataFrame
            The rows, with `predictionCol` and the model's other added columns. Under
            `onInvalid="keep"`, those are null in an invalid row.
        """
        return super().transform(dataset, params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        with self._running_on(dataset):
            names = self._added_names(dataset.columns)
            on_invalid = self._value(ON_INVALID)
            source = self._source(dataset)
            table, layout = cast(SparkTable, source.table), source.layout
            if self._fitted.model.is_small and not _needs_all_dates(source):
                label, added = self._labeller()
                return with_labels_added(
                    table, layout, on_invalid, label, {key: added[key] for key in names}, names
                )
            request = PredictRequest(self._fitted, source, on_invalid, self._value(PARTITIONS))
            with predict(request) as result:
                return self._to_frame(result, names)

    def _labeller(self) -> tuple[Labeller, Mapping[str, AddedColumn]]:
        """Return the function that labels blocks, and the columns that it can add."""
        return self._fitted.label, self._fitted.method.added

    def _write_data(self, folder: ModelFolder) -> None:
        self._fitted.save(folder)

    @classmethod
    def _read_data(cls, folder: ModelFolder) -> Any:
        fitted = FittedModel.load(folder)
        if fitted.method.name != cls.SPEC.method.name:
            raise InputError(f"{folder.uri} holds no {cls.SPEC.method.title} model")
        stage = cls(fitted)
        # A model that the command saved has no params, so they come from the model itself.
        stage._assign(
            {name: value for name, value in stage._fitted_params().items() if stage.hasParam(name)}
        )
        return stage

    def _fitted_params(self) -> dict[str, Any]:
        """Return the params that the fitted model itself implies, by name."""
        space = self._fitted.model.space
        return {
            "featuresCol": self._fitted.features,
            "metric": space.metric.name,
            "scale": space.scale,
            "groupBy": list(self._fitted.time_and_keys.group_by) or None,
        }


def _needs_all_dates(source: TableSource) -> bool:
    """Return whether only a look at all rows can tell if the day or the month comes first."""
    parser = source.layout.time_parser
    if parser is None or parser.order:
        return False
    return source.table.fields.schema.field(parser.position).type == pa.string()
