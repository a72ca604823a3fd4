"""What bisecting k-means learns: a tree of splits, with a cluster at each leaf."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cardume.methods.centres.model import CentreModel
from cardume.methods.kmeans.splits import Splits
from cardume.methods.model import Stored
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.distance import squares_to_own


@dataclass(frozen=True)
class SplitModel(CentreModel):
    """A model in which a row goes to the nearer side of each split, and not to its nearest centre."""

    TABLES: ClassVar = ("centers", "splits")

    splits: Splits
    of_leaves: Ints  # (k,) the cluster of each leaf

    def centre_of(self, points: Floats) -> tuple[Ints, Floats]:
        labels = self.of_leaves[self.splits.leaf_of(points)]
        return labels, squares_to_own(points, labels, self.points)

    def stored(self) -> Stored:
        description, tables = super().stored()
        clusters = np.full(len(self.splits.left), -1, np.int32)
        clusters[self.splits.leaves] = self.of_leaves
        nodes = {
            "cluster": clusters,
            "left": self.splits.left,
            "scaled_center": self.splits.centres,
        }
        return Stored(description, {**tables, "splits": nodes})

    @classmethod
    def restored(cls, stored: Stored, **others: Any) -> "SplitModel":
        nodes = stored.tables["splits"]
        splits = Splits(nodes["scaled_center"], nodes["left"])
        return super().restored(stored, splits=splits, of_leaves=nodes["cluster"][splits.leaves])
