"""A session like a serverless platform's, from a client that has neither a JVM nor Py4J."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pyspark
import pytest
from every_command import arguments_of, assert_same, labels_in
from servers import connect_server, restricted
from support import ROOT

pytest.importorskip("grpc")

CLIENT = """
import importlib.util, sys
from pathlib import Path
import every_command
from pyspark.sql.connect.session import SparkSession

assert not importlib.util.find_spec("py4j")
url, inputs, results, scratch = sys.argv[1], *map(Path, sys.argv[2:])
spark = SparkSession.builder.remote(url).getOrCreate()
spark.__class__ = type("PlatformSession", (SparkSession,), {"__module__": "platform"})
every_command.divide_small_inputs()
for name in every_command.RUNS:
    every_command.run(name, inputs, results, "--scratch", scratch)

from cardume import DBSCAN, KMeans, KMeansModel, evaluate

rows = spark.read.parquet(str(inputs / "points"))
columns = {"featuresCol": ["x", "y"], "predictionCol": "cluster", "scratch": str(scratch)}
stage = DBSCAN(eps=0.3, partitions=4, **columns)
stage.fitTransform(rows).write.parquet(str(results / "stage/rows"))
stage.unpersist()
KMeans(k=6, **columns).fit(rows).save(str(results / "model"))
labelled = KMeansModel.load(str(results / "model")).transform(rows)
assert evaluate(labelled, **columns).clusters == 6
"""
ONE_GIGABYTE_EACH = {"spark.executor.cores": 2, "spark.executor.pyspark.memory": "2g"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A Python with all of this one's libraries, but `pyspark-client` in place of PySpark."""
    folder = tmp_path_factory.mktemp("client")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages]
    subprocess.run([*install, f"pyspark-client=={pyspark.__version__}"], check=True)
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if (
            not package.name.startswith(("pyspark", "py4j"))
            and not (packages / package.name).exists()
        ):
            (packages / package.name).symlink_to(package)
    return folder / "bin/python"


def test_every_command(processes, client, inputs, on_threads, tmp_path):
    results, scratch = tmp_path / "results", tmp_path / "scratch"
    settings = {"spark.ui.enabled": "false", **ONE_GIGABYTE_EACH}
    with connect_server(settings) as server, restricted(server) as (url, refusals):
        without_scratch = [*arguments_of("dbscan", inputs, tmp_path), "--master", url]
        status, log = processes.run(client, "-m", "cardume", *without_scratch)
        assert status == 2, log
        assert "the session has none" in log.splitlines()[-1]
        assert "give --scratch" in log.splitlines()[-1]

        (tmp_path / "client.py").write_text(CLIENT)
        arguments = [client, tmp_path / "client.py", url, inputs, results, scratch]
        status, log = processes.run(
            *arguments, env={"PYTHONPATH": str(ROOT / "tests")}, timeout=900
        )
    assert status == 0, log[-4000:]
    assert {"persist", "conf.set"} <= set(refusals)
    assert_same(results, on_threads)
    assert labels_in(results / "stage").equals(labels_in(on_threads / "dbscan gathered"))
    assert list(scratch.iterdir()) == []


def test_a_client_says_that_it_needs_a_server(processes, client, inputs, tmp_path):
    arguments = [*arguments_of("dbscan", inputs, tmp_path), "--master", "local[2]"]
    status, log = processes.run(client, "-m", "cardume", *arguments)
    assert status == 2
    assert "--master sc://HOST" in log
