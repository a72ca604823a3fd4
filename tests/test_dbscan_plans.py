"""Hotspots, pairs, products, pages and tiled prediction all give the labels of the definition."""

from dataclasses import replace

import numpy as np
import pytest
from cardume import local
from cardume.data import tiling
from cardume.data.array_blocks import array_rows, to_columns
from cardume.data.layout import NO_FEATURES
from cardume.data.sources import Table
from cardume.errors import InputError
from cardume.methods.dbscan import hotspots as hotspots
from cardume.methods.dbscan import listing, plan
from cardume.methods.dbscan.predict_in_tiles import predict_in_tiles
from cardume.methods.dbscan.settings import DBSCANSettings
from cardume.methods.dbscan.spec import DBSCANMethod
from cardume.spatial import neighbours
from cardume.spatial.distance import Radius
from cardume.spatial.norms import EUCLIDEAN
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from support import (
    assert_same_clusters,
    ball,
    blobs,
    brute_force_dbscan,
    distances,
    fit_points,
    fit_table,
    shuffled_into,
)


def in_blocks(points, weight=None, time_and_keys=None, blocks=5):
    rows = array_rows(points, weight, time_and_keys=time_and_keys)
    (whole,) = rows.blocks.collect()
    return replace(rows, blocks=shuffled_into(whole, blocks))


def columns_of(labelled, count):
    return to_columns(labelled, count)


def run(points, eps, min_points, tiles, metric="euclidean", weight=None, time=None, time_eps=None):
    settings = DBSCANSettings(
        eps=eps, min_points=min_points, metric=metric, time_eps=time_eps, partitions=tiles
    )
    result = fit_points(
        DBSCANMethod(), settings, points, 5, weight=weight, time=time, time_eps=time_eps
    )
    return result.clustering, columns_of(result.labelled, len(points))


@st.composite
def crowded_inputs(draw):
    """A few hotspots about eps apart, in a haze whose rows count, join and border them."""
    random, dimensions = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 4))
    width, spots = draw(st.sampled_from([0, 0.02, 0.1, 0.3])), draw(st.integers(1, 3))
    centres = np.outer(np.cumsum(random.uniform(0.9, 2.2, spots)), np.eye(dimensions)[0])
    hotspot = (
        centres[random.integers(spots, size=900)] + random.normal(size=(900, dimensions)) * width
    )
    haze = centres.mean(axis=0) + random.normal(size=(draw(st.integers(0, 120)), dimensions)) * 2
    points, extras = np.vstack([hotspot, haze]).round(draw(st.sampled_from([1, 2, 9]))), {}
    extras["metric"] = draw(st.sampled_from(["euclidean", "euclidean", "manhattan", "chebyshev"]))
    if draw(st.booleans()):
        extras["weight"] = random.choice([0, 0.25, 1, 1, 3], len(points))
    if draw(st.booleans()):
        extras |= {"time": random.geometric(0.7, len(points)), "time_eps": 1.0}
    return points, draw(st.sampled_from([2, 5, 20, 60])), extras


@pytest.mark.parametrize("pairs_from", [1, 99], ids=["pairs", "halos"])
@pytest.mark.slow
def test_hotspots_equal_brute_force(monkeypatch, pairs_from):
    monkeypatch.setattr(plan, "PAIRS_FROM_AXES", pairs_from)
    monkeypatch.setattr(plan, "sample_size", lambda *_: 450)  # so that the sample misses rows
    crowded = []

    @settings(max_examples=120)
    @given(crowded_inputs(), st.integers(3, 12))
    def check(problem, tiles):
        points, min_points, extras = problem
        labels, core = brute_force_dbscan(points, 1.0, min_points, **extras)
        found, columns = run(points, 1.0, min_points, tiles, **extras)
        np.testing.assert_array_equal(columns["role"] == 2, core)
        np.testing.assert_array_equal(columns["cluster"], labels)
        np.testing.assert_array_equal(found.shares, np.bincount(labels[labels >= 0]) / len(points))
        assert found.statistics["crowd_rows"] + sum(
            load["rows"] for load in found.statistics["tiles"]
        ) == len(points)
        crowded.append(found.statistics["crowd_rows"] > 0)

    check()
    assert np.mean(crowded) > 0.5


@pytest.mark.parametrize(
    "hotspot",
    [
        lambda: ball(450_000, 2, 1),
        lambda: np.zeros((450_000, 2)),
        lambda: np.random.default_rng(0).normal(size=(450_000, 2)),
        lambda: np.vstack([ball(225_000, 2, 0.1), ball(225_000, 2, 0.1, 1) + 1.201 / 2**0.5]),
    ],
    ids=["ball", "copies", "bell", "rivals"],
)
def test_no_tile_holds_a_crowd(hotspot):
    points = np.vstack([hotspot(), ball(50_000, 2, 200, seed=2)])
    found, columns = run(points, 1.0, 10, 16)
    np.testing.assert_array_equal(columns["cluster"], local.dbscan(points, 1, 10).labels)
    assert (
        max(load["rows"] + load["halo_rows"] for load in found.statistics["tiles"])
        < 3 * len(points) / 16
    )


def test_a_vast_fringe_sends_the_crowd_to_the_tiles(monkeypatch):
    monkeypatch.setattr(hotspots, "MAX_FRINGE_VALUES", -1)
    points = np.vstack([ball(40_000, 2, 0.3), ball(2_000, 2, 9, seed=2)])
    found, columns = run(points, 1.0, 10, 8)
    assert not found.statistics["crowd_rows"]
    np.testing.assert_array_equal(columns["cluster"], local.dbscan(points, 1, 10).labels)


def embeddings(rows, dimensions, seed=0):
    """Topics of many widths, with some copies."""
    random = np.random.default_rng(seed)
    topics, widths = (
        random.normal(size=(rows // 20, dimensions)),
        random.uniform(0.1, 0.6, rows // 20),
    )
    topic = random.zipf(1.2, rows) % len(topics)
    points = topics[topic] + random.normal(size=(rows, dimensions)) * widths[topic, None]
    return points[random.integers(rows, size=rows)]


@pytest.mark.parametrize(
    ("dimensions", "offset"), [(20, 0), (70, 0), (70, 1e6), (130, 0), (1100, 0)]
)
def test_products_equal_brute_force(monkeypatch, dimensions, offset):
    monkeypatch.setattr(neighbours, "_VISIT_COST", 1e9)
    random, rows = np.random.default_rng(1), 2100
    points = (embeddings(rows, dimensions) * 4).round() + offset * random.integers(
        2, size=(rows, 1)
    )
    eps = float(np.sqrt(round(3.3 * dimensions)))  # whole squares: many pairs are exactly eps apart
    radius = Radius(EUCLIDEAN, 0.0, dimensions, np.empty(0)).within(eps)
    assert neighbours.Search(points, points, radius, 6).screens
    weighted = {"weight": random.choice([0, 0.5, 1, 4], rows)}
    for extras in [{}, weighted | {"time": random.integers(5, size=rows), "time_eps": 2}][
        : 1 + (dimensions < 100)
    ]:
        labels, core = brute_force_dbscan(points, eps, 6, **extras)
        assert 0 < core.sum() < (labels >= 0).sum() < rows
        for tiles, threads in ((None, 1), (None, 3), (2, 2)):
            found = local.dbscan(points, eps, 6, partitions=tiles, threads=threads, **extras)
            np.testing.assert_array_equal(found.core, core)
            np.testing.assert_array_equal(found.labels, labels)


def test_pairs_of_tiles_and_prediction_by_products():
    points = embeddings(12_000, 96)
    theirs, found = (
        DBSCAN(eps=0.12, min_samples=5, metric="cosine").fit(points),
        local.dbscan(points, 0.12, metric="cosine"),
    )
    np.testing.assert_array_equal(np.flatnonzero(found.core), theirs.core_sample_indices_)
    assert_same_clusters(found.labels[found.core], theirs.labels_[found.core])
    np.testing.assert_array_equal(found.predict(points), found.labels)
    paired, columns = run(points, 0.12, 5, 2, "cosine")
    np.testing.assert_array_equal(columns["cluster"], found.labels)
    assert (paired.statistics["in_pairs"], len(paired.statistics["tiles"])) == (True, 3)


def test_a_value_too_far_out_for_float32():
    points = embeddings(2100, 70)
    expected = local.dbscan(points[1:], 4).labels
    points[0] = 1e200
    np.testing.assert_array_equal(local.dbscan(points, 4).labels[1:], expected)


@pytest.mark.parametrize("tiles", [1, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_clusters_come_in_pages(monkeypatch, tiles, weighted):
    points, weight = blobs(30_000).round(2), np.arange(30_000) % 3 / 2 if weighted else None
    expected = local.dbscan(points, 0.03, 2, weight=weight)
    monkeypatch.setattr(listing, "PAGE_VALUES", 1000)
    found = local.dbscan(points, 0.03, 2, weight=weight, partitions=tiles)
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.centers, expected.centers)
    settings = DBSCANSettings(eps=0.03, min_points=2, partitions=tiles)
    pages = [len(page) for page in fit_points(DBSCANMethod(), settings, points).cluster_pages()]
    assert max(pages) < sum(pages) / 3


@pytest.mark.parametrize("tile_bytes", [2**30, 2000], ids=["at once", "in turns"])
def test_a_large_model_predicts_in_tiles(monkeypatch, tile_bytes):
    monkeypatch.setattr(tiling, "TILE_BYTES", tile_bytes)
    points, time = blobs(4000).round(1), np.arange(4000) % 7
    points[:2000] = points[0]  # too many for one sub-partition
    found, columns = run(points, 0.25, 5, 1, time=time, time_eps=2.0)
    model, rows = found.model(), in_blocks(points, time_and_keys=time[:, None].astype(float))
    labelled = predict_in_tiles(model.neighbourhood, model.cores, model.count, rows, 6)
    assert max(len(part.block) for part in labelled.collect()) < 1200
    for name, values in columns_of(labelled, len(points)).items():
        np.testing.assert_array_equal(values, columns[name])


def test_limits_are_checked_before_the_work(monkeypatch):
    rows = replace(in_blocks(embeddings(3000, 12)), distributed=True)
    monkeypatch.setattr(plan, "MAX_PAIRED_ROWS", 1000)
    with pytest.raises(InputError, match="limit of 1,000"):
        fit_table(
            DBSCANMethod(), DBSCANSettings(eps=3.0, partitions=4), Table(rows, NO_FEATURES, None)
        )
    monkeypatch.setattr(tiling, "MAX_TILE_BYTES", 1000)
    with pytest.raises(InputError, match="one tile would hold"):
        fit_table(
            DBSCANMethod(), DBSCANSettings(eps=3.0, partitions=1), Table(rows, NO_FEATURES, None)
        )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_suggested_eps_on_all_rows(metric):
    points, weight = blobs(1500, 2 + (metric == "cosine")) - 5, 1 + np.arange(1500) % 3
    found = local.suggest_eps(points, 8, metric=metric, weight=weight)
    repeated = points.repeat(weight, axis=0)
    needed = np.sort(np.sort(distances(repeated, repeated, metric))[:, 7])
    np.testing.assert_allclose(found.curve, needed[7::15], rtol=1e-6, atol=1e-12)
    assert found.eps in [prospect.eps for prospect in found.prospects]
    for eps, core, noise in found.prospects:
        exact = local.dbscan(repeated, eps, 8, metric=metric)
        assert (core, noise) == pytest.approx((exact.core.mean(), (exact.labels < 0).mean()))


def test_suggested_eps_from_a_sample():
    points, groups = blobs(200_000), np.arange(200_000) % 3
    points[:60_000] = 5  # copies count as the rows that they are
    found = local.suggest_eps(points, 10, group_by=groups)
    assert found.sampled < 5000
    assert 0.02 < found.prospects[2].noise < 0.15  # a tenth of the other rows is uniform noise
    for eps, core, noise in found.prospects:
        exact = local.dbscan(points, eps, 10, group_by=groups)
        assert (core, noise) == pytest.approx(
            (exact.core.mean(), (exact.labels < 0).mean()), abs=0.025
        )
    again = local.suggest_eps(points[::-1], 10, group_by=groups[::-1], partitions=5)
    assert again.prospects == found.prospects


@pytest.mark.parametrize(
    ("points", "cause"),
    [(np.zeros(9), "copies"), (np.arange(3), "never have 5"), (np.empty(0), "no valid rows")],
)
def test_no_eps_to_suggest(points, cause):
    with pytest.raises(InputError, match=cause):
        local.suggest_eps(points)


def test_suggestions_on_a_lattice_and_with_tiny_weights():
    lattice = np.stack(np.divmod(np.arange(3600), 60), axis=1) * 0.1
    assert local.dbscan(lattice, local.suggest_eps(lattice).eps).core.sum() == 58 * 58
    points, weight = blobs(60_000), np.where(np.arange(60_000) % 10, 1, 1e-6)
    found = local.suggest_eps(points, weight=weight)
    core = np.average(local.dbscan(points, found.eps, weight=weight).core, weights=weight)
    assert found.prospects[2].core == pytest.approx(core, abs=0.025)


def test_a_crowd_of_many_dimensions_goes_to_the_tree():
    points, radius = np.ones((5000, 64)), Radius(EUCLIDEAN, 1.0, 64, np.empty(0))
    assert not neighbours.Search(points, points, radius, 5).screens
