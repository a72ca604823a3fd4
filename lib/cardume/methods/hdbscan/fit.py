"""HDBSCAN (Campello, Moulavi and Sander 2013).

A row's *core distance* is the radius that holds `min_points` rows. The mutual reachability distance
of two rows is the greatest of their distance and their two core distances. The minimum spanning tree
under that distance is found tile by tile. Cutting it at any eps gives DBSCAN's clusters without their
border points. The driver condenses the tree to the clusters of at least `min_cluster_size` rows, and
keeps the most stable: those whose rows stay in them over the widest range of densities.

All is exact, unless a recall is given (`approximate.py`).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.sources import Table
from cardume.errors import TooFewPoints
from cardume.methods.approximate.choice import exact_statistics, is_approximate, warn_if_slow
from cardume.methods.clustering import FitContext
from cardume.methods.gather import on_driver_if_small
from cardume.methods.hdbscan.approximate import approximate_spanning_tree
from cardume.methods.hdbscan.condensed import condense, largest_branches, peak_densities
from cardume.methods.hdbscan.model import DensityModel, refuse_large_model
from cardume.methods.hdbscan.selection import select
from cardume.methods.hdbscan.settings import HDBSCANSettings
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.leaves import number_by_size
from cardume.methods.trees.tiled import build_spanning_tree, space_to_span
from cardume.methods.trees.tiles import plan_tiles
from cardume.progress import Timer
from cardume.spelling import spell

_EXACT_SCANS = 2.5  # of all pairs, for the core distances and the rounds of the spanning tree


@dataclass(frozen=True, kw_only=True)
class HDBSCANClustering(LeafClustering):
    """The result of HDBSCAN. Its model takes a copy of the points, and is made on demand."""

    make_model: Callable[[], DensityModel]

    def model(self) -> DensityModel:
        return self.make_model()


def fit_hdbscan(table: Table, settings: HDBSCANSettings, context: FitContext) -> HDBSCANClustering:
    """Cluster the table's rows, at the driver if they are few."""
    if context.keep_model:
        refuse_large_model(table.rows.count, settings.distance.axes(table.rows.dimensions))
    cluster = partial(_cluster, settings=settings, timer=context.timer)
    return on_driver_if_small(
        table.rows, settings.partitions, cluster, spans=True, recall=settings.recall
    )


def _cluster(rows: Rows, settings: HDBSCANSettings, timer: Timer) -> HDBSCANClustering:
    """Build the spanning tree, condense it, and label the rows by the chosen clusters."""
    space = space_to_span(rows, settings)
    min_size = settings.min_cluster_size
    min_points = settings.min_points or min_size
    if min_points > rows.count:
        raise TooFewPoints(
            f"the input has {rows.count:,} valid rows, fewer than {spell('min_points', min_points)}"
        )
    recall, partitions = settings.recall, settings.partitions
    if recall and is_approximate(rows, space.metric, recall):
        spanned = approximate_spanning_tree(rows, timer, space, min_points, recall, partitions)
    else:
        plan = plan_tiles(rows, space, min_points, partitions=1)
        warn_if_slow(rows, space.metric, plan.locate, plan.radius, min_points, _EXACT_SCANS)
        spanned = build_spanning_tree(rows, timer, space, min_points, partitions)
    leaves, ends, lengths, core_distances, statistics, gather_points = spanned
    statistics = exact_statistics(recall) | statistics

    with timer.phase("condense", "choosing the most stable clusters"):
        tree, unit = condense(ends, lengths, leaves.copies, core_distances, min_size)
        chosen, sparsest = select(tree, unit, settings)
        labels, count = number_by_size(chosen, leaves.copies, leaves.keys)
        is_cluster_of_copies = leaves.copies >= max(min_points, min_size)
        peaks = peak_densities(tree, chosen, is_cluster_of_copies, min_size)
        probability = np.minimum(tree.density / peaks[chosen], 1)

    def outline() -> dict[str, Any]:
        numbers = np.full(len(tree.size) + 1, -1)
        numbers[chosen] = labels
        return {"condensed": largest_branches(tree, unit, numbers)}

    def make_model() -> DensityModel:
        in_tree = np.zeros(count + 1, np.int64)  # where each cluster stands in the condensed tree
        in_tree[labels] = chosen
        return DensityModel(
            space=space,
            dimensions=rows.dimensions,
            min_points=min_points,
            shares=np.bincount(labels + 1, leaves.copies, count + 1)[1:] / rows.count,
            reaches=unit / sparsest[in_tree[:-1]].clip(min=1e-150),
            peaks=unit / peaks[in_tree[:-1]],
            points=gather_points(),
            copies=leaves.copies,
            core_distances=core_distances if len(core_distances) else np.zeros(len(labels)),
            labels=labels,
            probabilities=probability,
        )

    return HDBSCANClustering(
        labelled=leaves.label({"cluster": labels, "probability": probability}),
        count=count,
        statistics={"noise": int(leaves.copies[labels < 0].sum())} | statistics,
        labels=labels,
        outline=outline,
        make_model=make_model,
    )
