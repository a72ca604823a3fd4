"""The methods as `pyspark.ml` stages.

`DBSCAN`, `HDBSCAN`, `KMeans`, `BisectingKMeans`, `KMedoids` and `GaussianMixture` are estimators. Their
`fit` returns a `DBSCANModel`, `HDBSCANModel`, `KMeansModel`, `BisectingKMeansModel`, `KMedoidsModel`
or `GaussianMixtureModel`, which labels new rows. Its `summary` is a `RunSummary`, with the command's
tables and report. Those of MLlib's methods, such as `KMeansSummary`, also have MLlib's attributes.

`Agglomerative`, `MSTClustering`, `SpectralClustering`, `Communities`, `ConnectedComponents` and
`NeighborGraph` work only on the rows that they are given, so they are transformers. `evaluate` scores
a labelled DataFrame, or the labels of a graph.

Every stage takes its params as keywords, has a getter and a setter for each, can stand in a
`Pipeline`, and has `save` and `load`. `featuresCol` names numeric columns, perhaps by a glob, or
one array or vector column. Bad params or data raise `cardume.errors.InputError`, a `ValueError`.

Examples
--------
With a Spark session named `spark`, as in all of the stages' examples:

>>> from cardume.ml import KMeans
>>> from pyspark.ml import Pipeline
>>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
>>> pipeline = Pipeline(stages=[KMeans(featuresCol="x").setK(2)])
>>> [row.prediction for row in pipeline.fit(df).transform(df).sort("x").collect()]
[0, 0, 0, 1, 1]
"""

from cardume.ml.bisecting import BisectingKMeans, BisectingKMeansModel
from cardume.ml.dbscan import DBSCAN, DBSCANModel
from cardume.ml.evaluation import evaluate
from cardume.ml.graph import NeighborGraph
from cardume.ml.hdbscan import HDBSCAN, HDBSCANModel
from cardume.ml.kmeans import KMeans, KMeansModel, KMeansSummary
from cardume.ml.labels import (
    Agglomerative,
    Communities,
    ConnectedComponents,
    MSTClustering,
    SpectralClustering,
)
from cardume.ml.medoids import KMedoids, KMedoidsModel
from cardume.ml.mixture import GaussianMixture, GaussianMixtureModel
from cardume.ml.summary import RunSummary

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "Agglomerative",
    "BisectingKMeans",
    "BisectingKMeansModel",
    "Communities",
    "ConnectedComponents",
    "DBSCANModel",
    "GaussianMixture",
    "GaussianMixtureModel",
    "HDBSCANModel",
    "KMeans",
    "KMeansModel",
    "KMeansSummary",
    "KMedoids",
    "KMedoidsModel",
    "MSTClustering",
    "NeighborGraph",
    "RunSummary",
    "SpectralClustering",
    "evaluate",
]
