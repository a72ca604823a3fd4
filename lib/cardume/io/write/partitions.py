"""Sorts a task's rows into `key=value` folders, as Hive and Spark name them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.names import position_of
from cardume.errors import InputError
from cardume.io import nested
from cardume.io.cells import cell_text, has_text
from cardume.io.hive import folder_name
from cardume.io.metadata import spark

_HELD_BYTES = 128 * 2**20


def check_partition_by(
    schema: pa.Schema, names: Sequence[str], file_format: str
) -> tuple[str, ...]:
    """Return the columns that `names` mean, or raise if they cannot name folders.

    The rules are the same for every format.
    """
    recorded = spark.recorded_fields(schema)
    keys: list[str] = []
    for name in names:
        if (position := position_of(name, schema.names)) is None:
            raise InputError(
                f"--partition-by: there is no column {name!r}; the columns are {', '.join(schema.names)}"
            )
        field = schema.field(position)
        is_float = pa.types.is_floating(nested.value_type(field.type))
        if is_float or not has_text(field.type) or spark.has_own_type(recorded.get(field.name, "")):
            raise InputError(
                f"--partition-by cannot name folders by column {field.name!r} ({field.type}); "
                "use text, whole numbers or dates"
            )
        if field.name in keys:
            raise InputError(f"--partition-by names column {field.name!r} twice")
        keys.append(field.name)
    if keys and len(keys) == len(schema):
        raise InputError(
            f"--partition-by names every column, and leaves none for the {file_format} files"
        )
    return tuple(keys)


def by_folder(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, keys: Sequence[str]
) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
    """Yield each folder once, with its rows in their order and without the key columns.

    Each batch is sorted by folder, and spilled to a local disk once memory holds enough. The caller
    then needs one open file, however many folders there are.
    """
    positions = [schema.names.index(key) for key in keys]
    others = [at for at in range(len(schema)) if at not in positions]
    runs: list[pa.RecordBatch] = []
    spans: dict[str, list[tuple[int, int, int]]] = {}
    held = 0
    with tempfile.TemporaryDirectory(prefix="cardume-") as spill:
        for batch in batches:
            order, counts, folders = _group(batch.select(positions).columns, keys)
            starts = np.cumsum(counts) - counts
            for folder, start, count in zip(folders, starts.tolist(), counts.tolist(), strict=True):
                spans.setdefault(folder, []).append((len(runs), start, count))
            columns = [_take(batch.column(at), order) for at in others]
            run = pa.record_batch(columns, names=[schema.names[at] for at in others])
            held += run.nbytes
            runs.append(run if held <= _HELD_BYTES else _spilled(run, Path(spill, str(len(runs)))))
        for folder, pieces in spans.items():
            yield folder, (runs[run].slice(start, count) for run, start, count in pieces)


def _group(
    columns: Sequence[pa.Array], keys: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return a stable order of the rows by folder, and each folder's number of rows and path."""
    groups = np.zeros(len(columns[0]), np.int64)
    paths = [""]
    for key, column in zip(keys, columns, strict=True):
        coded = pc.dictionary_encode(cell_text(column), null_encoding="encode")
        names = [folder_name(key, value) for value in coded.dictionary.to_pylist()]
        pairs = pc.dictionary_encode(pa.array(groups * len(names) + coded.indices.to_numpy()))
        groups = pairs.indices.to_numpy().astype(np.int64)
        parents, children = np.divmod(pairs.dictionary.to_numpy(), len(names))
        paths = [
            f"{paths[parent]}/{names[child]}"
            for parent, child in zip(parents, children, strict=True)
        ]
    # NumPy sorts the narrow integers by radix.
    order = np.argsort(groups.astype(np.min_scalar_type(len(paths))), kind="stable")
    return order, np.bincount(groups), [path[1:] for path in paths]


def _take(column: pa.Array, order: np.ndarray) -> pa.Array:
    return nested.convert(column, nested.without_views(column.type)).take(order)


def _spilled(batch: pa.RecordBatch, path: Path) -> pa.RecordBatch:
    """Return the batch mapped from a file, so that the system may drop its pages from memory."""
    with pa.ipc.new_stream(str(path), batch.schema) as writer:
        writer.write_batch(batch)
    with pa.memory_map(str(path)) as mapped:
        return pa.ipc.open_stream(mapped).read_next_batch()
