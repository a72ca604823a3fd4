"""OUTPUT and `--table`: checked before the work, locked during it, and published after it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from cardume.charts.legend import Legend, largest_clusters
from cardume.charts.view import ReportRows
from cardume.cli.arguments import Arguments
from cardume.cli.options import (
    COLUMN_PREFIX,
    FORMAT,
    OVERWRITE,
    PARTITION_BY,
    REPORT_SWITCH,
    SAVE_MODEL,
    TABLE,
)
from cardume.cli.summary import counts_line, summarise
from cardume.data.added import AddedColumn
from cardume.data.labelled_rows import field_of
from cardume.data.layout import Layout
from cardume.data.names import split_terms
from cardume.engine.sessions import Session
from cardume.errors import CardumeError, InputError, root_cause
from cardume.io.inputs import OpenedInput
from cardume.io.models import ModelFolder
from cardume.io.outputs import RowWriter, tasks_reach
from cardume.io.read.columns import refuse_clashes
from cardume.io.storage.locations import canonical_uris, locate
from cardume.io.write.files import check_partition_by, refuse_lossy_format, with_columns
from cardume.io.write.publish import REPORT, Output, lies_within
from cardume.io.write.tables import write_driver_table, write_tree
from cardume.options.clusters import AGGREGATE, OUTLINES
from cardume.options.inputs import DATE_ORDER, MISSING
from cardume.options.shared import SCRATCH
from cardume.run.additions import pages_with_additions
from cardume.run.aggregate_terms import Term, find_terms
from cardume.run.aggregates import Aggregates
from cardume.run.outlines import check_outlines
from cardume.run.result import Result

if TYPE_CHECKING:
    from cardume.io.spark.catalog import CatalogTable


@dataclass
class Destination:
    """Where a command writes its result."""

    spark: Session
    arguments: Arguments
    opened: OpenedInput
    output: Output
    schema: pa.Schema  # of the rows, as far as it is known before the run
    partition_by: Sequence[str]
    terms: Sequence[Term]  # of `--aggregate`
    catalog: "CatalogTable | None" = None
    _with_arrow: bool = (
        False  # whether tasks reach the output through Arrow; known once it is locked
    )

    @classmethod
    def checked(
        cls,
        spark: Session,
        arguments: Arguments,
        opened: OpenedInput,
        layout: Layout,
        kept: pa.Schema,
        added: Mapping[str, AddedColumn],
    ) -> "Destination":
        """Refuse all that would fail or lose data later. The result keeps the `kept` input columns."""
        fields = [field_of(arguments[COLUMN_PREFIX] + name, added[name]) for name in added]
        remedy = "give the added columns other names with --column-prefix"
        refuse_clashes(kept.names, [field.name for field in fields], remedy)
        refuse_lossy_format(kept, arguments[FORMAT])
        schema = with_columns(kept, fields)
        keys = [
            term
            for value in arguments[PARTITION_BY] or ()
            for term in split_terms(value, schema.names)
        ]
        partition_by = check_partition_by(schema, keys, arguments[FORMAT])
        if arguments[OUTLINES]:
            check_outlines(layout)
        terms = []
        if arguments[AGGREGATE]:
            terms = find_terms(
                arguments[AGGREGATE],
                kept,
                {arguments[COLUMN_PREFIX] + name: column for name, column in added.items()},
                opened.table,
                arguments[MISSING] or (),
                arguments[DATE_ORDER],
            )

        location = str(arguments.output)
        output = Output(*locate(spark, location), location, arguments[OVERWRITE])
        files = list(canonical_uris(spark, opened.files))
        output.refuse_if_contains("the input", files)
        if spark and arguments[SCRATCH]:
            output.refuse_if_contains(
                "--scratch", list(canonical_uris(spark, [arguments[SCRATCH]]))
            )
        if spark is None or not arguments[TABLE]:
            return cls(spark, arguments, opened, output, schema, partition_by, terms)
        from cardume.io.spark.catalog import CatalogTable

        catalog = CatalogTable(spark, arguments[TABLE], arguments[OVERWRITE], output.uri)
        if folder := catalog.check(getattr(opened.table, "frame", None)):
            (folder,) = canonical_uris(spark, [unquote(folder)])
            if lies_within([*files, output.uri], folder):
                raise InputError(f"the folder of --table {catalog.name} holds the input or OUTPUT")
        return cls(spark, arguments, opened, output, schema, partition_by, terms, catalog)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of OUTPUT, and check that Spark sees the same folder."""
        with self.output.locked():
            output = self.output
            self._with_arrow = tasks_reach(self.spark, output.storage, output.lock.path, output.uri)
            if self.catalog or not self._with_arrow:
                from cardume.io.spark.types import spark_schema

                in_spark = spark_schema(self.schema)  # raises for a column that Spark cannot take
                if self.catalog:
                    self.catalog.prepare(in_spark)
            yield

    def publish(self, result: Result, parameters: Mapping[str, Any]) -> str:
        """Write the result and put it in place. Return the start of the line for standard output."""
        arguments, output, timer = self.arguments, self.output, result.timer
        if arguments[SAVE_MODEL]:
            with timer.phase("model", "saving the model"):
                result.model.save(
                    ModelFolder(self.spark, output.storage, f"{output.draft}/model", output.scratch)
                )
        if (linkage := result.clustering.linkage()) is not None:
            write_tree(linkage, output)

        names = {name: arguments[COLUMN_PREFIX] + name for name in result.added}
        rows = result.whole_rows(names)
        writer = RowWriter(
            self.spark, output, arguments[FORMAT], self.partition_by, self._with_arrow
        )
        aggregates = Aggregates(self.terms, result.clustering.count)
        with ExitStack() as swap_table:  # which happens after the folder is published
            with timer.phase("write", f"writing {arguments.output}"):
                totals = writer.write(
                    rows, result.summary["rows"], aggregates.measure if self.terms else None
                )
                if self.catalog:
                    swap_table.enter_context(self.catalog.replaced_by(rows, result.summary["rows"]))
            pages = pages_with_additions(
                result, aggregates, totals, arguments[OUTLINES], arguments[FORMAT] != "parquet"
            )
            sizes, largest = self._write_clusters(pages)
            if result.changes:
                changes = result.changes.table(sizes["size"].to_numpy())
                write_driver_table(changes, output, "changes", 0, arguments[FORMAT])
            self.opened.confirm_unchanged()
            summary = summarise(self.spark, arguments, result, parameters)
            if arguments[REPORT_SWITCH]:
                self._write_report(result, summary, Legend.of(sizes), largest)
            output.publish(summary | {"seconds": timer.seconds})
        return counts_line(
            summary, f"{arguments.output} written in {timer.seconds:.1f} s", bool(names)
        )

    def _write_clusters(self, pages: Iterable[pa.Table]) -> tuple[pa.Table, pa.Table]:
        """Write `clusters/`. Return each cluster's number, size and name, and the largest in whole."""
        brief: list[pa.Table] = []
        largest = []
        for page in pages:
            if len(page) or not brief:
                write_driver_table(
                    page, self.output, "clusters", len(brief), self.arguments[FORMAT]
                )
                brief.append(page.select([n for n in Legend.COLUMNS if n in page.column_names]))
                largest.append(
                    largest_clusters(page) if self.arguments[REPORT_SWITCH] else page[:0]
                )
        return pa.concat_tables(brief), pa.concat_tables(largest)

    def _write_report(
        self, result: Result, summary: dict[str, Any], legend: Legend, largest: pa.Table
    ) -> None:
        from cardume.report.page import make_report  # a run without a report need not load it

        path = f"{self.output.draft}/{REPORT}"
        try:
            with result.timer.phase("report", "drawing the report"):
                rows = ReportRows(result.table, result.clustering.labelled, summary)
                page = make_report(summary, legend, largest, rows, result.clustering)
                self.output.storage.write(path, page.encode())
        except Exception as error:  # the labels are whole, and must not be lost for a picture
            self.output.storage.delete(path)
            self.output.publish(summary)
            raise CardumeError(
                f"{self.arguments.output} is written, but its report failed: {root_cause(error)}"
            ) from error
