import json

import numpy as np
import pandas as pd
import pytest
from cardume import KMeansModel, local
from cardume.engine.spark import passes
from cardume.engine.spark.dataset import SparkDataset
from support import blobs

POINTS = blobs(2000, 3)


@pytest.mark.short
@pytest.mark.parametrize("blocks", ["", "--partitions 2", "--partitions 7"])
def test_result_folder_equals_the_local_engine(cardume, parquet, blocks):
    run = cardume("kmeans", parquet(POINTS), "--features x* --k 5", blocks)
    expected, rows, clusters = (
        local.kmeans(POINTS, 5),
        run.table().sort_values("id"),
        run.table("clusters"),
    )
    assert list(rows.columns) == ["id", "x0", "x1", "x2", "cluster", "distance"]
    np.testing.assert_array_equal(rows.cluster, expected.labels)
    np.testing.assert_array_equal(rows.distance, expected.distances)
    np.testing.assert_array_equal(clusters.filter(like="center"), expected.centers)
    np.testing.assert_array_equal(clusters["size"], np.bincount(expected.labels))
    np.testing.assert_array_equal(clusters.max_x1, rows.groupby("cluster").x1.max())
    figures = [run.summary[key] for key in ("sse", "iterations", "errors", "clusters")]
    assert figures == [expected.sse, expected.iterations, expected.errors, 5]


def test_sampling_and_repairs_equal_the_local_engine(cardume, parquet):
    points = blobs(80_000)
    options = (
        "--features x* --k 9 --init random-partition --repair mixed --max-iter 2 --partitions 2"
    )
    run = cardume("kmeans", parquet(points), options)
    expected = local.kmeans(points, 9, init="random-partition", repair="mixed", max_iter=2)
    np.testing.assert_array_equal(run.table().sort_values("id").cluster, expected.labels)
    assert run.summary["repairs"] == expected.repairs != []


@pytest.mark.slow
def test_a_lost_executor_cache_is_rebuilt(cardume, parquet, monkeypatch):
    run_pass = passes.SparkPasses.aggregate

    def after_losing_one(self, *arguments):
        name = self._name
        lose = lambda rows: passes._delete(name, rows) if passes.task_number() else []  # noqa: E731
        SparkDataset(self._placeholders, lose).collect()
        return run_pass(self, *arguments)

    monkeypatch.setattr(passes.SparkPasses, "aggregate", after_losing_one)
    run = cardume("kmeans", parquet(POINTS), "--features x* --k 4 --partitions 3")
    np.testing.assert_array_equal(
        run.table().sort_values("id").cluster, local.kmeans(POINTS, 4).labels
    )


@pytest.mark.short
def test_save_and_predict(cardume, parquet, tmp_path):
    weight = np.arange(2000) % 3
    options = "--features x* --k 4 --weight w --scale standard --save-model"
    trained = cardume("kmeans", parquet(POINTS, w=weight), options)
    expected = local.kmeans(POINTS, 4, weight=weight, scale="standard")
    np.testing.assert_array_equal(trained.table().sort_values("id").cluster, expected.labels)
    shares = np.bincount(expected.labels, weight > 0) / np.count_nonzero(weight)  # of rows
    np.testing.assert_allclose(
        pd.read_parquet(trained.folder / "model/centers.parquet").share, shares
    )
    np.testing.assert_allclose(
        trained.table("clusters")["size"], np.bincount(expected.labels, weight)
    )
    np.testing.assert_array_equal(
        KMeansModel.load(str(trained.folder)).clusterCenters(), expected.centers
    )

    new = blobs(300, 3, seed=1)
    source, model = parquet(new, "new"), ["--model", trained.folder / "model"]
    for features in ("", "--features x2,x0,x1 --partitions 3"):
        run = cardume("predict", source, model, features, "--overwrite", output=tmp_path / "labels")
        np.testing.assert_array_equal(run.table().sort_values("id").cluster, expected.predict(new))
    assert cardume("predict", source, model, "--features x0", output=tmp_path / "b").refused(
        "3 features"
    )
    assert cardume("predict", source, model, "--overwrite").refused("holds the model")
    assert cardume("predict", source, ["--model", source]).refused("holds no model")

    description = trained.folder / "model/model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 3}))
    assert cardume("predict", source, model).refused("later Cardume")


def test_initial_centres(cardume, parquet, tmp_path):
    source, start = parquet(POINTS), tmp_path / "start.csv"
    pd.DataFrame(POINTS[:4], columns=["x0", "x1", "x2"])[["x2", "x0", "x1"]].to_csv(
        start, index=False
    )
    first = cardume("kmeans", source, "--features x* --max-iter 2", ["--initial-centers", start])
    expected = local.kmeans(POINTS, initial_centers=POINTS[:4], max_iter=2)
    np.testing.assert_array_equal(first.table().sort_values("id").cluster, expected.labels)
    resumed = cardume(
        "kmeans",
        source,
        "--features x* --overwrite",
        ["--initial-centers", first.folder / "clusters"],
    )
    assert resumed.summary["sse"] == local.kmeans(POINTS, initial_centers=expected.centers).sse
    assert cardume("kmeans", source, "--features id,x0", ["--initial-centers", start]).refused(
        "--initial-centers", "'id'"
    )


def test_mistakes(cardume, parquet):
    source = parquet([0.0, 0, 1, 1], w=[1, 1, -1, 1])
    assert cardume("kmeans", source, "--features x0").refused("--k is required")
    assert cardume("kmeans", source, "--features x0 --k 3 --partitions 2").refused(
        "2 distinct points", "3 clusters"
    )
    assert cardume("kmeans", source, "--features x0 --k 2 --weight w").refused("'w'", "-1")
    assert cardume("kmeans", source, "--features x0 --k 2 --metric cosine").refused("zero vector")
