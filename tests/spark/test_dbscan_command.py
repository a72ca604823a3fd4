import numpy as np
import pandas as pd
import pytest
from cardume import local
from support import ROOT, SAMPLES, blobs, brute_force_dbscan, spiral

POINTS = blobs(1500)
OPTIONS = "--features x* --eps 0.4 --min-points 6"


@pytest.mark.short
@pytest.mark.parametrize("tiles", ["", "--partitions 1", "--partitions 9"])
def test_result_folder(cardume, parquet, tiles):
    run = cardume("dbscan", parquet(POINTS), OPTIONS, tiles)
    labels, core = brute_force_dbscan(POINTS, 0.4, 6)
    rows = run.table().sort_values("id")
    assert list(rows.columns) == ["id", "x0", "x1", "cluster", "role"]
    np.testing.assert_array_equal(rows[["x0", "x1"]], POINTS)
    np.testing.assert_array_equal(rows.cluster, labels)
    np.testing.assert_array_equal(
        rows.role, np.where(core, "core", np.where(labels < 0, "noise", "border"))
    )

    groups, clusters = rows[rows.cluster >= 0].groupby("cluster"), run.table("clusters")
    np.testing.assert_array_equal(clusters["size"], groups.size())
    np.testing.assert_allclose(clusters.center_x0, groups.x0.mean())
    np.testing.assert_array_equal(clusters.min_x1, groups.x1.min())
    np.testing.assert_array_equal(clusters.max_x0, groups.x0.max())

    summary = run.summary
    assert (summary["format_version"], summary["command"], summary["rows"]) == (2, "dbscan", 1500)
    assert (summary["clusters"], summary["noise"]) == (labels.max() + 1, (labels < 0).sum())
    assert summary["parameters"]["features"] == ["x0", "x1"]
    assert list(summary["phases"]) == ["read", "plan", "cluster", "merge", "write"]
    assert len(summary["tiles"]) == (9 if "9" in tiles else 1)
    assert sum(tile["rows"] for tile in summary["tiles"]) == 1500
    assert any(tile["halo_rows"] for tile in summary["tiles"]) == ("9" in tiles)
    assert (run.folder / "_SUCCESS").exists()
    assert "1,500 rows" in run.out
    assert all(f"{phase}:" in run.err for phase in summary["phases"])


def test_large_input_takes_the_distributed_path_unasked(cardume, parquet):
    points = blobs(600_000)
    run = cardume("dbscan", parquet(points), "--features x0,x1 --eps 0.02")
    assert len(run.summary["tiles"]) == 2
    np.testing.assert_array_equal(
        run.table().sort_values("id").cluster, local.dbscan(points, 0.02).labels
    )


def test_the_number_of_jobs_ignores_the_shape(spark, cardume, parquet):
    jobs = []
    for name, points in (("spiral", spiral()), ("blob", blobs(4000, groups=1))):
        spark.sparkContext.setJobGroup(name, name)
        run = cardume(
            "dbscan", parquet(points, name), "--features x* --eps 1 --partitions 64 --overwrite"
        )
        jobs.append(len(spark.sparkContext.statusTracker().getJobIdsForGroup(name)))
        assert name == "blob" or set(run.table().cluster) == {0}
    assert 0 < jobs[0] <= jobs[1] <= jobs[0] + 6  # a hotspot takes two more passes, of any shape


def test_the_session_is_left_as_it_was(spark, cardume, parquet):
    spark.catalog.clearCache()
    before = spark.sql("SET").collect()
    assert cardume("dbscan", parquet(POINTS), OPTIONS, "--partitions 2").status == 0
    assert spark.sql("SET").collect() == before
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.parametrize("tiles", ["", "--partitions 3"])
def test_no_rows(cardume, parquet, tiles):
    run = cardume("dbscan", parquet(np.empty((0, 2))), OPTIONS, tiles)
    assert list(run.table().columns) == ["id", "x0", "x1", "cluster", "role"]
    assert (len(run.table()), len(run.table("clusters")), run.summary["rows"]) == (0, 0, 0)


@pytest.mark.parametrize("tiles", ["", "--partitions 3"])
def test_invalid_rows(cardume, parquet, tiles):
    points = POINTS.copy()
    points[[3, 8], 1] = np.nan, np.inf
    source = parquet(points)
    assert cardume("dbscan", source, OPTIONS, tiles).refused(
        "'x1'", "2 invalid rows", "--on-invalid"
    )
    run = cardume("dbscan", source, OPTIONS, tiles, "--on-invalid keep")
    rows = run.table().sort_values("id")
    expected = local.dbscan(points, 0.4, 6, on_invalid="keep").labels
    np.testing.assert_array_equal(rows.cluster.fillna(local.INVALID), expected)
    assert list(rows.id[rows.role.isna()]) == [3, 8]
    assert (run.summary["rows"], run.summary["invalid"]) == (1500, 2)


def test_csv_config_prefix_and_formats(cardume, tmp_path):
    iris = pd.read_csv(SAMPLES / "iris_fisher.csv")
    expected = iris.assign(c_cluster=local.dbscan(iris.iloc[:, :4], 0.5, 4).labels.astype(int))
    config = tmp_path / "job.toml"
    config.write_text(
        'features = ["sepal*", "petal*"]\neps = 9\nmin_points = 4\ncolumn-prefix = "c_"'
    )
    readers = {"csv": pd.read_csv, "json": lambda path: pd.read_json(path, lines=True)}
    for name, read in readers.items():
        options = f"--config {config} --eps 0.5 --format {name} --overwrite"
        run = cardume("dbscan", SAMPLES / "iris_fisher.csv", options)
        rows, clusters = (
            read(*(run.folder / part).glob(f"*.{name}")) for part in ("rows", "clusters")
        )
        pd.testing.assert_frame_equal(rows.drop(columns="c_role"), expected)
        assert list(clusters["size"]) == list(expected.c_cluster.value_counts().drop(-1))


def test_the_example_config(cardume):
    run = cardume(
        "dbscan", SAMPLES / "ais_ny_harbor.parquet", ["--config", ROOT / "conf/dbscan.toml"]
    )
    assert len(run.table()) == 172_679
    assert run.summary["clusters"] > 100


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ("--features x0", ["--eps is required"]),
        ("--eps 1", ["--features is required", "'x0', 'x1'"]),
        ("--features x0 --eps -1", ["--eps must be", "-1"]),
        ("--features x0 --eps 1 --min-point 3", ["--min-point is not", "--min-points?"]),
        ("--features x0,x9 --eps 1", ["'x9'", "'x0'"]),
        ("--features Role --eps 1", ["'Role' holds string"]),
        ("--features x0 --eps 1", ["'Role'", "--column-prefix"]),
        ("--features x0 --eps 1 --format xml", ["--format", "parquet"]),
        ("--features x0 --eps 1 --config nowhere.toml", ["nowhere.toml"]),
    ],
)
def test_mistakes_get_one_line(cardume, parquet, tmp_path, options, causes):
    run = cardume("dbscan", parquet(POINTS, Role="pilot"), options)
    assert run.refused(*causes)
    assert len(run.err.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["points"]


def test_a_missing_input(cardume, tmp_path):
    assert cardume("dbscan", tmp_path / "nowhere.parquet", OPTIONS).refused("nowhere.parquet")


@pytest.mark.short
def test_a_failed_run_leaves_the_earlier_result(cardume, parquet, tmp_path):
    good, bad = parquet(POINTS), parquet(POINTS * np.nan, "bad")
    first = cardume("dbscan", good, OPTIONS)
    before = {path: path.read_bytes() for path in first.folder.rglob("*") if path.is_file()}
    assert cardume("dbscan", good, OPTIONS).refused("--overwrite")
    assert cardume("dbscan", bad, OPTIONS, "--overwrite").refused("invalid")
    assert {path: path.read_bytes() for path in first.folder.rglob("*") if path.is_file()} == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad", "out", "points"]
