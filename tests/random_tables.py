"""Random Arrow tables, with nested types and nulls."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

LEAVES = [
    (pa.null(), None),
    (pa.bool_(), True),
    (pa.int8(), -128),
    (pa.int64(), 2**53 + 1),
    (pa.uint32(), 2**32 - 1),
    (pa.uint64(), 2**64 - 1),
    (pa.float16(), np.float16(0.1)),
    (pa.float64(), 0.1),
    (pa.decimal128(9, 2), Decimal("1.50")),
    (pa.decimal256(50, 0), Decimal(10**49 + 1)),
    (pa.string(), "São"),
    (pa.large_string(), ""),
    (pa.string_view(), "too long to lie in its view"),
    (pa.binary(), b"\xff"),
    (pa.binary(2), b"ab"),
    (pa.date32(), date(1000, 1, 1)),
    (pa.time32("ms"), time(1, 2, 3)),
    (pa.time64("ns"), 1),
    (pa.duration("s"), 5),
    (pa.timestamp("ns"), 1_700_000_000_000_000_001),
    (pa.timestamp("us", "UTC"), datetime(9999, 12, 31, tzinfo=UTC)),
    (pa.timestamp("ms", "Asia/Tokyo"), 1),
    (pa.dictionary(pa.int8(), pa.string()), "b"),
]


def _lists(inner):
    kind, values = inner
    layouts = st.sampled_from([pa.list_, pa.large_list])
    return layouts.map(lambda layout: (layout(kind), st.none() | st.lists(values, max_size=2)))


def _fixed_lists(inner):
    return pa.list_(inner[0], 2), st.lists(inner[1], min_size=2, max_size=2)


def _maps(inner):
    entries = st.lists(st.tuples(st.just("k"), inner[1]), max_size=1)
    return pa.map_(pa.string(), inner[0]), st.none() | entries


def _structs(members):
    named = dict(zip(["a", "a.b"], members, strict=False))
    values = st.fixed_dictionaries({name: values for name, (_, values) in named.items()})
    return pa.struct({name: kind for name, (kind, _) in named.items()}), st.none() | values


TYPES = st.recursive(  # each with a strategy for its values
    st.sampled_from([(kind, st.sampled_from([value, None])) for kind, value in LEAVES]),
    lambda inner: (
        inner.flatmap(_lists)
        | inner.map(_fixed_lists)
        | inner.map(_maps)
        | st.lists(inner, min_size=1, max_size=2).map(_structs)
    ),
    max_leaves=3,
)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 4))
    fields = []
    columns = []
    for name in ["a", "a.a", "é x"][: draw(st.integers(1, 3))]:
        kind, values = draw(TYPES)
        column = pa.array(draw(st.lists(values, min_size=rows, max_size=rows)), kind)
        nullable = column.null_count > 0 or draw(st.booleans())
        fields.append(pa.field(name, kind, nullable, {"unit": name}))
        columns.append(column)
    return pa.table(columns, pa.schema(fields, {"owner": "me"}))
