"""`cardume predict`."""

from cardume.cli.arguments import Arguments
from cardume.cli.destination import Destination
from cardume.cli.inputs import open_input, require_room
from cardume.cli.options import MODEL, NAMES
from cardume.cli.side_tables import read_names
from cardume.data.layout import Columns
from cardume.data.names import model_features
from cardume.engine.sessions import Session
from cardume.io.models import ModelFolder
from cardume.io.read.table import TableSource
from cardume.io.storage.locations import locate
from cardume.options.inputs import MIN_ROWS, ON_INVALID
from cardume.options.shared import PARTITIONS
from cardume.progress import Timer
from cardume.run.models import FittedModel
from cardume.run.predict import PredictRequest, predict


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Label INPUT with a saved model, write OUTPUT, and return the line for standard output."""
    folder = ModelFolder(spark, *locate(spark, arguments[MODEL]))
    fitted = FittedModel.load(folder)
    names = None
    if arguments[NAMES]:
        names = read_names(spark, arguments[NAMES], fitted.numbering)

    columns = Columns.from_values(arguments.values)
    features = model_features(columns.features or fitted.features, fitted.features)
    opened = open_input(spark, arguments.input, arguments.values, features)
    table, layout = opened.table, fitted.find_columns(opened.table, columns)
    require_room(spark, table, layout=layout)
    if arguments[PARTITIONS]:
        table = table.in_parts(arguments[PARTITIONS])
    request = PredictRequest(
        fitted,
        TableSource(table, layout, arguments.input),
        on_invalid=arguments[ON_INVALID],
        partitions=arguments[PARTITIONS],
        min_rows=arguments[MIN_ROWS],
        names=names,
        describe_clusters=True,
    )

    destination = Destination.checked(spark, arguments, opened, layout, table.schema, request.added)
    destination.output.refuse_if_contains("the model", [folder.uri, f"{folder.uri}/model"])
    with destination.locked(), predict(request, timer) as result:
        found = layout.time_and_keys
        parameters = {"scale": fitted.model.space.scale, "group_by": list(found.group_by) or None}
        parameters |= {"time": found.time, "date_order": found.date_order}
        counts = destination.publish(result, {**arguments.values, **parameters})
        return (
            "{counts}; {misfit_share:.1%} fit no cluster well ({training_misfit_share:.1%} in "
            "training); the shares moved by {moved_share:.1%}"
        ).format(counts=counts, **result.summary["drift"])
