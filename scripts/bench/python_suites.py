"""The scikit-learn estimators, models without a JVM, and the stand-in for MLlib's bisecting k-means."""

import json
import subprocess
import sys
import time
import timeit
import warnings

import numpy as np
import pandas as pd
from cardume import BisectingKMeans, local
from cardume import sklearn as ours
from datasets import blobs, filaments, skewed, skewed_eps
from harness import CORES, heading, row, spark, times
from pyspark.ml import clustering as mllib
from pyspark.ml.feature import VectorAssembler
from sklearn import cluster


def estimators(bench):
    points, eps = skewed(1_000_000, 2), skewed_eps(1_000_000, 2)
    heading("DBSCAN of 1M skewed 2-D rows", "ours, s", "scikit-learn, s", "speed-up")
    seconds, found = bench.race(
        ours=lambda: ours.DBSCAN(eps, min_samples=10).fit(points),
        peer=lambda: cluster.DBSCAN(eps, min_samples=10, n_jobs=CORES).fit(points),
    )
    np.testing.assert_array_equal(*(each.core_sample_indices_ for each in found.values()))
    row(seconds["ours"], seconds["peer"], times(seconds["peer"] / seconds["ours"]))

    heading("An estimator beside its function", "estimator", "rows", "s", "function, s", "ratio")
    warnings.simplefilter("ignore")
    many, some, few = (filaments(rows, 2) for rows in (1_000_000, 200_000, 20_000))
    pairs = [
        (ours.DBSCAN(eps, min_samples=10), points, lambda X: local.dbscan(X, eps, 10)),
        (ours.HDBSCAN(20), many, lambda X: local.hdbscan(X, 20)),
        (ours.KMeans(20, random_state=0), many, lambda X: local.kmeans(X, 20, init="kmeans++")),
        (ours.KMedoids(20, random_state=0), many, lambda X: local.kmedoids(X, 20)),
        (
            ours.GaussianMixture(20, max_iter=300, random_state=0),
            some,
            lambda X: local.mixture(X, 20, covariance_floor=1e-6),
        ),
        (ours.AgglomerativeClustering(20), few, lambda X: local.hierarchical(X, 20)),
        (
            ours.SpectralClustering(20, affinity="nearest_neighbors", random_state=0),
            few,
            lambda X: local.spectral(X, 20, neighbors=9, unweighted=True),
        ),
    ]
    for estimator, X, function in pairs:
        seconds, found = bench.race(
            estimator=lambda e=estimator, X=X: e.fit_predict(X),
            function=lambda f=function, X=X: f(X).labels,
        )
        np.testing.assert_array_equal(*found.values())
        ratio = f"{seconds['estimator'] / seconds['function']:.2f}"
        row(f"`{type(estimator).__name__}`", f"{len(X):,}", *seconds.values(), ratio)


_LOAD = """
import json, sys, time
started = time.perf_counter()
sys.modules["pyspark"] = None
from cardume import local
model = local.load(sys.argv[1])
loaded = time.perf_counter()
labels = model.predict(json.loads(sys.argv[2])).tolist()
print(json.dumps([loaded - started, time.perf_counter() - loaded, labels]))
"""


def serving(bench):
    heading(
        "Models of 1M 2-D rows, without a JVM",
        *("method", "import and load, s", "first row, s", "a list, ms", "a dict, ms", "pandas, ms"),
    )
    points, eps = skewed(1_000_000, 2), skewed_eps(1_000_000, 2)
    table = pd.DataFrame(points, columns=["x", "y"])
    options = {"dbscan": (eps, 10), "hdbscan": (20,)}
    for method in ("dbscan", "hdbscan", "kmeans", "bisecting", "kmedoids", "mixture"):
        found = getattr(local, method)(table, *options.get(method, (20,)))
        found.save(path := bench.scratch / method)
        one = points[0].tolist()
        program = [sys.executable, "-c", _LOAD, path, json.dumps(one)]
        runs = [json.loads(subprocess.check_output(program)) for _ in range(bench.repeats + 1)]
        assert all(labels == [found.labels[0]] for _, _, labels in runs)
        model = local.load(path)
        warm = [
            1e3
            * np.median(timeit.repeat(lambda m=model, g=given: m.predict(g), number=1, repeat=500))
            for given in (one, dict(zip("xy", one, strict=True)), table[:1])
        ]
        row(f"`{method}`", *np.median([run[:2] for run in runs[1:]], axis=0), *warm)


def bisecting(bench):
    heading(
        "`BisectingKMeans.fit` on 5M × 16", "k", "ours, s", "MLlib, s", "speed-up", "error / its"
    )
    table = spark().read.parquet(bench.parquet("blobs", blobs(5_000_000, 16, 100)))
    assembler = VectorAssembler(inputCols=table.columns[1:], outputCol="features")
    assembler.transform(table).select("features").write.parquet(path := f"{bench.scratch}/vectors")
    vectors = spark().read.parquet(path)
    mllib.BisectingKMeans().fit(vectors.limit(100_000))  # it takes minutes, and so is timed once
    for k in (4, 20):
        seconds, found = bench.race(ours=lambda k=k: BisectingKMeans(k=k).fit(vectors))
        started = time.perf_counter()
        peer = mllib.BisectingKMeans(k=k, seed=0).fit(vectors)
        taken = time.perf_counter() - started
        error = found["ours"].summary.trainingCost / peer.summary.trainingCost
        row(k, seconds["ours"], taken, times(taken / seconds["ours"]), error)


SUITES = {"estimators": estimators, "serving": serving, "bisecting": bisecting}
