"""Scores given labels on an edge list."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_types import is_number, plain
from cardume.data.graph.checking import EdgeInput
from cardume.data.graph.edge_list import read_graph
from cardume.data.graph.nodes import are_whole_numbers, as_ids, as_whole_numbers, of_one_kind
from cardume.engine.scope import cache_scope
from cardume.errors import InputError
from cardume.methods.graphs.cuts import cut_statistics
from cardume.numeric.arrays import Ints
from cardume.options.shared import RESOLUTION
from cardume.progress import Timer

_NOISE, _UNLABELLED = -1, -2


@dataclass(frozen=True)
class GraphScores:
    """How well some labels divide a graph. A node that is noise or has no label counts as alone."""

    nodes: int
    edges: int
    clusters: int
    noise: int
    unlabelled: int
    modularity: float
    cut: float
    normalized_cut: float


def evaluate_graph(
    given: EdgeInput,
    labels: pa.Table,
    resolution: float | None,
    partitions: int | None = None,
    timer: Timer | None = None,
) -> GraphScores:
    """Score the column `cluster` of `labels`, whose `node`, and perhaps `side`, say whose each is.

    Without `node`, the labels are those of all the graph's nodes by rising id.
    """
    resolution = RESOLUTION.check(resolution)
    with cache_scope():
        read = read_graph(given, partitions, timer or Timer())
        codes = _of_nodes(read.nodes, labels, given.source.is_text)
        figures = cut_statistics(read.with_weights_as("similarity"), codes.clip(_NOISE), resolution)
    return GraphScores(
        nodes=len(codes),
        edges=read.statistics["edges"],
        clusters=len(np.unique(codes[codes >= 0])),
        noise=int(np.sum(codes == _NOISE)),
        unlabelled=int(np.sum(codes == _UNLABELLED)),
        modularity=figures["modularity"],
        cut=figures["cut"],
        normalized_cut=figures["normalized_cut"],
    )


def _of_nodes(nodes: pa.RecordBatch, labels: pa.Table, is_text: bool) -> Ints:
    """Return a code for each node's label: from 0 for a cluster, or else `_NOISE` or `_UNLABELLED`."""
    codes = _encoded(plain(labels["cluster"].combine_chunks()))
    if "node" not in labels.column_names:
        if len(codes) != len(nodes):
            raise InputError(f"there are {len(codes):,} labels for {len(nodes):,} nodes")
        return codes

    ids = as_ids(plain(labels["node"].combine_chunks()), is_text or is_number(nodes["node"].type))
    if pa.types.is_integer(nodes["node"].type) and are_whole_numbers(ids, untyped=True):
        ids = as_whole_numbers(ids)
    ours, theirs = of_one_kind([plain(nodes["node"]), ids], or_text=True)
    if "side" in nodes.schema.names:
        if "side" not in labels.column_names:
            raise InputError("the labels of a bipartite graph need the column side")
        ours = _with_sides(nodes["side"], ours)
        theirs = _with_sides(labels["side"].combine_chunks(), theirs)

    places = pc.index_in(theirs, ours).fill_null(-1).to_numpy()
    if (places < 0).all():
        raise InputError("the labels name none of the graph's nodes")
    found = np.full(len(nodes) + 1, _UNLABELLED, np.int32)
    found[places] = codes
    if (clashes := np.flatnonzero((found[places] != codes) & (places >= 0))).size:
        raise InputError(f"the node {ids[clashes[0]].as_py()!r} has two different labels")
    return found[:-1]


def _with_sides(sides: pa.Array, ids: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(sides.cast(pa.string()), ids.cast(pa.string()), " ")


def _encoded(clusters: pa.Array) -> Ints:
    """Return a code for each label, of any type. -1 and -2 keep their meanings, also as text."""
    encoded = as_ids(clusters, untyped=True).dictionary_encode()
    texts = encoded.dictionary.cast(pa.string()).to_numpy(zero_copy_only=False)
    codes = np.append(np.arange(len(texts), dtype=np.int32), np.int32(_UNLABELLED))
    for special in (_NOISE, _UNLABELLED):
        codes[:-1][np.isin(texts, [f"{special}", f"{special}.0"])] = special
    return codes[encoded.indices.fill_null(-1).to_numpy()]
