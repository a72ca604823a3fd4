"""Neighbour graphs and spectral clustering on arrays."""

from dataclasses import dataclass
from typing import Any, cast, overload

import numpy as np

from cardume.local.nodes import GraphResult, graph_result
from cardume.local.results import RunResult
from cardume.local.running import run
from cardume.local.sources import Names, points, points_or_edges
from cardume.methods.neighbor_graph.fit import EdgeRows
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.methods.neighbor_graph.spec import NeighborGraphMethod
from cardume.methods.spectral.settings import SpectralSettings
from cardume.methods.spectral.spec import SpectralMethod
from cardume.numeric.arrays import Floats, Ints
from cardume.options.edges import EdgeSettings
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class SpectralResult(RunResult):
    """The clusters that `spectral` found among points.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size.
    eigenvalues : ndarray
        The smallest eigenvalues of the Laplacian, rising. A wide gap after the k-th suggests k
        clusters.
    cut : float
        The total similarity of the edges between clusters.
    normalized_cut : float
        The sum, over the clusters, of the outgoing similarity divided by the sum of the degrees.

    See Also
    --------
    spectral : Returns this, and has an example.
    """

    eigenvalues: Floats
    cut: float
    normalized_cut: float


@dataclass(frozen=True)
class NeighborsResult:
    """The edges that `graph` found, in the order of their sources.

    The edges of a "knn" graph are directed, and each row's nearest comes first. The other kinds
    list each pair once. A row that has no edge is listed once, with the target -1.

    Attributes
    ----------
    source : ndarray of shape (m,)
        The index in `X` of each edge's first row.
    target : ndarray of shape (m,)
        The index of its second row, or -1.
    distance : ndarray of shape (m,)
        The distance between the two, or NaN where the target is -1.
    similarity : ndarray of shape (m,)
        Their similarity, from 1e-30 to 1, or NaN where the target is -1.
    recall : float
        The share of the true edges that a sample shows to be among these; 1 after an exact search.

    See Also
    --------
    graph : Returns this, and has an example.
    """

    source: Ints
    target: Ints
    distance: Floats
    similarity: Floats
    recall: float = 1.0

    def edges(self, weight: str = "similarity") -> Any:
        """Return the graph as a table that other functions take as `edges=`.

        Parameters
        ----------
        weight : {"similarity", "distance"}, default="similarity"
            Which weight to include. Pass the same word on as `weights_are`.

        Returns
        -------
        pandas.DataFrame
            The columns `source`, `target` (null for a row with no edge), and the weight.
        """
        import pandas as pd  # slow to load

        target = pd.arrays.IntegerArray(self.target, self.target < 0)
        return pd.DataFrame(
            {"source": self.source, "target": target, weight: getattr(self, weight)}
        )


@overload
def spectral(
    X: Any,
    k: int | str,
    *,
    features: Names | None = None,
    laplacian: str = "symmetric",
    regularization: float | None = None,
    seed: int = 0,
    neighbors: int = 10,
    unweighted: bool = False,
    recall: float | None = None,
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
) -> SpectralResult: ...


@overload
def spectral(
    *,
    edges: Any,
    k: int | str,
    laplacian: str = "symmetric",
    regularization: float | None = None,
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
def spectral(
    X: Any = None,
    k: int | str | None = None,
    *,
    features: Names | None = None,
    edges: Any = None,
    laplacian: str = "symmetric",
    regularization: float | None = None,
    seed: int = 0,
    neighbors: int = 10,
    unweighted: bool = False,
    recall: float | None = None,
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
) -> SpectralResult | GraphResult:
    """Cluster points or a graph by k-means on the smallest eigenvectors of a Laplacian.

    Points first become their nearest-neighbour graph, and every point gets a cluster. In an edge
    list, a tiny component is set aside with the label -1. If there are k or more other components,
    none is cut. Memory is 16 to 32 bytes for each of nodes × 1.2 k values, besides the edges. For
    millions of points in few dimensions, `hdbscan` is far faster.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table. Give this or `edges`.
    k : int or "auto"
        The number of clusters, up to 2,000. "auto" chooses it from the components, the eigenvalues
        and the eigenvectors.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    edges : table, array or list of tuples, optional
        A graph to cluster in place of `X`: a source, a target and perhaps a weight for each edge.
        Columns named `source` and `target` may stand anywhere. A null target adds a node with no
        edge. The options for points, such as `metric` and `scale`, are then refused.
    laplacian : {"symmetric", "random-walk", "unnormalized"}, default="symmetric"
        The matrix whose eigenvectors are grouped: I - D^-½ A D^-½, I - D^-1 A, or D - A.
    regularization : float, optional
        Add this multiple of the mean degree to every degree, so that dangling chains do not use up
        the clusters. The default is 0.25 for `edges`, and 0 for points or "unnormalized".
    seed : int, default=0
        The seed for sampling and initialisation. The same seed gives the same result.
    neighbors : int, default=10
        Join each point to this many of its nearest neighbours, up to 1,000.
    unweighted : bool, default=False
        Give every edge between points the similarity 1.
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
    weights_are : {"similarity", "distance"}, optional
        What the weights of `edges` are; required if there are any. Without weights, each edge is a
        similarity of 1.
    convert : {"inverse", "max-minus", "exp"}, default="inverse"
        How a distance w becomes the similarity that this method needs: 1/w, max - w, or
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
    SpectralResult
        The `labels`, `eigenvalues`, `cut` and `normalized_cut`.
    GraphResult
        With `edges` instead: the `nodes`, their `labels`, and those statistics in `figures`.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[x, 0] for x in range(12)] + [[x, 5] for x in range(8)]
    >>> local.spectral(X, k=2, neighbors=3).labels.tolist()
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]
    >>> found = local.spectral(edges=[("ann", "bo"), ("bo", "cy"), ("di", "ed")], k=2)
    >>> found.nodes.tolist(), found.labels.tolist()
    (['ann', 'bo', 'cy', 'di', 'ed'], [0, 0, 0, 1, 1])
    """
    settings = SpectralSettings(
        k=k,
        laplacian=laplacian,
        regularization=regularization,
        seed=seed,
        neighbors=neighbors,
        unweighted=unweighted,
        recall=recall,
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
    request = FitRequest(SpectralMethod(), settings, source, on_invalid, min_rows, edge_settings)
    done = run(request, threads, aggregate, outlines, representatives)
    if edges is not None:
        return graph_result(done)
    statistics = done.result.clustering.statistics
    return SpectralResult(
        labels=done.columns["cluster"],
        eigenvalues=np.array(statistics["eigenvalues"]),
        cut=statistics["cut"],
        normalized_cut=statistics["normalized_cut"],
        _run=done,
    )


@suggests_keywords(as_keyword)
def graph(
    X: Any,
    kind: str = "knn",
    *,
    features: Names | None = None,
    neighbors: int = 10,
    eps: float | str | None = None,
    unweighted: bool = False,
    recall: float | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> NeighborsResult:
    """Return the neighbour graph of the rows of `X`, which is exact unless a `recall` is given.

    Of equally near rows, the one with the smaller coordinates is taken, and then the earlier one.
    The similarity of rows i and j at distance d is exp(-d² / (s_i s_j)), where s is a row's
    distance to one of its nearest distinct points. Rows × neighbours may be at most 400 million.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    kind : {"knn", "mutual-knn", "epsilon", "complete"}, default="knn"
        Join each row to its nearest; join the pairs that are among each other's nearest; the pairs
        within `eps`; or all pairs, for at most 10,000 rows.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    neighbors : int, default=10
        How many nearest rows "knn" and "mutual-knn" take, up to 1,000.
    eps : float or str, optional
        The longest edge of an "epsilon" graph, which requires it. Under haversine it has a unit, as
        in "250m".
    unweighted : bool, default=False
        Give every edge between points the similarity 1.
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
    on_invalid : {"error", "keep"}, default="error"
        Raise at a row with a missing or infinite value, or list it with no edge.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number. It never changes the
        edges.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    NeighborsResult
        Each edge's `source`, `target`, `distance` and `similarity`, and `edges()` for a table.

    Examples
    --------
    >>> from cardume import local
    >>> found = local.graph([[0], [1], [3], [7]], neighbors=1)
    >>> found.source.tolist(), found.target.tolist(), found.distance.tolist()
    ([0, 1, 2, 3], [1, 0, 1, 2], [1.0, 1.0, 2.0, 4.0])
    >>> list(found.edges("distance").columns)
    ['source', 'target', 'distance']
    """
    settings = NeighborGraphSettings(
        kind=kind,
        neighbors=neighbors,
        eps=eps,
        unweighted=unweighted,
        recall=recall,
        metric=metric,
        axis_order=axis_order,
        scale=scale,
        partitions=partitions,
    )
    request = FitRequest(
        NeighborGraphMethod(), settings, points(X, settings, features), on_invalid, min_rows
    )
    found = cast(EdgeRows, run(request, threads).result.clustering)
    blocks, measured = found.links.collect(), found.statistics.get("recall", 1.0)
    if len(blocks) == 1 and not found.statistics["isolated"]:
        return NeighborsResult(*blocks[0], recall=measured)
    source, target, distance, similarity = map(np.concatenate, zip(*blocks, strict=True))
    distance[target < 0] = similarity[target < 0] = np.nan
    order = np.argsort(source, kind="stable")
    return NeighborsResult(
        source[order], target[order], distance[order], similarity[order], measured
    )
