"""The hierarchies on Spark."""

import numpy as np
import pandas as pd
import pytest
from cardume import HDBSCAN, Agglomerative, MSTClustering, local
from cardume.cli import main
from pyspark.ml import Pipeline
from support import blobs

POINTS = np.vstack([blobs(1200).round(1), [[np.nan, 0]]])


@pytest.mark.parametrize(
    "options",
    ["--linkage single --partitions 3", "--linkage ward --micro-clusters 90 --format csv"],
)
def test_a_tree_is_stored_and_cut_again(spark, cardume, parquet, tmp_path, options):
    run = cardume(
        "hierarchical",
        parquet(POINTS),
        "--features x* --k 4 --on-invalid keep --column-prefix h_ --report",
        options,
    )
    assert run.status == 0, run.err
    is_rough = "micro" in options
    expected = local.hierarchical(
        POINTS,
        4,
        linkage=options.split()[1],
        micro_clusters=90 if is_rough else None,
        on_invalid="keep",
    )
    np.testing.assert_array_equal(pd.read_parquet(run.folder / "tree"), expected.linkage)
    assert run.summary.get("micro_clusters") == expected.micro_clusters
    assert "Dendrogram" in (run.folder / "report.html").read_text()

    again = cardume("cut", run.folder, "--k 7", output=tmp_path / "again")
    rows = again.table().astype({"id": int}).sort_values("id")
    assert list(rows) == ["id", "x0", "x1", "h_cluster", "h_leaf"]
    np.testing.assert_array_equal(
        rows[["h_cluster", "h_leaf"]].fillna(local.INVALID), np.c_[expected.cut(7), expected.leaves]
    )
    assert list(again.table("clusters")["size"]) == list(rows.h_cluster.value_counts())
    assert main(["report", str(again.folder)]) == 0
    assert cardume("cut", again.folder, "--k 9999", output=tmp_path / "more").refused(
        "leaves in its tree"
    )
    assert cardume("cut", again.folder, "--k 2 --overwrite", output=again.folder).refused(
        "holds the input"
    )


@pytest.mark.parametrize("tiles", ["", pytest.param("--partitions 4", marks=pytest.mark.short)])
def test_hdbscan(cardume, parquet, tmp_path, tiles):
    run = cardume(
        "hdbscan",
        parquet(POINTS),
        "--features x* --min-cluster-size 12 --on-invalid keep --report",
        tiles,
    )
    expected, rows = local.hdbscan(POINTS, 12, on_invalid="keep"), run.table().sort_values("id")
    np.testing.assert_array_equal(rows.cluster.fillna(local.INVALID), expected.labels)
    np.testing.assert_array_equal(rows.probability, expected.probability)
    assert run.summary["noise"] == np.sum(expected.labels == -1)
    np.testing.assert_allclose(
        run.table("clusters").center_x0, rows[rows.cluster >= 0].groupby("cluster").x0.mean()
    )
    assert "The condensed tree" in (run.folder / "report.html").read_text()
    assert cardume("cut", run.folder, "--k 2", output=tmp_path / "cut").refused("no tree")


def test_the_stages(spark, parquet):
    points = POINTS[:-1]
    stages = [
        MSTClustering(cutOutliers=3, predictionCol="mst", featuresCol="x*", partitions=2),
        Agglomerative(k=5, linkage="divisive", predictionCol="divided", featuresCol="x*"),
        HDBSCAN(minClusterSize=9, metric="manhattan", featuresCol="x*"),
    ]
    frame = spark.read.parquet(str(parquet(points)))
    rows = Pipeline(stages=stages).fit(frame).transform(frame).toPandas().sort_values("id")
    assert list(rows.mst) == list(local.mst(points, cut_outliers=3).labels)
    assert list(rows.divided) == list(local.hierarchical(points, 5, linkage="divisive").labels)
    assert list(rows.prediction) == list(local.hdbscan(points, 9, metric="manhattan").labels)
    assert stages[1].linkageMatrix().shape == (4, 4)
    for stage in stages:
        stage.unpersist()


def test_options_of_other_methods_are_refused(cardume, parquet):
    source = parquet(POINTS)
    for option in ("--weight id", "--save-model"):
        assert cardume("mst", source, "--features x*", option).refused(
            option.split()[0], "not an option"
        )
