"""What a run returns."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from cardume.data.added import AddedColumn
from cardume.data.blocks import LabelledBlock
from cardume.data.labelled_rows import LabelledRows
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.clustering import Clustering
from cardume.methods.spec import Method
from cardume.progress import Timer
from cardume.run.changes import Changes
from cardume.run.models import FittedModel
from cardume.run.numbers import Numbers


@dataclass(frozen=True)
class Result:
    """Labelled rows, the table of their clusters, a summary, and perhaps a model.

    On Spark its parts read the run's caches, so use them before the run's `with` block ends.
    """

    method: Method[Any]
    table: Table  # the rows without the added columns
    clustering: Clustering
    added: Mapping[str, AddedColumn]
    timer: Timer
    caches: ExitStack  # `pop_all` takes them over, for rows that are to outlive the run
    numbers: Numbers | None = None  # unless each cluster's number is its position
    changes: Changes | None = None  # since the previous run, if there is one

    @cached_property
    def labelled(self) -> Dataset[LabelledBlock]:
        """Return every row once, with the added columns."""
        labelled = self.clustering.labelled
        return labelled.map(self.numbers.relabel) if self.numbers else labelled

    def whole_rows(self, names: Mapping[str, str]) -> LabelledRows:
        """Return the input's rows with those added columns that `names` has a name for."""
        return LabelledRows(self.table, self.labelled, self.added, names)

    def with_rows(self, table: Table, labelled: Dataset[LabelledBlock]) -> "Result":
        """Return the result on another reading of the same rows. `labelled` has their positions."""
        clustering = replace(self.clustering, labelled=labelled, table=table, at_driver=None)
        return replace(self, table=table, clustering=clustering)

    def cluster_pages(self) -> Iterator[pa.Table]:
        """Yield the table of clusters in pages, because it may be too large to hold at once."""
        pages = self.clustering.cluster_pages(self.table, self.timer)
        return map(self.numbers.relabel_page, pages) if self.numbers else pages

    @cached_property
    def clusters(self) -> pa.Table:
        """Return the whole table of clusters."""
        return pa.concat_tables(self.cluster_pages())

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return the counts of rows and clusters, and the method's statistics."""
        rows = self.table.rows
        counts = {
            "rows": rows.count + rows.invalid,
            "invalid": rows.invalid,
            "clusters": self.clustering.count,
        }
        changes = {"changes": self.changes.counts} if self.changes else {}
        return counts | self.clustering.all_statistics() | changes

    @cached_property
    def model(self) -> FittedModel:
        """Return the model for new rows. The method must have one."""
        model, layout = self.clustering.model(), self.table.layout
        if model is None:
            raise InputError(f"this run of {self.method.name} has no model for new rows")
        return FittedModel.of(self.method, model, layout, self.numbers)

    @cached_property
    def model_with_drift(self) -> FittedModel:
        """Return the model as it is saved. Without `keep_model`, this works only on threads."""
        return replace(self.model, model=self.clustering.with_drift(self.model.model))
