"""Spectral clustering (von Luxburg 2007), with the regularisation of Qin and Rohe (2013).

Only the *kept* nodes are embedded: those outside tiny components and outside *fragments*, which are
clumps of points with only faint ties to the rest (`fragments.py`). A *piece* is a connected
component of the graph that is left when the fragments' edges and negligible ones are dropped.
"""

from functools import partial
from typing import Any

import numpy as np

from cardume.data.array_blocks import array_rows
from cardume.data.graph.shards import Arcs, Graph, Shard
from cardume.errors import InputError
from cardume.methods.clustering import FitContext
from cardume.methods.kmeans.fit import find_centres
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.methods.spectral.components import in_large_component, join_along_tree, largest_apart
from cardume.methods.spectral.eigen import Eigenpairs, smallest_eigenpairs
from cardume.methods.spectral.eigengap import MAX_AUTO, before_widest_gap, choose_k
from cardume.methods.spectral.fragments import find_fragments, without
from cardume.methods.spectral.laplacian import open_laplacian
from cardume.methods.spectral.positions import Positions
from cardume.methods.spectral.settings import SpectralSettings, default_regularization
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.progress import Timer
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.sphere import unit_rows

_FAINT = 1e-3  # of a typical row of the embedding; a shorter one is within the solver's error
_SETTLE_ALL = 50_000  # nodes, up to which `auto` waits for every eigenvalue


def partition(
    graph: Graph,
    copies: Ints,
    positions: Positions | None,
    timer: Timer,
    settings: SpectralSettings,
) -> tuple[Ints, dict[str, Any]]:
    """Return each node's cluster, and statistics for the summary.

    `copies` is the number of rows at each node. An edge list has no `positions`, and its tiny
    components are set aside with the cluster -1.
    """
    k = None if isinstance(settings.k, str) else settings.k
    has_edges = positions is None
    _refuse_too_many(k, graph.nodes, has_edges)
    regularization = settings.regularization
    if regularization is None:
        regularization = default_regularization(settings.laplacian, has_edges)

    with timer.phase("components", "finding the connected components"):
        pruned = graph.changed(lambda shard: shard.only(shard.weights > 0))
        component = piece = pruned.components()
        if component.max() + 1 == graph.nodes and k != graph.nodes:
            raise InputError("the graph has no edges with weight")
        room = 0 if regularization else k or MAX_AUTO - 1
        kept = in_large_component(component, k, room)
        components = len(np.unique(component[kept]))
        fragments = np.zeros(graph.nodes, np.bool_)
        if positions and components < (k or MAX_AUTO):
            fragments = find_fragments(graph, component, positions, k) & kept
            pruned = graph.changed(partial(without, fragments))
            piece = pruned.components()
            kept &= ~fragments
        pieces = len(np.unique(piece[kept]))

    with timer.phase("embed", f"finding the eigenvectors of {kept.sum():,} nodes"):
        degrees = pruned.by_node(lambda shard: shard.totals(shard.weights))
        degrees = degrees + regularization * degrees[kept].mean()
        if not regularization and pieces >= (k or MAX_AUTO + 1):
            zeros = np.zeros(pieces)  # each piece has an eigenvalue of zero
            pairs = Eigenpairs(zeros, zeros[: MAX_AUTO + 1], np.empty((0, 0)), 0)
        else:
            pairs = _embed(pruned, kept, degrees, k, has_edges, settings)
        k = k or choose_k(pairs, components, positions is not None)

    with timer.phase("group", "grouping the embedded nodes"):
        labels = np.full(graph.nodes, -1, np.int32)
        if pieces < k:
            labels[kept] = _group(pairs, k, piece[kept], degrees[kept], copies[kept], settings)
        else:
            labels[kept] = piece[kept] if positions else largest_apart(piece[kept], k)
        labels = _follow_ties(graph, labels, (kept | fragments) & (labels < 0))
        if positions and (pieces > k or labels.min() < 0):
            labels = _join_by_distance(labels, component, positions, k)

    aside = {"components": len(np.unique(component[labels < 0])), "nodes": int((labels < 0).sum())}
    return labels, {
        "eigenvalues": pairs.values[: max(2 * k, MAX_AUTO + 1)].tolist(),
        "regularization": regularization,
        "products": pairs.products,
        "components": int(component.max()) + 1,
        "set_aside": aside | {"as": "noise, cluster -1: too small to be a cluster of their own"},
        "noise": int(copies[labels < 0].sum()),
    }


def _refuse_too_many(k: int | None, nodes: int, has_edges: bool) -> None:
    if (k or 2) > nodes:
        thing = "node" if has_edges else "distinct point"
        things = f"{thing}s" if nodes > 1 else thing
        raise InputError(
            f"the input has {nodes:,} {things}, but {k or 'at least 2'} clusters were asked for"
        )


def _embed(
    graph: Graph,
    kept: Flags,
    degrees: Floats,
    k: int | None,
    has_edges: bool,
    settings: SpectralSettings,
) -> Eigenpairs:
    """Return the k smallest eigenpairs of the kept nodes' Laplacian, or enough to choose k from."""
    random = np.random.default_rng(settings.seed % 2**64)
    with open_laplacian(graph, kept, degrees, settings.laplacian != "unnormalized") as laplacian:
        if k:
            return smallest_eigenpairs(laplacian, k, random)
        count = min(MAX_AUTO + 1, laplacian.size)

        def must_converge(values: Floats, residuals: Floats) -> int:
            """Return how many must converge. In a large graph, those past a clear gap may be rough."""
            gap = before_widest_gap(values, not has_edges)
            is_clear = residuals[gap:].max() < (values[gap] - values[gap - 1]) / 10
            return gap if is_clear and laplacian.size > _SETTLE_ALL else count

        return smallest_eigenpairs(laplacian, count, random, must_converge if count > 2 else None)


def _group(
    pairs: Eigenpairs,
    k: int,
    component: Ints,
    degrees: Floats,
    copies: Ints,
    settings: SpectralSettings,
) -> Ints:
    """Cluster the embedded nodes by k-means. A node whose row is too short to place gets -1."""
    component = np.unique(component, return_inverse=True)[1]

    # A component that no vector reaches is a cluster of its own, and takes the place of one.
    used = k + 1
    unreached = np.zeros(1, np.bool_)
    while used > k - unreached.sum():
        used = k - int(unreached.sum())
        vectors = pairs.vectors[:, :used]
        squares = np.einsum("ij,ij->i", vectors, vectors, dtype=float)
        unreached = np.bincount(component, squares) < 0.01
    labels = np.where(unreached, used + np.cumsum(unreached) - 1, -1)[component]
    clear = (labels < 0) & (squares > _FAINT**2 * np.median(squares[labels < 0]))
    clear &= squares > 1e-12 * squares.max()

    points = pairs.vectors[clear, :used].astype(np.float64)
    if settings.laplacian == "symmetric":
        points = unit_rows(points)
    elif settings.laplacian == "random-walk":
        points *= np.where(degrees > 0, degrees / degrees.max(), 1)[clear, None] ** -0.5
    rows = array_rows(points, copies[clear] if copies.max() > 1 else None)
    fit = find_centres(
        rows, KMeansSettings(k=used, seed=settings.seed), FitContext(Timer(quiet=True))
    )
    labels[clear] = nearest_centres(points, fit.model.points)[0]
    return labels


def _join_by_distance(labels: Ints, component: Ints, positions: Positions, k: int) -> Ints:
    """Merge the nearest groups of points until k are left, and label the points that are in none."""
    ends = positions.spanning_tree()
    # A faint tie is more than none, so the parts of one component are joined first.
    crosses = component[ends[:, 0]] != component[ends[:, 1]]
    return join_along_tree(labels, ends[np.argsort(crosses, kind="stable")], k)


def _follow_ties(graph: Graph, labels: Ints, faint: Flags) -> Ints:
    """Give each connected set of `faint` nodes, such as a chain, its strongest neighbour's label."""
    if not faint.any():
        return labels

    def ties(shard: Shard) -> Arcs:
        arcs = Arcs(shard.sources, shard.targets, shard.weights)
        return arcs.take(faint[arcs.sources] & (labels[arcs.targets] >= 0))

    piece = graph.components(lambda shard: shard.only(faint[shard.sources] & faint[shard.targets]))
    sources, targets, weights = Arcs.stack(graph.shards.map(ties).collect())
    order = np.lexsort((targets, -weights, piece[sources]))
    pieces, strongest = np.unique(piece[sources[order]], return_index=True)
    joined = np.full(piece.max() + 1, -1, np.int32)
    joined[pieces] = labels[targets[order[strongest]]]
    return np.where(faint, joined[piece], labels)
