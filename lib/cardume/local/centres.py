"""What the methods with k centres have in common on arrays."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cardume.data.array_source import ArraySource
from cardume.local.fitted import ModelResult
from cardume.local.running import Run
from cardume.numeric.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class CentreResult(ModelResult):
    """What the results of the methods with k centres share."""

    centers: Floats
    sweep: list[dict[str, Any]] = field(default_factory=list)
    choice: str | None = None


def find_initial_centres(centres: ArrayLike | None, source: ArraySource) -> Floats | None:
    """Return the given centres, if any, with their columns in the source's order."""
    if centres is None:
        return None
    return source.features.columns.find_centres(centres, source.metric, "initial_centers")


def shared_fields(done: Run) -> dict[str, Any]:
    """Return the labels, the centres and the method's statistics, as fields of its result."""
    clustering = done.result.clustering
    centres = clustering.values.centres
    if centres is None:  # no group has any weight
        centres = np.empty((0, done.result.table.rows.dimensions))
    statistics = dict(clustering.statistics)
    statistics.pop("groups", None)
    return {
        "labels": done.columns["cluster"],
        "centers": cast(ArraySource, done.source).features.columns.in_input_order(centres),
        "_run": done,
        **statistics,
    }
