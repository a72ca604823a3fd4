"""Numbers the clusters by falling size. The driver sees them a page at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cardume.data.cluster_stats import ClustersById, ClusterStats
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.dbscan.components import NOISE
from cardume.methods.dbscan.listing import PAGE_VALUES, TILE_SHIFT
from cardume.methods.dbscan.merge import Merged
from cardume.methods.dbscan.plan import TilePlan
from cardume.methods.dbscan.tiles import ClusteredTile, TileNumbers
from cardume.numeric.arrays import Ints
from cardume.numeric.memory import require_driver_memory
from cardume.spelling import spell

MAX_CLUSTERS = 200_000_000
_DRIVER_BYTES_PER_CLUSTER = 32


class Numbering(NamedTuple):
    """The final numbers of all clusters."""

    by_tile: dict[int, TileNumbers]  # the shared clusters count as one more tile
    sizes: Ints  # each cluster's count of rows
    pages: Callable[[], Iterable[ClusterStats]]  # the clusters in order, in at least one page


def number_clusters(
    merged: Merged, clustered: Dataset[ClusteredTile], plan: TilePlan, distributed: bool
) -> Numbering:
    """Number the clusters by falling size. On Spark, the driver holds one page of them at a time."""
    counts = np.zeros(plan.tiles + 2, np.int64)
    for report in merged.reports:
        counts[report.load.tile] = report.count
    # The shared clusters and the joined ones count as two more tiles.
    counts[-2] = np.sum(merged.pieces >> TILE_SHIFT == plan.tiles)
    counts[-1] = len(merged.joined.ids)
    if counts.sum() > MAX_CLUSTERS:
        raise InputError(
            f"about {counts.sum():,} clusters are past the limit of {MAX_CLUSTERS:,}; "
            f"raise {spell('min_points')}, or run on fewer rows at a time"
        )
    if distributed:
        require_driver_memory(
            int(counts.sum()) * _DRIVER_BYTES_PER_CLUSTER, f"numbering {counts.sum():,} clusters"
        )
    starts = np.concatenate([[0], np.cumsum(counts + 1)])  # each tile's numbers end with NOISE
    numbers = np.full(starts[-1], NOISE, np.int32)
    sizes = []
    done = 0

    def places(ids: Ints) -> Ints:
        """Return the positions in `numbers` of the clusters with these ids."""
        return starts[ids >> TILE_SHIFT] + (ids & (1 << TILE_SHIFT) - 1)

    pages = _page_reader(merged, clustered, plan.page)
    if not distributed:
        pages = list(pages()).copy  # read them once, and keep them for the clusters' table
    for ids, clusters in pages():
        numbers[places(ids)] = np.arange(done, done + len(ids))
        done += len(ids)
        sizes.append(clusters.rows)
    numbers[places(merged.pieces)] = numbers[places(merged.wholes)]

    fingerprints = {plan.tiles: None} | {r.load.tile: r.fingerprint for r in merged.reports}
    by_tile = {
        tile: TileNumbers(fingerprint, numbers[starts[tile] : starts[tile + 1]])
        for tile, fingerprint in fingerprints.items()
    }
    return Numbering(by_tile, np.concatenate(sizes), lambda: (page.clusters for page in pages()))


def _page_reader(
    merged: Merged, clustered: Dataset[ClusteredTile], size: int
) -> Callable[[], Iterable[ClustersById]]:
    """Return a function that goes through all clusters in order, about `size` at a time.

    A tile with many clusters has reported only a sample of them, which shows where pages should end.
    """
    at_driver = ClustersById.stack(
        [merged.joined, *(r.sample for r in merged.reports if r.step == 1)]
    ).ordered()
    sampled = [report for report in merged.reports if report.step > 1]
    if not sampled:
        return lambda: [at_driver]

    sample = ClustersById.stack([report.sample for report in sampled])
    order = sample.clusters.order()
    steps = np.concatenate([np.full(len(report.sample.ids), report.step) for report in sampled])
    page = np.cumsum(steps[order]) // size
    bounds = [sample.rank_at(line) for line in order[1:][np.diff(page) > 0]]

    inner = clustered.flat_map(lambda tile: [tile.inner] if tile.inner else [])
    inner = inner.cache()  # it reads fast without the labels

    def pages() -> Iterator[ClustersById]:
        for first, stop in pairwise([None, *bounds, None]):
            cut = partial(ClustersById.between, first=first, stop=stop)
            of_tiles = inner.map(cut).collect(8 * PAGE_VALUES)
            yield ClustersById.stack([cut(at_driver), *of_tiles]).ordered()

    return pages
