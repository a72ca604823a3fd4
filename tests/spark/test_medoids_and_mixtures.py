"""k-medoids and mixtures on Spark."""

import numpy as np
import pandas as pd
import pytest
from cardume import GaussianMixture, GaussianMixtureModel, KMedoids, KMedoidsModel, local
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from support import blobs


@pytest.mark.parametrize("tiles", ["", "--partitions 3"])
def test_medoids_are_whole_rows(cardume, parquet, tmp_path, tiles):
    points = (blobs(600) * [1, 4] + [30, 140]).round().repeat(2, axis=0)
    source = parquet(
        points, town=[f"town {at % 7}" for at in range(1200)], tags=[[at] for at in range(1200)]
    )
    run = cardume(
        "kmedoids", source, "--features x* --metric haversine --k 5 --save-model --report", tiles
    )
    expected, rows, clusters = (
        local.kmedoids(points, 5, metric="haversine"),
        run.table().sort_values("id"),
        run.table("clusters"),
    )
    np.testing.assert_array_equal(
        rows[["cluster", "distance"]], np.column_stack([expected.labels, expected.distances])
    )
    assert (run.summary["loss"], list(clusters.medoid_id)) == (
        expected.loss,
        list(expected.medoids),
    )
    assert list(clusters.medoid_town) == [f"town {at % 7}" for at in expected.medoids]
    assert "Loss by step" in (run.folder / "report.html").read_text()
    if tiles:
        again = cardume("predict", source, ["--model", run.folder], output=tmp_path / "again")
        pd.testing.assert_frame_equal(
            again.table().sort_values("id", ignore_index=True), rows.reset_index(drop=True)
        )
        assert again.summary["drift"]["misfit_share"] <= 0.01


def test_the_medoids_estimator(spark, parquet, tmp_path):
    points, weight = blobs(500), np.arange(500) % 3
    frame = spark.read.parquet(str(parquet(points, w=weight)))
    model = KMedoids(
        k="2..4", metric="manhattan", scale="minmax", featuresCol="x*", weightCol="w", partitions=2
    ).fit(frame)
    expected = local.kmedoids(points, "2..4", metric="manhattan", scale="minmax", weight=weight)
    assert (model.summary.trainingCost, model.summary.sweep) == (expected.loss, expected.sweep)
    model.save(str(tmp_path / "model"))
    loaded = KMedoidsModel.load(str(tmp_path / "model"))
    np.testing.assert_array_equal(loaded.clusterCenters(), expected.centers)
    assert list(loaded.transform(frame).toPandas().sort_values("id").prediction) == list(
        expected.labels
    )


@pytest.mark.parametrize(("form", "k"), [("full", "3"), ("diag", "2..3")])
def test_the_mixture_command(cardume, parquet, tmp_path, form, k):
    points = blobs(900)
    run = cardume(
        "mixture",
        source := parquet(points),
        f"--features x* --k {k} --covariance {form}",
        "--scale standard --partitions 2 --save-model --report",
    )
    expected, rows = (
        local.mixture(points, k, covariance=form, scale="standard"),
        run.table().sort_values("id"),
    )
    np.testing.assert_array_equal(rows.cluster, expected.labels)
    np.testing.assert_allclose(rows.probability, expected.probability)
    np.testing.assert_allclose(
        run.table("clusters").deviation_x1, np.sqrt(expected.covariances[:, 1, 1])
    )
    assert run.summary["log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert "mean log-likelihood" in (run.folder / "report.html").read_text()
    again = cardume("predict", source, ["--model", run.folder], output=tmp_path / "again")
    np.testing.assert_array_equal(again.table().sort_values("id").probability, rows.probability)


def test_the_covariance_floor_as_a_flag_and_a_param(spark, cardume, parquet):
    points = blobs(200)
    source, expected = parquet(points), points.var(axis=0) + 4
    run = cardume("mixture", source, "--features x* --k 1 --covariance-floor 4")
    np.testing.assert_allclose(run.table("clusters").deviation_x1 ** 2, expected[1])
    estimator = GaussianMixture(k=1, featuresCol="x*", covarianceFloor=4)
    (gaussian,) = estimator.fit(spark.read.parquet(str(source))).gaussians
    np.testing.assert_allclose(np.diag(gaussian.cov.toArray()), expected)


@pytest.mark.short
def test_the_mixture_stands_in_for_mllibs(spark, parquet, tmp_path):
    points = np.random.default_rng(0).normal(size=(400, 2)) + np.outer(
        np.arange(400) % 4 == 0, [9, 9]
    )
    frame, expected = (
        spark.read.parquet(str(parquet(points))),
        local.mixture(points, 2, max_iter=50),
    )
    stages = [
        VectorAssembler(inputCols=["x0", "x1"], outputCol="features"),
        GaussianMixture(aggregationDepth=2).setMaxIter(50),
    ]
    fitted = Pipeline(stages=stages).fit(frame)
    model = fitted.stages[-1]
    assert (model.weights, model.summary.clusterSizes) == (pytest.approx([0.75, 0.25]), [300, 100])
    assert model.summary.logLikelihood == pytest.approx(400 * expected.log_likelihood)
    np.testing.assert_allclose(
        [row.cov.toArray() for row in model.gaussiansDF.collect()], expected.covariances
    )
    assert (
        model.predict(Vectors.dense(9, 9)),
        model.predictProbability(Vectors.dense(9, 9))[1],
    ) == (1, pytest.approx(1))

    flawed = spark.createDataFrame([(Vectors.dense(np.nan, 0),)], ["features"])
    assert model.copy({model.onInvalid: "keep"}).transform(flawed).first()[1:] == (None, None)

    fitted.save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert isinstance(loaded.stages[-1], GaussianMixtureModel)
    rows = sorted(loaded.transform(frame).collect(), key=lambda row: row.id)
    np.testing.assert_allclose(
        [row.probability.toArray() for row in rows], expected.probabilities(points), atol=1e-12
    )
