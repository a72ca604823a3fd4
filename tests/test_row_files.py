"""The files that a task writes: their formats, their folders, and what a failure leaves."""

import csv
import json
import pickle
import uuid
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_files import opened, read, row_files
from cardume.errors import CardumeError, InputError
from cardume.io.write import partitions
from cardume.io.write.files import check_partition_by, refuse_lossy_format

TEXTS = ["", None, " a ", 'say "hi"', "a,b\\", "two\nlines\r", "São\t\x00", "=1+1"]
SCALARS = pa.record_batch(
    {
        "n": pa.array([2**64 - 1, None], pa.uint64()),
        "whole": [-1.0, float("nan")],
        "f": pa.array([0.1, float("-inf")], pa.float32()),
        "b": [True, None],
        "dec": [Decimal("1.50"), None],
        "day": [date(1000, 1, 2), None],
        "at": pa.array([0, None], pa.timestamp("s", "Asia/Tokyo")),
        "ns": pa.array([1, None], pa.timestamp("ns")),
        "clock": [time(1, 2, 3), None],
        "id": pa.array([uuid.UUID(int=255).bytes, None], pa.uuid()),
        "s": ["", None],
    }
)


def written(folder, batch, file_format):
    refuse_lossy_format(batch.schema, file_format)
    files = row_files(folder, batch.schema, file_format)
    assert files.write(3, [batch[:1], batch[1:]]) == len(batch)
    return (folder / f"part-00003.{file_format}").read_bytes().decode()


def test_csv_spells_each_type(tmp_path):
    assert written(tmp_path / "out", SCALARS, "csv").splitlines() == [
        "n,whole,f,b,dec,day,at,ns,clock,id,s",
        "18446744073709551615,-1.0,0.1,true,1.50,1000-01-02,1970-01-01T00:00:00.000000Z,"
        '1970-01-01T00:00:00.000000001,01:02:03.000000,00000000-0000-0000-0000-0000000000ff,""',
        ",NaN,-Infinity,,,,,,,,",
    ]


def test_json_keeps_null_fields_and_quotes_what_it_has_no_number_for(tmp_path):
    first, second = map(json.loads, written(tmp_path / "out", SCALARS, "json").splitlines())
    assert (first["n"], first["b"], first["day"]) == (2**64 - 1, True, "1000-01-02")
    assert second == dict.fromkeys(SCALARS.schema.names) | {"whole": "NaN", "f": "-Infinity"}


def test_text_and_floats_survive_csv(tmp_path):
    floats = [0.1 + 0.2, 1e22, 5e-324, -0.0, 1e15, 123456789.0, 1e-7, 2.0**70]
    text = written(tmp_path / "out", pa.record_batch({'a,"b': TEXTS, "x": floats}), "csv")
    header, *rows = csv.reader(text.splitlines(keepends=True))
    assert header == ['a,"b', "x"]
    assert [(cell, float(x)) for cell, x in rows] == [
        (t or "", x) for t, x in zip(TEXTS, floats, strict=True)
    ]
    assert all("." in x or "e" in x for _, x in rows)


def test_nested_values_survive_json(tmp_path):
    rows = [{'"s"': {"t": text, "l": [[1.5, None], [], None]}, "l": [text]} for text in TEXTS]
    rows.append({'"s"': None, "l": None})
    maps = pa.array([[("k\n", 1)], [], None] * 3, pa.map_(pa.string(), pa.int8()))
    batch = pa.RecordBatch.from_pylist(rows).append_column("m", maps)
    lines = written(tmp_path / "out", batch, "json").splitlines()
    expected = [row | {"m": m} for row, m in zip(rows, [{"k\n": 1}, {}, None] * 3, strict=True)]
    assert list(map(json.loads, lines)) == expected


@pytest.mark.parametrize(
    ("file_format", "kind"),
    [
        ("csv", pa.list_(pa.int8())),
        ("csv", pa.duration("s")),
        ("json", pa.struct({"b": pa.binary()})),
        ("json", pa.map_(pa.int8(), pa.int8())),
    ],
)
def test_a_format_refuses_what_it_would_lose(file_format, kind):
    with pytest.raises(InputError, match="cannot hold column 'v'"):
        refuse_lossy_format(pa.schema({"v": kind}), file_format)


def test_names_that_differ_only_in_case_are_refused():
    with pytest.raises(InputError, match="2 columns are named 'x'"):
        refuse_lossy_format(pa.schema({"x": pa.int8(), "X": pa.int8()}), "parquet")


def test_words_read_back_as_text_and_only_repeats_get_a_dictionary(tmp_path):
    ids = np.arange(1000)
    role = pa.DictionaryArray.from_arrays(pa.array(ids % 2, pa.int8()), ["core", "noise"])
    batch = pa.record_batch({"id": ids, "x": ids / 7, "l": [[1]] * 1000, "role": role})
    plain = batch.set_column(3, "role", role.dictionary_decode())
    files = pickle.loads(pickle.dumps(row_files(tmp_path / "out", plain.schema)))
    files.write(0, [batch, plain])
    file = pq.ParquetFile(tmp_path / "out" / "part-00000.snappy.parquet")
    assert file.read() == pa.Table.from_batches([plain, plain])
    chunks = map(file.metadata.row_group(0).column, range(4))
    assert [chunk.has_dictionary_page for chunk in chunks] == [False, False, True, True]


@pytest.mark.parametrize("object_stores", [(), ("local",)])
def test_a_failed_task_leaves_nothing_and_its_retry_one_file(tmp_path, monkeypatch, object_stores):
    monkeypatch.setattr("cardume.io.write.files._OBJECT_STORES", object_stores)
    (tmp_path / "out.scratch").mkdir()

    def failing():
        yield SCALARS
        raise OSError("lost")

    files = row_files(tmp_path / "out", SCALARS.schema, "csv")
    with pytest.raises(OSError, match="lost"):
        files.write(0, failing())
    assert files.write(1, [SCALARS[:0]]) == 0
    assert not list(tmp_path.glob("*/*"))
    assert [files.write(0, [SCALARS]) for _ in range(2)] == [2, 2]
    assert [path.name for path in tmp_path.glob("*/*")] == ["part-00000.csv"]


def test_a_folder_that_the_task_does_not_see_is_an_error(tmp_path):
    files = row_files(tmp_path / "out", SCALARS.schema)
    (tmp_path / "out").rmdir()
    with pytest.raises(CardumeError, match="shared file system"):
        files.write(0, [SCALARS])


def test_an_empty_table_keeps_its_columns(tmp_path):
    schema = pa.schema({"a": pa.int8(), "b": pa.string()})
    for file_format in ("parquet", "csv"):
        row_files(tmp_path / file_format, schema, file_format, ("b",)).write_empty()
    assert pq.read_table(tmp_path / "parquet") == schema.empty_table()
    assert (tmp_path / "csv" / "part-00000.csv").read_text() == "a,b\n"


def test_any_text_names_a_folder_of_its_own(tmp_path):
    keys = [*TEXTS, "..", "../../up", "a=b", "%2F", "/", "007", "7"]
    batch = pa.record_batch({"n": range(len(keys)), "_k/": keys})
    row_files(tmp_path / "out", batch.schema, partition_by=("_k/",)).write(0, [batch])
    assert len(list(tmp_path.glob("out/*/*.parquet"))) == len(keys)
    assert read(opened(tmp_path / "out")).sort_by("n").to_pydict() == batch.to_pydict()


@pytest.mark.parametrize("value", ["__HIVE_DEFAULT_PARTITION__", "é" * 200])
def test_text_that_cannot_name_a_folder_is_refused(tmp_path, value):
    batch = pa.record_batch({"n": [1], "k": [value]})
    with pytest.raises(InputError, match="column 'k'"):
        row_files(tmp_path / "out", batch.schema, partition_by=("k",)).write(0, [batch])


@pytest.mark.parametrize("held", [0, 2**20])
def test_each_folder_gets_one_file_with_its_rows_in_order(tmp_path, monkeypatch, held):
    monkeypatch.setattr(partitions, "_HELD_BYTES", held)
    n = np.arange(600)
    frame = pd.DataFrame({"a": n % 7, "n": pd.array(n, "Int64"), "b": np.where(n % 3, "x/y", "z")})
    table = pa.Table.from_pandas(frame)
    files = row_files(tmp_path / "out", table.schema, partition_by=("b", "a"))
    assert files.write(0, table.to_batches(100)) == 600
    paths = list(tmp_path.glob("out/b=*/a=*/part-00000*"))
    assert len(paths) == 14
    assert pq.read_schema(paths[0]).names == ["n"]
    result = pd.read_parquet(tmp_path / "out").astype({"a": int, "b": frame.b.dtype})
    expected = frame.sort_values(["b", "a", "n"], ignore_index=True)
    pd.testing.assert_frame_equal(result, expected[["n", "b", "a"]])


def test_partition_columns_are_resolved_and_checked():
    schema = pa.schema(
        {"Day": pa.date32(), "x": pa.float32(), "l": pa.list_(pa.int8()), "b": pa.binary()}
    )
    assert check_partition_by(schema, ["day"], "csv") == ("Day",)
    for names, cause in [
        (["x"], "'x'"),
        (["l"], "'l'"),
        (["b"], "'b'"),
        (["z"], "no column"),
        (["day", "Day"], "twice"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_partition_by(schema, names, "parquet")
    with pytest.raises(InputError, match="every column"):
        check_partition_by(pa.schema({"k": pa.int8()}), ["k"], "parquet")
