import cardume
import numpy as np
import pandas as pd
import pyspark.ml.clustering
import pytest
from cardume import KMeans, KMeansModel, local
from cardume.errors import InputError
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import ClusteringEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from support import blobs


def mllib_program(library, spark, folder):
    """Written for MLlib. Returns figures that do not depend on the clusters' numbers."""
    points = np.random.default_rng(0).normal(size=(90, 2)) + np.repeat(
        [[9, 0], [0, 30], [-40, -5]], [20, 30, 40], 0
    )
    table = spark.createDataFrame(pd.DataFrame(points, columns=["x", "y"]).assign(w=2.0))
    kmeans = library.KMeans(
        featuresCol="v", initMode="k-means||", initSteps=2, distanceMeasure="euclidean"
    )
    kmeans.setK(3).setSeed(1).setMaxIter(20).setTol(1e-6).setWeightCol("w").setSolver("auto")
    kmeans.write().overwrite().save(f"{folder}/estimator")
    stages = [
        VectorAssembler(inputCols=["x", "y"], outputCol="v"),
        library.KMeans.load(f"{folder}/estimator"),
    ]
    pipeline = Pipeline(stages=stages).fit(table)
    pipeline.write().overwrite().save(f"{folder}/pipeline")
    predictions = PipelineModel.load(f"{folder}/pipeline").transform(table)
    model, summary = pipeline.stages[1], pipeline.stages[1].summary
    model.write().overwrite().save(f"{folder}/model")
    loaded = library.KMeansModel.load(f"{folder}/model")
    exact = [
        (predictions.dtypes, summary.cluster.columns, summary.predictions.count()),
        (sorted(summary.clusterSizes), summary.k, summary.featuresCol, summary.predictionCol),
        (model.hasSummary, loaded.hasSummary, summary.numIter >= 1),
        (loaded.getK(), loaded.getFeaturesCol(), loaded.getDistanceMeasure()),
    ]
    close = [
        ClusteringEvaluator(featuresCol="v").evaluate(predictions),
        summary.trainingCost,
        *np.sort(np.ravel(loaded.clusterCenters())),
        *model.clusterCenters()[loaded.predict(Vectors.dense(0, 25))],
    ]
    return exact, close


def test_stands_in_for_mllib(spark, tmp_path):
    theirs = mllib_program(pyspark.ml.clustering, spark, tmp_path)
    ours = mllib_program(cardume, spark, tmp_path)
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1])


@pytest.mark.short
@pytest.mark.parametrize("partitions", [None, 3])
@pytest.mark.slow
def test_dense_and_sparse_vectors_under_cosine(spark, tmp_path, partitions):
    points = np.maximum(blobs(300, 6) - 9, 0) + np.eye(6)[0]
    rows = [
        (i, Vectors.dense(p) if i % 2 else Vectors.sparse(6, {a: v for a, v in enumerate(p) if v}))
        for i, p in enumerate(points)
    ]
    table = spark.createDataFrame(rows, ["id", "features"])
    KMeans(k=4, distanceMeasure="cosine", distanceCol="d", partitions=partitions).fit(table).save(
        str(tmp_path / "m")
    )
    labelled = sorted(KMeansModel.load(str(tmp_path / "m")).transform(table).collect())
    expected = local.kmeans(points, 4, metric="cosine")
    assert [(row.prediction, row.d) for row in labelled] == list(
        zip(expected.labels, expected.distances, strict=True)
    )
    assert [type(row.features) for row in labelled] == [type(row[1]) for row in rows]


def test_given_centres_and_bad_rows(spark, tmp_path):
    table = spark.createDataFrame([([0.0],), ([1.0],), ([9.0],)], "features array<double>")
    model = KMeans(initialCenters=[[9], [0], [99]]).fit(table)
    assert (model.getK(), len(model.summary.repairs), model.predict([8.0])) == (3, 1, 0)
    bad = spark.createDataFrame([([0.0],), (None,)], table.schema)
    with pytest.raises(Exception, match="'features' has 1 invalid row"):
        model.transform(bad).collect()
    assert [
        row.prediction is None for row in model.transform(bad, {model.onInvalid: "keep"}).collect()
    ] == [False, True]
    with pytest.raises(Exception, match="the model has 1 features"):
        model.transform(spark.createDataFrame([([0.0, 1.0],)], table.schema)).collect()
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="did not write"):
        model.write().overwrite().save(str(tmp_path))
