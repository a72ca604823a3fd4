"""One Spark session for all of these tests.

CARDUME_TEST_MASTER picks it: a master URL, or `connect` for a Spark Connect server on loopback.
"""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyspark
import pytest
from cardume.cli import main
from pyspark.sql import SparkSession
from servers import connect_server


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    master = os.environ.get("CARDUME_TEST_MASTER", "local[2]")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    if master != "local[2]":
        os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_SCALA_VERSION": "2.13"}
        os.environ.setdefault("SPARK_HOME", pyspark.__path__[0])
    with ExitStack() as cleanup:
        if master == "connect":
            builder = SparkSession.builder.remote(cleanup.enter_context(connect_server(settings)))
        else:
            builder = SparkSession.builder.master(master).config(map=settings)
        session = builder.getOrCreate()
        cleanup.callback(session.stop)
        yield session


class Run(NamedTuple):
    status: int
    out: str
    err: str
    folder: Path

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def table(self, name="rows"):
        assert self.status == 0, self.err
        return pd.read_parquet(self.folder / name)

    def refused(self, *causes):
        last = self.err.splitlines()[-1] if self.err else ""
        assert self.status == 2, self.err
        assert all(cause in last for cause in causes), last
        return True


@pytest.fixture
def cardume(spark, tmp_path, capsys):
    """Run a command on the session. OUTPUT is `out` in the test's folder unless it is given."""

    def run(command, source, *options, output=None):
        output = output or tmp_path / "out"
        flags = [
            word
            for option in options
            for word in (option.split() if isinstance(option, str) else option)
        ]
        capsys.readouterr()
        status = main([command, str(source), str(output), *map(str, flags)])
        return Run(status, *capsys.readouterr(), output)

    return run


@pytest.fixture(params=["threads", "spark", "where"])
def on_each_engine(request, cardume, monkeypatch):
    """Like `cardume`: on threads, on Spark, and on Spark with a condition that every row meets."""
    if request.param == "threads":
        monkeypatch.setattr("cardume.cli.entry.is_spark_expected", lambda _: False)

    def run(command, source, *options, every_row="x IS NOT NULL", **named):
        where = ["--where", every_row] if request.param == "where" else []
        done = cardume(command, source, *options, where, **named)
        assert done.status or (done.summary["engine"] == "threads") == (request.param == "threads")
        return done

    return run


@pytest.fixture
def parquet(tmp_path):
    """Save points as (id, x0, x1, …) in two files."""

    def save(points, name="points", **other):
        table = pd.DataFrame(points).add_prefix("x").assign(**other).rename_axis("id").reset_index()
        (folder := tmp_path / name).mkdir()
        for part in range(2):
            table.iloc[part::2].to_parquet(folder / f"{part}.parquet", index=False)
        return folder

    return save
