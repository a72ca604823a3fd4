"""Spectral clustering of points, through their neighbour graph, or of an edge list.

Each distinct point is first joined to its nearest neighbours. The nodes are embedded by the
eigenvectors of the Laplacian's k smallest eigenvalues, and k-means clusters the embedding. A node
whose embedding is almost zero takes the label across its heaviest edge.

Tiny connected components are not embedded: for points they join the nearest cluster, and for an edge
list they are noise. If k or more components remain, none is split. For points, the nearest are merged
until k are left. For an edge list, the k - 1 largest get a cluster each, and the rest share one.

The edges lie in shards, and the driver holds a few values for each node. `partition.py` has the
steps.
"""

from dataclasses import replace

from cardume.data.blocks import Rows
from cardume.data.graph.edge_list import InputGraph
from cardume.data.graph.shards import Graph
from cardume.data.sources import Table
from cardume.errors import InputError
from cardume.methods.clustering import FitContext
from cardume.methods.gather import on_driver_if_small
from cardume.methods.graphs.clustering import nodes_as_leaves, with_node_table
from cardume.methods.graphs.cuts import cut_statistics, edges_between
from cardume.methods.neighbor_graph.build import similarity_graph
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.methods.spectral.partition import partition
from cardume.methods.spectral.positions import Positions
from cardume.methods.spectral.settings import SpectralSettings
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.leaves import Leaves, number_by_size
from cardume.progress import Timer
from cardume.spelling import spell


def fit_spectral(table: Table, settings: SpectralSettings, context: FitContext) -> LeafClustering:
    """Join each distinct point to its nearest neighbours, and partition that graph."""
    of_graph = NeighborGraphSettings.from_values(settings.values())

    def cluster(rows: Rows) -> LeafClustering:
        graph, leaves, statistics = similarity_graph(rows, context.timer, of_graph)
        found = _cluster(graph, leaves, Positions(rows, leaves, settings), settings, context.timer)
        statistics |= found.statistics
        statistics["edges_between"] = edges_between(graph, found.labels)
        graph.shards.release()
        return replace(found, statistics=statistics)

    return on_driver_if_small(table.rows, settings.partitions, cluster, recall=settings.recall)


def spectral_of_graph(
    given: InputGraph, settings: SpectralSettings, timer: Timer
) -> LeafClustering:
    """Partition the graph of an edge list."""
    graph = given.with_weights_as("similarity")
    is_geometric = given.settings.symmetrize == "geometric"
    if is_geometric and not given.statistics["edges"] and settings.k != graph.nodes:
        raise InputError(
            "the graph has no edges with weight; "
            f"{spell('symmetrize', 'geometric')} drops those given one way"
        )
    return with_node_table(given, _cluster(graph, nodes_as_leaves(given), None, settings, timer))


def _cluster(
    graph: Graph,
    leaves: Leaves,
    positions: Positions | None,
    settings: SpectralSettings,
    timer: Timer,
) -> LeafClustering:
    """Partition the graph, number its clusters by falling size, and label the rows."""
    labels, statistics = partition(graph, leaves.copies, positions, timer, settings)
    labels, count = number_by_size(labels, leaves.copies, leaves.keys)
    return LeafClustering(
        labelled=leaves.label({"cluster": labels}),
        count=count,
        statistics=statistics | cut_statistics(graph, labels),
        labels=labels,
    )
