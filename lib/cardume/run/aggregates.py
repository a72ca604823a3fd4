"""Figures of each cluster's other columns, such as `mean(speed)`, taken while the rows are written.

Each task totals its own rows by cluster. The totals, and the distinct values that are to be counted,
then meet in a shuffle. As in pandas, null and NaN are left out, and the sum of nothing is 0.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.keys import encode_time_and_keys
from cardume.data.labelled_rows import LabelledRows
from cardume.data.tiling import tiles_needed
from cardume.errors import InputError
from cardume.io.outputs import Consume
from cardume.io.read.fields import Fields
from cardume.io.write.files import with_columns
from cardume.numeric.arrays import grouped
from cardume.run.aggregate_terms import Term

_BUFFER_BYTES = 16 * 2**20  # of rows that are totalled together
_BYTES_PER_TOTAL = 32
_LARGEST_SUM = 9e18  # that a 64-bit integer surely holds
# The totals that each function needs, by Arrow's names.
_TOTALS = {
    "mean": ("sum", "count"),
    "sum": ("sum",),
    "min": ("min",),
    "max": ("max",),
    "count_distinct": (),
}


class _Distinct(NamedTuple):
    """Pairs of a cluster and a value, for the term at this position."""

    term: int
    pairs: pa.Table


class _Totals(NamedTuple):
    """What a shuffle key has received."""

    rows: int
    table: pa.Table | None  # `cluster`, and columns named as `0:sum`, by their term's position


@dataclass(frozen=True)
class Aggregates:
    """The terms of `--aggregate`."""

    terms: Sequence[Term]
    clusters: int  # how many there are

    def measure(self, rows: LabelledRows, consume: Consume) -> tuple[int, pa.Table]:
        """Pass the rows to `consume`. Return their count, and the totals by cluster."""
        fields = Fields.of(with_columns(rows.inputs, rows.added_fields, rows.table.replaced))
        names = [rows.names["cluster"], *(term.column for term in self.terms)]
        fields = fields.select([fields.schema.names.index(name) for name in names])
        counts_distinct = any(term.function == "count_distinct" for term in self.terms)
        tasks = tiles_needed(rows.table.rows) if counts_distinct else 1

        records = rows.map_runs(partial(self._of_run, fields, consume, tasks))
        received = records.emit(lambda record: [record]).group_by_key(tasks).map(self._of_key)
        found = received.collect(tasks * self.clusters * len(self.terms) * _BYTES_PER_TOTAL)
        # Totalling no rows gives every column its type.
        nothing = [pa.nulls(0, kind) for kind in fields.schema.types]
        empty = self._of_key((0, list(self._of_rows(nothing))))
        return sum(each.rows for each in found), _pooled([each.table for each in [empty, *found]])

    def _of_run(
        self,
        fields: Fields,
        consume: Consume,
        tasks: int,
        number: int,
        batches: Iterator[pa.RecordBatch],
    ) -> Iterator[tuple[int, _Totals | _Distinct]]:
        """Yield the shuffle records of one run of rows."""
        found: list[_Totals | _Distinct] = []

        def watched() -> Iterator[pa.RecordBatch]:
            waiting, size = [], 0
            for batch in batches:
                yield batch
                waiting.append(fields.extract(batch))
                size += waiting[-1].nbytes
                if size >= _BUFFER_BYTES:
                    found.extend(self._of_rows(_concatenated(waiting)))
                    waiting, size = [], 0
            if waiting:
                found.extend(self._of_rows(_concatenated(waiting)))

        count = consume(number, watched())
        yield (
            0,
            _Totals(count, _pooled([each.table for each in found if isinstance(each, _Totals)])),
        )
        for term, pairs in _distinct_by_term(found):
            _, values = pairs.combine_chunks().columns
            keys = np.zeros(len(pairs), np.int32)
            if tasks > 1 and len(pairs):
                keys = _spread(values.chunk(0), tasks)
            for key, own in grouped(keys, tasks):
                yield key, _Distinct(term, pairs.take(own))

    def _of_rows(self, columns: Sequence[pa.Array]) -> Iterator[_Totals | _Distinct]:
        """Total some rows, given their clusters and then the column of each term."""
        clusters, *cells = columns
        table, wanted = {"cluster": clusters}, []
        for at, (term, column) in enumerate(zip(self.terms, cells, strict=True)):
            values = term.read(column)
            if term.function == "count_distinct":
                yield _Distinct(at, _distinct(pa.table({"cluster": clusters, "value": values})))
            table[f"{at}"] = values
            wanted += [(f"{at}", total) for total in _TOTALS[term.function]]
            if term.function == "sum" and pa.types.is_integer(values.type):  # to see an overflow
                table[f"{at}~"] = values.cast(pa.float64(), safe=False)
                wanted.append((f"{at}~", "sum"))
        totals = _grouped(pa.table(table), wanted)
        yield _Totals(0, totals.rename_columns([n.replace("_", ":") for n in totals.column_names]))

    def _of_key(self, key_and_records: tuple[int, list[Any]]) -> _Totals:
        """Pool the records of one shuffle key. No other key has any of its distinct values."""
        records = key_and_records[1]
        totals = [record for record in records if isinstance(record, _Totals)]
        tables = [each.table for each in totals]
        for term, pairs in _distinct_by_term(records):
            counts = _grouped(pairs, [("value", "count")])
            tables.append(counts.rename_columns({"value_count": f"{term}:count"}))
        return _Totals(sum(each.rows for each in totals), _pooled(tables))

    def added_to(self, page: pa.Table, totals: pa.Table) -> pa.Table:
        """Return a page of the table of clusters with each term as a column, in place of a namesake."""
        own = totals.take(pc.index_in(page["cluster"], totals["cluster"].combine_chunks()))
        for at, term in enumerate(self.terms):
            page = page.drop_columns([term.name] if term.name in page.column_names else [])
            page = page.append_column(term.name, term.restore(_finished(at, term, own)))
        return page


def _finished(at: int, term: Term, totals: pa.Table) -> pa.Array:
    """Return the value of the term at this position, for each line of the totals."""

    def total(name: str) -> pa.Array:
        return totals[f"{at}{name}"].combine_chunks()

    if term.function == "mean":
        return pc.divide(total(":sum"), total(":count"))
    if term.function == "count_distinct":
        return total(":count").fill_null(0)
    if term.function != "sum":
        return total(f":{term.function}")
    if (
        f"{at}~:sum" in totals.column_names
        and pc.greater(pc.abs(total("~:sum")), _LARGEST_SUM).true_count
    ):
        raise InputError(f"a cluster's sum of {term.column!r} is too large for a whole number")
    return total(":sum").fill_null(pa.scalar(0).cast(total(":sum").type))


def _concatenated(batches: list[pa.RecordBatch]) -> list[pa.Array]:
    return [column.combine_chunks() for column in pa.Table.from_batches(batches).columns]


def _grouped(table: pa.Table, wanted: list[tuple[str, str]]) -> pa.Table:
    """Return Arrow's totals by cluster, without those of noise and of invalid rows."""
    totals = table.group_by("cluster", use_threads=False).aggregate(wanted)
    return totals.filter(pc.greater_equal(totals["cluster"], 0))


def _pooled(tables: Sequence[pa.Table | None]) -> Any:
    """Return the totals of all the tables together, or None if there are none."""
    if not (present := [table for table in tables if table is not None]):
        return None
    joined = pa.concat_tables(present, promote_options="default")
    names = [name for name in joined.column_names if name != "cluster"]
    wanted = [(name, name.partition(":")[2].replace("count", "sum")) for name in names]
    return _grouped(joined, wanted).rename_columns({f"{name}_{how}": name for name, how in wanted})


def _distinct(pairs: pa.Table) -> pa.Table:
    return pairs.group_by(["cluster", "value"], use_threads=False).aggregate([])


def _distinct_by_term(records: Iterable[_Totals | _Distinct]) -> Iterator[_Distinct]:
    """Yield each term's distinct pairs among the records."""
    by_term: dict[int, list[pa.Table]] = {}
    for record in records:
        if isinstance(record, _Distinct):
            by_term.setdefault(record.term, []).append(record.pairs)
    for term, tables in by_term.items():
        yield _Distinct(
            term, tables[0] if len(tables) == 1 else _distinct(pa.concat_tables(tables))
        )


def _spread(values: pa.Array, tasks: int) -> np.ndarray:
    """Return a key below `tasks` for each value, which is the same for equal values."""
    encoded = values.dictionary_encode(null_encoding="encode")
    hashes: Any = encode_time_and_keys(None, [encoded.dictionary])
    return (hashes[:, 0] % tasks).astype(np.int32)[encoded.indices.to_numpy()]
