"""Gives clusters their colours and names.

The *featured* clusters are the largest few. Each has a strong colour of its own, and the others
share milder ones.
"""

import colorsys
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from cardume.numeric.arrays import Ints

_STRONG = "2563eb ea7317 16a34a dc2626 8b5cf6 0e9aa7 db2777 a16207 65a30d 1e3a8a c026d3 7c2d12"
# Steps of the golden ratio keep the hues of successive clusters far apart.
_MILD = [colorsys.hls_to_rgb(at * 0.618 % 1, 0.5 + at % 3 * 0.05, 0.55) for at in range(13)]
PALETTE = [
    *(f"#{code}" for code in _STRONG.split()),
    *("#" + bytes(round(255 * level) for level in colour).hex() for colour in _MILD),
    "#aab1bd",
]
FEATURED = len(_STRONG.split())
LISTED = 5_000  # clusters in a report's table


def largest_clusters(clusters: pa.Table) -> pa.Table:
    """Return the rows that a report lists, from the largest cluster down."""
    if not len(clusters):
        return clusters
    return clusters.take(np.argsort(-clusters["size"].to_numpy(), kind="stable")[:LISTED])


@dataclass(frozen=True)
class Legend:
    """The number, size and optional name of each cluster. Clusters are given by their positions."""

    COLUMNS: ClassVar = ("cluster", "size", "name")  # that it takes from the table of clusters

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

    def shades(self, clusters: Ints) -> Ints:
        """Return where each cluster's colour stands in `PALETTE`. Noise has the last."""
        shade = FEATURED + clusters % (len(PALETTE) - 1 - FEATURED)
        for rank, cluster in enumerate(np.sort(self.featured)):
            shade[clusters == cluster] = rank
        return np.where(clusters < 0, len(PALETTE) - 1, shade)

    def colour(self, cluster: int) -> str:
        """Return one cluster's colour as "#rrggbb"."""
        return PALETTE[self.shades(np.array([cluster]))[0]]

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
