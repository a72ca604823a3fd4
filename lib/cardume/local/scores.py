"""Scores on arrays."""

from typing import Any

from numpy.typing import ArrayLike

from cardume.local.sources import Names, points
from cardume.numeric.parallel import using_cores
from cardume.options.shared import THREADS
from cardume.quality.scores import Scores
from cardume.quality.settings import ScoreSettings
from cardume.run import measure
from cardume.spelling import as_keyword, suggests_keywords


@suggests_keywords(as_keyword)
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
) -> Scores:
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
        counted as `unlabelled`, and its features need not be valid.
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

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> scores = local.evaluate(X, [0, 0, 0, 1, 1], truth=["a", "a", "a", "b", "b"])
    >>> scores.clusters, round(scores.silhouette, 2), round(scores.ari, 2)
    (2, 0.87, 1.0)
    """
    settings = ScoreSettings(metric=metric, axis_order=axis_order, scale=scale, seed=seed)
    with using_cores(THREADS.check(threads)):
        return measure.evaluate(
            points(X, settings, features, labels=labels, truth=truth),
            settings,
            on_invalid,
            min_rows=min_rows,
        )
