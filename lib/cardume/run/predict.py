"""Labels new rows with a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from cardume.data.added import AddedColumn
from cardume.data.sources import PointSource, Table
from cardume.engine.scope import cache_scope
from cardume.methods.clustering import Clustering
from cardume.options.inputs import MIN_ROWS, ON_INVALID
from cardume.progress import Timer
from cardume.run.drift import measure_drift
from cardume.run.fit import read_points
from cardume.run.models import FittedModel
from cardume.run.names import name_codes, name_column, with_names
from cardume.run.result import Result


@dataclass(frozen=True)
class PredictRequest:
    """Which rows to label, and with which model."""

    fitted: FittedModel
    source: PointSource
    on_invalid: str = ON_INVALID.default
    partitions: int | None = None
    min_rows: int = MIN_ROWS.default
    names: Mapping[int, str] | None = None  # by number, for one more column
    describe_clusters: bool = False  # whether the table of clusters or the drift will be read

    @property
    def added(self) -> Mapping[str, AddedColumn]:
        """Return the columns that the rows get."""
        return {
            **self.fitted.method.added,
            **({} if self.names is None else name_column(self.names)),
        }


@dataclass(frozen=True, kw_only=True)
class Prediction(Clustering):
    """Its table and its statistics compare the rows with those of the training."""

    request: PredictRequest
    timer: Timer

    @cached_property
    def _measured(self) -> tuple[pa.Table, dict[str, Any]]:
        assert self.table is not None
        model, names = self.request.fitted.model, self.request.names
        numbers = self.request.fitted.numbering.of_positions
        with self.timer.phase("measure", "measuring the clusters"):
            clusters, counts = model.describe(self.table, self.labelled)
        sizes, misfits = clusters["size"].to_numpy(), counts.pop("misfits")
        columns, drift = measure_drift(
            sizes, self.table.rows.count, misfits, model.shares, model.misfit_share, numbers
        )
        if names is not None:
            columns["name"] = pa.array(list(map(names.get, numbers.tolist())), pa.string())
        for name, column in columns.items():
            clusters = clusters.append_column(name, column)
        return clusters, {"drift": drift, **counts}

    def all_statistics(self) -> dict[str, Any]:
        return self._measured[1]

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        yield self._measured[0]


@contextmanager
def predict(request: PredictRequest, timer: Timer | None = None) -> Iterator[Result]:
    """Read the source and label it. What the run has cached is freed when the block ends."""
    timer, model, numbering = timer or Timer(), request.fitted.model, request.fitted.numbering
    with cache_scope() as caches:
        source = request.source.keeping_sparse() if model.is_sparse else request.source
        table = read_points(source, request.on_invalid, timer, request.min_rows)
        with timer.phase("predict", "labelling the rows"):
            labelled = model.predict(table.rows, request.partitions)
        if request.describe_clusters and model.is_costly:
            labelled = labelled.cache()  # it is read twice
        if request.names is not None:
            labelled = labelled.map(
                partial(with_names, name_codes(request.names, numbering.of_positions))
            )
        count = len(model.shares)
        found = Prediction(
            labelled=labelled, count=count, table=table, request=request, timer=timer
        )
        yield Result(
            request.fitted.method,
            table,
            found,
            request.added,
            timer,
            caches,
            request.fitted.numbers,
        )
