"""From file to file: on a warm session against Spark's own copy, and as new processes against pandas."""

import compileall
import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from cardume import DBSCAN, local
from datasets import other_columns, skewed, skewed_eps
from harness import CORES, ROOT, command, heading, row, spark, times
from scipy.spatial import cKDTree
from sklearn.metrics import adjusted_rand_score

_ROWS = 10_000_000
_EPS = skewed_eps(_ROWS, 2)
_OPTIONS = ["--features", "x0,x1", "--eps", _EPS, "--min-points", 10]


def _tables(bench):
    """Yield the name, path and labels of a narrow table and of a wide one."""
    points = skewed(_ROWS, 2)
    labels = local.dbscan(points, _EPS, 10).labels
    yield "3 columns", bench.parquet("narrow", points), labels
    yield "13 columns", bench.parquet("wide", points, **other_columns(_ROWS)), labels


def _labels_in(folder, column):
    return pd.read_parquet(folder, columns=["id", column]).sort_values("id")[column]


def job(bench):
    heading(
        "10M skewed 2-D rows, Parquet to Parquet, warm, in seconds",
        "table", "Spark's copy", "`cardume dbscan`", "of the copy",
        "`fitTransform` and Spark's writer", "of the copy",
    )  # fmt: skip
    for name, source, expected in _tables(bench):
        _race_on_spark(bench, name, source, expected)


def _race_on_spark(bench, name, source, expected):
    out = bench.scratch / "out"

    def with_stage():
        stage = DBSCAN(eps=_EPS, minPoints=10, featuresCol=["x0", "x1"])
        stage.fitTransform(spark().read.parquet(source)).write.parquet(f"{out}-ml", "overwrite")
        stage.unpersist()

    def copy():
        spark().read.parquet(source).write.parquet(f"{out}-copy", "overwrite")

    def with_command():
        command("dbscan", source, out, *_OPTIONS)

    for _ in range(2):  # the JVM needs several rounds to reach its pace
        copy()
        with_command()
    seconds, _ = bench.race(copy=copy, command=with_command, stage=with_stage)
    assert np.array_equal(_labels_in(out / "rows", "cluster"), expected), "other labels"
    assert np.array_equal(_labels_in(f"{out}-ml", "prediction"), expected), "other labels"
    copied, ours, staged = seconds.values()
    row(name, copied, ours, times(ours / copied), staged, times(staged / copied))


_PANDAS_DBSCAN = """
import sys, numpy as np, pandas as pd
from dbscan import DBSCAN
table = pd.read_parquet(sys.argv[1])
features = np.ascontiguousarray(table[["x0", "x1"]])
table["cluster"], table["core"] = DBSCAN(features, float(sys.argv[3]), 10)
table.to_parquet(sys.argv[2])
"""
_PANDAS_KMEANS = """
import sys, pandas as pd
from sklearn.cluster import KMeans
table = pd.read_csv(sys.argv[1])
table["cluster"] = KMeans(3, random_state=0).fit_predict(table.filter(regex="sepal|petal"))
table.to_parquet(sys.argv[2])
"""


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def new_process(bench):
    compileall.compile_dir(ROOT / "lib", quiet=1)  # as installing does
    heading(
        "As new processes, with no JVM, in seconds", "job", "ours", "pandas and peer", "speed-up"
    )
    out, theirs = bench.scratch / "out", bench.scratch / "peer.parquet"

    def race(name, ours, peer):
        seconds, _ = bench.race(
            ours=lambda: python("-m", "cardume", *ours, "--overwrite"),
            peer=lambda: python("-c", *peer),
        )
        assert json.loads((out / "summary.json").read_text())["engine"] == "threads"
        row(name, *seconds.values(), times(seconds["peer"] / seconds["ours"]))
        return pd.read_parquet(out / "rows"), pd.read_parquet(theirs)

    for name, source, expected in _tables(bench):
        ours = ["dbscan", source, out, *_OPTIONS]
        rows, peer = race(f"DBSCAN, 10M rows, {name}", ours, [_PANDAS_DBSCAN, source, theirs, _EPS])
        assert np.array_equal(rows.cluster, expected), "other labels"
        assert np.array_equal(rows.role == "core", peer.core), "other core rows than the peer's"

    iris = ROOT / "sample_data" / "iris_fisher.csv"
    ours = ["kmeans", iris, out, "--features", "sepal*,petal*", "--k", 3]
    rows, peer = race("k-means on Iris", ours, [_PANDAS_KMEANS, iris, theirs])
    assert adjusted_rand_score(rows.cluster, peer.cluster) > 0.95, "other clusters than the peer's"


def trees_and_graphs(bench):
    points, out = skewed(_ROWS, 2), bench.scratch / "out"
    source = bench.parquet("narrow", points)
    hdbscan = ["hdbscan", source, out, "--features", "x*", "--min-cluster-size", 20]
    expected = local.hdbscan(points, 20).labels
    heading("10M skewed 2-D rows, Parquet to Parquet, warm", "job", "seconds")
    for name, options in {"`hdbscan`": [], "`hdbscan --partitions 4`": ["--partitions", 4]}.items():
        row(name, *bench.race(job=partial(command, *hdbscan, *options))[0].values())
        assert np.array_equal(_labels_in(out / "rows", "cluster"), expected), "other labels"

    row(
        "`graph`",
        *bench.race(job=partial(command, "graph", source, out, "--features", "x*"))[0].values(),
    )
    edges = pd.read_parquet(out / "rows", filters=[("source", "<", 1000)])
    found = edges.sort_values(["source", "distance"]).target.to_numpy().reshape(1000, -1)
    assert np.array_equal(found, cKDTree(points).query(points[:1000], 11)[1][:, 1:]), "other edges"


def csv_job(bench):
    points, out = skewed(_ROWS, 2), bench.scratch / "out"
    parquet, text = bench.parquet("skewed", points), str(bench.scratch / "skewed.csv")
    pyarrow.csv.write_csv(pq.read_table(parquet), text)
    expected = local.dbscan(points, _EPS, 10).labels

    def read():
        table = spark().read.csv(text, "id long, x0 double, x1 double", header=True)
        table.write.format("noop").mode("overwrite").save()

    seconds, _ = bench.race(
        read=read,
        on_spark=lambda: command("dbscan", text, out, *_OPTIONS),
        on_threads=lambda: python(
            "-m", "cardume", "dbscan", text, f"{out}2", *_OPTIONS, "--overwrite"
        ),
    )
    for folder in (out, f"{out}2"):
        written = pq.read_table(f"{folder}/rows")
        assert np.array_equal(written["id"].cast(pa.int64()), np.arange(_ROWS)), "another order"
        assert np.array_equal(written["cluster"], expected), "other labels"
    heading(
        "The narrow table as CSV, in seconds",
        "Spark only reads it", "`cardume dbscan`, warm on Spark", "as a new process, with no JVM",
    )  # fmt: skip
    row(*seconds.values())


_COPY = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
spark.read.parquet(sys.argv[1]).write.parquet(sys.argv[2], "overwrite")
spark.stop()
"""


def start_up(bench):
    sample, out = ROOT / "sample_data" / "ais_ny_harbor.parquet", bench.scratch / "sample"
    options = [
        "--config",
        ROOT / "conf" / "dbscan.toml",
        "--master",
        f"local[{CORES}]",
        "--overwrite",
    ]

    seconds, _ = bench.race(
        ours=lambda: python("-m", "cardume", "dbscan", sample, out, *options),
        bare=lambda: python("-c", _COPY, sample, f"{out}-copy"),
    )
    heading(
        "The sample file, start-up included", "`cardume dbscan`, s", "bare PySpark copy, s", "ratio"
    )
    row(*seconds.values(), times(seconds["ours"] / seconds["bare"]))


SUITES = {
    "dbscan-job": job,
    "new-process": new_process,
    "tree-and-graph-jobs": trees_and_graphs,
    "csv-job": csv_job,
    "start-up": start_up,
}
