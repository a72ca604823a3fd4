"""Real processes, all on loopback. Each test ends only processes that it started."""

import os
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path

import every_command
import numpy as np
import pandas as pd
import psutil
import pytest
from cardume import local
from support import blobs, wait_for_port

SCRIPTS = Path(sysconfig.get_path("scripts"))


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker("cluster")


class Processes:
    def __init__(self):
        self._started = []

    def start(self, *command, **options):
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("PYSPARK", "SPARK_HOME", "SPARK_CONNECT"))
        }
        environment = (
            inherited | {"PATH": f"{SCRIPTS}:{os.environ['PATH']}"} | options.pop("env", {})
        )
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        self._started.append(
            psutil.Popen([*map(str, command)], env=environment, text=True, **options)
        )
        return self._started[-1]

    def run(self, *command, timeout=300, **options):
        process = self.start(*command, **options)
        output = process.communicate(timeout=timeout)[0]
        return process.returncode, output

    def serve(self, port, *command, **options):
        process = self.start(*command, stdout=subprocess.DEVNULL, **options)
        wait_for_port(port)
        return process

    @staticmethod
    def kill(process):
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()

    def close(self):
        for process in self._started:
            self.kill(process)
            process.wait()


@pytest.fixture
def processes():
    started = Processes()
    yield started
    started.close()


class Workload:
    """One input, and the labels of local mode for both methods."""

    def __init__(self, folder):
        points = blobs(120_000)
        self.source = folder / "points"
        self.source.mkdir()
        table = pd.DataFrame(points, columns=["x", "y"]).rename_axis("id").reset_index()
        for part in range(4):
            table.iloc[part::4].to_parquet(self.source / f"{part}.parquet")
        self.labels = {
            "dbscan": local.dbscan(points, 0.05).labels,
            "kmeans": local.kmeans(points, 6).labels,
        }

    def arguments(self, method, output, engine=None):
        own = {"dbscan": ["--eps", "0.05"], "kmeans": ["--k", "6"]}[method]
        return [
            method,
            str(self.source),
            str(output),
            "--features",
            "x,y",
            "--partitions",
            "4",
            "--overwrite",
            *own,
            *(["--master", "local[2]"] if engine == "spark" else []),
        ]

    def method_of(self, folder):
        """Whose whole result the folder is, or None if it is not marked as one."""
        if not (folder / "_SUCCESS").exists():
            return None
        rows = pd.read_parquet(folder / "rows").sort_values("id")
        method = "dbscan" if "role" in rows else "kmeans"
        np.testing.assert_array_equal(rows.cluster, self.labels[method])
        assert len(pd.read_parquet(folder / "clusters")) == rows.cluster.max() + 1
        return method


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    return Workload(tmp_path_factory.mktemp("workload"))


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    return every_command.write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def on_threads(inputs, tmp_path_factory):
    """The folder with the results of every command, made without Spark."""
    results = tmp_path_factory.mktemp("threads")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cardume.cli.entry.is_spark_expected", lambda _: False)
        for name in every_command.RUNS:
            every_command.run(name, inputs, results)
    return results
