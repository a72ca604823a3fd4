"""Hierarchical clustering on arrays and edge lists."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast, overload

import numpy as np

from cardume.data.array_blocks import INVALID
from cardume.local.nodes import GraphResult, graph_result
from cardume.local.results import RunResult
from cardume.local.running import run
from cardume.local.sources import Names, points_or_edges
from cardume.methods.hierarchical.settings import CutSettings, HierarchicalSettings
from cardume.methods.hierarchical.spec import HierarchicalMethod
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.methods.trees.leaves import cut_stored_tree
from cardume.numeric.arrays import Floats, Ints
from cardume.options.edges import EdgeSettings
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class HierarchyResult(RunResult):
    """The tree that `hierarchical` built over points, and its cut. `cut` cuts it again.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size.
    leaves : ndarray of shape (n,)
        Each row's leaf of `linkage`. Identical rows share a leaf, as do those of a micro-cluster.
    linkage : ndarray of shape (leaves - 1, 4)
        The tree in SciPy's format.
    micro_clusters : int or None
        The number of micro-clusters, if the tree was built over those.

    See Also
    --------
    hierarchical : Returns this, and has an example.
    """

    leaves: Ints
    micro_clusters: int | None
    _tree: Dendrogram = field(repr=False)

    @cached_property
    def linkage(self) -> Floats:
        """The tree in SciPy's format: each merge's two children, height and number of leaves.

        Its leaves are not the rows of `X`. Index a result for each leaf with `leaves` to get one
        for each row.
        """
        return self._tree.to_linkage()

    def cut(self, k: int | None = None, height: float | None = None) -> Ints:
        """Return the rows' labels under another cut of the same tree.

        A divisive tree ends at its first cut, so it can only be cut into fewer clusters.

        Parameters
        ----------
        k : int, optional
            The number of clusters. Give this or `height`.
        height : float, optional
            Make every merge up to this height.

        Returns
        -------
        ndarray of shape (n,)
            Each row's cluster, numbered from 0 by falling size. An invalid row stays `INVALID`.
        """
        settings = CutSettings(k=k, height=height)
        valid = self.leaves != INVALID
        labels, _ = cut_stored_tree(
            self._tree, np.bincount(self.leaves[valid]), settings.k, settings.height
        )
        leaves = np.where(valid, self.leaves, 0)  # INVALID is no index
        return np.where(valid, labels[leaves], INVALID)


@overload
def hierarchical(
    X: Any,
    k: int | None = None,
    *,
    features: Names | None = None,
    height: float | None = None,
    linkage: str | None = None,
    seed: int = 0,
    micro_clusters: int | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> HierarchyResult: ...


@overload
def hierarchical(
    *,
    edges: Any,
    k: int | None = None,
    height: float | None = None,
    linkage: str | None = None,
    seed: int = 0,
    weights_are: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> GraphResult: ...


@suggests_keywords(as_keyword)
def hierarchical(
    X: Any = None,
    k: int | None = None,
    *,
    features: Names | None = None,
    edges: Any = None,
    height: float | None = None,
    linkage: str | None = None,
    seed: int = 0,
    micro_clusters: int | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    weights_are: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> HierarchyResult | GraphResult:
    """Build a tree of merges over points or a graph, and cut it into clusters.

    Identical rows are never parted, and the order of the rows does not matter. Single linkage needs
    120 bytes a row. Ward takes 200,000 distinct rows, in quadratic time. Complete and average
    take 25,000, in quadratic time and up to 8·n² bytes. For more rows, set `micro_clusters`. In a
    graph, missing distances are shortest paths, and `k` must be at least the number of components.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table. Give this or `edges`.
    k : int, optional
        The number of clusters. Give this or `height`.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    edges : table, array or list of tuples, optional
        A graph to cluster in place of `X`: a source, a target and perhaps a weight for each edge.
        Columns named `source` and `target` may stand anywhere. A null target adds a node with no
        edge. The options for points, such as `metric` and `scale`, are then refused.
    height : float, optional
        Make every merge up to this height. Under haversine it is in metres.
    linkage : {"ward", "single", "complete", "average", "divisive"}, optional
        How far apart two clusters are, as in SciPy; "divisive" is bisecting k-means instead. Ward
        and divisive need points, and the Euclidean or cosine metric. The default is "ward", or with
        `edges`, "average".
    seed : int, default=0
        The seed for sampling and initialisation. The same seed gives the same result.
    micro_clusters : int, optional
        If there are more distinct rows than this, build the tree over this many weighted k-means
        centres. Single and divisive linkage refuse it.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    weights_are : {"similarity", "distance"}, optional
        What the weights of `edges` are; required if there are any. Without weights, each edge is a
        similarity of 1.
    convert : {"inverse", "max-minus", "exp"}, default="inverse"
        How a similarity w becomes the distance that this method needs: 1/w, max - w, or
        exp(-w/sigma).
    sigma : float, optional
        The scale of `convert="exp"`. The default is the mean weight.
    symmetrize : {"mean", "geometric", "max"}, optional
        Take `edges` as directed, and join the weights of the two directions in this way. Without
        it, two different weights for one pair are an error.
    bipartite : bool, default=False
        Take sources and targets as different nodes, even where their ids are equal.
    aggregate : str or list of str, optional
        Figures of a table's other columns for `clusters`, such as "mean(speed),count_distinct(ship)".
    outlines : bool, default=False
        Add a polygon around each cluster to `clusters`, as WKB. It needs two features, and Shapely.
    representatives : int, optional
        Rank so many of each cluster's most central rows. The result then has each row's `rank`, and
        its `distance` to the first of its cluster.
    on_invalid : {"error", "keep"}, default="error"
        Raise at a row with a missing or infinite value, or give it the label `INVALID`. An invalid
        edge that is kept adds only its nodes.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number. It never changes the
        labels.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    HierarchyResult
        The `labels`, the tree as `linkage`, each row's leaf in `leaves`, and `cut`.
    GraphResult
        With `edges` instead: the `nodes`, their `labels`, and the tree as `linkage`.

    Examples
    --------
    >>> from cardume import local
    >>> found = local.hierarchical([[0], [1], [3], [10], [14]], k=2, linkage="average")
    >>> found.labels.tolist()
    [0, 0, 0, 1, 1]
    >>> found.linkage[:, 2].round(2).tolist()
    [1.0, 2.5, 4.0, 10.67]
    >>> found.cut(height=20).tolist()
    [0, 0, 0, 0, 0]
    """
    settings = HierarchicalSettings(
        k=k,
        height=height,
        linkage=linkage,
        seed=seed,
        micro_clusters=micro_clusters,
        metric=metric,
        axis_order=axis_order,
        scale=scale,
        partitions=partitions,
    )
    edge_settings = EdgeSettings(
        weights_are=weights_are,
        convert=convert,
        sigma=sigma,
        symmetrize=symmetrize,
        bipartite=bipartite,
    )
    source = points_or_edges(X, edges, settings, features)
    request = FitRequest(
        HierarchicalMethod(), settings, source, on_invalid, min_rows, edge_settings
    )
    done = run(request, threads, aggregate, outlines, representatives)
    if edges is not None:
        return graph_result(done)
    found = cast(LeafClustering, done.result.clustering)
    assert found.tree is not None
    return HierarchyResult(
        labels=done.columns["cluster"],
        leaves=done.columns["leaf"],
        micro_clusters=found.statistics.get("micro_clusters"),
        _tree=found.tree,
        _run=done,
    )
