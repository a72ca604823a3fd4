"""k-medoids on arrays and edge lists."""

from dataclasses import dataclass, field
from typing import Any, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from cardume.data.array_blocks import to_columns
from cardume.local.centres import CentreResult, shared_fields
from cardume.local.fitted import Earlier, read_previous
from cardume.local.nodes import GraphResult, graph_result
from cardume.local.running import Run, run
from cardume.local.sources import Names, points_or_edges
from cardume.methods.kmedoids.settings import KMedoidsSettings
from cardume.methods.kmedoids.spec import KMedoidsMethod
from cardume.numeric.arrays import Floats, Ints
from cardume.options.edges import EdgeSettings
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class KMedoidsResult(CentreResult):
    """The clusters that `kmedoids` found among points. `predict` labels new rows.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size.
    centers : ndarray of shape (k, d)
        The medoids' features, in the input's units and order of columns.
    medoids : ndarray of shape (k,)
        The index in `X` of each medoid. Of identical rows, it is the first that has weight.
    distances : ndarray of shape (n,)
        Each row's distance to its medoid, under the metric.
    loss : float
        The weighted sum of those distances.
    losses : list of float
        The loss at each step of the search.
    sampled : bool
        Whether the search for swaps saw only samples of the rows.
    sweep : list of dict
        The scores of each k, if `k` was a range. Otherwise it is empty.
    choice : str or None
        Why this k was picked from the range.

    See Also
    --------
    kmedoids : Returns this, and has an example.
    """

    distances: Floats
    medoids: Ints
    loss: float
    losses: list[float] = field(default_factory=list)
    sampled: bool


@overload
def kmedoids(
    X: Any,
    k: int | str | range,
    *,
    features: Names | None = None,
    seed: int = 0,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    weight: ArrayLike | str | None = None,
    group_by: Any = None,
    previous: Earlier | None = None,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> KMedoidsResult: ...


@overload
def kmedoids(
    *,
    edges: Any,
    k: int | str | range,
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
def kmedoids(
    X: Any = None,
    k: int | str | range | None = None,
    *,
    features: Names | None = None,
    edges: Any = None,
    seed: int = 0,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    weight: ArrayLike | str | None = None,
    group_by: Any = None,
    weights_are: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    previous: Earlier | None = None,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> KMedoidsResult | GraphResult:
    """Cluster around the k rows, or nodes, to which the others are nearest in total.

    Distances are not squared, so outliers pull less than in k-means. The result does not depend on
    the order of the rows. Up to 20,000 distinct rows, FasterPAM searches all of them, and holds
    4·n² bytes of distances. Above that it searches samples. A graph may have up to 20,000 nodes,
    and its distances are shortest paths.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table. Give this or `edges`.
    k : int, str or range
        The number of clusters; or a range such as "2..12" or `range(2, 13)`, from which the k with
        the highest silhouette is picked.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    edges : table, array or list of tuples, optional
        A graph to cluster in place of `X`: a source, a target and perhaps a weight for each edge.
        Columns named `source` and `target` may stand anywhere. A null target adds a node with no
        edge. The options for points, such as `metric` and `scale`, are then refused.
    seed : int, default=0
        The seed for sampling and initialisation. The same seed gives the same result.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    weight : str or array-like of shape (n,), optional
        A row of weight w counts as w rows. One of weight 0 shapes nothing, but gets a label.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. The rows of each key are clustered as if they were alone, and
        a key with fewer than k distinct points gets a cluster for each. The lists of
        iterations and repairs are then empty.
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
    KMedoidsResult
        The `labels`, `medoids`, `centers` and `loss`, and `predict` for new rows.
    GraphResult
        With `edges` instead: the `nodes`, their `labels`, and the `medoids` and `distances`.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4], [9, 0], [9, 1], [9, 2]]
    >>> found = local.kmedoids(X, k=2, metric="manhattan")
    >>> found.labels.tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    >>> found.medoids.tolist(), round(found.loss, 3)
    ([2, 6], 8.0)
    """
    settings = KMedoidsSettings(
        k=k, seed=seed, metric=metric, axis_order=axis_order, scale=scale, partitions=partitions
    )
    edge_settings = EdgeSettings(
        weights_are=weights_are,
        convert=convert,
        sigma=sigma,
        symmetrize=symmetrize,
        bipartite=bipartite,
    )
    source = points_or_edges(X, edges, settings, features, weight=weight, group_by=group_by)
    request = FitRequest(
        KMedoidsMethod(),
        settings,
        source,
        on_invalid,
        min_rows,
        edge_settings,
        previous=read_previous(previous),
        keep_model=group_by is not None,
    )
    done = run(request, threads, aggregate, outlines, representatives)
    if edges is not None:
        return graph_result(done)
    return KMedoidsResult(
        distances=done.columns["distance"], medoids=_medoid_rows(done), **shared_fields(done)
    )


def _medoid_rows(done: Run) -> Ints:
    """Return the first row with weight that is each medoid."""
    clustering = done.result.clustering
    (block,) = done.result.table.rows.blocks.collect()
    rows = np.flatnonzero(done.columns["distance"] == 0)
    if block.row_weights is not None:
        rows = rows[block.row_weights[rows] > 0]
    positions = to_columns(clustering.labelled, len(block))["cluster"][rows]
    medoids = cast(Floats, clustering.values.centres)[positions]
    is_medoid = (block.features[rows] == medoids).all(axis=1)
    return rows[is_medoid][np.unique(positions[is_medoid], return_index=True)[1]]
