"""Labels equal an undisturbed run's, at whatever moments executors are lost."""

import json
import random
import sys
from pathlib import Path

import every_command
import pandas as pd
import pyspark
import pytest
from every_command import POINTS, WITHOUT_OUTPUT, arguments_of, labels_in
from support import ROOT

RUNS = {name: run for name, run in every_command.RUNS.items() if name not in WITHOUT_OUTPUT} | {
    "dbscan with a condition": ("points", f"{POINTS} --eps 0.3 --where id%3>0"),
    "dbscan_on_shuffled_rows": ("points", ""),
    "kmeans_on_shuffled_rows": ("points", ""),
}
_NEEDS = {"predict": "dbscan", "cut": "hierarchical"}
SETTINGS = {
    "spark.deploy.maxExecutorRetries": -1,
    "spark.task.maxFailures": 20,
    "spark.stage.maxConsecutiveAttempts": 20,
    "spark.shuffle.io.maxRetries": 0,  # the rest only saves waiting
    "spark.locality.wait": "200ms",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
}


def lose_executors(processes, inputs, folder, disturbed):
    """Run each (name, checksums, share of moments) beside a calm run, and return the kills."""

    def run(name, output, checksums=True, share=0):
        arguments = arguments_of(name, inputs, folder, output, RUNS)
        return {"arguments": arguments, "checksums": checksums, "share": share, "seed": output}

    names = [name for name, _, _ in disturbed]
    calm = [
        run(name, name) for name in dict.fromkeys([*filter(None, map(_NEEDS.get, names)), *names])
    ]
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
            "PYTHONPATH": str(ROOT / "tests"),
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


@pytest.mark.exhaustive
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
