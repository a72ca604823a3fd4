"""Reads the arrays, columns and tables of a Python program. Narwhals reads every library's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data import sparse
from cardume.data.blocks import stays_float32
from cardume.data.feature_values import feature_values
from cardume.data.names import position_of
from cardume.errors import InputError
from cardume.numeric.arrays import Floats, Values
from cardume.numeric.parallel import over_ranges

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

_LISTED = 30
_ROWS_AT_ONCE = 2**15  # whose lines of the matrix stay in the cache while each column visits them
_ARROW_TIME_UNITS = ("D", "s", "ms", "us", "ns")


@dataclass(frozen=True)
class NamedTable:
    """A pandas, Polars or Arrow table. A pandas index is not among its columns."""

    frame: "nw.DataFrame[Any]"

    @property
    def names(self) -> tuple[str, ...]:
        """Return the columns' names as text."""
        return tuple(map(str, self.frame.columns))

    @property
    def columns(self) -> list[Any]:
        """Return the columns as Narwhals series."""
        return list(self.frame.iter_columns())

    @property
    def are_numbers(self) -> bool:
        """Return whether every column holds plain numbers or booleans."""
        from narwhals.stable.v2 import Boolean

        kinds = self.frame.schema.values()
        return all(kind.is_float() or kind.is_integer() or kind == Boolean for kind in kinds)

    def to_arrow(self) -> pa.Table:
        """Return the table in Arrow, without a copy where its library allows that."""
        if not self.frame.implementation.is_pandas_like():
            return self.frame.to_arrow()
        pieces = [_pandas_to_arrow(column.to_native(), str(column.name)) for column in self.columns]
        schema = pa.schema(piece.field(0) for piece in pieces)
        return pa.Table.from_arrays([piece.column(0) for piece in pieces], schema=schema)

    def take(self, positions: Sequence[int]) -> "NamedTable":
        """Return the table of the columns at these positions."""
        return replace(self, frame=self.frame[:, list(positions)])

    def matching(self, fitted: Sequence[str], called: str) -> "NamedTable":
        """Return the columns with the fitted names, in that order. Other columns are left out."""
        names = self.names
        if names == tuple(fitted):
            return self
        exact = {name: at for at, name in enumerate(names)}
        found = [exact[name] if name in exact else position_of(name, names) for name in fitted]
        positions = [at for at in found if at is not None]
        if not positions and (are_numbered(names) or are_numbered(fitted)):
            return self
        if len(positions) < len(fitted):
            raise InputError(
                f"{called} has no column {fitted[found.index(None)]!r}; the model takes "
                f"{listing(fitted)}, and {called} has {listing(names)}"
            )
        return self.take(positions)


def _pandas_to_arrow(column: Any, name: str) -> pa.Table:
    """Return a table of this one column. GeoPandas' shapes become GeoArrow, with their CRS."""
    try:
        if column.dtype.name != "geometry":
            return pa.table({name: pa.array(column, from_pandas=True)})
        from geopandas import GeoDataFrame

        shapes = GeoDataFrame({name: column.array}, geometry=name)
        return pa.table(
            shapes.to_arrow(index=False, geometry_encoding="geoarrow", interleaved=False)
        )
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"column {name!r} must hold values of one kind: {error}") from None


def are_numbered(names: Sequence[str]) -> bool:
    """Return whether the names are 0, 1, …, as pandas gives to the columns of a bare array."""
    return all(name == str(at) for at, name in enumerate(names))


def listing(names: Sequence[str]) -> str:
    """Return the first of the names, for an error message."""
    return ", ".join(map(repr, names[:_LISTED])) + (", …" if len(names) > _LISTED else "")


def as_table(values: Any) -> NamedTable | None:
    """Return the values as a table, or None if they are an array, a list or a single column."""
    if isinstance(values, NamedTable):
        return values
    wrapped = _wrapped(values)
    return NamedTable(wrapped) if hasattr(wrapped, "iter_columns") else None


def as_table_of_rows(values: Any) -> NamedTable | None:
    """Return what `as_table` does, but take a single column of lists, such as embeddings, as a table."""
    if (table := as_table(values)) is not None or (column := _wrapped(values)) is None:
        return table
    first = column[:1].to_list()
    if first and isinstance(first[0], list | np.ndarray):
        return NamedTable(column.alias(str(column.name or "features")).to_frame())
    return None


def _wrapped(values: Any) -> Any:
    """Return a Narwhals table or column, or None for what is neither."""
    if values is None or isinstance(values, np.ndarray | list | tuple | dict):
        return None
    import narwhals.stable.v2 as nw  # plain NumPy input does not pay for loading it
    from narwhals.exceptions import DuplicateError

    if isinstance(values, pa.RecordBatch | pa.RecordBatchReader):
        values = pa.table(values)
    elif isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    try:
        wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    except DuplicateError:  # such names identify nothing, so the table counts as a bare array
        return None
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def as_column(values: Any, called: str) -> pa.Array:
    """Return a list, an array or a column in Arrow, with null for NaN, NaT, NA and None."""
    if (table := as_table(values)) is not None:
        if len(table.names) != 1:
            raise InputError(f"{called} must be one column, not {len(table.names)}")
        (values,) = table.columns
    if _is_temporal(values) and np.datetime_data(values.dtype)[0] not in _ARROW_TIME_UNITS:
        values = values.astype(f"{values.dtype.kind}8[us]")
    try:
        series = _wrapped(values)
        column = pa.array(values, from_pandas=True) if series is None else series.to_arrow()
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{called} must be a column of values of one kind: {error}") from None
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        raise InputError(f"{called} must hold single values, not {column.type}")
    if pa.types.is_string_view(column.type):  # which few of Arrow's functions take
        return column.cast(pa.large_string())
    if pa.types.is_float32(column.type) or pa.types.is_float64(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    return column


def as_matrix(values: Any, called: str) -> Floats:
    """Return an (n, d) float64 view of the values if there is one, and otherwise a copy.

    A single column gives d = 1. NaT, NA, None, null and masked values become NaN. Times are counted
    in seconds since 1970.
    """
    try:
        table = as_table(values)
        matrix = _column_numbers(values) if table is None else _table_numbers(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"{called} must be a dense table of real numbers: {error}") from None
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(f"{called} must have the shape (rows, features), not {matrix.shape}")
    # Numba would compile every kernel again for a read-only array.
    return np.require(matrix, requirements=["C", "W", "A"])


def as_features(values: Any, called: str) -> Values:
    """Return what `as_matrix` does, but leave a wide matrix sparse or float32 if it is so."""
    if sparse.is_sparse(values):
        if len(values.shape) != 2 or values.dtype.kind not in "biuf":
            raise InputError(f"{called} must be a matrix of real numbers")
        if values.shape[1] >= sparse.LEAST_DIMENSIONS:
            return sparse.canonical(values)
        values = values.toarray()
    if (table := as_table(values)) is not None and stays_float32(len(table.names)):
        from narwhals.stable.v2 import Float32

        if set(table.frame.schema.values()) == {Float32}:
            values = table.frame.to_numpy()
    is_plain = type(values) in (np.ndarray, np.memmap) and values.ndim == 2
    if is_plain and values.dtype == np.float32 and stays_float32(values.shape[1]):
        return np.require(values, requirements=["C", "W", "A", "E"])
    return as_matrix(values, called)


def _is_temporal(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "mM"


def _table_numbers(table: NamedTable) -> Floats:
    """Return the table as a matrix, and copy no value twice."""
    frame = table.frame
    is_of_one_type = len(set(frame.schema.values())) == 1 and table.are_numbers
    if (
        is_of_one_type
        and frame.implementation.is_pandas_like()
        and _is_one_array(frame.to_native())
    ):
        return _numbers(frame.to_numpy())
    matrix = np.empty((len(frame), len(table.names)))
    columns = table.columns

    def copy_rows(start: int, stop: int) -> None:
        for first in range(start, stop, _ROWS_AT_ONCE):
            rows = slice(first, min(first + _ROWS_AT_ONCE, stop))
            for axis, column in enumerate(columns):
                cells = _to_numpy(column if len(matrix) <= _ROWS_AT_ONCE else column[rows])
                try:
                    matrix[rows, axis] = cells if cells.dtype.kind in "biuf" else _numbers(cells)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"in column {column.name!r}, {error}") from None

    over_ranges(len(matrix), copy_rows, _ROWS_AT_ONCE)
    return matrix


def _is_one_array(frame: Any) -> bool:
    """Return whether pandas gives all the columns as an array without copying them."""
    first = frame.iloc[:1]
    return np.may_share_memory(first.to_numpy(), first.to_numpy())


def _column_numbers(values: Any) -> Floats:
    series = _wrapped(values)
    return _numbers(values if series is None else _to_numpy(series))


def _to_numpy(column: "nw.Series[Any]") -> np.ndarray:
    if column.dtype.is_temporal():  # some libraries would give an object for each time
        return column.to_arrow().to_numpy(zero_copy_only=False)
    return column.to_numpy()


def _numbers(values: Any) -> Floats:
    """Return the values as float64, with NaN for every kind of missing value."""
    array = values if type(values) is np.ndarray else np.ma.asarray(values)
    cells, missing = np.asarray(array), np.ma.getmask(array)
    if cells.dtype.kind == "c":
        raise TypeError("it is complex")
    if _is_temporal(cells):
        microseconds = cells.astype(f"{cells.dtype.kind}8[us]").view(np.int64)
        cells, missing = microseconds / 1e6, missing | np.isnat(cells)
    elif cells.dtype == object:
        missing = missing | np.vectorize(_is_missing, otypes=[bool])(cells)
        cells = np.vectorize(_as_number, otypes=[float])(np.where(missing, np.nan, cells))
    numbers = cells.astype(np.float64, order="C", copy=False)
    return np.where(missing, np.nan, numbers) if missing.any() else numbers


def _as_number(value: Any) -> float:
    if isinstance(value, date | timedelta):
        return feature_values(pa.array([value]))[0]
    return float(value)


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True
