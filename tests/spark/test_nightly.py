"""Numbers, groups, aggregates and HDBSCAN's model are on Spark what they are on threads."""

import json

import numpy as np
import pandas as pd
import pytest
from cardume import DBSCAN, HDBSCAN, GaussianMixture, HDBSCANModel, KMeans, KMeansModel, local
from cardume.data import tiling
from cardume.errors import InputError
from cardume.methods.dbscan import cores
from pyspark.ml import Pipeline, PipelineModel
from support import ROOT, SAMPLES, blobs

POINTS = blobs(3000)
KEYS = np.where(np.arange(3000) % 3, 0, np.arange(3000) % 7)


@pytest.mark.short
@pytest.mark.parametrize(
    "words",
    [
        "dbscan --eps 0.2 --partitions 3",
        "kmeans --k 3 --group-by key --init kmeans++ --max-iter 2",
        "hdbscan --min-cluster-size 9 --group-by key",
    ],
    ids=lambda words: words.split()[0],
)
def test_a_second_night_on_both_engines(cardume, parquet, tmp_path, monkeypatch, words):
    monkeypatch.setattr(cores, "SMALL_MODEL", 100)
    monkeypatch.setattr(tiling, "TILE_BYTES", 60_000)  # the group 0 is large
    command, options = words.split(maxsplit=1)
    options += " --features x0,x1 --aggregate mean(id),count_distinct(key),max(tag)"
    yesterday = parquet(POINTS[:2000], "yesterday", key=KEYS[:2000], tag="a")
    today = parquet(POINTS[600:], "today", key=KEYS[600:], tag=KEYS[600:].astype(str))
    previous = ["--previous", tmp_path / "first"]
    with monkeypatch.context() as patch:
        patch.setattr("cardume.cli.entry.is_spark_expected", lambda _: False)
        assert not cardume(command, yesterday, options, "--save-model", output=previous[1]).status
        expected = cardume(command, today, options, previous, output=tmp_path / "threads")
    found = cardume(command, today, options, previous)
    assert (found.summary["engine"], expected.summary["engine"]) == ("spark", "threads")
    for name in ("rows", "clusters", "changes"):
        pd.testing.assert_frame_equal(found.table(name), expected.table(name))
    predicted = cardume("predict", today, ["--model", found.folder], output=tmp_path / "again")
    assert list(predicted.table().cluster) == list(found.table().cluster)


def frame_of(spark, points, **others):
    rows = pd.DataFrame(points, columns=["x", "y"]).assign(**others).rename_axis("id")
    return spark.createDataFrame(rows.reset_index())


def labels_of(frame):
    return frame.toPandas().sort_values("id").prediction.to_numpy()


def test_a_fitted_pipeline_with_hdbscan_does_not_cluster_again(spark, tmp_path):
    stage = HDBSCAN(minClusterSize=20, featuresCol=["x", "y"], partitions=2)
    Pipeline(stages=[stage]).fit(frame_of(spark, POINTS[:1000])).save(str(tmp_path / "pipeline"))
    fitted = PipelineModel.load(str(tmp_path / "pipeline"))
    assert isinstance(fitted.stages[0], HDBSCANModel)
    expected = local.hdbscan(POINTS[:1000], 20).predict(POINTS[990:1100])
    np.testing.assert_array_equal(
        labels_of(fitted.transform(frame_of(spark, POINTS[990:1100]))), expected
    )


def test_a_pipeline_that_was_stored_with_hdbscan_as_a_transformer_runs(spark):
    fitted = PipelineModel.load(str(ROOT / "tests/stored/format-1/pipeline-hdbscan"))
    iris = pd.read_csv(SAMPLES / "iris_fisher.csv")
    found = fitted.transform(spark.createDataFrame(iris.rename_axis("id").reset_index()))
    expected = local.hdbscan(iris[["petal_length", "petal_width"]], 10).labels
    np.testing.assert_array_equal(labels_of(found), expected)


def test_stages_by_group(spark, tmp_path):
    rows = frame_of(spark, POINTS[:400], key=KEYS[:400])
    model = KMeans(k=3, featuresCol=["x", "y"], groupBy="key").fit(rows)
    expected = local.kmeans(POINTS[:400], 3, group_by=KEYS[:400])
    assert model.summary.clusterSizes == list(np.bincount(expected.labels))
    assert model.summary.trainingCost == pytest.approx(expected.sse)
    model.save(str(tmp_path / "model"))
    loaded = KMeansModel.load(str(tmp_path / "model"))
    np.testing.assert_array_equal(labels_of(loaded.transform(rows)), expected.labels)
    np.testing.assert_array_equal(loaded.clusterCenters(), expected.centers)
    with pytest.raises(InputError, match="has no key"):
        loaded.predict([0.0, 0.0])
    mixture = GaussianMixture(k=2, featuresCol=["x", "y"], groupBy="key").fit(rows)
    assert sum(mixture.weights) == pytest.approx(7)
    assert mixture.transform(rows).first().probability.toArray().sum() == pytest.approx(1)


def test_a_stage_keeps_the_numbers_of_a_saved_model(spark, tmp_path):
    def line(*xs):
        return frame_of(spark, [[float(x), 0.0] for x in xs])

    stage = DBSCAN(eps=1, minPoints=2, featuresCol=["x", "y"])
    stage.fit(line(0, 1, 2, 8, 9)).save(str(tmp_path / "first"))
    today = line(8, 9, 20, 21, 22)
    model = stage.setPrevious(str(tmp_path / "first")).fit(today)
    assert model.clusterNumbers == [2, 1]
    assert list(labels_of(model.transform(today))) == [1, 1, 2, 2, 2]


def test_suggest_eps_shows_what_each_value_gives(spark, parquet, capsys):
    from cardume.cli import main

    options = ["--features", "x0,x1", "--eps", "0.6, 0.2", "--json", "--partitions", 2]
    assert main(["suggest-eps", parquet(POINTS), *options]) == 0
    for found, eps in zip(
        json.loads(capsys.readouterr().out)["prospects"], (0.2, 0.6), strict=True
    ):
        expected = local.dbscan(POINTS, eps)
        assert (found["eps"], found["clusters"]) == (eps, len(expected.sizes))
        assert found["noise"] == pytest.approx(np.mean(expected.labels < 0))
        assert found["largest"] == pytest.approx(expected.sizes[0] / 3000)
