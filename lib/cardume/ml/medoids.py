"""The KMedoids estimator and its model."""

from pyspark.sql import DataFrame

from cardume.ml.centres import CentreEstimator, CentreModelStage, CentreSummary
from cardume.ml.generated.stages import KMedoidsInit, KMedoidsParams
from cardume.ml.options import EDGE_COLS


class KMedoidsSummary(CentreSummary):
    """The statistics of a fit of `KMedoids`, from `KMedoidsModel.summary`.

    Attributes
    ----------
    trainingCost : float
        The sum of the rows' distances to their medoids.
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
    """

    @property
    def trainingCost(self) -> float:
        """The sum of the rows' distances to their medoids."""
        return self["loss"]

    @property
    def numIter(self) -> int:
        """The number of steps that the search took."""
        return len(self.get("losses", []))


class KMedoidsModel(KMedoidsParams, CentreModelStage[KMedoidsSummary]):
    """The medoids that `KMedoids` found, which label new rows.

    `transform` adds each row's nearest medoid as `predictionCol`, and the distance to it if
    `distanceCol` is set. `clusterCenters` returns the medoids' features.

    `KMedoids.fit` makes one, and `load` reads one that `save` or the command wrote. It has the
    estimator's params.

    Attributes
    ----------
    numFeatures : int
        The number of features.
    summary : KMedoidsSummary
        The statistics of the fit.
    hasSummary : bool
        Whether there is a summary. A loaded model has none.

    Examples
    --------
    >>> from cardume import KMedoids
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 3, 4, 20, 21, 22]], ["x"])
    >>> model = KMedoids(k=2, featuresCol="x").fit(df)
    >>> model.predict([18.0]), round(model.summary.trainingCost, 3)
    (1, 8.0)
    """

    SUMMARY = KMedoidsSummary


class KMedoids(KMedoidsInit, CentreEstimator[KMedoidsModel]):
    """k-medoids: clusters around the k rows to which the others are nearest in total.

    `fit` returns a `KMedoidsModel`. Any metric serves, and distances are not squared, so outliers
    pull less than in k-means. Up to 20,000 distinct rows, FasterPAM searches all of them, and the
    driver holds 4·n² bytes of distances. Above that it searches samples. Clusters are numbered from
    0 by falling size.

    The params are keywords, and `__init__` describes them all. With `edgeCols` there is no model,
    and `fitTransform` labels the nodes of a graph, of which there may be 20,000.

    Examples
    --------
    >>> from cardume import KMedoids
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 3, 4, 20, 21, 22]], ["x"])
    >>> model = KMedoids(k=2, metric="manhattan", featuresCol="x").fit(df)
    >>> [medoid.tolist() for medoid in model.clusterCenters()]
    [[2.0], [21.0]]
    """

    MODEL = KMedoidsModel

    def fitTransform(self, dataset: DataFrame) -> DataFrame:
        """Return the rows of `dataset` with their clusters, or with `edgeCols`, its nodes.

        Parameters
        ----------
        dataset : DataFrame
            The rows to cluster, or with `edgeCols`, the edges.

        Returns
        -------
        DataFrame
            The same as `fit(dataset).transform(dataset)`. With `edgeCols`, the columns are `node`,
            `side` if the graph is bipartite, and the added ones.
        """
        if not self._value(EDGE_COLS):
            return super().fitTransform(dataset)
        return self._cluster(dataset)[0]
