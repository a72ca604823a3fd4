"""The table of clusters with the columns that a user asks for: aggregates and outlines."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from cardume.run.aggregates import Aggregates
from cardume.run.outlines import draw_outlines, refuse_many_outlines
from cardume.run.result import Result


def pages_with_additions(
    result: Result,
    aggregates: Aggregates,
    totals: pa.Table | None,
    with_outlines: bool,
    as_text: bool = False,
) -> Iterator[pa.Table]:
    """Yield the table of clusters. `totals` are those of the aggregates; `as_text` asks for WKT."""
    pages: Iterable[pa.Table] = result.cluster_pages()
    outlines = None
    if with_outlines:
        refuse_many_outlines(result.clustering.count)
        pages = list(pages)
        with result.timer.phase("outline", "drawing the outlines"):
            outlines = draw_outlines(result.table, result.clustering.labelled, pages)
    first = 0
    for page in pages:
        if totals is not None:
            page = aggregates.added_to(page, totals)
        if outlines:
            page = outlines.added_to(page, first, as_text)
        first += len(page)
        yield page
