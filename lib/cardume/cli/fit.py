"""The command of every method, such as `cardume dbscan`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cardume.cli.arguments import Arguments
from cardume.cli.destination import Destination
from cardume.cli.inputs import open_input, open_points, require_room
from cardume.cli.options import SAVE_MODEL
from cardume.cli.side_tables import read_centres
from cardume.data.added import with_ranks
from cardume.data.layout import NO_FEATURES
from cardume.data.places import settled
from cardume.data.sources import EdgeSource
from cardume.engine.sessions import Session
from cardume.io.inputs import OpenedInput
from cardume.io.read.table import TableSource
from cardume.methods.registry import METHODS
from cardume.methods.spec import Method
from cardume.options.clusters import REPRESENTATIVES
from cardume.options.edges import EdgeSettings
from cardume.options.inputs import EDGES, INITIAL_CENTERS, MIN_ROWS, MISSING, ON_INVALID, PREVIOUS
from cardume.options.settings import MethodSettings
from cardume.progress import Timer
from cardume.run.fit import FitRequest, fit
from cardume.run.previous import Previous

_OF_EDGES = {"distance": pa.float64(), "similarity": pa.float64()}


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Cluster INPUT, write OUTPUT, and return the line for standard output."""
    method = METHODS[arguments.command]
    settings = method.settings_type.from_values(arguments.values)
    opened, source, kept = _open(spark, arguments, settings, method)
    layout = source.layout if isinstance(source, TableSource) else NO_FEATURES
    added = with_ranks(method.added, arguments[REPRESENTATIVES])
    destination = Destination.checked(spark, arguments, opened, layout, kept, added)
    if isinstance(source, TableSource):
        settings = settled(settings, layout.metric, layout.crs)
    centres = None
    if arguments[INITIAL_CENTERS]:
        centres = read_centres(spark, arguments[INITIAL_CENTERS], layout)

    request = FitRequest(
        method,
        settings,
        source,
        on_invalid=arguments[ON_INVALID],
        min_rows=arguments[MIN_ROWS],
        edge_settings=EdgeSettings.from_values(arguments.values),
        initial_centers=centres,
        keep_model=arguments[SAVE_MODEL],
        describe_clusters=True,
        representatives=arguments[REPRESENTATIVES],
    )
    with destination.locked():
        # RESULT may be OUTPUT, which is whole and ours only now.
        if arguments[PREVIOUS]:
            with timer.phase("previous", f"reading {arguments[PREVIOUS]}"):
                request = replace(request, previous=Previous.read(spark, arguments[PREVIOUS]))
        with fit(request, timer) as result:
            counts = destination.publish(result, {**arguments.values, **request.settings.values()})
            summary = result.summary
            recall = f", recall {summary['recall']:.3f}" if "recall" in summary else ""
            return counts + method.outcome(summary) + recall + _changes(summary)


def _changes(summary: Mapping[str, Any]) -> str:
    """Return a line of how many clusters have each event, if there was a previous run."""
    events = [f"{count:,} {event}" for event, count in summary.get("changes", {}).items()]
    return f"\nSince the previous run: {', '.join(events)}" if events else ""


def _open(
    spark: Session, arguments: Arguments, settings: MethodSettings, method: Method[Any]
) -> tuple[OpenedInput, TableSource | EdgeSource, pa.Schema]:
    """Return the input, its source, and the columns that the result's rows take from it."""
    if arguments[EDGES]:
        opened = open_input(spark, arguments.input, arguments.values, arguments[EDGES])
        edges = opened.table.edges(arguments[EDGES], arguments[MISSING] or ())
        require_room(spark, opened.table, method.bytes_per_edge)
        node = opened.table.fields.schema.field(edges.names[0]).type
        side = {"side": pa.string()} if arguments.values["bipartite"] else {}
        return opened, edges, pa.schema({"node": node, **side})
    bytes_per_row = method.bytes_per_row(settings)
    opened, points = open_points(spark, arguments.input, arguments.values, settings, bytes_per_row)
    if points.layout.id is None:
        return opened, points, opened.table.schema
    node = opened.table.fields.schema.field(points.layout.id).type
    return opened, points, pa.schema({"source": node, "target": node, **_OF_EDGES})
