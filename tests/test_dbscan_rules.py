"""Metrics, weights, groups and time, alone and together, on the local engine."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.errors import InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from support import assert_same_clusters, blobs, brute_force_dbscan, distances

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]


def on_the_globe(random, rows):
    """Around both poles, the antimeridian and Greenwich, with some longitudes past 180."""
    spots = np.array([[89.5, 0], [-90, 0], [10, 180], [51, 0], [-30, -100]])[
        random.integers(5, size=rows)
    ]
    latitudes = spots[:, 0] + random.normal(size=rows)
    latitudes = np.where(abs(latitudes) > 90, np.sign(latitudes) * 180 - latitudes, latitudes)
    longitudes = spots[:, 1] + random.normal(size=rows) * np.where(abs(spots[:, 0]) > 80, 200, 1)
    return np.column_stack([latitudes, longitudes % 360 - 360 * random.integers(2, size=rows)])


@st.composite
def problems(draw):
    random, rows = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(2, 400))
    metric, dimensions = draw(st.sampled_from(METRICS)), draw(st.sampled_from([1, 2, 3, 5, 10]))
    share = draw(st.floats(0.05, 0.6)) ** 2
    if metric in ("cosine", "haversine"):  # rounding would decide a tie, so eps falls between pairs
        points = (
            on_the_globe(random, rows)
            if metric == "haversine"
            else blobs(rows, dimensions + 1, rows) - 9
        )
        points = points[random.integers(rows, size=rows)]
        eps = np.quantile(distances(points[:1], points, metric), share) * 1.001 + 1e-6
    else:
        points = (
            random.integers(-5, 6, (rows, dimensions)) / 3
            if draw(st.booleans())
            else blobs(rows, dimensions, rows)
        )
        eps = np.quantile(distances(points[:1], points, metric), share, method="lower") or 1.0
    extras = {"metric": metric}
    if draw(st.booleans()):
        extras["weight"] = random.choice([0, 0.25, 0.5, 1, 1, 2, 20], rows)
    if draw(st.booleans()):
        extras["group_by"] = random.zipf(1.8, rows) % draw(st.integers(1, 9))
    if draw(st.booleans()):
        extras |= {"time": random.integers(12, size=rows), "time_eps": draw(st.integers(0, 4))}
    return points, float(eps), draw(st.integers(1, 10)), extras


@settings(max_examples=500)
@given(problems(), st.integers(2, 24))
def test_equals_brute_force(problem, tiles):
    points, eps, min_points, extras = problem
    labels, core = brute_force_dbscan(points, eps, min_points, **extras)
    eps = f"{eps}m" if extras["metric"] == "haversine" else eps
    found = local.dbscan(points, eps, min_points, **extras)
    np.testing.assert_array_equal(found.core, core)
    assert_same_clusters(found.labels, labels)
    assert list(found.sizes) == sorted(found.sizes, reverse=True)
    if extras["metric"] in METRICS[:3] and "group_by" not in extras:
        np.testing.assert_array_equal(found.labels, labels)

    time_and_keys = {name: extras.get(name) for name in ("time", "group_by")}
    np.testing.assert_array_equal(found.predict(points, **time_and_keys), found.labels)

    order = np.random.default_rng(tiles).permutation(len(points))
    shuffled = {name: value[order] if np.ndim(value) else value for name, value in extras.items()}
    tiled = local.dbscan(points[order], eps, min_points, partitions=tiles, **shuffled)
    np.testing.assert_array_equal(tiled.labels, found.labels[order])
    np.testing.assert_array_equal(tiled.core, core[order])


@pytest.mark.parametrize("metric", METRICS[:3])
def test_new_rows_join_their_nearest_core(metric):
    points, new = blobs(1500).round(1), blobs(3000, seed=0).round(1) + 0.05
    found = local.dbscan(points, 0.3, 5, metric=metric)
    weight = np.repeat([1, 0], [1500, 3000])
    expected, _ = brute_force_dbscan(np.vstack([points, new]), 0.3, 5, metric, weight)
    np.testing.assert_array_equal(found.predict(new), expected[1500:])
    with pytest.raises(InputError, match="2 features"):
        found.predict(np.zeros((3, 3)))


@pytest.mark.parametrize(
    ("points", "eps", "labels"),
    [
        ([[0, 179.9999], [0, -179.9999], [0, 179.9]], "25m", [0, 0, -1]),
        ([[89.9, longitude] for longitude in range(0, 360, 10)], "2km", [0] * 36),
        ([[90, 0], [90, 77], [-90, 0]], "1e-9 m", [0, 0, -1]),
        ([[5, 359.9999], [5, 0.0001], [7, 200], [7, -160]], "0.02 Miles", [0, 0, 1, 1]),
        ([[0, 0], [0, 180]], "30000km", [0, 0]),
        ([[0, 0], [0, 1]], "111195.081m", [0, 0]),
        ([[0, 0], [0, 1]], "111195.079m", [-1, -1]),
    ],
)
def test_the_globe(points, eps, labels):
    assert list(local.dbscan(points, eps, 2, metric="haversine").labels) == labels


def test_centres_on_the_globe():
    points = [[10, 179.5], [10, -179.5], [10, 180], *([-89.9, at] for at in (0, 90, 180, 270))]
    pole, date_line = local.dbscan(points, "100km", 2, metric="haversine").centers
    np.testing.assert_allclose(
        [pole[0], date_line[0], abs(date_line[1])], [-90, 10, 180], atol=1e-3
    )


def test_cosine_sees_directions():
    points = np.array([[0.3, 0.7, 0.1]]) * [[1], [2], [100], [-1], [0]]
    found = local.dbscan(points, 1e-20, 3, metric="cosine", on_invalid="keep")
    assert list(found.labels) == [0, 0, 0, -1, local.INVALID]
    scaled = local.dbscan([[1, 1], [2, 1], [1, 2]], 0.9, 2, metric="cosine", scale="minmax")
    assert list(scaled.labels) == [-1] * 3  # the first row loses its direction


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)],
)
def test_scaling(scale, scaler):
    points = blobs(800) * [1, 1000]
    found = local.dbscan(points, 0.03, scale=scale, partitions=3)
    np.testing.assert_array_equal(
        found.labels, brute_force_dbscan(scaler().fit_transform(points), 0.03, 5)[0]
    )
    np.testing.assert_allclose(found.centers[0], points[found.labels == 0].mean(axis=0))


@pytest.mark.parametrize("dimensions", [2, 4])
def test_weighted_equals_repeated(dimensions):
    points, weight = blobs(3000, dimensions), np.random.default_rng(0).integers(0, 5, 3000)
    weighted = local.dbscan(points, dimensions**2 / 30, 12, weight=weight)
    repeated = local.dbscan(points.repeat(weight, axis=0), dimensions**2 / 30, 12)
    np.testing.assert_array_equal(weighted.labels.repeat(weight), repeated.labels)
    np.testing.assert_array_equal(weighted.sizes, repeated.sizes)
    np.testing.assert_allclose(weighted.centers, repeated.centers)


@pytest.mark.parametrize(
    ("weight", "min_points", "core"),
    [
        ([5], 5, True),
        ([0.3, 0.7], 1, True),
        ([0.1] * 30, 3, True),
        ([0.999999999], 1, False),
        ([1e18] * 9, 7, True),
    ],
)
def test_weights_add_up_as_written(weight, min_points, core):
    assert set(local.dbscan(np.zeros(len(weight)), 1, min_points, weight=weight).core) == {core}


def test_groups():
    assert set(local.dbscan(np.zeros(8), 1, 5, group_by=list("abababab")).labels) == {-1}
    keys = pd.DataFrame(
        {"a": ["x", "x", "xy", "xy", None, None, ""], "b": ["yz", "yz", "z", "z", "", "", None]}
    )
    labels = local.dbscan(np.zeros(7), 1, 2, group_by=keys).labels
    assert_same_clusters(labels, [0, 0, 1, 1, 2, 2, -1])
    numbers = np.array([2**62, 2**62 + 1, 7] * 2)
    as_text = local.dbscan(np.zeros(6), 1, 2, group_by=numbers.astype(str)).labels
    np.testing.assert_array_equal(local.dbscan(np.zeros(6), 1, 2, group_by=numbers).labels, as_text)
    assert len(set(as_text)) == 3


def test_one_huge_group_among_many_tiny_ones():
    random = np.random.default_rng(0)
    points, groups = blobs(150_000), random.choice([0, 1, 2], 150_000, p=[0.5, 0.05, 0.45])
    groups = np.where(groups == 2, random.integers(2, 6000, 150_000), groups)
    found = local.dbscan(points, 0.7, 4, group_by=groups, threads=2)
    apart = local.dbscan(points + np.column_stack([groups * 64, 0 * groups]), 0.7, 4)
    np.testing.assert_array_equal(found.core, apart.core)
    assert_same_clusters(found.labels, apart.labels)
    np.testing.assert_array_equal(
        local.dbscan(points, 0.7, 4, group_by=groups, partitions=8).labels, found.labels
    )


def test_space_and_time_are_separate_limits():
    time = np.array(["2024-03-01T10:00", "2024-03-01T10:09", "2024-03-01T10:19:01"], "M8[ns]")
    for span in (
        "10min",
        "600 s",
        "PT10M",
        "PT0.16667H",
        "00:10:00",
        "10 Minutes",
        dt.timedelta(minutes=10),
        np.timedelta64(10, "m"),
    ):
        assert list(local.dbscan([0, 0.9, 0.9], 1, 2, time=time, time_eps=span).labels) == [
            0,
            0,
            -1,
        ]
    days = [dt.date(2024, 2, 28), dt.date(2024, 3, 6), dt.date(2024, 3, 14)]
    for span in ("7d", "1w", "1 week", "7 days", "168H", "6d 24h"):
        assert list(local.dbscan([0, 0, 0], 1, 2, time=days, time_eps=span).labels) == [0, 0, -1]


MOMENTS = pd.to_datetime("2023-12-30 22:00") + pd.to_timedelta(
    np.cumsum([0, 600, 601] * 300) * 3, "s"
)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M:%S.000", "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p", "%-m/%-d/%y %-H:%M:%S", "%d.%m.%Y, %H:%M:%S", "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y at %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT", " %Y%m%d%H%M%S ",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)  # fmt: skip
def test_spellings_of_time(spelling):
    expected = local.dbscan(np.zeros(900), 1, 2, time=MOMENTS, time_eps="30min")
    assert len(expected.sizes) == 300
    found = local.dbscan(np.zeros(900), 1, 2, time=MOMENTS.strftime(spelling), time_eps="30min")
    np.testing.assert_array_equal(found.labels, expected.labels)


def test_a_year_that_may_come_first():
    unclear = {
        "X": [0, 0],
        "eps": 1,
        "min_points": 2,
        "time": ["24/03/01", "24/03/02"],
        "time_eps": "1d",
    }
    with pytest.raises(InputError, match="year may come first"):
        local.dbscan(**unclear)
    assert [local.dbscan(**unclear, date_order=order).labels[0] for order in ("ymd", "dmy")] == [
        0,
        -1,
    ]
    hours = ["2024-03-01T10", "2024-03-01 11", "unknown"]
    assert list(
        local.dbscan([0, 0, 0], 1, 2, time=hours, time_eps="1h", on_invalid="keep").labels
    ) == [0, 0, -2]


def test_predicting_beside_a_long_stay():
    time = np.r_[0:200_000, 400_000:600_000]
    found = local.dbscan(np.zeros(len(time)), 1, time=time, time_eps=80_000)
    new = np.arange(-100_000, 700_000, 3) + 0.5
    expected = np.select(
        [abs(new - middle) <= 179_999.5 for middle in (99_999.5, 499_999.5)], [0, 1], -1
    )
    np.testing.assert_array_equal(found.predict(np.full(len(new), 0.5), time=new), expected)


def test_time_zones_and_date_order():
    zoned = ["2024-03-01 12:00+02:00", "1 Mar 2024 05:00 -0500", "2024-03-01 12:00Z"]
    assert list(local.dbscan([0, 0, 0], 1, 2, time=zoned, time_eps="0s").labels) == [0, 0, -1]
    unclear = {
        "X": [0, 0],
        "eps": 1,
        "min_points": 2,
        "time": ["01/02/2024", "02/02/2024"],
        "time_eps": "1d",
    }
    with pytest.raises(InputError, match=r"'01/02/2024'.*date_order="):
        local.dbscan(**unclear)
    assert [local.dbscan(**unclear, date_order=order).labels[0] for order in ("dmy", "mdy")] == [
        0,
        -1,
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"metric": "haversine"}, "needs a unit"),
        ({"eps": "5km", "metric": "euclidean"}, 'needs metric="haversine"'),
        ({"eps": "5 parsecs", "metric": "haversine"}, "eps must be"),
        ({"eps": "-5km", "metric": "haversine"}, "eps must be"),
        ({"eps": "5km", "metric": "haversine", "scale": "standard"}, "no scale"),
        ({"eps": "5km", "metric": "haversine", "X": [[120, 30]]}, "120.*swapped"),
        ({"eps": "5km", "metric": "haversine", "X": [[1, 999]]}, "no longitude"),
        ({"eps": "5km", "metric": "haversine", "X": [[1, 2, 3]]}, "2 features"),
        ({"metric": "cosine"}, "zero vector"),
        ({"weight": [-1]}, "weight -1"),
        ({"weight": [1e19]}, "past the limit"),
        ({"group_by": [1, 2]}, "2 values for 1 rows"),
        ({"time": [1]}, "go together"),
        ({"time_eps": 1}, "go together"),
        ({"time": [np.nan], "time_eps": 1}, "'time' has 1 invalid"),
        ({"time": ["2024-02-30"], "time_eps": "1d"}, "'time' has 1 invalid"),
        ({"time": [1700000000], "time_eps": "1h"}, "numbers such as 1700000000"),
        ({"time": ["2024-01-01"], "time_eps": 5}, "a unit"),
        *(
            ({"time": [1], "time_eps": span}, "time_eps must be")
            for span in ("1M", "P1M", "1y", "-1h", "-1", "1,5h", "soon", "")
        ),
        ({"X": [0, 0], "time": ["13/01/2024", "01/13/2024"], "time_eps": "1d"}, "date_order="),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        local.dbscan(**{"X": [[0.0, 0.0]], "eps": 1} | arguments)
