"""The result of a method on an edge list."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from cardume.local.results import RunResult
from cardume.local.running import Run
from cardume.numeric.arrays import Floats, stack_columns


@dataclass(frozen=True, kw_only=True)
class GraphResult(RunResult):
    """The clusters of a graph, from any function that was given `edges=`.

    Attributes
    ----------
    nodes : ndarray of shape (n,)
        Each node's id once, rising. In a bipartite graph the sources come before the targets.
    sides : ndarray of shape (n,), or None
        In a bipartite graph, whether each node is a "source" or a "target".
    labels : ndarray of shape (n,)
        Each node's cluster, numbered from 0 by falling size, or -1 if `spectral` set it aside.
    figures : dict
        The run's statistics, as in the command's summary. All methods give `edges`. `kmedoids` adds
        `loss`, `mst` adds `length`, and `spectral` adds `eigenvalues`, `cut`, `normalized_cut`,
        `components` and `set_aside`.
    modularity : float or None
        From `communities` and `spectral`, the modularity of the clusters.
    medoids : ndarray of shape (k,), or None
        From `kmedoids`, the medoids' ids.
    distances : ndarray of shape (n,), or None
        From `kmedoids`, each node's distance to its medoid.
    linkage : ndarray of shape (n - 1, 4), or None
        From `hierarchical`, the tree in SciPy's format. Leaf i is `nodes[i]`.

    Examples
    --------
    >>> from cardume import local
    >>> roads = [("a", "b", 1.0), ("b", "c", 2.0), ("c", "d", 9.0)]
    >>> found = local.mst(edges=roads, k=2, weights_are="distance")
    >>> found.nodes.tolist(), found.labels.tolist(), found.figures["length"]
    (['a', 'b', 'c', 'd'], [0, 0, 0, 1], 12.0)
    """

    nodes: np.ndarray
    sides: np.ndarray | None
    figures: dict[str, Any]
    modularity: float | None = None
    medoids: np.ndarray | None = None
    distances: Floats | None = None
    linkage: Floats | None = field(default=None, repr=False)


def graph_result(done: Run) -> GraphResult:
    """Return the nodes with their labels."""
    found = done.result.clustering
    blocks: list[Any] = done.result.labelled.collect()
    nodes = pa.Table.from_batches([labelled.block.batch for labelled in blocks])
    cells = {name: nodes[name].to_numpy() for name in nodes.column_names}
    columns = stack_columns([labelled.columns for labelled in blocks])
    medoids = getattr(found, "cluster_columns", {}).get("medoid_node")
    return GraphResult(
        nodes=np.require(cells["node"], requirements="W"),
        sides=cells.get("side"),
        labels=columns["cluster"],
        figures=found.statistics,
        modularity=found.statistics.get("modularity"),
        medoids=None if medoids is None else medoids.to_numpy(zero_copy_only=False),
        distances=columns.get("distance"),
        linkage=found.linkage(),
        _run=done,
    )
