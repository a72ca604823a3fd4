"""Spark's limits on results and messages at 1/128 of their defaults, and inputs at 1/128 of ours."""

import json
import sys

import every_command
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume.data.graph.nodes import MAX_NODES
from cardume.methods.centres.fitting import MAX_CENTRE_VALUES
from cardume.methods.dbscan.numbering import MAX_CLUSTERS
from cardume.methods.spectral.eigen import MAX_VALUES
from cardume.quality.scores import MAX_CENTROID_VALUES
from servers import connect_server
from support import ROOT

pytest.importorskip("grpc")

SCALE = 128
SETTINGS = {
    "spark.driver.maxResultSize": 2**30 // SCALE,
    "spark.connect.grpc.maxInboundMessageSize": 2**27 // SCALE,
    "spark.ui.enabled": "false",
}
FEATURES = 250
K = MAX_CENTRE_VALUES // SCALE // FEATURES
COMPONENTS = MAX_CENTRE_VALUES // SCALE // FEATURES**2
NODES = MAX_NODES // SCALE
SPECTRAL_K = int(MAX_VALUES / SCALE / NODES / 1.2)
SPANNED_ROWS = 100_000_000 // SCALE  # for which a driver needs 12 GB
CLIENT = """
import json, sys
from pathlib import Path
import every_command
from cardume.io.read import parts
from pyspark.sql import SparkSession

url, inputs, results, runs = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), json.loads(sys.argv[4])
SparkSession.builder.remote(url).getOrCreate()
parts.PART_ROWS = 1  # each row group is a task
for name in runs:
    every_command.run(name, inputs, results, runs=runs)
"""


def runs_in(tasks):
    divided = f"--partitions {tasks}"
    return {
        "dbscan": ("lone", f"--features x,y --eps 1e-9 --min-points 1 {divided} --save-model"),
        "predict": ("lone", f"--model {{results}}/dbscan {divided}"),
        "dbscan in pairs": (
            "wide",
            f"--features x --eps 14 --min-points 6 --partitions {round((2 * tasks) ** 0.5)}",
        ),
        "hdbscan": ("spanned", f"--features x,y {divided}"),
        "mst gathered": ("nodes", "--features x,y --k 9"),
        "graph": ("nodes", f"--features x,y --id name --neighbors 2 {divided}"),
        "mst on edges": ("edges", f"--edges source,target --k {SPECTRAL_K} {divided}"),
        "spectral on edges": ("edges", f"--edges source,target --k {SPECTRAL_K}"),
        "kmeans": ("wide", f"--features x --k {K} --init random --max-iter 1 {divided}"),
        "mixture": ("wide", f"--features x --k {COMPONENTS} --max-iter 1 {divided}"),
        "evaluate": ("wide", f"--features x --cluster group {divided} --json"),
    }


def write_inputs(folder, tasks):
    random = np.random.default_rng(0)

    def points(count):
        return {"id": np.arange(count), "x": random.random(count), "y": random.random(count)}

    clusters = MAX_CENTROID_VALUES // SCALE // FEATURES
    cluster = np.arange(4 * clusters) % clusters
    wide = random.normal(size=(clusters // 2, FEATURES))[cluster // 2]
    ends = random.integers(NODES // SPECTRAL_K, size=(2, 6 * NODES)) * SPECTRAL_K
    ends += random.integers(SPECTRAL_K, size=6 * NODES)
    ends[1, :999] += 1
    tables = {
        "lone": points(MAX_CLUSTERS // SCALE),
        "spanned": points(SPANNED_ROWS),
        "nodes": points(NODES) | {"name": [random.bytes(8).hex() for _ in range(NODES)]},
        "edges": {"source": ends[0], "target": ends[1]},
        "wide": {
            "id": np.arange(len(wide)),
            "x": list(wide + 0.62 * random.normal(size=wide.shape)),
            "group": cluster,
        },
    }
    for name, columns in tables.items():
        table = pa.table(columns)
        pq.write_table(table, folder / name, row_group_size=-(-len(table) // tasks))


@pytest.mark.parametrize("tasks", [6, 200])
@pytest.mark.exhaustive
def test_inputs_at_the_limits(processes, tmp_path, tasks, monkeypatch):
    results, expected, runs = tmp_path / "results", tmp_path / "expected", runs_in(tasks)
    write_inputs(tmp_path, tasks)
    with connect_server(SETTINGS) as url:
        arguments = [sys.executable, "-c", CLIENT, url, tmp_path, results, json.dumps(runs)]
        status, log = processes.run(
            *arguments, env={"PYTHONPATH": str(ROOT / "tests")}, timeout=3000
        )
    print(log)
    assert status == 0

    monkeypatch.setattr("cardume.cli.entry.is_spark_expected", lambda _: False)
    for name in runs:
        every_command.run(name, tmp_path, expected, runs=runs)
    every_command.assert_same(results, expected, runs)
    assert len(pd.read_parquet(results / "dbscan/clusters")) == MAX_CLUSTERS // SCALE
