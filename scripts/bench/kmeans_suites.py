"""k-means against scikit-learn, faiss and MLlib, and against the best known errors."""

import json
import math
import threading
import time
from contextlib import suppress

import faiss
import numpy as np
import pandas as pd
from cardume import KMeans, local
from datasets import blobs
from harness import CORES, command, heading, row, spark, times
from py4j.protocol import Py4JJavaError
from pyspark.ml import clustering as mllib
from pyspark.ml.feature import VectorAssembler
from sklearn import cluster as scikit

SHAPES = [(10_000_000, 2, 100), (5_000_000, 16, 100), (500_000, 128, 256)]


def name_of(rows, dimensions, k):
    return f"{rows:,} × {dimensions}, k {k}"


def kernel(bench):
    heading(
        "Ten iterations of `local.kmeans` from given centres, in seconds",
        "input", "ours", "scikit-learn", "faiss (float32)", "speed-up",
        "scikit-learn on float32", "speed-up",
    )  # fmt: skip
    for shape in SHAPES:
        _race_kernels(bench, *shape)


def _race_kernels(bench, rows, dimensions, k):
    points = blobs(rows, dimensions, k)
    singles, start = points.astype(np.float32), points[:k]

    def with_scikit(values):
        return scikit.KMeans(k, init=start, n_init=1, max_iter=10, tol=0).fit(values)

    def with_faiss():
        model = faiss.Kmeans(dimensions, k, niter=10, max_points_per_centroid=rows)
        model.train(singles, init_centroids=singles[:k])

    seconds, results = bench.race(
        ours=lambda: local.kmeans(points, initial_centers=start, max_iter=10, tol=0, threads=CORES),
        scikit=lambda: with_scikit(points),
        faiss=with_faiss,
        singles=lambda: with_scikit(singles),
    )
    if not results["ours"].repairs:
        assert np.mean(results["ours"].labels != results["scikit"].labels_) < 1e-5, "other labels"
    ours, *peers, on_singles = seconds.values()
    row(
        name_of(rows, dimensions, k),
        ours,
        *peers,
        times(min(peers) / ours),
        on_singles,
        times(on_singles / ours),
    )


def job(bench):
    heading(
        "A default fit on Spark, from Parquet, warm, in seconds",
        "input", "ours", "MLlib", "its better solver", "speed-up", "our error / MLlib's",
        "`cardume kmeans`", "MLlib with transform and write", "speed-up",
    )  # fmt: skip
    for shape in SHAPES:
        _race_jobs(bench, *shape)


def _race_jobs(bench, rows, dimensions, k):
    """Both get the same DataFrame of vectors. MLlib takes minutes, so it is warmed on a small table
    and timed once per solver."""
    source = bench.parquet("blobs", blobs(rows, dimensions, k))
    table = spark().read.parquet(source)
    vectors = VectorAssembler(inputCols=table.columns[1:], outputCol="features").transform(table)
    vectors.select("features").write.parquet(path := str(bench.scratch / "vectors"), "overwrite")
    vectors = spark().read.parquet(path)

    seconds, results = bench.race(
        fit=lambda: KMeans(k=k).fit(vectors).summary.trainingCost,
        command=lambda: command(
            "kmeans", source, bench.scratch / "out", "--features", "x*", "--k", k
        ),
    )
    solver, taken, model = _best_mllib(
        vectors, k, ("row", "block") if dimensions < 8 else ("block", "row")
    )
    error, ours = model.summary.trainingCost, seconds["fit"]
    whole = taken + bench.once(
        lambda: model.transform(vectors).write.parquet(f"{path}-out", "overwrite")
    )
    summary = json.loads((bench.scratch / "out/summary.json").read_text())
    assert math.isclose(summary["sse"], results["fit"], rel_tol=1e-9), "the front ends disagree"
    cells = (
        ours,
        taken,
        f"`{solver}`",
        times(taken / ours),
        results["fit"] / error,
        seconds["command"],
        whole,
        times(whole / seconds["command"]),
    )
    row(name_of(rows, dimensions, k), *cells)


def _best_mllib(vectors, k, solvers):
    """The faster solver, its seconds and its model. The second is stopped once it has lost."""
    best = None
    for solver in solvers:
        estimator = mllib.KMeans(k=k, solver=solver, seed=0)
        estimator.fit(vectors.limit(20_000).repartition(CORES))
        lost = threading.Timer(best[1] if best else 1e6, _cancel_until, [done := threading.Event()])
        lost.start()
        started = time.perf_counter()
        with suppress(Py4JJavaError if best else ()):
            model = estimator.fit(vectors)
            taken = time.perf_counter() - started
            best = (solver, taken, model) if best is None or taken < best[1] else best
        done.set()
        lost.cancel()
    return best


def _cancel_until(done):
    while not done.wait(0.5):
        spark().sparkContext.cancelAllJobs()


def quality(bench):
    if not bench.data:
        return
    heading(
        "Error above the best known, default options, 5 seeds",
        "method",
        "mean",
        "worst",
        "seconds a fit",
    )
    known = pd.read_csv(bench.data / "mssc" / "known_values.csv")
    methods = {
        "`local.kmeans`": lambda points, k, seed: local.kmeans(points, k, seed=seed).sse,
        "scikit-learn": lambda points, k, seed: (
            scikit.KMeans(k, random_state=seed).fit(points).inertia_
        ),
    }
    for name, fit in methods.items():
        started, excess = time.perf_counter(), []
        for case in known.itertuples():
            read = pd.read_csv if case.file.endswith(".csv") else pd.read_parquet
            points = (
                read(bench.data / case.file).drop(columns="label", errors="ignore").to_numpy(float)
            )
            excess += [max(0, fit(points, case.k, seed) / case.sse - 1) for seed in range(5)]
        row(
            name,
            f"{np.mean(excess):.4%}",
            f"{max(excess):.4%}",
            (time.perf_counter() - started) / len(excess),
        )


SUITES = {"kmeans-kernel": kernel, "kmeans-quality": quality, "kmeans-job": job}
