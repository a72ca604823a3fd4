"""Writes the tables that the driver holds: the clusters and the tree."""

import datetime
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cardume.io.write.publish import Output
from cardume.io.write.text import write_csv
from cardume.numeric.arrays import Floats

TREE_COLUMNS = {"left": np.int64, "right": np.int64, "height": np.float64, "leaves": np.int64}
_MERGES_PER_FILE = 2**21


def write_driver_table(
    table: pa.Table, output: Output, name: str, part: int, file_format: str
) -> None:
    """Write a table that the driver holds as one file of the folder `name`."""
    sink = pa.BufferOutputStream()
    if file_format == "parquet":
        pq.write_table(table, sink)
    elif file_format == "csv":
        write_csv(sink, table.schema, table.to_batches())
    else:
        for batch in table.to_batches(10_000):
            sink.write("".join(_json_line(row) for row in batch.to_pylist()).encode())
    path = f"{output.draft}/{name}/part-{part:05d}.{file_format}"
    output.storage.write(path, sink.getvalue().to_pybytes())


def write_tree(linkage: Floats, output: Output) -> None:
    """Write SciPy's linkage matrix to `tree/`, as Parquet whatever the format of the rows."""
    for part, start in enumerate(range(0, max(len(linkage), 1), _MERGES_PER_FILE)):
        merges = linkage[start : start + _MERGES_PER_FILE]
        columns = zip(TREE_COLUMNS.items(), merges.T, strict=True)
        table = pa.table({name: values.astype(kind) for (name, kind), values in columns})
        write_driver_table(table, output, "tree", part, "parquet")


def _json_line(row: dict[str, object]) -> str:
    line = json.dumps(row, default=_as_text)
    if "NaN" in line or "Infinity" in line:  # JSON has neither; Spark writes them as text
        line = json.dumps(json.loads(line, parse_constant=str))
    return line + "\n"


def _as_text(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
