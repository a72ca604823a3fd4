"""Finds the columns that the user names, and records them in a `Layout`.

`schema` is always that of `Fields`. A *term* is one name or glob from an option's comma-separated list.
`number_formats` always maps the position of each text column that holds numbers to the way in which it
spells them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

import pyarrow as pa

from cardume.data.arrow_types import is_array, is_number, is_sortable, sql_name
from cardume.data.feature_values import is_feature
from cardume.data.keys import key_kind
from cardume.data.layout import Layout
from cardume.data.names import normalise_name, position_of, split_terms
from cardume.data.number_format import NumberFormat
from cardume.data.places import Crs, are_latitude_and_longitude, read_crs
from cardume.data.times import TimeParser
from cardume.errors import InputError
from cardume.io.read.fields import geometry_of, is_unlisted
from cardume.io.read.points import refuse_other_shapes
from cardume.spelling import spell

_MAX_LISTED = 30  # column names in an error message
# Integers count, because 20240301 is a date.
_DATE_TYPES = ("timestamp", "timestamp_ntz", "date", "string", "int", "bigint")


def find_features(
    schema: pa.Schema,
    wanted: Sequence[str] | None,
    number_formats: Mapping[int, NumberFormat],
    weight: str | None = None,
) -> Layout:
    """Return the layout of the feature and weight columns. `wanted` has names, lists and globs."""
    usable = [
        position
        for position, field in enumerate(schema)
        if position in number_formats or is_number(field.type) or is_array(field.type)
    ]
    if not wanted:
        raise InputError(f"{spell('features')} is required; {_numeric_hint(schema, usable)}")
    terms = [term for value in wanted for term in split_terms(value, schema.names)]
    terms = [each for term in terms for each in _coordinates_if_points(term, schema)]
    found = (position for term in terms for position in _match_numeric(term, schema, usable))
    positions = tuple(dict.fromkeys(found))
    if not positions:
        raise InputError(f"{spell('features')} names no column; {_numeric_hint(schema, usable)}")
    arrays = [schema.names[at] for at in positions if is_array(schema.field(at).type)]
    if arrays and len(positions) > 1:
        raise InputError(f"the array column {arrays[0]!r} must be the only feature")
    names = tuple(schema.names[position] for position in positions)
    dimensions = 0 if arrays else len(names)  # an array's length is not known until it is read
    scalars = [at for at in usable if not is_array(schema.field(at).type)]
    weights = _match_numeric(weight, schema, scalars) if weight else []
    if len(weights) > 1:
        raise InputError(f"the weight must be one column, and {weight!r} matches {len(weights)}")
    text = {at: number_formats[at] for at in (*positions, *weights) if at in number_formats}
    weight_column = (schema.names[weights[0]], weights[0]) if weights else None
    return Layout(
        names,
        positions,
        bool(arrays),
        dimensions,
        text,
        weight=weight_column,
        crs=_crs_of(schema, positions),
    )


def _coordinates_if_points(term: str, schema: pa.Schema) -> list[str]:
    """Return the names of the two coordinates if the term names a column of points, or else the term."""
    position = position_of(term, schema.names)
    field = None if position is None else schema.field(position)
    if field is None or is_number(field.type) or not (described := geometry_of(field)):
        return [term]
    refuse_other_shapes(field.name, described, field.type)
    crs = read_crs(json.dumps(described["crs"]))
    return [f"{field.name}.{axis}" for axis in (("lat", "lon") if crs and not crs.metres else "xy")]


def _crs_of(schema: pa.Schema, positions: Sequence[int]) -> Crs | None:
    """Return the coordinate system of the features, if they are the two coordinates of some points."""
    first, *others = (geometry_of(schema.field(at)) for at in positions[:3])
    crs = read_crs(json.dumps(first["crs"])) if first and others == [first] else None
    names = [schema.names[at] for at in positions]
    if crs and crs.metres and are_latitude_and_longitude(names):
        raise InputError(
            f"{' and '.join(names)} are wanted, but the points are in {crs.name}, a flat map"
        )
    return crs


def with_keys(layout: Layout, schema: pa.Schema, wanted: Sequence[str] | None) -> Layout:
    """Return the layout with the key columns, which group the rows."""
    terms = [term for value in wanted or () for term in split_terms(value, schema.names)]
    keys = tuple(dict.fromkeys(_find_key(term, schema, spell("group_by")) for term in terms))
    if wanted and not keys:
        raise InputError(f"{spell('group_by')} names no column")
    spelled = tuple(key_kind(schema.types[at]) for at in keys)
    return replace(layout, keys=tuple((schema.names[at], at) for at in keys), key_kinds=spelled)


def with_labels(layout: Layout, schema: pa.Schema, cluster: str, truth: str | None) -> Layout:
    """Return the layout with the cluster column as its key, and with the column of true classes."""
    position = _find_key(cluster, schema, spell("cluster"))
    classes = _find_key(truth, schema, spell("truth")) if truth else None
    if {position, classes} & set(layout.positions):
        raise InputError("the features include the cluster or the truth; leave it out of them")
    return replace(layout, keys=((schema.names[position], position),), truth=classes)


def find_edges(
    schema: pa.Schema, wanted: Sequence[str], number_formats: Mapping[int, NumberFormat]
) -> list[int]:
    """Return the positions of the source column, the target column and, if named, the weight."""
    terms = [term for value in wanted for term in split_terms(value, schema.names)]
    positions = [_find_key(term, schema, spell("edges")) for term in terms]
    if len(terms) not in (2, 3) or len(set(positions)) < len(terms):
        raise InputError(
            f"{spell('edges')} takes two or three different columns: "
            "source,target or source,target,weight"
        )
    for at in positions[2:]:
        if at not in number_formats and not is_number(schema.field(at).type):
            raise InputError(
                f"column {schema.names[at]!r} holds {sql_name(schema.types[at])}, not weights"
            )
    return positions


def find_id(schema: pa.Schema, name: str) -> int:
    """Return the position of the column of node ids."""
    if position_of(name, schema.names) is None:
        listing = ", ".join(map(repr, schema.names[:_MAX_LISTED]))
        raise InputError(
            f"nodes need ids, and there is no column {name!r}; give {spell('id')} one of {listing}"
        )
    return _find_key(name, schema, spell("id"))


def _find_key(term: str, schema: pa.Schema, option: str) -> int:
    """Return the position of the named column, and raise unless its values can serve as keys."""
    position = find_named(term, schema, option)
    field = schema.field(position)
    if not is_sortable(field.type):
        raise InputError(f"{option} cannot use {field.name!r}, which holds {sql_name(field.type)}")
    return position


def with_time(
    layout: Layout,
    schema: pa.Schema,
    number_formats: Mapping[int, NumberFormat],
    name: str | None,
    dated: bool,
    order: str | None,
) -> Layout:
    """Return the layout with the time column, if one is named.

    `dated` says that the time tolerance has a unit, so the column must hold dates and not plain
    numbers. `order` is the order of day and month in dates that are text.
    """
    if name is None:
        return layout
    position = find_named(name, schema, spell("time"))
    name = schema.names[position]
    kind = schema.field(position).type
    holds = f"column {name!r} holds {sql_name(kind)}"
    if dated and sql_name(kind) not in _DATE_TYPES:
        raise InputError(
            f"{holds}, not dates; for numbers, give {spell('time_eps')} without a unit"
        )
    if not dated and not is_number(kind) and position not in number_formats:
        raise InputError(
            f"{holds}, not numbers; for dates, give {spell('time_eps')} a unit, as in 10min"
        )
    parser = TimeParser(name, position, dated, order, number_formats.get(position))
    return replace(layout, time_parser=parser)


def find_named(term: str, schema: pa.Schema, option: str) -> int:
    """Return the position of the named column, or raise an error that blames `option`."""
    if (position := position_of(term, schema.names)) is None:
        listing = ", ".join(map(repr, schema.names[:_MAX_LISTED]))
        raise InputError(f"{option}: there is no column {term!r}; the columns are {listing}")
    return position


def refuse_clashes(names: Sequence[str], added: Sequence[str], remedy: str) -> None:
    """Raise if an added column would replace another. Like Spark, this ignores letter case."""
    taken = {name.casefold(): name for name in names}
    for name in added:
        if name.casefold() in taken:
            raise InputError(f"the input already has a column {taken[name.casefold()]!r}; {remedy}")
        taken[name.casefold()] = name


def matches_glob(field: pa.Field, term: str) -> bool:
    """Return whether the glob matches the column. Only one with a dot reaches into structs."""
    is_within_reach = ("." in term or not is_unlisted(field)) and not geometry_of(field)
    return is_within_reach and fnmatchcase(normalise_name(field.name), normalise_name(term))


def _match_numeric(term: str, schema: pa.Schema, usable: Sequence[int]) -> list[int]:
    """Return the position of the column with this name, or else of all that match it as a glob."""
    names = schema.names
    if (exact := position_of(term, names)) is not None:
        # Booleans and dates count only if they are named, as a glob would often take them by accident.
        if exact not in usable and not is_feature(schema.types[exact]):
            kind = sql_name(schema.types[exact])
            raise InputError(
                f"column {term!r} holds {kind}, not numbers; {_numeric_hint(schema, usable)}"
            )
        return [exact]
    matches = [at for at in usable if matches_glob(schema.field(at), term)]
    if not matches:
        guess = "".join(f" (did you mean {name!r}?)" for name in get_close_matches(term, names, 1))
        raise InputError(
            f"no numeric column matches {term!r}{guess}; {_numeric_hint(schema, usable)}"
        )
    return matches


def _numeric_hint(schema: pa.Schema, usable: Sequence[int]) -> str:
    """Return the end of an error message, which lists the numeric columns."""
    names = [repr(schema.names[at]) for at in usable if not geometry_of(schema.field(at))]
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    listing = ", ".join(names[:_MAX_LISTED]) + more
    return f"the numeric columns are {listing}" if names else "the input has no numeric column"
