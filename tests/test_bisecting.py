"""Bisecting k-means."""

import numpy as np
import pytest
from cardume import local
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import BisectingKMeans
from sklearn.datasets import make_blobs


@given(st.integers(0, 2**32), st.integers(1, 12), st.sampled_from(["euclidean", "cosine"]))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_the_totals_are_those_of_the_labels_in_any_order(seed, k, metric):
    random = np.random.default_rng(seed)
    X = random.integers(1, 5, (40, 2)).astype(float)[:, : 1 + (metric == "cosine" or seed % 2)]
    weights = random.integers(1, 4, len(X))
    found = local.bisecting(X, k, metric=metric, weight=weights)
    if metric == "euclidean":
        assert len(found.centers) == min(k, len(np.unique(X, axis=0)))
        for cluster, centre in enumerate(found.centers):
            own = found.labels == cluster
            np.testing.assert_allclose(centre, np.average(X[own], 0, weights[own]))
    costs = found.distances**2 if metric == "euclidean" else 2 * found.distances
    assert found.sse == pytest.approx(weights @ costs, abs=1e-9)
    assert (np.diff(np.bincount(found.labels, weights)) <= 0).all()
    order = random.permutation(len(X))
    shuffled = local.bisecting(X[order], k, metric=metric, weight=weights[order], partitions=3)
    np.testing.assert_array_equal(shuffled.labels, found.labels[order])


def test_the_error_is_no_higher_than_scikit_learn_s():
    inputs = [make_blobs(2_000, 4, centers=20, random_state=seed)[0] for seed in range(8)]
    ratios = [
        local.bisecting(X, 12).sse / BisectingKMeans(12, random_state=0).fit(X).inertia_
        for X in inputs
    ]
    assert np.mean(ratios) <= 1


@pytest.mark.parametrize(
    ("least", "sizes"), [(1, [2, 2, 1, 1]), (4, [2, 2, 2]), (0.9, [4, 2]), (7, [6])]
)
def test_small_clusters_are_not_split(least, sizes):
    found = local.bisecting([0, 1, 10, 11, 100, 105], 4, min_divisible_cluster_size=least)
    assert np.bincount(found.labels).tolist() == sizes
