"""Reads a table of the labels of a graph's nodes at the driver."""

import pyarrow as pa

from cardume.data.graph.nodes import MAX_NODES
from cardume.data.names import position_of
from cardume.errors import InputError
from cardume.io.read.columns import find_named
from cardume.io.read.table import InputTable
from cardume.spelling import spell


def read_node_labels(table: InputTable, cluster: str) -> pa.Table:
    """Return the columns `node`, `cluster` and perhaps `side`. The table calls the second `cluster`."""
    schema = table.fields.schema
    wanted = {"node": "node", "cluster": cluster}
    positions = {role: find_named(name, schema, "labels") for role, name in wanted.items()}
    if (side := position_of("side", schema.names)) is not None:
        positions["side"] = side
    labels = table.head(list(positions.values()), MAX_NODES + 1)
    if len(labels) > MAX_NODES:
        raise InputError(f"{spell('labels')} is past the limit of {MAX_NODES:,} nodes")
    return labels.rename_columns(list(positions))
