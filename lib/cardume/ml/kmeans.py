"""The KMeans estimator and its model. They stand in for MLlib's."""

from typing import Any

from cardume.ml.centres import CentreEstimator, CentreModelStage, CentreSummary
from cardume.ml.generated.stages import KMeansInit, KMeansParams
from cardume.ml.synonyms import TwoNames


class KMeansSummary(CentreSummary):
    """The statistics of a fit of `KMeans`, from `KMeansModel.summary`.

    Attributes
    ----------
    trainingCost : float
        The sum of squared distances to the centres, in scaled units.
    errors : list of float
        The sum of squared distances at each iteration.
    repairs : list of dict
        The `iteration`, `kind`, `cluster` and `donor` of each repair.
    k : int
        The number of clusters.
    clusterSizes : list of int
        The number of rows that shaped each cluster.
    numIter : int
        The number of iterations.
    sweep : list of dict
        The scores of each k, if `k` was a range.
    choice : str or None
        Why this k was picked from the range.
    predictions, cluster : DataFrame
        The labelled training rows, and their column of clusters alone.
    featuresCol, predictionCol : str
        The names of those columns. Several feature columns are a list.

    Examples
    --------
    >>> from cardume import KMeans
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
    >>> summary = KMeans(k="2..3", featuresCol="x").fit(df).summary
    >>> summary.k, summary.clusterSizes, round(summary.trainingCost, 3)
    (2, [3, 2], 2.5)
    """

    @property
    def trainingCost(self) -> float:
        """The sum of squared distances; under cosine, as in MLlib, the sum of 1 - cos."""
        return self._model._as_cost(self["sse"])

    @property
    def errors(self) -> list[float]:
        """The sum of squared distances at each iteration. With `batchSize`, they are estimates."""
        return self.get("errors", [])


class KMeansModel(KMeansParams, TwoNames, CentreModelStage[KMeansSummary]):
    """The centres that `KMeans` found, which label new rows.

    `transform` adds each row's nearest centre as `predictionCol`, and the distance to it if
    `distanceCol` is set. Of equally near centres, the lexicographically smallest wins.

    `KMeans.fit` makes one, and `load` reads one that `save` or the command wrote. It has the
    estimator's params.

    Attributes
    ----------
    numFeatures : int
        The number of features.
    summary : KMeansSummary
        The statistics of the fit.
    hasSummary : bool
        Whether there is a summary. A loaded model has none.

    Examples
    --------
    >>> from cardume import KMeans, KMeansModel
    >>> from tempfile import TemporaryDirectory
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
    >>> model = KMeans(k=2, featuresCol="x").fit(df)
    >>> with TemporaryDirectory() as folder:
    ...     model.save(f"file://{folder}/model")
    ...     loaded = KMeansModel.load(f"file://{folder}/model")
    >>> loaded.predict([7.0])
    1
    """

    SUMMARY = KMeansSummary

    def _details(self) -> dict[str, Any]:
        return super()._details() | {"distanceMeasure": self._in_effect("metric")}


class KMeans(KMeansInit, TwoNames, CentreEstimator[KMeansModel]):
    """k-means that returns k distinct clusters that all have rows. It stands in for MLlib's.

    `fit` returns a `KMeansModel`. A cluster that loses its rows is repaired, and input with fewer
    than k distinct points is refused. Clusters are numbered from 0 by falling size, or in the order
    of `initialCenters`. Models that MLlib saved cannot be loaded.

    The params are keywords, and `__init__` describes them all. The defaults for the start and for
    `maxIter` differ from MLlib's.

    Examples
    --------
    >>> from cardume import KMeans
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
    >>> model = KMeans(k=2, featuresCol="x").fit(df)
    >>> [centre.tolist() for centre in model.clusterCenters()]
    [[1.0], [8.5]]
    >>> [row.prediction for row in model.transform(df).sort("x").collect()]
    [0, 0, 0, 1, 1]
    """

    MODEL = KMeansModel
