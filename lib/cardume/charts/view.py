"""What a method is shown when it draws its panels for the report."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cardume.charts.legend import Legend
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset


class ReportView(NamedTuple):
    """All that a panel can draw from."""

    summary: Mapping[str, Any]
    legend: Legend
    measured: Any = None  # the result of the method's `Aggregation`, if it has one and rows exist


class ReportRows(NamedTuple):
    """The labelled rows of a result."""

    table: Table
    labelled: Dataset[LabelledBlock]
    summary: Mapping[str, Any]


class Aggregation(NamedTuple):
    """A method's own measurement, which shares the report's one pass over the rows.

    `of_block` measures one block, `combine` merges two measurements, and `finish` turns the last
    one into `ReportView.measured`.
    """

    of_block: Callable[[Block], Any]
    combine: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any]
