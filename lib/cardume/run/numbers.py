"""The numbers that clusters keep from one run to the next.

Methods and models know a cluster by its *position*, from 0 without gaps. Its *number* is what the user
sees. The two differ only after a run with a previous one.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cardume.data.blocks import LabelledBlock
from cardume.numeric.arrays import Ints


class Numbers(NamedTuple):
    """The number of each cluster, and the least one that no run of the chain has used."""

    of_positions: Ints
    next: int

    @classmethod
    def in_order(cls, count: int) -> "Numbers":
        """Return the numbers of a run that has no previous one."""
        return cls(np.arange(count, dtype=np.int32), count)

    def of(self, positions: Ints) -> Ints:
        """Return the numbers at these positions. Noise stays -1."""
        if len(positions) < len(self.of_positions):  # then a copy of all would cost the most
            return np.where(positions < 0, positions, self.of_positions[positions])
        return np.append(self.of_positions, np.int32(-1))[positions]

    def relabel(self, part: LabelledBlock) -> LabelledBlock:
        """Return the block with numbers in place of positions."""
        return part._replace(columns=part.columns | {"cluster": self.of(part.columns["cluster"])})

    def relabel_page(self, page: pa.Table) -> pa.Table:
        """Return a page of the table of clusters with numbers in place of positions."""
        return page.set_column(0, "cluster", pa.array(self.of(page["cluster"].to_numpy())))
