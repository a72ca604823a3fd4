"""What the results of the methods with a model share."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import pyarrow as pa

from cardume.data.array_source import ArraySource
from cardume.errors import InputError
from cardume.local.models import Location, Model
from cardume.local.results import DriftResult, RunResult
from cardume.numeric.arrays import Ints
from cardume.numeric.parallel import using_cores
from cardume.run.models import FittedModel
from cardume.run.previous import Previous


@dataclass(frozen=True, kw_only=True)
class ModelResult(RunResult):
    """A result whose model labels new rows."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": self.model, "_for_labels": self.model}

    @cached_property
    def model(self) -> Model:
        """The model alone, which holds on to no input."""
        with using_cores(self._run.threads):
            return self._wrapped(self._run.result.model_with_drift)

    @cached_property
    def _for_labels(self) -> Model:
        """Return the model without what shows drift, which would take a pass over the rows."""
        return self._wrapped(self._run.result.model)

    def _wrapped(self, fitted: FittedModel) -> Model:
        return Model(fitted, cast(ArraySource, self._run.source).table is not None)

    @property
    def changes(self) -> pa.Table | None:
        """What became of each cluster of either run, if `previous` was given."""
        return self._run.changes

    def predict(
        self,
        X: Any,
        *,
        group_by: Any = None,
        time: Any = None,
        date_order: str | None = None,
        on_invalid: str = "error",
    ) -> Ints:
        """Return the cluster of each new row, numbered as in `labels`. See `Model.predict`."""
        return self._for_labels.predict(
            X, group_by=group_by, time=time, date_order=date_order, on_invalid=on_invalid
        )

    def drift(
        self,
        X: Any,
        *,
        group_by: Any = None,
        time: Any = None,
        date_order: str | None = None,
        on_invalid: str = "error",
    ) -> DriftResult:
        """Label new rows, and measure how far they have moved from these. See `Model.drift`."""
        return self.model.drift(
            X, group_by=group_by, time=time, date_order=date_order, on_invalid=on_invalid
        )

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the model in a new folder. See `Model.save`."""
        self.model.save(path, overwrite=overwrite)


Earlier = ModelResult | Model | Location


def read_previous(previous: Earlier | None) -> Previous | None:
    """Return the earlier run that a result, a model or a path stands for."""
    if previous is None:
        return None
    if isinstance(previous, ModelResult):
        return Previous.of(previous._for_labels._fitted, previous.clusters)
    if isinstance(previous, Model):
        return Previous(previous._fitted)
    if not isinstance(previous, str | os.PathLike):
        raise InputError(
            f"previous must be a result with a model, a model or a path, not {previous!r}"
        )
    return Previous.read(None, os.fspath(previous))
