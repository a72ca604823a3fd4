"""`--table --overwrite` keeps what a table is, in any catalog, and its rows if the run fails."""

import numpy as np
import pytest
from cardume.io.spark import catalog, table_definition
from support import blobs

OPTIONS = "--features x* --eps 1 --table kept --overwrite"


@pytest.fixture
def source(parquet):
    return parquet(blobs(30), day=np.arange(30) % 3)


@pytest.fixture(params=["managed", "external"])
def kept(request, spark, tmp_path):
    """A partitioned ORC table with other columns than the result's, and a partition that it lacks."""
    place = f"LOCATION '{tmp_path}/table'" if request.param == "external" else ""
    clauses = (
        f"USING orc PARTITIONED BY (day) COMMENT 'stops {{1}}' {place} TBLPROPERTIES ('team' = 'a')"
    )
    spark.sql(f"CREATE TABLE kept {clauses} AS SELECT id, id + 2 AS day FROM range(4)").collect()
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")  # as many sites have it
    yield request.param
    spark.conf.unset("spark.sql.sources.partitionOverwriteMode")
    names = [table.name for table in spark.catalog.listTables() if "kept" in table.name]
    for name in names:
        spark.sql(f"DROP TABLE {name}").collect()
    assert names == ["kept"]


def describe(spark):
    details = {row[0]: row[1] for row in spark.sql("DESCRIBE TABLE EXTENDED kept").collect()}
    return [details[key] for key in ("Type", "Provider", "Location", "Comment", "Table Properties")]


def days(spark):
    return [row[0] for row in spark.sql("SHOW PARTITIONS kept").collect()]


@pytest.mark.slow
def test_a_table_keeps_its_format_partitions_and_place(spark, cardume, source, kept, tmp_path):
    before = describe(spark)
    for condition, expected in [("day < 3", 30), ("day < 2", 20)]:  # new columns, then the same
        run = cardume("dbscan", source, OPTIONS, ["--where", condition])
        assert run.status == 0, run.err
        assert describe(spark) == before
        assert days(spark) == [f"day={day}" for day in range(expected // 10)]
        found = spark.table("kept").toPandas().sort_values("id")
        assert list(found.cluster) == list(run.table().sort_values("id").cluster)
        assert spark.read.orc(before[2]).count() == expected


@pytest.mark.parametrize(
    ("kept", "crashes"), [("external", True), ("managed", False)], indirect=["kept"]
)
def test_a_failure_while_filling_brings_the_rows_back(
    spark, cardume, source, kept, monkeypatch, crashes
):
    before, create = describe(spark), table_definition.Definition.create

    def fail_on_new_rows(definition, name, rows):
        if name == "kept" and (crashes or "cluster" in rows.columns):
            raise OSError("no space left")
        create(definition, name, rows)

    with monkeypatch.context() as patch:
        patch.setattr(table_definition.Definition, "create", fail_on_new_rows)
        assert cardume("dbscan", source, OPTIONS).status == 1
    if crashes:  # the next run restores the table, though it then fails itself
        assert cardume("dbscan", source, OPTIONS, "--min-rows 99").refused("99")
    assert (describe(spark), spark.table("kept").count()) == (before, 4)


@pytest.mark.parametrize("kept", ["external"], indirect=True)
def test_a_table_whose_partitions_the_result_lacks_is_refused_first(spark, cardume, parquet, kept):
    run = cardume("dbscan", parquet(blobs(9)), OPTIONS)
    assert run.refused("cannot keep its format and partitions", "day")
    assert "read:" not in run.err
    assert spark.table("kept").count() == 4


def test_a_catalog_that_cannot_rename(spark, cardume, source, monkeypatch):
    def refuse(*_):
        raise RuntimeError("UnsupportedOperationException: Table rename is not supported")

    monkeypatch.setattr(catalog.CatalogTable, "_rename", refuse)
    for options, rows in [("", 30), ("--where day<1", 10), ("--column-prefix new_", 30)]:
        assert cardume("dbscan", source, OPTIONS, options).status == 0
        assert spark.table("kept").count() == rows
    assert spark.table("kept").columns[-1] == "new_role"
    spark.sql("DROP TABLE kept").collect()
    assert not [table for table in spark.catalog.listTables() if "kept" in table.name]
