"""The globe, groups, time, hotspots, pairs and models, on Spark."""

import json

import numpy as np
import pandas as pd
import pytest
from cardume import DBSCAN, DBSCANModel, KMeansModel, local
from cardume.cli import main
from cardume.errors import InputError
from cardume.methods.dbscan import cores, listing
from support import SAMPLES, assert_same_clusters, ball, blobs, brute_force_dbscan

TRIPS = "--features lat,lon --metric haversine --eps 40km --min-points 4 --time seen --time-eps 6h"
TRIPS += " --group-by fleet,unit --weight pings"


def trips(rows=1200):
    """Astride the antimeridian."""
    random, places = np.random.default_rng(0), blobs(rows) / 4
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "lat": places[:, 0] + 50,
            "lon": (places[:, 1] + 180 - np.median(places[:, 1]) + 180) % 360 - 180,
            "seen": pd.Timestamp("2024-03-12 12:00")
            + pd.to_timedelta(random.integers(1440, size=rows), "min"),
            "fleet": random.choice(np.array(["cod", "tuna", None]), rows),
            "unit": random.integers(2, size=rows),
            "pings": random.integers(3, size=rows),
        }
    )


def labels_of(table):
    return local.dbscan(
        table[["lat", "lon"]], "40km", 4, metric="haversine", time=table.seen, time_eps="6h",
        group_by=table[["fleet", "unit"]], weight=table.pings,
    ).labels  # fmt: skip


def save(table, path):
    table.to_parquet(path, coerce_timestamps="us")
    return path


@pytest.mark.parametrize("tiles", ["", pytest.param("--partitions 5", marks=pytest.mark.short)])
def test_everything_at_once_and_predict(cardume, tmp_path, tiles):
    table = trips()
    run = cardume(
        "dbscan", source := save(table, tmp_path / "trips.parquet"), TRIPS, tiles, "--save-model"
    )
    rows, clusters = run.table().sort_values("id"), run.table("clusters")
    keys, minutes = (
        table.groupby(["fleet", "unit"], dropna=False).ngroup(),
        table.seen.to_numpy("M8[m]").astype(int),
    )
    expected, core = brute_force_dbscan(
        table[["lat", "lon"]], 40_000, 4, "haversine", table.pings, keys.values, minutes, 360
    )
    assert_same_clusters(rows.cluster, expected)
    np.testing.assert_array_equal(rows.role == "core", core)
    np.testing.assert_array_equal(rows.cluster, labels_of(table))

    members = (
        rows[(rows.cluster >= 0) & (rows.pings > 0)]
        .assign(east=lambda t: t.lon % 360)
        .groupby("cluster")
    )
    assert list(clusters["size"]) == list(members.pings.sum())
    assert list(clusters.group_fleet) == list(members.fleet.first())
    assert list(clusters.group_unit) == list(members.unit.first())
    assert list(clusters.max_seen) == list(members.seen.max())
    np.testing.assert_allclose(
        clusters[["min_lon", "max_lon"]] % 360, members.east.agg(["min", "max"])
    )
    np.testing.assert_allclose(clusters.center_lon % 360, members.east.mean(), atol=0.2)
    assert (clusters.min_lon > clusters.max_lon).any()

    again = cardume("predict", source, ["--model", run.folder], output=tmp_path / "again")
    np.testing.assert_array_equal(again.table().sort_values("id").cluster, rows.cluster)
    np.testing.assert_array_equal(
        again.table("clusters")[["cluster", "size"]], clusters[["cluster", "rows"]]
    )
    assert list(again.table("clusters").group_fleet) == list(clusters.group_fleet)


@pytest.mark.slow
def test_times_and_keys_as_text(cardume, tmp_path):
    table = trips().sort_values("seen")
    spelled = table.assign(seen=table.seen.dt.strftime("%m/%d/%Y %I:%M %p"))
    spelled.to_csv(tmp_path / "trips.csv", index=False)
    rows = cardume("dbscan", tmp_path / "trips.csv", TRIPS, "--partitions 2").table()
    rows = rows.astype({"id": int}).set_index("id").loc[table.id]
    np.testing.assert_array_equal(rows.cluster, labels_of(table))
    assert list(rows.seen) == list(spelled.seen)

    spelled[:100].to_csv(tmp_path / "a day.csv", index=False)
    assert cardume("dbscan", tmp_path / "a day.csv", TRIPS, "--overwrite").refused(
        "03/12/2024", "--date-order"
    )
    run = cardume(
        "dbscan",
        tmp_path / "a day.csv",
        TRIPS,
        "--overwrite --date-order mdy --format json --min-points 1",
    )
    assert '"min_seen": "2024-03-12T' in (run.folder / "clusters/part-00000.json").read_text()


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ("--features lat,lon", ["--eps is required", "suggest-eps"]),
        ("--features lon,lat --eps 1km --axis-order lat-lon", ["contradicts", "lon, lat"]),
        ("--features id,unit --metric haversine --eps 1km", ["'id'", "swapped"]),
        ("--features lat --metric haversine --eps 1km", ["2 features"]),
        ("--features lat,lon --metric haversine --eps 1", ["unit"]),
        ("--features lat --eps 1 --time seen", ["--time-eps"]),
        ("--features lat --eps 1 --time seen --time-eps 5", ["'seen' holds timestamp", "10min"]),
        ("--features lat --eps 1 --time id --time-eps 5s", ["'id' holds numbers"]),
        ("--features lat --eps 1 --time fleet --time-eps 5s", ["'fleet' has 1,200 invalid"]),
        ("--features lat --eps 1 --group-by ship", ["no column 'ship'", "'fleet'"]),
    ],
)
def test_mistakes(cardume, tmp_path, options, causes):
    assert cardume("dbscan", save(trips(), tmp_path / "trips.parquet"), options).refused(*causes)


@pytest.mark.short
def test_a_hotspot_is_labelled_where_it_lies(cardume, parquet):
    points = np.vstack([ball(90_000, 2, 1), ball(10_000, 2, 60, seed=1), [[np.nan, 0]]])
    run = cardume(
        "dbscan",
        parquet(points),
        "--features x* --eps 1 --min-points 6 --partitions 8 --on-invalid keep",
    )
    expected = local.dbscan(points, 1, 6, on_invalid="keep")
    np.testing.assert_array_equal(
        run.table().sort_values("id").cluster.fillna(local.INVALID), expected.labels
    )
    np.testing.assert_array_equal(run.table("clusters")["size"], expected.sizes)
    assert run.summary["crowd_rows"] > 80_000
    assert max(tile["rows"] + tile["halo_rows"] for tile in run.summary["tiles"]) < len(points) / 8


def test_embeddings_in_pairs(spark):
    points = np.vstack([blobs(600, 12) - 10, np.ones((400, 12))])
    table = spark.createDataFrame(
        [(at, point.tolist()) for at, point in enumerate(points)], "id long, features array<double>"
    )
    stage = DBSCAN(eps=0.3, metric="cosine", partitions=3)
    labelled = stage.fitTransform(table)
    expected = local.dbscan(points, 0.3, metric="cosine").labels
    assert list(labelled.toPandas().sort_values("id").prediction) == list(expected)
    stage.unpersist()


@pytest.mark.slow
def test_clusters_are_written_in_pages(cardume, parquet, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_VALUES", 2000)
    points, groups = blobs(6000), np.arange(6000) % 4
    run = cardume(
        "dbscan",
        parquet(points, g=groups),
        "--features x* --eps 0.1 --min-points 2 --group-by g --partitions 2",
    )
    expected, rows = local.dbscan(points, 0.1, 2, group_by=groups), run.table().sort_values("id")
    np.testing.assert_array_equal(rows.cluster, expected.labels)
    clusters = run.table("clusters")
    assert len(list((run.folder / "clusters").iterdir())) > 1
    assert list(clusters.cluster) == list(range(run.summary["clusters"]))
    assert list(clusters.group_g) == list(rows[rows.cluster >= 0].groupby("cluster").g.first())


def test_no_clusters_in_any_group(cardume, tmp_path):
    run = cardume(
        "dbscan",
        source := save(trips(), tmp_path / "trips.parquet"),
        TRIPS,
        "--min-points 999 --save-model",
    )
    assert "group_fleet" in run.table("clusters")
    again = cardume("predict", source, ["--model", run.folder], output=tmp_path / "again")
    assert set(again.table().cluster) == {-1}
    DBSCANModel.load(str(run.folder)).save(str(tmp_path / "copy"))
    other = save(trips().astype({"unit": float}), tmp_path / "other.parquet")
    assert cardume("predict", other, ["--model", tmp_path / "copy"], "--overwrite").refused(
        "groups by", "double"
    )


@pytest.mark.parametrize(
    "small", [1_000_000, pytest.param(0, marks=pytest.mark.short)], ids=["gathered", "distributed"]
)
@pytest.mark.slow
def test_fit_save_load_and_transform(spark, cardume, parquet, tmp_path, monkeypatch, small):
    monkeypatch.setattr(cores, "SMALL_MODEL", small)
    points, new = blobs(900) * [1, 50], blobs(500, seed=0) * [1, 50]
    training, other = (
        spark.read.parquet(str(parquet(*pair))) for pair in ((points, "old"), (new, "new"))
    )
    fitted = DBSCAN(eps=0.08, scale="standard", featuresCol=["x0", "x1"], partitions=2).fit(
        training
    )
    expected = local.dbscan(points, 0.08, scale="standard")
    assert (fitted.numClusters, fitted._fitted.model.is_small) == (
        len(expected.sizes),
        bool(small),
    )

    rows = fitted.transform(training).toPandas().sort_values("id")
    assert (list(rows.prediction), list(rows.role == "core")) == (
        list(expected.labels),
        list(expected.core),
    )
    fitted.save(path := str(tmp_path / "model"))
    fitted.unpersist()
    loaded = DBSCANModel.load(path)
    assert list(loaded.transform(other).toPandas().sort_values("id").prediction) == list(
        expected.predict(new)
    )
    run = cardume("predict", tmp_path / "new", ["--model", path])
    assert list(run.table().sort_values("id").cluster) == list(expected.predict(new))

    with pytest.raises(InputError, match="no k-means model"):
        KMeansModel.load(path)
    next((tmp_path / "model/cores").glob("part-*")).unlink()
    assert cardume("predict", tmp_path / "new", ["--model", path], "--overwrite").refused(
        "cannot read the model"
    )


@pytest.mark.parametrize("tiles", [[], ["--partitions", "3"]])
def test_suggest_eps(spark, capsys, tiles):
    harbour = SAMPLES / "ais_ny_harbor.parquet"
    words = [
        "suggest-eps",
        str(harbour),
        "--features",
        "lat,lon",
        "--metric",
        "haversine",
        "--min-points",
        "20",
        *tiles,
    ]
    assert main([*words, *["--json"] * len(tiles[:1])]) == 0
    said = capsys.readouterr().out
    expected = local.suggest_eps(pd.read_parquet(harbour)[["lat", "lon"]], 20, metric="haversine")
    if tiles:
        assert json.loads(said)["eps"] == expected.eps
        assert [prospect["eps"] for prospect in json.loads(said)["prospects"]] == [
            prospect.eps for prospect in expected.prospects
        ]
    else:
        assert said.startswith(f"--eps {expected.eps} ")
