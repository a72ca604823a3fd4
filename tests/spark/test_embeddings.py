"""Recall, representatives, a large k and sparse vectors give on Spark what they give on threads."""

import numpy as np
import pandas as pd
import pytest
from cardume import DBSCAN, KMeans, KMeansModel, local
from cardume.methods.approximate import choice
from cardume.methods.dbscan import approximate
from cardume.run import representatives
from pyspark.ml.feature import HashingTF, Tokenizer
from scipy import sparse
from support import SAMPLES, embeddings

QUERIES = SAMPLES / "clinc_queries.parquet"
ON_TILES = "--features embedding --metric cosine --partitions 3"


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(choice, "LEAST_ROWS", 2)
    monkeypatch.setattr(approximate, "GATHERED_PAIRS", 0)
    monkeypatch.setattr(representatives, "LARGE_CLUSTER", 100)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        pytest.param("dbscan", {"eps": 0.12, "recall": 0.8}, marks=pytest.mark.short),
        pytest.param("hdbscan", {"recall": 0.8}, marks=pytest.mark.slow),
        pytest.param("communities", {"recall": 0.8}, marks=pytest.mark.slow),
        pytest.param("kmeans", {"k": 512}, marks=pytest.mark.slow),
    ],
)
def test_the_command_agrees_with_local(cardume, command, options):
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    done = cardume(command, QUERIES, ON_TILES, flags, "--representatives 2 --report")
    expected = getattr(local, command)(
        pd.read_parquet(QUERIES),
        features="embedding",
        metric="cosine",
        representatives=2,
        **options,
    )
    rows = done.table()
    assert rows.cluster.tolist() == expected.labels.tolist()
    assert rows["rank"].fillna(0).tolist() == expected.rank.tolist()
    assert rows["rank"].min() == 1
    assert np.array_equal(rows.distance, expected.distance, equal_nan=True)
    assert done.summary.get("recall") == expected.summary.get("recall")


@pytest.mark.slow
def test_an_approximate_graph_is_the_same(cardume):
    edges = cardume("graph", QUERIES, ON_TILES, "--recall 0.8").table()
    expected = local.graph(embeddings(), metric="cosine", recall=0.8)
    ids = pd.read_parquet(QUERIES).id.to_numpy()
    assert sorted(zip(edges.source, edges.target, edges.distance, strict=True)) == sorted(
        zip(ids[expected.source], ids[expected.target], expected.distance, strict=True)
    )


def test_stages_rank_their_rows(spark):
    frame = spark.createDataFrame([(float(x),) for x in (0, 1, 2, 8, 9, 13)], "x double")
    stage = DBSCAN(eps=1, minPoints=3, featuresCol="x", representatives=1)
    rows = stage.fitTransform(frame).sort("x").select("rank", "distance").collect()
    assert list(map(tuple, rows)) == [(None, 1), (1, 0), (None, 1), *[(None, None)] * 3]
    stage = KMeans(k=2, featuresCol="x", representatives=1, rankCol="place", distanceCol="apart")
    rows = stage.fitTransform(frame).where("place = 1").sort("x").select("x", "apart").collect()
    assert list(map(tuple, rows)) == [(1, 0), (9, 0)]


@pytest.fixture
def hashed(spark):
    queries = spark.createDataFrame(pd.read_parquet(QUERIES, columns=["id", "text"])[::3])
    words = Tokenizer(inputCol="text", outputCol="words").transform(queries.repartition(3))
    return (
        HashingTF(inputCol="words", outputCol="features").transform(words).select("id", "features")
    )


def as_matrix(frame):
    vectors = [row.features for row in frame.sort("id").collect()]
    starts = np.cumsum([0, *(len(vector.indices) for vector in vectors)])
    values, indices = (
        np.concatenate([getattr(v, name) for v in vectors]) for name in ("values", "indices")
    )
    return sparse.csr_array((values, indices, starts), (len(vectors), vectors[0].size))


@pytest.mark.short
def test_hashing_tf_works_at_its_default_width(hashed, tmp_path):
    expected = local.kmeans(as_matrix(hashed), 5, metric="cosine", seed=1)
    KMeans(k=5, distanceMeasure="cosine", seed=1).fit(hashed).save(str(tmp_path / "model"))
    model = KMeansModel.load(str(tmp_path / "model"))
    rows = model.transform(hashed).sort("id").collect()
    assert [row.prediction for row in rows] == expected.labels.tolist()
    assert model.predict(rows[0].features) == rows[0].prediction
    assert np.array_equal(model.clusterCenters(), expected.centers.toarray())


@pytest.mark.slow
def test_the_command_takes_sparse_vectors(on_each_engine, hashed, tmp_path):
    hashed.write.parquet(str(source := tmp_path / "hashed"))
    options = "--features features --k 5 --save-model --representatives 1 --report"
    done = on_each_engine("kmeans", source, options, every_row="id >= 0")
    expected = local.kmeans(as_matrix(hashed), 5).labels.tolist()
    assert done.table().sort_values("id").cluster.tolist() == expected
    assert done.table()["rank"].count() == 5
    again = on_each_engine(
        "predict", source, ["--model", done.folder], every_row="id >= 0", output=tmp_path / "again"
    )
    assert again.table().sort_values("id").cluster.tolist() == expected
    refused = on_each_engine(
        "hdbscan", source, "--features features --overwrite", every_row="id >= 0"
    )
    assert refused.refused("262,144 features", "Only k-means takes more")
