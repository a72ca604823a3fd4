"""The command on threads, and when it turns to Spark."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume import local
from cardume.cli import entry
from cardume.io.read import batching, parts
from cardume.io.read.listing import files_in, matches
from cardume.io.storage.local import LocalStorage
from cardume.numeric import memory
from hypothesis import HealthCheck, given, reject, settings
from random_tables import tables
from support import SAMPLES, blobs

IRIS = ["dbscan", SAMPLES / "iris_fisher.csv"]
PETALS = ["--features", "petal*", "--eps", "0.25"]


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command as if no session were active. One that asks for Spark ends with status 1."""

    @contextmanager
    def no_spark(_arguments):
        raise RuntimeError("Spark was asked for")
        yield

    monkeypatch.setattr(entry, "is_spark_expected", lambda _: False)
    monkeypatch.setattr(entry, "spark_session", no_spark)
    return lambda *words: (entry.main(words), capsys.readouterr().err)


def in_a_new_process(*words, **streams):
    environment = {key: value for key, value in os.environ.items() if "SPARK" not in key}
    program = (
        "import sys; from cardume.cli import main; status = main(sys.argv[1:]);"
        "assert not {'pyspark', 'py4j'} & set(sys.modules); sys.exit(status)"
    )
    arguments = [sys.executable, "-c", program, *map(str, words)]
    return subprocess.run(arguments, env=environment | {"JAVA_HOME": "/nowhere"}, **streams)


def test_a_local_file_needs_neither_java_nor_pyspark(tmp_path):
    out = tmp_path / "out"
    done = in_a_new_process(*IRIS, out, *PETALS, "--save-model", "--report", capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"\r" not in done.stderr
    assert json.loads((out / "summary.json").read_text())["engine"] == "threads"
    rows = pd.read_parquet(out / "rows")
    assert list(rows.cluster) == list(local.dbscan(rows.filter(like="petal"), 0.25).labels)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    assert in_a_new_process(*IRIS, tmp_path / "out", *PETALS, stderr=theirs).returncode == 0
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"write: writing" in shown
    assert b"tasks, 00:0" in shown


@pytest.mark.parametrize("name", ["SPARK_HOME", "SPARK_CONF_DIR", "SPARK_REMOTE"])
def test_a_configured_spark_is_used(monkeypatch, name):
    arguments = entry.parse(["dbscan", "in", "out", "--eps", "1"])
    monkeypatch.setattr("cardume.cli.session._active_session", lambda: None)
    for key in [key for key in os.environ if "SPARK" in key]:
        monkeypatch.delenv(key)
    assert not entry.is_spark_expected(arguments)
    monkeypatch.setenv(name, "somewhere")
    assert entry.is_spark_expected(arguments)


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        ("table:fixes", [], "catalog"),
        ("hdfs:///fixes", [], "not a local path"),
        (IRIS[1], ["--where", "true"], "--where"),
    ],
)
def test_what_needs_spark_turns_to_it(run, tmp_path, source, options, reason):
    _, log = run("dbscan", source, tmp_path / "out", *PETALS, *options)
    assert reason in log.splitlines()[0]
    assert "Spark was asked for" in log


@pytest.mark.parametrize("name", ["points.parquet", "points.csv", "vectors.parquet"])
def test_input_that_is_too_large_for_memory_turns_to_spark(run, tmp_path, monkeypatch, name):
    table = pd.DataFrame(blobs(2000), columns=["x0", "x1"])
    if "vectors" in name:
        table = pd.DataFrame({"x": list(blobs(100, 200))})
    (table.to_csv if "csv" in name else table.to_parquet)(tmp_path / name, index=False)
    words = ["dbscan", tmp_path / name, tmp_path / "out", "--features", "x*", "--eps", "1"]
    monkeypatch.setattr(memory, "free_bytes", lambda: 200_000)
    _, log = run(*words)
    assert "GB of memory" in log
    assert "read:" not in log
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**7)
    assert run(*words)[0] == 0


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables())
def test_random_tables_come_back_unchanged(run, tmp_path_factory, monkeypatch, table):
    monkeypatch.setattr(batching, "BLOCK_BYTES", 16)
    monkeypatch.setattr(parts, "PART_ROWS", 2)
    folder = tmp_path_factory.mktemp("random")
    table = table.append_column("feature", pa.array(np.arange(len(table), dtype=float)))
    try:
        pq.write_table(table, folder / "in.parquet", row_group_size=2)
        expected = pq.read_table(folder / "in.parquet")
    except (
        pa.ArrowNotImplementedError,
        pa.ArrowInvalid,
    ):  # Arrow itself fails on some nested types
        reject()
    method = ["kmedoids", "--k", "1"] if len(table) % 2 else ["dbscan", "--eps", "1"]
    words = [folder / "in.parquet", folder / "out", "--features", "feature", "--partitions", "2"]
    status, log = run(*method, *words)
    assert status == 0, log
    result = pq.read_table(folder / "out/rows").select(range(table.num_columns))
    assert result.schema.equals(expected.schema, check_metadata=True)
    assert result.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", ["a.csv", "b[1].csv", "day=1/c.csv", "day=2/x=a%2Fb/d.csv"]),
        ("*.csv", ["a.csv", "b[1].csv"]),
        ("b[1].csv", ["b[1].csv"]),
        (r"b\[1\].csv", ["b[1].csv"]),
        ("{day=1,other}/*", ["day=1/c.csv", "other/e.csv"]),
        ("day=[^1]/*/?.csv", ["day=2/x=a%2Fb/d.csv"]),
        ("nothing*", []),
    ],
)
def test_listing(tmp_path, pattern, expected):
    visible = ["a.csv", "b[1].csv", "day=1/c.csv", "day=2/x=a%2Fb/d.csv", "other/e.csv"]
    for name in [*visible, "_SUCCESS", ".a.csv.crc", "_temporary/k=1/f.csv", "g.csv._COPYING_"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    storage = LocalStorage()
    files = files_in(storage, matches(storage, f"{tmp_path}/{pattern}".rstrip("/")))
    assert [os.path.relpath(file.path, tmp_path) for file in files] == expected
    assert pattern or files[-1].keys == {"day": "2", "x": "a/b"}


def test_a_named_range_index_stays_with_its_rows(run, tmp_path):
    frame = pd.DataFrame({"x": [0.0, 9, 0.5]}, index=pd.RangeIndex(100, 106, 2, name="id"))
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=2)
    options = ["--features", "*", "--eps", "1", "--min-points", "2", "--partition-by", "cluster"]
    assert run("dbscan", tmp_path / "in.parquet", tmp_path / "out", *options)[0] == 0
    rows = pd.read_parquet(tmp_path / "out/rows").sort_index()
    pd.testing.assert_frame_equal(rows[["x"]], frame)
    assert list(rows.cluster) == [0, -1, 0]


@pytest.mark.parametrize("file_format", ["parquet", "csv", "json"])
def test_a_partitioned_result_is_read_again(run, tmp_path, file_format):
    table = {"x": [1, 2, 9], "flag": [True, True, False], "code": ["7", "8", "8"]}
    pq.write_table(pa.table(table), tmp_path / "in.parquet")
    options = ["--features", "x", "--k", "2", "--format", file_format]
    first = [tmp_path / "in.parquet", tmp_path / "out", *options, "--partition-by", "x,flag,code"]
    assert run("hierarchical", *first)[0] == run("report", tmp_path / "out")[0] == 0
    assert run("cut", tmp_path / "out", tmp_path / "cut", "--k", "3")[0] == 0
    rows = pq.read_table(tmp_path / "cut/rows").sort_by("x")
    assert sorted(rows["cluster"].to_pylist()) == [0, 1, 2]
    assert rows["x"].to_pylist() == table["x"]
    assert file_format != "parquet" or rows.select(list(table)).equals(pa.table(table))


def test_a_medoids_row_of_any_types_is_written_as_csv(run, tmp_path):
    table = pa.table({"x": [1.0], "key": pa.array([bytes(16)], pa.uuid())})
    pq.write_table(table, tmp_path / "in.parquet")
    options = ["--features", "x", "--k", "1", "--format", "csv"]
    assert run("kmedoids", tmp_path / "in.parquet", tmp_path / "out", *options)[0] == 0
    (medoid,) = pd.read_csv(tmp_path / "out/clusters/part-00000.csv").medoid_key
    assert medoid == "00000000-0000-0000-0000-000000000000"
