"""The methods that label only the rows or nodes that they are given, as transformers."""

from typing import Any, cast

from pyspark.ml import Transformer
from pyspark.ml.param import Param
from pyspark.sql import DataFrame

from cardume.methods.clustering import Clustering
from cardume.methods.hierarchical.settings import default_linkage
from cardume.methods.spectral.settings import default_regularization
from cardume.ml.generated.stages import (
    AgglomerativeInit,
    CommunitiesInit,
    ConnectedComponentsInit,
    MSTClusteringInit,
    SpectralClusteringInit,
)
from cardume.ml.stage import Stage
from cardume.ml.summary import RunSummary
from cardume.numeric.arrays import Floats


class Labelling(Stage):
    """A stage that labels the rows that it is given, and keeps the statistics of its last run."""

    _found: Clustering | None = None
    _summary: RunSummary | None = None

    def fitTransform(self, dataset: DataFrame) -> DataFrame:
        """Return every row of `dataset` once with its cluster, or with `edgeCols`, every node.

        The result may read Spark's cache, which `unpersist` frees.

        Parameters
        ----------
        dataset : DataFrame
            The rows to cluster, or with `edgeCols`, the edges.

        Returns
        -------
        DataFrame
            The rows in their order, with `predictionCol` and the stage's other added columns. With
            `edgeCols`, the columns are `node`, `side` if the graph is bipartite, and the added
            ones.
        """
        labelled, self._found, self._summary = self._cluster(dataset)
        return labelled

    @property
    def summary(self) -> RunSummary:
        """The summary of the last `fitTransform`, with its `clusters` and its `report`.

        Before the first, it raises `RuntimeError`.
        """
        if self._summary is None:
            raise RuntimeError("there is no result before fitTransform")
        return self._summary


class _WithoutModel(Labelling, Transformer):
    """A stage without a model. Every `transform` clusters its input anew."""

    def transform(
        self, dataset: DataFrame, params: dict[Param[Any], Any] | None = None
    ) -> DataFrame:
        """Cluster `dataset` anew, as `fitTransform` does.

        Parameters
        ----------
        dataset : DataFrame
            The rows to cluster, or with `edgeCols`, the edges.
        params : dict, optional
            Values, by `Param`, that override the stage's own for this call. The call then runs on a
            copy of the stage, so this one's `summary` does not change.

        Returns
        -------
        DataFrame
            The labelled rows or nodes, as from `fitTransform`.
        """
        return super().transform(dataset, params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.fitTransform(dataset)


class Agglomerative(AgglomerativeInit, _WithoutModel):
    """Hierarchical clustering: a tree of merges, and a cut of it.

    There is no model: `fitTransform`, or `transform`, labels the rows that it is given, or with
    `edgeCols` the nodes of that edge list. Clusters are numbered from 0 by falling size. Identical
    rows are never parted.

    Single linkage needs 120 bytes a row at the driver. Ward takes 200,000 distinct rows, in quadratic
    time. Complete and average take 25,000, and up to 5 GB at the driver. For more rows, set
    `microClusters`.

    The params are keywords, and `__init__` describes them all. Set either `k` or `height`.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last run, such as the number of `leaves`.

    Examples
    --------
    >>> from cardume import Agglomerative
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 3, 10, 14]], ["x"])
    >>> stage = Agglomerative(k=2, linkage="average", featuresCol="x")
    >>> [row.prediction for row in stage.fitTransform(df).sort("x").collect()]
    [0, 0, 0, 1, 1]
    >>> stage.linkageMatrix()[:, 2].round(2).tolist()
    [1.0, 2.5, 4.0, 10.67]
    >>> stage.unpersist()
    """

    def linkageMatrix(self) -> Floats:
        """Return the tree of the last `fitTransform`, in SciPy's format.

        Returns
        -------
        ndarray of shape (leaves - 1, 4)
            Each merge's two children, height and number of leaves. The leaves are the distinct
            points, the micro-clusters or the nodes, and `leafCol` has each row's.
        """
        if self._found is None:
            raise RuntimeError("there is no result before fitTransform")
        return cast(Floats, self._found.linkage())

    def _in_effect(self, name: str) -> Any:
        if name == "linkage" and not self.isSet(name):
            return default_linkage(has_edges=self.isSet("edgeCols"))
        return super()._in_effect(name)


class MSTClustering(MSTClusteringInit, _WithoutModel):
    """Clusters from the exact minimum spanning tree, without its longest edges.

    There is no model: `fitTransform`, or `transform`, labels the rows that it is given, or with
    `edgeCols` the nodes of that edge list. Clusters are numbered from 0 by falling size. Identical
    rows are never parted. The driver holds about 120 bytes for each distinct row.

    The params are keywords, and `__init__` describes them all. Set either `k` or `cutOutliers`.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last run, such as the tree's `length`.

    Examples
    --------
    >>> from cardume import MSTClustering
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9]], ["x"])
    >>> stage = MSTClustering(k=2, featuresCol="x")
    >>> [row.prediction for row in stage.fitTransform(df).sort("x").collect()]
    [0, 0, 0, 1, 1]
    >>> stage.summary["length"]
    9.0
    >>> stage.unpersist()
    """


class SpectralClustering(SpectralClusteringInit, _WithoutModel):
    """Spectral clustering: k-means on the smallest eigenvectors of a graph's Laplacian.

    There is no model: `fitTransform`, or `transform`, labels the rows that it is given, or with
    `edgeCols` the nodes of that edge list. Clusters are numbered from 0 by falling size.

    Points first become their nearest-neighbour graph, and every point gets a cluster. In an edge
    list, a tiny component is set aside with the label -1. If there are k or more other components,
    none is cut. The driver holds 16 to 32 bytes for each of nodes × 1.2 k values. For millions of
    points in few dimensions, `HDBSCAN` is far faster.

    The params are keywords, and `__init__` describes them all. `k` is required.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last run, such as `eigenvalues`, `cut`, `normalized_cut` and
        `components`.

    Examples
    --------
    >>> from cardume import SpectralClustering
    >>> edges = spark.createDataFrame([("ann", "bo"), ("bo", "cy"), ("di", "ed")], ["a", "b"])
    >>> stage = SpectralClustering(k=2, edgeCols=["a", "b"])
    >>> sorted((row.node, row.prediction) for row in stage.fitTransform(edges).collect())
    [('ann', 0), ('bo', 0), ('cy', 0), ('di', 1), ('ed', 1)]
    >>> stage.unpersist()
    """

    def _in_effect(self, name: str) -> Any:
        if name == "regularization" and not self.isSet(name):
            return default_regularization(self.getLaplacian(), has_edges=self.isSet("edgeCols"))
        return super()._in_effect(name)


class Communities(CommunitiesInit, _WithoutModel):
    """Communities by the Leiden algorithm, which maximises modularity and needs no k.

    There is no model: `fitTransform`, or `transform`, labels the rows that it is given, by their
    nearest-neighbour graph, or with `edgeCols` the nodes of that edge list. Communities are numbered
    from 0 by falling size, and each is connected.

    The params are keywords, and `__init__` describes them all. `resolution` matters most.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last run, such as the `modularity`.

    Examples
    --------
    >>> from cardume import Communities
    >>> pairs = [(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)]
    >>> stage = Communities(edgeCols=["a", "b"])
    >>> nodes = stage.fitTransform(spark.createDataFrame(pairs, ["a", "b"]))
    >>> [row.prediction for row in nodes.sort("node").collect()]
    [0, 0, 0, 1, 1, 1]
    >>> round(stage.summary["modularity"], 3)
    0.357
    >>> stage.unpersist()
    """


class ConnectedComponents(ConnectedComponentsInit, _WithoutModel):
    """The exact connected components of an edge list, such as matched pairs of records.

    `fitTransform`, or `transform`, returns a row for each node. Components are numbered from 0 by
    falling size, and then by their least ids. The driver holds neither the nodes nor their ids.

    The params are keywords, and `__init__` describes them all. `edgeCols` is required.

    Attributes
    ----------
    summary : RunSummary
        The statistics of the last run, such as the size of the `largest` component.

    Examples
    --------
    >>> from cardume import ConnectedComponents
    >>> pairs = spark.createDataFrame([("a", "b", 0.95), ("b", "c", 0.4)], ["left", "right", "score"])
    >>> stage = ConnectedComponents(edgeCols=pairs.columns, weightsAre="similarity", threshold=0.9)
    >>> sorted((row.node, row.prediction) for row in stage.fitTransform(pairs).collect())
    [('a', 0), ('b', 0), ('c', 1)]
    >>> stage.unpersist()
    """
