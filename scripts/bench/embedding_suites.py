"""Real embeddings and real text: approximate neighbours, a large k, topics, and sparse k-means.

`embeddings.npy` in the data folder holds unit vectors of float32, and `texts.parquet` a column `text`.
"""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cardume import local
from harness import heading, row, spark, times
from scale_suites import run_watched

_NEIGHBOURS = 15
_CHECKED = 3_000
_FEWER_ROWS = 200_000
_WARM_ROWS = 12_000


def _embeddings(bench):
    return np.load(bench.data / "embeddings.npy")


def _timed(run, rows):
    """Seconds and result of one run, after one on a few rows that compiles what it needs."""
    run(rows[:_WARM_ROWS])
    started = time.perf_counter()
    result = run(rows)
    return time.perf_counter() - started, result


def _as_parquet(bench, rows):
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    table = pa.table({"id": pa.arange(0, len(rows)), "embedding": vectors})
    pq.write_table(table, path := bench.scratch / "embeddings.parquet", row_group_size=20_000)
    return path


def _true_recall(rows, neighbours):
    """The share of some rows' true nearest neighbours that are in their lists, by a matrix product."""
    hits = []
    for sample in np.array_split(np.arange(0, len(rows), len(rows) // _CHECKED), 6):
        cosines = rows[sample] @ rows.T
        cosines[np.arange(len(sample)), sample] = -1
        last = np.partition(cosines, -_NEIGHBOURS)[:, -_NEIGHBOURS, None]
        hits.append(np.take_along_axis(cosines, neighbours[sample], 1) >= last - 1e-6)
    return np.concatenate(hits).mean()


def approximate_neighbours(bench):
    from pynndescent import NNDescent

    def ours(rows):
        return local.graph(rows, neighbors=_NEIGHBOURS, metric="cosine", recall=0.95)

    rows = _embeddings(bench)
    heading("15 nearest neighbours", "search", "rows", "s", "reported recall", "true recall")
    for some in (rows[: len(rows) // 4], rows):
        seconds, found = _timed(ours, some)
        true = _true_recall(some, found.target.reshape(len(some), -1))
        row("ours", f"{len(some):,}", seconds, f"{found.recall:.3f}", f"{true:.3f}")
    for width in range(24, 60, 2):  # the narrowest search that reaches the same recall
        seconds, index = _timed(lambda some, n=width: NNDescent(some, n_neighbors=n), rows)
        true = _true_recall(rows, index.neighbor_graph[0][:, 1 : _NEIGHBOURS + 1])
        row(f"`pynndescent`, {width} wide", f"{len(rows):,}", seconds, "", f"{true:.3f}")
        if true >= 0.95:
            break


def approximate_job(bench):
    path = _as_parquet(bench, _embeddings(bench))
    options = (
        f"--features embedding --metric cosine --neighbors {_NEIGHBOURS} --recall 0.95".split()
    )
    heading("`cardume graph --recall 0.95` as a new process", "engine", "s", "peak memory, GB")
    row("threads", *run_watched("graph", path, bench.scratch / "threads", *options, master=()))
    expected = pq.read_table(bench.scratch / "threads/rows").sort_by([("source", "ascending")])
    for name, more in (("Spark", []), ("Spark, in 2 tiles", ["--partitions", "2"])):
        row(name, *run_watched("graph", path, bench.scratch / "spark", *options, *more))
        found = pq.read_table(bench.scratch / "spark/rows").sort_by([("source", "ascending")])
        assert found["target"].equals(expected["target"])


def approximate_dbscan(bench):
    """With `min_points` 2, the exact run names every row that is in a pair."""
    rows, options = _embeddings(bench), {"eps": 0.05, "metric": "cosine"}
    seconds, found = _timed(
        lambda some: local.dbscan(some, min_points=2, recall=0.99, **options), rows
    )
    exact_seconds, exact = _timed(lambda some: local.dbscan(some, min_points=2, **options), rows)
    clustered = found.labels >= 0
    assert (exact.labels[clustered] >= 0).all()
    assert len(set(zip(found.labels[clustered], exact.labels[clustered], strict=True))) == len(
        found.sizes
    )
    paired = local.graph(rows[exact.labels >= 0], "epsilon", **options).target >= 0
    pairs = local.graph(rows, "epsilon", recall=0.99, **options).target >= 0
    heading("DBSCAN, eps 0.05", "exact, s", "`recall=0.99`, s", "speed-up", "pairs", "share found")
    row(
        exact_seconds,
        seconds,
        times(exact_seconds / seconds),
        paired.sum(),
        f"{pairs.sum() / paired.sum():.4f}",
    )


def large_k(bench):
    import faiss
    from rabitqlib import QGKMeans

    rows = _embeddings(bench)[:_FEWER_ROWS]

    def error_of(centres):
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(np.asarray(centres, np.float32))
        return index.search(rows, 1)[0].sum(dtype=float)

    def trained(kind, k, iterations):
        model = kind(rows.shape[1], k, niter=iterations, min_points_per_centroid=1)
        model.train(rows)
        return model.centroids

    local.kmeans(rows[:_WARM_ROWS], 512)
    heading("k-means of 200,000 embeddings", "k", "method", "s", "error")
    for k in (2_048, 16_384):
        contenders = {
            "ours": lambda k=k: local.kmeans(rows, k).centers,
            "faiss, 10 iterations": lambda k=k: trained(faiss.Kmeans, k, 10),
            "`QGKMeans`, 10 iterations": lambda k=k: trained(QGKMeans, k, 10),
            "`QGKMeans`, its default of 25": lambda k=k: trained(QGKMeans, k, 25),
        }
        for name, run in contenders.items():
            started = time.perf_counter()
            centres = run()
            row(f"{k:,}", name, time.perf_counter() - started, f"{error_of(centres):,.0f}")


def largest_k(bench):
    path, result = _as_parquet(bench, _embeddings(bench)), bench.scratch / "result"
    heading("`cardume kmeans --k 100000` as a new process", "engine", "s", "peak memory, GB")
    options = ["--features", "embedding", "--k", 100_000]
    row("threads", *run_watched("kmeans", path, result, *options, master=()))
    assert len(pq.read_table(result / "rows", columns=["cluster"])["cluster"].unique()) == 100_000


def topics(bench):
    from evoc import EVoC
    from sklearn.metrics import adjusted_mutual_info_score

    contenders = {
        "ours": lambda some: local.communities(some, metric="cosine", recall=0.95).labels,
        "EVoC": lambda some: EVoC().fit_predict(some),
    }
    queries = pq.read_table(bench.data / "large/clinc150_minilm.parquet").to_pandas()
    queries = queries[queries.intent != "oos"]
    heading("Topics", "method", "200,000 rows, s", "AMI on CLINC150")
    for name, run in contenders.items():
        seconds, _ = _timed(run, _embeddings(bench)[:_FEWER_ROWS])
        row(
            name,
            seconds,
            adjusted_mutual_info_score(queries.intent, run(np.stack(queries.embedding))),
        )


def sparse_kmeans(bench):
    from cardume import KMeans
    from pyspark.ml import Pipeline, clustering
    from pyspark.ml.feature import IDF, HashingTF, Normalizer, RegexTokenizer

    texts = (
        spark().read.parquet(str(bench.data / "texts.parquet")).limit(_FEWER_ROWS).repartition(2)
    )
    steps = [
        RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+"),
        HashingTF(inputCol="words", outputCol="counts"),
        IDF(inputCol="counts", outputCol="weighted"),
        Normalizer(inputCol="weighted", outputCol="features"),
    ]
    frame = Pipeline(stages=steps).fit(texts).transform(texts).select("features").cache()
    frame.count()
    seconds, errors = bench.race(
        ours=lambda: KMeans(k=50).fit(frame).summary.trainingCost,
        MLlib=lambda: clustering.KMeans(k=50, seed=0).fit(frame).summary.trainingCost,
    )
    heading("k-means of 200,000 TF-IDF rows, k 50, on a warm Spark", "method", "s", "error")
    for name in seconds:
        row(name, seconds[name], f"{errors[name]:,.0f}")


SUITES = {
    "recall": approximate_neighbours,
    "recall-job": approximate_job,
    "recall-dbscan": approximate_dbscan,
    "large-k": large_k,
    "largest-k": largest_k,
    "topics": topics,
    "sparse-kmeans": sparse_kmeans,
}
