"""Turns labels for the nodes of an edge list into rows.

The tree methods and spectral clustering label *leaves*: distinct points, or here the nodes.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.blocks import LabelledBlock
from cardume.data.graph.edge_list import InputGraph
from cardume.data.layout import NO_FEATURES
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.methods.graphs.cuts import edges_between
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.leaves import Leaves

_NODES_PER_BLOCK = 1_000_000


def nodes_as_leaves(given: InputGraph) -> Leaves:
    """Return the nodes as leaves that have one row each. Of two nodes, the lower id comes first."""
    count = len(given.nodes)
    keys = np.arange(count, dtype=np.uint64)
    return Leaves(np.ones(count, np.int64), keys, partial(_label_nodes, given))


def with_node_table(given: InputGraph, found: LeafClustering) -> LeafClustering:
    """Complete a clustering of the nodes with their table and with the graph's statistics."""
    between = {}
    if "edges_between" not in found.statistics:
        between["edges_between"] = edges_between(given.graph, found.labels)
    table = Table.made_by_method(found.labelled, len(given.nodes), given.nodes.schema)
    return replace(found, table=table, statistics=given.statistics | found.statistics | between)


def _label_nodes(given: InputGraph, columns: dict[str, Any]) -> Dataset[LabelledBlock]:
    """Return the node table as labelled blocks, given columns with a value for each node."""
    nodes = given.nodes
    blocks = []
    for rows in np.array_split(np.arange(len(nodes)), math.ceil(len(nodes) / _NODES_PER_BLOCK)):
        labels = {name: values[rows] for name, values in columns.items()}
        blocks.append(LabelledBlock(ArrowBlock(nodes.take(rows), NO_FEATURES), labels))
    return given.batches.parallelize(blocks)
