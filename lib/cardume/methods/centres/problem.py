"""One problem with k centres: the points, the settings, and the samples that the driver draws."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from cardume.data.sampling import Sampler, make_sampler
from cardume.data.weighted import WeightedBlock, WeightedPoints
from cardume.engine.dataset import Passes
from cardume.errors import TooFewPoints
from cardume.methods.centres.lloyd_step import ClusterSums, lloyd_step
from cardume.methods.centres.plusplus import greedy_plus_plus
from cardume.methods.centres.settings import CentreSettings
from cardume.numeric.arrays import Floats
from cardume.numeric.parallel import cores
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.sphere import unit_rows

S = TypeVar("S", bound=CentreSettings)

SAMPLE_ROWS_PER_CLUSTER = 1_000
MIN_SAMPLE_ROWS = 65_536
MAX_SAMPLE_ROWS = 250_000
MAX_SAMPLE_VALUES = 4_000_000  # unless k needs more


@dataclass(frozen=True)
class Problem(Generic[S]):
    """The points to cluster, with k and the settings. Samples are drawn on first use, and kept."""

    all_points: WeightedPoints
    k: int
    settings: S
    effort: float = 1.0  # scales the work that the search for a start may do
    least_sample: int = 0  # distinct rows that the driver gathers, if there are as many
    cores: int = field(default_factory=cores)  # of the whole run

    def random(self, stream: int = 0) -> np.random.Generator:
        """Return a generator from the run's seed. Different streams are independent."""
        return np.random.default_rng([self.settings.seed % 2**64, stream])

    def narrowed(
        self, k: int, passes: Passes[WeightedBlock], effort: float, **changes: Any
    ) -> "Problem[S]":
        """Return this problem for a k that is no larger, with the same samples.

        The new problem reads the points through `passes`, and `changes` replace fields of its
        settings.
        """
        other = replace(
            self,
            all_points=self.all_points.with_passes(passes),
            k=k,
            settings=replace(self.settings, **changes),
            effort=effort,
        )
        # Fill the cached properties, so that nothing is drawn again.
        vars(other).update(
            sampler=replace(self.sampler, all_points=other.all_points), sample=self.sample
        )
        return other

    def project(self, centres: Floats, fallback: Floats) -> Floats:
        """Return the centres as unit vectors if the metric's points are such, and else unchanged.

        A centre whose rows cancel out has no direction, and takes its row of `fallback`.
        """
        if not self.settings.distance.on_sphere:
            return centres
        return np.where(centres.any(axis=1, keepdims=True), unit_rows(centres), fallback)

    @property
    def _sample_size(self) -> int:
        wanted = max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * self.k)
        return max(
            min(wanted, MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // self.all_points.dimensions),
            2 * self.k,
            self.least_sample,
        )

    @cached_property
    def sampler(self) -> Sampler:
        """Return the sampler, or raise if the input has fewer than k distinct points.

        Whatever needs k distinct points asks for this first, so that it fails before doing any
        work.
        """
        sampler = make_sampler(
            self.all_points,
            min(max(4096, 2 * self.k), self._sample_size),
            self._sample_size,
            self.settings.seed,
        )
        refuse_few_points(len(sampler.uniform.points), self.k)
        return sampler

    @cached_property
    def sample(self) -> WeightedBlock:
        """Return weighted points that stand in for all rows at the driver.

        They are all the distinct rows if those are few. Otherwise, around a rough solution, far
        rows and the rows of small clusters are drawn more often, and weigh less (Bachem, Lucic and
        Krause 2018). A uniform sample would miss them.
        """
        sampler = self.sampler
        if sampler.is_whole:
            return sampler.uniform
        random = np.random.default_rng(self.settings.seed % 2**64)
        rough = greedy_plus_plus(sampler.uniform.part(slice(8192)), min(self.k, 64), random)
        sums = lloyd_step(self.all_points, rough)
        size = self._sample_size
        by_cluster = size / 4 * (1 / (len(rough) * sums.weights) + 1 / np.sort(sums.weights).sum())
        by_distance = size / 2 / (sums.sse or 1)

        def rate(points: Floats) -> Floats:
            labels, squares = nearest_centres(points, rough)
            return by_cluster[labels] + by_distance * squares

        drawn = sampler.draw(rate, salt=0)
        return drawn if len(drawn.points) >= self.k else sampler.uniform


def refuse_few_points(distinct: int, k: int) -> None:
    """Raise unless there are at least k distinct points."""
    if distinct < k:
        points = "point" if distinct == 1 else "points"
        raise TooFewPoints(
            f"the input has {distinct:,} distinct {points}, but {k:,} clusters were asked for",
            distinct,
        )


def mean_variance(centres: Floats, sums: ClusterSums) -> float:
    """Return the features' mean variance, from the sums of a Lloyd step around any centres.

    It is the variance within the clusters plus that between them, so it needs no pass of its own.
    """
    weights = sums.weights / sums.weights.sum()
    moved = weights @ ((sums.means - centres) ** 2).sum(axis=1)
    between = weights @ ((sums.means - weights @ sums.means) ** 2).sum(axis=1)
    return float(max(float(sums.sse / sums.weights.sum() - moved), 0) + between) / centres.shape[1]
