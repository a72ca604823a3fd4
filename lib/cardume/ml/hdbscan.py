"""The HDBSCAN estimator and its model."""

from typing import Any

from pyspark.ml.param import Param
from pyspark.sql import DataFrame

from cardume.ml.estimator import EstimatorStage
from cardume.ml.generated.stages import HDBSCANInit, HDBSCANParams
from cardume.ml.labels import Labelling
from cardume.ml.model import ModelStage
from cardume.ml.summary import RunSummary


class _CorePoints(HDBSCANParams):
    """The default of `minPoints` is `minClusterSize`."""

    def _in_effect(self, name: str) -> Any:
        if name == "minPoints" and not self.isSet(name):
            return self.getMinClusterSize()
        return super()._in_effect(name)


class HDBSCANModel(_CorePoints, ModelStage[RunSummary]):
    """The distinct rows that `HDBSCAN` was fitted on, with their clusters, which label new rows.

    In `transform`, a training row gets the label of the fit. Another row joins the cluster of the
    training row that it reaches most easily, if it is dense enough for that cluster, and is otherwise
    noise (-1). Every task gets a copy of the model.

    `HDBSCAN.fit` makes one, and `load` reads one that `save` or the command wrote. It has the
    estimator's params.

    Attributes
    ----------
    numClusters : int
        The number of clusters.
    numFeatures : int
        The number of features.
    summary : RunSummary
        The statistics of the fit. A loaded model has none.

    Examples
    --------
    >>> from cardume import HDBSCAN
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 3, 20, 21, 22, 90]], ["x"])
    >>> model = HDBSCAN(minClusterSize=3, featuresCol="x").fit(df)
    >>> new = spark.createDataFrame([(4,), (23,), (200,)], ["x"])
    >>> [row.prediction for row in model.transform(new).sort("x").collect()]
    [0, 1, -1]
    """


class HDBSCAN(HDBSCANInit, _CorePoints, Labelling, EstimatorStage[HDBSCANModel]):
    """Exact HDBSCAN: clusters of differing densities, and noise.

    `fitTransform` labels the rows that it is given, and `fit` returns an `HDBSCANModel` for new rows.
    Clusters are numbered from 0 by falling size, and noise is -1. The labels do not depend on row
    order or partitioning. The driver holds about 120 bytes for each distinct row.

    The params are keywords, and `__init__` describes them all. `minClusterSize` matters most.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last `fitTransform`, such as the number of `noise` rows.

    Examples
    --------
    >>> from cardume import HDBSCAN
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 3, 20, 21, 22, 90]], ["x"])
    >>> stage = HDBSCAN(minClusterSize=3, featuresCol="x")
    >>> [row.prediction for row in stage.fitTransform(df).sort("x").collect()]
    [0, 0, 0, 0, 1, 1, 1, -1]
    >>> stage.unpersist()
    """

    MODEL = HDBSCANModel

    def transform(
        self, dataset: DataFrame, params: dict[Param[Any], Any] | None = None
    ) -> DataFrame:
        """Cluster `dataset` anew, as `fitTransform` does.

        A stored `PipelineModel` may hold this stage itself in place of a model, and calls this.

        Parameters
        ----------
        dataset : DataFrame
            The rows to cluster.
        params : dict, optional
            Values, by `Param`, that override the stage's own for this call, which then runs on a copy.

        Returns
        -------
        DataFrame
            The labelled rows, as from `fitTransform`.
        """
        return (self.copy(params) if params else self).fitTransform(dataset)
