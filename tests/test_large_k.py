"""k-means with hundreds of clusters and more, and float32 features."""

import pickle

import numpy as np
import pytest
from cardume import local
from cardume.data.array_blocks import array_rows
from cardume.data.excerpts import Excerpt
from cardume.data.space import Space
from cardume.methods.trees.tiles import distinct_tiles, plan_tiles
from cardume.metrics import METRICS
from cardume.spatial.many_centres import has_index, nearest_centres
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from support import embeddings


@settings(max_examples=25)
@given(
    st.sampled_from([(2, 2100), (5, 2100), (24, 2200), (70, 300), (300, 70)]),
    st.sampled_from(["normal", "lattice", "far groups", "outlier"]),
    st.integers(0, 2**32),
)
def test_the_nearest_of_many_centres_is_exact(shape, kind, seed):
    (axes, k), random = shape, np.random.default_rng(seed)
    rows = random.normal(size=(k + 150, axes))
    if kind == "lattice":  # with many ties, and in few axes with identical centres
        rows = np.rint(rows)
    elif kind == "far groups":
        rows[::2] += 1e7
    elif kind == "outlier":
        rows[[0, -1]] *= 1e40
    centres, points = rows[:k], rows[k - 20 :]
    assert has_index(centres)
    labels, squares = nearest_centres(points, centres)
    order = np.lexsort(centres.T[::-1])
    true = cdist(points, centres[order], "sqeuclidean")
    assert squares == pytest.approx(true.min(axis=1))
    assert labels[:-1].tolist() == order[true.argmin(axis=1)][:-1].tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_k_beats_scikit_learn_with_exact_labels_in_any_order(metric):
    rows = embeddings()
    found = local.kmeans(rows, 520, metric=metric)
    assert found.labels.tolist() == cdist(rows, found.centers, metric).argmin(axis=1).tolist()
    assert np.bincount(found.labels).min() > 0
    if metric == "euclidean":
        assert found.sse < KMeans(520, random_state=0).fit(rows).inertia_
    order = np.random.default_rng(0).permutation(len(rows))
    again = local.kmeans(rows[order].astype(float), 520, metric=metric, partitions=3, threads=1)
    assert again.labels.tolist() == found.labels[order].tolist()
    assert again.sse == found.sse


def test_a_large_k_finds_separate_groups_of_any_size():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), random.integers(2, 30, 600))
    rows = random.normal(0, 20, (600, 32))[groups] + random.normal(size=(len(groups), 32))
    assert len(set(zip(local.kmeans(rows, 600).labels, groups, strict=True))) == 600


@pytest.mark.parametrize("fault", ["far halves", "coarse column", "fill values"])
def test_a_large_k_starts_well_where_bytes_are_too_coarse(fault):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 24))[random.integers(300, size=2000)] + random.normal(
        0, 0.05, (2000, 24)
    )
    if fault == "far halves":
        rows[:1000] += 500
    elif fault == "coarse column":
        rows[:, 0] = 1e4 * random.integers(3, size=2000)
    else:
        rows[[0, 1, 2], [0, 1, 2]] = 1e20
    assert local.kmeans(rows, 512).sse <= 1.1 * local.kmeans(rows, 512, init="kmeans++").sse


@pytest.mark.parametrize("spare", [0, 1, 40])
def test_a_large_k_takes_nearly_as_few_points_of_very_unequal_weight(spare):
    random = np.random.default_rng(0)
    rows = (
        random.normal(size=(512 + spare, 24)) * 1e-3
        + random.integers(2, size=(512 + spare, 1)) * 1e4
    )
    found = local.kmeans(rows, 512, weight=10 ** random.uniform(-20, 20, len(rows)))
    assert len(set(found.labels)) == 512


@pytest.mark.parametrize(
    "repair", ["greedy", "random", "epsilon-random", "epsilon-greedy", "mixed", "bipartition"]
)
def test_every_repair_works_among_many_centres(repair):
    start = embeddings()[:300].repeat(2, axis=0)
    found = local.kmeans(embeddings()[:1500], initial_centers=start, repair=repair, max_iter=3)
    assert len(found.repairs) >= 300
    assert len(set(found.labels)) == 600


def test_float32_stays_float32_in_blocks_tiles_and_shuffles():
    rows = array_rows(embeddings())
    (block,) = rows.blocks.collect()
    assert np.shares_memory(block.features, embeddings())
    (tile,) = distinct_tiles(rows, plan_tiles(rows, Space(METRICS["cosine"]), 1, 1)).collect()
    for value in (Excerpt.of(block), tile):
        assert len(pickle.dumps(value)) < 1.05 * embeddings().nbytes
    assert np.array_equal(pickle.loads(pickle.dumps(tile)).points, tile.points)


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize(
    ("method", "argument"),
    [
        (local.dbscan, 0.25),
        (local.hdbscan, 10),
        *((getattr(local, name), 4) for name in ("kmeans", "kmedoids", "mixture", "bisecting")),
        *((getattr(local, name), 4) for name in ("mst", "spectral", "hierarchical")),
    ],
)
def test_float32_gives_the_result_of_its_values_in_float64(method, argument, scale):
    rows = embeddings()[::8, :12].copy()
    narrow, wide = (method(each, argument, scale=scale) for each in (rows, rows.astype(float)))
    assert narrow.labels.tolist() == wide.labels.tolist()
    assert narrow.clusters.equals(wide.clusters)
