"""Runs a method on points or on edges."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from cardume.data.added import with_ranks
from cardume.data.graph.checking import EdgeInput
from cardume.data.places import settled
from cardume.data.sources import EdgeSource, PointSource, Table
from cardume.data.validation import check_row_count
from cardume.engine.scope import cache_scope
from cardume.methods.clustering import Clustering, FitContext
from cardume.methods.spec import Method
from cardume.numeric.arrays import Floats
from cardume.options.clusters import REPRESENTATIVES
from cardume.options.edges import (
    NO_EDGE_SETTINGS,
    EdgeSettings,
    check_kind_of_input,
    refuse_with_edges,
)
from cardume.options.inputs import MIN_ROWS, ON_INVALID, PREVIOUS
from cardume.options.settings import MethodSettings
from cardume.progress import Timer
from cardume.run.changes import match_clusters
from cardume.run.groups.fit import fit_groups
from cardume.run.previous import Previous
from cardume.run.representatives import rank_rows
from cardume.run.result import Result

S = TypeVar("S", bound=MethodSettings)


@dataclass(frozen=True)
class FitRequest(Generic[S]):
    """What to cluster, and how. The constructor checks what does not depend on the data."""

    method: Method[S]
    settings: S
    source: PointSource | EdgeSource
    on_invalid: str = ON_INVALID.default
    min_rows: int = MIN_ROWS.default
    edge_settings: EdgeSettings = NO_EDGE_SETTINGS
    initial_centers: Floats | None = None  # (k, d) in the input's units
    previous: Previous | None = None  # whose numbers the clusters are to keep
    keep_model: bool = False  # if so, the fit also measures what a prediction needs to detect drift
    describe_clusters: bool = False  # whether the table of clusters will be read
    representatives: int | None = None  # how many rows of each cluster to rank

    def __post_init__(self) -> None:
        has_edges = isinstance(self.source, EdgeSource)
        check_kind_of_input(has_edges, self.settings, self.edge_settings)
        if has_edges:
            refuse_with_edges(
                {PREVIOUS.name: self.previous, REPRESENTATIVES.name: self.representatives}
            )
        object.__setattr__(self, "settings", self.method.for_input(self.settings, has_edges))
        object.__setattr__(self, "on_invalid", ON_INVALID.check(self.on_invalid))
        object.__setattr__(self, "representatives", REPRESENTATIVES.check(self.representatives))


@contextmanager
def fit(request: FitRequest[Any], timer: Timer | None = None) -> Iterator[Result]:
    """Read the source and cluster it. What the run has cached is freed when the block ends."""
    method, settings, source = request.method, request.settings, request.source
    timer = timer or Timer()
    previous = request.previous
    context = FitContext(
        timer,
        initial_centers=request.initial_centers,
        keep_model=request.keep_model,
        describe_clusters=request.describe_clusters,
    )
    if previous and (layout := getattr(source, "layout", None)):
        previous.check(layout)  # before the rows are read, as far as it is known
    with cache_scope() as caches:
        if isinstance(source, EdgeSource):
            edges = EdgeInput(source, request.edge_settings, request.on_invalid, request.min_rows)
            found = method.fit_edges(edges, settings, context)
            table = found.table
        else:
            if method.takes_sparse(settings):
                source = source.keeping_sparse()
            table = read_points(source, request.on_invalid, timer, request.min_rows)
            if previous:
                previous.check(table.layout)
            found = _fit_points(request, table, context)
            table = found.table or table
        assert table is not None
        changes = None
        if previous:
            with timer.phase("match", "matching the clusters with the previous ones"):
                changes = match_clusters(previous, table.rows, found, settings.partitions)
        if count := request.representatives:
            with timer.phase("rank", "choosing each cluster's representatives"):
                ranked = rank_rows(table, found, source, settings.scale, count)
            found = replace(found, labelled=ranked)
        added = with_ranks(method.added, count)
        numbers = changes.numbers if changes else None
        yield Result(method, table, found, added, timer, caches, numbers, changes)


def _fit_points(request: FitRequest[Any], table: Table, context: FitContext) -> Clustering:
    """Cluster the rows, a group at a time if the method knows nothing of groups."""
    method = request.method
    settings = settled(request.settings, table.layout.metric, table.layout.crs)
    earlier = request.previous.fitted.model if request.previous else None
    if table.layout.keys and not method.knows_groups:
        return fit_groups(method, table, settings, context, earlier)
    if earlier:
        context = replace(context, earlier_centers=earlier.values.centres)
    return method.fit(table, settings, context)


def read_points(source: PointSource, on_invalid: str, timer: Timer, min_rows: int = 0) -> Table:
    """Read and validate a source, as a phase of the run."""
    with timer.phase("read", f"reading {source.name}"):
        table = source.read(on_invalid)
    check_row_count(table.rows.count + table.rows.invalid, min_rows)
    return table
