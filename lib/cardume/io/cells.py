"""Spells scalar values as text that reads back as the same values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.io import nested

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_SPARK_SPELLINGS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_SCALARS = (
    nested.is_text,
    pa.types.is_null,
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_date,
    pa.types.is_time,
    pa.types.is_timestamp,
)


def is_uuid(kind: pa.DataType) -> bool:
    """Return whether the type is Arrow's UUID."""
    return nested.extension_name(kind) == "arrow.uuid"


def has_text(kind: pa.DataType) -> bool:
    """Return whether `cell_text` can spell the values of this type."""
    if extension := nested.extension_name(kind):
        return extension in ("arrow.uuid", "arrow.json")
    return any(is_sort(nested.value_type(kind)) for is_sort in _SCALARS)


def cell_text(column: pa.Array) -> pa.Array:
    """Return the values as strings. Times are in ISO 8601, and in UTC if they have a zone."""
    if is_uuid(column.type):
        return _uuid_text(column.storage)
    column = nested.values_of(column)
    if pa.types.is_floating(column.type):
        return _float_text(column)
    if pa.types.is_timestamp(column.type):
        return _timestamp_text(column)
    return column.cast(pa.string())


def _float_text(column: pa.Array) -> pa.Array:
    """Return the shortest digits that give each float back, with `.0` after a whole number."""
    if column.type == pa.float16():
        column = column.cast(pa.float32())
    texts = column.cast(pa.string())
    if pc.equal(pc.floor(column), column).true_count:
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
        texts = pc.if_else(whole, pc.binary_join_element_wise(texts, ".0", ""), texts)
    if pc.is_finite(column).false_count:
        for ours, sparks in _SPARK_SPELLINGS.items():
            texts = pc.if_else(pc.equal(texts, ours), sparks, texts)
    return texts


def _timestamp_text(column: pa.Array) -> pa.Array:
    unit = "ns" if column.type.unit == "ns" else "us"
    texts = pc.replace_substring(column.cast(pa.timestamp(unit)).cast(pa.string()), " ", "T")
    return pc.binary_join_element_wise(texts, "Z", "") if column.type.tz else texts


def _uuid_text(column: pa.Array) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    octets = np.frombuffer(column.buffers()[1], np.uint8, 16 * len(column), 16 * column.offset)
    digits = _HEX_DIGITS[np.stack([octets >> 4, octets & 15], axis=1)].reshape(-1, 32)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    nulls = column.is_null().to_numpy(zero_copy_only=False)
    return pa.array(spelled.ravel().view("S36"), pa.binary(), mask=nulls).cast(pa.string())
