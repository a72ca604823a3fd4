"""The small tables that options name: initial centres, and the names of clusters."""

import numpy as np
import pyarrow as pa

from cardume.data import sparse
from cardume.data.layout import Columns, Layout
from cardume.data.names import normalise_name
from cardume.data.number_format import NumberFormat, as_floats
from cardume.engine.sessions import Session
from cardume.errors import InputError
from cardume.io.inputs import open_location
from cardume.io.read.held import MemoryTable
from cardume.io.read.table import TableSource
from cardume.io.read.text.dialect import ReadOptions
from cardume.metrics import DEFAULT_METRIC
from cardume.numeric.arrays import Floats
from cardume.progress import log
from cardume.run.numbers import Numbers

_MAX_CENTRES = 1_000_000
MAX_NAMES = 100_000


def read_names(spark: Session, location: str, numbers: Numbers) -> dict[int, str]:
    """Read a table of `cluster` and `name`, which may also list noise and clusters that have ended."""
    table = open_location(spark, location, ReadOptions(), ["cluster", "name"]).table
    columns = {normalise_name(name): at for at, name in enumerate(table.schema.names)}
    if not {"cluster", "name"} <= columns.keys():
        raise InputError(
            f"--names needs the columns cluster and name, and has {', '.join(table.schema.names)}"
        )
    lines = table.head([columns["cluster"], columns["name"]], MAX_NAMES + 1)
    if len(lines) > MAX_NAMES:
        raise InputError(f"--names is past the limit of {MAX_NAMES:,} lines")

    names: dict[int, str] = {}
    for cell, name in zip(*(c.cast(pa.string()).to_pylist() for c in lines.columns), strict=True):
        whole = (cell or "").strip().removesuffix(".0").removesuffix(",0")
        if not whole.removeprefix("-").isdecimal() or not -1 <= int(whole) < numbers.next:
            raise InputError(
                f"--names has the cluster {cell!r}, and the model has 0 to {numbers.next - 1:,}"
            )
        if name is not None and names.setdefault(int(whole), name) != name:
            raise InputError(
                f"--names calls cluster {whole} both {names[int(whole)]!r} and {name!r}"
            )
    if unnamed := np.sum(~np.isin(numbers.of_positions, list(names))):
        log.warning(
            "%s of the model's clusters have no name; their rows get a null one", f"{unnamed:,}"
        )
    return names


def read_centres(spark: Session, location: str, layout: Layout) -> Floats:
    """Read a table with the features' columns, or a result's `clusters/`, in the order of `cluster`."""
    try:
        table = open_location(spark, location, ReadOptions(), ()).table
        names = table.schema.names
        lines = table.head(range(len(names)), _MAX_CENTRES + 1)
        if "cluster" in names and "cluster" not in layout.names:
            text = lines["cluster"].combine_chunks().cast(pa.string())
            # Words keep their order.
            numbers = as_floats(NumberFormat("cluster").parse(text).numbers)
            lines = lines.take(np.argsort(numbers, kind="stable"))
        at_hand = MemoryTable(
            schema=lines.schema, number_formats=table.number_formats, load=lines.to_batches
        )
        found = at_hand.find(Columns(features=_centre_columns(names, layout)), DEFAULT_METRIC)
        rows = TableSource(at_hand, found).keeping_sparse().read("error").rows
        if rows.is_sparse:
            return sparse.stack(rows.blocks.map(lambda block: block.sparse_points).collect())
        pieces = rows.blocks.map(lambda block: block.points).collect()
    except InputError as error:
        raise InputError(f"--initial-centers: {str(error).partition('; mend')[0]}") from error
    centres = np.concatenate([np.empty((0, rows.dimensions)), *pieces])
    return centres[:, ::-1].copy() if layout.is_reversed else centres


def _centre_columns(columns: list[str], layout: Layout) -> list[str]:
    reported = [f"center_{name}" for name in layout.names]
    names = reported if set(reported) <= set(columns) else list(layout.names)
    if layout.is_array and not set(names) <= set(columns):  # there is a column for each axis
        return [name for name in columns if name != "cluster"]
    return names
