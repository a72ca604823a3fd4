"""Python values as rows of a DataFrame.

Spark pays per row, so a value travels as a few binary *chunks*, not as the rows that it holds.
Chunks are small enough that Spark's default batch of 10,000 stays under Arrow's 2 GiB, and that
the JVM never has to find room for a whole value.

A task that runs again must write the same chunks, because Spark mixes the output of two attempts,
or from 4.2 aborts if they differ. A record is therefore identified by its key, the task that sent it,
and its sequence number among that task's records for the key. At its end, the task sends each key an
empty chunk whose `number` is the count of those records, so that the reader can detect a loss. A
chunk's `total` counts the bytes that its task has sent to its key so far, the chunk's own included.
"""

import io
import pickle
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.engine.dataset import DRIVER
from cardume.errors import INPUT_CHANGED, CardumeError
from cardume.numeric.memory import pooled_bytes

_HEADERS = ("sender", "number", "size", "checksum", "start", "total")
COLUMNS = ["key", *_HEADERS, "bytes"]
SCHEMA = ", ".join(["key int", *(f"{name} long" for name in _HEADERS), "bytes binary"])
ELEMENT = DRIVER - 1  # the key of the chunks that hold an element, not a record
CHUNK_BYTES = 192 * 1024
_CHUNKS_PER_BATCH = 16
_ALIGNMENT = 64


class Record(NamedTuple):
    """A decoded value, with the task that sent it and its sequence number."""

    key: int
    sender: int
    number: int
    value: Any


@dataclass
class _Arriving:
    data: np.ndarray
    checksum: int
    missing: int  # bytes


def encode(
    records: Iterable[tuple[int, Any]],
    sender: int,
    is_checksummed: Callable[[int], bool] = lambda key: False,
) -> Iterator[pa.RecordBatch]:
    """Return the chunks of each (key, value), and then one empty chunk with each key's count.

    A record needs a checksum if its chunks may be fetched by several jobs, and so come from
    several attempts of its task.
    """
    sent, totals = Counter[int](), Counter[int]()
    for key, value in records:
        data = serialise(value)
        checksum = zlib.crc32(data.data) if is_checksummed(key) else 0
        for first in range(0, len(data), CHUNK_BYTES * _CHUNKS_PER_BATCH):
            piece = data[first : first + CHUNK_BYTES * _CHUNKS_PER_BATCH]
            edges = np.append(np.arange(0, len(piece), CHUNK_BYTES), len(piece))
            buffers = [None, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(piece)]
            yield _batch(
                key,
                pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers),
                sender=sender,
                number=sent[key],
                size=len(data),
                checksum=checksum,
                start=first + edges[:-1],
                total=totals[key] + first + edges[1:],
            )
        sent[key] += 1
        totals[key] += len(data)
    if sent:
        counts, sizes = list(sent.values()), list(totals.values())
        yield _batch(
            list(sent), pa.repeat(b"", len(sent)), sender=sender, number=counts, total=sizes
        )


def opening(sender: int) -> pa.RecordBatch:
    """Return the empty chunk that opens a task's cache. It counts no record, so readers ignore it."""
    return _batch(ELEMENT, pa.repeat(b"", 1), sender=sender)


def _batch(key: Any, chunks: pa.Array, **headers: Any) -> pa.RecordBatch:
    """Each header is one value for all the chunks, or a value for each. The default is 0."""
    columns = {name: np.full(len(chunks), headers.get(name, 0), np.int64) for name in _HEADERS}
    return pa.record_batch({"key": np.full(len(chunks), key, np.int32), **columns, "bytes": chunks})


def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[Record]:
    """Yield each record as soon as its last chunk is in. Chunks may come in any order.

    Raise at the end unless every record that was sent to these keys has arrived, whole and once.
    """
    arriving: dict[tuple[int, int, int], _Arriving] = {}
    sent, arrived = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for batch in batches:
        headers = (column.to_pylist() for column in batch.columns[:-1])
        for key, sender, number, size, checksum, start, _, chunk in zip(
            *headers, batch["bytes"], strict=True
        ):
            if not size:
                sent[key, sender] += number
                continue
            record = arriving.pop((key, sender, number), None)
            record = record or _Arriving(pooled_bytes(size), checksum, size)
            if (len(record.data), record.checksum) != (size, checksum):
                raise CardumeError(INPUT_CHANGED)
            piece = np.frombuffer(chunk.as_buffer(), np.uint8)
            record.data[start : start + len(piece)] = piece
            record.missing -= len(piece)
            if record.missing:
                arriving[key, sender, number] = record
            else:
                arrived[key, sender] += 1
                yield Record(key, sender, number, deserialise(record.data))
    if arriving or sent != arrived:
        raise CardumeError(
            f"Spark lost or repeated data between two steps: {sent.total():,} records were sent, "
            f"{arrived.total():,} arrived whole, and {len(arriving):,} in part; run again"
        )


def decode_in_order(batches: Iterable[pa.RecordBatch]) -> list[tuple[int, Any]]:
    """Return every (key, value), in an order that does not depend on which arrived first."""
    records = sorted(decode(batches), key=lambda record: record[:3])
    return [(record.key, record.value) for record in records]


def serialise(value: Any) -> np.ndarray:
    """Return the value as bytes: a header of sizes, a pickle, and then the arrays that it refers to.

    The arrays stand outside the pickle, each aligned, so that they are read back without a copy.
    """
    arrays: list[pickle.PickleBuffer] = []
    head = io.BytesIO()
    pickler = pickle.Pickler(head, protocol=5, buffer_callback=arrays.append)
    pickler.fast = True  # or the bytes would depend on which equal objects are the same object
    pickler.dump(value)
    pieces = [
        np.frombuffer(piece, np.uint8) for piece in (head.getbuffer(), *(a.raw() for a in arrays))
    ]
    sizes = np.array([len(pieces), *map(len, pieces)], np.int64)
    padded = []
    for piece in (sizes.view(np.uint8), *pieces):
        padded += [piece, np.zeros(-len(piece) % _ALIGNMENT, np.uint8)]
    return np.concatenate(padded, out=pooled_bytes(sum(map(len, padded))))


def size_of(value: Any) -> int:
    """Return about how many bytes `serialise` would make of the value, without copying its arrays."""
    arrays: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(head) + sum(array.raw().nbytes for array in arrays)


def deserialise(data: np.ndarray) -> Any:
    """Return the value that `serialise` wrote. Its arrays are views of `data`."""
    header = 8 * (1 + int(data[:8].view(np.int64)[0]))
    pieces, start = [], 0
    for size in (header, *data[8:header].view(np.int64).tolist()):
        pieces.append(data[start : start + size].data)
        start += size + -size % _ALIGNMENT
    return pickle.loads(pieces[1], buffers=pieces[2:])
