"""Fits one group at a time, and keeps of each fit only what the whole run needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from cardume.data.array_blocks import to_columns
from cardume.data.blocks import Rows
from cardume.data.excerpts import Excerpt, Labels, copy_points
from cardume.data.layout import Layout
from cardume.data.sources import Table
from cardume.engine.threads import ThreadDataset
from cardume.errors import TooFewPoints
from cardume.methods.cluster_table import NO_VALUES, ClusterValues
from cardume.methods.clustering import Clustering, FitContext
from cardume.methods.model import HeldModel, Stored
from cardume.methods.spec import Method
from cardume.numeric.arrays import Floats, Ints, stack_columns
from cardume.numeric.parallel import cores
from cardume.options.settings import MethodSettings
from cardume.progress import Timer
from cardume.run.groups.census import Groups
from cardume.run.groups.model import StoredGroups, unlabelled


class GroupFit(NamedTuple):
    """What is kept of one group's fit."""

    group: int
    clusters: int
    statistics: dict[str, Any]  # empty if the group was too small to fit
    values: ClusterValues
    stored: Stored | None


class Fits(NamedTuple):
    """The fits of consecutive groups, in arrays."""

    first: int  # group
    counts: Ints  # each group's number of clusters
    statistics: dict[str, np.ndarray]  # of the groups that were fitted, with their `weight`
    values: ClusterValues
    stored: StoredGroups | None


@dataclass(frozen=True)
class GroupFitter:
    """How to fit any one group. Every task gets a copy."""

    method: Method[Any]
    settings: MethodSettings
    layout: Layout  # without the keys
    groups: Groups
    sizes: Ints
    initial_centers: Floats | None
    earlier_centers: dict[int, Floats]  # by group
    keep_model: bool

    def fit(self, group: int, rows: Rows) -> tuple[Clustering | None, GroupFit]:
        """Fit a group's rows as a run on them alone would. Return None if they are too few."""
        table = Table(rows, self.layout, schema=None)
        settings = self.settings if rows.distributed else self.in_one_piece
        context = FitContext(
            Timer(quiet=True),
            initial_centers=self.initial_centers,
            earlier_centers=self.earlier_centers.get(group),
            keep_model=self.keep_model,
        )
        try:
            found = self.method.fit(table, settings, context)
        except TooFewPoints as few:
            if not (fewer := self.method.for_few_points(settings, few.points)):
                return None, GroupFit(group, 0, {}, NO_VALUES, None)
            found = self.method.fit(table, fewer, replace(context, initial_centers=None))
        statistics = {n: value for n, value in found.statistics.items() if n in self.method.pooled}
        statistics["weight"] = found.total_weight or float(rows.count)
        stored = cast(HeldModel, found.model()).stored() if self.keep_model else None
        return found, GroupFit(group, found.count, statistics, found.values, stored)

    @cached_property
    def in_one_piece(self) -> MethodSettings:
        """Return the settings for a group that one task holds."""
        return replace(self.settings, partitions=None)

    def fit_batch(self, excerpt: Excerpt) -> tuple[Labels, Fits]:
        """Fit consecutive groups, all of whose rows are here. Their clusters each start at 0."""
        block = excerpt.block
        columns = unlabelled(self.method.name, len(block))
        without_keys = replace(block, row_time_and_keys=None)
        without_keys.faults = {}
        fits = []
        for group, positions in self.groups.split(block):
            own = copy_points(without_keys, positions)
            count, dimensions = own.features.shape
            rows = Rows(
                ThreadDataset([own]), count, 0, dimensions, own.features.nbytes, cores(), False
            )
            found, fit = self.fit(group, rows)
            fits.append(fit)
            if found:
                labels = to_columns(found.labelled, count)
                for name, column in columns.items():
                    column[positions] = labels[name]
        return Labels(excerpt.origins, columns), self.in_arrays(fits)

    def in_arrays(self, fits: Sequence[GroupFit]) -> Fits:
        """Return the fits of one or more consecutive groups in a form that travels fast."""
        fitted = [fit for fit in fits if fit.statistics]
        statistics = {
            name: np.array([fit.statistics[name] for fit in fitted])
            for name in (fitted[0].statistics if fitted else ())
        }
        stored = None
        if models := [fit.stored for fit in fitted if fit.stored]:
            groups = [fit.group for fit in fitted]
            stored = StoredGroups.of(models, self.groups.keys[groups], self.sizes[groups])
        counts = np.array([fit.clusters for fit in fits])
        values = ClusterValues.stack([fit.values for fit in fitted])
        return Fits(fits[0].group, counts, statistics, values, stored)


def pooled_statistics(method: Method[Any], all_fits: Sequence[Fits]) -> dict[str, Any]:
    """Return the statistics of the whole run, from those of the groups."""
    pieces = [fits.statistics for fits in all_fits if fits.statistics]
    if not pieces:
        return {name: 0 for name in method.pooled if name != "recall"}
    of_groups = stack_columns(pieces)
    pools = {
        "sum": np.sum,
        "max": np.max,
        "min": np.min,
        "mean": lambda values: np.average(values, weights=of_groups["weight"]),
    }
    return {
        name: cast(Any, pools[how])(of_groups[name]).item()
        for name, how in method.pooled.items()
        if name in of_groups
    }
