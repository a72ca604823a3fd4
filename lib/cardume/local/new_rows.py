"""Finds a model's columns in new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cardume.data.array_source import ArraySource, key_columns
from cardume.data.features import FeatureColumns, Features
from cardume.data.layout import Columns
from cardume.data.names import fitted_order
from cardume.data.tables import NamedTable, as_table, as_table_of_rows
from cardume.errors import InputError
from cardume.local.features import columns_meant, open_columns, read_layout
from cardume.local.sources import are_names, named_columns, only_column
from cardume.run.models import FittedModel

_OF_ANY_KIND = {"double", "float", "null"}  # as pandas makes of whole numbers that have gaps


def new_rows(
    fitted: FittedModel, is_named: bool, X: Any, group_by: Any, time: Any, date_order: str | None
) -> ArraySource:
    """Return the rows as a source. `is_named` says whether the model was fitted on named columns."""
    model, then = fitted.model, fitted.time_and_keys
    X = _as_rows(X, model.dimensions)
    table = as_table_of_rows(X)
    if table is not None:
        group_by = (list(then.group_by) or None) if group_by is None else group_by
        time = then.time if time is None else time
    if (time is None) == bool(then.time) or (group_by is None) == bool(then.group_by):
        raise InputError("predict takes time and group_by if, and only if, the clustering had them")
    if are_names(time, table, "time"):
        time = only_column(named_columns(table, time, "time"), "time")

    source = ArraySource(
        _find_features(fitted, is_named, X, table),
        model.space.metric,
        group_by=group_by if group_by is None else _find_keys(fitted, group_by, table),
        time=time,
        time_eps=model.time_eps,
        date_order=date_order or then.date_order,
        table=table,
    )
    if fitted.method.name == "kmeans":  # it may have made narrow sparse rows dense
        source = source.keeping_sparse()
    for earlier, given in zip(then.group_kinds, source.layout.key_kinds, strict=True):
        if earlier != given and not {earlier, given} & _OF_ANY_KIND:
            raise InputError(f"the model groups by {earlier}, and the input by {given}")
    return source


def _as_rows(X: Any, dimensions: int) -> Any:
    """Return one row alone as a table or an array of one row, and a list of dicts as a table."""
    labels: Any = getattr(X, "index", None)
    if hasattr(labels, "dtype") and not hasattr(X, "columns") and dimensions > 1:  # a pandas row
        is_row = len(X) and all(isinstance(label, str) for label in labels) and not _are_lists(X)
        X = X.to_dict() if is_row else X
    if isinstance(X, Mapping):
        X = [X]
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return _table_of(X)
    if isinstance(X, list | tuple):
        is_flat = len(X) == dimensions and np.ndim(X[0]) == 0
    else:
        is_flat = isinstance(X, np.ndarray) and X.shape == (dimensions,)
    return [X] if is_flat and dimensions > 1 else X


def _are_lists(cells: Any) -> bool:
    return len(cells) > 1 and all(isinstance(cell, list | np.ndarray) for cell in cells)


def _table_of(records: Any) -> pa.Table:
    """Return dicts as a table. A value that one of them lacks is null."""
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        try:
            columns[str(name)] = pa.array([each.get(name) for each in records], from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):
            continue  # it is no feature or key, and if the model needs it, the error will name it
    return pa.table(columns)


def _find_features(
    fitted: FittedModel, is_named: bool, X: Any, table: NamedTable | None
) -> Features:
    metric = fitted.model.space.metric
    names = tuple(fitted.features) if is_named else None
    if table is not None:
        is_one_column = not (hasattr(X, "columns") or hasattr(X, "schema"))  # whatever its name
        wanted = table.names if is_one_column or not names else names
        if not columns_meant(table, wanted).are_numbers:
            opened = open_columns(table, wanted)
            layout = opened.find(fitted.with_features(Columns(features=wanted)), metric)
            fitted.check_crs(layout)
            return read_layout(opened, layout)
    columns = FeatureColumns(names, fitted.longitude_first)
    return columns.find_in(X if table is None else table, metric)


def _find_keys(fitted: FittedModel, group_by: Any, table: NamedTable | None) -> Any:
    """Return the keys of new rows, with their columns in the order of the fit."""
    names = fitted.time_and_keys.group_by
    if table is not None and isinstance(group_by, list) and group_by == list(names):
        return named_columns(table, names, "group_by")
    if are_names(group_by, table, "group_by"):
        group_by = named_columns(table, group_by, "group_by")
        if len(group_by.names) == len(names):
            group_by = group_by.take(fitted_order(names, group_by.names))
    elif (keys := as_table(group_by)) is not None and names[0] != "key0":
        group_by = keys.matching(names, "group_by")
    if (given := len(key_columns(group_by))) != len(names):
        raise InputError(f"the model groups by {len(names)} columns, and the input by {given}")
    return group_by
