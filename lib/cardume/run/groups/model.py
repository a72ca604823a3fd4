"""A model for each group of rows. A new row is labelled by that of its own group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import as_lists, table_to_columns
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.excerpts import Columns
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import Dataset
from cardume.methods.cluster_table import (
    ClusterValues,
    key_columns,
    measure_clusters,
    stats_table,
    with_columns,
)
from cardume.methods.model import (
    HeldModel,
    Model,
    Stored,
    confirm_dimensions,
    read_tables,
    write_tables,
)
from cardume.methods.registry import METHODS
from cardume.numeric.arrays import Floats, Ints, stack_columns, take_rows
from cardume.run.groups.census import Groups, locate_keys

if TYPE_CHECKING:
    from cardume.io.models import ModelFolder

_GROUPS = "groups.parquet"


class StoredGroups(NamedTuple):
    """The stored models of some groups, end to end."""

    descriptions: pa.Table  # a row for each group, with its `key` and its count of `rows`
    tables: Mapping[str, Columns]  # with the column `group`, which rises

    @classmethod
    def of(cls, models: Sequence[Stored], keys: Floats, rows: Ints) -> StoredGroups:
        """Return the models of one or more groups, which have these keys and so many rows."""
        descriptions = pa.Table.from_pylist([dict(model.description) for model in models])
        tables = {}
        for name in models[0].tables:
            pieces = [model.tables[name] for model in models]
            lengths = [len(piece["cluster"]) for piece in pieces]
            groups = np.repeat(np.arange(len(models), dtype=np.int32), lengths)
            tables[name] = {"group": groups} | stack_columns(pieces)
        own = {"key": as_lists(keys), "rows": pa.array(rows)}
        return cls(with_columns(descriptions, own), tables)

    @classmethod
    def stack(cls, pieces: Sequence[StoredGroups]) -> StoredGroups:
        """Concatenate one or more sets of groups."""
        firsts = np.cumsum([0, *(len(piece.descriptions) for piece in pieces)], dtype=np.int32)
        tables = {
            name: stack_columns(
                [
                    piece.tables[name] | {"group": piece.tables[name]["group"] + first}
                    for piece, first in zip(pieces, firsts, strict=False)
                ]
            )
            for name in pieces[0].tables
        }
        return cls(pa.concat_tables(piece.descriptions for piece in pieces), tables)


_SCHEMA = pa.schema(
    {"key": pa.list_(pa.float64()), "rows": pa.int64(), "misfit_share": pa.float64()}
)
NO_GROUPS = StoredGroups(
    pa.Table.from_batches([], _SCHEMA),  # `empty_table` would import pandas
    {},
)


@dataclass(frozen=True)
class GroupedModel(Model):
    """The groups' models. Each group's clusters have consecutive positions."""

    method: str
    space: Space  # without the scaling, which each group has for itself
    dimensions: int
    rows: int  # of the training, with the groups that were too small for a model
    stored: StoredGroups
    with_probabilities: bool = False  # as in the model of a mixture

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def groups(self) -> Groups:
        """Return the groups that have a model."""
        return Groups(table_to_columns(self.stored.descriptions.select(["key"]))["key"])

    @cached_property
    def _starts(self) -> dict[str, Ints]:
        """Return, for each table, where each group's rows start, and last the end."""
        groups = np.arange(len(self.groups) + 1)
        return {
            name: np.searchsorted(table["group"], groups)
            for name, table in self.stored.tables.items()
        }

    @cached_property
    def counts(self) -> Ints:
        """Return each group's number of clusters."""
        return np.diff(next(iter(self._starts.values()), [0]))

    @cached_property
    def shares(self) -> Floats:
        """Return each cluster's share of all the training rows."""
        of_clusters = next(iter(self.stored.tables.values()), {"share": np.empty(0)})
        return of_clusters["share"] * np.repeat(self._group_shares, self.counts)

    @property
    def misfit_share(self) -> float:
        """Return the share of all the training rows that fit no cluster well."""
        fitting = 1 - self.stored.descriptions["misfit_share"].to_numpy()
        return max(0.0, round(1 - float(self._group_shares @ fitting), 12))

    @property
    def _group_shares(self) -> Floats:
        return self.stored.descriptions["rows"].to_numpy() / self.rows

    @property
    def is_costly(self) -> bool:
        return True

    @cached_property
    def values(self) -> ClusterValues:
        return ClusterValues.stack([model.values for model in models_in(self)])

    @cached_property
    def _models(self) -> dict[int, HeldModel]:
        return {}

    def model_of(self, group: int) -> HeldModel:
        """Return one group's model."""
        if group not in self._models:
            (description,) = self.stored.descriptions.slice(group, 1).to_pylist()
            tables = {}
            for name, table in self.stored.tables.items():
                own = slice(*self._starts[name][group : group + 2])
                tables[name] = {column: values[own] for column, values in table.items()}
            model: Any = _model_type(self.method).restored(Stored(description, tables))
            if self.with_probabilities:
                model = replace(model, with_probabilities=True)
            self._models[group] = model
        return self._models[group]

    def label_block(self, block: Block) -> LabelledBlock:
        """Return the block with the added columns. A row of an unknown group is noise."""
        confirm_dimensions(self.dimensions, block.features.shape[1])
        columns = unlabelled(self.method, block.count) | {"misfit": np.ones(block.count, np.bool_)}
        firsts = (np.cumsum(self.counts) - self.counts).astype(np.int32)
        if self.with_probabilities:
            columns["probabilities"] = np.full((block.count, self.counts.max(initial=1)), np.nan)
        for group, rows in self.groups.split(block):
            model = self.model_of(group)
            found = model.assign(model.space.embed(take_rows(block.points, rows)))
            found["misfit"] = model.misfits(found)
            found["cluster"] = np.where(found["cluster"] < 0, -1, found["cluster"] + firsts[group])
            for name, column in columns.items():
                values = found[name]
                if values.ndim > 1:  # a group may have fewer clusters than others
                    values = np.pad(values, ((0, 0), (0, column.shape[1] - values.shape[1])))
                column[rows] = values
        return LabelledBlock(block, columns)

    def describe(
        self, table: Table, labelled: Dataset[LabelledBlock]
    ) -> tuple[pa.Table, dict[str, int]]:
        centres = ClusterValues(self.values.centres)
        clusters, keys = grouped_table(table, labelled, self.groups, self.counts, centres)
        misfits = sum(labelled.map(lambda part: int(part.columns["misfit"].sum())).collect())
        noise = table.rows.count - int(clusters["size"].to_numpy().sum())
        return with_columns(clusters, keys), {"misfits": misfits, "noise": noise}

    def save(self, folder: ModelFolder) -> dict[str, Any]:
        folder.write_table(_GROUPS, self.stored.descriptions)
        write_tables(folder, self.stored.tables)
        return {"dimensions": self.dimensions, "groups": len(self.groups), "rows": self.rows}

    @classmethod
    def load(cls, folder: ModelFolder, description: Mapping[str, Any]) -> GroupedModel:
        method = description["method"]
        tables = read_tables(folder, _model_type(method).TABLES if description["groups"] else ())
        return cls(
            method,
            Space.from_description(description),
            description["dimensions"],
            description["rows"],
            StoredGroups(folder.read_table(_GROUPS), tables),
        )


def _model_type(method: str) -> type[HeldModel]:
    return cast(type[HeldModel], METHODS[method].model_type())


def unlabelled(method: str, count: int) -> Columns:
    """Return the method's added columns for rows that are in no cluster."""
    fills = {"cluster": -1, "probability": 0}
    return {
        name: np.full(count, fills.get(name, np.nan), column.type)
        for name, column in METHODS[method].added.items()
    }


def grouped_table(
    table: Table,
    labelled: Dataset[LabelledBlock],
    groups: Groups,
    counts: Ints,
    values: ClusterValues,
) -> tuple[pa.Table, dict[str, pa.Array]]:
    """Return the table of the groups' clusters, `counts` in each, and the columns of their keys."""
    stats = measure_clusters(labelled, int(counts.sum()), table.layout)
    of_clusters = np.repeat(np.arange(len(groups)), counts)
    is_present = np.bincount(of_clusters, stats.mass, len(groups)) > 0
    places = np.where(is_present, np.cumsum(is_present) - 1, -1)[of_clusters]
    keys = key_columns(table, groups.keys[is_present], locate_keys, places)
    return stats_table(stats, table.layout, values=values), keys


def models_in(model: Model) -> list[Model]:
    """Return the model of each group, or the model itself if it has none."""
    if not isinstance(model, GroupedModel):
        return [model]
    return [model.model_of(group) for group in range(len(model.groups))]
