"""What DBSCAN learns: its core points. A new row joins the nearest one within the radius."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import as_lists
from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import Dataset
from cardume.engine.threads import ThreadDataset
from cardume.methods.dbscan.cores import CoreIndex, Cores, clusters_by_cores, is_few
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.predict_in_tiles import compare_in_tiles, predict_in_tiles
from cardume.methods.dbscan.settings import DBSCANSettings
from cardume.methods.dbscan.table import measure_table
from cardume.methods.model import Model, confirm_dimensions, noise_share, share_table
from cardume.numeric.arrays import Floats, Ints

if TYPE_CHECKING:
    from cardume.io.models import ModelFolder

_SHARES, _CORES = "shares.parquet", "cores"
_FEW_ROWS = 100_000  # which may be one request of many, and so use the index that is kept
_CORE_SCHEMA = pa.schema({"cluster": pa.int32(), "point": pa.list_(pa.float64())})


@dataclass(frozen=True)
class CoreModel(Model):
    """The core points of a clustering, with their clusters."""

    neighbourhood: Neighbourhood
    cores: Dataset[Cores]
    count: int  # of cores
    shares: Floats  # each cluster's share of the training rows

    @property
    def space(self) -> Space:
        """Return the metric and scaling that the model was fitted with."""
        return self.neighbourhood.space

    @property
    def dimensions(self) -> int:
        """Return the number of features."""
        return self.neighbourhood.dimensions

    @property
    def time_eps(self) -> float | str | None:
        """Return how far apart in time neighbours may be, or None if the rows had no times."""
        return self.neighbourhood.time_eps

    @property
    def misfit_share(self) -> float:
        """Return the share of the training rows that were noise."""
        return noise_share(self.shares)

    @property
    def is_small(self) -> bool:
        """Return whether the cores are at the driver, which can give them to every task."""
        return isinstance(self.cores, ThreadDataset)

    @property
    def is_costly(self) -> bool:
        """Return whether `predict` searches again whenever its result is read."""
        return self.is_small

    def label(self, blocks: Dataset[Block]) -> Dataset[LabelledBlock]:
        """Label the blocks with no shuffle, by giving all cores to every task."""
        return blocks.map(self._index.label)

    @cached_property
    def _index(self) -> CoreIndex:
        return CoreIndex(self.neighbourhood, Cores.gather(self.neighbourhood, self.cores.collect()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def predict(self, rows: Rows, partitions: int | None = None) -> Dataset[LabelledBlock]:
        """Label new rows. The cores must be at the driver, or on the same engine as the rows."""
        confirm_dimensions(self.dimensions, rows.dimensions)
        if self._goes_to_every_block(rows) or (self.is_small and rows.count <= _FEW_ROWS):
            return self.label(rows.blocks)
        return predict_in_tiles(self.neighbourhood, self.cores, self.count, rows, partitions)

    def compare(
        self, rows: Rows, labelled: Dataset[LabelledBlock], partitions: int | None
    ) -> Dataset[tuple[Ints, Ints]]:
        neighbourhood = self.neighbourhood
        if not self._goes_to_every_block(rows):
            return compare_in_tiles(
                neighbourhood, self.cores, self.count, rows, labelled, partitions
            )
        cores = Cores.stack(neighbourhood, self.cores.collect())
        return labelled.map(
            lambda part: (
                clusters_by_cores(neighbourhood, cores, part.block),
                part.columns["cluster"],
            )
        )

    def _goes_to_every_block(self, rows: Rows) -> bool:
        # On threads, many cores are indexed once for all the rows, and not once for each block.
        return self.is_small and (rows.distributed or is_few(self.count, self.neighbourhood))

    def describe(
        self, table: Table, labelled: Dataset[LabelledBlock]
    ) -> tuple[pa.Table, dict[str, int]]:
        """Return the clusters' table for these rows, and their noise, which is what fits no cluster."""
        clusters, noise = measure_table(self.neighbourhood, table, labelled, len(self.shares))
        return clusters, {"misfits": noise, "noise": noise}

    def save(self, folder: ModelFolder) -> dict[str, Any]:
        """Write the shares and the cores, and return the settings."""
        folder.write_table(_SHARES, pa.table(share_table(self.shares)))
        folder.write_batches(_CORES, self.cores.flat_map(_to_batches), _CORE_SCHEMA, self.count)
        return {
            "eps": self.neighbourhood.eps,
            "min_points": self.neighbourhood.min_points,
            "time_eps": self.time_eps,
            "dimensions": self.dimensions,
            "cores": self.count,
        }

    @classmethod
    def load(cls, folder: ModelFolder, description: Mapping[str, Any]) -> CoreModel:
        """Read a saved model. The cores of a large one are read by the executors when it is used."""
        settings = DBSCANSettings.from_values(description)
        neighbourhood = Neighbourhood(
            Space.from_description(description),
            description["dimensions"],
            settings.eps,
            settings.min_points,
            settings.time_eps,
            grouped=bool(description["group_by"]),
        )
        count = description["cores"]
        width = len(neighbourhood.radius.along)
        batches = folder.read_batches(_CORES, count, at_driver=is_few(count, neighbourhood))
        cores = batches.map(partial(_to_cores, width=width))
        return cls(neighbourhood, cores, count, folder.read_table(_SHARES)["share"].to_numpy())


def _to_batches(cores: Cores) -> Iterator[pa.RecordBatch]:
    """Yield the cores as Arrow batches of about 4 MiB, and at least one batch."""
    step = 2**19 // cores.points.shape[1] + 1
    for start in range(0, max(len(cores.points), 1), step):
        points, clusters = cores.points[start : start + step], cores.clusters[start : start + step]
        yield pa.record_batch({"cluster": clusters, "point": as_lists(points)})


def _to_cores(batch: pa.RecordBatch, width: int) -> Cores:
    points = np.array(batch["point"].flatten()).reshape(len(batch), width)
    return Cores(points, np.array(batch["cluster"]))
