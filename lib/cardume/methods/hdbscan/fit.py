"""Exact HDBSCAN (Campello, Moulavi and Sander 2013).

A row's *core distance* is the radius that holds `min_points` rows. The mutual reachability distance
of two rows is the greatest of their distance and their two core distances. The minimum spanning tree
under that distance is found tile by tile. Cutting it at any eps gives DBSCAN's clusters without their
border points. The driver condenses the tree to the clusters of at least `min_cluster_size` rows, and
keeps the most stable: those whose rows stay in them over the widest range of densities.
"""

from functools import partial
from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.sources import Table
from cardume.errors import InputError
from cardume.methods.clustering import FitContext
from cardume.methods.gather import on_driver_if_small
from cardume.methods.hdbscan.condensed import (
    condense,
    excess_of_mass,
    largest_branches,
    probabilities,
)
from cardume.methods.hdbscan.settings import HDBSCANSettings
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.leaves import number_by_size
from cardume.methods.trees.tiled import build_spanning_tree, space_to_span
from cardume.progress import Timer
from cardume.spelling import spell


def fit_hdbscan(table: Table, settings: HDBSCANSettings, context: FitContext) -> LeafClustering:
    """Cluster the table's rows, at the driver if they are few."""
    cluster = partial(_cluster, settings=settings, timer=context.timer)
    return on_driver_if_small(table.rows, settings.partitions, cluster, spans=True)


def _cluster(rows: Rows, settings: HDBSCANSettings, timer: Timer) -> LeafClustering:
    """Build the spanning tree, condense it, and label the rows by the chosen clusters."""
    space = space_to_span(rows, settings)
    min_size = settings.min_cluster_size
    min_points = settings.min_points or min_size
    if min_points > rows.count:
        raise InputError(
            f"the input has {rows.count:,} valid rows, fewer than {spell('min_points', min_points)}"
        )
    leaves, ends, lengths, core_distances, statistics = build_spanning_tree(
        rows, timer, space, min_points, settings.partitions
    )

    with timer.phase("condense", "choosing the most stable clusters"):
        tree, unit = condense(ends, lengths, leaves.copies, core_distances, min_size)
        # Each leaf's chosen cluster, or -1. A leaf's home is the last cluster that it is in.
        chosen = np.append(excess_of_mass(tree), -1).astype(np.int32)[tree.home]
        labels, count = number_by_size(chosen, leaves.copies, leaves.keys)
        is_cluster_of_copies = leaves.copies >= max(min_points, min_size)
        probability = probabilities(tree, chosen, is_cluster_of_copies, min_size)

    def outline() -> dict[str, Any]:
        numbers = np.full(len(tree.size) + 1, -1)
        numbers[chosen] = labels
        return {"condensed": largest_branches(tree, unit, numbers)}

    return LeafClustering(
        labelled=leaves.label({"cluster": labels, "probability": probability}),
        count=count,
        statistics={"noise": int(leaves.copies[labels < 0].sum())} | statistics,
        labels=labels,
        outline=outline,
    )
