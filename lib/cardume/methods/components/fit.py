"""Exact connected components of an edge list, in rounds that grow with the logarithm of its lines.

The nodes are numbered where they lie (`numbering.py`). Each task contracts its own edges into a forest,
and a tree of tasks merges the forests by union-find (`forests.py`). The last of them numbers the
components by falling size, and sends the labels to the nodes' shards. The driver sees only counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.blocks import LabelledBlock, Place
from cardume.data.graph.checking import CheckedEdges, EdgeInput
from cardume.data.graph.edge_list import ids_by_side, node_table
from cardume.data.layout import NO_FEATURES
from cardume.data.sources import Table
from cardume.data.weighted import MAX_MAGNITUDE
from cardume.engine.dataset import DRIVER
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError, confirm_count
from cardume.methods.clustering import Clustering
from cardume.methods.components.forests import Forest, merge
from cardume.methods.components.numbering import IdSurvey, Lines, number_nodes
from cardume.methods.components.settings import ComponentsSettings
from cardume.numeric.arrays import Ints
from cardume.numeric.unionfind import number_sets
from cardume.progress import Timer
from cardume.spelling import spell

_PAGE_ROWS = 2**22
_SMALL = 2**16 - 1  # NumPy sorts numbers up to this by radix


class Sizes(NamedTuple):
    """The distinct sizes of the components, falling, and how many components have each."""

    sizes: Ints
    counts: Ints


@dataclass(frozen=True, kw_only=True)
class ComponentClustering(Clustering):
    """The components, whose table follows from their sizes."""

    by_size: Sizes

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        ends = np.cumsum(self.by_size.counts)
        for first in range(0, self.count, _PAGE_ROWS):
            numbers = np.arange(first, min(first + _PAGE_ROWS, self.count), dtype=np.int32)
            sizes = self.by_size.sizes[np.searchsorted(ends, numbers, "right")]
            yield pa.table({"cluster": numbers, "size": sizes})


def fit_components(given: EdgeInput, settings: ComponentsSettings, timer: Timer) -> Clustering:
    """Survey the ids, number the nodes, merge the forests, and label the nodes."""
    _check_threshold(given, settings.threshold)
    bipartite, is_text = given.settings.bipartite, given.source.is_text
    to_lines = partial(_lines, settings.threshold, given.settings.weights_are)

    def survey(edges: CheckedEdges) -> tuple[int, list[IdSurvey]]:
        sides = [IdSurvey.of(ids, is_text) for ids in ids_by_side(edges, bipartite)]
        return _joining(to_lines(edges)), sides

    def pooled(a: Any, b: Any) -> tuple[int, list[IdSurvey]]:
        return a[0] + b[0], list(map(IdSurvey.merge, a[1], b[1]))

    with timer.phase("read", "reading the edges"):
        batches = given.source.read()
        checked = given.check(batches, least_weight=-MAX_MAGNITUDE)
        counts = given.count(checked, survey, pooled)
        joining, sides = counts.measured

    with timer.phase("join", f"joining the nodes of {counts.rows:,} lines"):
        travels = bool(settings.partitions) or not isinstance(batches, ThreadDataset)
        tasks = settings.partitions or given.source.slots
        numbering = number_nodes(checked.map(to_lines), counts.rows, sides, tasks, travels)
        bounds = numbering.bounds
        most_links = 2 * counts.rows - joining if travels else 1
        forest = merge(numbering.links, bounds[-1], most_links)
        _, sent = forest.cache_and_emit(lambda whole: (None, _label(whole, bounds)))
        ((lines, by_size),) = sent.collect()
        confirm_count("edges", counts.rows, lines)
        batches.release()

    no_ids = [side.settled(side.sample[:0]) for side in sides]
    shards = len(bounds) - 1
    to_block = partial(_to_block, no_ids, shards, numbering.least, bounds)
    labelled = (
        (sent.union(numbering.ids) if numbering.ids else sent).group_by_key(shards).map(to_block)
    )
    nodes = int(by_size.sizes @ by_size.counts)
    return ComponentClustering(
        labelled=labelled,
        count=int(by_size.counts.sum()),
        statistics={
            "edges": joining,
            "invalid_edges": counts.invalid,
            "largest": int(by_size.sizes[0]),
            "alone": int(by_size.counts[by_size.sizes == 1].sum()),
        },
        table=Table.made_by_method(labelled, nodes, node_table(no_ids).schema),
        by_size=by_size,
    )


def _check_threshold(given: EdgeInput, threshold: float | None) -> None:
    if threshold is None:
        return
    if not given.has_weights:
        raise InputError(
            f"{spell('threshold')} needs a third column of {spell('edges')}, the weight"
        )
    given.require_kind_of_weights()


def _lines(threshold: float | None, weights_are: str | None, edges: CheckedEdges) -> Lines:
    """Return the lines, with flags for those that are valid and pass the threshold."""
    counts = edges.valid
    if threshold is not None:
        if edges.are_single:  # 0.9 as float32 is below 0.9, and is meant to pass
            threshold = float(np.float32(np.clip(threshold, -3e38, 3e38)))
        is_near = (
            edges.weights <= threshold if weights_are == "distance" else edges.weights >= threshold
        )
        counts = counts & is_near
    if edges.targets.null_count:
        counts = counts & edges.targets.is_valid().to_numpy(zero_copy_only=False)
    return Lines(edges.sources, edges.targets, None if counts.all() else counts)


def _joining(lines: Lines) -> int:
    return len(lines.sources) if lines.counts is None else int(np.count_nonzero(lines.counts))


def _label(forest: Forest, bounds: list[int]) -> Iterator[tuple[int, Any]]:
    """Number the components by falling size, and then by their least nodes. Yield each shard's."""
    component = forest.parent
    sizes = np.zeros(number_sets(component, forest.is_named) + 1, np.int64)
    for first in range(0, len(component), 8 * _PAGE_ROWS):  # as `bincount` makes a copy
        sizes += np.bincount(component[first : first + 8 * _PAGE_ROWS] + 1, minlength=len(sizes))
    sizes = sizes[1:]
    order = np.argsort(_SMALL - np.minimum(sizes, _SMALL).astype(np.uint16), kind="stable")
    large = order[: np.count_nonzero(sizes >= _SMALL)]
    large[:] = large[np.argsort(-sizes[large], kind="stable")]
    numbers = np.full(len(sizes) + 1, -1, np.int32)
    numbers[order] = np.arange(len(sizes), dtype=np.int32)

    sizes = sizes[order]
    starts = np.flatnonzero(np.diff(sizes, prepend=0))
    yield DRIVER, (forest.lines, Sizes(sizes[starts], np.diff(starts, append=len(sizes))))
    for shard, (first, stop) in enumerate(pairwise(bounds)):
        if first < stop:
            yield shard, numbers[component[first:stop]]


def _to_block(
    no_ids: list[pa.Array], shards: int, least: int, bounds: list[int], group: tuple[int, list[Any]]
) -> LabelledBlock:
    """Return a shard's nodes with their labels. `no_ids` has the type of each side's ids."""
    shard, records = group
    labels, *sent_ids = sorted(records, key=lambda record: isinstance(record, pa.Array))
    sides = list(no_ids)
    if sent_ids:
        sides[shard * len(sides) // shards] = sent_ids[0]
    else:
        present = np.flatnonzero(labels >= 0)
        sides[0] = pa.array(present + (least + bounds[shard]), no_ids[0].type)
        labels = labels[present]
    return LabelledBlock(
        ArrowBlock(node_table(sides), NO_FEATURES, Place(shard)), {"cluster": labels}
    )
