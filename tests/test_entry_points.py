"""Every way in, each as a process of its own."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pyspark
import pytest
from cardume import local
from support import ROOT, SAMPLES

SCRIPTS = Path(sysconfig.get_path("scripts"))
IRIS = SAMPLES / "iris_fisher.csv"
OPTIONS = ["--features", "petal*", "--eps", "0.25"]


def launch(*command, **environment):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK")}
    inherited.pop("SPARK_CONNECT_MODE_ENABLED", None)
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def assert_clustered(process, output):
    assert process.returncode == 0, process.stdout + process.stderr
    rows = pd.read_parquet(output / "rows")
    assert list(rows.cluster) == list(local.dbscan(rows.filter(like="petal"), 0.25).labels)
    assert len(rows) == 150


@pytest.mark.slow
def test_the_command_is_quiet(tmp_path):
    process = launch(
        SCRIPTS / "cardume", "dbscan", IRIS, tmp_path / "out", *OPTIONS, "--master", "local[1]"
    )
    assert_clustered(process, tmp_path / "out")
    phases = [line.split()[1] for line in process.stderr.splitlines() if "compiling" not in line]
    assert phases == ["read:", "plan:", "cluster:", "merge:", "write:"]
    assert len(process.stdout.splitlines()) == 1


@pytest.mark.parametrize("job", [["dbscan.py"], ["run.py", "dbscan"]], ids=lambda job: job[0])
@pytest.mark.slow
def test_spark_submit(tmp_path, job):
    arguments = [ROOT / "jobs" / job[0], *job[1:], IRIS, tmp_path / "out", *OPTIONS]
    process = launch(SCRIPTS / "spark-submit", *arguments, PATH=f"{SCRIPTS}:{os.environ['PATH']}")
    assert_clustered(process, tmp_path / "out")


@pytest.mark.slow
def test_plain_python_finds_the_sites_spark(tmp_path):
    """In an environment with every library but PySpark and Cardume."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in package.name for word in ("pyspark", "py4j", "cardume")):
            (packages / package.name).symlink_to(package)
    arguments = [ROOT / "jobs/dbscan.py", IRIS, tmp_path / "out", *OPTIONS, "--partitions", "2"]
    process = launch(tmp_path / "bare/bin/python", *arguments, SPARK_HOME=pyspark.__path__[0])
    assert_clustered(process, tmp_path / "out")


@pytest.mark.parametrize("script", ["demo", "test"])
def test_scripts_say_that_java_is_missing(script):
    process = launch(ROOT / "scripts" / script, JAVA_HOME="/nowhere")
    assert process.returncode == 1
    assert process.stderr.startswith("Java is missing")
    assert len(process.stderr.splitlines()) == 1


def test_the_command_says_that_java_is_missing(tmp_path):
    process = launch(
        SCRIPTS / "cardume",
        "dbscan",
        IRIS,
        tmp_path / "out",
        *OPTIONS,
        "--master",
        "local",
        JAVA_HOME="/nowhere",
    )
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert "needs Java" in process.stderr


def test_help_and_the_numpy_functions_never_import_spark():
    program = (
        "import sys, cardume.cli; assert cardume.cli.main(['dbscan', '--help']) == 0;"
        "assert 'numpy' not in sys.modules; import cardume.local; assert 'pyspark' not in sys.modules"
    )
    process = launch(sys.executable, "-c", program)
    assert process.returncode == 0, process.stderr
    assert "--min-points" in process.stdout
