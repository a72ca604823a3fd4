"""DBSCAN in many dimensions, where matrix products find the candidate neighbours."""

import numpy as np

from cardume.methods.dbscan.components import NOISE, CoreComponents
from cardume.numeric.unionfind import number_sets
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.distance import Radius
from cardume.spatial.products import join_rows, nearest_rows, weigh_rows
from cardume.spatial.screens import Screen


def cluster_on_products(
    screen: Screen, counted: CountedPoints, radius: Radius, min_weight: int
) -> CoreComponents:
    """Count neighbours, join the cores, and place the other rows that have any neighbour."""
    (totals,) = weigh_rows([screen], [counted], radius, min_weight)
    core = totals == min_weight
    if not core.any():
        return CoreComponents(np.full(len(core), NOISE, np.int32), core, 0)

    cores = screen.only(core)
    labels = join_rows(cores, radius)
    count = number_sets(labels, core)

    sparse = ~core & (totals > counted.each_units)
    if sparse.any():
        nearest_core = nearest_rows(screen.only(sparse), cores, radius, 1)[sparse, 0]
        labels[sparse] = np.append(labels, NOISE)[nearest_core]
    return CoreComponents(labels, core, count)
