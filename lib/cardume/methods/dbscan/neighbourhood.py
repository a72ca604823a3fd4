"""Which rows are neighbours, and how much weight makes a row core.

Weights are counted in whole *units*, so that their sums are exact in any order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cardume import quantities
from cardume.data.array_blocks import ArrayBlock
from cardume.data.blocks import Block, Rows
from cardume.data.cluster_stats import MAX_WEIGHT, ClusterStats, Members, describe
from cardume.data.keys import KEY_COLUMNS
from cardume.data.layout import Layout
from cardume.data.scaling import fit_space
from cardume.data.space import Space
from cardume.errors import InputError
from cardume.methods.dbscan.settings import DensitySettings
from cardume.metrics import DEFAULT_METRIC
from cardume.numeric.arrays import Floats, Ints, join_columns
from cardume.spatial.counted_points import MAX_UNITS, UNIT_WEIGHTS, CountedPoints
from cardume.spatial.distance import Radius


@dataclass(frozen=True)
class Neighbourhood:
    """The test that makes two rows neighbours, and the weight that makes a row core."""

    space: Space
    dimensions: int  # of the features
    eps: float | str | None  # None while one is being sought
    min_points: int
    time_eps: float | str | None = None
    grouped: bool = False  # whether the rows have keys
    weighted: bool = False
    with_extents: bool = False  # whether to measure the clusters' least and greatest values

    @classmethod
    def fit(
        cls,
        rows: Rows,
        layout: Layout,
        settings: DensitySettings,
        eps: float | str | None,
        with_extents: bool = False,
    ) -> "Neighbourhood":
        """Return the neighbourhood of these settings, measuring the features' scales if need be."""
        return cls(
            fit_space(rows, settings.distance, settings.scale),
            rows.dimensions,
            eps,
            settings.min_points,
            settings.time_eps,
            grouped=bool(layout.keys),
            weighted=bool(layout.weight),
            with_extents=with_extents,
        )

    @property
    def timed(self) -> bool:
        """Return whether the rows have times."""
        return self.time_eps is not None

    @cached_property
    def radius(self) -> Radius:
        """Return eps as a radius among the points, with tolerances for the time and key columns."""
        distance = self.space.metric.parse_length(self.eps)
        time_eps = self.time_eps
        tolerances = [0.0] * KEY_COLUMNS if self.grouped else []
        if time_eps is not None:
            limit = quantities.microseconds(time_eps) if isinstance(time_eps, str) else time_eps
            tolerances.insert(0, limit)
        axes = self.space.metric.axes(self.dimensions) + int(self._can_lose_direction)
        radius = Radius(self.space.metric.norm, 0.0, axes, np.array(tolerances, float))
        return radius.within(self.space.to_radius(distance))

    @property
    def _can_lose_direction(self) -> bool:
        """Return whether scaling can turn a row into the zero vector under an angular metric."""
        return self.space.metric.is_angular and self.space.scale != "none"

    @property
    def _unit_bits(self) -> int:
        """Return b such that a weight of 1 is 2**b units."""
        return (MAX_UNITS - 1).bit_length() - self.min_points.bit_length()

    @property
    def min_weight(self) -> int:
        """Return the units that make a core. One rounding is allowed for, so 0.3 and 0.7 reach 1."""
        if not self.weighted:
            return self.min_points
        units = self.min_points << self._unit_bits
        return units - (units >> 53)

    def units(self, weights: Floats | None) -> Ints:
        """Return the weights as whole units, rounded up and capped at `min_points`."""
        if weights is None or not len(weights):
            return UNIT_WEIGHTS
        if weights.max() > MAX_WEIGHT:
            raise InputError(f"a weight of {weights.max():g} is past the limit of {MAX_WEIGHT:g}")
        return np.ceil(np.minimum(weights, self.min_points) * 2.0**self._unit_bits).astype(np.int64)

    def locate(self, block: Block) -> CountedPoints:
        """Return the block's counted points: the embedded features, then the time and key columns."""
        columns = [self.space.embed(block.compact_points)]
        if self._can_lose_direction:  # a row scaled to zero is at a right angle to all others
            columns.append((~columns[0].any(axis=1, keepdims=True)).astype(float))
        if block.time_and_keys is not None:
            columns.append(block.time_and_keys)
        return CountedPoints(join_columns(columns), self.units(block.weights))

    def describe(self, block: Block, points: Floats, labels: Ints, clusters: int) -> ClusterStats:
        """Return the statistics of the clusters that `labels` gives to the block's rows.

        `points` are the rows as `locate` returns them. The extents are of the features, then the
        time.
        """
        metric = self.space.metric
        bounded = [np.empty((len(points), 0))]
        if self.with_extents:
            bounded = [metric.to_bound(block.points)]
            if self.timed:
                bounded.append(np.array(points[:, [self.radius.axes]]))
        averaged = metric.to_average(block.points, points)
        return describe(
            Members(points, averaged, join_columns(bounded), block.weights), labels, clusters
        )

    @property
    def no_clusters(self) -> ClusterStats:
        """Return empty statistics with the columns that `describe` gives."""
        weights = np.empty(0)
        time_and_keys = np.empty((0, len(self.radius.tolerances)))
        block = ArrayBlock(
            np.empty((0, self.dimensions)),
            weights if self.weighted else None,
            time_and_keys,
            DEFAULT_METRIC,
        )
        return self.describe(block, self.locate(block).points, np.empty(0, np.int32), 0)
