"""The earlier run whose numbers a new one keeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cardume.data.array_source import SPARSE_FEATURES, unnamed_features
from cardume.data.layout import Layout
from cardume.data.names import normalise_name
from cardume.engine.sessions import Session
from cardume.errors import InputError
from cardume.io.models import ModelFolder
from cardume.io.read.results import read_driver_table
from cardume.io.storage.locations import locate
from cardume.io.write.publish import Output
from cardume.run.models import FittedModel
from cardume.spelling import spell


@dataclass(frozen=True)
class Previous:
    """An earlier model, and the sizes of its clusters if they are known."""

    fitted: FittedModel
    sizes: np.ndarray | None = None  # by position; with weights, the total weight
    rows: np.ndarray | None = None  # likewise the counts of rows

    @classmethod
    def read(cls, spark: Session, location: str) -> Previous:
        """Read a result folder that has a model, or a model alone."""
        storage, path = locate(spark, location)
        if not storage.exists(path):
            raise InputError(
                f"{spell('previous', location)} does not exist; "
                f"a first run has no previous one, and needs only {spell('save_model')}"
            )
        folder = ModelFolder(spark, storage, path).find_model()
        if folder.path == path:
            return cls(FittedModel.load(folder))

        result = Output(storage, path, location, overwrite=False)
        file_format = result.read_summary()["parameters"]["format"]
        fitted = FittedModel.load(folder)
        clusters = read_driver_table(result, "clusters", file_format, ["cluster", "size", "rows"])
        if not len(clusters) and not len(fitted.model.shares):
            return cls(fitted, np.empty(0, np.int64), np.empty(0, np.int64))
        if not len(clusters) or not np.array_equal(
            clusters["cluster"], fitted.numbering.of_positions
        ):
            raise InputError(f"the clusters in {location} are not those of its model")
        return cls.of(fitted, clusters)

    @classmethod
    def of(cls, fitted: FittedModel, clusters: pa.Table) -> Previous:
        """Return the run that had this model and this table of clusters."""
        rows = clusters["rows" if "rows" in clusters.column_names else "size"]
        return cls(fitted, clusters["size"].to_numpy(), rows.to_numpy())

    def check(self, layout: Layout) -> None:
        """Raise unless the model can label rows that have this layout."""
        model, then, now = self.fitted.model, self.fitted.time_and_keys, layout.time_and_keys
        self.fitted.check_crs(layout)
        compared = {
            "the metric": ([model.space.metric.name], [layout.metric.name]),
            "the features": (self.fitted.features, layout.names),
            "the keys": (then.group_by, now.group_by),
            "keys of the kinds": (then.group_kinds, now.group_kinds),
            "the time column": ([then.time] if then.time else [], [now.time] if now.time else []),
            "a count of features of": (
                [str(model.dimensions)],
                [str(layout.dimensions or model.dimensions)],
            ),
        }
        if all(_are_unnamed(names) for names in compared["the features"]):
            del compared["the features"]
        for what, (earlier, current) in compared.items():
            if list(map(normalise_name, earlier)) != list(map(normalise_name, current)):
                raise InputError(
                    f"the previous run has {what} ({', '.join(earlier) or 'none'}), and this one "
                    f"({', '.join(current) or 'none'}); give the same, in the same order, "
                    f"or leave out {spell('previous')} to start a new numbering"
                )


def _are_unnamed(names: Sequence[str]) -> bool:
    """Return whether these are the names that a bare array or a sparse matrix gets."""
    return tuple(names) in (SPARSE_FEATURES, unnamed_features(len(names), longitude_first=False))
