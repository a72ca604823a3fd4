"""What goes in comes out, in its order and its types, on threads and on Spark."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume import DBSCAN, KMeans, local
from cardume.io.read import batching, parts
from support import blobs

OPTIONS = "--features x --eps 1 --min-points 2"


def test_every_column_comes_back_unchanged(on_each_engine, tmp_path):
    frame = pd.DataFrame(
        {
            "x": np.array([0, 0.5, 9], np.float16),
            "at": pd.to_datetime([1, 2, 3]).tz_localize("America/Sao_Paulo"),
            "naive": pd.to_datetime([1, 2, 3]),
            "count": pd.array([2**53 + 1, None, 0], "Int64"),
            "unsigned": np.array([0, 1, 2**64 - 1], np.uint64),
            "kind": pd.Categorical(["b", "a", "b"], ["c", "b", "a"], ordered=True),
            "wait": pd.to_timedelta([1, 2, 3]),
        },
        index=pd.Index(["p", "q", "r"], name="key"),
    )
    table = pa.Table.from_pandas(frame)
    for name, column in {
        "clock": pa.array([dt.time(1, 2, 3)] * 3),
        "uuid": pa.array([uuid.UUID(int=7).bytes] * 3, pa.uuid()),
        "huge": pa.array([Decimal(10**49)] * 3, pa.decimal256(50)),
        "pair": pa.array([[1, 2]] * 3, pa.list_(pa.int8(), 2)),
        "never": pa.array([dt.datetime(9999, 12, 31)] * 3, pa.timestamp("us", "UTC")),
        "nested": pa.array([{"a": 1}] * 3),
    }.items():
        table = table.append_column(name, column)
    pq.write_table(table, tmp_path / "in.parquet")
    every_row = "at < now() AND clock LIKE '01%' AND kind <> 'c' AND unsigned >= 0 AND nested.a = 1"
    run = on_each_engine(
        "dbscan", tmp_path / "in.parquet", OPTIONS, "--partitions 2", every_row=every_row
    )
    assert list(run.table().cluster) == [0, 0, -1]
    pd.testing.assert_frame_equal(run.table()[frame.columns], frame)
    written = pq.read_table(run.folder / "rows").drop_columns(["cluster", "role"])
    assert written.equals(pq.read_table(tmp_path / "in.parquet"))


@pytest.mark.short
def test_what_spark_wrote_reads_back_in_spark(spark, on_each_engine, tmp_path):
    from pyspark.ml.linalg import Vectors

    rows = [
        (1.0, Vectors.dense(0, 1), dt.datetime(9999, 12, 30), dt.date(1600, 1, 1), {"a": [1]}),
        (2.0, Vectors.sparse(2, [1], [1.5]), None, None, None),
    ]
    source = str(tmp_path / "in")
    frame = spark.createDataFrame(rows, ["x", "v", "at", "day", "tags"]).coalesce(1)
    frame.write.parquet(source)
    run = on_each_engine("dbscan", source, "--features v --eps 1 --min-points 2")
    written = spark.read.parquet(str(run.folder / "rows"))
    assert written.drop("cluster", "role").schema == spark.read.parquet(source).schema
    assert [tuple(row) for row in written.collect()] == [(*row, 0, "core") for row in rows]


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_geoparquet_keeps_its_crs(on_each_engine, tmp_path, encoding):
    geopandas = pytest.importorskip("geopandas")
    points = geopandas.points_from_xy([0, 1], [2, 3])
    places = geopandas.GeoDataFrame({"x": [0.0, 1.0]}, geometry=points, crs=3857)
    places.to_parquet(tmp_path / "in.parquet", geometry_encoding=encoding)
    run = on_each_engine("dbscan", tmp_path / "in.parquet", OPTIONS)
    written = geopandas.read_parquet(run.folder / "rows")
    assert (written.crs, list(written.geometry)) == (places.crs, list(points))


def test_folders_007_and_7_are_two_keys(on_each_engine, tmp_path):
    for key in ("007", "7"):
        (folder := tmp_path / f"in/vehicle={key}/day=1").mkdir(parents=True)
        pd.DataFrame({"x": [0.0, 0.5]}).to_parquet(folder / "0.parquet")
    run = on_each_engine("dbscan", tmp_path / "in", OPTIONS, "--group-by vehicle")
    assert list(run.table().vehicle) == ["007", "007", "7", "7"]
    assert (run.table().day.dtype, run.summary["clusters"]) == (np.int32, 2)


def test_a_glob_takes_text_that_holds_numbers(on_each_engine, tmp_path):
    table = pd.DataFrame({"x": [0.0, 0.0], "x1": ["0", "50"], "xnote": ["a", "b"]})
    table.to_parquet(tmp_path / "in.parquet")
    run = on_each_engine("dbscan", tmp_path / "in.parquet", "--features x* --eps 1 --min-points 2")
    assert run.summary["parameters"]["features"] == ["x", "x1"]
    assert (list(run.table().cluster), list(run.table().x1)) == ([-1, -1], ["0", "50"])


def test_fields_of_a_struct_are_features(on_each_engine, tmp_path):
    position = [{"lat": 0.0, "lon": 0.0, "by": "a"}, None, {"lat": 0.0, "lon": 1e-4, "by": "a"}]
    pq.write_table(pa.table({"x": [1, 2, 3], "position": position}), tmp_path / "in.parquet")
    run = on_each_engine(
        "dbscan",
        tmp_path / "in.parquet",
        "--features position.lat,position.lon --group-by position.by --metric haversine",
        "--eps 20m --min-points 2 --on-invalid keep",
    )
    assert list(run.table().cluster.fillna(9)) == [0, 9, 0]
    assert list(run.table().position) == position
    assert list(run.table("clusters")["group_position.by"]) == ["a"]


@pytest.mark.short
def test_the_stages_take_struct_fields_and_numbers_in_text(spark):
    rows = [((0.0, 0.0), "0"), ((0.0, 0.5), "0"), ((0.0, 0.5), "40")]
    frame = spark.createDataFrame(rows, "p struct<a double, b double>, z1 string")
    stage = DBSCAN(eps=1, minPoints=2, featuresCol=["p.*", "z*"], partitions=2)
    labelled = stage.fitTransform(frame).orderBy("p", "z1")
    assert [row.prediction for row in labelled.collect()] == [0, 0, -1]
    stage.unpersist()
    model = KMeans(k=2, featuresCol=["p.a", "p.b", "z1"]).fit(frame)
    assert [row.prediction for row in model.transform(frame).collect()] == [0, 0, 1]


def test_typed_keys_are_one_group_and_come_back_as_typed(on_each_engine, tmp_path):
    keys = ["São", " São ", "Sa\u0303o"]
    (tmp_path / "in.csv").write_text("x,town\n" + "".join(f"0,{key}\n" for key in keys))
    run = on_each_engine("dbscan", tmp_path / "in.csv", OPTIONS, "--group-by town")
    assert (list(run.table().cluster), list(run.table().town)) == ([0, 0, 0], keys)


def test_csv_as_people_and_programs_save_it(on_each_engine, tmp_path):
    def run(content, *options, name="in.csv", command="dbscan", **named):
        (tmp_path / name).write_bytes(content)
        return on_each_engine(command, tmp_path / name, "--overwrite", *options, **named)

    as_spark_writes = b'x,note\n1,"a,b\\\\"\n2,"say \\"hi\\""\n'
    assert list(run(as_spark_writes, OPTIONS).table().note) == ["a,b\\", 'say "hi"']
    assert list(run(b"x,y\n(80.5),1\n80.5-,2\n", OPTIONS).table().x) == [-80.5, -80.5]
    assert run("x,town\n1,São\n".encode() + b"2,caf\xe9\n", OPTIONS).refused("line 3")
    assert run('{"x": 1}\n'.encode("utf-16"), OPTIONS, name="in.jsonl").refused("UTF-16")
    assert run(b"SQLite format 3\0" + bytes(99), OPTIONS, name="in.gpkg").refused("GeoPackage")

    edges = b"# from SNAP\n0 1\n1 2\n3 4\n"
    named = {"name": "edges.txt", "command": "mst", "every_row": "_c0 >= 0"}
    assert run(edges, "--edges 0,1 --k 2", **named).refused("--header-line")
    nodes = run(edges, "--edges _c0,_c1 --header-line 0 --k 2", **named).table()
    assert list(nodes.cluster) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_lake_table_is_read_without_its_deleted_rows(on_each_engine, tmp_path, kind):
    root, rows = tmp_path / "lake", pa.table({"x": [1.0, 2.0, 3.0]})
    if kind == "delta":
        deltalake = pytest.importorskip("deltalake")
        deltalake.write_deltalake(root, rows)
        deltalake.DeltaTable(root).delete("x = 2")
    else:
        catalogs = pytest.importorskip("pyiceberg.catalog.sql")
        catalog = catalogs.SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db")
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", rows.schema, f"file://{root}")
        table.append(rows)
        table.delete("x = 2")
    assert sorted(on_each_engine("dbscan", root, OPTIONS).table().x) == [1, 3]
    inside = f"{root}/*.parquet" if kind == "delta" else root / "data"
    assert on_each_engine("dbscan", inside, OPTIONS).refused(f"{root} is the root")


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_partition_by(on_each_engine, tmp_path, file_format):
    pd.DataFrame({"x": [0.0, 0.5, 9], "day": ["a/b", "c", "c"]}).to_parquet(tmp_path / "in.parquet")
    options = f"--partition-by day,cluster --format {file_format} --report"
    run = on_each_engine("dbscan", tmp_path / "in.parquet", OPTIONS, options)
    folders = sorted(
        str(file.parent.relative_to(run.folder)) for file in run.folder.glob("rows/*/*/part*")
    )
    assert folders == ["rows/day=a%2Fb/cluster=0", "rows/day=c/cluster=-1", "rows/day=c/cluster=0"]
    again = on_each_engine(
        "dbscan", run.folder / "rows", OPTIONS, "--column-prefix b_", output=tmp_path / "again"
    )
    assert list(again.table().sort_values("x").day) == ["a/b", "c", "c"]
    assert on_each_engine("dbscan", tmp_path / "in.parquet", OPTIONS, "--partition-by y").refused(
        "'y'"
    )


def test_too_few_rows_and_none(on_each_engine, tmp_path):
    pd.DataFrame({"x": [1.0, 2.0]}).to_parquet(tmp_path / "two.parquet")
    pd.DataFrame({"x": [1.0]})[:0].to_parquet(tmp_path / "none.parquet")
    run = on_each_engine("dbscan", tmp_path / "two.parquet", OPTIONS, "--min-rows 3")
    assert run.refused("2 rows", "--min-rows 3")
    assert not run.folder.exists()
    run = on_each_engine("dbscan", tmp_path / "none.parquet", OPTIONS, "--log-format json")
    warnings = [
        line for line in map(json.loads, run.err.splitlines()) if line["level"] == "warning"
    ]
    assert "the input has no rows" in [line["message"] for line in warnings]
    assert (len(run.table()), list(run.table().columns)) == (0, ["x", "cluster", "role"])


@pytest.mark.parametrize(
    ("method", "options", "named"),
    [
        ("dbscan", "--eps 0.4", {"eps": 0.4}),
        ("kmeans", "--k 3", {"k": 3}),
        ("hdbscan", "--min-cluster-size 15", {"min_cluster_size": 15}),
        ("spectral", "--k 3", {"k": 3}),
    ],
)
@pytest.mark.slow
def test_rows_keep_their_order(on_each_engine, tmp_path, monkeypatch, method, options, named):
    monkeypatch.setattr(parts, "PART_ROWS", 300)
    monkeypatch.setattr(batching, "BLOCK_BYTES", 1000)
    points = blobs(900)
    points[::50] = np.nan
    (source := tmp_path / "in").mkdir()
    table = pd.DataFrame(points, columns=["x", "y"]).assign(id=range(900))
    for part in range(3):
        table[300 * part :][:300].to_parquet(source / f"{part}.parquet", index=False)
    options += " --features x,y --on-invalid keep" + " --partitions 3" * (method != "spectral")
    run = on_each_engine(method, source, options, every_row="id >= 0")
    assert list(run.table().id) == list(range(900))
    expected = getattr(local, method)(points, on_invalid="keep", **named).labels
    np.testing.assert_array_equal(run.table().cluster.fillna(local.INVALID), expected)
    assert len(list(run.folder.glob("rows/part*"))) > 1


@pytest.mark.parametrize("name", ["in.parquet", "in.csv"])
def test_a_file_that_changes_stops_the_run(on_each_engine, tmp_path, monkeypatch, name):
    from cardume.methods.dbscan import fit

    def save(values):
        table = pd.DataFrame({"x": values})
        (table.to_csv if "csv" in name else table.to_parquet)(tmp_path / name, index=False)

    save([0.0, 0.5, 9.0])
    number = fit.number_clusters
    monkeypatch.setattr(fit, "number_clusters", lambda *all: save([9.0, 0.5, 0.0]) or number(*all))
    run = on_each_engine("dbscan", tmp_path / name, OPTIONS)
    assert run.status == 1
    assert "changed during the run" in run.err.splitlines()[-1]
    assert not run.folder.exists()
