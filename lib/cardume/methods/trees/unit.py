"""Points in a unit of their own, so that the hashes that settle ties do not depend on the input's.

The unit is a power of two, and dividing by it rounds nothing.
"""

from dataclasses import dataclass

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.space import Space
from cardume.data.weighted import MAX_MAGNITUDE, own_unit
from cardume.numeric.arrays import Floats, Values


@dataclass(frozen=True)
class _UnitSpace(Space):
    """A space whose points are the features divided by `unit`."""

    unit: float = 1.0

    def embed(self, features: Values) -> Floats:
        return np.divide(features, self.unit, dtype=np.float64)

    def to_radius(self, distance: float) -> float:
        return distance / self.unit

    def to_distances(self, radii: Floats) -> Floats:
        return radii * self.unit


def in_own_unit(space: Space, rows: Rows) -> Space:
    """Return a space with the same distances, in which the points do not depend on their unit."""
    if not space.keeps_features:
        return space
    largest = rows.blocks.map(lambda block: _largest(block.compact_points)).reduce(max)
    if largest > MAX_MAGNITUDE:
        return space  # unscaled, so that the tiles see the value and refuse it
    return _UnitSpace(space.metric, unit=own_unit(largest))


def _largest(points: Values) -> float:
    return float(max(points.max(initial=0), -points.min(initial=0)))
