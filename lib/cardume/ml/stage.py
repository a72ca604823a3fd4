"""What every stage does around a run: build the request from its params, and return a DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from cardume.data.added import with_ranks
from cardume.data.layout import Columns
from cardume.data.sources import EdgeSource, PointSource
from cardume.engine.scope import cache_scope
from cardume.errors import InputError
from cardume.io.read.columns import refuse_clashes
from cardume.io.read.table import TableSource
from cardume.io.spark.scratch import caching_in
from cardume.io.spark.table import SparkTable
from cardume.io.spark.writer import to_frame
from cardume.methods.clustering import Clustering
from cardume.methods.dbscan.settings import TIME_EPS
from cardume.ml.options import EDGE_COLS, FEATURES_COL, ID_COL, TIME_COL, WEIGHT_COL
from cardume.ml.saving import Saved
from cardume.ml.summary import RunSummary
from cardume.options.clusters import AGGREGATE, OUTLINES, REPRESENTATIVES
from cardume.options.edges import EdgeSettings, refuse_with_edges
from cardume.options.inputs import (
    DATE_ORDER,
    FEATURES,
    GROUP_BY,
    MIN_ROWS,
    ON_INVALID,
    PREVIOUS,
    WEIGHT,
)
from cardume.options.shared import AXIS_ORDER, SCRATCH
from cardume.report.findings import NO_ADDITIONS, Additions, Findings
from cardume.run.fit import FitRequest, fit
from cardume.run.previous import Previous
from cardume.run.result import Result
from cardume.run.summary import describe_run
from cardume.spelling import as_param, spelled_with

_NODE_COLUMNS = ("node", "side")


def session_of(dataset: Any) -> SparkSession:
    """Return the DataFrame's session. For any other table, raise an error that says where to go."""
    if not hasattr(dataset, "sparkSession"):
        kind = f"{type(dataset).__module__.partition('.')[0]}.{type(dataset).__name__}"
        raise InputError(
            f"a stage takes a Spark DataFrame, not a {kind}; for a table or an array in memory, "
            "use the functions in cardume.local, which need no Spark"
        )
    return dataset.sparkSession


class Stage(Saved):
    """A stage or a model. Its results may read Spark's cache, which it can free."""

    def __init__(self) -> None:
        super().__init__()
        self._caches = ExitStack()

    def unpersist(self) -> None:
        """Free Spark's cache behind every result so far.

        The results stay valid, but one that is used again is computed again. With `scratch`, this
        deletes the files that they read, and they can no longer be used.
        """
        self._caches.close()

    @contextmanager
    def _running_on(self, dataset: DataFrame) -> Iterator[None]:
        """Within the block, errors name params, and the `scratch` folder stands for Spark's cache."""
        with spelled_with(as_param), caching_in(session_of(dataset), self._value(SCRATCH)):
            yield

    def _columns(self) -> Columns:
        """Return the input columns that the params name."""
        return Columns(
            features=FEATURES.check(self._value(FEATURES_COL)),
            axis_order=self._value(AXIS_ORDER),
            weight=self._value(WEIGHT_COL),
            group_by=self._value(GROUP_BY),
            time=self._value(TIME_COL),
            date_order=self._value(DATE_ORDER),
            id=self._value(ID_COL),
        )

    def _settings(self) -> Any:
        """Return the method's settings, from the params."""
        kind = self.SPEC.method.settings_type
        return kind.from_values({option.name: self._value(option) for option in kind.options()})

    def _request(self, dataset: DataFrame) -> FitRequest[Any]:
        """Return the request to cluster the dataset's rows, or with `edgeCols` its nodes."""
        settings = self._settings()
        source: TableSource | EdgeSource
        if edges := self._value(EDGE_COLS):
            refuse_with_edges(
                {WEIGHT.name: self._value(WEIGHT_COL), GROUP_BY.name: self._value(GROUP_BY)}
            )
            source = SparkTable.of(dataset).edges(edges)
        else:
            self.SPEC.method.for_input(settings, has_edges=False)
            columns = self._columns()
            table = SparkTable.of(dataset, columns.features or ())
            layout = table.find(columns, settings, self._value(TIME_EPS))
            source = TableSource(table, layout)
        edge_values = {option.name: self._value(option) for option in EdgeSettings.options()}
        previous = self._value(PREVIOUS)
        return FitRequest(
            self.SPEC.method,
            settings,
            source,
            on_invalid=self._value(ON_INVALID),
            min_rows=self._value(MIN_ROWS),
            edge_settings=EdgeSettings.from_values(edge_values),
            previous=Previous.read(dataset.sparkSession, previous) if previous else None,
        )

    def _additions(self, source: PointSource | EdgeSource) -> Additions:
        """Return what `aggregate` and `outlines` add to the table of clusters."""
        aggregate, outlines = self._value(AGGREGATE), self._value(OUTLINES)
        if not isinstance(source, TableSource):
            refuse_with_edges({AGGREGATE.name: aggregate, OUTLINES.name: outlines})
            return NO_ADDITIONS
        added = self.SPEC.method.added
        return Additions.checked(aggregate, outlines, source.table, source.layout, added)

    def _about(self, result: Result, request: FitRequest[Any]) -> dict[str, Any]:
        """Return the start of the summary, with the options as the command names them."""
        options = (WEIGHT_COL, TIME_COL, GROUP_BY, PREVIOUS, AGGREGATE, OUTLINES, REPRESENTATIVES)
        parameters = {option.name.removesuffix("_col"): self._value(option) for option in options}
        if isinstance(request.source, EdgeSource):
            parameters |= request.edge_settings.values() | {"edges": list(request.source.names)}
        parameters |= request.settings.values()
        return describe_run(result, request.method.name, "a DataFrame", parameters, "spark")

    def _added_names(self, beside: Sequence[str], ranked: bool = False) -> dict[str, str]:
        """Return the name of each added column that is wanted. None may replace one of `beside`."""
        outputs = self.SPEC.outputs
        if ranked:
            added = with_ranks(self.SPEC.method.added, 1)
            outputs = {key: each for key, each in self.SPEC.ranked_outputs.items() if key in added}
        names = {column: self._value(option) for column, option in outputs.items()}
        if ranked:
            names["distance"] = names["distance"] or "distance"
        wanted = {column: name for column, name in names.items() if name}
        params = " or ".join(as_param(outputs[column].name) for column in wanted)
        refuse_clashes(beside, list(wanted.values()), f"set {params}")
        return wanted

    def _cluster(self, dataset: DataFrame) -> tuple[DataFrame, Clustering, RunSummary]:
        """Cluster the dataset, and return its labelled rows, the method's result and the summary."""
        with self._running_on(dataset):
            request = replace(self._request(dataset), representatives=self._value(REPRESENTATIVES))
            is_graph = isinstance(request.source, EdgeSource)
            names = self._added_names(
                _NODE_COLUMNS if is_graph else dataset.columns, bool(request.representatives)
            )
            additions = self._additions(request.source)
            with fit(request) as result:
                reopen = partial(self._reading, dataset, result)
                summary = RunSummary(
                    Findings(result, self._about(result, request), reopen, additions)
                )
                return self._to_frame(result, names), result.clustering, summary

    @contextmanager
    def _reading(self, dataset: DataFrame, result: Result) -> Iterator[Result]:
        """Yield a result whose caches the stage has kept. What more is cached is freed afterwards."""
        with self._running_on(dataset), cache_scope():
            yield result

    def _to_frame(self, result: Result, names: Mapping[str, str]) -> DataFrame:
        """Return the labelled rows, and keep the caches that they read until `unpersist`."""
        frame = to_frame(result.whole_rows(names))
        self._caches.push(result.caches.pop_all())
        return frame
