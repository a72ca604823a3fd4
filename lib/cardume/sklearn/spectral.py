"""Spectral clustering as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn import cluster
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_symmetric

from cardume import local
from cardume.sklearn.common import Translating, seed_of, threads_of

_MAX_DENSE_ROWS = 10_000


class SpectralClustering(Translating, cluster.SpectralClustering):
    """k-means on the smallest eigenvectors of a Laplacian. It stands in for scikit-learn's.

    `affinity` is "nearest_neighbors", which takes any number of rows and gives every edge the
    similarity 1; "rbf", for up to 10,000 rows; or "precomputed". Under the last two, a tiny component
    that no similarity reaches is set aside with the label -1. The solver is Cardume's own, so the
    parameters that tune scikit-learn's are refused.

    Attributes
    ----------
    labels_, n_features_in_, feature_names_in_
        As in `sklearn.cluster.SpectralClustering`.
    affinity_matrix_
        Likewise, but it is not kept under "nearest_neighbors".

    Examples
    --------
    >>> from cardume.sklearn import SpectralClustering
    >>> SpectralClustering(2).fit_predict([[0], [1], [2], [5], [6]]).tolist()
    [0, 0, 0, 1, 1]
    """

    _SUPPORTED = (
        "n_clusters",
        "random_state",
        "gamma",
        "affinity",
        "n_neighbors",
        "n_jobs",
        "n_components",
    )

    def fit(self, X: Any, y: Any = None) -> "SpectralClustering":
        """Cluster the rows of `X`, and return the estimator. `y` is not used."""
        is_matrix = self.affinity == "precomputed"
        with self._fitting(X, least_rows=2, accept_sparse=is_matrix) as X:
            if self.n_components not in (None, self.n_clusters):
                self._refuse("n_components", "it takes as many eigenvectors as n_clusters")
            options: dict[str, Any] = {
                "k": self.n_clusters,
                "seed": seed_of(self.random_state),
                "threads": threads_of(self.n_jobs),
            }
            # The first of scikit-learn's neighbours is the row itself.
            if self.affinity == "nearest_neighbors":
                neighbours = self.n_neighbors - 1
                self.labels_ = local.spectral(
                    X, neighbors=neighbours, unweighted=True, **options
                ).labels
                return self
            if not is_matrix and (self.affinity != "rbf" or X.shape[0] > _MAX_DENSE_ROWS):
                self._refuse(
                    "affinity",
                    f'use "nearest_neighbors", or for up to {_MAX_DENSE_ROWS:,} rows, "rbf"',
                )
            self.affinity_matrix_ = X if is_matrix else rbf_kernel(X, gamma=self.gamma)
            edges = _edges_of(check_symmetric(self.affinity_matrix_))
            self.labels_ = local.spectral(
                edges=edges, weights_are="similarity", regularization=0, **options
            ).labels
        return self


def _edges_of(similarities: Any) -> pa.Table:
    """Return each pair of a symmetric matrix once, and every row as a node even if it has no edge."""
    pairs = sparse.triu(similarities, 1, "coo")
    nodes = np.arange(pairs.shape[0])
    is_node = np.arange(pairs.nnz + len(nodes)) >= pairs.nnz
    return pa.table(
        {
            "source": np.append(pairs.row, nodes),
            "target": pa.array(np.append(pairs.col, nodes), mask=is_node),
            "weight": pa.array(np.append(pairs.data, np.ones(len(nodes))), mask=is_node),
        }
    )
