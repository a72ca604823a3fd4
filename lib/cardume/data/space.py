"""The space that a method works in: the features are scaled, and then embedded by the metric."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cardume.metrics import METRICS, Metric
from cardume.numeric.arrays import Floats, Values


@dataclass(frozen=True)
class Space:
    """A metric, and the scaling that was measured on the training rows."""

    metric: Metric
    scale: str = "none"
    shift: Floats | None = None  # a scaled feature is (feature - shift) / divisor
    divisor: Floats | None = None

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Space":
        """Return the space that `description` stands for."""
        shift, divisor = (
            None if description[key] is None else np.array(description[key], float)
            for key in ("shift", "divisor")
        )
        return cls(METRICS[description["metric"]], description["scale"], shift, divisor)

    def description(self) -> dict[str, Any]:
        """Return the space as `model.json` holds it."""
        return {
            "metric": self.metric.name,
            "scale": self.scale,
            "shift": None if self.shift is None else self.shift.tolist(),
            "divisor": None if self.divisor is None else self.divisor.tolist(),
        }

    @property
    def keeps_features(self) -> bool:
        """Return whether the points are the features themselves."""
        return self.scale == "none" and self.metric.keeps_features

    def embed(self, features: Values) -> Floats:
        """Return the points of the (n, d) features."""
        if self.shift is not None and self.divisor is not None:
            features = (features - self.shift) / self.divisor
        return self.metric.embed(features)

    def restore(self, points: Floats) -> Floats:
        """Undo the scaling, so that the points are in the input's units."""
        if self.shift is None or self.divisor is None:
            return points
        return self.shift + points * self.divisor

    def to_radius(self, distance: float) -> float:
        """Return how far apart two points are if their rows are this distance apart."""
        return self.metric.to_radius(distance)

    def to_distances(self, radii: Floats) -> Floats:
        """Return the distances of rows whose points are these radii apart."""
        return self.metric.to_distances(radii)
