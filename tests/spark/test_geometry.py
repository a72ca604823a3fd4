"""Columns of points as features, from the libraries that people write them with."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from cardume import local
from cardume.ml import DBSCAN
from support import SAMPLES

HARBOUR = pd.read_parquet(SAMPLES / "ais_ny_harbor.parquet")[::20].reset_index(drop=True)
PLACES = gpd.GeoDataFrame(
    {"x": HARBOUR.index}, geometry=gpd.points_from_xy(HARBOUR.lon, HARBOUR.lat), crs=4326
)
OPTIONS = "--features geometry --eps 100m"
ON_THE_GLOBE = local.dbscan(HARBOUR[["lat", "lon"]].to_numpy(), "100m").labels
FEET = 1200 / 3937  # the metres in a US survey foot


def labels(run):
    assert run.status == 0, run.err
    return pq.read_table(run.folder / "rows", columns=["x", "cluster"]).sort_by("x")["cluster"]


def test_geoparquet_on_each_engine(on_each_engine, tmp_path):
    PLACES.to_parquet(tmp_path / "in.parquet")
    run = on_each_engine("dbscan", tmp_path / "in.parquet", OPTIONS, "--outlines")
    np.testing.assert_array_equal(labels(run), ON_THE_GLOBE)
    rows, clusters = (gpd.read_parquet(run.folder / name) for name in ("rows", "clusters"))
    assert rows.crs == PLACES.crs
    assert clusters.crs.equals(PLACES.crs, ignore_axis_order=True)
    members = rows[rows.cluster >= 0]
    assert shapely.covers(clusters.geometry.array[members.cluster], members.geometry.array).all()


@pytest.mark.usefixtures("without_spark")
class TestOnThreads:
    @pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
    @pytest.mark.parametrize(
        ("crs", "metres"), [(4326, None), (4269, None), (32618, 1), (2263, FEET)]
    )
    def test_the_crs_decides_the_metric(self, cardume, tmp_path, encoding, crs, metres):
        places = PLACES.to_crs(crs)
        places.to_parquet(tmp_path / "in.parquet", geometry_encoding=encoding)
        run = cardume("dbscan", tmp_path / "in.parquet", OPTIONS, "--outlines --save-model")
        plain = places.get_coordinates().to_numpy()
        expected = (
            local.dbscan(plain, 100 / metres) if metres else local.dbscan(plain[:, ::-1], "100m")
        )
        assert expected.labels.max() > 20
        np.testing.assert_array_equal(labels(run), expected.labels)
        for name in ("rows", "clusters"):
            assert gpd.read_parquet(run.folder / name).crs.equals(crs, ignore_axis_order=True)
        model = ["--model", run.folder]
        again = cardume("predict", tmp_path / "in.parquet", model, output=tmp_path / "again")
        np.testing.assert_array_equal(labels(again), expected.labels)

    def test_a_model_refuses_points_in_another_crs(self, cardume, tmp_path):
        PLACES.to_crs(32618).to_parquet(tmp_path / "metres.parquet")
        PLACES.to_crs(2263).to_parquet(tmp_path / "feet.parquet")
        run = cardume("dbscan", tmp_path / "metres.parquet", OPTIONS, "--save-model")
        model = ["--model", run.folder]
        again = cardume("predict", tmp_path / "feet.parquet", model, output=tmp_path / "again")
        assert again.refused("32618", "2263")

    @pytest.mark.parametrize("version", ["V1", "V2", "NONE"])
    def test_what_duckdb_wrote(self, cardume, tmp_path, version):
        duckdb = pytest.importorskip("duckdb", "1.5")
        if version != "V1":
            pytest.importorskip("pyarrow", "21", reason="it cannot read Parquet's geometry type")
        database = duckdb.connect()
        database.register("texts", pa.table({"x": PLACES.x, "text": PLACES.geometry.to_wkt()}))
        database.execute(
            f"COPY (SELECT x, text::GEOMETRY AS geometry FROM texts) TO '{tmp_path}/in.parquet'"
            f" (GEOPARQUET_VERSION '{version}')"
        )
        run = cardume("dbscan", tmp_path / "in.parquet", OPTIONS)
        np.testing.assert_array_equal(labels(run), ON_THE_GLOBE)

    @pytest.mark.parametrize(
        "flavour", [{"byte_order": 0}, {"flavor": "iso"}, {"include_srid": True}]
    )
    def test_each_flavour_of_wkb(self, cardume, tmp_path, flavour):
        points = shapely.set_srid(shapely.force_3d(PLACES.geometry.array, 7), 4326)
        table = pa.table({"x": PLACES.x, "geometry": shapely.to_wkb(points, **flavour)})
        pq.write_table(table, tmp_path / "in.parquet")
        run = cardume("dbscan", tmp_path / "in.parquet", OPTIONS, "--axis-order lon-lat")
        np.testing.assert_array_equal(labels(run), ON_THE_GLOBE)

    @pytest.mark.parametrize("is_declared", [True, False])
    @pytest.mark.parametrize("shape", ["LINESTRING (0 0, 1 1)", "MULTIPOINT (0 0)"])
    def test_other_shapes_are_refused_by_name(self, cardume, tmp_path, shape, is_declared):
        shapes = gpd.GeoDataFrame(geometry=shapely.from_wkt(["POINT (0 0)", shape]), crs=4326)
        (shapes if is_declared else shapes.to_wkb()).to_parquet(tmp_path / "in.parquet")
        run = cardume("dbscan", tmp_path / "in.parquet", OPTIONS, "--axis-order lon-lat")
        assert run.refused("'geometry'", shapes.geom_type[1], "centroids")

    @pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
    def test_an_empty_point_is_an_invalid_row(self, cardume, tmp_path, encoding):
        points = shapely.from_wkt(["POINT (1 2)", "POINT EMPTY", None])
        places = gpd.GeoDataFrame({"x": [0, 1, 2]}, geometry=points, crs=4326)
        places.to_parquet(tmp_path / "in.parquet", geometry_encoding=encoding)
        assert cardume("dbscan", tmp_path / "in.parquet", OPTIONS).refused("geometry")
        run = cardume(
            "dbscan", tmp_path / "in.parquet", OPTIONS, "--min-points 1 --on-invalid keep"
        )
        assert labels(run).to_pylist() == [0, None, None]


def test_sparks_geometry_type(spark):
    if not spark.catalog.functionExists("st_geogfromwkb"):
        pytest.skip("this Spark has no geometry type")
    frame = spark.createDataFrame(pd.DataFrame(PLACES.to_wkb()))
    frame = frame.selectExpr("x", "st_geogfromwkb(geometry) AS place")
    model = DBSCAN(eps="100m", featuresCol="place").fit(frame)
    rows = model.transform(frame)
    assert rows.schema["place"] == frame.schema["place"]
    found = rows.select("x", "prediction").toPandas().sort_values("x")
    np.testing.assert_array_equal(found.prediction, ON_THE_GLOBE)
    model.unpersist()
