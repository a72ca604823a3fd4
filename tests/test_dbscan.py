"""DBSCAN on the local engine, which runs the same tiles and merge as Spark."""

import math

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.errors import CardumeError, InputError
from cardume.methods.dbscan import plan
from cardume.methods.dbscan.settings import DBSCANSettings
from cardume.methods.dbscan.spec import DBSCANMethod
from cardume.spatial.partition import Partition
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from support import (
    REAL_DATA,
    ball,
    blobs,
    brute_force_dbscan,
    fit_points,
    needs_real_data,
    real_table,
    spiral,
)

TILINGS = (None, 2, 7, 64)


def assert_exact(points, eps, min_points, tilings=TILINGS):
    labels, core = brute_force_dbscan(points, eps, min_points)
    for partitions in tilings:
        found = local.dbscan(points, eps, min_points, partitions=partitions)
        np.testing.assert_array_equal(found.core, core)
        np.testing.assert_array_equal(found.labels, labels)
    return found


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 400)), draw(st.sampled_from([1, 2, 2, 3, 3, 4, 5, 8, 12]))
    points = {
        "lattice": lambda: random.integers(-4, 5, shape) * draw(st.sampled_from([1, 0.1, 1 / 3])),
        "blobs": lambda: blobs(*shape, seed=random.integers(99)),
        "copies": lambda: random.normal(size=(12, shape[1]))[random.integers(12, size=shape[0])],
        "wide": lambda: random.standard_cauchy(shape).round(1),
    }[draw(st.sampled_from(["lattice", "blobs", "copies", "wide"]))]()
    points = points + draw(st.sampled_from([0.0, 0.0, 6.5e6]))
    # An eps that is exactly the distance of some pair.
    apart = np.sort(np.sqrt(((points - points[0]) ** 2).sum(axis=1)))
    eps = apart[int(draw(st.floats(0, 0.6)) ** 2 * len(apart))] or 1.0
    return points, eps, draw(st.integers(1, 12))


@settings(max_examples=500)
@given(problems(), st.integers(1, 64))
def test_equals_brute_force(problem, tiles):
    assert_exact(*problem, tilings=(None, tiles))


@pytest.mark.parametrize("dimensions", [1, 2, 3, 5])
def test_order_tiles_and_threads_never_matter(dimensions):
    points, eps = blobs(120_000, dimensions).round(3), [0, 0.001, 0.05, 0.2, 0, 0.45][dimensions]
    expected = local.dbscan(points, eps, 8, threads=1)
    assert len(expected.sizes) > 5
    order = np.random.default_rng(1).permutation(len(points))
    for partitions, threads in ((None, 4), (5, 2), (64, 3)):
        found = local.dbscan(points[order], eps, 8, partitions=partitions, threads=threads)
        np.testing.assert_array_equal(found.labels, expected.labels[order])
        np.testing.assert_array_equal(found.core, expected.core[order])


def assert_like_scikit_learn(points, eps, min_points, found):
    theirs = DBSCAN(eps=eps, min_samples=min_points, algorithm="kd_tree").fit(points)
    cores = theirs.core_sample_indices_
    np.testing.assert_array_equal(np.flatnonzero(found.core), cores)
    np.testing.assert_array_equal(found.labels < 0, theirs.labels_ < 0)
    assert adjusted_rand_score(found.labels[cores], theirs.labels_[cores]) == 1
    border = np.flatnonzero(~found.core & (found.labels >= 0))
    apart, nearest = (
        NearestNeighbors(algorithm="kd_tree").fit(points[cores]).kneighbors(points[border], 2)
    )
    clear = apart[:, 1] > apart[:, 0] * (1 + 1e-9)
    np.testing.assert_array_equal(
        found.labels[border[clear]], found.labels[cores[nearest[clear, 0]]]
    )


@pytest.mark.parametrize(("dimensions", "eps"), [(2, 0.1), (3, 0.3), (6, 0.9)])
def test_equals_scikit_learn(dimensions, eps):
    points = blobs(20_000, dimensions)
    assert_like_scikit_learn(points, eps, 10, local.dbscan(points, eps, 10))


def expected_rows():
    if not REAL_DATA.exists():
        return []
    rows = pd.read_csv(REAL_DATA / "dbscan_expected.csv")
    return [pytest.param(row, id=f"{row.file}-{row.metric}") for row in rows.itertuples()]


@needs_real_data
@pytest.mark.parametrize("case", expected_rows())
def test_real_data(case):
    table = real_table(case.file)
    chosen = (
        [c for c in table if c != "label"] if "all" in case.features else case.features.split(",")
    )
    points = table[chosen].to_numpy(float)
    eps = f"{case.eps}m" if case.metric == "haversine" else case.eps
    found = local.dbscan(points, eps, case.min_points, metric=case.metric)
    counts = len(found.sizes), found.core.sum(), (found.labels < 0).sum()
    assert counts == (case.clusters, case.core, case.noise)
    tiled = local.dbscan(points, eps, case.min_points, metric=case.metric, partitions=6)
    np.testing.assert_array_equal(tiled.labels, found.labels)
    np.testing.assert_array_equal(found.predict(points), found.labels)
    if case.metric == "euclidean":
        assert_like_scikit_learn(points, case.eps, case.min_points, found)


def test_worked_example():
    points = [(2, 10), (2, 5), (8, 4), (5, 8), (7, 5), (6, 4), (1, 2), (4, 9)]
    found = assert_exact(points, math.sqrt(10), 3)
    assert list(np.flatnonzero(found.core) + 1) == [3, 5, 6, 8]
    assert list(found.labels) == [0, -1, 1, 0, 1, 1, -1, 0]
    assert list(assert_exact(points, math.sqrt(10), 2).labels) == [0, 2, 1, 0, 1, 1, 2, 0]


@pytest.mark.parametrize("cut", [-1, -0.5, 0, 1e-9, 0.5, 1, 1.5])
@pytest.mark.parametrize(
    ("points", "labels", "core"),
    [
        ([-2, -2, -2, -1, 0, 1, 2, 2, 2], [0, 0, 0, 0, 0, 1, 1, 1, 1], [1, 1, 1, 1, 0, 1, 1, 1, 1]),
        ([0, 1, 2, 2], [0, 0, 0, 0], [0, 1, 0, 0]),
    ],
)
def test_a_border_row_on_a_tile_border(monkeypatch, cut, points, labels, core):
    two_tiles = Partition(np.array([0]), np.array([float(cut)]), np.array([[~0, ~1]]))
    monkeypatch.setattr(plan, "plan_partition", lambda *_: two_tiles)
    found = local.dbscan(points, 1, 4)
    assert (list(found.labels), list(found.core)) == (labels, core)


@pytest.mark.parametrize(
    ("points", "eps", "min_points", "labels"),
    [
        ([[1, 2]] * 5, 1, 5, [0] * 5),
        (np.empty((0, 2)), 1, 1, []),
        ([[3, 3]], 1, 1, [0]),
        ([[0, 0], [5, 5], [9, 9]], 1, 2, [-1] * 3),
        ([[0, 0], [20, 0], [32, 16]], 20, 2, [0] * 3),
        ([[0, 0, 0], [1, 1, 1]], math.sqrt(3), 2, [0, 0]),
        ([[0.0], [-0.0], [1.0]], 1, 3, [0] * 3),
        ([[0, 0], [1, 0]], 1, 2**31 - 1, [-1, -1]),
    ],
)
@pytest.mark.parametrize("partitions", [None, 3])
def test_small_cases(points, eps, min_points, labels, partitions):
    assert list(local.dbscan(points, eps, min_points, partitions=partitions).labels) == labels


def test_a_spiral_through_thin_tiles():
    assert set(assert_exact(spiral(), 1, 3).labels) == {0}
    assert set(assert_exact(np.linspace(0, 3, 500), 1, 5).labels) == {0}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_far_from_the_origin(dtype):
    points = np.random.default_rng(0).integers(0, 80, (1500, 2)) / 2
    shifted = local.dbscan((points + 6_500_000).astype(dtype), 1, 4)
    np.testing.assert_array_equal(shifted.labels, assert_exact(points, 1, 4).labels)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4])
@pytest.mark.parametrize("far", [1e5, 2.0**29, 2.0**34, 1e300, 1.7e308])
def test_vast_extents(dimensions, far):
    near = blobs(300, dimensions)
    points = np.vstack([near, near[:100] + far, np.full((1, dimensions), -far)])
    assert np.isfinite(assert_exact(points, 0.8, 4).centers).all()


# A quadratic method would need hours for each of these.
def test_millions_of_copies():
    assert list(local.dbscan(np.ones((5_000_000, 2)), 1, 5, partitions=4).sizes) == [5_000_000]
    assert list(local.dbscan(np.ones((500_000, 6)), 1, 5).sizes) == [500_000]


@pytest.mark.parametrize(("rows", "dimensions"), [(2_000_000, 2), (1_000_000, 3), (200_000, 9)])
def test_a_crowd_inside_one_ball(rows, dimensions):
    points = np.vstack([ball(rows, dimensions, 1), ball(rows // 9, dimensions, 3000, seed=1)])
    found = local.dbscan(points, 1, 10)
    assert found.core[:rows].all()
    assert not found.labels[:rows].any()


@pytest.mark.parametrize("dimensions", [2, 3, 5])
@pytest.mark.parametrize(("gap", "clusters"), [(1.001, 2), (0.98, 1)])
def test_two_crowds_almost_in_reach(dimensions, gap, clusters):
    first, second = (ball(300_000, dimensions, 0.1, seed) for seed in (0, 1))
    second += (gap + 0.2) / math.sqrt(dimensions)
    assert len(local.dbscan(np.vstack([first, second]), 1, 10).sizes) == clusters


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(2, 3), st.floats(0.9, 1.3))
def test_crowded_cells_equal_brute_force(seed, dimensions, apart):
    hotspots = [
        ball(300, dimensions, 0.1, seed + at) + at * apart / dimensions**0.5 for at in range(3)
    ]
    assert_exact(np.vstack(hotspots), 1, 5, tilings=[None])


@pytest.mark.parametrize("line", [lambda t: (t, 0 * t + 7), lambda t: (t, 2 * t)])
def test_tiles_are_balanced_on_a_line(line):
    points = np.column_stack(line(np.random.default_rng(0).exponential(500, 2000)))
    assert_exact(points, 0.5, 3)
    settings = DBSCANSettings(eps=0.5, min_points=3, partitions=8)
    found = fit_points(DBSCANMethod(), settings, points).clustering
    assert len(found.statistics["tiles"]) == 8
    assert max(load["rows"] for load in found.statistics["tiles"]) < 1.2 * 2000 / 8


def test_sizes_and_centres():
    points = blobs(200_000)
    found = local.dbscan(points, 0.05, 10, partitions=3)
    groups = pd.DataFrame(points)[found.labels >= 0].groupby(found.labels[found.labels >= 0])
    np.testing.assert_array_equal(found.sizes, groups.size())
    np.testing.assert_allclose(found.centers, groups.mean(), rtol=1e-10)


def test_a_tile_that_comes_back_different_is_noticed():
    from cardume.methods.dbscan.tiles import LocalLabels, TileNumbers, relabel

    tile = LocalLabels(origins=[], tile=0, fingerprint=1, packed=np.array([1]))
    with pytest.raises(CardumeError, match="must not change"):
        relabel(tile, TileNumbers(2, np.array([0, -1])))


def test_invalid_rows():
    points = blobs(300)
    expected = np.insert(local.dbscan(points, 1).labels, [5, 9], local.INVALID)
    points = np.insert(points, [5, 9], [[1, np.nan], [2, np.inf]], axis=0)
    with pytest.raises(InputError, match=r"X\[:, 1\].* 2 invalid rows.*nan in row 5"):
        local.dbscan(points, 1)
    for partitions in TILINGS:
        found = local.dbscan(points, 1, on_invalid="keep", partitions=partitions)
        np.testing.assert_array_equal(found.labels, expected)
    assert list(local.dbscan([np.nan], 1, on_invalid="keep", partitions=2).labels) == [
        local.INVALID
    ]


def test_any_array_layout_and_the_input_untouched():
    points = blobs(500).round()
    original, expected = points.copy(), local.dbscan(points, 1).labels
    frozen = points.copy()
    frozen.flags.writeable = False
    for form in (np.asfortranarray(points), points.astype(int), pd.DataFrame(points), frozen):
        np.testing.assert_array_equal(local.dbscan(form, 1).labels, expected)
    np.testing.assert_array_equal(points, original)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"eps": 0}, "eps must be"),
        ({"eps": math.nan}, "eps must be"),
        ({"eps": None}, "eps is required"),
        ({"min_points": 2.5}, "min_points must be a whole number"),
        ({"partitions": 0}, "partitions must be"),
        ({"on_invalid": "drop"}, "one of error, keep"),
        ({"X": [["a"]]}, "real numbers"),
        ({"X": [[1j]]}, "real numbers"),
        ({"X": [[1, 2], [3]]}, "real numbers"),
        ({"X": np.zeros((2, 2, 2))}, "shape"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        local.dbscan(**{"X": [[0.0]], "eps": 1} | arguments)
