"""The trees that the driver builds from points that it holds: distinct rows, or micro-clusters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.lookup import PointLookup
from cardume.data.sampling import make_sampler
from cardume.data.space import Space
from cardume.data.weighted import WeightedBlock, WeightedPoints, open_weighted_points
from cardume.errors import INPUT_CHANGED, CardumeError, InputError
from cardume.methods.centres.problem import Problem
from cardume.methods.hierarchical.chain import chain_linkage
from cardume.methods.hierarchical.divisive import bisect
from cardume.methods.hierarchical.settings import HierarchicalSettings
from cardume.methods.kmeans.lloyd import lloyd
from cardume.methods.kmeans.seeding import initial_centres
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.methods.trees.leaves import Leaves
from cardume.metrics import DEFAULT_METRIC, Cosine
from cardume.numeric.arrays import Floats, Ints
from cardume.progress import Timer
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.ward import ward_linkage
from cardume.spelling import spell

EXACT_POINTS = {"ward": 200_000, "complete": 25_000, "average": 25_000}
EXACT_VALUES = 40_000_000
_MICRO_ITERATIONS = 10

LeafOf = Callable[[Floats], Ints]


def link(
    rows: Rows, timer: Timer, space: Space, settings: HierarchicalSettings
) -> tuple[Leaves, Dendrogram, bool]:
    """Build the tree of any linkage but single.

    Return the leaves, the tree, and whether the leaves are micro-clusters.
    """
    has_micro_clusters = False
    metric = Cosine.name if space.metric.on_sphere else DEFAULT_METRIC.name
    kmeans_settings = KMeansSettings(
        init="kmeans++", max_iter=_MICRO_ITERATIONS, metric=metric, seed=settings.seed
    )
    with open_weighted_points(
        rows, lambda block: space.embed(block.compact_points), settings.partitions
    ) as all_points:
        if settings.linkage == "divisive":
            with timer.phase("divide", "splitting the highest cluster in turn"):
                problem = Problem(all_points, settings.k or 1, kmeans_settings)
                splits, tree, copies = bisect(problem, settings.k, settings.height)
            leaf_of: LeafOf = splits.leaf_of
        else:
            with timer.phase("gather", "gathering the points to merge"):
                gathered, leaf_of, has_micro_clusters = _gather(
                    all_points, settings, kmeans_settings
                )
                points, weights = gathered
            with timer.phase("link", f"merging {len(points):,} points"):
                copies = weights.round().astype(np.int64)
                if settings.linkage == "ward":
                    tree = Dendrogram(*ward_linkage(points, weights))
                else:
                    average = settings.linkage == "average"
                    tree = chain_linkage(points, weights, space.metric, average)
    keys = np.arange(len(copies), dtype=np.uint64)
    leaves = Leaves(
        copies, keys, lambda columns: rows.blocks.map(partial(_label, space, leaf_of, columns))
    )
    return leaves, tree, has_micro_clusters


def _gather(
    all_points: WeightedPoints, settings: HierarchicalSettings, kmeans_settings: KMeansSettings
) -> tuple[WeightedBlock, LeafOf, bool]:
    """Bring the points to merge to the driver: all distinct points if they are few, or micro-clusters.

    Also return a function that finds a point's leaf, and whether the leaves are micro-clusters.
    """
    limit = min(EXACT_POINTS[str(settings.linkage)], EXACT_VALUES // all_points.dimensions)
    wanted = settings.micro_clusters or limit
    if wanted > limit:
        raise InputError(
            f"{spell('micro_clusters')} is past the limit of {limit:,} for {settings.linkage} linkage"
        )
    sampler = make_sampler(all_points, min(wanted, 4096), wanted, 0)
    if sampler.is_whole:
        distinct = sampler.uniform
        lookup = PointLookup(distinct.points, lambda block: CountedPoints(block.points))
        return distinct, lookup.places, False
    if not settings.micro_clusters:
        raise InputError(
            f"{settings.linkage} linkage is exact up to {limit:,} distinct rows, and there are more; "
            f"build the tree over k-means centres with {spell('micro_clusters')}, such as 2000"
        )
    problem = Problem(all_points, wanted, kmeans_settings)
    random = problem.random()
    micro = lloyd(problem, initial_centres(problem, random), random, searched=False)
    centres = micro.centres
    return (
        WeightedBlock(centres, micro.sums.weights),
        lambda points: nearest_centres(points, centres)[0],
        True,
    )


def _label(space: Space, leaf_of: LeafOf, columns: dict[str, Any], block: Block) -> LabelledBlock:
    """Label the block's rows from columns that have a value for each leaf."""
    leaves = leaf_of(space.embed(block.compact_points))
    if (leaves < 0).any():
        raise CardumeError(INPUT_CHANGED)
    return LabelledBlock(block, {name: values[leaves] for name, values in columns.items()})
