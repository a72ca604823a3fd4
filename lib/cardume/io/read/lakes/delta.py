"""Opens the current snapshot of a Delta table, without Spark.

`deltalake` replays the log. The data files are read as `lake_splits` describes.
"""

import base64
import json
import re
import string
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs as arrow_fs

from cardume.errors import InputError
from cardume.io.read.lakes.columns import Column, nested_type
from cardume.io.read.lakes.deletion_vectors import FRAME_BYTES, decode_framed_vector, decode_vector
from cardume.io.read.lakes.root import REQUESTS_AT_ONCE, LakeRoot, needs_connector, opening
from cardume.io.read.lakes.splits import DataFile, split_snapshot
from cardume.io.read.splits import Splits

if TYPE_CHECKING:
    from deltalake import DeltaTable
    from pyroaring import BitMap64

# The variant features are harmless until a column has that type, which is refused by itself.
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_COMMIT_OR_CHECKPOINT = re.compile(r"(\d{20})\.(?:json|checkpoint\..*)")
# Python decodes Z85 only from 3.13 on. Base85 differs from it only in its alphabet.
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)


def open_delta(system: arrow_fs.FileSystem, path: str, uri: str) -> Splits:
    """Return the splits of the table's current snapshot, which later commits do not change."""
    root = LakeRoot(system, path.rstrip("/"), uri.rstrip("/"))
    with opening("Delta", uri), tempfile.TemporaryDirectory() as scratch:
        from deltalake import DeltaTable

        _copy_log(root, Path(scratch, "_delta_log"))
        table = DeltaTable(Path(scratch).as_uri())
        _check_protocol(root, table)
        columns = _columns(root, table)
        keys = {column.field.name: column.key for column in columns}
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            files = list(pool.map(partial(_data_file, root, keys), _add_actions(table)))
        return split_snapshot(root, columns, files)


def _copy_log(root: LakeRoot, target: Path) -> None:
    """Copy the log, from its last checkpoint on, to a local folder.

    `deltalake` cannot use an Arrow file system. Given the URI, it would look for an endpoint and
    credentials of its own, which need not be the ones that the data files are read with.
    """
    log = f"{root.path}/_delta_log"
    listing = root.system.get_file_info(arrow_fs.FileSelector(log, True, recursive=True))
    names = [info.path.rpartition("_delta_log/")[2] for info in listing if info.is_file]
    versions = {name: int(m[1]) for name in names if (m := _COMMIT_OR_CHECKPOINT.fullmatch(name))}
    if not versions:
        raise InputError(f"{root.uri} is not a Delta table: it has no commits in _delta_log")
    first = _last_checkpoint(root)
    needed = [name for name, version in versions.items() if version >= first]
    needed += [name for name in names if re.fullmatch(r"_sidecars/[^/]+\.parquet", name)]
    (target / "_sidecars").mkdir(parents=True)

    def copy(name: str) -> None:
        with root.system.open_input_file(f"{log}/{name}") as source:
            source.download(str(target / name))

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(copy, needed))


def _last_checkpoint(root: LakeRoot) -> int:
    """Return the version of a complete checkpoint, or 0 if the log names none."""
    try:
        with root.system.open_input_file(f"{root.path}/_delta_log/_last_checkpoint") as source:
            return int(json.loads(source.read())["version"])
    except (FileNotFoundError, KeyError, ValueError):  # the file is only a hint
        return 0


def _check_protocol(root: LakeRoot, table: "DeltaTable") -> None:
    protocol = table.protocol()
    if protocol.min_reader_version > 3:
        raise needs_connector(root.uri, f"it needs reader version {protocol.min_reader_version}")
    if unknown := sorted(set(protocol.reader_features or ()) - _READER_FEATURES):
        raise needs_connector(root.uri, f"it needs the reader feature {', '.join(unknown)}")


def _columns(root: LakeRoot, table: "DeltaTable") -> list[Column]:
    metadata = table.metadata()
    mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    fields = json.loads(table.schema().to_json())["fields"]
    for field in fields:
        # Writers disagree on how bytes are spelt in the log, and `deltalake` returns the spelling.
        if field["type"] == "binary" and field["name"] in metadata.partition_columns:
            raise needs_connector(
                root.uri, f"it is partitioned by {field['name']}, which is binary"
            )
    return list(map(partial(_column, mapping), fields, pa.schema(table.schema().to_arrow())))


def _column(mapping: str, field: dict[str, Any], arrow: pa.Field) -> Column:
    """Return the column for a field of the log's schema, given the same field in Arrow's types."""
    kind = field["type"]
    if kind == "variant":
        raise ValueError(f"its column {arrow.name} is a variant")
    children: Sequence[Column] = ()
    arrow_type = arrow.type
    if isinstance(kind, dict):
        nesting, fields, arrow_fields = _nested_fields(kind, arrow.type)
        children = list(map(partial(_column, mapping), fields, arrow_fields))
        arrow_type = nested_type(nesting, children)
    shown = pa.field(arrow.name, arrow_type, arrow.nullable)
    if mapping == "none" or "metadata" not in field:
        return Column(shown, None, (arrow.name,), tuple(children))
    metadata = field["metadata"]
    if mapping == "id":
        return Column(shown, metadata["delta.columnMapping.id"], (), tuple(children))
    return Column(shown, None, (metadata["delta.columnMapping.physicalName"],), tuple(children))


def _nested_fields(kind: dict[str, Any], arrow: pa.DataType) -> tuple[str, list, list[pa.Field]]:
    """Return a nested type's kind, and its children as the log and as Arrow describe them."""
    if kind["type"] == "struct":
        return "struct", kind["fields"], list(arrow)
    if kind["type"] == "array":
        return "list", [{"type": kind["elementType"]}], [arrow.value_field]
    entry = [{"type": kind["keyType"]}, {"type": kind["valueType"]}]
    return "map", entry, [arrow.key_field, arrow.item_field]


def _add_actions(table: "DeltaTable") -> list[dict[str, Any]]:
    """Return the log's entry for each live file, oldest first."""
    actions = pa.table(table.get_add_actions())
    if not len(actions):
        return []
    if "deletionVectors" in (table.protocol().reader_features or ()) and (
        "deletion_vector" not in actions.column_names
    ):
        raise ImportError("this release of deltalake does not list deletion vectors")
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    wanted = {"path", "num_records", "partition", "deletion_vector"}
    return actions.select([name for name in actions.column_names if name in wanted]).to_pylist()


def _data_file(root: LakeRoot, keys: Mapping[str, int | str], action: dict[str, Any]) -> DataFile:
    path, uri = _locate(root, action["path"])
    vector = action.get("deletion_vector")
    deleted = _deleted_rows(root, vector) if vector else None
    values = {keys[name]: value for name, value in (action.get("partition") or {}).items()}
    return DataFile(path, uri, action.get("num_records"), values, deleted)


def _locate(root: LakeRoot, escaped: str) -> tuple[str, str]:
    """Return the path and URI of a file. A shallow clone names its source's files in full."""
    is_absolute = re.match(r"(\w+:)?/", escaped)
    return root.locate(unquote(escaped) if is_absolute else f"{root.uri}/{unquote(escaped)}")


def _deleted_rows(root: LakeRoot, vector: dict[str, Any]) -> "BitMap64":
    """Read a deletion vector, which is inline (i), named by a UUID (u) or named by a path (p)."""
    text = vector["pathOrInlineDv"]
    if vector["storageType"] == "i":
        deleted = decode_vector(_from_z85(text)[: vector["sizeInBytes"]])
    else:
        if vector["storageType"] == "u":
            name = f"deletion_vector_{uuid.UUID(bytes=_from_z85(text[-20:]))}.bin"
            path, _ = root.locate(f"{root.uri}/{text[:-20]}/{name}")
        else:
            path, _ = _locate(root, text)
        with root.system.open_input_file(path) as source:
            # Without an offset, the vector follows the byte that gives the file's version.
            framed = source.read_at(vector["sizeInBytes"] + FRAME_BYTES, vector["offset"] or 1)
        deleted = decode_framed_vector(framed)
    if len(deleted) != vector["cardinality"]:
        raise OSError("a deletion vector does not hold as many rows as the log says")
    return deleted


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))
