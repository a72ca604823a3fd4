"""Runs beside other runs, rows that go missing on their way out, and lake tables."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pandas as pd
import pytest
from cardume import DBSCAN, KMeans, local
from cardume.cli import main
from cardume.engine.spark import overrides
from cardume.errors import CardumeError, InputError
from cardume.io.spark import ordering, reach, writer
from cardume.io.write import publish
from pyspark.sql import functions as sql
from support import blobs

OPTIONS = "--features x* --eps 1"
BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


def points(spark, rows=300):
    return spark.createDataFrame(pd.DataFrame(blobs(rows), columns=["x", "y"]))


@pytest.mark.short
@pytest.mark.slow
def test_fits_on_threads_leave_the_settings_as_they_were(spark):
    frame, before = points(spark), spark.conf.get(BATCH_ROWS, None)

    def error(k):
        return KMeans(k=k, featuresCol=["x", "y"], partitions=2).fit(frame).summary.trainingCost

    with ThreadPoolExecutor(3) as pool:
        errors = list(pool.map(error, [2, 3, 4]))
    assert errors == [local.kmeans(blobs(300), k).sse for k in (2, 3, 4)]
    assert spark.conf.get(BATCH_ROWS, None) == before


def test_each_thread_sees_the_settings_that_it_asked_for(spark):
    def seen(rows):
        with overrides.overridden(spark, {BATCH_ROWS: rows}):
            with overrides.overridden(spark, {BATCH_ROWS: "99"}):
                inner = spark.conf.get(BATCH_ROWS)
            time.sleep(0.01)
            return inner, spark.conf.get(BATCH_ROWS)

    wanted = [str(1 + job % 3) for job in range(24)]
    spark.conf.set(BATCH_ROWS, "777")
    try:
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(seen, wanted)) == [("99", rows) for rows in wanted]
        assert spark.conf.get(BATCH_ROWS) == "777"
        with overrides.overridden(spark, {BATCH_ROWS: "16"}):
            spark.conf.set(BATCH_ROWS, "555")
        assert spark.conf.get(BATCH_ROWS) == "555"
    finally:
        spark.conf.unset(BATCH_ROWS)


@pytest.mark.short
def test_shuffled_rows_are_put_in_an_order_of_their_own(spark, parquet, monkeypatch):
    monkeypatch.setattr(ordering, "is_local", lambda _: False)
    files = spark.read.parquet(str(parquet(blobs(50))))
    assert ordering.in_repeatable_order(files) is files

    def ids(order):
        shuffled = files.withColumn("tags", sql.create_map("id", "x0")).repartition(3, "id")
        cached = shuffled.sortWithinPartitions(order).cache()
        found = [row.id for row in ordering.in_repeatable_order(cached).collect()]
        assert cached.storageLevel.useMemory
        cached.unpersist()
        return found

    assert ids("x0") == ids("x1")


def test_a_second_run_leaves_the_first_ones_table_alone(spark, cardume, parquet, monkeypatch):
    source, finish, statuses = parquet(blobs(60)), publish.Output.publish, []

    def after_two_other_runs(output, summary):
        monkeypatch.setattr(publish.Output, "publish", finish)
        for folder in (output.path, output.path + "2"):
            words = f"{OPTIONS} --table contested --overwrite".split()
            statuses.append(main(["dbscan", str(source), folder, *words, "--where", "id < 9"]))
        finish(output, summary)

    monkeypatch.setattr(publish.Output, "publish", after_two_other_runs)
    try:
        assert cardume("dbscan", source, OPTIONS, "--table contested --overwrite").status == 0
        assert statuses == [2, 0]
        assert spark.table("contested").count() == 60
    finally:
        spark.sql("DROP TABLE IF EXISTS contested")


def test_drafts_of_crashed_runs_are_cleared(spark, cardume, parquet):
    recent = f"swept__cardume_new_0000aaaa_{int(time.time())}"
    for name in (recent, "swept__cardume_new_0000aaaa_1000"):
        spark.range(1).write.saveAsTable(name)
    assert cardume("dbscan", parquet(blobs(9)), OPTIONS, "--table swept").status == 0
    left = [table.name for table in spark.catalog.listTables() if "swept" in table.name]
    for name in left:
        spark.sql(f"DROP TABLE {name}")
    assert sorted(left) == ["swept", recent]


@pytest.mark.parametrize("file_format", ["parquet", "csv", "json"])
def test_rows_that_sparks_writer_lost_fail_the_run(cardume, parquet, monkeypatch, file_format):
    monkeypatch.setattr("cardume.cli.destination.tasks_reach", lambda *_: False)  # as on HDFS
    source = parquet(blobs(40), note=['two\nlines, "quoted"', "", None, "back\\"] * 10)
    options = f"{OPTIONS} --format {file_format} --overwrite"
    assert cardume("dbscan", source, options).status == 0
    to_frame = writer.to_frame
    monkeypatch.setattr(writer, "to_frame", lambda rows: to_frame(rows).where("id > 0"))
    run = cardume("dbscan", source, options)
    assert run.status == 1
    assert "39 of 40 rows arrived" in run.err


def test_a_model_is_saved_with_all_its_cores_or_not_at_all(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("cardume.methods.dbscan.cores.SMALL_MODEL", 10)
    model = DBSCAN(eps=1, featuresCol=["x", "y"], partitions=2).fit(points(spark))
    see = reach.executors_see
    with monkeypatch.context() as patch:
        patch.setattr(reach, "is_local", lambda _: False)
        model.save(str(tmp_path / "shared"))
        patch.setattr(
            reach, "executors_see", lambda spark, system, _: see(spark, system, "/nowhere")
        )
        with pytest.raises(InputError, match="shared file system"):
            model.save(str(tmp_path / "unshared"))
    monkeypatch.setattr(
        "cardume.io.models.row_files", lambda *_: SimpleNamespace(write=lambda *_: 0)
    )
    with pytest.raises(CardumeError, match="cores arrived"):
        model.save(str(tmp_path / "emptied"))
    model.unpersist()
    assert [path.name for path in tmp_path.iterdir()] == ["shared"]


@pytest.mark.short
@pytest.mark.parametrize(
    ("kind", "marker", "data"),
    [
        ("Delta", "_delta_log/00000000000000000000.json", "day=1"),
        ("Iceberg", "metadata/00001-5f.metadata.json", "data/day=1"),
        ("Hudi", ".hoodie/hoodie.properties", "2026/12"),
    ],
)
def test_a_lake_table_is_refused_by_every_path_into_it(cardume, tmp_path, kind, marker, data):
    root = tmp_path / "lake, new/fixes"
    for file in (root / marker, root / data / "0.parquet"):
        file.parent.mkdir(parents=True)
        pd.DataFrame({"x0": [1.0]}).to_parquet(file)
    (tmp_path / "link").symlink_to(root / data)
    ways_in = [root / data, root / data / "0.parquet", tmp_path / "link", f"{root}/*"]
    for source in [*ways_in, f"{root.parent}/*/{data}/*.parquet"]:
        assert cardume("dbscan", source, OPTIONS).refused(kind, f"{root} is the root")


def test_a_folder_beside_a_lake_table_is_read(cardume, parquet, tmp_path):
    for marker in ("other/_delta_log/0.json", "metadata/notes.json"):
        (tmp_path / marker).parent.mkdir(parents=True)
        (tmp_path / marker).write_text("{}")
    assert len(cardume("dbscan", parquet(blobs(9)), OPTIONS).table()) == 9
