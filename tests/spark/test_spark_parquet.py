"""What Spark writes comes back to it unchanged through Arrow, and it takes Arrow's other types."""

import uuid
from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from arrow_files import labelled, opened, read, row_files
from cardume.errors import InputError
from cardume.io.spark.types import as_spark_batch, comparable, spark_schema
from pyspark.ml.linalg import Vectors

OLD_AND_NEW = [
    "timestamp'9999-12-31 01:02:03.123456' as last",
    "timestamp'1500-01-01 01:02:03' as old",
    "timestamp_ntz'1000-01-01 00:00:00' as clock",
    "array(date'0001-01-01', date'1000-03-01', date'1582-10-04', date'1582-10-15', null) as days",
    "named_struct('at', array(timestamp'1850-01-01', timestamp'9999-01-01')) as s",
    "map('k', timestamp'1200-01-01') as m",
    "interval 1 day as wait",
    "interval 2 month as term",
]


def through_spark(spark, table):
    """Hand an Arrow table to Spark from a task."""
    batches = [as_spark_batch(batch, table.schema) for batch in table.to_batches()]
    return spark.range(0, 1, 1, 1).mapInArrow(lambda _: iter(batches), spark_schema(table.schema))


@pytest.fixture
def vectors(spark):
    rows = [(Vectors.dense(1, 2),), (Vectors.sparse(2, [0], [3.0]),), (None,)]
    return spark.createDataFrame(rows, ["v"]).coalesce(1).withMetadata("v", {"note": "kept"})


@pytest.mark.parametrize("mode", ["LEGACY", "CORRECTED"])
def test_spark_reads_back_what_it_wrote(spark, vectors, tmp_path, mode):
    settings = [f"spark.sql.parquet.{kind}RebaseModeInWrite" for kind in ("datetime", "int96")]
    variant = ["""parse_json('{"a": 1}') as doc"""] if spark.version >= "4" else []
    try:
        for name in settings:
            spark.conf.set(name, mode)
        vectors.selectExpr("v", *OLD_AND_NEW, *variant).write.parquet(str(tmp_path / "in" / "k=1"))
    finally:
        for name in settings:
            spark.conf.unset(name)
    before = spark.read.parquet(str(tmp_path / "in"))
    after = spark.read.parquet(str(labelled(tmp_path / "in", tmp_path / "out"))).drop("cluster")
    assert after.schema == before.schema
    as_text = [f"cast({name} as string)" for name in before.columns]
    assert after.selectExpr(*as_text).collect() == before.selectExpr(*as_text).collect()


def test_vectors_and_intervals_reach_spark_from_a_task(spark, vectors, tmp_path):
    before = vectors.selectExpr("v", "interval 1 day as wait")
    before.write.parquet(str(tmp_path / "in"))
    after = through_spark(spark, read(opened(tmp_path / "in")))
    assert after.dtypes == before.dtypes
    assert after.collect() == before.collect()


def test_spark_takes_the_types_that_it_lacks_in_wider_ones(spark):
    columns = {
        "u": (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
        "half": (pa.array(np.float16([0.5])), 0.5),
        "word": (pa.array(["a"]).dictionary_encode(), "a"),
        "view": (pa.array([["a"]], pa.large_list(pa.string_view())), ["a"]),
        "pair": (pa.array([[1, 255]], pa.list_(pa.uint8(), 2)), [1, 255]),
        "map": (pa.array([[("k", 1)]], pa.map_(pa.large_string(), pa.uint8())), {"k": 1}),
        "wait": (pa.array([1000], pa.duration("ns")), timedelta(microseconds=1)),
        "id": (pa.array([bytes(16)], pa.uuid()), str(uuid.UUID(int=0))),
        "nothing": (pa.nulls(1), None),
        "at": (pa.array([1], pa.timestamp("s", "Asia/Tokyo")), 10**6),
    }
    frame = through_spark(spark, pa.table({name: array for name, (array, _) in columns.items()}))
    (row,) = frame.selectExpr(*frame.columns[:-1], "unix_micros(at)").collect()
    assert list(row) == [value for _, value in columns.values()]


def test_spark_reads_partitioned_folders(spark, tmp_path):
    keys = ["a/b", "..", "%2F=", "São", None]
    batch = pa.record_batch(
        {"x": [1.0, 1e22, float("inf"), None, 0.1], "t": ['"\n', "", None, " a", "\\"], "_k": keys}
    )
    for file_format in ("parquet", "json"):
        row_files(tmp_path / file_format, batch.schema, file_format, ("_k",)).write(0, [batch])
        reader = spark.read.schema("x double, t string")
        rows = reader.format(file_format).load(str(tmp_path / file_format)).collect()
        assert set(map(tuple, rows)) == {tuple(row.values()) for row in batch.to_pylist()}


def test_spark_reads_csv_as_the_docs_say(spark, tmp_path):
    batch = pa.record_batch(
        {"x": [1.0, 1e22, float("-inf"), None], "t": ['"\n', "a,b\\", None, " a"]}
    )
    row_files(tmp_path / "out", batch.schema, "csv").write(0, [batch])
    options = {"header": True, "escape": '"', "multiLine": True, "inferSchema": True}
    rows = spark.read.csv(str(tmp_path / "out"), **options).collect()
    assert [row.asDict() for row in rows] == batch.to_pylist()


def test_a_column_that_spark_cannot_hold_is_named():
    with pytest.raises(InputError, match="column 'huge'"):
        spark_schema(pa.schema({"huge": pa.list_(pa.decimal256(50, 0))}))
    batch = pa.record_batch({"at": pa.array([1], pa.timestamp("ns"))})
    with pytest.raises(InputError, match="column 'at'"):
        as_spark_batch(batch, batch.schema)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (
            pa.array([1999, -1, None], pa.timestamp("ns")),
            pa.array([1, -1, None], pa.timestamp("us")),
        ),
        (pa.array([{"t": time(1, 2)}]), pa.array([{"t": "01:02:00.000000"}])),
        (pa.array([Decimal(10**49)]), pa.array([str(10**49)])),
        (pa.array([(1, 1, 1)], pa.month_day_nano_interval()), pa.nulls(1)),
    ],
)
def test_any_column_can_be_compared(column, expected):
    assert comparable(column) == expected
    assert comparable(column[:0]).type == expected.type
