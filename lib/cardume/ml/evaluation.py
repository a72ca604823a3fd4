"""Scores for a labelled DataFrame."""

from collections.abc import Sequence
from typing import overload

from pyspark.sql import DataFrame

from cardume.data.graph.checking import EdgeInput
from cardume.data.layout import Columns
from cardume.errors import InputError
from cardume.io.read.node_labels import read_node_labels
from cardume.io.read.table import TableSource
from cardume.io.spark.scratch import caching_in
from cardume.io.spark.table import SparkTable
from cardume.ml.stage import session_of
from cardume.options.edges import EdgeSettings, check_kind_of_input, refuse_with_edges
from cardume.options.inputs import CLUSTER, EDGES, FEATURES, ON_INVALID, TRUTH
from cardume.quality.scores import Scores
from cardume.quality.settings import ScoreSettings
from cardume.run import measure
from cardume.run.graph_scores import GraphScores, evaluate_graph
from cardume.spelling import as_param, spelled_with, suggests_keywords


@overload
def evaluate(
    dataset: DataFrame,
    featuresCol: str | Sequence[str] = "features",
    predictionCol: str = "prediction",
    truthCol: str | None = None,
    *,
    metric: str = "auto",
    axisOrder: str | None = None,
    scale: str = "none",
    seed: int = 0,
    onInvalid: str = "error",
    minRows: int = 0,
    partitions: int | None = None,
    scratch: str | None = None,
) -> Scores: ...


@overload
def evaluate(
    dataset: DataFrame,
    *,
    edgeCols: Sequence[str],
    labels: DataFrame,
    predictionCol: str = "prediction",
    resolution: float = 1.0,
    weightsAre: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    onInvalid: str = "error",
    minRows: int = 0,
    partitions: int | None = None,
    scratch: str | None = None,
) -> GraphScores: ...


@suggests_keywords(as_param)
def evaluate(
    dataset: DataFrame,
    featuresCol: str | Sequence[str] = "features",
    predictionCol: str = "prediction",
    truthCol: str | None = None,
    *,
    metric: str = "auto",
    axisOrder: str | None = None,
    scale: str = "none",
    seed: int = 0,
    edgeCols: Sequence[str] | None = None,
    labels: DataFrame | None = None,
    resolution: float = 1.0,
    weightsAre: str | None = None,
    convert: str = "inverse",
    sigma: float | None = None,
    symmetrize: str | None = None,
    bipartite: bool = False,
    onInvalid: str = "error",
    minRows: int = 0,
    partitions: int | None = None,
    scratch: str | None = None,
) -> Scores | GraphScores:
    """Score a labelled DataFrame by its geometry, and by its agreement with known classes.

    The scores are scikit-learn's, so the silhouette's distances are not squared as in MLlib's
    evaluator. The three geometric scores leave noise out and favour round clusters, while ARI and
    NMI take noise as one more cluster. The silhouette is exact up to 100,000 clustered rows and 40
    million feature values, which the driver gathers, and is sampled above that.

    Parameters
    ----------
    dataset : DataFrame
        The rows, with their features and clusters.
    featuresCol : str or list of str, default="features"
        Numeric columns by name or glob, or one array or vector column.
    predictionCol : str, default="prediction"
        The column of clusters, of any type; -1 is noise. A row whose cluster is null or -2 is
        counted as `unlabelled`, and its features need not be valid.
    truthCol : str, optional
        A column of known classes. Rows with a null there are left out of ARI and NMI.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axisOrder : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        How the features are scaled first. Give that of the clustering.
    seed : int, default=0
        The seed for the silhouette's sample.
    edgeCols : list of str, optional
        The source, the target and perhaps the weight, if the dataset is an edge list to score.
    labels : DataFrame, optional
        With `edgeCols`, the columns `node` and `predictionCol`, as a graph's stage returns them.
    resolution : float, default=1
        The γ of a graph's modularity.
    weightsAre : {"similarity", "distance"}, optional
        What the weights of `edgeCols` are; required if there are any. Without weights, each edge is a
        similarity of 1.
    convert : {"inverse", "max-minus", "exp"}, default="inverse"
        How a distance w becomes the similarity that this method needs: 1/w, max - w, or
        exp(-w/sigma).
    sigma : float, optional
        The scale of `convert="exp"`. The default is the mean weight.
    symmetrize : {"mean", "geometric", "max"}, optional
        Take `edgeCols` as directed, and join the weights of the two directions in this way. Without
        it, two different weights for one pair are an error.
    bipartite : bool, default=False
        Take sources and targets as different nodes, even where their ids are equal.
    onInvalid : {"error", "keep"}, default="error"
        Raise at a labelled row with a null, NaN or infinite feature, or count it as `unlabelled`.
    minRows : int, default=0
        Raise if the dataset has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number.
    scratch : str, optional
        A shared folder that takes the place of Spark's cache.

    Returns
    -------
    Scores
        An object with these fields. A score is None where it is undefined, as with fewer than two
        clusters, or with no `truthCol`.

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
    >>> from cardume import evaluate
    >>> rows = [(0, 0, "a"), (1, 0, "a"), (8, 1, "b"), (9, 1, "b")]
    >>> df = spark.createDataFrame(rows, ["x", "prediction", "kind"])
    >>> scores = evaluate(df, "x", truthCol="kind")
    >>> scores.clusters, round(scores.silhouette, 2), round(scores.ari, 2)
    (2, 0.87, 1.0)
    """
    with spelled_with(as_param), caching_in(session_of(dataset), scratch):
        settings = ScoreSettings(
            metric=metric, axis_order=axisOrder, scale=scale, seed=seed, partitions=partitions
        )
        edge_settings = EdgeSettings(
            weights_are=weightsAre,
            convert=convert,
            sigma=sigma,
            symmetrize=symmetrize,
            bipartite=bipartite,
        )
        check_kind_of_input(bool(edgeCols), settings, edge_settings)
        if bool(edgeCols) != (labels is not None):
            raise InputError("give both edgeCols and labels to score a graph, or neither")
        if labels is not None:
            refuse_with_edges({TRUTH.name: truthCol})
            edges = SparkTable.of(dataset).edges(EDGES.check(edgeCols))
            given = EdgeInput(edges, edge_settings, ON_INVALID.check(onInvalid), minRows)
            of_nodes = read_node_labels(SparkTable.of(labels), CLUSTER.check(predictionCol))
            return evaluate_graph(given, of_nodes, resolution, settings.partitions)
        columns = Columns(
            features=FEATURES.check(featuresCol),
            axis_order=settings.axis_order,
            cluster=CLUSTER.check(predictionCol),
            truth=TRUTH.check(truthCol),
        )
        table = SparkTable.of(dataset, columns.features or ())
        source = TableSource(table, table.find(columns, settings))
        return measure.evaluate(
            source.without_other_columns(), settings, onInvalid, min_rows=minRows
        )
