"""Communities and connected components on arrays and edge lists."""

from dataclasses import dataclass
from typing import Any, overload

from cardume.data.array_source import array_edges
from cardume.local.nodes import GraphResult, graph_result
from cardume.local.results import RunResult
from cardume.local.running import run
from cardume.local.sources import Names, points_or_edges
from cardume.methods.communities.settings import CommunitiesSettings
from cardume.methods.communities.spec import CommunitiesMethod
from cardume.methods.components.settings import ComponentsSettings
from cardume.methods.components.spec import ComponentsMethod
from cardume.options.edges import EdgeSettings
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class CommunitiesResult(RunResult):
    """The communities that `communities` found among points.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's community, numbered from 0 by falling size.
    modularity : float
        That of the communities in the neighbour graph, at the given resolution.

    See Also
    --------
    communities : Returns this, and has an example.
    """

    modularity: float


@overload
def communities(
    X: Any,
    *,
    features: Names | None = None,
    resolution: float = 1.0,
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
) -> CommunitiesResult: ...


@overload
def communities(
    *,
    edges: Any,
    resolution: float = 1.0,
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
def communities(
    X: Any = None,
    *,
    features: Names | None = None,
    edges: Any = None,
    resolution: float = 1.0,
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
) -> CommunitiesResult | GraphResult:
    """Find the communities of a graph, or of the neighbour graph of points, by the Leiden algorithm.

    It maximises modularity, and so needs no k. Every community is connected, and a node with no edge is
    one by itself. With `metric="cosine"`, it finds the topics among text embeddings.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table. Give this or `edges`.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    edges : table, array or list of tuples, optional
        A graph to cluster in place of `X`: a source, a target and perhaps a weight for each edge.
        Columns named `source` and `target` may stand anywhere. A null target adds a node with no
        edge. The options for points, such as `metric` and `scale`, are then refused.
    resolution : float, default=1
        The γ of modularity. A higher one gives more and smaller communities.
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
    CommunitiesResult
        The `labels` and the `modularity`.
    GraphResult
        With `edges` instead: the `nodes`, their `labels`, and the `modularity`.

    Examples
    --------
    >>> from cardume import local
    >>> found = local.communities(edges=[(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)])
    >>> found.labels.tolist(), round(found.modularity, 3)
    ([0, 0, 0, 1, 1, 1], 0.357)
    """
    settings = CommunitiesSettings(
        resolution=resolution,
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
    request = FitRequest(CommunitiesMethod(), settings, source, on_invalid, min_rows, edge_settings)
    done = run(request, threads, aggregate, outlines, representatives)
    if edges is not None:
        return graph_result(done)
    modularity = done.result.clustering.statistics["modularity"]
    return CommunitiesResult(labels=done.columns["cluster"], modularity=modularity, _run=done)


@suggests_keywords(as_keyword)
def components(
    edges: Any,
    *,
    threshold: float | None = None,
    weights_are: str | None = None,
    bipartite: bool = False,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> GraphResult:
    """Find the exact connected components of an edge list, such as matched pairs of records.

    Parameters
    ----------
    edges : table, array or list of tuples
        A source, a target and perhaps a weight for each line. Columns named `source` and `target`
        may stand anywhere. A null target adds a node with no edge.
    threshold : float, optional
        A line counts only if its similarity is at least this, or its distance at most this. The nodes
        of the other lines still get a component.
    weights_are : {"similarity", "distance"}, optional
        What the weights are; required with `threshold`. They may be negative.
    bipartite : bool, default=False
        Take sources and targets as different nodes, even where their ids are equal.
    on_invalid : {"error", "keep"}, default="error"
        Raise at a line with no source or no valid weight, or keep only its nodes.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number. It never changes the
        labels.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    GraphResult
        The `nodes` and their `labels`. Of equally large components, that with the least id is first.

    Examples
    --------
    >>> from cardume import local
    >>> pairs = [("a", "b", 0.95), ("c", "b", 0.99), ("c", "d", 0.4)]
    >>> found = local.components(edges=pairs, threshold=0.9, weights_are="similarity")
    >>> found.nodes.tolist(), found.labels.tolist()
    (['a', 'b', 'c', 'd'], [0, 0, 0, 1])
    """
    request = FitRequest(
        ComponentsMethod(),
        ComponentsSettings(threshold=threshold, partitions=partitions),
        array_edges(edges),
        on_invalid,
        min_rows,
        EdgeSettings(weights_are=weights_are, bipartite=bipartite),
    )
    return graph_result(run(request, threads))
