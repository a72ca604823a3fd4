"""What a method learns, so that it can label new rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import columns_to_table, table_to_columns
from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.excerpts import Columns
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.cluster_table import NO_VALUES, ClusterValues
from cardume.numeric.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    from cardume.io.models import ModelFolder


class Model(ABC):
    """The interface of every model."""

    if TYPE_CHECKING:  # a subclass has each of these as a field or as a property

        @property
        def space(self) -> Space:
            """Return the metric and the scaling of the training rows."""

        @property
        def dimensions(self) -> int:
            """Return the number of features."""

        @property
        def shares(self) -> Floats:
            """Return each cluster's share of the training rows."""

        @property
        def misfit_share(self) -> float:
            """Return the share of the training rows that fit no cluster well."""

    @property
    def time_eps(self) -> float | str | None:
        """Return the limit in time, if new rows need a time column."""
        return None

    @property
    def is_small(self) -> bool:
        """Return whether every task can hold the whole model, so that `label` works."""
        return True

    @property
    def is_sparse(self) -> bool:
        """Return whether it labels sparse rows as they are."""
        return False

    @property
    def is_costly(self) -> bool:
        """Return whether labelling rows again costs more than caching them with their labels."""
        return False

    @property
    def values(self) -> ClusterValues:
        """Return what the model itself knows of each cluster, such as its centre."""
        return NO_VALUES

    def label_block(self, block: Block) -> LabelledBlock:
        """Return the block with the added columns. A subclass defines this, or else all that use it."""
        raise NotImplementedError

    def label(self, blocks: Dataset[Block]) -> Dataset[LabelledBlock]:
        """Label each block where it lies, and keep the order of its rows."""
        return blocks.map(self.label_block)

    def predict(self, rows: Rows, partitions: int | None = None) -> Dataset[LabelledBlock]:
        """Label the rows, with a shuffle if the model is not small."""
        return self.label(rows.blocks)

    def compare(
        self, rows: Rows, labelled: Dataset[LabelledBlock], partitions: int | None
    ) -> Dataset[tuple[Ints, Ints]]:
        """Return, in pieces and in any order, each row's cluster here beside the one in `labelled`."""
        return labelled.map(
            lambda part: (self.label_block(part.block).columns["cluster"], part.columns["cluster"])
        )

    @abstractmethod
    def describe(
        self, table: Table, labelled: Dataset[LabelledBlock]
    ) -> tuple[pa.Table, dict[str, int]]:
        """Return the clusters' table for these rows, and counts that include their `misfits`."""

    @abstractmethod
    def save(self, folder: ModelFolder) -> dict[str, Any]:
        """Write the model's tables, and return what it adds to `model.json`."""

    @classmethod
    @abstractmethod
    def load(cls, folder: ModelFolder, description: Mapping[str, Any]) -> Model:
        """Read what `save` wrote. `description` is the whole of `model.json`."""


class Stored(NamedTuple):
    """A model as plain values, as its files hold them."""

    description: Mapping[str, Any]  # with that of its space
    tables: Mapping[str, Columns]  # the first has a row for each cluster, with its `share`


class HeldModel(Model):
    """A model that the driver holds in arrays, and of which every task gets a copy."""

    TABLES: ClassVar[tuple[str, ...]]  # the names of its stored tables

    @abstractmethod
    def assign(self, points: Floats) -> Columns:
        """Return the added columns for (n, axes) points in the space, and any that `misfits` needs."""

    @abstractmethod
    def misfits(self, columns: Columns) -> Flags:
        """Flag the rows that fit no cluster well, from what `assign` has returned."""

    @abstractmethod
    def stored(self) -> Stored:
        """Return the model as plain values."""

    @classmethod
    @abstractmethod
    def restored(cls, stored: Stored) -> HeldModel:
        """Return the model that `stored` stands for."""

    def label_block(self, block: Block) -> LabelledBlock:
        confirm_dimensions(self.dimensions, block.features.shape[1])
        return LabelledBlock(block, self.assign(self.space.embed(block.compact_points)))

    def save(self, folder: ModelFolder) -> dict[str, Any]:
        stored = self.stored()
        write_tables(folder, stored.tables)
        return dict(stored.description)

    @classmethod
    def load(cls, folder: ModelFolder, description: Mapping[str, Any]) -> HeldModel:
        return cls.restored(Stored(description, read_tables(folder, cls.TABLES)))


def confirm_dimensions(fitted: int, given: int) -> None:
    """Raise unless new rows have as many features as the model."""
    if given != fitted:
        raise InputError(f"the model has {fitted} features, and the input {given}")


def share_table(shares: Floats) -> Columns:
    """Return the columns with which every model's table of clusters starts."""
    return {"cluster": np.arange(len(shares), dtype=np.int32), "share": shares}


def noise_share(shares: Floats) -> float:
    """Return the share of the rows that is in none of the clusters."""
    return max(0.0, round(1 - float(shares.sum()), 12))


def write_tables(folder: ModelFolder, tables: Mapping[str, Columns]) -> None:
    """Write each table as a Parquet file of its name."""
    for name, columns in tables.items():
        folder.write_table(f"{name}.parquet", columns_to_table(columns))


def read_tables(folder: ModelFolder, names: tuple[str, ...]) -> dict[str, Columns]:
    """Read what `write_tables` wrote."""
    return {name: table_to_columns(folder.read_table(f"{name}.parquet")) for name in names}
