"""Keeps hotspots out of the tiles, and labels their rows in the blocks where they lie.

A *hotspot* is a set of boxes so small and full that every row inside is core, and in one cluster.
Its *anchors* are sampled points that prove this (see `boxes.py`). The *fringe* is the rows near a
hotspot whose role and cluster the anchors alone cannot settle.

Tiles see a hotspot only through its *representatives*: the anchors, and the hotspot's points that
are nearest to each row of the fringe.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.cluster_stats import ClusterStats
from cardume.data.excerpts import Labels, Origin
from cardume.methods.dbscan.boxes import Boxes, prove_boxes
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.settings import ROLES
from cardume.numeric.arrays import Flags, Floats, Ints, grouped
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.neighbours import closest, neighbour_weights_at

MAX_FRINGE_VALUES = 4_000_000  # with more, the hotspots go to the tiles like any other rows
_WORTHWHILE = 0.25  # the least share of a tile's rows that makes a hotspot


@dataclass(frozen=True)
class Hotspots:
    """The hotspots of the input: where they are, the points that stand for them, and their sizes."""

    boxes: Boxes
    representatives: CountedPoints
    clusters: ClusterStats  # one for each hotspot

    @property
    def rows(self) -> int:
        """Return the number of rows in all hotspots."""
        return int(self.clusters.rows.sum())

    def are_outside(self, counted: CountedPoints) -> Flags:
        """Flag the points that are in no hotspot."""
        return _hotspot_of(self.boxes, counted) < 0

    def label(self, neighbourhood: Neighbourhood, numbers: Ints, block: Block) -> Labels:
        """Label the block's points that are in hotspots.

        `numbers` has the final numbers of the shared clusters, which end with the hotspots, then
        NOISE.
        """
        hotspot = _hotspot_of(self.boxes, neighbourhood.locate(block))
        inside = np.flatnonzero(hotspot >= 0)
        clusters = numbers[-1 - self.boxes.hotspots :][hotspot[inside]]
        roles = np.full(len(clusters), ROLES.index("core"), np.int8)
        return Labels([Origin.of(block, inside)], {"cluster": clusters, "role": roles})


class _Scan(NamedTuple):
    """What a pass over the rows finds: the hotspots' statistics, and the fringe's distinct points."""

    clusters: ClusterStats
    fringe: Floats | None  # None if it is too large


def find_hotspots(
    rows: Rows, neighbourhood: Neighbourhood, sample: CountedPoints, tiles: int
) -> Hotspots | None:
    """Return the hotspots, or None if the sample shows none or their fringe is too large.

    It takes one pass over the rows, and another if there is a fringe.
    """
    sample = sample.with_weight
    min_sampled = _WORTHWHILE * len(sample.points) / tiles
    if not min_sampled:
        return None
    proof = prove_boxes(sample, neighbourhood.radius, neighbourhood.min_weight, min_sampled)
    if proof is None:
        return None
    boxes, anchors = proof

    scans = rows.blocks.map(partial(_scan_block, neighbourhood, boxes, anchors))
    clusters, fringe = scans.reduce(_combine_scans)
    if fringe is None:
        return None
    if not len(fringe):
        return Hotspots(boxes, anchors, clusters)

    nearest = partial(_nearest_to_fringe, neighbourhood, boxes, fringe)
    found = rows.blocks.map(lambda block: nearest(neighbourhood.locate(block)))
    nearest_points = found.reduce(lambda a, b: nearest(CountedPoints.stack([a, b])))
    # A point may be in both. Each weight is at most the true one, and is the true one where it counts.
    representatives = CountedPoints.stack([anchors, nearest_points]).collapsed(most=True)
    return Hotspots(boxes, representatives, clusters)


def _hotspot_of(boxes: Boxes, counted: CountedPoints) -> Ints:
    """Return each point's hotspot, or -1 if it is in no box or has no weight."""
    hotspot = boxes.hotspot_of(counted.points)
    if len(counted.units):
        hotspot[counted.units == 0] = -1  # never core
    return hotspot


def _scan_block(
    neighbourhood: Neighbourhood, boxes: Boxes, anchors: CountedPoints, block: Block
) -> _Scan:
    """Measure the block's rows in hotspots, and find its part of the fringe.

    An outside row is settled if the anchors make it core, and only one hotspot is within its
    radius.
    """
    counted = neighbourhood.locate(block)
    hotspot = _hotspot_of(boxes, counted)
    outsiders = counted.take(hotspot < 0)
    near = boxes.hotspots_near(outsiders.points, outsiders.points, neighbourhood.radius)
    outsiders, near = outsiders.take(near[:, 1] >= 0), near[near[:, 1] >= 0]
    (weights,) = neighbour_weights_at(
        outsiders.points, anchors, [neighbourhood.radius], neighbourhood.min_weight
    )
    settled = (
        (weights == neighbourhood.min_weight)
        & (near[:, 0] == near[:, 1])
        & (outsiders.each_units > 0)
    )
    return _Scan(
        neighbourhood.describe(block, counted.points, hotspot, boxes.hotspots),
        _bounded(outsiders.points[~settled]),
    )


def _combine_scans(a: _Scan, b: _Scan) -> _Scan:
    clusters = a.clusters.merge(b.clusters)
    if a.fringe is None or b.fringe is None:
        return _Scan(clusters, None)
    return _Scan(clusters, _bounded(np.concatenate([a.fringe, b.fringe])))


def _bounded(fringe: Floats) -> Floats | None:
    """Return the distinct points of the fringe, or None if they are too many."""
    distinct = CountedPoints(fringe).collapsed().points
    return distinct if distinct.size <= MAX_FRINGE_VALUES else None


def _nearest_to_fringe(
    neighbourhood: Neighbourhood, boxes: Boxes, fringe: Floats, counted: CountedPoints
) -> CountedPoints:
    """Return the hotspots' points that are nearest to each fringe point, up to the minimum weight.

    Each hotspot is searched separately, because a core on the fringe joins all those that it
    touches.
    """
    radius = neighbourhood.radius
    near = boxes.hotspots_near(fringe, fringe, radius)
    found = [counted.take(np.empty(0, np.int64))]
    for group, rows in grouped(_hotspot_of(boxes, counted) + 1, boxes.hotspots + 1):
        hotspot = group - 1
        if hotspot < 0:
            continue
        is_near = (near[:, 0] <= hotspot) & (hotspot <= near[:, 1])
        if is_near.any():
            members = counted.take(rows)
            found.append(closest(fringe[is_near], members, radius, neighbourhood.min_weight)[0])
    return CountedPoints.stack(found)
