"""`cardume cut`."""

from dataclasses import replace

from cardume.cli.arguments import Arguments
from cardume.cli.destination import Destination
from cardume.cli.inputs import open_result_rows
from cardume.engine.sessions import Session
from cardume.errors import InputError
from cardume.io.read.results import read_tree
from cardume.io.storage.locations import locate
from cardume.io.write.publish import Output
from cardume.methods.hierarchical.settings import CutSettings
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.progress import Timer
from cardume.run.cut import CutRequest, cut


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Cut the tree of RESULT again, write OUTPUT, and return the line for standard output."""
    earlier = Output(*locate(spark, arguments.input), arguments.input, overwrite=False)
    summary = earlier.read_summary()
    if "leaves" not in summary:
        raise InputError(f"{arguments.input} has no tree; `cardume hierarchical` writes one")
    parameters = summary["parameters"]
    opened, source = open_result_rows(spark, earlier, parameters, "leaf")
    request = CutRequest(
        source,
        Dendrogram.from_linkage(read_tree(earlier, summary["leaves"]), summary["floor"]),
        CutSettings.from_values(arguments.values),
        column_prefix=parameters["column_prefix"],
        micro_clusters=summary.get("micro_clusters"),
        representatives=parameters.get("representatives"),
        scale=parameters["scale"],
    )

    inherited = {
        name: parameters.get(name)
        for name in ("column_prefix", "missing", "scale", "representatives")
    }
    arguments = replace(arguments, values={**arguments.values, **inherited})
    destination = Destination.checked(
        spark, arguments, opened, source.layout, opened.table.schema, added={}
    )
    with destination.locked(), cut(request, timer) as result:
        return destination.publish(result, arguments.values) + result.method.outcome(result.summary)
