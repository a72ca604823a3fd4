"""Only points and labels are shuffled, and labels never meet the wrong rows."""

import os

import numpy as np
import pandas as pd
import pytest
from cardume import DBSCAN, HDBSCAN, local
from cardume.engine.spark import dataset, joins
from cardume.io.spark.table import SparkTable
from cardume.methods.dbscan import fit, plan
from pyspark.sql import functions as sql
from support import blobs

POINTS = blobs(2000)
NOTES = [os.urandom(500).hex() for _ in POINTS]  # 2 MB, against 32 kB of points


@pytest.fixture
def shuffled(monkeypatch):
    """The DataFrames of chunks that are shuffled."""
    frames, partition = [], dataset.partition_by_key

    def noting(frame, *others):
        frames.append(frame)
        return partition(frame, *others)

    monkeypatch.setattr(dataset, "partition_by_key", noting)
    monkeypatch.setattr(joins, "partition_by_key", noting)
    return lambda: [frame.select(sql.sum(sql.length("bytes"))).first()[0] for frame in frames]


def test_other_columns_of_files_are_not_shuffled(cardume, parquet, shuffled):
    source = parquet(POINTS, note=NOTES)
    run = cardume("hdbscan", source, "--features x* --partitions 3")
    assert sorted(run.table().note) == sorted(NOTES)
    assert 0 < max(shuffled()) < 200_000


@pytest.mark.short
@pytest.mark.parametrize("broadcast", [True, False])
def test_a_dataframe_keeps_its_partitions_and_its_order(spark, monkeypatch, shuffled, broadcast):
    monkeypatch.setattr(SparkTable, "broadcast_bytes", 2**20 * broadcast)
    monkeypatch.setattr(plan, "_BORDER_BYTES", 0)
    table = pd.DataFrame(POINTS, columns=["x", "y"]).assign(note=NOTES)
    frame = spark.createDataFrame(table).where("x > 3")
    kept = table[table.x > 3]
    stage = DBSCAN(eps=0.3, featuresCol=["x", "y"], partitions=3)
    labelled = stage.fitTransform(frame).toPandas()
    assert list(labelled.note) == list(kept.note)
    assert list(labelled.prediction) == list(local.dbscan(kept[["x", "y"]], 0.3).labels)
    assert (max(shuffled()) < 200_000) == broadcast
    stage.unpersist()


@pytest.mark.parametrize("partitions", [None, 2])
def test_rows_that_come_back_in_another_order_get_no_labels(spark, tmp_path, partitions):
    flag = tmp_path / "reversed"
    table = pd.DataFrame(POINTS[:200], columns=["x", "y"])

    def rows(batches):
        list(batches)
        yield table[::-1] if flag.exists() else table

    frame = spark.range(0, 1, 1, 1).mapInPandas(rows, "x double, y double")
    stage = HDBSCAN(featuresCol=["x", "y"], partitions=partitions)
    labelled = stage.fitTransform(frame)
    flag.touch()
    stage.unpersist()
    if partitions:  # the tiles are made again too, from the rows as they now are
        found = labelled.toPandas().prediction[::-1]
        assert list(found) == list(local.hdbscan(table).labels)
    else:
        with pytest.raises(Exception, match="came back different"):
            labelled.collect()


def test_a_change_that_keeps_a_files_size_and_time_stops_the_run(cardume, tmp_path, monkeypatch):
    path = tmp_path / "in.parquet"

    def save(values):
        pd.DataFrame({"x": values}).to_parquet(path, compression=None, use_dictionary=False)
        os.utime(path, ns=(10**18, 10**18))
        return path.stat().st_size

    size, number = save([1.0, 1.5, 9.0]), fit.number_clusters

    def after_a_change(*arguments):
        assert save([9.0, 1.5, 1.0]) == size
        return number(*arguments)

    monkeypatch.setattr(fit, "number_clusters", after_a_change)
    run = cardume("dbscan", path, "--features x --eps 1 --min-points 2")
    assert run.status == 1
    assert "changed during the run" in run.err


@pytest.mark.short
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("day = 2", [3, 4, 5]),
        ("x BETWEEN 1 AND 4 AND day BETWEEN 1 AND 2 AND x <> 2", [1, 3, 4]),
        ("day < 3 AND rand() < 2 and x = 5", [5]),
        ("day = 7", []),
    ],
)
def test_where_opens_only_the_folders_that_may_match(cardume, tmp_path, condition, expected):
    for day in (1, 2, 3):
        (folder := tmp_path / f"in/day={day}").mkdir(parents=True)
        pd.DataFrame({"x": np.arange(3.0) + 3 * day - 3}).to_parquet(folder / "0.parquet")
    (folder / "0.parquet").write_text("damaged")
    run = cardume(
        "dbscan", tmp_path / "in", "--features x --eps 1 --partitions 2", ["--where", condition]
    )
    assert list(run.table().x) == expected


def test_where_with_or_reads_every_folder(cardume, tmp_path):
    for day in (1, 2):
        (folder := tmp_path / f"in/day={day}").mkdir(parents=True)
        pd.DataFrame({"x": [1.0, 2.0]}).to_parquet(folder / "0.parquet")
    where = ["--where", "x = 1 OR x = 2 AND day = 2"]
    rows = cardume("dbscan", tmp_path / "in", "--features x --eps 1", where).table()
    assert rows[["x", "day"]].to_numpy().tolist() == [[1, 1], [1, 2], [2, 2]]


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("country IN ('Peru', 'Trinidad and Tobago') and x > 0", 2),
        ("t >= '2024-01-01T10:30:00' AND x > 0", 1),
        ("hash(*) = hash(x, y, country, t)", 4),
    ],
)
def test_where_means_what_it_does_in_spark(cardume, tmp_path, condition, rows):
    for country, hour in (("Peru", 10), ("Trinidad and Tobago", 11)):
        (folder := tmp_path / f"in/country={country}/t=2024-01-01 {hour}%3A00%3A00").mkdir(
            parents=True
        )
        pd.DataFrame({"x": [0.0, 1.0], "y": 2}).to_parquet(folder / "0.parquet")
    run = cardume("dbscan", tmp_path / "in", "--features x --eps 1", ["--where", condition])
    assert len(run.table()) == rows


def test_sparks_reader_serves_the_paths_that_tasks_cannot_open(cardume, tmp_path, monkeypatch):
    monkeypatch.setattr("cardume.io.inputs.locate_with_arrow", lambda *_: None)
    for key in ("007", "7"):
        (folder := tmp_path / f"in/vehicle={key}").mkdir(parents=True)
        pd.DataFrame({"x": [0.0, 0.5]}).to_parquet(folder / "0.parquet")
    options = "--features x --eps 1 --min-points 2 --group-by vehicle --partitions 2"
    run = cardume("dbscan", tmp_path / "in", options)
    assert (sorted(set(run.table().vehicle)), run.summary["clusters"]) == (["007", "7"], 2)
    (tmp_path / "in/_delta_log").mkdir()
    (tmp_path / "in/_delta_log/0.json").write_text("{}")
    for source in (tmp_path / "in", folder):
        assert cardume("dbscan", source, options).refused("Delta", "is the root")


@pytest.mark.parametrize(
    "ids", [np.arange(50) - 7, np.arange(50)[::-1] * 3, np.arange(50).astype(str)]
)
def test_a_graph_names_its_nodes_by_any_ids(cardume, tmp_path, ids):
    pd.DataFrame({"id": ids, "x": np.arange(50.0) ** 2}).to_parquet(tmp_path / "in.parquet")
    edges = cardume(
        "graph", tmp_path / "in.parquet", "--features x --neighbors 1 --partitions 2"
    ).table()
    assert dict(zip(edges.source, edges.target, strict=True)) == dict(
        zip(ids, [ids[1], *ids[:-1]], strict=True)
    )
