"""What k-medoids learns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cardume.methods.centres.model import CentreModel
from cardume.methods.cluster_table import ClusterValues
from cardume.metrics import Metric
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.distance import Radius, distances
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.neighbours import nearest
from cardume.spatial.norms import EUCLIDEAN


def nearest_medoids(points: Floats, medoids: Floats, metric: Metric) -> tuple[Ints, Floats]:
    """Return each point's nearest medoid, and its distance to it under the metric.

    The (n, axes) points and the (k, axes) medoids are both in the metric's space.
    """
    if metric.norm == EUCLIDEAN:
        labels, squares = nearest_centres(points, medoids)
        return labels, metric.from_squares(squares)
    unlimited = Radius(metric.norm, np.inf, points.shape[1], np.empty(0))
    labels = nearest(points, medoids.view(), unlimited).ravel()
    return labels, distances(points, medoids[labels], unlimited)


@dataclass(frozen=True)
class MedoidModel(CentreModel):
    """A model whose centres are rows of the input."""

    STORED: ClassVar = CentreModel.STORED | {"features": "center"}

    features: Floats  # (k, d) the medoids, exactly as the input has them

    @property
    def centers(self) -> Floats:
        return self.features

    def assign(self, points: Floats) -> dict[str, Any]:
        labels, apart = nearest_medoids(points, self.points, self.space.metric)
        return {"cluster": labels, "distance": apart, "apart": apart}

    @property
    def values(self) -> ClusterValues:
        return ClusterValues(self.centers, are_rows=True)
