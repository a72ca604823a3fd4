"""Parquet and ORC that the Arrow reader opens come out of the writer as they went in."""

import json
import pickle
import uuid
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_files import CLUSTER, labelled, opened, read, row_files
from cardume.errors import CardumeError, InputError
from cardume.io import nested
from cardume.io.hive import KEY_TYPES
from cardume.io.read.columnar import common as columnar
from cardume.io.read.columnar.orc import open_orc
from cardume.io.read.folder_keys import key_scalar, key_schema
from cardume.io.write.files import with_columns
from hypothesis import given, reject, settings
from pyarrow import orc
from random_tables import LEAVES, tables


def save(folder, *tables, **options):
    folder.mkdir(parents=True)
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet", **options)
    return folder


@settings(max_examples=40)
@given(tables())
def test_random_tables_come_back_unchanged(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("random")
    try:
        source = save(folder / "in", table, table)
        expected = pq.read_table(source)
    except (
        pa.ArrowNotImplementedError,
        pa.ArrowInvalid,
    ):  # Arrow itself fails on some nested types
        reject()
    for keys in [(), ("cluster",)]:
        result = pq.read_table(labelled(source, folder / f"out{len(keys)}", keys))
        metadata = dict(result.schema.metadata)
        assert (metadata.pop(KEY_TYPES, None) is not None) == bool(keys)
        result = result.drop_columns("cluster").replace_schema_metadata(metadata)
        assert result.schema.equals(expected.schema, check_metadata=True)
        assert result.to_pylist() == expected.to_pylist()


@settings(max_examples=60)
@given(tables())
def test_a_slice_of_any_column_is_rebuilt_with_the_same_values(table):
    for column in table.columns:
        array = column.chunk(0)[1:]
        rebuilt = nested.convert(array, array.type, lambda leaf, _: leaf)
        rebuilt.validate(full=True)
        assert rebuilt.to_pylist() == array.to_pylist()


@pytest.mark.skipif(not hasattr(pa, "json_"), reason="this Arrow lacks some of the types")
def test_every_type_is_kept(tmp_path):
    columns = {str(kind): pa.array([value, None], kind) for kind, value in LEAVES} | {
        "uuid": pa.array([uuid.uuid4().bytes, None], pa.uuid()),
        "json": pa.array(["{}", None], pa.json_()),
        "view": pa.array([[1], None], pa.list_view(pa.int8())),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 2, 3))),
    }
    source = save(tmp_path / "in", columns)
    result = pq.read_table(labelled(source, tmp_path / "out"))
    assert result.drop_columns("cluster").equals(pq.read_table(source))
    assert result.schema.types[:-1] == [column.type for column in columns.values()]


def test_many_nested_views_are_written(tmp_path):
    kind = pa.list_(pa.struct({"a": pa.string_view()}))
    table = pa.table({"v": pa.array([[{"a": "text"}, None]] * 10_000, kind)})
    row_files(tmp_path / "out", table.schema).write(0, table.to_batches())
    found = read(opened(tmp_path / "out"))
    assert found.to_pylist() == table.to_pylist()
    assert found.schema == table.schema or pa.cpp_version_info.major < 21  # which reads plain text


def test_nested_categories_are_read_across_row_groups(tmp_path):
    column = pa.array([["a"], ["b"]], pa.list_(pa.dictionary(pa.int32(), pa.string())))
    table = opened(save(tmp_path / "in", {"tags": column}, row_group_size=1))
    assert read(table)["tags"].to_pylist() == [["a"], ["b"]]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 16, 2, name="row"),
        pd.Index(list("abc"), name="key"),
        pd.MultiIndex.from_arrays([[1, 1, 2], list("xyx")]),
    ],
)
def test_pandas_reads_its_own_table_back(tmp_path, index):
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2020-01-01", periods=3, freq="ns", tz="America/Sao_Paulo"),
            "big": pd.array([2**53 + 1, None, 0], "Int64"),
            "size": pd.Categorical(["L", "S", "L"], ["S", "M", "L"], ordered=True),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "span": pd.interval_range(0, 3),
            "wait": pd.to_timedelta([1, 2, 3]),
        }
    ).set_index(index)
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=2)
    result = pd.read_parquet(labelled(tmp_path / "in.parquet", tmp_path / "out"))
    pd.testing.assert_frame_equal(result, frame.assign(cluster=np.int32(0)))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (pd.RangeIndex(2), ["0", "1", "cluster"]),
        (
            pd.MultiIndex.from_product([["a"], ["x", "y"]]),
            [("a", "x"), ("a", "y"), ("cluster", "")],
        ),
    ],
)
def test_pandas_opens_a_result_whose_column_names_were_not_text(tmp_path, columns, expected):
    pq.write_table(pa.Table.from_pandas(pd.DataFrame([[1, 2]], columns=columns)), tmp_path / "in")
    assert list(pd.read_parquet(labelled(tmp_path / "in", tmp_path / "out"))) == expected


def test_a_range_index_never_lands_on_other_rows(tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "key": ["b", "a"]}, pd.RangeIndex(5, 7))
    source = save(tmp_path / "in", frame, frame)
    sorted_out = pd.read_parquet(labelled(source / "0.parquet", tmp_path / "sorted", ("key",)))
    assert sorted_out["x"].to_dict() == {0: 2, 1: 1}
    table = read(opened(source))
    row_files(tmp_path / "half", table.schema).write(0, table[1:3].to_batches())
    assert pd.read_parquet(tmp_path / "half")["x"].to_dict() == {0: 2, 1: 1}


def test_a_new_column_does_not_inherit_from_one_that_was_dropped(tmp_path):
    schema = pa.Schema.from_pandas(pd.DataFrame({"x": [1], "cluster": pd.array([1], "Int8")}))
    result = with_columns(schema, [CLUSTER], without=["cluster"])
    assert [c["numpy_type"] for c in result.pandas_metadata["columns"]] == ["int64", "int32"]


@pytest.fixture
def places():
    geopandas = pytest.importorskip("geopandas")
    points = geopandas.points_from_xy([1.0, 2.0], [3.0, 4.0])
    return geopandas.GeoDataFrame({"x": [1, 2]}, geometry=points, crs=3857)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"geometry_encoding": "geoarrow"},
        {"write_covering_bbox": True},
        {"schema_version": "2.0.0"},
    ],
)
def test_geoparquet_keeps_its_crs(tmp_path, places, options):
    try:
        places.to_parquet(tmp_path / "in", **options)
    except ValueError:
        pytest.skip("this GeoPandas does not write that version")
    folder = labelled(tmp_path / "in", tmp_path / "out")
    result = pytest.importorskip("geopandas").read_parquet(folder)
    assert result.crs == places.crs
    assert result.geometry.equals(places.geometry)
    before, after = (pq.ParquetFile(path) for path in (tmp_path / "in", *folder.iterdir()))
    assert "bbox" not in json.loads(after.metadata.metadata[b"geo"])["columns"]["geometry"]
    assert (
        after.schema.column(1).logical_type.to_json()
        == before.schema.column(1).logical_type.to_json()
    )


def test_files_in_two_coordinate_systems_are_refused(tmp_path, places):
    places.to_parquet(tmp_path / "a")
    places.to_crs(32633).to_parquet(tmp_path / "b")
    with pytest.raises(InputError, match=r"'geometry' .* EPSG:3857 in .*/a but EPSG:32633 in .*/b"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("texts", "values", "kind"),
    [
        (["7", "-1", None], [7, -1, None], pa.int32()),
        (["7", str(2**31)], [7, 2**31], pa.int64()),
        (["1.5", "2", "1.0E7", "1e-05"], [1.5, 2, 1e7, 1e-5], pa.float64()),
        (["2020-01-31"], [date(2020, 1, 31)], pa.date32()),
    ],
)
def test_folder_keys_take_the_type_that_all_spell(texts, values, kind):
    assert key_schema([{"k": text} for text in texts]) == pa.schema({"k": kind})
    assert [key_scalar(text, kind).as_py() for text in texts] == values


@pytest.mark.parametrize(
    "texts",
    [
        ["007", "7"],
        ["1", "1.0"],
        ["1.10"],
        ["+1"],
        ["1_0"],
        ["1e3"],
        ["nan"],
        ["2020-1-1"],
        [str(2**63)],
    ],
)
def test_other_folder_keys_stay_text(texts):
    assert key_schema([{"k": text} for text in texts]).types == [pa.string()]


def test_folders_with_other_keys_are_refused():
    with pytest.raises(InputError, match="year=… and others in no key"):
        key_schema([{"year": "1"}, {}])


def test_a_folder_key_is_a_column_unless_the_file_has_it(tmp_path):
    save(tmp_path / "vehicle=007", {"x": [1]})
    save(tmp_path / "vehicle=7", {"x": [2]})
    save(tmp_path / "vehicle=8", {"x": [3], "vehicle": ["own"]})
    assert read(opened(tmp_path), "vehicle").to_pydict() == {"vehicle": ["007", "7", "own"]}


def test_files_with_other_columns_merge(tmp_path):
    first = {"s": [{"a": 1}], "s.a": [1.5], "l": [[]]}
    second = {"new": ["x"], "s": [{"b": "b", "a": 2}], "l": [[1]]}
    table = opened(save(tmp_path / "in", first, second))
    assert read(table).to_pylist() == [
        {"s": {"a": 1, "b": None}, "s.a": 1.5, "l": [], "new": None},
        {"s": {"a": 2, "b": "b"}, "s.a": None, "l": [1], "new": "x"},
    ]
    assert read(table, "s.a").to_pydict() == {"s.a": [1.5, None]}


@pytest.mark.parametrize(
    ("one", "other", "merged"),
    [
        (pa.int32(), pa.int64(), pa.int64()),
        (pa.uint32(), pa.int8(), pa.int64()),
        (pa.int32(), pa.float32(), pa.float64()),
        (pa.decimal128(5, 0), pa.decimal128(5, 3), pa.decimal128(8, 3)),
        (pa.timestamp("ms"), pa.timestamp("ns"), pa.timestamp("ns")),
        (pa.int64(), pa.float64(), None),
        (pa.int64(), pa.uint64(), None),
        (pa.int32(), pa.date32(), None),
        (pa.timestamp("us"), pa.timestamp("us", "UTC"), None),
    ],
)
def test_types_merge_only_without_loss(tmp_path, one, other, merged):
    columns = [pa.array([1], kind) for kind in (one, other)]
    source = save(tmp_path / "in", *({"v": column} for column in columns))
    if merged is None:
        with pytest.raises(InputError, match=r"'v' is .*0\.parquet but .*1\.parquet"):
            opened(source)
    else:
        assert read(opened(source))["v"] == pa.chunked_array([c.cast(merged) for c in columns])


def test_int96_is_an_instant_in_microseconds(tmp_path):
    last = datetime(9999, 12, 31, tzinfo=UTC)
    rows = {"t": [last], "s": [{"n": 1, "times": [last]}]}
    source = save(tmp_path / "in", rows, use_deprecated_int96_timestamps=True, store_schema=False)
    assert opened(source).schema.field("t").type == pa.timestamp("us", "UTC")
    assert pq.read_table(labelled(source, tmp_path / "out")).select(list(rows)).to_pydict() == rows


def test_a_legacy_calendar_is_converted_once(tmp_path):
    # These are the numbers that Spark writes for 1 January 1000, at midnight in São Paulo.
    columns = {
        "day": pa.array([-354_280], pa.date32()),
        "at": pa.array([-354_280 * 86_400_000 + 3 * 3_600_000], pa.timestamp("ms", "UTC")),
    }
    legacy = {"version": "3.5.0", "legacyDateTime": "", "timeZone": "America/Sao_Paulo"}
    table = pa.table(columns, metadata={f"org.apache.spark.{k}": v for k, v in legacy.items()})
    result = read(opened(labelled(save(tmp_path / "in", table), tmp_path / "out")), "day", "at")
    local_mean_time = datetime(1000, 1, 1, 3, 6, 28, tzinfo=UTC)
    assert result.to_pylist() == [{"day": date(1000, 1, 1), "at": local_mean_time}]


def test_a_missing_column_may_have_fields_that_are_never_null(tmp_path):
    kind = pa.struct(
        [
            pa.field("a", pa.int8(), False),
            pa.field("l", pa.list_(pa.field("element", pa.int8(), False), 1), False),
        ]
    )
    source = save(tmp_path / "in", {"s": pa.array([{"a": 1, "l": [2]}], kind)}, {"x": [1]})
    for keys in [(), ("cluster",)]:
        result = read(opened(labelled(source, tmp_path / f"out{len(keys)}", keys)))
        assert result["s"].to_pylist() == [{"a": 1, "l": [2]}, None]


def test_sparks_row_metadata_follows_the_columns():
    stale = [
        {"name": "wait", "type": "interval day", "nullable": True, "metadata": {"note": "kept"}},
        {"name": "retyped", "type": "integer", "nullable": True, "metadata": {}},
        {"name": "gone", "type": "integer", "nullable": True, "metadata": {}},
    ]
    key = b"org.apache.spark.sql.parquet.row.metadata"
    schema = pa.schema(
        {"wait": pa.int64(), "retyped": pa.string()}, {key: json.dumps({"fields": stale})}
    )
    fields = json.loads(with_columns(schema, [CLUSTER]).metadata[key])["fields"]
    assert fields[0] == stale[0]
    assert [(f["name"], f["type"]) for f in fields[1:]] == [
        ("retyped", "string"),
        ("cluster", "integer"),
    ]


def test_tiny_row_groups_share_a_split_that_pickles_small(tmp_path):
    table = opened(
        save(tmp_path / "in", {"x": range(500)}, {"x": pa.array([], pa.int64())}, row_group_size=1)
    )
    (split,) = table.splits
    assert len(pickle.dumps(split)) < 2000
    batches = pickle.loads(pickle.dumps(split)).read(table.schema)
    assert pa.Table.from_batches(batches)["x"].to_pylist() == list(range(500))


def test_repetitive_text_is_sized_and_batched_as_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_BYTES", 2**20)
    table = opened(save(tmp_path / "in", {"text": ["a", "m" * 2000, "z"] * 3000}))
    rows = read(table)
    assert sum(split.size for split in table.splits) == pytest.approx(rows.nbytes, rel=0.1)
    assert max(batch.nbytes for batch in rows.to_batches()) < 1.1 * 2**20


@pytest.mark.parametrize(
    "change", [lambda path: path.unlink(), lambda path: path.write_bytes(b"x")]
)
@pytest.mark.parametrize("started", [False, True])
def test_a_file_that_changes_stops_the_read(tmp_path, monkeypatch, change, started):
    monkeypatch.setattr(columnar, "BATCH_BYTES", 2**20)
    table = opened(save(tmp_path / "in", {"x": np.arange(500_000)}))
    batches = table.splits[0].read(table.schema)
    if started:
        next(batches)
    change(tmp_path / "in" / "0.parquet")
    with pytest.raises(CardumeError, match="changed during the run"):
        list(batches)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:4] + b"\xff" * 40 + data[44:]]
)
def test_a_damaged_file_is_named(tmp_path, damage):
    path = save(tmp_path / "in", {"x": range(99)}, {"x": range(99)}) / "1.parquet"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"cannot read .*1\.parquet as Parquet"):
        read(opened(path.parent))


def test_orc_is_read_by_stripes(tmp_path):
    rows = pa.table({"x": np.arange(5000), "a.b": [f"row {n}" for n in range(5000)]})
    (tmp_path / "k=1").mkdir()
    orc.write_table(rows, tmp_path / "k=1" / "a.orc", stripe_size=1024)
    table = opened(tmp_path, open_orc)
    assert len(table.splits) > 1
    assert read(table, "x", "a.b") == rows
    assert read(table, "k")["k"].to_pylist() == [1] * 5000
    (tmp_path / "k=1" / "b.orc").write_text("not ORC")
    with pytest.raises(InputError, match=r"b\.orc as ORC"):
        opened(tmp_path, open_orc)
