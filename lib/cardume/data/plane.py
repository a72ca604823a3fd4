"""Two features as a plane: which points north, in which system, and each cluster's box in it."""

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import table_to_columns
from cardume.data.layout import Layout
from cardume.data.places import WGS_84, Crs, are_latitude_and_longitude
from cardume.numeric.arrays import Floats
from cardume.spatial.sphere import says_latitude


def is_y_first(layout: Layout) -> bool:
    """Return whether the first of two features is the one that points north."""
    if layout.metric.is_geographic:
        return True
    if are_latitude_and_longitude(layout.names):
        return says_latitude(layout.names[0])
    return layout.crs is not None and layout.names[0].endswith(".y")


def crs_of(layout: Layout) -> Crs | None:
    """Return the coordinate system of two features, or None if they are no known places."""
    are_degrees = layout.metric.is_geographic or are_latitude_and_longitude(layout.names)
    return layout.crs or (WGS_84 if are_degrees else None)


def boxes_in(clusters: pa.Table, layout: Layout) -> tuple[Floats, Floats]:
    """Return the (k, 2) least and greatest corners from a table of clusters, with x first."""

    def corners(prefix: str) -> Floats:
        columns = table_to_columns(clusters.select([f"{prefix}_{name}" for name in layout.names]))
        values = np.column_stack(list(columns.values())).astype(float).reshape(-1, 2)
        return np.ascontiguousarray(
            values[:, ::-1] if is_y_first(layout) != layout.is_reversed else values
        )

    return corners("min"), corners("max")
