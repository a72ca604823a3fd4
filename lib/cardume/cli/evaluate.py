"""`cardume evaluate`."""

import json
from dataclasses import asdict

from cardume.cli.arguments import Arguments
from cardume.cli.inputs import open_input, open_points, require_room
from cardume.cli.options import JSON, LABELS
from cardume.data.graph.checking import EdgeInput
from cardume.engine.sessions import Session
from cardume.errors import InputError
from cardume.io.inputs import open_location
from cardume.io.read.node_labels import read_node_labels
from cardume.io.read.text.dialect import ReadOptions
from cardume.methods.spec import Method
from cardume.options.edges import EdgeSettings, check_kind_of_input, refuse_with_edges
from cardume.options.inputs import CLUSTER, EDGES, MIN_ROWS, MISSING, ON_INVALID, TRUTH
from cardume.options.shared import PARTITIONS, RESOLUTION
from cardume.progress import Timer
from cardume.quality.settings import ScoreSettings
from cardume.run.graph_scores import evaluate_graph
from cardume.run.measure import evaluate


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Score the labels of INPUT, and return the text for standard output."""
    settings = ScoreSettings.from_values(arguments.values)
    edge_settings = EdgeSettings.from_values(arguments.values)
    check_kind_of_input(bool(arguments[EDGES]), settings, edge_settings)
    if bool(arguments[EDGES]) != bool(arguments[LABELS]):
        raise InputError("give both --edges and --labels to score a graph, or neither")
    if arguments[EDGES]:
        return _of_graph(spark, arguments, edge_settings, timer)
    _, source = open_points(spark, arguments.input, arguments.values, settings)
    scores = evaluate(
        source.without_other_columns(), settings, arguments[ON_INVALID], timer, arguments[MIN_ROWS]
    )
    if arguments[JSON]:
        return json.dumps(asdict(scores))
    margin = f" ± {scores.silhouette_margin:.2g}" if scores.silhouette_margin else ""
    meanings = {
        "silhouette": f"{margin}  (from -1 to 1; higher is better)",
        "davies_bouldin": "  (lower is better)",
        "calinski_harabasz": "  (higher is better)",
    }
    if arguments[TRUTH]:
        meanings |= {"ari": "  (1 is the truth; 0 is chance)", "nmi": "  (from 0 to 1)"}
    lines = [
        f"{scores.rows:,} rows: {scores.clusters:,} clusters, "
        f"{scores.noise:,} noise, {scores.unlabelled:,} unlabelled"
    ]
    for name, meaning in meanings.items():
        value = getattr(scores, name)
        lines.append(f"{name:<18} " + ("undefined" if value is None else f"{value:.6g}{meaning}"))
    return "\n".join(lines)


def _of_graph(spark: Session, arguments: Arguments, settings: EdgeSettings, timer: Timer) -> str:
    """Score the labels of the nodes of an edge list."""
    refuse_with_edges({TRUTH.name: arguments[TRUTH]})
    table = open_input(spark, arguments.input, arguments.values, arguments[EDGES]).table
    require_room(spark, table, Method.bytes_per_edge)
    source = table.edges(arguments[EDGES], arguments[MISSING] or ())
    labelled = open_location(spark, arguments[LABELS], ReadOptions(), ["node", arguments[CLUSTER]])
    scores = evaluate_graph(
        EdgeInput(source, settings, arguments[ON_INVALID], arguments[MIN_ROWS]),
        read_node_labels(labelled.table, arguments[CLUSTER]),
        arguments[RESOLUTION],
        arguments[PARTITIONS],
        timer,
    )
    if arguments[JSON]:
        return json.dumps(asdict(scores))
    return (
        "{nodes:,} nodes and {edges:,} edges: {clusters:,} clusters, {noise:,} noise, "
        "{unlabelled:,} unlabelled\n"
        "modularity         {modularity:.6g}  (at most 1; higher is better)\n"
        "cut                {cut:.6g}\n"
        "normalized_cut     {normalized_cut:.6g}  (lower is better)"
    ).format(**asdict(scores))
