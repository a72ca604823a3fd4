"""What the command writes beside the rows, for a Python program. Each part is made on first use."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cardume.charts.legend import Legend
from cardume.charts.view import ReportRows
from cardume.data.added import AddedColumn
from cardume.data.layout import Layout
from cardume.io.read.table import InputTable
from cardume.run.additions import pages_with_additions
from cardume.run.aggregate_terms import Term, find_terms
from cardume.run.aggregates import Aggregates
from cardume.run.outlines import check_outlines
from cardume.run.result import Result


class Additions(NamedTuple):
    """The columns that the table of clusters is to get."""

    terms: Sequence[Term] = ()
    names: Mapping[str, str] = {}  # what the terms call each of the method's own columns
    outlines: bool = False

    @classmethod
    def checked(
        cls,
        aggregate: Sequence[str] | None,
        outlines: bool,
        table: InputTable,
        layout: Layout,
        added: Mapping[str, AddedColumn],
    ) -> "Additions":
        """Return the additions, or raise unless they suit the table. Its columns hide added ones."""
        if outlines:
            check_outlines(layout)
        taken = {name.casefold() for name in table.schema.names}
        names = {name: f"cardume_{name}" if name in taken else name for name in added}
        by_name = {names[name]: column for name, column in added.items()}
        terms = find_terms(aggregate, table.schema, by_name, table) if aggregate else []
        return cls(terms, names, outlines)


NO_ADDITIONS = Additions()


class Findings:
    """The summary, the table of clusters, the changes and the report of a run that has ended."""

    def __init__(
        self,
        result: Result,
        about: Mapping[str, Any],
        reopen: Callable[[], AbstractContextManager[Result]],
        additions: Additions = NO_ADDITIONS,
    ) -> None:
        """`about` describes the run, and `reopen` gives the result with rows that can be read."""
        self._result = result
        self._about = about
        self._reopen: Callable[[], AbstractContextManager[Result]] | None = reopen
        self._additions = additions

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has no rows, so its report has no map."""
        made = {name: getattr(self, name) for name in ("summary", "clusters", "changes")}
        return made | {"_reopen": None}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return what the command's `summary.json` has."""
        return {**self._about, **self._result.summary}

    @cached_property
    def clusters(self) -> pa.Table:
        """Return what the command's `clusters/` has."""
        assert self._reopen is not None
        terms, names, outlines = self._additions
        with self._reopen() as result:
            aggregates = Aggregates(terms, result.clustering.count)
            totals = None
            if terms:
                rows = result.whole_rows(names)
                _, totals = aggregates.measure(rows, lambda _, batches: sum(map(len, batches)))
            return pa.concat_tables(pages_with_additions(result, aggregates, totals, outlines))

    @cached_property
    def changes(self) -> pa.Table | None:
        """Return what the command's `changes/` has, if there was a previous run."""
        changes = self._result.changes
        return changes and changes.table(self.clusters["size"].to_numpy())

    def report(self, path: str | PathLike[str] | None) -> str:
        """Return the report's HTML, and write it to a local file if a path is given."""
        from cardume.report.page import make_report  # which loads Jinja

        parts = self.summary, Legend.of(self.clusters), self.clusters
        if self._reopen is None:
            page = make_report(*parts, rows=None)
        else:
            with self._reopen() as result:
                rows = ReportRows(result.table, result.clustering.labelled, self.summary)
                page = make_report(*parts, rows, result.clustering)
        if path is not None:
            Path(path).write_text(page, "utf-8")
        return page
