"""What the rest of Cardume knows of a method.

A spec is loaded to build the command line, where `--help` must answer at once. It therefore imports
NumPy, Numba and its own package's other modules only within the functions that need them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from cardume.data.added import CLUSTER_COLUMN, AddedColumn
from cardume.options.edges import EdgeSettings
from cardume.options.option import Option
from cardume.options.settings import MethodSettings

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import Aggregation, ReportRows, ReportView
    from cardume.data.graph.checking import EdgeInput
    from cardume.data.graph.edge_list import InputGraph
    from cardume.data.sources import Table
    from cardume.io.models import ModelFolder
    from cardume.methods.clustering import Clustering, FitContext
    from cardume.methods.model import Model

S = TypeVar("S", bound=MethodSettings)


class Method(Generic[S]):
    """A clustering method. Its command, its result folder and its report all follow from this."""

    name: ClassVar[str]  # of its command, and in stored models
    title: ClassVar[str]  # in the report
    purpose: ClassVar[str]  # one line for `--help`
    settings_type: type[S]

    added: ClassVar[Mapping[str, AddedColumn]] = CLUSTER_COLUMN  # the columns that rows get
    inputs: ClassVar[Sequence[Option]] = ()  # what it reads besides the features, such as a weight
    takes_points: ClassVar[bool] = True  # whether it has `fit`
    takes_edges: ClassVar[bool] = False  # whether it has `fit_graph`, or its own `fit_edges`
    edge_options: ClassVar[Sequence[Option]] = EdgeSettings.options()  # that it offers if it does
    bytes_per_edge: ClassVar[int] = 150  # about what a run on threads takes
    has_model: ClassVar[bool] = False  # whether it has `model_type`
    knows_groups: ClassVar[bool] = False  # if not, the run fits each group of rows by itself
    # How the statistics of such fits become those of the whole run. The others are left out.
    pooled: ClassVar[Mapping[str, Literal["sum", "mean", "max", "min"]]] = {}
    headline: ClassVar[Mapping[str, str]] = {}  # statistics that head the report, with their labels

    def fit(self, table: Table, settings: S, context: FitContext) -> Clustering:
        """Cluster validated rows."""
        raise NotImplementedError

    def fit_edges(self, edges: EdgeInput, settings: S, context: FitContext) -> Clustering:
        """Read an edge list, and cluster its nodes. The result has their table."""
        from cardume.data.graph.edge_list import read_graph

        given = read_graph(edges, settings.partitions, context.timer)
        found = self.fit_graph(given, settings, context)
        given.graph.shards.release()
        return found

    def fit_graph(self, given: InputGraph, settings: S, context: FitContext) -> Clustering:
        """Cluster the nodes of a graph whose ids the driver holds."""
        raise NotImplementedError

    def model_type(self) -> type[Model]:
        """Return the class of the method's models."""
        raise NotImplementedError

    def load_model(self, folder: ModelFolder, description: Mapping[str, Any]) -> Model:
        """Read one of its models. `description` is the whole of `model.json`."""
        return self.model_type().load(folder, description)

    def takes_sparse(self, settings: S) -> bool:
        """Return whether `fit` can do without dense rows under these settings."""
        return False

    def for_few_points(self, settings: S, points: int) -> S | None:
        """Return the settings for a group that has raised `TooFewPoints`, or None to make it noise."""
        return None

    def for_input(self, settings: S, has_edges: bool) -> S:
        """Fill in the defaults that depend on the kind of input, and refuse what cannot go with it."""
        return settings

    def bytes_per_row(self, settings: S) -> int:
        """Return about how much memory a run on threads takes for each row, besides its features."""
        return 100

    def outcome(self, summary: Mapping[str, Any]) -> str:
        """Return the end of the line that the command prints, after the counts of rows and clusters."""
        return f", {summary['noise']:,} noise" if summary.get("noise") else ""

    def panels(self, view: ReportView) -> Iterable[Panel]:
        """Return the method's own charts for the report."""
        return ()

    def report_aggregation(self, rows: ReportRows, found: Clustering | None) -> Aggregation | None:
        """Return what the panels need measured in the report's pass over the rows, if anything.

        `found` is None if the report is made later, from a result folder.
        """
        return None
