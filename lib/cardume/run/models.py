"""A model with the columns that it was fitted on, and how it is saved and loaded."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from cardume.data.blocks import Block, LabelledBlock
from cardume.data.layout import NO_TIME_OR_KEYS, Columns, Layout, TimeAndKeyColumns
from cardume.data.names import model_features
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.model import Model
from cardume.methods.registry import METHODS
from cardume.methods.spec import Method
from cardume.run.groups.model import GroupedModel
from cardume.run.numbers import Numbers
from cardume.spelling import spell

if TYPE_CHECKING:
    from cardume.io.models import ModelFolder
    from cardume.io.read.table import InputTable

FORMAT_VERSION = 2
_NUMBERS = "numbers.parquet"


@dataclass(frozen=True)
class FittedModel:
    """A model of any method, and the names that it looks for in new rows."""

    method: Method[Any]
    model: Model
    features: list[str]
    time_and_keys: TimeAndKeyColumns = NO_TIME_OR_KEYS
    numbers: Numbers | None = None  # unless each cluster's number is its position
    longitude_first: bool = False  # whether the input had that order; `features` never has
    crs: str | None = None  # the name of the points' coordinate system, if they had one

    @classmethod
    def of(
        cls, method: Method[Any], model: Model, layout: Layout, numbers: Numbers | None
    ) -> FittedModel:
        """Return a model that was fitted on rows of this layout."""
        crs = layout.crs.name if layout.crs else None
        return cls(
            method,
            model,
            list(layout.names),
            layout.time_and_keys,
            numbers,
            layout.longitude_first,
            crs,
        )

    @property
    def numbering(self) -> Numbers:
        """Return the clusters' numbers, also if they are the positions."""
        return self.numbers or Numbers.in_order(len(self.model.shares))

    def label(self, blocks: Dataset[Block]) -> Dataset[LabelledBlock]:
        """Label each block where it lies, with the clusters' numbers. The model must be small."""
        labelled = self.model.label(blocks)
        return labelled.map(self.numbers.relabel) if self.numbers else labelled

    def find_columns(self, table: InputTable, given: Columns) -> Layout:
        """Find the model's columns in new rows. Those that are not `given` have their fitted names."""
        fitted = self.time_and_keys
        for option in ("time", "group_by"):
            if getattr(given, option) and not getattr(fitted, option):
                raise InputError(f"the model was trained without {spell(option)}")
        columns = replace(
            self.with_features(given),
            weight=None,
            group_by=given.group_by or fitted.group_by or None,
            time=given.time or fitted.time,
            date_order=given.date_order or fitted.date_order,
        )
        layout = table.find(columns, self.model.space.metric, self.model.time_eps)
        self.check_crs(layout)
        return layout.for_model(self.features, self.model.dimensions, fitted)

    def with_features(self, given: Columns) -> Columns:
        """Return the columns with the fitted features and order of axes, unless others are given."""
        features = model_features(given.features or self.features, self.features)
        axis_order = given.axis_order
        if len(self.features) == 1 == len(features):
            axis_order = axis_order or ("lon-lat" if self.longitude_first else "lat-lon")
        elif features == self.features:
            axis_order = "lat-lon"
        return replace(given, features=features, axis_order=axis_order)

    def check_crs(self, layout: Layout) -> None:
        """Raise if the rows' points are known to be in another coordinate system than the model's."""
        if self.crs and layout.crs and layout.crs.name != self.crs:
            raise InputError(
                f"the model's points are in {self.crs}, and the input's in {layout.crs.name}"
            )

    def save(self, folder: ModelFolder) -> None:
        """Write the model's own files, and last `model.json`."""
        description = {
            "format_version": FORMAT_VERSION,
            "method": self.method.name,
            "features": self.features,
            "longitude_first": self.longitude_first,
            "crs": self.crs,
            **self.time_and_keys._asdict(),
            **self.model.space.description(),
            **self.model.save(folder),
        }
        if self.numbers:
            folder.write_table(_NUMBERS, pa.table({"number": self.numbers.of_positions}))
            description["next_number"] = self.numbers.next
        folder.write_description(description)

    @classmethod
    def load(cls, folder: ModelFolder) -> FittedModel:
        """Read a model, or the model within a result folder."""
        folder = folder.find_model()
        try:
            description = folder.read_description()
            method = METHODS.get(description["method"])
            if description["format_version"] > FORMAT_VERSION or not (method and method.has_model):
                raise ValueError("a later Cardume wrote it; upgrade")
            time_and_keys = TimeAndKeyColumns(
                **{
                    name: description[name]
                    for name in TimeAndKeyColumns._fields
                    if name in description
                }
            )
            is_grouped = time_and_keys.group_by and not method.knows_groups
            model = (GroupedModel.load if is_grouped else method.load_model)(folder, description)
            numbers = None
            if "next_number" in description:
                of_positions = np.array(folder.read_table(_NUMBERS)["number"])
                numbers = Numbers(of_positions, description["next_number"])
            return cls(
                method,
                model,
                description["features"],
                time_and_keys,
                numbers,
                description.get("longitude_first", False),
                description.get("crs"),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"cannot read the model in {folder.uri}: {error}") from error


def with_probabilities(fitted: FittedModel) -> FittedModel:
    """Return a mixture that also gives each row the probabilities of all its group's components."""
    return replace(fitted, model=replace(cast(Any, fitted.model), with_probabilities=True))
