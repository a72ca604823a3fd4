"""What the Parquet and ORC readers share: opening many files, sizing rows and naming bad files."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from cardume.errors import InputError
from cardume.io.nested import extension_name
from cardume.io.read.splits import InputFile

F = TypeVar("F")
T = TypeVar("T")

BATCH_BYTES = 64 * 2**20
_FOOTER_THREADS = 16  # they wait for the network, so there are more of them than cores
_SAMPLED_FILES = 8


@contextmanager
def reading(file: InputFile, file_format: str) -> Iterator[None]:
    """Turn Arrow's errors into one that names the file, and says whether it changed or is damaged."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        file.confirm_unchanged()
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot read {file.uri} as {file_format}: {cause}") from error


def for_each_file(read: Callable[[F], T], files: Sequence[F]) -> list[T]:
    """Call `read` on the files, many at a time, and return the results in order."""
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        return list(pool.map(read, files))


def fixed_width(kind: pa.DataType) -> float | None:
    """Return the bytes that each value of the type takes, or None if that varies."""
    if extension_name(kind):
        return fixed_width(kind.storage_type)
    if pa.types.is_fixed_size_list(kind):
        item = fixed_width(kind.value_type)
        return None if item is None else item * kind.list_size
    try:
        return kind.bit_width / 8
    except ValueError:
        return None


def row_bytes(
    schema: pa.Schema,
    files: Sequence[InputFile],
    first_rows: Callable[[InputFile, list[str]], pa.RecordBatch],
) -> float:
    """Return about how many bytes a decoded row takes. None of the files may be empty.

    A footer gives only encoded sizes, which for repetitive text are a tiny part of the decoded ones.
    So the columns that vary in width are measured on the first rows of a few files.
    """
    widths = {field.name: fixed_width(field.type) for field in schema}
    varying = [name for name, width in widths.items() if width is None]
    fixed = sum(width for width in widths.values() if width)
    if not varying or not files:
        return fixed
    chosen = files[:: -(-len(files) // _SAMPLED_FILES)]
    samples = for_each_file(lambda file: first_rows(file, varying), chosen)
    rows = sum(sample.num_rows for sample in samples)
    # Even a column that these files lack takes an offset for each row.
    return fixed + max(sum(sample.nbytes for sample in samples) / max(rows, 1), 4 * len(varying))


def batch_rows(schema: pa.Schema, rows: int, size: int) -> int:
    """Return how many rows of these columns make a batch, in a split of so many rows and bytes."""
    widths = [fixed_width(kind) for kind in schema.types]
    wanted = size if None in widths else rows * sum(filter(None, widths))
    batches = int(wanted // BATCH_BYTES) + 1
    return max(1, -(-rows // batches))
