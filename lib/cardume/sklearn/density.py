"""DBSCAN and HDBSCAN as scikit-learn estimators."""

from typing import Any

import numpy as np
from sklearn import cluster

from cardume import local
from cardume.errors import InputError
from cardume.sklearn.common import Translating, as_length, in_our_units, threads_of, weights_of

_MISSING = -3  # scikit-learn's label for a row with NaN. That for an infinity is ours too.


class DBSCAN(Translating, cluster.DBSCAN):
    """Exact DBSCAN in memory that grows only with the rows. It stands in for scikit-learn's.

    The core rows and the noise are scikit-learn's. A border row joins its nearest core row, and not the
    first that reaches it. The metrics are Euclidean, Manhattan, Chebyshev, cosine and haversine, which
    takes radians. `n_jobs=None` uses all cores.

    Attributes
    ----------
    labels_, core_sample_indices_, components_, n_features_in_, feature_names_in_
        As in `sklearn.cluster.DBSCAN`.

    Examples
    --------
    >>> from cardume.sklearn import DBSCAN
    >>> DBSCAN(eps=1.5, min_samples=3).fit([[0], [1], [2], [9]]).core_sample_indices_.tolist()
    [1]
    """

    _SUPPORTED = ("eps", "min_samples", "metric", "p", "n_jobs", "algorithm", "leaf_size")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "DBSCAN":
        """Cluster the rows of `X`, and return the estimator. `y` is not used."""
        with self._fitting(X) as X:
            metric = self._metric(self.p)
            rows, unit = in_our_units(X, metric)
            found = local.dbscan(
                rows,
                as_length(self.eps, unit),
                self.min_samples,
                metric=metric,
                weight=weights_of(sample_weight, X),
                threads=threads_of(self.n_jobs),
            )
        self.labels_ = found.labels
        self.core_sample_indices_ = np.flatnonzero(found.core)
        self.components_ = X.take(self.core_sample_indices_, axis=0)
        return self


class HDBSCAN(Translating, cluster.HDBSCAN):
    """Exact HDBSCAN. It stands in for scikit-learn's.

    Edges of equal length leave the tree together, so the labels do not depend on the order of the rows.
    The metrics are those of `DBSCAN`. `alpha`, `max_cluster_size` and `store_centers` are refused.

    Attributes
    ----------
    labels_, probabilities_, n_features_in_, feature_names_in_
        As in `sklearn.cluster.HDBSCAN`: a row with an infinity has the label -2, and one with NaN -3.

    Examples
    --------
    >>> from cardume.sklearn import HDBSCAN
    >>> HDBSCAN(3).fit_predict([[0], [1], [2], [3], [20], [21], [22], [90]]).tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    """

    _SUPPORTED = (
        *("min_cluster_size", "min_samples", "metric", "n_jobs", "allow_single_cluster"),
        *(
            "cluster_selection_epsilon",
            "cluster_selection_method",
            "algorithm",
            "leaf_size",
            "copy",
        ),
    )

    def fit(self, X: Any, y: Any = None) -> "HDBSCAN":
        """Cluster the rows of `X`, and return the estimator. `y` is not used."""
        with self._fitting(X, least_rows=2, allow_nan=True) as X:
            metric = self._metric()
            rows, unit = in_our_units(X, metric)
            epsilon = self.cluster_selection_epsilon
            found = local.hdbscan(
                rows,
                self.min_cluster_size,
                self.min_samples,
                selection=self.cluster_selection_method,
                selection_eps=as_length(epsilon, unit) if epsilon else None,
                allow_single_cluster=self.allow_single_cluster,
                metric=metric,
                on_invalid="keep",
                threads=threads_of(self.n_jobs),
            )
        invalid = np.flatnonzero(found.labels == local.INVALID)
        is_missing = np.isnan(X[invalid]).any(axis=1)
        if (unfit := invalid[np.isfinite(X[invalid]).all(axis=1)]).size:
            raise InputError(f"row {unfit[0]:,} of X has no distance under metric={self.metric!r}")
        self.labels_, self.probabilities_ = found.labels, found.probability
        self.labels_[invalid[is_missing]] = _MISSING
        self.probabilities_[invalid[~is_missing]] = 0
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """Raise, as the tree is not kept."""
        raise InputError("Cardume's HDBSCAN does not support dbscan_clustering; use DBSCAN")
