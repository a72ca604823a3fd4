"""Reads the clusters and the tree of a published result."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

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


def read_driver_table(
    output: Output, name: str, file_format: str, wanted: Sequence[str]
) -> pa.Table:
    """Read a folder that `write_driver_table` wrote, and return those `wanted` columns that it has."""
    pages = read_pages(output, name, file_format)
    return join_pages(page.select([c for c in wanted if c in page.column_names]) for page in pages)


def read_pages(output: Output, name: str, file_format: str) -> Iterator[pa.Table]:
    """Yield each file of a folder that `write_driver_table` wrote."""
    folder = f"{output.path}/{name}"
    files = sorted(file for file in output.storage.names(folder) if file.startswith("part-"))
    if not files:
        raise InputError(f"{output.storage.uri(folder)} is missing")
    for file in files:
        data = output.storage.read(f"{folder}/{file}")
        if file_format == "parquet":
            yield pq.ParquetFile(pa.BufferReader(data)).read()
        elif file_format == "csv":
            header = next(csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")))
            texts = {each: pa.string() for each in header if each.startswith(("name", "group_"))}
            yield pyarrow.csv.read_csv(
                pa.BufferReader(data),
                parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
                convert_options=pyarrow.csv.ConvertOptions(column_types=texts),
            )
        else:
            yield pa.Table.from_pylist(
                [_without_infinities(json.loads(line)) for line in data.splitlines()]
            )


def join_pages(pages: Iterable[pa.Table]) -> pa.Table:
    """Concatenate pages, in which a text file's types may differ."""
    return pa.concat_tables(pages, promote_options="permissive")


def _without_infinities(row: dict[str, Any]) -> dict[str, Any]:
    """Return the row with null for what JSON has to spell as text, so that a column has one type."""
    return {
        name: None if cell in ("NaN", "Infinity", "-Infinity") else cell
        for name, cell in row.items()
    }
