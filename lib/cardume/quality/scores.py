"""Scores of a clustering: its geometry, and its agreement with known classes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.scaling import fit_space
from cardume.data.space import Space
from cardume.errors import InputError
from cardume.numeric.arrays import Hashes
from cardume.progress import Timer
from cardume.quality.agreement import agreement
from cardume.quality.crosstab import cross_tabulate, is_unlabelled, keys_of, noise_keys
from cardume.quality.dispersion import calinski_harabasz, davies_bouldin, measure_dispersion
from cardume.quality.settings import ScoreSettings
from cardume.quality.silhouette import LabelledPoints, mean_silhouette
from cardume.spelling import spell

MAX_CLUSTERS = 1_000_000
MAX_CENTROID_VALUES = 50_000_000  # clusters times features


@dataclass(frozen=True)
class Scores:
    """The counts and scores of a clustering.

    A score is None where it is undefined, as with one cluster or without known classes.
    """

    rows: int
    clusters: int
    noise: int
    unlabelled: int  # rows that are invalid, or whose cluster is null or -2
    silhouette: float | None = None
    silhouette_margin: float | None = None  # 0 if it is exact
    davies_bouldin: float | None = None
    calinski_harabasz: float | None = None
    ari: float | None = None
    nmi: float | None = None


def score_clusters(rows: Rows, settings: ScoreSettings, timer: Timer) -> Scores:
    """Score the clustering that the rows carry.

    Their first key column is the cluster, and the second, if there is one, the known class. Noise
    and unlabelled rows are left out of the geometric scores.
    """
    total = rows.count + rows.invalid
    if not rows.count:
        return Scores(total, 0, 0, rows.invalid)
    with timer.phase("count", f"counting the labels of {rows.count:,} rows"):
        table = cross_tabulate(rows)
    keys, sizes = table.totals(table.clusters)
    is_noise = np.isin(keys, noise_keys())
    is_missing = is_unlabelled(keys)
    noise = int(sizes[is_noise].sum())
    unlabelled = int(sizes[is_missing].sum()) + rows.invalid
    is_cluster = ~is_noise & ~is_missing
    keys, sizes = keys[is_cluster], sizes[is_cluster]
    if len(keys) > MAX_CLUSTERS or len(keys) * rows.dimensions > MAX_CENTROID_VALUES:
        raise InputError(
            f"{len(keys):,} clusters are past the limit of {MAX_CLUSTERS:,}, or of "
            f"{MAX_CENTROID_VALUES:,} for clusters times features; is {spell('cluster')} an id?"
        )

    scores: dict[str, float] = agreement(table)
    if 2 <= len(keys) < sizes.sum():
        with timer.phase("score", f"measuring {len(keys):,} clusters"):
            space = fit_space(rows, settings.distance, settings.scale)
            labelled = rows.blocks.map(partial(_labelled_points, space, keys))
            dispersion = measure_dispersion(labelled, len(keys))
            scores |= {
                "davies_bouldin": davies_bouldin(dispersion),
                "calinski_harabasz": calinski_harabasz(dispersion),
            }
            axes = dispersion.centres.shape[1]
            scores["silhouette"], scores["silhouette_margin"] = mean_silhouette(
                labelled, sizes, settings.distance, axes, rows.slots, settings.seed
            )
    return Scores(total, len(keys), noise, unlabelled, **scores)


def _labelled_points(space: Space, clusters: Hashes, block: Block) -> LabelledPoints:
    """Return the block's points that are in the sorted `clusters`, labelled by their index there."""
    keys = keys_of(block)[0]
    labels = np.searchsorted(clusters, keys).clip(max=len(clusters) - 1).astype(np.int32)
    labelled = LabelledPoints(space.embed(block.compact_points), labels)
    inside = clusters[labels] == keys
    return labelled if inside.all() else labelled.take(np.flatnonzero(inside))
