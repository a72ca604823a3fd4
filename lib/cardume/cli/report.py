"""`cardume report`."""

from functools import partial
from typing import Any

import numpy as np

from cardume.charts.legend import Legend, largest_clusters
from cardume.charts.view import ReportRows
from cardume.cli.arguments import Arguments
from cardume.cli.inputs import open_result_rows
from cardume.data.blocks import LabelledBlock
from cardume.data.number_format import as_floats
from cardume.engine.scope import cache_scope
from cardume.engine.sessions import Session
from cardume.io.read.results import join_pages, read_driver_table, read_pages
from cardume.io.storage.locations import locate
from cardume.io.write.publish import REPORT, Output
from cardume.progress import Timer
from cardume.report.page import make_report
from cardume.run.fit import read_points


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Write report.html into RESULT, and return the line for standard output."""
    result = Output(*locate(spark, arguments.input), arguments.input, overwrite=False)
    with result.locked(to_replace=False), cache_scope():
        summary = result.read_summary()
        parameters = summary["parameters"]
        legend = Legend.of(
            read_driver_table(result, "clusters", parameters["format"], Legend.COLUMNS)
        )
        largest = join_pages(
            map(largest_clusters, read_pages(result, "clusters", parameters["format"]))
        )
        rows = None
        if summary["rows"] > summary["invalid"] and parameters["features"]:
            _, source = open_result_rows(spark, result, parameters, "cluster")
            table = read_points(source.keeping_sparse(), "keep", timer)
            rows = ReportRows(table, table.rows.blocks.map(partial(_as_labelled, legend)), summary)
        with timer.phase("report", "drawing the report"):
            result.add_report(make_report(summary, legend, largest, rows))
    return f"{arguments.input.rstrip('/')}/{REPORT} written"


def _as_labelled(legend: Legend, block: Any) -> LabelledBlock:
    """Rows with a null cluster were invalid, for whatever reason."""
    position = block.layout.id
    block = block.take(np.flatnonzero(block.batch.column(position).is_valid()))
    clusters = legend.positions(as_floats(block.batch.column(position)).astype(np.int32))
    return LabelledBlock(
        block, {"cluster": clusters if block.valid is None else clusters[block.valid]}
    )
