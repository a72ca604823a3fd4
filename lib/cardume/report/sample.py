"""Gathers what a report needs of the rows, in one pass."""

from typing import Any, NamedTuple

import numpy as np

from cardume.charts.view import Aggregation, ReportRows
from cardume.data.blocks import LabelledBlock
from cardume.data.cluster_stats import ClusterStats, Members, describe
from cardume.data.tiling import random_rows
from cardume.numeric.arrays import Floats, Ints

_MAX_ROWS_UNSAMPLED = 180_000
_SAMPLE_ROWS = 100_000  # which a browser draws quickly even without a graphics card
_MAX_SAMPLE_VALUES = 4_000_000


class ReportSample(NamedTuple):
    """A sample of the rows, and what was measured on all of them."""

    names: list[str]  # of the features
    rows: int  # valid rows in the whole result
    features: Floats  # (n, d) of the sample
    labels: Ints  # (n,)
    means: Floats  # over all rows: of each featured cluster, and last of everything
    measured: Any  # the result of the method's own aggregation


class _Partial(NamedTuple):
    """The sample and the measurements of some of the blocks."""

    features: Floats
    labels: Ints
    means: ClusterStats
    measured: Any


def sample_rows(rows: ReportRows, featured: Ints, extra: Aggregation | None) -> ReportSample:
    """Draw the sample, average the `featured` clusters, and run the method's `extra` aggregation."""
    layout = rows.table.layout
    count = rows.table.rows.count
    wanted = count if count <= _MAX_ROWS_UNSAMPLED else _SAMPLE_ROWS
    share = min(1.0, min(wanted, _MAX_SAMPLE_VALUES // layout.dimensions) / count)
    # Each featured cluster is a group of its own, and all other rows share the last group.
    # Two spare entries catch the clusters with higher numbers and, at index -1, noise.
    group_of = np.full(int(featured.max(initial=0)) + 3, len(featured), np.int32)
    group_of[featured] = np.arange(len(featured))

    def of_block(labelled: LabelledBlock) -> _Partial:
        features = labelled.block.points
        labels = labelled.columns["cluster"]
        nothing = np.empty((len(features), 0))
        members = Members(
            nothing, layout.metric.to_average(features), nothing, labelled.block.weights
        )
        means = describe(members, group_of[labels.clip(max=len(group_of) - 2)], len(featured) + 1)
        drawn = random_rows(len(features), share)
        return _Partial(
            features[drawn], labels[drawn], means, extra and extra.of_block(labelled.block)
        )

    def combine(a: _Partial, b: _Partial) -> _Partial:
        return _Partial(
            np.vstack([a.features, b.features]),
            np.append(a.labels, b.labels),
            a.means.merge(b.means),
            extra and extra.combine(a.measured, b.measured),
        )

    found = rows.labelled.map(of_block).reduce(combine)
    overall = found.means.pooled(np.zeros(len(featured) + 1, np.int64), 1)
    means = layout.metric.centres(np.vstack([found.means.center[:-1], overall.center]))
    names = list(layout.names)
    if layout.is_array:
        names = [f"{layout.names[0]}[{axis}]" for axis in range(layout.dimensions)]
    measured = extra and extra.finish(found.measured)
    return ReportSample(names, count, found.features, found.labels, means, measured)
