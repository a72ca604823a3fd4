"""How the functions of `cardume.local` call the run layer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cardume.data.added import with_ranks
from cardume.data.array_blocks import to_columns
from cardume.data.array_source import ArraySource
from cardume.data.blocks import LabelledBlock
from cardume.data.names import normalise_name
from cardume.data.sources import EdgeSource, PointSource
from cardume.engine.threads import ThreadDataset
from cardume.local.features import as_input
from cardume.numeric.parallel import using_cores
from cardume.options.clusters import AGGREGATE, OUTLINES
from cardume.options.edges import refuse_with_edges
from cardume.options.shared import THREADS
from cardume.report.findings import NO_ADDITIONS, Additions, Findings
from cardume.run.fit import FitRequest, fit
from cardume.run.result import Result
from cardume.run.summary import describe_run


class Run(Findings):
    """A finished run on threads. They cache nothing, so its result can be read at any later time."""

    def __init__(
        self,
        result: Result,
        source: PointSource | EdgeSource,
        about: Mapping[str, Any],
        threads: int | None = None,
        additions: Additions = NO_ADDITIONS,
        whole_rows: pa.Table | None = None,
    ) -> None:
        # A method here would make a cycle, which would keep the rows until the next garbage collection.
        reopen = partial(_with_cells, result, source, threads, whole_rows)
        super().__init__(result, about, reopen, additions)
        self.result = result
        self.source = source
        self.threads = threads

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """Return each added column in the order of the input's rows."""
        return columns_of(self.result)


@contextmanager
def _with_cells(
    result: Result, source: PointSource | EdgeSource, threads: int | None, rows: pa.Table | None
) -> Iterator[Result]:
    """Yield the result with the columns from which the table of clusters takes cells."""
    with using_cores(threads):
        if not isinstance(source, ArraySource):
            yield result
            return
        if source.table and result.clustering.values.are_rows:
            rows = source.readable_columns(source.table.names)
        table = source.with_cells(result.table, None if rows is None else _as_one_batch(rows))
        (block,) = table.rows.blocks.collect()
        valid = slice(None) if block.valid is None else block.valid
        found = to_columns(result.clustering.labelled, len(block)) or columns_of(result)
        labelled = LabelledBlock(block, {name: each[valid] for name, each in found.items()})
        yield result.with_rows(table, ThreadDataset([labelled]))


def run(
    request: FitRequest[Any],
    threads: int | None,
    aggregate: str | Sequence[str] | None = None,
    outlines: bool = False,
    representatives: int | None = None,
) -> Run:
    """Run the request on threads. `aggregate` and `outlines` are checked now, and made later."""
    request = replace(request, representatives=representatives)
    source, method = request.source, request.method
    threads = THREADS.check(threads)
    terms = AGGREGATE.check(aggregate)
    additions, rows = NO_ADDITIONS, None
    parameters = request.settings.values() | {"aggregate": terms, "outlines": outlines}
    parameters["representatives"] = request.representatives
    if isinstance(source, EdgeSource):
        refuse_with_edges({"aggregate": terms, "outlines": outlines})
        parameters |= request.edge_settings.values() | {"edges": list(source.names)}
    elif isinstance(source, ArraySource) and (OUTLINES.check(outlines) or terms):
        if terms:
            text = normalise_name(" ".join(terms))
            names = source.table.names if source.table else ()
            rows = source.readable_columns([n for n in names if normalise_name(n) in text])
        table = as_input(pa.table({}) if rows is None else rows)
        additions = Additions.checked(
            terms, outlines, table, source.layout, with_ranks(method.added, representatives)
        )

    with using_cores(threads), fit(request) as result:
        about = describe_run(result, method.name, _described(source), parameters, "threads")
        return Run(result, source, about, threads, additions, rows)


def _described(source: Any) -> str:
    if isinstance(source, EdgeSource):
        return "an edge list"
    return "an array" if source.table is None else "a table"


def _as_one_batch(table: pa.Table) -> pa.RecordBatch:
    columns = [column.combine_chunks() for column in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def columns_of(result: Result) -> dict[str, NDArray[Any]]:
    """Return each added column in the order of the input's rows."""
    rows = result.table.rows
    found = to_columns(result.labelled, rows.count + rows.invalid)
    return found or {name: np.empty(0, kind.type) for name, kind in result.added.items()}
