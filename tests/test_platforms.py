"""What differs between the machines and the platforms that a run starts on."""

import os
import subprocess
import sys
import sysconfig

import pyspark
import pytest
from cardume.cli import program
from cardume.errors import diagnose
from cardume.numeric import parallel
from support import ROOT, SAMPLES

IRIS = SAMPLES / "iris_fisher.csv"


def launch(*command, **environment):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK")}
    command = [*map(str, command)]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def test_the_entry_point_raises_on_failure_and_only_then(tmp_path, monkeypatch):
    monkeypatch.setattr("cardume.cli.entry.is_spark_expected", lambda _: False)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    words = ["kmeans", IRIS, tmp_path / "out", "--features", "petal*", "--k", 3]
    assert program(words) is None
    with pytest.raises(SystemExit, match="2"):
        program(words)


@pytest.mark.slow
def test_without_the_functions_that_windows_lacks(tmp_path):
    words = ["kmeans", str(IRIS), str(tmp_path / "out"), "--features", "petal*", "--k", "3"]
    code = (
        "import os, numba, psutil; del os.getuid, os.sysconf, os.sched_getaffinity;"
        "from cardume import cli, local; print(local.dbscan([[0.0], [1]], 1, 2).labels);"
        f"cli.program({words})"
    )
    done = launch(sys.executable, "-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "[0 0]"), done.stderr
    assert any((tmp_path / "cardume").iterdir())


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(parallel, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.cores() == expected


def test_the_sites_settings_stay_under_ours(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text(
        "spark.site.own yes\nspark.shuffle.compress true\n"
    )
    (tmp_path / "job.py").write_text(
        "from pyspark import SparkConf, SparkContext; SparkContext._ensure_initialized();"
        "print(*map(SparkConf().get, ['spark.site.own', 'spark.shuffle.compress', 'spark.master']))"
    )
    done = launch(
        *(
            ROOT / "scripts/submit",
            ROOT / "conf/local.conf",
            "--master",
            "local[1]",
            tmp_path / "job.py",
        ),
        SPARK_CONF_DIR=str(tmp_path),
        PATH=f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
    )
    assert done.stdout.splitlines()[-1].split() == ["yes", "false", "local[1]"], done.stderr


def test_the_jvm_starts_with_the_master_and_the_sites_python(tmp_path):
    """The site's spark-submit is a stand-in that says how it was called."""
    (tmp_path / "python").symlink_to(f"{pyspark.__path__[0]}/python")
    (tmp_path / "bin").mkdir()
    (submit := tmp_path / "bin/spark-submit").write_text(
        '#!/bin/sh\necho "$@ with ${PYSPARK_PYTHON:-no Python}" >&2; exit 1'
    )
    submit.chmod(0o755)
    words = ["kmeans", IRIS, tmp_path / "out", "--features", "petal*", "--k", 3, "--master", "yarn"]
    done = launch(sys.executable, "-m", "cardume", *words, SPARK_HOME=str(tmp_path))
    assert "--conf spark.master=yarn pyspark-shell with no Python" in done.stderr


def test_a_run_that_needs_spark_says_how_to_get_it(tmp_path):
    words = [
        "kmeans",
        str(IRIS),
        str(tmp_path),
        "--features",
        "petal*",
        "--k",
        "3",
        "--master",
        "local",
    ]
    code = (
        "from cardume.cli import program, session; import findspark;"
        f"session.find_spec = lambda _: None; findspark.find = lambda: 1 / 0; program({words})"
    )
    assert "install Cardume with its extra `spark`" in launch(sys.executable, "-c", code).stderr


def test_spark_3_on_a_later_java_is_named():
    error = RuntimeError(
        "java.lang.UnsupportedOperationException: "
        "sun.misc.Unsafe or java.nio.DirectByteBuffer.<init>(long, int) not available"
    )
    assert "Spark 3.5 needs Java 17 or earlier" in str(diagnose(error))
