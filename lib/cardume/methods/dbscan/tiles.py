"""What happens in a tile: it is clustered, reports to the merge, and is later relabelled.

A tile's *boundary cores* are the cores within eps of its border, on either side. Only through those
can a cluster cross into another tile. *Shared* clusters belong to no tile: they are the hotspots,
and the nodes that `pairs.py` links. A *fingerprint* is a hash of a tile's clusters, which shows
whether a recomputed tile is the one that the driver numbered.
"""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.cluster_stats import ClustersById, ClusterStats
from cardume.data.excerpts import Labels, Origin, to_parts
from cardume.data.tiling import Tile
from cardume.engine.dataset import DRIVER, Dataset, Shuffle
from cardume.errors import INPUT_CHANGED, CardumeError
from cardume.methods.dbscan.components import NOISE, CoreComponents
from cardume.methods.dbscan.kernel import cluster_points
from cardume.methods.dbscan.listing import ids_of
from cardume.methods.dbscan.plan import TilePlan
from cardume.numeric.arrays import Flags, Floats, Ints, distinct_pairs, grouped
from cardume.numeric.hashing import hash_rows
from cardume.numeric.jit import lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial.counted_points import CountedPoints

NO_LINKS = np.empty((0, 2), np.int64)
_MIN_SAMPLE = 16


class TileLoad(NamedTuple):
    """The work that one tile did, for the summary."""

    tile: int
    rows: int
    halo_rows: int
    seconds: float


class TileReport(NamedTuple):
    """What the driver learns of one tile."""

    load: TileLoad
    fingerprint: int
    count: int  # type: ignore[assignment]  # of local clusters
    links: Ints  # (m, 2) ids of a local cluster and a shared one that it is part of
    crossing: ClustersById  # the local clusters that may go on elsewhere
    sample: ClustersById  # every `step`-th of the other local clusters
    step: int


class BoundaryCores(NamedTuple):
    """Boundary cores that one tile owns, with the ids of their clusters in the tile that saw them."""

    points: Floats
    ids: Ints


class ClusteredTile(NamedTuple):
    """What is cached of a tile besides its records."""

    number: int
    inner: ClustersById | None  # the clusters that end in this tile, unless its report has them all


class LocalLabels(NamedTuple):
    """A tile's labels for the points of one block. They go back there, to await the final numbers."""

    origins: list[Origin]
    tile: int
    fingerprint: int
    packed: Ints  # twice the local number, plus 1 for a core point


class Shared(NamedTuple):
    """The clusters that all tiles know by one id, as if they were those of one more tile."""

    clusters: ClusterStats
    links: Ints = NO_LINKS  # (m, 2) positions of shared clusters that are one


class TileNumbers(NamedTuple):
    """The final numbers of one tile's clusters, and the fingerprint that the tile must have."""

    fingerprint: int | None
    numbers: Ints  # the final number of each local cluster, then NOISE


Report = TileReport | BoundaryCores | LocalLabels
Outcome = tuple[ClusteredTile, list[tuple[int, Report]]]
Clustered = tuple[Dataset[ClusteredTile], Shuffle[Report], Shared]


def cluster_with_halos(rows: Rows, plan: TilePlan) -> Clustered:
    """Shuffle the points and halos to their tiles, and cluster each.

    Return the cached tiles, the shuffle of their records, and the shared
    clusters.
    """
    tiles = plan.route(rows, plan.halo)
    shared = Shared(plan.hotspots.clusters if plan.hotspots else plan.neighbourhood.no_clusters)
    return *tiles.cache_and_emit(partial(_cluster_tile, plan)), shared


def _cluster_tile(plan: TilePlan, tile: Tile) -> Outcome:
    """Cluster a tile with its halo and the hotspots' representatives near it.

    A point in the outer half of the halo may be counted short and missed as a core. It is never
    made one wrongly, so every link that the tile finds is true.
    """
    started = time.perf_counter()
    counted = tile.counted
    real = len(counted.points)  # the representatives come after these
    if plan.hotspots:
        representatives = plan.hotspots.representatives
        near = _near(plan, tile, representatives.points, plan.halo)
        counted = CountedPoints.stack([counted, representatives.take(near)])
    found = cluster_points(counted, plan.neighbourhood.radius, plan.neighbourhood.min_weight)

    links = NO_LINKS
    if plan.hotspots:
        cores = real + np.flatnonzero(found.core[real:])
        links = np.column_stack(
            [found.labels[cores], plan.hotspots.boxes.hotspot_of(counted.points[cores])]
        )
    boundary = _boundary_cores(plan, tile, found.core[:real])
    return report_tile(plan, tile, found, links, boundary, started)


def _near(plan: TilePlan, tile: Tile, points: Floats, halo: Floats) -> Ints:
    """Return the positions of the points that lie in the tile or in its halo."""
    owner, copied, receiver = plan.partition.route(points, halo)
    return np.concatenate([np.flatnonzero(owner == tile.number), copied[receiver == tile.number]])


def _boundary_cores(plan: TilePlan, tile: Tile, core: Flags) -> list[tuple[int, Ints]]:
    """Return the positions of the tile's boundary cores, grouped by the tile that owns them."""
    if plan.tiles == 1:
        return []
    owner, near_border, reached = plan.partition.route(
        tile.counted.points, plan.neighbourhood.radius.along
    )
    on_boundary = np.zeros(len(core), np.bool_)
    on_boundary[near_border[(owner[near_border] == tile.number) | (reached == tile.number)]] = True
    boundary = np.flatnonzero(on_boundary & core)
    return [(key, boundary[rows]) for key, rows in grouped(owner[boundary], plan.tiles)]


def report_tile(
    plan: TilePlan,
    tile: Tile,
    found: CoreComponents,
    links: Ints,
    boundary: list[tuple[int, Ints]],
    started: float,
) -> Outcome:
    """Return the clustered tile to cache, and the records that it emits.

    `links` is (m, 2), and pairs labels in `found` with shared clusters. The tile's report goes to
    the driver, each group of boundary cores to the key of the tile that owns them, and the labels to
    the keys after those, one for each part of the input.
    """
    number = tile.number
    owned = len(tile.own.block)
    clusters = plan.neighbourhood.describe(
        tile.own.block, tile.counted.points[:owned], found.labels[:owned], found.clusters
    )

    # Numbered by their contents, local clusters keep their numbers when a lost tile is redone.
    order = clusters.order()
    rank = np.full(found.clusters + 1, NOISE, np.int32)
    rank[order] = np.arange(len(order))
    labels = rank[found.labels]
    hashes = hash_rows(clusters.least) * (2 * clusters.rows + 1).astype(np.uint64)
    fingerprint = int(hashes[order].sum())

    linked = rank[links[:, 0]]
    links = distinct_pairs(np.column_stack([linked, links[:, 1]])[linked >= 0])
    reports: list[tuple[int, Report]] = []
    is_crossing = np.zeros(len(order), np.bool_)
    is_crossing[links[:, 0]] = True
    for owner, rows in boundary:
        rows = rows[labels[rows] >= 0]
        is_crossing[labels[rows]] = True
        cores = BoundaryCores(tile.counted.points[rows], ids_of(number, labels[rows]))
        reports.append((DRIVER if plan.has_small_borders else owner, cores))

    def listed(local: Ints) -> ClustersById:
        return ClustersById(ids_of(number, local), clusters.take(order[local]))

    inner = np.flatnonzero(~is_crossing)
    step = 1 + len(inner) // (1 + max(_MIN_SAMPLE, plan.page // plan.tiles))
    links = np.column_stack([ids_of(number, links[:, 0]), ids_of(plan.tiles, links[:, 1])])
    load = TileLoad(number, owned, len(labels) - owned, round(time.perf_counter() - started, 3))
    crossing = listed(np.flatnonzero(is_crossing))
    sample = listed(inner[::step])
    report = TileReport(load, fingerprint, len(order), links, crossing, sample, step)
    reports.append((DRIVER, report))
    rest = listed(inner) if step > 1 else None
    packed = labels[:owned] * np.int32(2) + found.core[:owned]
    for part, (origins, own) in to_parts(Labels(tile.own.origins, {"packed": packed})):
        reports.append(
            (plan.tiles + part, LocalLabels(origins, number, fingerprint, own["packed"]))
        )
    return ClusteredTile(number, rest), reports


def relabel(local: LocalLabels, of_tile: TileNumbers | None) -> Labels:
    """Give a tile's points their final clusters and roles. Raise if the tile has changed."""
    if of_tile is None or of_tile.fingerprint != local.fingerprint:
        raise CardumeError(INPUT_CHANGED)
    clusters = np.empty(len(local.packed), np.int32)
    roles = np.empty(len(local.packed), np.int8)
    numbers = of_tile.numbers
    over_ranges(
        len(roles),
        lambda a, b: _unpack(local.packed[a:b], numbers, clusters[a:b], roles[a:b]),
        2**18,
    )
    return Labels(local.origins, {"cluster": clusters, "role": roles})


@lean_kernel
def _unpack(packed: Ints, numbers: Ints, clusters: Ints, roles: Ints) -> None:
    """Write the (n,) clusters and the positions in ROLES. `numbers` ends with that of noise."""
    for row, value in enumerate(packed):
        clusters[row] = numbers[value >> 1]
        roles[row] = (value >= 0) + (value & 1)
