"""Gives clusters their colours and names.

The *featured* clusters are the largest few. Each has a strong colour of its own, and the others
share milder ones.
"""

import colorsys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from cardume.numeric.arrays import Ints

_STRONG = "2563eb ea7317 16a34a dc2626 8b5cf6 0e9aa7 db2777 a16207 65a30d 1e3a8a c026d3 7c2d12"
# Steps of the golden ratio keep the hues of successive clusters far apart.
_MILD = [colorsys.hls_to_rgb(at * 0.618 % 1, 0.52 + at % 3 * 0.06, 0.5) for at in range(64)]
_PALETTE = np.array(
    [list(bytes.fromhex(code)) for code in _STRONG.split()]
    + [[round(255 * level) for level in colour] for colour in _MILD]
)
FEATURED = len(_STRONG.split())
NOISE_COLOUR = np.array([150, 157, 168])


@dataclass(frozen=True)
class Legend:
    """The number, size and optional name of each cluster. Clusters are given by their positions."""

    numbers: Ints
    sizes: np.ndarray
    names: pa.ChunkedArray | None

    @cached_property
    def by_size(self) -> Ints:
        """Return the clusters, from the largest cluster to the smallest."""
        return np.argsort(-self.sizes, kind="stable")

    @property
    def featured(self) -> Ints:
        """Return the featured clusters, largest first and without empty ones."""
        largest = self.by_size[:FEATURED]
        return largest[self.sizes[largest] > 0]

    def colours(self, clusters: Ints) -> Ints:
        """Return the (n, 3) RGB colours of n clusters. Noise is grey."""
        shade = FEATURED + clusters % (len(_PALETTE) - FEATURED)
        for rank, cluster in enumerate(np.sort(self.featured)):
            shade[clusters == cluster] = rank
        return np.where(clusters[:, None] < 0, NOISE_COLOUR, _PALETTE[shade])

    def colour(self, cluster: int) -> str:
        """Return one cluster's colour as "#rrggbb"."""
        return "#" + bytes(self.colours(np.array([cluster]))[0].tolist()).hex()

    def title(self, cluster: int) -> str:
        """Return the cluster's number with its name, or "Cluster N" if it has none."""
        name = self.names[cluster].as_py() if self.names else None
        number = self.numbers[cluster]
        return f"{number}: {name}" if name else f"Cluster {number}"

    @cached_property
    def _by_number(self) -> Ints:
        return np.argsort(self.numbers)

    def positions(self, numbers: Ints) -> Ints:
        """Return the positions of the clusters with these numbers. Noise stays -1."""
        found = np.searchsorted(self.numbers, numbers, sorter=self._by_number)
        return np.append(self._by_number, -1)[np.where(numbers < 0, -1, found)].astype(np.int32)

    @classmethod
    def of(cls, clusters: pa.Table) -> "Legend":
        """Return the legend of a table with each `cluster`, its `size`, and perhaps its `name`."""
        if not len(clusters):
            return cls(np.empty(0, np.int32), np.empty(0), None)
        names = clusters["name"] if "name" in clusters.column_names else None
        return cls(clusters["cluster"].to_numpy(), clusters["size"].to_numpy(), names)
