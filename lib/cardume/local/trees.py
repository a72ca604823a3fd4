"""The methods that cut a spanning tree, on arrays: `mst` and HDBSCAN."""

from dataclasses import dataclass
from typing import Any, overload

from cardume.local.fitted import Earlier, ModelResult, read_previous
from cardume.local.nodes import GraphResult, graph_result
from cardume.local.results import RunResult
from cardume.local.running import run
from cardume.local.sources import Names, points, points_or_edges
from cardume.methods.hdbscan.settings import HDBSCANSettings
from cardume.methods.hdbscan.spec import HDBSCANMethod
from cardume.methods.mst.settings import MSTSettings
from cardume.methods.mst.spec import MSTMethod
from cardume.numeric.arrays import Floats
from cardume.options.edges import EdgeSettings
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class MSTResult(RunResult):
    """The clusters that `mst` found among points.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size.
    length : float
        The length of the whole tree, before the cut.

    See Also
    --------
    mst : Returns this, and has an example.
    """

    length: float


@dataclass(frozen=True, kw_only=True)
class HDBSCANResult(ModelResult):
    """The clusters that `hdbscan` found. `predict` labels new rows.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size, or -1 for noise.
    probability : ndarray of shape (n,)
        How firmly each row is in its cluster, from 0 to 1. It is 0 for noise.

    See Also
    --------
    hdbscan : Returns this, and has an example.
    """

    probability: Floats


@overload
def mst(
    X: Any,
    k: int | None = None,
    *,
    features: Names | None = None,
    cut_outliers: float | None = None,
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
) -> MSTResult: ...


@overload
def mst(
    *,
    edges: Any,
    k: int | None = None,
    cut_outliers: float | None = None,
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
def mst(
    X: Any = None,
    k: int | None = None,
    *,
    features: Names | None = None,
    edges: Any = None,
    cut_outliers: float | None = None,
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
) -> MSTResult | GraphResult:
    """Cluster points or a graph by removing the longest edges of the exact minimum spanning tree.

    Identical rows are never parted, and the order of the rows does not matter. The tree takes about
    120 bytes for each distinct row. In a graph, `k` must be at least the
    number of components.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table. Give this or `edges`.
    k : int, optional
        The number of clusters: the k - 1 longest edges are removed. Give this or `cut_outliers`.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    edges : table, array or list of tuples, optional
        A graph to cluster in place of `X`: a source, a target and perhaps a weight for each edge.
        Columns named `source` and `target` may stand anywhere. A null target adds a node with no
        edge. The options for points, such as `metric` and `scale`, are then refused.
    cut_outliers : float, optional
        Remove the edges that are more than this many standard deviations longer than the mean.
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
    MSTResult
        The `labels`, and the tree's `length`.
    GraphResult
        With `edges` instead: the `nodes`, their `labels`, and the `length` in `figures`.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> found = local.mst(X, k=2)
    >>> found.labels.tolist(), found.length
    ([0, 0, 0, 1, 1], 12.0)
    """
    settings = MSTSettings(
        k=k,
        cut_outliers=cut_outliers,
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
    request = FitRequest(MSTMethod(), settings, source, on_invalid, min_rows, edge_settings)
    done = run(request, threads, aggregate, outlines, representatives)
    if edges is not None:
        return graph_result(done)
    length = done.result.clustering.statistics["length"]
    return MSTResult(labels=done.columns["cluster"], length=length, _run=done)


@suggests_keywords(as_keyword)
def hdbscan(
    X: Any,
    min_cluster_size: int = 5,
    min_points: int | None = None,
    *,
    features: Names | None = None,
    selection: str = "eom",
    selection_eps: float | str | None = None,
    allow_single_cluster: bool = False,
    group_by: Any = None,
    recall: float | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    previous: Earlier | None = None,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> HDBSCANResult:
    """Cluster the rows of `X` by exact HDBSCAN, which finds clusters of differing densities.

    Edges of equal length leave the tree together, so the labels do not depend on the order of the
    rows, as scikit-learn's do. The tree takes about 120 bytes for each distinct row.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    min_cluster_size : int, default=5
        The fewest rows in a cluster; at least 2.
    min_points : int, optional
        A row's core distance is the radius that holds this many rows, itself included. Larger
        values leave more noise. The default is `min_cluster_size`.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    selection : {"eom", "leaf"}, default="eom"
        Choose the most stable clusters, by excess of mass, or the smallest, which are the tree's leaves.
    selection_eps : float or str, optional
        Never part two clusters that are closer than this. Under haversine it has a unit, as in "250m".
    allow_single_cluster : bool, default=False
        Let the root of the tree be the only cluster.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. The rows of each key are clustered as if they were alone, and
        a key with fewer than `min_points` rows is noise.
    recall : float, optional
        Search faster among many features, and find at least this share of the true neighbours, such as
        0.95. The summary has the `recall` that was measured. By default the search is exact.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    previous : result, Model or path, optional
        An earlier run, whose clusters keep their numbers. `changes` then says what became of each.
    aggregate : str or list of str, optional
        Figures of a table's other columns for `clusters`, such as "mean(speed),count_distinct(ship)".
    outlines : bool, default=False
        Add a polygon around each cluster to `clusters`, as WKB. It needs two features, and Shapely.
    representatives : int, optional
        Rank so many of each cluster's most central rows. The result then has each row's `rank`, and
        its `distance` to the first of its cluster.
    on_invalid : {"error", "keep"}, default="error"
        Raise at a row with a missing or infinite value, or give it the label `INVALID`.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number. It never changes the
        labels.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    HDBSCANResult
        The `labels` (-1 for noise), each row's `probability`, and `predict` for new rows.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [90]]
    >>> local.hdbscan(X, min_cluster_size=3).labels.tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    """
    settings = HDBSCANSettings(
        min_cluster_size=min_cluster_size,
        min_points=min_points,
        selection=selection,
        selection_eps=selection_eps,
        allow_single_cluster=allow_single_cluster,
        recall=recall,
        metric=metric,
        axis_order=axis_order,
        scale=scale,
        partitions=partitions,
    )
    source = points(X, settings, features, group_by=group_by)
    request = FitRequest(
        HDBSCANMethod(),
        settings,
        source,
        on_invalid,
        min_rows,
        previous=read_previous(previous),
        keep_model=group_by is not None,
    )
    done = run(request, threads, aggregate, outlines, representatives)
    return HDBSCANResult(
        labels=done.columns["cluster"], probability=done.columns["probability"], _run=done
    )
