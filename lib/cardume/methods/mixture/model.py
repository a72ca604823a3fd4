"""What a mixture learns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cardume.methods.centres.model import CentreModel
from cardume.methods.cluster_table import ClusterValues
from cardume.methods.mixture.components import Components, Densities
from cardume.methods.mixture.expectation import posteriors
from cardume.numeric.arrays import Floats


@dataclass(frozen=True)
class MixtureModel(CentreModel):
    """A model that puts each row in its likeliest component."""

    STORED: ClassVar = CentreModel.STORED | {
        "proportions": "weight",
        "spreads": "scaled_covariance",
    }

    proportions: Floats  # (k,) the mixing weights
    spreads: Floats  # the covariances in the space: (k, d, d), or their diagonals
    with_probabilities: bool = False  # whether `assign` gives every component's probability

    @property
    def covariances(self) -> Floats:
        """Return the (k, d, d) covariances in the input's units."""
        units = np.ones(self.dimensions) if self.space.divisor is None else self.space.divisor
        return self._components.matrices * np.outer(units, units)

    @property
    def deviations(self) -> Floats:
        """Return the (k, d) standard deviations in the input's units."""
        units = 1 if self.space.divisor is None else self.space.divisor
        return np.sqrt(self._components.variances) * units

    @property
    def _components(self) -> Components:
        return Components(self.proportions, self.points, self.spreads)

    @cached_property
    def _densities(self) -> Densities:
        return Densities.of(self._components)

    @property
    def values(self) -> ClusterValues:
        return ClusterValues(self.centers, by_feature={"deviation": self.deviations})

    def assign(self, points: Floats) -> dict[str, Any]:
        labels, probability, squares, probabilities = posteriors(
            points, self._densities, self.with_probabilities
        )
        return {
            "cluster": labels,
            "probability": probability,
            "apart": np.sqrt(squares),
            "probabilities": probabilities,
        }
