"""How the functions of `cardume.local` call the run layer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cardume.data.array_blocks import to_columns
from cardume.data.array_source import ArraySource, array_edges
from cardume.data.features import read_features
from cardume.data.places import choose_metric
from cardume.data.sources import EdgeSource
from cardume.data.tables import as_table
from cardume.errors import InputError
from cardume.numeric.parallel import using_cores
from cardume.options.edges import refuse_with_edges
from cardume.options.settings import MethodSettings
from cardume.options.shared import THREADS
from cardume.run.fit import FitRequest, fit
from cardume.run.result import Result


def points(X: ArrayLike | None, settings: MethodSettings, **columns: Any) -> ArraySource:
    """Return X as a source. `columns` are the other fields of an `ArraySource`."""
    if X is None:
        raise InputError("give either X or edges")
    table = as_table(X)
    metric = choose_metric(settings, () if table is None else table.names)
    features = read_features(
        X if table is None else table, metric, "X", getattr(settings, "axis_order", None)
    )
    return ArraySource(features, metric, **columns)


def points_or_edges(
    X: ArrayLike | None, edges: Any, settings: MethodSettings, **columns: Any
) -> ArraySource | EdgeSource:
    """Return whichever of X and edges is given, as a source."""
    if edges is None:
        return points(X, settings, **columns)
    if X is not None:
        raise InputError(
            "give either X or edges; with edges, name the other arguments too, as in k=3"
        )
    refuse_with_edges({name: column is not None for name, column in columns.items()})
    return array_edges(edges)


def run(request: FitRequest[Any], threads: int | None) -> Result:
    """Run the request on threads. Threads cache nothing, so the result outlives the run."""
    with using_cores(THREADS.check(threads)), fit(request) as result:
        return result


def columns_of(result: Result) -> dict[str, NDArray[Any]]:
    """Return each added column in the order of the input's rows."""
    rows = result.table.rows
    found = to_columns(result.labelled, rows.count + rows.invalid)
    return found or {name: np.empty(0, kind.type) for name, kind in result.added.items()}
