"""Scores on arrays."""

from collections.abc import Mapping
from typing import Any, cast, overload

import pyarrow as pa
from numpy.typing import ArrayLike

from cardume.data.graph.checking import EdgeInput
from cardume.data.sources import EdgeSource
from cardume.data.tables import as_column, as_table
from cardume.errors import InputError
from cardume.io.read.node_labels import read_node_labels
from cardume.local.features import as_input
from cardume.local.nodes import GraphResult
from cardume.local.sources import Names, points, points_or_edges
from cardume.numeric.parallel import using_cores
from cardume.options.edges import EdgeSettings, check_kind_of_input
from cardume.options.inputs import ON_INVALID
from cardume.options.shared import THREADS
from cardume.quality.scores import Scores
from cardume.quality.settings import ScoreSettings
from cardume.run import measure
from cardume.run.graph_scores import GraphScores, evaluate_graph
from cardume.spelling import as_keyword, suggests_keywords


@overload
def evaluate(
    X: Any,
    labels: ArrayLike | str,
    truth: ArrayLike | str | None = None,
    *,
    features: Names | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    seed: int = 0,
    on_invalid: str = "error",
    min_rows: int = 0,
    threads: int | None = None,
) -> Scores: ...


@overload
def evaluate(
    *,
    edges: Any,
    labels: Any,
    resolution: float = 1.0,
    weights_are: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    on_invalid: str = "error",
    min_rows: int = 0,
    threads: int | None = None,
) -> GraphScores: ...


@suggests_keywords(as_keyword)
def evaluate(
    X: Any = None,
    labels: Any = None,
    truth: ArrayLike | str | None = None,
    *,
    features: Names | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    seed: int = 0,
    edges: Any = None,
    resolution: float = 1.0,
    weights_are: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    on_invalid: str = "error",
    min_rows: int = 0,
    threads: int | None = None,
) -> Scores | GraphScores:
    """Score a clustering by its geometry, and by its agreement with known classes.

    The scores are scikit-learn's. The three geometric ones leave noise out and favour round
    clusters, while ARI and NMI take noise as one more cluster. The silhouette is exact up to
    100,000 clustered rows and 40 million feature values, and is sampled above that.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    labels : str or array-like of shape (n,)
        Each row's cluster, of any type; -1 is noise. A row whose label is missing or `INVALID` is
        counted as `unlabelled`, and its features need not be valid. For a graph, it is a result,
        a dict or a pandas series by node, a table of `node` and `cluster`, or a label for each node by
        rising id.
    truth : str or array-like of shape (n,), optional
        Each row's known class, of any type. Rows with none are left out of ARI and NMI.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    seed : int, default=0
        The seed for the silhouette's sample.
    edges : table, array or list of tuples, optional
        A graph to score in place of `X`: a source, a target and perhaps a weight for each edge.
        Columns named `source` and `target` may stand anywhere. A null target adds a node with no
        edge. The options for points, such as `metric` and `scale`, are then refused.
    resolution : float, default=1
        The γ of a graph's modularity.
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
    on_invalid : {"error", "keep"}, default="error"
        Raise at a labelled row with a missing or infinite value, or count it as `unlabelled`.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    Scores
        An object with these fields. A score is None where it is undefined, as with fewer than two
        clusters, or with no `truth`.

        rows, clusters, noise, unlabelled : int
            The numbers of all rows, of clusters, of rows labelled -1, and of rows that are invalid
            or have no label.
        silhouette : float or None
            The mean silhouette under the metric, from -1 to 1. Higher is better.
        silhouette_margin : float or None
            The half-width of its 99.9% confidence interval, or 0 if it is exact.
        davies_bouldin, calinski_harabasz : float or None
            Euclidean scores around the centroids. The first is better if lower, and the second if
            higher.
        ari, nmi : float or None
            The adjusted Rand index and the normalised mutual information. 1 is the truth.
    GraphScores
        For a graph instead: the counts `nodes`, `edges`, `clusters`, `noise` and `unlabelled`, and the
        `modularity`, `cut` and `normalized_cut`. A node that is noise or has no label counts as alone.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> scores = local.evaluate(X, [0, 0, 0, 1, 1], truth=["a", "a", "a", "b", "b"])
    >>> scores.clusters, round(scores.silhouette, 2), round(scores.ari, 2)
    (2, 0.87, 1.0)
    """
    settings = ScoreSettings(metric=metric, axis_order=axis_order, scale=scale, seed=seed)
    edge_settings = EdgeSettings(
        weights_are=weights_are,
        convert=convert,
        sigma=sigma,
        symmetrize=symmetrize,
        bipartite=bipartite,
    )
    check_kind_of_input(edges is not None, settings, edge_settings)
    if labels is None:
        raise InputError("labels is required")
    with using_cores(THREADS.check(threads)):
        if edges is None:
            rows = points(X, settings, features, labels=labels, truth=truth)
            return measure.evaluate(rows, settings, on_invalid, min_rows=min_rows)
        source = cast(EdgeSource, points_or_edges(X, edges, settings, features, truth=truth))
        given = EdgeInput(source, edge_settings, ON_INVALID.check(on_invalid), min_rows)
        return evaluate_graph(given, _node_labels(labels), resolution)


def _node_labels(labels: Any) -> pa.Table:
    """Return the labels of a graph as a table of `cluster`, with `node` and `side` if they are known."""
    columns = {"cluster": labels}
    if isinstance(labels, GraphResult):
        columns = {"node": labels.nodes, "side": labels.sides, "cluster": labels.labels}
    elif isinstance(labels, Mapping):
        columns = {"node": list(labels), "cluster": list(labels.values())}
    elif (table := as_table(labels)) is not None:
        return read_node_labels(as_input(table.to_arrow()), "cluster")
    elif hasattr(labels, "iloc") and list(labels.index) != list(range(len(labels))):
        columns["node"] = labels.index.to_series()  # a pandas series by node
    return pa.table(
        {name: as_column(each, "labels") for name, each in columns.items() if each is not None}
    )
