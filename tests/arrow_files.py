"""Reads and writes local files with the Arrow reader and writer, as a run would."""

from pathlib import Path

import pyarrow as pa
from cardume.io.read.columnar.parquet import open_parquet
from cardume.io.read.folder_keys import key_schema
from cardume.io.read.listing import files_in, matches
from cardume.io.storage.local import LocalStorage
from cardume.io.write.files import RowFiles, with_columns
from pyarrow import fs as arrow_fs

LOCAL = arrow_fs.LocalFileSystem()
CLUSTER = pa.field("cluster", pa.int32())


def listed(root):
    """The data files at or under `root`, with the keys of their folders."""
    storage = LocalStorage()
    return files_in(storage, matches(storage, str(root)))


def opened(root, open_files=open_parquet):
    files = listed(root)
    return open_files(files, key_schema([file.keys for file in files]))


def read(table, *names):
    """All rows of the opened table, in these columns or else in all."""
    schema = pa.schema(map(table.schema.field, names)) if names else table.schema
    return pa.Table.from_batches([b for split in table.splits for b in split.read(schema)], schema)


def row_files(folder: Path, schema, file_format="parquet", partition_by=()):
    folder.mkdir()
    return RowFiles(LOCAL, str(folder), f"{folder}.scratch", schema, file_format, partition_by)


def labelled(source, folder, partition_by=()):
    """Copy a table to `folder`, a file for each split, with a column `cluster` of zeros."""
    table = opened(source)
    files = row_files(folder, with_columns(table.schema, [CLUSTER]), partition_by=partition_by)
    for number, split in enumerate(table.splits):
        batches = split.read(table.schema)
        zero = pa.scalar(0, CLUSTER.type)
        files.write(number, (b.append_column(CLUSTER, pa.repeat(zero, len(b))) for b in batches))
    if not table.splits:
        files.write_empty()
    return folder
