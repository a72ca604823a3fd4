"""Encodes the time and group-by columns as float64 columns, which kernels can compare.

A key becomes a 104-bit hash of its text, so that 7 and "7" are one key. The hash fills two columns
of 52 bits, which a float64 holds exactly. Among a billion keys, the chance that two share a hash is
below 1e-13.
"""

import unicodedata
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_types import plain_type, sql_name
from cardume.numeric.arrays import Flags, Floats, Hashes, Ints
from cardume.numeric.hashing import mix
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import over_ranges

KEY_COLUMNS = 2
KEY_BITS = 52  # in each column
_CHUNK = 65_536
# Keys of these types are compared by their text, so one type can stand in for another.
_SPELLED_ALIKE = ("string", "tinyint", "smallint", "int", "bigint", "date")


def key_kind(kind: pa.DataType) -> str:
    """Return what a model records of the type of a key. Keys of another kind would never match."""
    name = sql_name(plain_type(kind))
    return "text, whole numbers or dates" if name in _SPELLED_ALIKE else name


def encode_time_and_keys(
    times: Floats | None, keys: Sequence[pa.Array], truth: pa.Array | None = None
) -> Floats | None:
    """Return a (rows, g) matrix of the time, the key and the known class, or None if none is given.

    The time takes one column. The key, however many parts it has, and the class take `KEY_COLUMNS`
    each. `truth` needs a time or a key beside it.
    """
    if truth is not None:
        of_keys = cast(Floats, encode_time_and_keys(times, keys))
        of_truth = cast(Floats, encode_time_and_keys(None, [truth]))
        return np.hstack([of_keys, of_truth])
    if not keys:
        return None if times is None else np.array(times)[:, None]
    time_columns = 0 if times is None else 1
    time_and_keys = np.empty((len(keys[0]), time_columns + KEY_COLUMNS))
    if times is not None:
        time_and_keys[:, 0] = times
    _hash_keys(keys, time_and_keys)
    return time_and_keys


def tidy_text(keys: pa.Array) -> pa.Array:
    """Return keys that people typed without outer spaces, and with accents in one Unicode form."""
    if not pa.types.is_string(keys.type):
        return keys
    keys = pc.utf8_trim_whitespace(keys)
    if not pc.string_is_ascii(keys).false_count:
        return keys
    encoded = keys.dictionary_encode()
    composed = [unicodedata.normalize("NFC", key) for key in encoded.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(encoded.indices)


def _hash_keys(columns: Sequence[pa.Array], time_and_keys: Floats) -> None:
    """Write each row's hash into the last `KEY_COLUMNS` columns. Null is a key like any other."""

    def of_range(start: int, stop: int) -> None:
        for first in range(start, stop, _CHUNK):
            rows = min(_CHUNK, stop - first)
            states = np.tile(np.array([1, 2], np.uint64), (rows, 1))
            for column in columns:
                text = _as_bytes(column.slice(first, rows))
                _, offsets, data = text.buffers()
                ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + rows + 1]
                nulls = text.is_null().to_numpy(zero_copy_only=False)
                _update_hashes(
                    _read_only(np.frombuffer(data or b"", np.uint8)),
                    _read_only(ends),
                    nulls,
                    states,
                )
            time_and_keys[first : first + rows, -KEY_COLUMNS:] = states >> np.uint64(64 - KEY_BITS)

    over_ranges(len(time_and_keys), of_range, _CHUNK)


def _read_only(array: np.ndarray) -> np.ndarray:
    """Mark the array as read-only, as Numba would compile twice if some buffers were writable."""
    array.flags.writeable = False
    return array


def _as_bytes(column: pa.Array) -> pa.Array:
    """Return the keys as text or bytes with 64-bit offsets."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):  # whose text would depend on the session's time zone
        column = _as_microseconds(column)
    elif pa.types.is_floating(column.type):
        column = pc.add(column, pa.scalar(0, column.type))  # -0.0 is 0.0
    is_binary = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return column.cast(pa.large_binary() if is_binary else pa.large_string())


def _as_microseconds(times: pa.Array) -> pa.Array:
    """Return times as the text of their microseconds, or of their nanoseconds where those matter."""
    rounded = times.cast(pa.timestamp("us", times.type.tz), safe=False)
    text = rounded.cast(pa.int64()).cast(pa.string())
    if times.type.unit != "ns":
        return text
    exact = pc.binary_join_element_wise(times.cast(pa.int64()).cast(pa.string()), "ns", "")
    return pc.if_else(pc.equal(rounded.cast(times.type), times), text, exact)


@kernel
def _update_hashes(data: Ints, offsets: Ints, nulls: Flags, states: Hashes) -> None:
    """Mix one column of text into the (rows, 2) hash `states`, in place.

    Row r has the bytes `data[offsets[r]:offsets[r + 1]]`. Its length is mixed in first, so that
    null differs from "", and ("ab", "c") from ("a", "bc").
    """
    for row in range(len(states)):
        start = offsets[row]
        stop = offsets[row] if nulls[row] else offsets[row + 1]
        length = np.uint64(0 if nulls[row] else stop - start + 1)
        a = mix(mix(states[row, 0]) ^ length)
        b = mix(mix(states[row, 1]) + length)
        for first in range(start, stop, 8):
            word = np.uint64(0)
            for at in range(first, min(first + 8, stop)):
                word = word << np.uint64(8) | np.uint64(data[np.uintp(at)])
            a, b = mix(a ^ word), mix(b + word)
        states[row, 0], states[row, 1] = a, b
