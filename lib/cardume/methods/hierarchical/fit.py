"""Hierarchical clustering: build a tree of merges, and cut it.

The driver holds the tree. Its *leaves* are the distinct points, or groups of them under micro-clusters
and divisive linkage. Each row takes its leaf's label.

Single linkage is the minimum spanning tree, which is found tile by tile. Ward's, complete and average
linkage merge the two nearest clusters in turn, at the driver. If the distinct points are too many for
that, the user can ask for *micro-clusters*: k-means centres that stand for them as the leaves. Divisive
linkage works downwards instead, and splits the cluster with the greatest sum of squares by 2-means.
"""

from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.graph.edge_list import InputGraph
from cardume.data.scaling import fit_space
from cardume.data.sources import Table
from cardume.errors import InputError
from cardume.methods.clustering import FitContext
from cardume.methods.gather import on_driver_if_small
from cardume.methods.graphs.clustering import nodes_as_leaves, with_node_table
from cardume.methods.graphs.paths import Paths, spanning_forest
from cardume.methods.hierarchical.chain import matrix_linkage
from cardume.methods.hierarchical.linkage import link
from cardume.methods.hierarchical.settings import HierarchicalSettings
from cardume.methods.kmeans.splits import MAX_LEAVES
from cardume.methods.trees.clustering import LeafClustering, cut_tree
from cardume.methods.trees.dendrogram import Dendrogram, check_k_covers_components
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.tiled import build_spanning_tree, space_to_span
from cardume.methods.trees.unit import in_own_unit
from cardume.progress import Timer
from cardume.spelling import spell


def fit_hierarchy(
    table: Table, settings: HierarchicalSettings, context: FitContext
) -> LeafClustering:
    """Build the tree of the points, at the driver if they are few, and cut it."""
    if settings.linkage == "divisive" and (settings.k or 0) > MAX_LEAVES:
        raise InputError(f"{spell('k')} is past the limit of {MAX_LEAVES:,} for divisive linkage")

    def cluster(rows: Rows) -> LeafClustering:
        build = _single_linkage if settings.linkage == "single" else _other_linkage
        leaves, tree, statistics = build(rows, settings, context.timer)
        return cut_tree(leaves, tree, settings.k, settings.height, statistics, keep_tree=True)

    return on_driver_if_small(
        table.rows, settings.partitions, cluster, settings.linkage == "single"
    )


def _single_linkage(
    rows: Rows, settings: HierarchicalSettings, timer: Timer
) -> tuple[Leaves, Dendrogram, dict[str, Any]]:
    """Return the leaves, tree and statistics of single linkage, from the minimum spanning tree."""
    # Hashes of the points break ties, and must not depend on the input's unit.
    space = in_own_unit(space_to_span(rows, settings), rows)
    spanned = build_spanning_tree(rows, timer, space, min_points=1, partitions=settings.partitions)
    return spanned.leaves, Dendrogram(spanned.ends, spanned.lengths), spanned.statistics


def _other_linkage(
    rows: Rows, settings: HierarchicalSettings, timer: Timer
) -> tuple[Leaves, Dendrogram, dict[str, Any]]:
    """Return the leaves, tree and statistics of a linkage that the driver builds."""
    space = fit_space(rows, settings.distance, settings.scale)
    leaves, tree, of_micro_clusters = link(rows, timer, space, settings)
    return leaves, tree, {"micro_clusters": len(leaves.copies)} if of_micro_clusters else {}


def hierarchy_of_graph(
    given: InputGraph, settings: HierarchicalSettings, timer: Timer
) -> LeafClustering:
    """Build the tree of the nodes and cut it. Components of the graph meet at an infinite height."""
    graph = given.with_weights_as("distance")
    if settings.linkage == "single":
        with timer.phase("span", "spanning the graph"):
            tree = spanning_forest(graph)
    else:
        paths = Paths.of(graph, f"{settings.linkage} linkage")
        check_k_covers_components(settings.k, paths.components)
        with timer.phase("link", f"merging {graph.nodes:,} nodes by their shortest paths"):
            distances = paths.distances(np.arange(graph.nodes), 2 * paths.longest)
            tree = matrix_linkage(distances, settings.linkage == "average")
            tree.heights[graph.nodes - paths.components :] = np.inf
    leaves = nodes_as_leaves(given)
    found = cut_tree(
        leaves, tree, settings.k, settings.height, {}, keep_tree=True, leaves_are="nodes"
    )
    return with_node_table(given, found)
