"""The features of an array or table, and how a model finds the same features in new rows."""

from dataclasses import dataclass
from typing import Any

from cardume.data.places import Crs, is_longitude_first
from cardume.data.sparse import is_sparse
from cardume.data.tables import are_numbered, as_features, as_matrix, as_table
from cardume.errors import InputError
from cardume.metrics import Metric
from cardume.numeric.arrays import Floats, Values, widened


@dataclass(frozen=True)
class FeatureColumns:
    """The columns that a method was given, in the order in which it reads them."""

    names: tuple[str, ...] | None = None  # None for a bare array; a column of arrays has one
    longitude_first: bool = False  # in the input; a method always reads latitude first
    crs: Crs | None = None  # if they are the coordinates of a column of points

    def in_input_order(self, points: Floats) -> Floats:
        """Return (n, d) points, such as centres, with their columns as the input had them."""
        return points[:, ::-1].copy() if self.longitude_first else points

    def find_in(self, values: Any, metric: Metric, called: str = "X") -> "Features":
        """Read new rows. A table is matched by name, and a bare array has the input's order."""
        table = as_table(values)
        if table is not None and self.names is not None:
            values = table.matching(self.names, called)
        elif self.names is not None and hasattr(values, "columns"):
            raise InputError(
                f"{called} must be a table in memory whose columns have different names"
            )
        is_matched = table is not None and self.names is not None  # and so in our order
        found = read_features(values, metric, called, "lat-lon" if is_matched else None)
        matrix = found.matrix
        if found.columns.names is None or are_numbered(found.columns.names):
            matrix = self.in_input_order(matrix)
        return Features(matrix, found.columns)

    def find_centres(self, centres: Any, metric: Metric, called: str) -> Floats:
        """Read initial centres. A table may name them `center_F`, as a result's clusters do."""
        table = as_table(centres)
        if table is not None and self.names and not set(self.names) <= set(table.names):
            reported = [f"center_{name}" for name in self.names]
            if set(reported) <= set(table.names):
                return as_matrix(table.matching(reported, called), called)
        matrix: Any = self.find_in(centres, metric, called).matrix
        return matrix if is_sparse(matrix) else widened(matrix)


@dataclass(frozen=True)
class Features:
    """A matrix of features, and the columns that it was read from."""

    matrix: Values  # (n, d), with NaN for what is missing
    columns: FeatureColumns


def read_features(
    values: Any, metric: Metric, called: str = "X", axis_order: str | None = None
) -> Features:
    """Read every column. Under haversine, the latitude comes first in the result."""
    table = as_table(values)
    names = () if table is None else table.names
    longitude_first = metric.is_geographic and is_longitude_first(
        names if len(names) == 2 else (), axis_order
    )
    if table is None:
        columns = FeatureColumns(None, longitude_first)
        return Features(columns.in_input_order(as_features(values, called)), columns)
    if longitude_first and len(names) == 2:
        table = table.take([1, 0])
    columns = FeatureColumns(table.names, longitude_first)
    return Features(as_features(table, called), columns)
