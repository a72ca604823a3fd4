"""Clusters follow from the shape of the data, not from its unit, its angle or its rounding."""

import numpy as np
import pytest
from cardume import local
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import special_ortho_group
from support import assert_same_clusters, blobs

SCALES = ["none", "standard", "minmax", "robust"]
STARTS = ["auto", "kmeans++", "kmeans-parallel", "random", "random-partition", "ward"]
FORMS = ["full", "diag", "tied", "spherical"]
SEEDS = st.integers(0, 1000)
few = settings(max_examples=3)


def assert_unit_free(labels_at):
    expected = labels_at(1.0)
    for factor in (2.0**-20, 2.0**20):
        assert_same_clusters(labels_at(factor), expected)


def normal_groups(centres, rows, deviation=1.0, seed=0):
    centres = np.repeat(np.array(centres, float), rows, axis=0)
    noise = np.random.default_rng(seed).normal(size=centres.shape)
    return centres + noise * deviation, np.arange(len(centres)) // rows


@few
@given(SEEDS)
@pytest.mark.parametrize("init", STARTS)
def test_kmeans_in_any_unit(init, seed):
    points = blobs(400, 3, seed)
    assert_unit_free(lambda factor: local.kmeans(points * factor, 9, init=init).labels)


@pytest.mark.parametrize(
    "method",
    [
        lambda points: local.kmeans(points, 7, init="kmeans++"),
        lambda points: local.hierarchical(points, 7, linkage="divisive"),
        lambda points: local.hierarchical(points, 7, micro_clusters=50),
    ],
    ids=["kmeans", "divisive", "micro-clusters"],
)
def test_samples_of_a_large_input_in_any_unit(method):
    points = np.random.default_rng(0).random((80_000, 2))
    assert_unit_free(lambda factor: method(points * factor).labels)


@few
@given(SEEDS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_kmedoids_in_any_unit(metric, seed):
    points = blobs(300, 3, seed)
    assert_unit_free(lambda factor: local.kmedoids(points * factor, 6, metric=metric).labels)


@few
@given(SEEDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_mixture_in_any_unit(form, seed):
    points = blobs(400, 3, seed)
    assert_unit_free(lambda factor: local.mixture(points * factor, 4, covariance=form).labels)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("method", [local.kmeans, local.kmedoids, local.mixture])
def test_a_range_of_k_in_any_unit(method, scale):
    points = blobs(300, 2, 4)
    assert_unit_free(lambda factor: method(points * factor, "2..5", scale=scale).labels)


@few
@given(SEEDS)
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("dimensions", [2, 5, 24])
def test_dbscan_in_any_unit(dimensions, scale, seed):
    points = blobs(500, dimensions, seed).round(1)
    eps = local.suggest_eps(points, scale=scale).eps

    def labels_at(factor):
        return local.dbscan(points * factor, eps * (factor if scale == "none" else 1), scale=scale)

    assert_unit_free(lambda factor: labels_at(factor).labels)


@settings(max_examples=15)
@given(SEEDS, st.integers(2, 5), st.integers(2, 4))
@pytest.mark.slow
def test_a_full_mixture_at_any_angle(seed, dimensions, k):
    deviations = np.append(1.0, np.random.default_rng(seed).uniform(1, 20, dimensions - 1))
    points, truth = normal_groups(
        np.outer(range(k), np.eye(dimensions)[0]) * 14, 200, deviations, seed
    )
    for rotation in (np.eye(dimensions), special_ortho_group.rvs(dimensions, random_state=seed)):
        assert_same_clusters(local.mixture(points @ rotation, k).labels, truth)


@pytest.mark.parametrize("scale", SCALES[1:])
def test_rounding_errors_are_no_feature(scale):
    points = np.column_stack([[1, 2, 3, 4, 11, 12, 13, 14], [0.3, 0.1 + 0.2] * 4])
    truth = np.arange(8) // 4
    assert_same_clusters(local.kmeans(points, 2, scale=scale).labels, truth)
    assert_same_clusters(local.mixture(points, 2, scale=scale).labels, truth)
    assert_same_clusters(local.dbscan(points, 0.3, 2, scale=scale).labels, truth)
    assert_same_clusters(local.mst(points, 2, scale=scale).labels, truth)
