"""Node ids of any kind, and their numbers. The driver holds the ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.errors import INPUT_CHANGED, CardumeError, InputError
from cardume.numeric.arrays import Ints

MAX_NODES = 20_000_000
_MOST_SPREAD = 4  # numbers in the range of the ids, for each id
_WHOLE = r"^(0|-?[1-9]\d{0,17})(\.0)?$"  # pandas writes 7.0 in a column that has a gap


class Nodes(NamedTuple):
    """Numbers the nodes from 0 by rising id. Spellings such as "7" and "7.0" may be one node."""

    ids: pa.Array  # rising; a node's number is its place
    spellings: pa.Array  # the ids as the input has them
    numbers: Ints  # of each spelling

    @classmethod
    def of(cls, spellings: pa.Array, untyped: bool) -> "Nodes":
        """Number the distinct ids. `untyped` text is read as whole numbers if all of it can be."""
        ids = as_whole_numbers(spellings) if are_whole_numbers(spellings, untyped) else spellings
        ranks = pc.rank(ids, tiebreaker="dense").to_numpy().astype(np.int32) - 1
        places = np.empty(ranks.max(initial=-1) + 1, np.int64)
        places[ranks] = np.arange(len(ranks))
        return cls(ids.take(places), spellings, ranks)

    def numbered(self, column: pa.Array) -> Ints:
        """Return the node number of each id in the column, or -1 for null."""
        if span := dense_span(self.spellings):
            table = np.full(len(span) + 1, -1, np.int32)
            table[offsets_in(span, self.spellings)] = self.numbers
            return table[offsets_in(span, column)]
        positions = pc.index_in(column, self.spellings).fill_null(-1).to_numpy()
        return np.append(self.numbers, np.int32(-1))[positions]


def are_whole_numbers(ids: pa.Array, untyped: bool) -> bool:
    """Return whether the ids are integers, or floats or `untyped` text that all stand for some."""
    if pa.types.is_floating(ids.type):
        values = ids.drop_null().to_numpy()
        return bool(np.all((values == np.floor(values)) & (abs(values) <= 2**53)))
    if untyped and pa.types.is_string(ids.type):
        return not pc.match_substring_regex(ids, _WHOLE).false_count
    return pa.types.is_integer(ids.type) or pa.types.is_null(ids.type)


def as_whole_numbers(ids: pa.Array) -> pa.Array:
    """Return ids that `are_whole_numbers` as integers."""
    if pa.types.is_string(ids.type):
        ids = pc.replace_substring(ids, ".0", "")
    return ids if pa.types.is_integer(ids.type) else ids.cast(pa.int64())


def dense_span(ids: pa.Array) -> range | None:
    """Return the range of integer ids, if a table with an entry for each would beat hashing them."""
    if not pa.types.is_integer(ids.type) or ids.null_count == len(ids):
        return None
    least, most = (end.as_py() for end in pc.min_max(ids).values())
    return range(least, most + 1) if is_dense(least, most, len(ids)) else None


def is_dense(least: int, most: int, count: int) -> bool:
    """Return whether `count` integers between these ends are close enough together for a table."""
    return most - least < min(_MOST_SPREAD * count, 2**31 - 1) and most < 2**63


def offsets_in(span: range, ids: pa.Array) -> Ints:
    """Return where each id stands in the span, or -1 for null. Raise if one is outside it."""
    offsets = np.empty(len(ids), np.int32)
    first = 0
    for chunk in getattr(ids, "chunks", [ids]):
        values = chunk.cast(pa.int64())
        least, most = (end.as_py() for end in pc.min_max(values).values())
        if least is not None and not (span.start <= least and most < span.stop):
            raise CardumeError(INPUT_CHANGED)
        own = offsets[first : first + len(chunk)]
        values = values.fill_null(span.start) if chunk.null_count else values
        np.subtract(values.to_numpy(), span.start, out=own, casting="unsafe")
        if chunk.null_count:
            own[chunk.is_null().to_numpy(zero_copy_only=False)] = -1
        first += len(chunk)
    return offsets


def as_ids(column: pa.Array, untyped: bool, missing: Sequence[str] = ()) -> pa.Array:
    """Return a column as node ids, with null for NaN.

    `untyped` text, as from a CSV file, is trimmed, and is null if empty or a `missing` marker.
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, pc.add(column.cast(pa.float64()), 0.0))
    if untyped and pa.types.is_string(column.type):
        column = pc.utf8_trim_whitespace(column)
        return pc.if_else(pc.is_in(column, pa.array(["", *missing])), None, column)
    return column


def of_one_kind(columns: list[pa.Array], or_text: bool = False) -> list[pa.Array]:
    """Cast columns of ids to one type, which for numbers is the wider one.

    Types that have no common type become text if one is text or if `or_text`; otherwise this
    raises.
    """
    kinds = {column.type for column in columns}
    if len(kinds) == 1:
        return columns
    try:
        schemas = [pa.schema({"id": kind}) for kind in kinds]
        wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        if pa.types.is_decimal(wider):  # Arrow's choice is too narrow for its own cast of integers
            wider = pa.decimal128(38, wider.scale)
        return [column.cast(wider) for column in columns]
    except pa.ArrowException:
        if or_text or pa.string() in kinds:
            return [column.cast(pa.string()) for column in columns]
        message = "the sources are {} and the targets {}; give them one type"
        raise InputError(message.format(*(column.type for column in columns))) from None


def distinct(columns: list[pa.Array]) -> pa.Array:
    """Return the distinct ids in the columns, without null. Raise if there are too many."""
    joined = pa.chunked_array(columns)
    if span := dense_span(joined):
        is_present = np.zeros(len(span) + 1, np.bool_)
        is_present[offsets_in(span, joined)] = True
        ids = pa.array(np.flatnonzero(is_present[:-1]) + span.start, joined.type)
    else:
        ids = pc.unique(joined).drop_null()
    if len(ids) > MAX_NODES:
        raise InputError(f"the graph is past the limit of {MAX_NODES:,} nodes")
    return ids
