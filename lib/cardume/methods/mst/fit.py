"""Clusters from the minimum spanning tree: remove its longest edges, and keep the pieces.

The exact tree over the distinct points is found tile by tile (`trees/tiled.py`). The driver then
removes either the k - 1 longest edges, or those more than `cut_outliers` standard deviations above
the mean length. Each row takes the label of its point.
"""

import math

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.graph.edge_list import InputGraph
from cardume.data.sources import Table
from cardume.methods.clustering import FitContext
from cardume.methods.gather import on_driver_if_small
from cardume.methods.graphs.clustering import nodes_as_leaves, with_node_table
from cardume.methods.graphs.paths import spanning_forest
from cardume.methods.mst.settings import MSTSettings
from cardume.methods.trees.clustering import LeafClustering, cut_tree
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.methods.trees.tiled import build_spanning_tree, space_to_span
from cardume.methods.trees.unit import in_own_unit
from cardume.numeric.arrays import Floats
from cardume.progress import Timer


def fit_mst(table: Table, settings: MSTSettings, context: FitContext) -> LeafClustering:
    """Build the minimum spanning tree, at the driver if the points are few, and cut it."""

    def cluster(rows: Rows) -> LeafClustering:
        # Hashes of the points break ties, and must not depend on the input's unit.
        space = in_own_unit(space_to_span(rows, settings), rows)
        spanned = build_spanning_tree(
            rows, context.timer, space, min_points=1, partitions=settings.partitions
        )
        height = outlier_height(spanned.lengths, rows.count - 1, settings.cut_outliers)
        statistics = {"length": float(spanned.lengths.sum())} | spanned.statistics
        tree = Dendrogram(spanned.ends, spanned.lengths)
        return cut_tree(spanned.leaves, tree, settings.k, height, statistics, keep_tree=False)

    return on_driver_if_small(table.rows, settings.partitions, cluster, spans=True)


def mst_of_graph(given: InputGraph, settings: MSTSettings, timer: Timer) -> LeafClustering:
    """Cut the minimum spanning forest, which has a tree for each connected component."""
    with timer.phase("span", "spanning the graph"):
        tree = spanning_forest(given.with_weights_as("distance"))
    lengths = tree.heights[np.isfinite(tree.heights)]
    height = outlier_height(lengths, len(lengths), settings.cut_outliers)
    statistics = {"length": float(lengths.sum())}
    leaves = nodes_as_leaves(given)
    found = cut_tree(
        leaves, tree, settings.k, height, statistics, keep_tree=False, leaves_are="nodes"
    )
    return with_node_table(given, found)


def outlier_height(lengths: Floats, edges: int, deviations: float | None) -> float | None:
    """Return the mean length plus `deviations` standard deviations, or None if that option is None.

    `edges` also counts the edges of length zero between copies of a row, which `lengths` leaves out.
    """
    if deviations is None:
        return None
    mean = lengths.sum() / max(edges, 1)
    squares = ((lengths - mean) ** 2).sum() + (edges - len(lengths)) * mean**2
    return (mean + deviations * math.sqrt(squares / max(edges, 1))) * (1 + 1e-12)
