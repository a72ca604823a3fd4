"""The KMeans estimator and its model. They stand in for MLlib's."""

from typing import Any

from pyspark.ml.param import Param

from cardume.metrics import DEFAULT_METRIC
from cardume.ml.centres import CentreEstimator, CentreModelStage, CentreSummary
from cardume.ml.generated.stages import KMeansInit, KMeansParams
from cardume.ml.options import to_init_mode
from cardume.ml.params import StageParams
from cardume.options.shared import AUTO

_OUR_NAMES = {"distanceMeasure": "metric", "initMode": "init"}  # for MLlib's params
_SYNONYMS = _OUR_NAMES | {ours: theirs for theirs, ours in _OUR_NAMES.items()}


class _TwoNames(StageParams):
    """MLlib and Cardume have different names for two settings, and both names work."""

    def _set(self, **values: Any) -> Any:
        """Set params, and clear their synonyms. If both names are given, MLlib's wins."""
        for name, value in sorted(values.items(), key=lambda item: item[0] in _OUR_NAMES):
            super()._set(**{name: value})
            if name in _SYNONYMS:
                self.clear(self.getParam(_SYNONYMS[name]))
        return self

    def copy(self, extra: Any = None) -> Any:
        """Return a copy, with the params in `extra` set last so that they hold under either name."""
        own = {param.name: value for param, value in (extra or {}).items() if param in self.params}
        return super().copy(extra)._set(**own)

    def getOrDefault(self, param: str | Param[Any]) -> Any:
        """Return a param's value or its default. Both names of a setting give the same value."""
        name = param if isinstance(param, str) else param.name
        if name not in _SYNONYMS:
            return super().getOrDefault(param)
        theirs = name if name in _OUR_NAMES else _SYNONYMS[name]
        value = super().getOrDefault(theirs if self.isSet(theirs) else _OUR_NAMES[theirs])
        if name == "initMode":
            return to_init_mode(value)
        if name == "distanceMeasure" and value == AUTO:  # which MLlib does not know
            return DEFAULT_METRIC.name
        return "kmeans-parallel" if value == "k-means||" else value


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
        sse = self._statistics["sse"]
        return sse / 2 if self._model._fitted.model.space.metric.is_angular else sse

    @property
    def errors(self) -> list[float]:
        """The sum of squared distances at each iteration. With `batchSize`, they are estimates."""
        return self._statistics.get("errors", [])


class KMeansModel(KMeansParams, _TwoNames, CentreModelStage[KMeansSummary]):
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


class KMeans(KMeansInit, _TwoNames, CentreEstimator[KMeansModel]):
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
