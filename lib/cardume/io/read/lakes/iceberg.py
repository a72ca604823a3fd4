"""Opens the current snapshot of an Iceberg table, without Spark or a catalog.

`pyiceberg` parses the metadata and manifests. The data files are read as `lake_splits` describes.
"""

import array
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs as arrow_fs

from cardume.io.read.lakes.columns import Column, nested_type
from cardume.io.read.lakes.deletion_vectors import decode_framed_vector
from cardume.io.read.lakes.iceberg_metadata import (
    current_metadata,
    is_metadata_file,
    parse_metadata,
)
from cardume.io.read.lakes.root import REQUESTS_AT_ONCE, LakeRoot, needs_connector, opening
from cardume.io.read.lakes.splits import DataFile, split_snapshot
from cardume.io.read.splits import Splits

if TYPE_CHECKING:
    from pyiceberg.manifest import ManifestEntry
    from pyiceberg.table.metadata import TableMetadata
    from pyiceberg.table.name_mapping import MappedField
    from pyiceberg.types import NestedField
    from pyroaring import BitMap64

_DATA, _POSITION_DELETES, _EQUALITY_DELETES = range(3)  # a manifest entry's `content`
# pyiceberg chooses the large variants, to which every batch would have to be cast.
_PLAIN_TYPES = {"string": pa.string(), "binary": pa.binary()}


def open_iceberg(system: arrow_fs.FileSystem, path: str, uri: str) -> Splits:
    """Return the splits of the table's current snapshot, which later commits do not change.

    `path` and `uri` name the table's root, or else the one `*.metadata.json` file to read.
    """
    root = LakeRoot(system, path.rstrip("/"), uri.rstrip("/"))
    with opening("Iceberg", uri):
        from pyiceberg.table.metadata import TableMetadataUtil

        if is_metadata_file(path):
            root = LakeRoot(system, path.rsplit("/", 2)[0], uri.rsplit("/", 2)[0])
        else:
            path = _find_metadata_file(root)
        metadata = TableMetadataUtil.parse_obj(parse_metadata(_read(root, path)))
        mapping = metadata.name_mapping()
        columns = [_column(field, list(mapping or ())) for field in metadata.schema().fields]
        return split_snapshot(root, columns, _data_files(root, metadata))


def _read(root: LakeRoot, path: str) -> bytes:
    with root.system.open_input_file(path) as source:
        return source.read()


def _find_metadata_file(root: LakeRoot) -> str:
    folder = f"{root.path}/metadata"
    listing = root.system.get_file_info(arrow_fs.FileSelector(folder, allow_not_found=True))
    modified = {info.base_name: info.mtime_ns or 0 for info in listing}
    name = current_metadata(root.uri, modified, lambda name: _read(root, f"{folder}/{name}"))
    return f"{folder}/{name}"


def _column(field: "NestedField", name_mapping: Sequence["MappedField"]) -> Column:
    """Return a field's column. The name mapping serves files that were imported without ids."""
    from pyiceberg.io.pyarrow import schema_to_pyarrow
    from pyiceberg.types import GeographyType, GeometryType, ListType, MapType, StructType

    mapped = next((one for one in name_mapping if one.field_id == field.field_id), None)
    nested_column = partial(_column, name_mapping=() if mapped is None else mapped.fields)
    kind = field.field_type
    children: tuple[Column, ...] = ()
    if isinstance(kind, StructType):
        children = tuple(map(nested_column, kind.fields))
        arrow_type = nested_type("struct", children)
    elif isinstance(kind, ListType):
        children = (nested_column(kind.element_field),)
        arrow_type = nested_type("list", children)
    elif isinstance(kind, MapType):
        children = (nested_column(kind.key_field), nested_column(kind.value_field))
        arrow_type = nested_type("map", children)
    elif isinstance(kind, GeometryType | GeographyType):
        raise ValueError(f"its column {field.name} would lose its coordinate reference system")
    else:
        arrow_type = _PLAIN_TYPES.get(str(kind)) or schema_to_pyarrow(kind)
    shown = pa.field(field.name, arrow_type, field.optional)
    names = () if mapped is None else tuple(mapped.names)
    return Column(shown, field.field_id, names, children, _plain(field.initial_default))


def _plain(value: Any) -> Any:
    """Return a default or a partition value in a form that Arrow takes."""
    return value.bytes if isinstance(value, uuid.UUID) else value


def _data_files(root: LakeRoot, metadata: "TableMetadata") -> list[DataFile]:
    """Return the current snapshot's data files, oldest first, each with its deleted rows."""
    entries = _live_entries(root, metadata)
    data = [entry for entry in entries if entry.data_file.content == _DATA]
    if not data:
        return []
    for entry in entries:
        _check_readable(root, entry, oldest_data=_sequence(data[0]))
    deletes = [entry for entry in entries if entry.data_file.content == _POSITION_DELETES]
    deleted = _deleted_rows(root, data, deletes)
    specs = metadata.specs()
    return [
        DataFile(
            *root.locate(file.file_path),
            file.record_count,
            _identity_values(specs[file.spec_id].fields, file.partition),
            deleted.get(file.file_path),
        )
        for file in (entry.data_file for entry in data)
    ]


def _live_entries(root: LakeRoot, metadata: "TableMetadata") -> list["ManifestEntry"]:
    """Return the manifest entries of the snapshot's data and delete files, oldest first."""
    from pyiceberg.io.pyarrow import PyArrowFile
    from pyiceberg.manifest import read_manifest_list

    if metadata.current_snapshot_id is None:
        return []
    snapshot = metadata.snapshot_by_id(metadata.current_snapshot_id)
    if snapshot is None:
        raise OSError(f"its metadata lacks the current snapshot, {metadata.current_snapshot_id}")
    # pyiceberg's own FileIO would look for credentials anew, and cut paths at `#` and `?`.
    io = SimpleNamespace(new_input=lambda uri: PyArrowFile(uri, root.locate(uri)[0], root.system))
    manifests = list(read_manifest_list(io.new_input(snapshot.manifest_list)))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        listed = pool.map(lambda manifest: manifest.fetch_manifest_entry(io), reversed(manifests))
        return sorted((entry for entries in listed for entry in entries), key=_sequence)


def _sequence(entry: "ManifestEntry") -> int:
    return entry.sequence_number or 0


def _check_readable(root: LakeRoot, entry: "ManifestEntry", oldest_data: int) -> None:
    file = entry.data_file
    if file.content == _EQUALITY_DELETES:
        # They apply only to older data, and may outlive the compaction that rewrote it all.
        if _sequence(entry) > oldest_data:
            raise needs_connector(root.uri, "it has equality deletes")
    elif file.key_metadata:
        raise needs_connector(root.uri, "its files are encrypted")
    elif file.file_format.name not in ("PARQUET", "PUFFIN"):
        raise needs_connector(root.uri, f"it has files in {file.file_format.name} format")


def _identity_values(spec: Sequence[Any], partition: Any) -> Mapping[int | str, Any]:
    """Return a file's partition values that are a column's own values, by the column's id."""
    return {
        field.source_id: _plain(partition[at])
        for at, field in enumerate(spec)
        if str(field.transform) == "identity"
    }


def _deleted_rows(
    root: LakeRoot, data: Sequence["ManifestEntry"], deletes: Sequence["ManifestEntry"]
) -> dict[str, "BitMap64"]:
    """Return the deleted positions of each data file that has any, by its location.

    A Puffin file may also hold vectors that have been replaced. They do no harm, because a vector
    includes all that it replaces.
    """
    added = {entry.data_file.file_path: _sequence(entry) for entry in data}
    distinct = {entry.data_file.file_path: entry for entry in deletes}.values()
    deleted: dict[str, BitMap64] = {}
    with ThreadPoolExecutor(4) as pool:  # few, because each holds a whole delete file in memory
        contents = pool.map(lambda entry: list(_read_delete_file(root, entry)), distinct)
        for entry, content in zip(distinct, contents, strict=True):
            for location, positions in content:
                if location in added and added[location] <= _sequence(entry):
                    deleted[location] = positions | deleted.get(location, positions)
    return deleted


def _read_delete_file(root: LakeRoot, entry: "ManifestEntry") -> Iterator[tuple[str, "BitMap64"]]:
    """Yield the location of each data file that a delete file names, and its deleted positions."""
    from pyiceberg.table.puffin import PuffinFile
    from pyroaring import BitMap64

    content = _read(root, root.locate(entry.data_file.file_path)[0])
    if entry.data_file.file_format.name == "PUFFIN":
        for blob in PuffinFile(content).footer.blobs:
            framed = content[blob.offset : blob.offset + blob.length]
            yield blob.properties["referenced-data-file"], decode_framed_vector(framed)
        return
    parquet = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["file_path"])
    rows = parquet.read(["file_path", "pos"], use_threads=False).unify_dictionaries()
    by_file = rows.group_by("file_path", use_threads=False).aggregate([("pos", "list")])
    for location, positions in zip(by_file["file_path"], by_file["pos_list"], strict=True):
        yield location.as_py(), BitMap64(array.array("Q", positions.values.to_numpy().tobytes()))
