"""Spanning trees, linkages and HDBSCAN on the local engine, which runs the same tiles as Spark."""

import numpy as np
import pytest
from cardume import local
from cardume.data import tiling
from cardume.errors import InputError
from cardume.methods.hierarchical import linkage
from cardume.methods.mst.settings import MSTSettings
from cardume.methods.mst.spec import MSTMethod
from cardume.spatial import neighbours
from cardume.spatial.distance import Radius
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy as scipy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from support import (
    assert_same_clusters,
    blobs,
    distances,
    fit_points,
    needs_real_data,
    real_table,
    spiral,
)

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]


@st.composite
def problems(draw, metrics=METRICS):
    random, metric = (
        np.random.default_rng(draw(st.integers(0, 2**32))),
        draw(st.sampled_from(metrics)),
    )
    shape = (
        draw(st.integers(12, 500)),
        2 if metric == "haversine" else draw(st.sampled_from([1, 2, 2, 2, 3, 6])),
    )
    points = {
        "lattice": lambda: random.integers(1, 14, shape).astype(float),
        "blobs": lambda: blobs(*shape, seed=random.integers(99)),
        "islands": lambda: (
            random.random(shape)
            + 20 * random.integers(4, size=(4, shape[1]))[random.integers(4, size=shape[0])]
        ),
        "copies": lambda: random.normal(size=(40, shape[1]))[random.zipf(1.5, shape[0]) % 40],
    }[draw(st.sampled_from(["lattice", "blobs", "islands", "copies"]))]()
    return points, metric, draw(st.integers(2, 20))


def merge_heights(apart, method="single"):
    return scipy.linkage(squareform(apart, checks=False), method)


@settings(max_examples=200)
@given(problems())
def test_the_spanning_tree_equals_brute_force(problem):
    points, metric, tiles = problem
    found = local.hierarchical(points, 1, linkage="single", metric=metric)
    heights = merge_heights(distances(points, points, metric))[:, 2]
    np.testing.assert_allclose(
        found.linkage[:, 2], heights[len(heights) - len(found.linkage) :], rtol=1e-7, atol=1e-7
    )
    k, order = min(5, len(found.linkage) + 1), np.random.default_rng(0).permutation(len(points))
    tiled = local.mst(points[order], k, metric=metric, partitions=tiles)
    assert tiled.length == pytest.approx(heights.sum(), rel=1e-7, abs=1e-7)
    np.testing.assert_array_equal(tiled.labels, found.cut(k)[order])


@pytest.mark.parametrize(
    ("metric", "dimensions"),
    [("euclidean", 2), ("euclidean", 3), ("manhattan", 2), ("haversine", 2), ("euclidean", 5)],
)
def test_many_rows_in_tiles(monkeypatch, metric, dimensions):
    monkeypatch.setattr(
        tiling, "TILE_BYTES", 400_000
    )  # so that the exposed points take several hands
    points = blobs(30_000, dimensions).round(3) * 4
    whole, tiled = (
        local.hierarchical(points, 50, linkage="single", metric=metric, partitions=tiles)
        for tiles in (1, 7)
    )
    np.testing.assert_array_equal(whole.linkage, tiled.linkage)
    whole, tiled = (local.hdbscan(points, 15, metric=metric, partitions=tiles) for tiles in (1, 7))
    np.testing.assert_array_equal(whole.labels, tiled.labels)
    np.testing.assert_array_equal(whole.probability, tiled.probability)


@pytest.mark.parametrize("rounded", [False, True])
def test_many_dimensions_are_spanned_by_products(monkeypatch, rounded):
    points = blobs(2400, 90).round(0 if rounded else 9)
    points = np.vstack([points, points[:300], points[:50]])
    assert neighbours.Search(points, points, Radius(0, np.inf, 90, np.empty(0)), 5).screens

    def labels(**options):
        found = local.hdbscan(points, 8, **options)
        return [
            local.hierarchical(points, 9, linkage="single", **options).linkage,
            found.labels,
            found.probability,
        ]

    screened = labels()
    np.testing.assert_allclose(screened[0][:, 2], merge_heights(distances(points, points))[350:, 2])
    monkeypatch.setattr(neighbours, "_FEW_PAIRS", 0)
    tiled = labels(partitions=3)
    monkeypatch.setattr(neighbours, "_TREE_ALWAYS", 99)
    for by_tree, *others in zip(labels(), screened, tiled, strict=True):
        np.testing.assert_array_equal([by_tree] * 2, others)


@pytest.mark.parametrize(
    ("metric", "dimensions"),
    [("euclidean", 1), ("chebyshev", 2), ("haversine", 2), ("euclidean", 2)],
)
def test_few_points_are_exposed(metric, dimensions):
    points = np.random.default_rng(0).random((200_000, dimensions))
    found = fit_points(MSTMethod(), MSTSettings(k=2, metric=metric, partitions=2), points).summary
    assert sum(tile["exposed"] for tile in found["tiles"]) < 200_000 * 0.05
    assert found["length"] == local.mst(points, 2, metric=metric).length


@pytest.mark.parametrize("dimensions", [2, 40, 130])
@pytest.mark.parametrize(
    ("method", "metric"),
    [
        *((method, "euclidean") for method in ("single", "complete", "average", "ward")),
        ("average", "cosine"),
        ("complete", "manhattan"),
    ],
)
def test_linkages_equal_scipys(method, metric, dimensions):
    points = blobs(700, dimensions)
    points = np.vstack([points, points[:100]])  # copies count as the rows that they are
    theirs, found = (
        merge_heights(distances(points, points, metric), method),
        local.hierarchical(points, 6, linkage=method, metric=metric),
    )
    assert scipy.is_valid_linkage(found.linkage)
    np.testing.assert_allclose(found.linkage[:, 2], theirs[100:, 2], rtol=1e-9, atol=1e-12)
    assert_same_clusters(found.labels, scipy.fcluster(theirs, 6, "maxclust"))
    assert_same_clusters(found.labels, scipy.fcluster(found.linkage, 6, "maxclust")[found.leaves])
    height = theirs[-40:-38, 2].mean()
    assert_same_clusters(found.cut(height=height), scipy.fcluster(theirs, height, "distance"))


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward", "divisive"])
def test_ties_and_copies(method):
    for k in (1, 2, 3):
        assert len(set(local.hierarchical([0, 0, 1, 1, 2, 2], k, linkage=method).labels)) == k
    with pytest.raises(InputError, match="3 distinct points, but 4 clusters"):
        local.hierarchical([0, 0, 1, 1, 2, 2], 4, linkage=method)
    assert list(local.hierarchical([7], 1, linkage=method).labels) == [0]
    points, order = (
        np.random.default_rng(0).integers(12, size=(400, 2)),
        np.random.default_rng(1).permutation(400),
    )
    found = local.hierarchical(points, 9, linkage=method)
    np.testing.assert_array_equal(
        local.hierarchical(points[order], 9, linkage=method, partitions=3).labels,
        found.labels[order],
    )
    assert list(np.bincount(found.labels)) == sorted(np.bincount(found.labels), reverse=True)


def test_cutting_outliers():
    points = np.r_[np.arange(50), np.arange(20) + 80, 0, 0, 200]
    edges = np.diff(np.sort(points))
    for deviations in (0.5, 3, 9):
        cut = np.sum(edges > edges.mean() + deviations * edges.std())
        assert local.mst(points, cut_outliers=deviations).labels.max() == cut


def test_micro_clusters(monkeypatch):
    monkeypatch.setitem(linkage.EXACT_POINTS, "ward", 1000)
    truth = np.arange(5000) % 4
    points = np.random.default_rng(0).normal(size=(5000, 2)) + 15 * np.c_[truth, truth % 2]
    with pytest.raises(InputError, match="micro_clusters"):
        local.hierarchical(points, 4)
    found = local.hierarchical(points, 4, micro_clusters=200)
    assert (found.micro_clusters, len(found.linkage)) == (200, 199)
    assert_same_clusters(found.labels, truth)
    assert local.hierarchical(points[:150], 4, micro_clusters=200).micro_clusters is None


@pytest.mark.parametrize("rows", [3000, 150_000])
def test_divisive(rows):
    truth = np.arange(rows) % 6
    points = np.random.default_rng(0).normal(size=(rows, 2)) + 30 * np.c_[truth**2, truth % 2]
    found = local.hierarchical(points, 6, linkage="divisive")
    assert_same_clusters(found.labels, truth)
    assert found.linkage[-1, 2] == pytest.approx(
        np.sqrt(2 * ((points - points.mean(axis=0)) ** 2).sum())
    )
    by_height = local.hierarchical(points, height=found.linkage[1:3, 2].mean(), linkage="divisive")
    assert_same_clusters(by_height.labels, found.cut(4))
    with pytest.raises(InputError, match="only down to"):
        found.cut(height=1)


def brute_force_hdbscan(apart, least, min_points):
    """From the top: remove all edges of each length in turn."""
    cores = np.sort(apart)[:, min_points - 1]
    radius = np.maximum(apart, np.maximum.outer(cores, cores))
    copies = apart == 0
    in_heap = copies.sum(axis=1) >= max(least, min_points)
    if not copies.all():  # a heap's copies are apart by half its least distance to another point
        nearest = np.where(copies, np.inf, radius).min(axis=1, keepdims=True)
        radius = np.where(copies & in_heap, nearest / 2, radius)
    levels = np.unique(merge_heights(radius)[:, 2])[::-1]
    densities, left_at = 1 / np.maximum(levels / (levels[0] or 1), 1e-150), np.zeros(len(apart))

    def grow(members, start, birth):
        """The stability of the best choice at or below this cluster, and that choice."""
        rows, stability = members, 0.0
        for level in range(start, len(levels)):
            part = connected_components(radius[np.ix_(rows, rows)] < levels[level], directed=False)[
                1
            ]
            large = [rows[part == label] for label in np.flatnonzero(np.bincount(part) >= least)]
            staying = large[0] if len(large) == 1 else rows[:0]
            stability += (len(rows) - len(staying)) * (densities[level] - birth)
            left_at[rows] = densities[level]
            if not len(rows := staying):
                break
        below = [grow(child, level + 1, densities[level]) for child in large]
        if birth and stability >= sum(score for score, _ in below) * (1 - 1e-12):
            return stability, [(members, densities[level])]
        return sum(score for score, _ in below), [
            cluster for _, chosen in below for cluster in chosen
        ]

    labels, probability = np.full(len(apart), -1), np.zeros(len(apart))
    for label, (members, densest) in enumerate(grow(np.arange(len(apart)), 0, 0)[1]):
        peak = densest
        if in_heap[members].any():
            distinct = np.sort(left_at[np.unique(copies[members].argmax(axis=1))])[::-1]
            peak = min(peak, distinct[: least if len(distinct) >= least else 2][-1])
        labels[members], probability[members] = label, np.minimum(left_at[members] / peak, 1)
    return labels, probability


@settings(max_examples=80)
@given(problems(METRICS[:3]), st.integers(2, 12), st.integers(1, 12))
def test_hdbscan_equals_brute_force(problem, least, min_points):
    points, metric, tiles = problem
    points = points[:200]
    labels, probability = brute_force_hdbscan(distances(points, points, metric), least, min_points)
    found = local.hdbscan(points, least, min_points, metric=metric)
    assert_same_clusters(found.labels, labels)
    np.testing.assert_allclose(found.probability, probability, rtol=1e-9)
    tiled = local.hdbscan(points[::-1], least, min_points, metric=metric, partitions=tiles)
    np.testing.assert_array_equal(tiled.labels[::-1], found.labels)


@pytest.mark.parametrize("copies", [25, 500])
@pytest.mark.parametrize("seed", range(4))
def test_copies_leave_a_blobs_probabilities_much_as_they_were(seed, copies):
    points = np.random.default_rng(seed).normal(size=(600, 2))
    points[300:] += 10
    plain = local.hdbscan(points, 20)
    found = local.hdbscan(np.vstack([points, np.zeros((copies, 2))]), 20)
    assert_same_clusters(found.labels[:600], plain.labels)
    assert (found.probability[600:] == 1).all()
    assert np.median(found.probability[:300]) == pytest.approx(
        np.median(plain.probability[:300]), rel=0.3
    )


def test_heaps_of_copies_on_their_own_are_clusters():
    found = local.hdbscan(np.repeat([0, 1, 100, 103], [40, 30, 20, 10]), 10)
    assert np.bincount(found.labels).tolist() == [40, 30, 20, 10]
    assert (found.probability == 1).all()


def assert_like_scikit_learn(points, least):
    orders = [np.random.default_rng(seed).permutation(len(points)) for seed in range(4)]
    theirs = [
        HDBSCAN(least, copy=True).fit(points[order]).labels_[np.argsort(order)] for order in orders
    ]
    among_them = min(adjusted_rand_score(a, b) for a in theirs for b in theirs)
    ours = local.hdbscan(points, least).labels
    assert np.mean([adjusted_rand_score(ours, labels) for labels in theirs]) > among_them - 0.01


def test_hdbscan_is_like_scikit_learns():
    assert_like_scikit_learn(blobs(2000), 15)


@needs_real_data
@pytest.mark.parametrize("name", ["aggregation", "compound", "s1", "chameleon_t4_8k"])
def test_hdbscan_on_real_sets(name):
    assert_like_scikit_learn(real_table(f"shapes/{name}.csv")[["x", "y"]].to_numpy(float), 15)


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (lambda x: local.mst(x), "either k or cut_outliers"),
        (lambda x: local.hierarchical(x, 2, height=1), "either k or height"),
        (lambda x: local.hierarchical(x, 2, metric="manhattan"), 'linkage="average"'),
        (
            lambda x: local.hierarchical(x, 2, linkage="single", micro_clusters=5),
            "no micro_clusters",
        ),
        (lambda x: local.hdbscan(x, 50), "fewer than min_points=50"),
        (lambda x: local.mst(x * 1e200, 2), "past the limit"),
        (lambda x: local.mst(x[:0], 2), "no valid rows"),
    ],
)
def test_bad_arguments(run, cause):
    with pytest.raises(InputError, match=cause):
        run(blobs(20))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_tiles_that_are_large_enough_for_rough_bounds_and_grids(metric):
    points = np.vstack([blobs(50_000), spiral(10_000) / 3 + 10])
    whole, tiled = (local.mst(points, 40, metric=metric, partitions=tiles) for tiles in (1, 3))
    assert (tiled.length, list(tiled.labels)) == (whole.length, list(whole.labels))
    whole, tiled = (local.hdbscan(points, 8, metric=metric, partitions=tiles) for tiles in (1, 3))
    np.testing.assert_array_equal(tiled.labels, whole.labels)
    np.testing.assert_array_equal(tiled.probability, whole.probability)
    whole, tiled = (local.graph(points, metric=metric, partitions=tiles) for tiles in (1, 3))
    np.testing.assert_array_equal(tiled.target, whole.target)
