"""Labels equal an undisturbed run's, at whatever moments executors are lost."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
from support import ball, blobs

POINTS = "--features x,y --partitions 4"
EDGES = "--edges source,target --partitions 4"
# The input, and the options. A run's name starts with its command.
RUNS = {
    "dbscan": ("invalid", "--features x,y --eps 0.3 --partitions 16 --on-invalid keep"),
    "dbscan with a hotspot": ("hotspot", f"{POINTS} --eps 0.3"),
    "dbscan in pairs": ("wide", "--features x* --eps 9 --partitions 2"),
    "dbscan gathered": ("points", "--features x,y --eps 0.3"),
    "dbscan with a condition": ("points", f"{POINTS} --eps 0.3 --where id%3>0"),
    "dbscan_on_shuffled_rows": ("points", ""),
    "predict": ("invalid", "--model {model} --on-invalid keep --partitions 4"),
    "kmeans": ("points", f"{POINTS} --k 6"),
    "kmeans_on_shuffled_rows": ("points", ""),
    "kmedoids": ("few", f"{POINTS} --k 4"),
    "kmedoids on edges": ("cliques", f"{EDGES} --k 3"),
    "mixture": ("few", f"{POINTS} --k 2"),
    "hierarchical": ("few", f"{POINTS} --k 4"),
    "hierarchical on edges": ("cliques", f"{EDGES} --k 3"),
    "mst": ("points", f"{POINTS} --k 5"),
    "mst on edges": ("cliques", f"{EDGES} --k 3"),
    "hdbscan": ("points", f"{POINTS} --min-cluster-size 20"),
    "spectral": ("few", "--features x,y --k 3"),
    "spectral on edges": ("cliques", f"{EDGES} --k 3"),
    "spectral on gathered edges": ("cliques", "--edges source,target --k 3"),
    "graph": ("few", f"{POINTS} --kind mutual-knn"),
}
SETTINGS = {
    "spark.deploy.maxExecutorRetries": -1,
    "spark.task.maxFailures": 20,
    "spark.stage.maxConsecutiveAttempts": 20,
    "spark.shuffle.io.maxRetries": 0,  # the rest only saves waiting
    "spark.locality.wait": "200ms",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    def points(values, names=("x", "y")):
        return pd.DataFrame(values, columns=names).rename_axis("id").reset_index()

    generator = np.random.default_rng(0)
    ends = generator.integers(0, 100, (40_000, 2)) + 100 * generator.integers(0, 3, (40_000, 1))
    ends[:300] = generator.integers(0, 300, (300, 2))
    tables = {
        "points": points(blobs(6000)),
        "invalid": points(np.where(np.arange(6000)[:, None] % 9, blobs(6000), np.nan)),
        "hotspot": points(np.vstack([blobs(3000), ball(9000, 2, 0.05) + 5])),
        "wide": points(blobs(1500, 12), [f"x{axis}" for axis in range(12)]),
        "few": points(blobs(600)),
        "cliques": pd.DataFrame(ends, columns=["source", "target"]),
    }
    folder = tmp_path_factory.mktemp("inputs")
    for name, table in tables.items():
        (folder / name).mkdir()
        for part in range(4):
            table.iloc[part::4].to_parquet(folder / name / f"{part}.parquet", index=False)
    return folder


def labels_in(output):
    rows = pd.read_parquet(output / "rows").filter(["id", "node", "source", "target", "cluster"])
    return rows.sort_values(list(rows), ignore_index=True)


def lose_executors(processes, inputs, folder, disturbed):
    """Run each (name, checksums, share of moments) beside a calm run, and return the kills."""

    def run(name, output, checksums=True, share=0):
        source, options = RUNS[name]
        options = options.format(model=folder / "model").split()
        arguments = [name.split()[0], str(inputs / source), str(folder / output), *options]
        return {"arguments": arguments, "checksums": checksums, "share": share, "seed": output}

    calm = [run(name, name) for name in dict.fromkeys(name for name, _, _ in disturbed)]
    if any(name == "predict" for name, _, _ in disturbed):
        calm.insert(0, run("dbscan", "model"))
        calm[0]["arguments"].append("--save-model")
    runs = calm + [run(name, f"{name} {on}", on, share) for name, on, share in disturbed]
    (folder / "runs.json").write_text(json.dumps(runs))
    flags = [word for key, value in SETTINGS.items() for word in ("--conf", f"{key}={value}")]
    status, log = processes.run(
        *("spark-submit", "--master", "local-cluster[2,1,1024]", *flags),
        *(Path(__file__).with_name("lose_executors.py"), folder / "runs.json"),
        env={
            "SPARK_HOME": pyspark.__path__[0],
            "SPARK_SCALA_VERSION": "2.13",
            "PYSPARK_PYTHON": sys.executable,
        },
        cwd=folder,
        timeout=3000,
    )
    outcomes = [json.loads(line[8:]) for line in log.splitlines() if line.startswith("outcome ")]
    assert (status, [outcome["status"] for outcome in outcomes]) == (0, [0] * len(runs)), log[
        -6000:
    ]
    for name, checksums, _ in disturbed:
        found, expected = labels_in(folder / f"{name} {checksums}"), labels_in(folder / name)
        pd.testing.assert_frame_equal(found, expected, obj=name)
    print(disturbed, outcomes[len(calm) :])
    return outcomes[len(calm) :]


def test_a_sample_of_moments(processes, inputs, tmp_path):
    generator = random.Random(0)
    sample = [(name, generator.random() < 0.5, 0.2) for name in generator.sample(list(RUNS), 4)]
    always = [
        ("dbscan_on_shuffled_rows", True, 0.6),
        ("kmeans_on_shuffled_rows", False, 0.4),
        ("spectral on gathered edges", False, 1),
    ]
    chosen = {run[:2]: run for run in sample + always}
    outcomes = lose_executors(processes, inputs, tmp_path, list(chosen.values()))
    assert sum(outcome["fetches"] for outcome in outcomes) >= 10
    assert sum(outcome["shuffles"] for outcome in outcomes) >= 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", RUNS)
def test_every_moment(processes, inputs, tmp_path, name):
    disturbed = [(name, checksums, 1) for checksums in (True, False)]
    for outcome in lose_executors(processes, inputs, tmp_path, disturbed):
        assert outcome["fetches"] >= 2
        assert outcome["shuffles"] or "--partitions" not in RUNS[name][1]
