"""Exact, fast clustering for big data on Apache Spark.

There are four ways in, and all run the same algorithms:

- The names below are `pyspark.ml` stages for DataFrames. They live in `cardume.ml`.
- `cardume.local` has a function for each method, for arrays and tables. It needs no JVM.
- `cardume.sklearn` has those as scikit-learn estimators.
- The command `cardume` reads and writes files. See `cardume --help`.

Estimators, whose `fit` returns a model that labels new rows:

    DBSCAN, DBSCANModel                     dense regions of any shape, and noise
    HDBSCAN, HDBSCANModel                   dense regions of any density, and noise
    KMeans, KMeansModel                     k round clusters; stands in for MLlib's
    BisectingKMeans, BisectingKMeansModel   the same, by splitting; stands in for MLlib's
    KMedoids, KMedoidsModel                 k centres that are rows, under any metric
    GaussianMixture, GaussianMixtureModel   soft clusters; stands in for MLlib's

Transformers, which work only on the rows that they are given:

    Agglomerative                           a tree of merges, and a cut of it
    MSTClustering                           the minimum spanning tree, less its longest edges
    SpectralClustering                      k clusters of a graph, or shapes among points
    Communities                             communities of a graph, or topics, without a k
    ConnectedComponents                     the components of an edge list
    NeighborGraph                           the neighbour graph of points, as an edge list

`evaluate` scores a labelled DataFrame. Bad params or data raise `cardume.errors.InputError`, which
is a `ValueError`. Progress goes to the logger `cardume`.

Examples
--------
With a Spark session named `spark`:

>>> from cardume import KMeans
>>> df = spark.createDataFrame([(0.0,), (1.0,), (2.0,), (8.0,), (9.0,)], ["x"])
>>> KMeans(k=2, featuresCol="x").fit(df).summary.clusterSizes
[3, 2]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cardume.ml import (
        DBSCAN,
        HDBSCAN,
        Agglomerative,
        BisectingKMeans,
        BisectingKMeansModel,
        Communities,
        ConnectedComponents,
        DBSCANModel,
        GaussianMixture,
        GaussianMixtureModel,
        HDBSCANModel,
        KMeans,
        KMeansModel,
        KMedoids,
        KMedoidsModel,
        MSTClustering,
        NeighborGraph,
        SpectralClustering,
        evaluate,
    )

__version__ = "0.1.0"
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
    "KMedoids",
    "KMedoidsModel",
    "MSTClustering",
    "NeighborGraph",
    "SpectralClustering",
    "evaluate",
]


def __getattr__(name: str) -> Any:
    # The estimators load on first use, so that `cardume.local` never imports Spark.
    if name in __all__:
        return getattr(import_module("cardume.ml"), name)
    raise AttributeError(f"module 'cardume' has no attribute {name!r}")
