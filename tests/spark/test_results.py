"""Where results go, and what they never destroy."""

import datetime as dt
import json
from decimal import Decimal

import pytest
from cardume.io.spark import catalog, reach
from cardume.io.write import publish
from support import blobs

OPTIONS = "--features x* --eps 1"


def test_an_output_that_is_not_ours_is_refused_even_with_overwrite(cardume, parquet, tmp_path):
    source = parquet(blobs(50))
    (tmp_path / "link").symlink_to(source)
    for output in (source, tmp_path, tmp_path / "link", f"file:{source}/../points/"):
        assert cardume("dbscan", source, OPTIONS, "--overwrite", output=output).refused(
            "holds the input"
        )
    first = cardume("dbscan", source, OPTIONS)
    again = "--features x* --eps 1 --overwrite --column-prefix b_"
    assert cardume("dbscan", first.folder / "rows", again).refused("holds the input")
    (first.folder / "rows/notes.txt").write_text("mine")
    assert cardume("dbscan", source, again).refused("rows/notes.txt")
    assert cardume("dbscan", source, again, output=first.folder / "rows/notes.txt").refused(
        "is a file"
    )
    assert (first.folder / "rows/notes.txt").read_text() == "mine"


def test_an_output_that_cannot_be_written_is_refused_before_any_work(cardume, parquet, tmp_path):
    source = parquet(blobs(50))
    for output in (source / "0.parquet/out", "nosuchscheme://bucket/out", "/proc/cardume/out"):
        run = cardume("dbscan", source, OPTIONS, output=output)
        assert run.refused("cannot", str(output))
        assert len(run.err.splitlines()) == 1


def test_odd_letters_in_paths(cardume, parquet, tmp_path):
    source = parquet(blobs(50), "São Paulo 100%")
    for file_format in ("parquet", "csv"):
        run = cardume(
            "dbscan",
            source,
            OPTIONS,
            f"--format {file_format} --overwrite",
            output=tmp_path / "a b%20é",
        )
        assert run.summary["rows"] == 50
    assert cardume("dbscan", source, OPTIONS, "--overwrite", output=source).refused(
        "holds the input"
    )


@pytest.mark.short
@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_text_formats_lose_nothing(spark, cardume, tmp_path, file_format):
    schema = "x double, note string, at timestamp, money decimal(30,9)"
    moment = dt.datetime(2024, 2, 29, 1, 2, 3, 456789)
    notes = [' a, "b"\\\nc ', "", None, "=1+1"]
    table = spark.createDataFrame(
        [(i / 3, note, moment, Decimal(10**20 + i)) for i, note in enumerate(notes)], schema
    )
    table.write.parquet(str(tmp_path / "in"))
    run = cardume("dbscan", tmp_path / "in", f"--features x --eps 1 --format {file_format}")
    options = (
        {"header": True, "escape": '"', "multiLine": True, "nullValue": "\0"}
        if file_format == "csv"
        else {}
    )
    reader = spark.read.schema(f"{schema}, cluster int, role string").options(**options)
    written = reader.format(file_format).load(str(run.folder / "rows")).drop("cluster", "role")
    assert sorted(written.collect()) == sorted(table.collect())


def test_a_format_that_would_lose_a_column_is_refused(spark, cardume, tmp_path):
    spark.sql("SELECT 1.0 AS x, array(1) AS list, map(1, 2) AS pairs").write.parquet(
        str(tmp_path / "in")
    )
    assert cardume("dbscan", tmp_path / "in", "--features x --eps 1 --format csv").refused("'list'")
    assert cardume("dbscan", tmp_path / "in", "--features x --eps 1 --format json").refused(
        "'pairs'"
    )


@pytest.mark.short
@pytest.mark.slow
def test_catalog_tables(spark, cardume, parquet, monkeypatch):
    spark.read.parquet(str(parquet(blobs(60)))).write.saveAsTable("points")
    spark.sql("CREATE VIEW seen AS SELECT * FROM points")

    def save(source, table, *options):
        return cardume("dbscan", source, OPTIONS, f"--table {table} --overwrite", *options)

    assert save("table:points", "labelled").status == 0
    assert spark.table("labelled").columns == ["id", "x0", "x1", "cluster", "role"]
    assert cardume("dbscan", "table:points", OPTIONS, "--table labelled").refused("labelled exists")
    assert save("table:points", "default.POINTS").refused("is read by this run")
    assert save("table:seen", "points").refused("is read by this run")
    assert save(spark.table("points").inputFiles()[0], "points").refused("holds the input")
    assert save("table:points", "a;b").refused("must be letters")
    assert save("table:nowhere", "labelled").refused("nowhere")
    assert save("table:points", "nowhere.labelled").refused("nowhere")

    def fail(*_):
        raise OSError("no space left")

    rename = catalog.CatalogTable._rename
    faults = [
        (publish.Output, "publish", fail),
        (
            catalog.CatalogTable,
            "_rename",
            lambda self, old, new: (fail if "_new_" in old else rename)(self, old, new),
        ),
    ]
    for fault in faults:
        with monkeypatch.context() as patch:
            patch.setattr(*fault)
            assert save("table:points", "labelled", ["--where", "id < 9"]).status == 1
        assert spark.table("labelled").count() == 60
    assert save("table:points", "labelled", ["--where", "id < 9"]).status == 0
    assert spark.table("labelled").count() == 9
    assert sorted(table.name for table in spark.catalog.listTables()) == [
        "labelled",
        "points",
        "seen",
    ]


def test_json_logs(cardume, parquet):
    source = parquet(blobs(50))
    entries = [
        json.loads(line)
        for line in cardume("dbscan", source, OPTIONS, "--log-format json").err.splitlines()
    ]
    assert [entry["phase"] for entry in entries if "phase" in entry] == [
        "read",
        "plan",
        "cluster",
        "merge",
        "write",
    ]
    for mistake in ("", "--eps no"):
        last = json.loads(cardume("dbscan", source, OPTIONS, "--log-format json", mistake).err)
        assert (last["level"], last["status"]) == ("error", 2)


def test_a_tile_past_the_limit_is_split_into_pairs_or_refused(cardume, parquet, monkeypatch):
    source, options = parquet(blobs(1000)), "--features x* --eps 0.01 --partitions 2"
    monkeypatch.setattr("cardume.data.tiling.MAX_TILE_BYTES", 2_000)
    assert cardume("dbscan", source, options).refused("past the limit")
    monkeypatch.setattr("cardume.data.tiling.MAX_TILE_BYTES", 10_000)
    assert cardume("dbscan", source, options).summary["in_pairs"]


def test_a_folder_that_executors_cannot_see_is_refused_before_the_work(
    cardume, parquet, monkeypatch
):
    monkeypatch.setattr(reach, "is_local", lambda _: False)
    see = reach.executors_see
    monkeypatch.setattr(
        reach,
        "executors_see",
        lambda spark, system, path: see(spark, system, path.replace(".claim", ".elsewhere")),
    )
    run = cardume("dbscan", parquet([[0.0]]), "--features x0 --eps 1")
    assert run.refused("shared file system")
    assert "read:" not in run.err
