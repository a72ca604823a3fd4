"""The DBSCAN estimator and its model."""

from typing import Any, cast

from cardume.methods.dbscan.model import CoreModel
from cardume.ml.estimator import EstimatorStage
from cardume.ml.generated.stages import DBSCANInit, DBSCANParams
from cardume.ml.labels import Labelling
from cardume.ml.model import ModelStage
from cardume.ml.summary import RunSummary


class DBSCANModel(DBSCANParams, ModelStage[RunSummary]):
    """The core rows that `DBSCAN` found, which label new rows.

    In `transform`, a row joins the nearest core row within `eps`, in its own group and time span,
    and is otherwise noise (-1). New rows never found or join up clusters. If the core rows are many
    they stay in Spark's cache, which `unpersist` frees.

    `DBSCAN.fit` makes one, and `load` reads one that `save` or the command wrote. It has the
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
    >>> from cardume import DBSCAN
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
    >>> model = DBSCAN(eps=1.5, minPoints=2, featuresCol="x").fit(df)
    >>> model.numClusters
    2
    >>> new = spark.createDataFrame([(5,), (10,)], ["x"])
    >>> [row.prediction for row in model.transform(new).sort("x").collect()]
    [-1, 1]
    """

    def _in_effect(self, name: str) -> Any:
        if name == "dateOrder" and not self.isSet(name):
            return self._fitted.time_and_keys.date_order
        return super()._in_effect(name)

    def _fitted_params(self) -> dict[str, Any]:
        neighbourhood = cast(CoreModel, self._fitted.model).neighbourhood
        return super()._fitted_params() | {
            "eps": neighbourhood.eps,
            "minPoints": neighbourhood.min_points,
            "timeEps": neighbourhood.time_eps,
            "timeCol": self._fitted.time_and_keys.time,
        }


class DBSCAN(DBSCANInit, Labelling, EstimatorStage[DBSCANModel]):
    """Exact DBSCAN: clusters of any shape where the rows are dense, and noise elsewhere.

    A row is core if at least `minPoints` rows, itself included, lie within `eps` of it. A cluster
    is a connected group of core rows with their other neighbours, the border rows. A border row
    joins its nearest core row, so the labels never depend on row order or partitioning. Clusters
    are numbered from 0 by falling size, and noise is -1.

    `fitTransform` adds `predictionCol` and `roleCol` ("core", "border" or "noise") to the rows that it
    is given, and is cheaper than `fit` and then `transform`. `fit` returns a `DBSCANModel` for new rows.

    The params are keywords, and `__init__` describes them all. `eps` is required.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last `fitTransform`, such as the number of `noise` rows.

    Examples
    --------
    >>> from cardume import DBSCAN
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9, 50]], ["x"])
    >>> dbscan = DBSCAN(eps=1.5, minPoints=3, featuresCol="x")
    >>> [tuple(row) for row in dbscan.fitTransform(df).sort("x").take(4)]
    [(0, 0, 'border'), (1, 0, 'core'), (2, 0, 'border'), (8, -1, 'noise')]
    >>> dbscan.unpersist()
    """

    MODEL = DBSCANModel
