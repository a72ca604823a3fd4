"""Turns the arguments of a function of `cardume.local` into a source of rows."""

from collections.abc import Sequence
from typing import Any

from cardume.data.array_source import ArraySource, array_edges
from cardume.data.features import read_features
from cardume.data.names import position_of, split_terms
from cardume.data.places import choose_metric
from cardume.data.sources import EdgeSource
from cardume.data.tables import NamedTable, as_table_of_rows, listing
from cardume.errors import InputError
from cardume.local.features import select_features
from cardume.options.edges import refuse_with_edges
from cardume.options.inputs import FEATURES
from cardume.options.settings import MethodSettings

Names = str | Sequence[str]
_MAY_BE_NAMES = ("weight", "time", "group_by", "labels", "truth")


def points(
    X: Any, settings: MethodSettings, features: Names | None = None, **columns: Any
) -> ArraySource:
    """Return X as a source. `columns` are the other fields of an `ArraySource`, or their names."""
    if X is None:
        raise InputError("give either X or edges")
    table = as_table_of_rows(X)
    named = {
        option: named_columns(table, columns[option], option)
        for option in _MAY_BE_NAMES
        if are_names(columns.get(option), table, option)
    }
    if table is None:
        if features is not None:
            raise InputError("features names columns, so X must be a table whose names all differ")
        metric = choose_metric(settings, ())
        found = read_features(X, metric, "X", getattr(settings, "axis_order", None))
        return ArraySource(found, metric, **columns)

    taken = {name for chosen in named.values() for name in chosen.names}
    wanted = FEATURES.check(features) or [name for name in table.names if name not in taken]
    found, metric = select_features(table, wanted, settings)
    if features is None and len(wanted) > 1 and not set(found.columns.names or ()) <= set(wanted):
        raise InputError("X has points and other columns; choose among them with features")
    for option, chosen in named.items():
        columns[option] = chosen if option == "group_by" else only_column(chosen, option)
    return ArraySource(found, metric, table=table, **columns)


def are_names(value: Any, table: NamedTable | None, option: str) -> bool:
    """Return whether an argument names columns, rather than giving a value for each row.

    A list of text names the keys if all of it names columns, or if it cannot be one for each row.
    """
    if isinstance(value, str):
        return True
    if table is None or option != "group_by" or not isinstance(value, list | tuple) or not value:
        return False
    is_short = len(value) <= len(table.names) and all(isinstance(each, str) for each in value)
    return is_short and (len(value) != len(table.frame) or set(value) <= set(table.names))


def named_columns(table: NamedTable | None, wanted: Names, option: str) -> NamedTable:
    """Return the columns with these names, or raise an error that blames `option`."""
    if table is None:
        raise InputError(f"{option} names a column, so X must be a table whose names all differ")
    names = table.names
    positions = []
    for value in [wanted] if isinstance(wanted, str) else wanted:
        for term in split_terms(value, names) or [value]:
            if (position := position_of(term, names)) is None:
                raise InputError(
                    f"{option}: there is no column {term!r}; the columns are {listing(names)}"
                )
            positions.append(position)
    return table.take(list(dict.fromkeys(positions)))


def only_column(table: NamedTable, option: str) -> Any:
    """Return the one column of the table, with its name."""
    if len(table.names) != 1:
        raise InputError(f"{option} must be one column, not {len(table.names)}")
    return table.columns[0]


def points_or_edges(
    X: Any, edges: Any, settings: MethodSettings, features: Names | None, **columns: Any
) -> ArraySource | EdgeSource:
    """Return whichever of X and edges is given, as a source."""
    if edges is None:
        return points(X, settings, features, **columns)
    if X is not None:
        raise InputError(
            "give either X or edges; with edges, name the other arguments too, as in k=3"
        )
    given = {"features": features, **columns}
    refuse_with_edges({name: column is not None for name, column in given.items()})
    return array_edges(edges)
