"""Carries the files' metadata over to a table that has gained, lost or merged columns."""

from collections.abc import Sequence

import pyarrow as pa

from cardume.io.metadata import geo, pandas, spark

_UPDATES = {spark.ROW_METADATA: spark.updated, pandas.KEY: pandas.updated, geo.KEY: geo.updated}


def schema_from(fields: Sequence[pa.Field], sources: Sequence[pa.Schema]) -> pa.Schema:
    """Return a schema of these fields, with the metadata of the schemas that they came from.

    Any key that we do not understand stays, unless two sources disagree about it.
    """
    schema = pa.schema(fields)
    metadata: dict[bytes, bytes | None] = {}
    for source in sources:
        for key, value in (source.metadata or {}).items():
            metadata[key] = value if metadata.get(key, value) == value else None
    # Without a version, Spark cannot tell which calendar the dates are in.
    if versions := [
        s.metadata[spark.VERSION] for s in sources if spark.VERSION in (s.metadata or {})
    ]:
        metadata[spark.VERSION] = max(versions)
    metadata |= {key: update(schema, sources) for key, update in _UPDATES.items()}
    kept = {key: value for key, value in metadata.items() if value is not None}
    return schema.with_metadata(kept) if kept else schema
