"""Where the nodes of a neighbour graph lie, for the questions that its edges cannot answer."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cardume.data.blocks import LabelledBlock, Rows
from cardume.data.scaling import fit_space
from cardume.data.space import Space
from cardume.methods.spectral.settings import SpectralSettings
from cardume.methods.trees import tiled
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.unit import in_own_unit
from cardume.numeric.arrays import Floats, Ints
from cardume.progress import Timer


@dataclass
class Positions:
    """Answers questions about the nodes' points. Each is a pass over the rows, which stay put."""

    rows: Rows
    leaves: Leaves  # the graph's nodes
    settings: SpectralSettings

    @cached_property
    def _space(self) -> Space:
        """Return the space that the graph was built in, so that the points' keys agree."""
        space = fit_space(self.rows, self.settings.distance, self.settings.scale)
        return in_own_unit(space, self.rows)

    def spanning_tree(self) -> Ints:
        """Return the (nodes - 1, 2) ends of the exact minimum spanning tree, by rising length."""
        quiet = Timer(quiet=True)
        leaves, ends, *_ = tiled.build_spanning_tree(
            self.rows, quiet, self._space, min_points=1, partitions=self.settings.partitions
        )
        # The tree numbers the same distinct points in another order; their keys match them up.
        node = np.empty(len(leaves.keys), np.int32)
        node[np.argsort(leaves.keys)] = np.argsort(self.leaves.keys)
        return node[ends]

    def extents(self, group: Ints, groups: int) -> Floats:
        """Return the diagonal of each group's bounding box. A node of the group -1 is in none."""
        boxes = self.leaves.label({"group": group}).map(partial(_boxes, self._space, groups))
        high, negated_low = boxes.reduce(np.maximum)
        return np.linalg.norm((high + negated_low).clip(0), axis=1)


def _boxes(space: Space, groups: int, labelled: LabelledBlock) -> Floats:
    """Return (2, groups, axes): the greatest coordinates, and the greatest negated ones."""
    group = labelled.columns["group"]
    points = space.embed(labelled.block.points[group >= 0])
    boxes = np.full((2, groups, points.shape[1]), -np.inf)
    np.maximum.at(boxes[0], group[group >= 0], points)
    np.maximum.at(boxes[1], group[group >= 0], -points)
    return boxes
