"""The BisectingKMeans estimator and its model. They stand in for MLlib's."""

import math
from dataclasses import replace
from typing import Any, cast

from pyspark.sql import DataFrame

from cardume.data.blocks import Block
from cardume.methods.bisecting.model import SplitModel
from cardume.ml.centres import CentreEstimator, CentreModelStage, CentreSummary
from cardume.ml.generated.stages import BisectingKMeansInit, BisectingKMeansParams
from cardume.ml.synonyms import TwoNames


class BisectingKMeansSummary(CentreSummary):
    """The statistics of a fit of `BisectingKMeans`, from `BisectingKMeansModel.summary`.

    It has MLlib's `k`, `clusterSizes`, `numIter`, `trainingCost`, `predictions` and `cluster`.

    See Also
    --------
    RunSummary : The keys and tables that every summary has.
    """

    @property
    def trainingCost(self) -> float:
        """The sum of squared distances; under cosine, as in MLlib, the sum of 1 - cos."""
        return self._model._as_cost(self["sse"])

    @property
    def numIter(self) -> int:
        """The most iterations that a split could take, which is what MLlib reports."""
        return self["parameters"]["max_iter"]


class BisectingKMeansModel(
    BisectingKMeansParams, TwoNames, CentreModelStage[BisectingKMeansSummary]
):
    """The splits that `BisectingKMeans` found, which label new rows.

    In `transform`, a row goes to the nearer side of each split, so its centre need not be the nearest
    of all. `BisectingKMeans.fit` makes one, and `load` reads one that `save` or the command wrote.

    Attributes
    ----------
    numFeatures : int
        The number of features.
    summary : BisectingKMeansSummary
        The statistics of the fit.
    hasSummary : bool
        Whether there is a summary. A loaded model has none.

    Examples
    --------
    >>> from cardume import BisectingKMeans
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
    >>> model = BisectingKMeans(k=2, featuresCol="x").fit(df)
    >>> model.predict([7.0]), model.computeCost(df)
    (1, 2.5)
    """

    SUMMARY = BisectingKMeansSummary

    def computeCost(self, dataset: DataFrame) -> float:
        """Return the sum of the rows' squared distances to their centres. Weights do not count.

        Parameters
        ----------
        dataset : DataFrame
            The rows, as for `transform`.

        Returns
        -------
        float
            The sum; under cosine, as in MLlib, the sum of 1 - cos.
        """

        model = cast(SplitModel, self._fitted.model)

        def of_block(block: Block) -> float:
            return float(model.centre_of(model.space.embed(block.compact_points))[1].sum())

        with self._predicting(dataset) as result:
            sse = math.fsum(result.table.rows.blocks.map(of_block).collect())
        return self._as_cost(sse * model.space.metric.unit**2)

    def _details(self) -> dict[str, Any]:
        return super()._details() | {"distanceMeasure": self._in_effect("metric")}


class BisectingKMeans(BisectingKMeansInit, TwoNames, CentreEstimator[BisectingKMeansModel]):
    """k-means that splits the costliest cluster in two, until there are k. It stands in for MLlib's.

    `fit` returns a `BisectingKMeansModel`, which has fewer than k clusters if no more can be split.
    Clusters are numbered from 0 by falling size. Models that MLlib saved cannot be loaded.

    The params are keywords, and `__init__` describes them all.

    Examples
    --------
    >>> from cardume import BisectingKMeans
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9, 30]], ["x"])
    >>> BisectingKMeans(k=3, featuresCol="x").fit(df).summary.clusterSizes
    [3, 2, 1]
    """

    MODEL = BisectingKMeansModel

    def _settings(self) -> Any:
        return replace(super()._settings(), k=self.getK())  # a previous model does not imply it
