"""k-means and k-medoids as scikit-learn estimators."""

from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.metrics import euclidean_distances, pairwise_distances

from cardume import local
from cardume.methods.kmedoids.model import nearest_medoids
from cardume.metrics import METRICS
from cardume.numeric.arrays import Floats, Ints
from cardume.sklearn.common import Translating, in_our_units, seed_of, weights_of
from cardume.spatial.many_centres import nearest_centres

_RANDOM_RESTARTS = 10  # what `n_init="auto"` means for random rows


class KMeans(Translating, cluster.KMeans):
    """k-means that returns k clusters that all have rows. It stands in for scikit-learn's.

    `init` also takes Cardume's own starts, such as "auto", which takes longer and ends at a lower
    error. It cannot be a function. Input with fewer than k distinct points is refused.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in `sklearn.cluster.KMeans`.

    Examples
    --------
    >>> from cardume.sklearn import KMeans
    >>> KMeans(2, random_state=0).fit([[0], [1], [2], [8], [9]]).cluster_centers_.tolist()
    [[1.0], [8.5]]
    """

    _SUPPORTED = (
        "n_clusters",
        "init",
        "n_init",
        "max_iter",
        "tol",
        "random_state",
        "copy_x",
        "algorithm",
    )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Find the centres of the rows of `X`, and return the estimator. `y` is not used."""
        with self._fitting(X, least_rows=1 + (self.n_clusters != 1)) as X:
            if callable(self.init):
                self._refuse("init", "give the centres that the function returns")
            start = self.init.replace("k-means", "kmeans") if isinstance(self.init, str) else None
            restarts = _RANDOM_RESTARTS if start == "random" else 1
            found = local.kmeans(
                X,
                self.n_clusters,
                init=start or "auto",
                initial_centers=None if start else np.asarray(self.init),
                restarts=restarts if self.n_init == "auto" else self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                weight=weights_of(sample_weight, X),
                seed=seed_of(self.random_state),
            )
        self.cluster_centers_ = found.centers
        self.labels_ = found.labels
        self.inertia_ = found.sse
        self.n_iter_ = found.iterations
        self._n_features_out = len(found.centers)
        return self

    def predict(self, X: Any) -> Ints:
        """Return the nearest centre of each row."""
        return self._nearest(X)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative of the rows' weighted sum of squared distances to their centres."""
        squares = self._nearest(X)[1]
        weights = weights_of(sample_weight, squares)
        return -float(squares.sum() if weights is None else weights @ squares)

    def transform(self, X: Any) -> Floats:
        """Return the distance from each row to each centre."""
        return euclidean_distances(self._new_rows(X), self.cluster_centers_)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Floats:
        """Find the centres, and return the distance from each row to each of them."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _nearest(self, X: Any) -> tuple[Ints, Floats]:
        return nearest_centres(self._new_rows(X), np.array(self.cluster_centers_, np.float64))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


class KMedoids(
    Translating, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator
):
    """k-medoids by FasterPAM: clusters around the k rows to which the others are nearest in total.

    scikit-learn has none, so the names are those of scikit-learn-extra.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of medoids.
    metric : str, default="euclidean"
        Euclidean, Manhattan, Chebyshev, cosine, or haversine in radians.
    random_state : int or RandomState, optional
        The seed for sampling and initialisation.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The medoids.
    medoid_indices_ : ndarray of shape (n_clusters,)
        Where they stand in `X`.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    inertia_ : float
        The weighted sum of the rows' distances to their medoids.

    Examples
    --------
    >>> from cardume.sklearn import KMedoids
    >>> KMedoids(2).fit([[0], [1], [2], [3], [4], [20], [21], [22]]).medoid_indices_.tolist()
    [2, 6]
    """

    _SUPPORTED = ()

    def __init__(
        self, n_clusters: int = 8, *, metric: str = "euclidean", random_state: Any = None
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMedoids":
        """Find the medoids among the rows of `X`, and return the estimator. `y` is not used."""
        with self._fitting(X, least_rows=1 + (self.n_clusters != 1)) as X:
            metric = self._metric()
            rows, unit = in_our_units(X, metric)
            found = local.kmedoids(
                rows,
                self.n_clusters,
                metric=metric,
                weight=weights_of(sample_weight, X),
                seed=seed_of(self.random_state),
            )
        self.medoid_indices_ = found.medoids
        self.cluster_centers_ = X[found.medoids]
        self.labels_ = found.labels
        self.inertia_ = found.loss / unit
        self._n_features_out = len(found.medoids)
        return self

    def predict(self, X: Any) -> Ints:
        """Return the nearest medoid of each row."""
        metric = METRICS[self._metric()]
        points, medoids = (
            metric.embed(np.array(in_our_units(rows, metric.name)[0], np.float64, order="C"))
            for rows in (self._new_rows(X), self.cluster_centers_)
        )
        return nearest_medoids(points, medoids, metric)[0]

    def transform(self, X: Any) -> Floats:
        """Return the distance from each row to each medoid."""
        return pairwise_distances(self._new_rows(X), self.cluster_centers_, metric=self._metric())
