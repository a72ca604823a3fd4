"""k-means on the local engine."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.errors import InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from sklearn import preprocessing
from sklearn.cluster import KMeans
from support import REAL_DATA, SAMPLES, blobs, distances, needs_real_data, real_table

INITS = ["auto", "kmeans++", "kmeans-parallel", "random", "random-partition", "ward"]
REPAIRS = ["random", "greedy", "epsilon-random", "epsilon-greedy", "mixed", "bipartition"]
IRIS = pd.read_csv(SAMPLES / "iris_fisher.csv").iloc[:, :4].to_numpy()


def assert_sound(points, found, k):
    """k distinct clusters with rows, each row at its nearest centre, and the true error."""
    points = np.asarray(points, float).reshape(len(points), -1)
    assert len(np.unique(found.centers, axis=0)) == len(set(found.labels)) == k
    nearest = cKDTree(found.centers).query(points)[0]
    np.testing.assert_allclose(found.distances, nearest, rtol=1e-12)
    np.testing.assert_allclose(
        np.linalg.norm(points - found.centers[found.labels], axis=1), nearest, rtol=1e-12
    )
    assert found.sse == pytest.approx((nearest**2).sum(), rel=1e-12)


@pytest.mark.parametrize(("dimensions", "k"), [(1, 3), (2, 20), (7, 9), (40, 13)])
@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0), (7, 0), (300, 0), (300, 1e-4)])
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_scikit_learn_from_the_same_centres(dimensions, k, max_iter, tol, weighted):
    points = blobs(3000, dimensions) + np.random.default_rng(1).normal(0, 9, (3000, dimensions))
    weight = np.random.default_rng(0).uniform(0.5, 1.5, 3000) if weighted else None
    tol = 0 if weighted else tol  # scikit-learn's variance ignores the weights
    theirs = KMeans(k, init=points[:k], n_init=1, max_iter=max_iter, tol=tol).fit(
        points, sample_weight=weight
    )
    ours = local.kmeans(
        points, initial_centers=points[:k], max_iter=max_iter, tol=tol, weight=weight
    )
    assert not ours.repairs
    np.testing.assert_array_equal(ours.labels, theirs.labels_)
    np.testing.assert_allclose(ours.centers, theirs.cluster_centers_, atol=1e-10)
    assert (ours.iterations, ours.sse) == (theirs.n_iter_, pytest.approx(theirs.inertia_))
    assert ours.errors == sorted(ours.errors, reverse=True)


@pytest.mark.parametrize("rows", [600, 90_000], ids=["whole", "sampled"])
@pytest.mark.parametrize(
    "options",
    [{"init": init} for init in INITS]
    + [{"init": "random-partition", "repair": repair} for repair in REPAIRS]
    + [{"batch_size": 200}, {"metric": "cosine"}, {"scale": "standard"}, {"scale": "robust"}],
    ids=str,
)
def test_order_partitions_and_threads_change_no_bit(rows, options):
    random = np.random.default_rng(0)
    points = blobs(rows, 3).round(2) + 0.005
    weight = random.choice([0, 0.1, 1, 7.3], rows) if "init" not in options else None
    expected = local.kmeans(points, 12, weight=weight, max_iter=8, threads=1, **options)
    order = random.permutation(rows)
    weight = None if weight is None else weight[order]
    for partitions in (None, 7):
        found = local.kmeans(
            points[order],
            12,
            weight=weight,
            max_iter=8,
            partitions=partitions,
            threads=3,
            **options,
        )
        np.testing.assert_array_equal(found.labels, expected.labels[order])
        np.testing.assert_array_equal(found.centers, expected.centers)
        assert (found.errors, found.repairs) == (expected.errors, expected.repairs)


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.sampled_from(INITS), st.sampled_from(REPAIRS), st.data())
def test_always_k_clusters(seed, init, repair, data):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 80), random.integers(1, 5)
    points = random.integers(-3, 4, shape) * random.choice([1, 0.1]) + random.choice([0, 1e9])
    k = data.draw(st.integers(1, len(np.unique(points, axis=0))))
    timing, max_iter = (
        data.draw(st.sampled_from(["first", "last"])),
        data.draw(st.sampled_from([0, 1, 300])),
    )
    found = local.kmeans(
        points, k, init=init, repair=repair, repair_timing=timing, max_iter=max_iter, seed=seed
    )
    assert_sound(points, found, k)
    assert (np.diff(np.bincount(found.labels)) <= 0).all()


@pytest.mark.parametrize(
    ("repair", "donor", "centres"),
    [
        ("greedy", 0, [1, 105.4, 9]),  # 9 is 6 from its mean; no row of the other is that far
        ("epsilon-greedy", 1, [3, 101.5, 108]),  # the second cluster costs 57.2, the first 50
        ("mixed", 1, [3, 101.5, 108]),
        ("bipartition", 1, [3, 101.5, 108]),
    ],
)
def test_one_repair_by_hand(repair, donor, centres):
    points = [0.0, 1, 2, 9, 100, 103, 107, 108, 109]
    found = local.kmeans(points, initial_centers=[3, 105, 1000], repair=repair, max_iter=1)
    assert found.repairs == [{"iteration": 1, "kind": "empty", "cluster": 2, "donor": donor}]
    np.testing.assert_allclose(np.sort(found.centers.ravel()), sorted(centres))


def test_coincident_centres_and_timing():
    start = [IRIS[0], IRIS[0], IRIS[100]]
    first = local.kmeans(IRIS, initial_centers=start)
    assert first.repairs[0] | {"donor": 0} == {
        "iteration": 1,
        "kind": "coincident",
        "cluster": 1,
        "donor": 0,
    }
    far = [IRIS[0], [99] * 4, IRIS[100]]
    unrepaired = local.kmeans(IRIS, initial_centers=far, repair="none")
    assert (unrepaired.empty_clusters, list(unrepaired.centers[1])) == (1, [99] * 4)
    last = local.kmeans(IRIS, initial_centers=far, repair_timing="last")
    assert last.repairs[0]["iteration"] == unrepaired.iterations > 1
    assert_sound(IRIS, last, 3)


def test_m_kmeans_counts_the_old_centre():
    found = local.kmeans([0, 2, 10], initial_centers=[4, 12, 99], repair="m-kmeans", max_iter=1)
    np.testing.assert_allclose(found.centers.ravel(), [2, 11, 99])
    assert found.empty_clusters == 1


@pytest.mark.parametrize("repair", REPAIRS)
def test_repairs_on_sampled_donors(repair):
    points = np.vstack([blobs(150_000), np.zeros((100_000, 2))])
    found = local.kmeans(points, initial_centers=np.full((30, 2), 500.0), repair=repair, max_iter=3)
    assert_sound(points, found, 30)


@pytest.mark.parametrize("init", INITS)
def test_few_distinct_points(init):
    assert local.kmeans(np.r_[np.zeros(10_000), 1:21] * 0.1, 21, init=init).sse == 0
    assert list(np.bincount(local.kmeans([[1, 2]] * 248 + [[3, 4]], 2, init=init).labels)) == [
        248,
        1,
    ]
    with pytest.raises(InputError, match="2 distinct points, but 3 clusters"):
        local.kmeans([0, 0, 1, 1], 3, init=init)


@pytest.mark.parametrize("repair", REPAIRS)
def test_given_centres_beyond_the_distinct_points(repair):
    with pytest.raises(InputError, match="2 distinct points, but 3 clusters"):
        local.kmeans([0, 0, 1, 1], initial_centers=[0, 1, 2], repair=repair)


def test_large_coordinates():
    noise = np.random.default_rng(0).integers(-4, 5, (400, 2)) / 64
    groups = np.arange(400) % 2
    singles = (noise + 250_000 + groups[:, None]).astype(np.float32)
    np.testing.assert_array_equal(local.kmeans(singles, 2).labels, groups)
    near_zero = local.kmeans(noise, initial_centers=noise[:5])
    np.testing.assert_array_equal(
        local.kmeans(noise + 2**30, initial_centers=noise[:5] + 2**30).labels, near_zero.labels
    )


@pytest.mark.parametrize("outlier", [1e12, 9.97e36, 1e99])
def test_an_outlier_costs_the_other_centres_no_precision(outlier):
    points = np.append(np.random.default_rng(0).normal(5, 1, 500), outlier)
    found = local.kmeans(points, 2)
    assert found.centers[0, 0] == pytest.approx(
        float(sum(map(Fraction, points[:-1])) / 500), rel=1e-15
    )
    assert_sound(points, found, 2)


@pytest.mark.slow
def test_ten_thousand_clusters():
    points = blobs(100_000)
    assert_sound(points, local.kmeans(points, 10_000), 10_000)


def test_a_heavy_point_and_a_rare_far_group_reach_the_sample():
    random = np.random.default_rng(0)
    spread, far = random.normal(size=(1_500_000, 2)), random.normal(size=(3, 2)) + 5000
    points = np.vstack([spread, np.full((500_000, 2), 30.0), far])
    for seed in range(3):
        assert list(np.bincount(local.kmeans(points, 3, seed=seed).labels)) == [
            1_500_000,
            500_000,
            3,
        ]


@pytest.mark.parametrize("scale", ["none", "standard", "minmax", "robust"])
def test_a_weight_counts_as_copies(scale):
    points, weight = blobs(400, 3).round(), np.random.default_rng(0).integers(0, 4, 400)
    weighted = local.kmeans(points, 6, weight=weight, scale=scale)
    repeated = local.kmeans(np.repeat(points, weight, axis=0), 6, scale=scale)
    np.testing.assert_array_equal(weighted.labels, repeated.predict(points))
    np.testing.assert_allclose(weighted.centers, repeated.centers)
    assert weighted.sse == pytest.approx(repeated.sse)


@pytest.mark.parametrize("rows", [4, 5, 6, 7, 500])
@pytest.mark.parametrize("scale", ["Standard", "MinMax", "Robust"])
def test_scaling_equals_scikit_learn(scale, rows):
    points = np.column_stack([(blobs(rows, 3) - 9) * [1, 1e4, 1e-3], np.full(rows, 0.1)])
    scaler = getattr(preprocessing, f"{scale}Scaler")().fit(points)
    ours = local.kmeans(points, initial_centers=points[:3], scale=scale.lower())
    theirs = local.kmeans(scaler.transform(points), initial_centers=scaler.transform(points[:3]))
    np.testing.assert_array_equal(ours.labels, theirs.labels)
    np.testing.assert_allclose(ours.distances, theirs.distances, atol=1e-9)
    np.testing.assert_allclose(ours.centers, scaler.inverse_transform(theirs.centers))


def test_cosine():
    points = blobs(500, 5) - 10
    found = local.kmeans(points, 4, metric="cosine", tol=0)
    units = preprocessing.normalize(points)
    means = pd.DataFrame(units).groupby(found.labels).sum()
    np.testing.assert_allclose(found.centers, preprocessing.normalize(means))
    np.testing.assert_allclose(
        found.distances, 1 - (units @ found.centers.T).max(axis=1), atol=1e-14
    )
    np.testing.assert_array_equal(found.predict(points * 100), found.labels)
    with pytest.raises(InputError, match="zero vector"):
        local.kmeans([[0, 0], [1, 0]], 1, metric="cosine")


def test_restarts_and_batches():
    points = blobs(5000, groups=12)
    errors = np.array(
        [
            [local.kmeans(points, 12, init="random", restarts=n, seed=seed).sse for n in (1, 4, 16)]
            for seed in range(4)
        ]
    )
    assert (np.diff(errors) <= 0).all()
    assert errors[:, 2].mean() < errors[:, 0].mean()
    full = local.kmeans(points, initial_centers=points[:12])
    batched = local.kmeans(points, initial_centers=points[:12], batch_size=500)
    assert_sound(points, batched, 12)
    assert (
        full.sse * 0.8 < batched.sse < (distances(points, points[:12]).min(axis=1) ** 2).sum() * 0.8
    )


@pytest.mark.parametrize(("k", "optimum"), [(3, 78.851441), (6, 39.039987), (10, 25.834055)])
def test_the_optimum_of_iris(k, optimum):
    """Aloise, Hansen and Liberti 2012."""
    assert local.kmeans(IRIS, k).sse == pytest.approx(optimum, rel=1e-6)


@needs_real_data
def test_known_optima():
    excess = []
    for case in pd.read_csv(REAL_DATA / "mssc/known_values.csv").itertuples():
        points = real_table(case.file).drop(columns="label", errors="ignore")
        excess.append(max(0, local.kmeans(points, case.k).sse / case.sse - 1))
    assert np.mean(excess) <= 0.001
    assert max(excess) <= 0.01


@needs_real_data
@pytest.mark.parametrize(
    "name", ["s1.csv", "a3.csv", "unbalance.csv", "birch1.parquet", "birch2.parquet"]
)
def test_every_true_cluster_gets_a_centre(name):
    table = real_table(f"shapes/{name}")
    truth = table.groupby("label")[["x", "y"]].mean().to_numpy()
    found = local.kmeans(table[["x", "y"]], len(truth))
    assert len(set(distances(found.centers, truth).argmin(axis=1))) == len(truth)


@needs_real_data
@pytest.mark.parametrize("repair", REPAIRS)
@pytest.mark.parametrize("timing", ["first", "last"])
def test_every_instance_of_the_thesis(repair, timing):
    cases = pd.read_csv(REAL_DATA / "classic/thesis_tables.csv")[
        ["instance", "k"]
    ].drop_duplicates()
    for name, ks in cases.groupby("instance").k:
        table = real_table(f"classic/{name}.csv").drop(columns="label", errors="ignore")
        points = table.fillna(table.median())
        for k in ks:
            found = local.kmeans(
                points, k, init="random-partition", repair=repair, repair_timing=timing
            )
            assert len(np.unique(found.centers, axis=0)) == len(set(found.labels)) == k


def test_invalid_rows_can_be_kept():
    found = local.kmeans([0, np.nan, 1, 9, 5], 2, weight=[1, 1, 1, 1, -1], on_invalid="keep")
    assert list(found.labels) == [0, local.INVALID, 0, 1, local.INVALID]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"k": None}, "k is required"),
        ({"X": [[np.nan]]}, "1 invalid row"),
        ({"X": np.empty((0, 2))}, "no valid rows"),
        ({"X": [1e200, 0]}, "past the limit"),
        ({"weight": [0, 0]}, "every row has the weight 0"),
        ({"weight": [1, -2]}, "the weight -2"),
        ({"weight": [1]}, "1 values for 2 rows"),
        ({"initial_centers": [[1, 2]]}, "2 features were given"),
        ({"initial_centers": [1, 2]}, "2 initial centres"),
        ({"initial_centers": [np.nan]}, "not finite"),
        ({"repair": "best"}, "repair must be one of"),
        ({"X": np.zeros((1, 70_000))}, "past the limit of 65,536"),
        ({"X": np.zeros((1, 60_000)), "k": 1_000_000}, "k times the features.*needs about"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        local.kmeans(**{"X": [0.0, 1.0], "k": 1} | arguments)


@pytest.mark.parametrize(
    ("outliers", "k"), [([(70, 70)], 4), ([(70, 70)] * 3, 4), ([(70, 70), (-3000, 900)], 5)]
)
def test_outliers_do_not_hide_the_groups_from_a_sweep(outliers, k):
    groups = np.repeat([(0, 0), (7, 0), (0, 7)], 30, axis=0)
    points = np.vstack([groups + np.random.default_rng(0).normal(size=(90, 2)), outliers])
    found = local.kmeans(points, "2..8")
    assert (len(found.centers), list(np.bincount(found.labels)[:3])) == (k, [30, 30, 30])
    assert "outliers left out" in found.choice


@pytest.mark.parametrize("deviations", [(1, 1), (5, 1), (1,) * 10])
def test_a_sweep_keeps_one_group_whole_beside_a_small_far_one(deviations):
    points = np.random.default_rng(0).normal(size=(500, len(deviations))) * deviations
    points[:10] += 200
    assert list(np.bincount(local.kmeans(points, "2..8").labels)) == [490, 10]


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
@pytest.mark.parametrize("unit", [2.0**-70, 1, -(2.0**70)])
def test_a_column_of_rounding_errors_is_constant(scale, unit):
    points = np.column_stack([[1, 2, 3, 4, 11, 12, 13, 14], np.tile([0.3, 0.1 + 0.2], 4) * unit])
    found = local.kmeans(points, 2, scale=scale)
    assert list(found.labels) == [0, 0, 0, 0, 1, 1, 1, 1]
    assert found.sse == pytest.approx(local.kmeans(points[:, :1], 2, scale=scale).sse)
    assert list(local.dbscan(points, 0.25, 2, scale=scale).labels) == [0, 0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
@pytest.mark.parametrize(("offset", "step"), [(1.8e15, 1), (5_400_000, 1e-3)])
def test_small_differences_on_a_large_offset_stay_a_feature(scale, offset, step):
    steps = np.array([[1], [2], [3], [4], [11], [12], [13], [14]])
    found = local.kmeans(offset + step * steps, 2, scale=scale)
    assert found.sse == pytest.approx(local.kmeans(steps, 2, scale=scale).sse, rel=1e-5)


@pytest.mark.parametrize("usual", [[0.0, 0.0], [0.3, 0.1 + 0.2]])
def test_robust_scaling_where_the_quartiles_coincide(usual):
    column = np.array([*usual * 9, usual[0] + 2000, usual[0] + 4000])
    found = local.kmeans(column[:, None], 1, scale="robust")
    assert found.sse == pytest.approx(len(column) * np.var(column / 3000))
