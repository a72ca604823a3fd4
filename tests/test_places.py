"""Latitudes and longitudes: the metric that they get, their order, and k-means among them."""

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.errors import InputError
from sklearn.metrics.pairwise import haversine_distances
from support import brute_force_dbscan, needs_real_data, real_table

RANDOM = np.random.default_rng(0)
NORTH = pd.DataFrame({"lat": RANDOM.uniform(70, 80, 400), "lon": RANDOM.uniform(0, 10, 400)})
POINTS = NORTH.to_numpy()


def nearest_by_great_circle(points, centres):
    return haversine_distances(np.radians(points), np.radians(centres)).argmin(axis=1)


@pytest.mark.parametrize(
    "names", [("lat", "lon"), ("Latitude", "LNG"), ("pickup_lat", "pickup_long")]
)
@pytest.mark.parametrize("step", [1, -1])
def test_names_give_the_order_and_the_metric(names, step):
    table = NORTH.set_axis(names, axis=1).iloc[:, ::step]
    expected = brute_force_dbscan(POINTS, 30_000, 5, metric="haversine")[0]
    np.testing.assert_array_equal(local.dbscan(table, "30km").labels, expected)
    found = local.kmeans(table, 4)
    np.testing.assert_array_equal(
        found.labels, nearest_by_great_circle(POINTS, found.centers[:, ::step])
    )
    np.testing.assert_array_equal(found.predict(table.iloc[:, ::-1]), found.labels)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (local.dbscan, {"eps": 0.5}),
        (local.kmeans, {"k": 4, "scale": "standard"}),
        (local.kmeans, {"k": 4, "metric": "euclidean"}),
        (local.mixture, {"k": 2}),
    ],
)
def test_degrees_stay_numbers_where_the_options_say_so(function, arguments):
    np.testing.assert_array_equal(
        function(NORTH, **arguments).labels, function(POINTS, **arguments).labels
    )


def test_an_unknown_order_is_asked_for():
    table = NORTH[["lon", "lat"]].set_axis(["x", "y"], axis=1)
    with pytest.raises(InputError, match="axis_order"):
        local.dbscan(table, "30km")
    np.testing.assert_array_equal(
        local.dbscan(table, "30km", axis_order="lon-lat").labels, local.dbscan(NORTH, "30km").labels
    )


def test_a_centre_on_the_antimeridian():
    found = local.kmeans(pd.DataFrame({"lat": [-17, -17], "lon": [179, -179]}), 1)
    assert abs(found.centers[0]) == pytest.approx([17, 180], abs=0.01)


@needs_real_data
def test_towns_have_their_nearest_centre_and_fiji_its_own():
    towns = real_table("large/geonames_cities500.parquet")
    found = local.kmeans(towns[["lat", "lon"]], 50)
    np.testing.assert_array_equal(
        found.labels, nearest_by_great_circle(towns[["lat", "lon"]], found.centers)
    )
    latitude, longitude = local.kmeans(towns[towns.country == "FJ"][["lat", "lon"]], 1).centers[0]
    assert -19 < latitude < -16
    assert 177 < longitude % 360 < 181
