"""Delta and Iceberg tables, read without Spark.

Neither library writes deletion vectors or delete files, so the tests write them as the formats
specify, and check that the library's own reader then gives the same rows.
"""

import base64
import gzip
import json
import pickle
import shutil
import string
import sys
import uuid
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume.errors import CardumeError, InputError
from cardume.io.read.lakes import splits as lake_splits
from cardume.io.read.lakes.delta import open_delta
from cardume.io.read.lakes.iceberg import open_iceberg
from pyarrow import fs as arrow_fs

deltalake = pytest.importorskip("deltalake")
pyroaring = pytest.importorskip("pyroaring")
sql_catalog = pytest.importorskip("pyiceberg.catalog.sql")
manifests = pytest.importorskip("pyiceberg.manifest")
iceberg_types = pytest.importorskip("pyiceberg.types")

THREE = pa.table({"x": [1, 2, 3]})
VARIED = pa.table(
    {
        "x": [1, 2, 3],
        "key": ["a b/%41", None, "007"],
        "day": [date(2020, 1, 2), date(1, 1, 1), None],
        "time": [datetime(9999, 12, 31, 1, 2, 3, 4, UTC), None, None],
        "price": [Decimal("1.50"), None, Decimal("2.25")],
        "a.b": [1.5, None, 2.5],
        "point": [{"key": "inner", "lat": 1.0}, None, {"key": None, "lat": 2.0}],
        "stops": [None, [{"n": 1}, None], []],
        "tags": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
    }
)


def opened(open_table, path):
    return open_table(arrow_fs.LocalFileSystem(), str(path), f"file://{path}")


def read(table, *names):
    """Read some columns, or all, as a task would: from splits that have been pickled."""
    schema = pa.schema([table.schema.field(name) for name in names or table.schema.names])
    splits = pickle.loads(pickle.dumps(table.splits))
    rows = pa.Table.from_batches([batch for one in splits for batch in one.read(schema)], schema)
    rows.validate(full=True)
    assert len(rows) == sum(one.rows for one in splits)
    return rows


def xs(table):
    return read(table, "x")["x"].to_pylist()


def vector(positions):
    return (1681511377).to_bytes(4, "little") + pyroaring.BitMap64(positions).serialize()


def framed(content):
    return len(content).to_bytes(4, "big") + content + zlib.crc32(content).to_bytes(4, "big")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a b%41"


# Delta


def z85(content):
    base85 = string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
    alphabet = string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"
    return base64.b85encode(content, pad=True).decode().translate(str.maketrans(base85, alphabet))


def field(name, kind, physical=None, number=None):
    mapping = {"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": number}
    return {"name": name, "type": kind, "nullable": True, "metadata": mapping if physical else {}}


def struct(*fields):
    return {"type": "struct", "fields": fields}


def write_log(root, fields, adds, features=(), mapping="none", partitions=()):
    """Write a Delta table's first commit."""
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": features, "writerFeatures": features}
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct(*fields)),
        "partitionColumns": partitions,
        "configuration": {"delta.columnMapping.mode": mapping},
    }
    actions = [{"protocol": protocol}, {"metaData": metadata}, *({"add": add} for add in adds)]
    (root / "_delta_log").mkdir(parents=True)
    (root / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def add_file(root, rows, **options):
    root.mkdir(exist_ok=True)
    pq.write_table(rows, root / "0.parquet", **options)
    return {
        "path": "0.parquet",
        "size": (root / "0.parquet").stat().st_size,
        "partitionValues": {},
        "modificationTime": 0,
        "dataChange": True,
        "stats": json.dumps({"numRecords": len(rows)}),
    }


def write_with_vector(root, count, positions, storage):
    add = add_file(root, pa.table({"x": np.arange(count)}), row_group_size=1001)
    content = vector(positions)
    name = uuid.UUID(int=2**127 + 12345)
    file = root / "ab" / f"deletion_vector_{name}.bin"
    file.parent.mkdir()
    before = b"\1" + framed(vector([5]))
    file.write_bytes(before + framed(content))
    places = {"i": z85(content), "u": "ab" + z85(name.bytes), "p": file.as_uri()}
    add["deletionVector"] = {
        "storageType": storage,
        "pathOrInlineDv": places[storage],
        "sizeInBytes": len(content),
        "cardinality": len(positions),
    } | ({} if storage == "i" else {"offset": len(before)})
    write_log(root, [field("x", "long"), field("added", "string")], [add], ["deletionVectors"])
    return file


def test_delta_leaves_out_a_deleted_row_and_ignores_later_commits(root):
    deltalake.write_deltalake(root, THREE)
    deltalake.DeltaTable(root).delete("x = 2")
    table = opened(open_delta, root)
    deltalake.write_deltalake(root, THREE, mode="overwrite")
    assert xs(table) == [1, 3]
    assert [Path(uri.removeprefix("file://")).parent for uri in table.files] == [root]


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_delta_keeps_types_and_partition_values(root, mapping):
    settings = None if mapping == "none" else {"delta.columnMapping.mode": mapping}
    keys = ["key", "day", "time", "price"]
    deltalake.write_deltalake(root, VARIED, partition_by=keys, configuration=settings)
    table = opened(open_delta, root)
    assert read(table).sort_by("x").to_pylist() == VARIED.to_pylist()
    assert read(table, "key") == read(table).select(["key"])
    assert b"columnMapping" not in table.schema.serialize().to_pybytes()


@pytest.mark.parametrize("storage", ["i", "u", "p"])
def test_delta_applies_deletion_vectors_across_splits_and_batches(root, storage, monkeypatch):
    monkeypatch.setattr(lake_splits, "_SPLIT_BYTES", 15_000)
    monkeypatch.setattr(lake_splits, "_BATCH_ROWS", 333)
    positions = [0, 7, 1000, 1001, *range(2000, 4500), 9998]
    write_with_vector(root, 10_000, positions, storage)
    table = opened(open_delta, root)
    live = sorted(set(range(10_000)) - set(positions))
    assert xs(table) == live
    assert read(table, "added")["added"].null_count == len(live)
    assert len(table.splits) == 4  # of five, one has no live row
    assert sorted(pa.table(deltalake.DeltaTable(root).scan())["x"].to_pylist()) == live


def test_delta_reads_deletion_vectors_from_a_checkpoint(root):
    write_with_vector(root, 4, [1], "u")
    deltalake.DeltaTable(root).create_checkpoint()
    (root / f"_delta_log/{0:020}.json").unlink()
    assert xs(opened(open_delta, root)) == [0, 2, 3]


def test_delta_refuses_a_damaged_deletion_vector(root):
    file = write_with_vector(root, 4, [1], "u")
    file.write_bytes(file.read_bytes()[:-6] + b"\2" + file.read_bytes()[-5:])
    with pytest.raises(InputError, match="checksum"):
        opened(open_delta, root)


def test_delta_reads_a_checkpoint_with_sidecars(root):
    write_log(root, [field("x", "long")], [add_file(root, THREE)], ["v2Checkpoint"])
    log = root / "_delta_log"
    protocol, metadata, add = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    add["add"]["partitionValues"] = pa.scalar([], pa.map_(pa.string(), pa.string()))
    (log / "_sidecars").mkdir()
    adds = pa.record_batch({key: [value] for key, value in add["add"].items()})
    pq.write_table(pa.table({"add": adds.to_struct_array()}), log / "_sidecars/a.parquet")
    size = (log / "_sidecars/a.parquet").stat().st_size
    sidecar = {"path": "a.parquet", "sizeInBytes": size, "modificationTime": 0}
    actions = [{"checkpointMetadata": {"version": 1}}, protocol, metadata, {"sidecar": sidecar}]
    checkpoint = log / f"{1:020}.checkpoint.{uuid.uuid4()}.json"
    checkpoint.write_text("\n".join(map(json.dumps, actions)))
    (log / "_last_checkpoint").write_text(json.dumps({"version": 1, "size": 4}))
    assert xs(opened(open_delta, root)) == [1, 2, 3]


def test_delta_needs_only_the_given_file_system(tmp_path):
    deltalake.write_deltalake(tmp_path / "t", THREE)
    deltalake.DeltaTable(tmp_path / "t").create_checkpoint()
    deltalake.write_deltalake(tmp_path / "t", pa.table({"x": [4]}), mode="append")
    system = arrow_fs.SubTreeFileSystem(str(tmp_path), arrow_fs.LocalFileSystem())
    table = open_delta(system, "t", "unknown://store/t")
    assert xs(table) == [1, 2, 3, 4]
    assert all(uri.startswith("unknown://store/t/part-") for uri in table.files)


def test_delta_follows_renamed_dropped_and_added_columns(root):
    add = add_file(root, pa.table({"a": [1], "b": [2], "s": [[{"c": 3, "d": 4}]]}))
    element = struct(field("c", "long", "new-c", 7), field("e", "long", "d", 6))
    fields = [
        field("b", "long", "a", 1),
        field("a", "long", "new-a", 8),
        field("t", {"type": "array", "elementType": element, "containsNull": True}, "s", 3),
        field("key", "integer", "old-key", 4),
    ]
    add["partitionValues"] = {"old-key": "5"}
    write_log(root, fields, [add], ["columnMapping"], "name", ["key"])
    assert read(opened(open_delta, root)).to_pylist() == [
        {"b": 1, "a": None, "t": [{"c": None, "e": 4}], "key": 5}
    ]


def test_delta_widens_types(root):
    stored = {
        "a": pa.array([7], pa.int8()),
        "b": pa.array([0.5], pa.float32()),
        "c": pa.array([7], pa.int32()),
        "d": [date(2020, 1, 2)],
    }
    kinds = ["long", "double", "decimal(12,2)", "timestamp_ntz"]
    add = add_file(root, pa.table(stored))
    write_log(root, list(map(field, stored, kinds)), [add], ["typeWidening", "timestampNtz"])
    assert read(opened(open_delta, root)).to_pylist() == [
        {"a": 7, "b": 0.5, "c": Decimal("7.00"), "d": datetime(2020, 1, 2)}
    ]


def test_delta_reads_int96_times_of_any_year(root):
    times = [datetime(year, 12, 31, 1, 2, 3, 4, UTC) for year in (1000, 2020, 9999)]
    add = add_file(root, pa.table({"x": times}), use_deprecated_int96_timestamps=True)
    write_log(root, [field("x", "timestamp")], [add])
    assert xs(opened(open_delta, root)) == times


def test_delta_refuses_only_ancient_dates_in_the_legacy_calendar(root):
    rows = pa.table({"x": [date(2020, 1, 1)], "old": [date(1000, 1, 1)]})
    add = add_file(root, rows.replace_schema_metadata({"org.apache.spark.legacyDateTime": ""}))
    write_log(root, [field("x", "date"), field("old", "date")], [add])
    table = opened(open_delta, root)
    assert xs(table) == [date(2020, 1, 1)]
    with pytest.raises(InputError, match="old has times before 1582"):
        read(table)


def test_delta_reads_a_shallow_clone(root, tmp_path):
    add = add_file(root, THREE) | {"path": f"file:{quote(str(root))}/0.parquet"}
    write_log(tmp_path / "clone", [field("x", "long")], [add])
    assert xs(opened(open_delta, tmp_path / "clone")) == [1, 2, 3]


def test_an_empty_delta_table_has_its_columns(root):
    write_log(root, [field("x", "long")], [], ["deletionVectors"])
    assert read(opened(open_delta, root)) == THREE.slice(0, 0)


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("long", {"features": ["futureFeature"]}, "futureFeature"),
        ("long", {"features": ["catalogManaged"]}, "(?i)catalog"),
        ("variant", {"features": ["variantType"]}, "variant"),
        ("binary", {"partitions": ["y"]}, "binary"),
    ],
)
def test_delta_refuses_what_it_cannot_read_rightly(root, kind, options, cause):
    write_log(root, [field("x", "long"), field("y", kind)], [], **options)
    with pytest.raises(InputError, match=f"{cause}.*table:NAME"):
        opened(open_delta, root)


def test_delta_refuses_a_log_with_a_gap(root):
    for _ in range(3):
        deltalake.write_deltalake(root, THREE, mode="append")
    (root / f"_delta_log/{1:020}.json").unlink()
    with pytest.raises(InputError, match="cannot read"):
        opened(open_delta, root)


def test_a_data_file_that_changes_stops_the_read(root):
    write_log(root, [field("x", "long")], [add_file(root, THREE)])
    table = opened(open_delta, root)
    add_file(root, THREE.slice(1))
    with pytest.raises(CardumeError, match="changed during the run"):
        read(table)
    with pytest.raises(InputError, match="has 2 rows"):
        opened(open_delta, root)


@pytest.mark.parametrize("open_table", [open_delta, open_iceberg])
def test_a_missing_library_names_the_extra(root, open_table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.setitem(sys.modules, "pyiceberg.table.metadata", None)
    with pytest.raises(InputError, match=r'pip install "cardume\[lakes\]"'):
        opened(open_table, root)


# Iceberg


@pytest.fixture
def create(root, tmp_path):
    """Return a function that creates an Iceberg table at `root`, through a catalog."""
    catalog = sql_catalog.SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db")
    catalog.create_namespace("db")

    def create(schema=THREE.schema, name="t", **properties):
        return catalog.create_table(f"db.{name}", schema, f"file://{root}", properties=properties)

    yield create
    catalog.engine.dispose()


def metadata_file(table):
    return Path(table.metadata_location.removeprefix("file://"))


def data_locations(table):
    return [task.file.file_path for task in table.scan().plan_files()]


def add_delete_file(table, file, content, file_format="PARQUET", sequence=None):
    """Add a manifest with one delete file to the table's current snapshot."""

    class DeletesWriter(manifests.ManifestWriterV2):
        def content(self):
            return manifests.ManifestContent.DELETES

    snapshot = table.current_snapshot()
    number = snapshot.sequence_number
    delete_file = manifests.DataFile.from_args(
        content=manifests.DataFileContent(content),
        file_path=f"file://{file}",
        file_format=manifests.FileFormat(file_format),
        partition=manifests.Record(),
        record_count=1,
        file_size_in_bytes=file.stat().st_size,
    )
    entry = manifests.ManifestEntry.from_args(
        status=manifests.ManifestEntryStatus.ADDED,
        snapshot_id=snapshot.snapshot_id,
        sequence_number=sequence or number,
        data_file=delete_file,
    )
    output = table.io.new_output(f"file://{file}.avro")
    with DeletesWriter(
        table.spec(), table.schema(), output, snapshot.snapshot_id, "null"
    ) as writer:
        writer.add_entry(entry)
    listed = [writer.to_manifest_file(), *snapshot.manifests(table.io)]
    output = table.io.new_output(snapshot.manifest_list)
    with manifests.write_manifest_list(
        2, output, snapshot.snapshot_id, None, number, "null"
    ) as out:
        out.add_manifests(listed)


def test_iceberg_leaves_out_a_deleted_row_and_ignores_later_commits(root, create):
    source = create()
    source.append(THREE)
    source.delete("x = 2")
    table = opened(open_iceberg, root)
    assert table.files == data_locations(source)
    source.overwrite(THREE)
    assert xs(table) == [1, 3]


@pytest.mark.parametrize("version", ["1", "2"])
def test_iceberg_keeps_types_and_partition_values(root, create, version):
    rows = VARIED.append_column("id", pa.array([bytes(16), None, b"a" * 16], pa.uuid()))
    rows = rows.drop_columns("stops")  # pyiceberg writes a null list of structs as an empty one
    source = create(rows.schema, **{"format-version": version})
    source.append(rows.slice(0, 1))
    with source.update_spec() as spec:
        for name in ("key", "day", "time", "price"):
            spec.add_identity(name)
    source.append(rows)
    table = opened(open_iceberg, root)
    assert read(table).sort_by("x").to_pylist() == rows.take([0, 0, 1, 2]).to_pylist()
    assert b"field_id" not in table.schema.serialize().to_pybytes()


def test_iceberg_follows_schema_changes(root, create):
    rows = pa.table({"a": pa.array([1], pa.int32()), "b": [2], "s": [[{"c": 3, "d": 4}, None]]})
    source = create(rows.schema)
    source.append(rows)
    with source.update_schema() as schema:
        schema.update_column("a", iceberg_types.LongType())
        schema.delete_column("b").delete_column("s.c").rename_column("s.d", "e")
    with source.update_schema() as schema:
        schema.rename_column("a", "x").add_column("b", iceberg_types.LongType())
    table = opened(open_iceberg, root)
    assert read(table).to_pylist() == [{"x": 1, "s": [{"e": 4}, None], "b": None}]
    assert table.schema.field("x").type == pa.int64()


def test_iceberg_fills_in_initial_defaults(root, create):
    source = create()
    source.append(THREE)
    metadata = json.loads(metadata_file(source).read_text())
    added = {"id": 2, "name": "day", "type": "date", "required": True}
    metadata["schemas"][0]["fields"].append(added | {"initial-default": "2020-01-02"})
    metadata_file(source).write_text(json.dumps(metadata | {"format-version": 3, "next-row-id": 3}))
    assert read(opened(open_iceberg, root))["day"].to_pylist() == [date(2020, 1, 2)] * 3


def test_iceberg_reads_imported_files_by_the_name_mapping(root, create, tmp_path):
    source = create()
    pq.write_table(THREE, tmp_path / "outside.parquet")
    source.add_files([f"file://{tmp_path}/outside.parquet"])
    source.update_schema().rename_column("x", "y").commit()
    assert read(opened(open_iceberg, root)).to_pydict() == {"y": [1, 2, 3]}
    source.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    with pytest.raises(InputError, match="no field ids"):
        opened(open_iceberg, root)


def test_iceberg_applies_position_deletes(root, create):
    source = create()
    source.append(THREE)
    source.append(pa.table({"x": [4, 5, 6]}))
    newer, older = data_locations(source)

    def delete(name, locations, positions, sequence=None):
        pq.write_table(pa.table({"file_path": locations, "pos": positions}), root / name)
        add_delete_file(source, root / name, content=1, sequence=sequence)

    delete("both", [older, newer, "file:///compacted.parquet"], [0, 1, 0])
    delete("again", [older, older], [0, 2])
    assert sorted(source.scan().to_arrow()["x"].to_pylist()) == [2, 4, 6]
    delete("older-than-its-file", [newer], [0], sequence=1)
    assert xs(opened(open_iceberg, root)) == [2, 4, 6]


def test_iceberg_applies_deletion_vectors(root, create):
    source = create()
    source.append(THREE)
    content = framed(vector([1]))
    blob = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
    blob |= {"offset": 4, "length": len(content)}
    blob["properties"] = {"referenced-data-file": data_locations(source)[0], "cardinality": "1"}
    footer = json.dumps({"blobs": [blob]}).encode()
    ending = len(footer).to_bytes(4, "little") + bytes(4) + b"PFA1"
    (root / "vectors").write_bytes(b"PFA1" + content + b"PFA1" + footer + ending)
    add_delete_file(source, root / "vectors", content=1, file_format="PUFFIN")
    assert xs(opened(open_iceberg, root)) == [1, 3]
    assert source.scan().to_arrow()["x"].to_pylist() == [1, 3]


def test_iceberg_refuses_equality_deletes_that_may_apply(root, create):
    source = create()
    source.append(THREE)
    for name in ("first", "second"):
        pq.write_table(THREE, root / name)
    add_delete_file(source, root / "first", content=2)
    assert xs(opened(open_iceberg, root)) == [1, 2, 3]
    source.append(THREE)
    add_delete_file(source, root / "second", content=2)
    with pytest.raises(InputError, match=r"equality deletes.*table:NAME"):
        opened(open_iceberg, root)


def test_an_empty_iceberg_table_has_its_columns(root, create):
    create()
    assert read(opened(open_iceberg, root)) == THREE.slice(0, 0)


def test_iceberg_looks_past_a_stale_hint_but_not_a_missing_version(root, create):
    source = create()
    metadata_file(source).rename(root / "metadata/v9.metadata.json")
    shutil.copy(root / "metadata/v9.metadata.json", first := metadata_file(source))
    source.append(THREE)
    latest = metadata_file(source)
    (root / "metadata/v10.gz.metadata.json").write_bytes(gzip.compress(latest.read_bytes()))
    first.unlink()
    latest.unlink()
    (root / "metadata/version-hint.text").write_text("9")
    assert xs(opened(open_iceberg, root)) == [1, 2, 3]
    (root / "metadata/version-hint.text").write_text("11")
    with pytest.raises(InputError, match="version 11, which is missing"):
        opened(open_iceberg, root)


def test_iceberg_refuses_two_files_of_the_highest_version(root, create):
    source = create()
    source.append(THREE)
    shutil.copy(metadata_file(source), root / "metadata/00001-failed.metadata.json")
    with pytest.raises(InputError, match=r"same version.*\*\.metadata\.json"):
        opened(open_iceberg, root)
    assert xs(opened(open_iceberg, metadata_file(source))) == [1, 2, 3]
    source.append(THREE)
    assert xs(opened(open_iceberg, root)) == [1, 2, 3, 1, 2, 3]


def test_iceberg_refuses_a_folder_that_two_tables_have_used(root, create):
    create().append(THREE)
    create(name="again")
    with pytest.raises(InputError, match="different tables"):
        opened(open_iceberg, root)


def test_iceberg_refuses_a_copy_but_follows_a_link(root, create, tmp_path):
    create().append(THREE)
    shutil.copytree(root, tmp_path / "copy")
    with pytest.raises(InputError, match="copied or moved"):
        opened(open_iceberg, tmp_path / "copy")
    (tmp_path / "link").symlink_to(root)
    assert xs(opened(open_iceberg, tmp_path / "link")) == [1, 2, 3]
