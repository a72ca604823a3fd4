"""Communities that maximise modularity, by the Leiden algorithm (Traag, Waltman and van Eck 2019).

Points first become their neighbour graph. A graph of up to `DRIVER_EDGES` edges is gathered, and the
driver runs the algorithm as published (`leiden.py`). A larger one is first shrunk where it lies: its
nodes move into small groups, in passes (`passes.py`), and each group becomes a node. The communities of
that graph are then carried back, and the nodes move again between them. Last, any community that has
come apart is split, which can only raise the modularity.

The way depends on the graph alone, and never on the engine, so the labels do not either.
"""

from dataclasses import replace

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.graph.edge_list import InputGraph
from cardume.data.graph.shards import Graph, Shard
from cardume.data.sources import Table
from cardume.methods.communities.leiden import leiden
from cardume.methods.communities.passes import Level, aggregate, form_groups, polish
from cardume.methods.communities.settings import CommunitiesSettings
from cardume.methods.gather import on_driver_if_small
from cardume.methods.graphs.clustering import nodes_as_leaves, with_node_table
from cardume.methods.graphs.cuts import cut_statistics, edges_between
from cardume.methods.neighbor_graph.build import similarity_graph
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.leaves import Leaves, number_by_size
from cardume.numeric.arrays import Ints
from cardume.numeric.jit import kernel
from cardume.progress import Timer

# A change to this changes the labels of the graphs between the two values.
DRIVER_EDGES = 12_000_000
_LEAST_SHRINKING = 0.95  # the most groups, for each node, that are worth another level


def fit_communities(table: Table, settings: CommunitiesSettings, timer: Timer) -> LeafClustering:
    """Join each distinct point to its nearest neighbours, and find the communities of that graph."""
    of_graph = NeighborGraphSettings.from_values(settings.values())

    def cluster(rows: Rows) -> LeafClustering:
        graph, leaves, statistics = similarity_graph(rows, timer, of_graph)
        found = _cluster(graph, leaves, settings, timer, rows.slots)
        graph.shards.release()
        return replace(found, statistics=statistics | found.statistics)

    return on_driver_if_small(table.rows, settings.partitions, cluster, recall=settings.recall)


def communities_of_graph(
    given: InputGraph, settings: CommunitiesSettings, timer: Timer
) -> LeafClustering:
    """Find the communities of an edge list."""
    graph = given.with_weights_as("similarity")
    return with_node_table(
        given, _cluster(graph, nodes_as_leaves(given), settings, timer, given.slots)
    )


def _cluster(
    graph: Graph, leaves: Leaves, settings: CommunitiesSettings, timer: Timer, slots: int
) -> LeafClustering:
    """Partition the graph, number its communities by falling size, and label the rows."""
    random = np.random.default_rng(settings.seed % 2**64)
    with graph.for_passes() as graph:
        labels = _partition(Level.of(graph, settings.resolution, slots), random, timer)
        with timer.phase("measure", "measuring the communities"):
            connected = graph.components(lambda shard: _within(shard, labels))
            numbers, count = number_by_size(connected, leaves.copies, leaves.keys)
            statistics = cut_statistics(graph, numbers, settings.resolution)
            statistics["edges_between"] = edges_between(graph, numbers)
    return LeafClustering(
        labelled=leaves.label({"cluster": numbers}),
        count=count,
        statistics=statistics,
        labels=numbers,
    )


def _partition(level: Level, random: np.random.Generator, timer: Timer) -> Ints:
    """Return each node's community. A graph that is too large is shrunk, and partitioned likewise."""
    nodes = level.graph.nodes
    if level.edges <= DRIVER_EDGES or not level.volumes.any():
        with timer.phase("leiden", f"finding the communities of {nodes:,} nodes"):
            return leiden(level.graph.gathered(), level.volumes, level.resolution, random)

    with timer.phase("group", f"moving {nodes:,} nodes into groups"):
        groups = form_groups(level, random, limited=True)
        if groups.max() + 1 >= _LEAST_SHRINKING * nodes:
            groups = form_groups(level, random, limited=False)
    if groups.max() + 1 < _LEAST_SHRINKING * nodes:
        with aggregate(level, groups, timer) as of_groups:
            groups = _partition(of_groups, random, timer)[groups]
    with timer.phase("polish", f"moving {nodes:,} nodes between communities"):
        return polish(level, groups)


def _within(shard: Shard, labels: Ints) -> Shard:
    """Return the shard with a loop, which joins nothing, for each edge between communities."""
    return shard._replace(targets=_targets_within(*shard[:3], labels))


@kernel
def _targets_within(first: int, starts: Ints, targets: Ints, labels: Ints) -> Ints:
    """Return the (arcs,) targets, with the source in place of each that has another label."""
    kept = np.empty_like(targets)
    for row in range(len(starts) - 1):
        node = first + row
        for arc in range(starts[row], starts[row + 1]):
            kept[arc] = targets[arc] if labels[targets[arc]] == labels[node] else node
    return kept
