"""The methods on arrays and tables: the same algorithms as on Spark, on threads, with no JVM.

    dbscan, suggest_eps      dense regions of any shape, and noise; a radius for them
    hdbscan                  dense regions of any density, and noise
    kmeans                   k round clusters
    bisecting                k round clusters, by splitting one at a time
    kmedoids                 k centres that are rows, under any metric
    mixture                  soft Gaussian clusters of any orientation
    hierarchical             a tree of merges, and a cut of it
    mst                      the minimum spanning tree, less its longest edges
    spectral                 k clusters of a graph, or shapes among points
    communities              communities of a graph, or topics among embeddings, without a k
    components               the connected components of an edge list
    graph                    the neighbour graph of points, as an edge list
    evaluate                 scores of any labelling
    load, Model              a saved model, which labels new rows

`X` is an array, or a pandas, GeoPandas, Polars or Arrow table. With a table, `features`, `weight`,
`time` and `group_by` may name its columns. After a fit on a table, the columns of later tables are
matched by name; otherwise columns are taken by position. `kmedoids`, `hierarchical`, `mst`,
`spectral`, `communities` and `evaluate` also take `edges=` in place of `X`.

Every clustering has `labels`, and the command's `clusters`, `summary` and `report()`. Those of the
methods with a model also have `predict`, `drift`, `save` and `model`.

A row is invalid if a feature, its weight or its time is NaN, infinite, missing or masked. That is
an error, unless `on_invalid="keep"`. Bad options or data raise `cardume.errors.InputError`, which
is a `ValueError`. A method's first call compiles its kernels, and later runs reuse them.

Attributes
----------
INVALID : int
    The label, -2, of an invalid row under `on_invalid="keep"`. Noise is -1.

Examples
--------
>>> from cardume import local
>>> X = [[0.0], [1.0], [2.0], [float("nan")], [8.0], [9.0]]
>>> local.kmeans(X, k=2, on_invalid="keep").labels.tolist()
[0, 0, 0, -2, 1, 1]
>>> local.INVALID
-2
"""

from cardume.data.array_blocks import INVALID
from cardume.local.bisection import BisectingResult, bisecting
from cardume.local.density import DBSCANResult, dbscan, suggest_eps
from cardume.local.graphs import NeighborsResult, SpectralResult, graph, spectral
from cardume.local.hierarchies import HierarchyResult, hierarchical
from cardume.local.k_means import KMeansResult, kmeans
from cardume.local.medoids import KMedoidsResult, kmedoids
from cardume.local.mixtures import MixtureResult, mixture
from cardume.local.models import Model, load
from cardume.local.networks import CommunitiesResult, communities, components
from cardume.local.nodes import GraphResult
from cardume.local.results import DriftResult
from cardume.local.scores import evaluate
from cardume.local.trees import HDBSCANResult, MSTResult, hdbscan, mst

__all__ = [
    "INVALID",
    "BisectingResult",
    "CommunitiesResult",
    "DBSCANResult",
    "DriftResult",
    "GraphResult",
    "HDBSCANResult",
    "HierarchyResult",
    "KMeansResult",
    "KMedoidsResult",
    "MSTResult",
    "MixtureResult",
    "Model",
    "NeighborsResult",
    "SpectralResult",
    "bisecting",
    "communities",
    "components",
    "dbscan",
    "evaluate",
    "graph",
    "hdbscan",
    "hierarchical",
    "kmeans",
    "kmedoids",
    "load",
    "mixture",
    "mst",
    "spectral",
    "suggest_eps",
]
