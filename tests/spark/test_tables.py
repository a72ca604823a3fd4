"""Columns by name, getters, and what `transform` keeps, in the stages and the command."""

import json
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume import (
    DBSCAN,
    HDBSCAN,
    Agglomerative,
    GaussianMixture,
    GaussianMixtureModel,
    KMeans,
    KMedoids,
    SpectralClustering,
    evaluate,
)
from cardume.cli import main
from cardume.errors import InputError
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql
from sklearn.metrics import silhouette_score

STAGES = {
    "dbscan": lambda **params: DBSCAN(eps=5, minPoints=3, **params),
    "kmeans": lambda **params: KMeans(k=3, **params),
    "kmedoids": lambda **params: KMedoids(k=3, **params),
    "mixture": lambda **params: GaussianMixture(k=3, **params),
}
TRUTH = np.repeat([0, 1, 2], [30, 20, 10])


def groups():
    """Group g lies far out on axis g."""
    points = np.random.default_rng(0).normal(size=(60, 3)) + 40 * np.eye(3)[TRUTH]
    return pd.DataFrame(points).add_prefix("x").assign(id=range(60))


def labels(frame, column="prediction"):
    return [row[column] for row in sorted(frame.collect(), key=lambda row: row.id)]


@pytest.mark.parametrize("method", STAGES)
def test_labels_do_not_depend_on_the_order_of_columns(spark, cardume, tmp_path, method):
    table = groups()
    model = STAGES[method](featuresCol="x*").fit(spark.createDataFrame(table))
    order = np.random.default_rng(0).permutation(["x0", "x1", "x2", "x9", "id"])
    shuffled = table.assign(x9=1.0)[order].rename(columns={"x1": "X1"})
    assert labels(model.transform(spark.createDataFrame(shuffled))) == list(TRUTH)
    with pytest.raises(InputError, match="'x0'"):
        model.transform(spark.createDataFrame(shuffled.drop(columns="x0")))

    model.save(str(tmp_path / "model"))
    shuffled.rename(columns={"x2": "renamed"}).to_parquet(tmp_path / "new.parquet")
    flags = ["--model", tmp_path / "model", "--features", "renamed,X1,x0"]
    rows = cardume("predict", tmp_path / "new.parquet", flags).table()
    assert list(rows.sort_values("id").cluster) == list(TRUTH)


@pytest.mark.short
@pytest.mark.parametrize("method", STAGES)
def test_transform_keeps_the_inputs_columns(spark, method):
    points = groups().filter(like="x").to_numpy()
    rows = [
        (at, Vectors.dense(point) if at % 2 else Vectors.sparse(3, range(3), point))
        for at, point in enumerate(points)
    ]
    table = spark.createDataFrame([*rows, (60, None)], ["id", "features"])
    model = STAGES[method](onInvalid="keep").fit(table)
    out, expected = model.transform(table), [*TRUTH, None]
    assert labels(out.select(table["id"], "prediction")) == expected
    assert out.drop(table["features"]).columns == ["id", *out.columns[2:]]
    assert labels(model.transform(table.alias("t")).select("t.id", "prediction")) == expected
    assert out.schema.fields[:2] == table.schema.fields
    if method == "mixture":
        *valid, invalid = labels(out, "probability")
        np.testing.assert_allclose([v.toArray() for v in valid], np.eye(3)[TRUTH], atol=1e-9)
        assert invalid is None


@pytest.mark.short
def test_transform_among_other_steps(spark):
    table = spark.range(30_000, numPartitions=2).select("id", (sql.col("id") % 2).alias("x"))
    model = KMeans(initialCenters=[[0], [1]], featuresCol="x").fit(table.limit(4))
    twice = model.transform(model.transform(table), {model.predictionCol: "again"})
    assert twice.where("prediction = x and again = x").count() == 30_000
    assert model.transform(table.where("id < 0")).collect() == []

    gaps = spark.createDataFrame([(0, 1.0), (1, None)], "id long, x double")
    joined = gaps.join(spark.range(1), "id")  # which removes the invalid row
    assert model.transform(joined).where("prediction = 1").count() == 1
    same_but_for_case = spark.createDataFrame([(1, 0, 5, 6)], "x int, X int, n int, n int")
    assert tuple(model.transform(same_but_for_case).first()) == (1, 0, 5, 6, 1)


@pytest.mark.short
def test_keys_and_times_reach_a_model_unchanged(spark):
    table = spark.range(12).selectExpr(
        "id",
        "cast(1.1 as decimal(20, 9)) as x",
        "if(id < 2, null, 9007199254740992 + id div 6) as ship",
        "case when id < 2 then null when id < 6 then double('nan') else 1e10 end as depth",
        "cast(0.1 as float) as draught",
        "date'2024-03-01' as day",
        "true as laden",
        "binary('ab') as code",
        "timestamp_ntz'2999-01-01 00:00:00.5' as due",
        "timestamp_seconds(1730611800 + 3600 * (id % 2)) as seen",
    )
    keys = ["ship", "depth", "draught", "day", "laden", "code", "due"]
    stage = DBSCAN(
        eps=1, minPoints=1, featuresCol="x", groupBy=keys, timeCol="seen", timeEps="1min"
    )
    model = stage.fit(table).setGroupBy(keys[::-1])
    found = labels(model.transform(table))
    assert found[2:] == [2, 3, 2, 3, 0, 1, 0, 1, 0, 1]
    assert found[:2] == [4, 5]
    assert set(labels(model.transform(table), "role")) == {"core"}


def test_initial_centres_in_a_table(spark, tmp_path):
    centres = pd.DataFrame({"x2": [40, 0, 0], "x1": [0, 40, 0], "x0": [0, 0, 40]})
    KMeans(initialCenters=centres, featuresCol="x*").save(str(tmp_path / "stage"))
    stage = KMeans.load(str(tmp_path / "stage"))
    assert stage.getK() == 3
    assert labels(stage.fitTransform(spark.createDataFrame(groups()))) == list(2 - TRUTH)


def test_latitude_and_longitude_are_never_read_backwards(spark):
    table = spark.createDataFrame([(0, 10.0, 80.0), (1, 80.0, 10.0)], ["id", "lon", "lat"])
    model = KMedoids(featuresCol=["lat", "lon"]).fit(table)
    expected = [[list(c) for c in model.clusterCenters()].index(p) for p in ([80, 10], [10, 80])]
    assert labels(model.setFeaturesCol(["lon", "lat"]).transform(table)) == expected
    renamed = table.toDF("id", "lng", "y")
    assert labels(model.setFeaturesCol(["lng", "y"]).transform(renamed)) == expected


def test_getters_give_true_values():
    assert KMeans(metric="cosine").getDistanceMeasure() == "cosine"
    assert KMeans(distanceMeasure="cosine").getMetric() == "cosine"
    assert (
        KMeans(distanceMeasure="cosine").setMetric("euclidean").getDistanceMeasure() == "euclidean"
    )
    assert KMeans(initMode="k-means||").getInit() == "kmeans-parallel"
    assert KMeans(init="kmeans-parallel").getInitMode() == "k-means||"
    stage = KMeans(metric="euclidean")
    assert stage.copy({stage.distanceMeasure: "cosine"}).getMetric() == "cosine"
    assert stage.setInitMode(stage.getInitMode()).getInitMode() == "auto"
    assert (stage.getSolver(), stage.getInitSteps(), stage.getMaxBlockSizeInMB()) == ("auto", 2, 0)
    assert GaussianMixture().getAggregationDepth() == 2
    assert HDBSCAN(minClusterSize=9).getMinPoints() == 9
    assert Agglomerative().getLinkage() == "ward"
    assert Agglomerative(edgeCols=["a", "b"]).getLinkage() == "average"
    assert SpectralClustering(edgeCols=["a", "b"]).getRegularization() == 0.25


def test_getters_of_a_model_that_the_command_saved(cardume, tmp_path):
    groups().to_parquet(tmp_path / "in.parquet")
    flags = "--features x* --k 3 --covariance diag --save-model"
    run = cardume("mixture", tmp_path / "in.parquet", flags)
    assert GaussianMixtureModel.load(str(run.folder / "model")).getCovariance() == "diag"


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_evaluate_a_result_with_invalid_rows(spark, cardume, tmp_path, capsys, kind):
    table = groups()
    table.loc[:1, "x0"] = np.nan
    table.to_parquet(tmp_path / "in.parquet")
    flags = f"--features x* --k 3 --on-invalid keep --format {kind}"
    run = cardume("kmeans", tmp_path / "in.parquet", flags)
    assert main(["evaluate", str(run.folder / "rows"), "--features", "x*", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["rows"], scores["clusters"], scores["unlabelled"]) == (60, 3, 2)
    expected = silhouette_score(table.filter(like="x")[2:], TRUTH[2:])
    assert scores["silhouette"] == pytest.approx(expected)


def test_evaluate_refuses_an_invalid_row_only_if_it_has_a_cluster(spark):
    rows = [(0.0, 0), (1.0, 0), (9.0, 1), (None, None), (None, -2), (5.0, -2)]
    table = spark.createDataFrame(rows, "x double, prediction int")
    scores = evaluate(table, "x")
    assert (scores.clusters, scores.unlabelled) == (2, 3)
    with pytest.raises(InputError, match="'x' has 1 invalid row"):
        evaluate(table.fillna({"prediction": 1}), "x")


@pytest.mark.parametrize(
    ("times", "span"),
    [
        ([datetime(2024, 3, 1, 1), datetime(2024, 3, 1, 2)], "1d"),
        ([date(2024, 3, 1), date(2024, 3, 2)], "1d"),
        ([7, 8], "1"),
    ],
)
def test_the_span_of_a_cluster_has_the_times_own_type(cardume, tmp_path, times, span):
    pq.write_table(pa.table({"x": [0.0, 0.0], "t": times}), tmp_path / "in.parquet")
    flags = f"--features x --eps 1 --min-points 2 --time t --time-eps {span}"
    clusters = pq.read_table(cardume("dbscan", tmp_path / "in.parquet", flags).folder / "clusters")
    assert pa.concat_arrays(clusters["min_t"].chunks + clusters["max_t"].chunks) == pa.array(times)


@pytest.mark.short
def test_transform_reads_arrays_of_any_numbers(spark):
    rows = [(0, [0, 1]), (1, [9, 9]), (2, [9, None]), (3, None)]
    table = spark.createDataFrame(rows, "id int, features array<long>")
    model = KMeans(initialCenters=[[0, 1], [9, 9]], onInvalid="keep").fit(table)
    for kind in ("long", "float", "decimal(5, 2)"):
        typed = table.withColumn("features", table["features"].cast(f"array<{kind}>"))
        assert labels(model.transform(typed)) == [0, 1, None, None]
        assert labels(model.transform(typed.where("id = 3"))) == [None]
