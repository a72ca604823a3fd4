"""Reads the clusters and the tree of a published result."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from cardume.errors import InputError
from cardume.io.write.publish import Output
from cardume.io.write.tables import TREE_COLUMNS
from cardume.numeric.arrays import Floats


def read_tree(output: Output, leaves: int) -> Floats:
    """Return the result's tree as SciPy's linkage matrix, of shape (leaves - 1, 4)."""
    table = read_driver_table(output, "tree", "parquet", list(TREE_COLUMNS))
    if len(table) != leaves - 1:
        raise InputError(
            f"the tree in {output.uri} has {len(table):,} of its {leaves - 1:,} merges"
        )
    return np.column_stack([column.to_numpy() for column in table.columns])


def read_driver_table(output: Output, name: str, file_format: str, wanted: list[str]) -> pa.Table:
    """Read a folder that `write_driver_table` wrote, and return those `wanted` columns that it has."""
    folder = f"{output.path}/{name}"
    tables = []
    for file in sorted(file for file in output.storage.names(folder) if file.startswith("part-")):
        data = output.storage.read(f"{folder}/{file}")
        if file_format == "parquet":
            table = pq.ParquetFile(pa.BufferReader(data)).read()
        elif file_format == "csv":
            as_text = pyarrow.csv.ConvertOptions(column_types={"name": pa.string()})
            lines = pyarrow.csv.ParseOptions(newlines_in_values=True)
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data), parse_options=lines, convert_options=as_text
            )
        else:
            rows = map(json.loads, data.splitlines())
            table = pa.Table.from_pylist(
                [{key: row[key] for key in wanted if key in row} for row in rows]
            )
        tables.append(table.select([column for column in wanted if column in table.column_names]))
    if not tables:
        raise InputError(f"{output.storage.uri(folder)} is missing")
    return pa.concat_tables(tables, promote_options="permissive")
