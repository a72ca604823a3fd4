"""Agglomerative clustering as a scikit-learn estimator."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import cluster

from cardume import local
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.numeric.arrays import Floats, Ints
from cardume.sklearn.common import Translating, in_our_units


class AgglomerativeClustering(Translating, cluster.AgglomerativeClustering):
    """A tree of merges, and a cut of it. It stands in for scikit-learn's.

    Identical rows are never parted. Ward's linkage takes 200,000 distinct rows, complete and average
    25,000, and single any number. `connectivity`, `memory` and a precomputed metric are refused.

    Attributes
    ----------
    labels_, n_clusters_, n_leaves_, n_connected_components_, n_features_in_, feature_names_in_
        As in `sklearn.cluster.AgglomerativeClustering`.

    Examples
    --------
    >>> from cardume.sklearn import AgglomerativeClustering
    >>> found = AgglomerativeClustering(2, linkage="single").fit([[0], [1], [3], [10]])
    >>> found.labels_.tolist(), found.children_.tolist(), found.distances_.tolist()
    ([0, 0, 0, 1], [[0, 1], [2, 4], [3, 5]], [1.0, 2.0, 7.0])
    """

    _SUPPORTED = (
        "n_clusters",
        "metric",
        "linkage",
        "distance_threshold",
        "compute_full_tree",
        "compute_distances",
    )

    def fit(self, X: Any, y: Any = None) -> "AgglomerativeClustering":
        """Build the tree of the rows of `X`, cut it, and return the estimator. `y` is not used."""
        with self._fitting(X, least_rows=2) as X:
            metric = self._metric()
            rows, unit = in_our_units(X, metric)
            threshold = self.distance_threshold
            found = local.hierarchical(
                rows,
                self.n_clusters,
                # scikit-learn leaves out a merge at exactly this height.
                height=None if threshold is None else math.nextafter(threshold * unit, 0),
                linkage=self.linkage,
                metric=metric,
            )
        self.labels_ = found.labels
        self.n_clusters_ = int(found.labels.max()) + 1
        self.n_leaves_ = len(X)
        self.n_connected_components_ = 1
        self._leaves = found.leaves
        for of_earlier_fit in ("_linkage", "children_"):
            self.__dict__.pop(of_earlier_fit, None)
        self._tree = found._tree._replace(heights=found._tree.heights / unit)
        return self

    @cached_property
    def children_(self) -> Ints:
        """The two sides of each merge. A number below `n_leaves_` is a row, and any other a merge."""
        return self._linkage[:, :2].astype(np.intp)

    @property
    def distances_(self) -> Floats:
        """The height of each merge."""
        return self._linkage[:, 2]

    @cached_property
    def _linkage(self) -> Floats:
        """Return SciPy's matrix with a leaf for each row, in which identical rows merge first."""
        leaves = self._leaves
        first = np.unique(leaves, return_index=True)[1]
        copies = np.flatnonzero(first[leaves] != np.arange(len(leaves)))
        ends = np.vstack([np.column_stack([first[leaves[copies]], copies]), first[self._tree.ends]])
        heights = np.append(np.zeros(len(copies)), self._tree.heights)
        return Dendrogram(ends.astype(self._tree.ends.dtype), heights).to_linkage()
