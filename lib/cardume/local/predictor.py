"""How the results of `cardume.local` label new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray

from cardume.data.array_source import ArraySource, key_columns
from cardume.data.features import FeatureColumns
from cardume.data.tables import as_table
from cardume.errors import InputError
from cardume.local.running import columns_of
from cardume.run.models import FittedModel
from cardume.run.predict import PredictRequest, predict
from cardume.run.result import Result


@dataclass(frozen=True)
class Predictor:
    """A fit's model, and the columns that it must find again in new rows."""

    result: Result
    features: FeatureColumns
    key_names: tuple[str, ...] | None  # None unless `group_by` was a table

    @classmethod
    def of(cls, result: Result, source: ArraySource) -> "Predictor":
        """Return the predictor of a fit on this source."""
        keys = as_table(source.group_by)
        return cls(result, source.features.columns, None if keys is None else keys.names)

    def columns(
        self,
        X: ArrayLike,
        group_by: Any = None,
        time: ArrayLike | None = None,
        date_order: str | None = None,
        adjust: Callable[[FittedModel], FittedModel] = lambda fitted: fitted,
    ) -> dict[str, NDArray[Any]]:
        """Return the columns that the model gives to new rows."""
        layout, fitted = self.result.table.layout, adjust(self.result.model)
        time_matches = (time is not None) == bool(layout.time_parser)
        keys_match = (group_by is not None) == bool(layout.keys)
        if not (time_matches and keys_match):
            raise InputError(
                "predict takes time and group_by if, and only if, the clustering had them"
            )
        source = ArraySource(
            self.features.find_in(X, layout.metric),
            layout.metric,
            group_by=self._find_keys(group_by),
            time=time,
            time_eps=fitted.model.time_eps,
            date_order=date_order or layout.time_and_keys.date_order,
        )
        with predict(PredictRequest(fitted, source)) as result:
            return columns_of(result)

    def _find_keys(self, group_by: Any) -> Any:
        """Return the keys of new rows, with their columns in the order of the fit."""
        if self.key_names and (table := as_table(group_by)) is not None:
            group_by = table.matching(self.key_names, "group_by")
        fitted, given = len(self.result.table.layout.keys), len(key_columns(group_by))
        if given != fitted:
            raise InputError(f"the model groups by {fitted} columns, and the input by {given}")
        return group_by
