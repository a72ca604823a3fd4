"""What k-means, k-medoids and Gaussian mixtures on arrays have in common."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cardume.data.array_source import ArraySource
from cardume.local.predictor import Predictor
from cardume.numeric.arrays import Floats, Ints
from cardume.run.result import Result


@dataclass(frozen=True, kw_only=True)
class CentreResult:
    """What the results of the methods with k centres share."""

    labels: Ints
    centers: Floats
    _predictor: Predictor = field(repr=False)
    sweep: list[dict[str, Any]] = field(default_factory=list)
    choice: str | None = None

    def predict(self, X: ArrayLike, *, group_by: Any = None) -> Ints:
        """Return the cluster of each new row: its nearest centre, or its likeliest component.

        Parameters
        ----------
        X : array-like or table of shape (m, d)
            The new rows, in the input's units. After a fit on a table, a table's columns are
            matched by name, and others are ignored. An invalid row is an error.
        group_by : array-like or table with m rows, optional
            The rows' keys, if the clustering had keys. A row with a new key gets -1.

        Returns
        -------
        ndarray of shape (m,)
            The clusters, numbered as in `labels`.
        """
        return self._predictor.columns(X, group_by)["cluster"]


def find_initial_centres(centres: ArrayLike | None, source: ArraySource) -> Floats | None:
    """Return the given centres, if any, with their columns in the source's order."""
    if centres is None:
        return None
    return source.features.columns.find_centres(centres, source.metric, "initial_centers")


def shared_fields(result: Result, source: ArraySource) -> dict[str, Any]:
    """Return the centres, the model, and the method's statistics, as fields of its result."""
    centres = result.clustering.values.centres
    if centres is None:  # no group has any weight
        centres = np.empty((0, result.table.rows.dimensions))
    statistics = dict(result.clustering.statistics)
    statistics.pop("groups", None)
    return {
        "centers": source.features.columns.in_input_order(centres),
        "_predictor": Predictor.of(result, source),
        **statistics,
    }
