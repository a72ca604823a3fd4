"""Describes a DataFrame that has not been read yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyspark.sql import DataFrame

from cardume.data.layout import Columns, Layout
from cardume.data.number_format import NumberFormat, marker_values
from cardume.data.times import check_time_options
from cardume.engine.spark.dataset import SparkDataset
from cardume.io.read.columns import find_features, find_id, with_keys, with_labels, with_time
from cardume.metrics import Metric


@dataclass(frozen=True)
class SparkTable:
    """A DataFrame, with what its reader has learned about it."""

    frame: DataFrame
    # By position, the formats of the text columns that hold numbers.
    number_formats: Mapping[int, NumberFormat] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)  # Spark settings for reading it
    batches: SparkDataset[pa.RecordBatch] | None = None  # its rows, if they are parsed in Python
    # Slower settings, under which it is read again if a task has refused its share of a file.
    careful_settings: Mapping[str, str] | None = None
    is_text: bool = False  # whether it comes from a file in which everything is text

    def find(self, columns: Columns, metric: Metric, time_eps: float | str | None = None) -> Layout:
        """Find the columns that the user names, and check that they can serve."""
        schema = self.frame.schema
        check_time_options(columns.time, time_eps)
        layout = find_features(
            schema, columns.features, self.number_formats, metric, columns.weight
        )
        layout = with_keys(layout, schema, columns.group_by)
        dated = isinstance(time_eps, str)
        layout = with_time(
            layout, schema, self.number_formats, columns.time, dated, columns.date_order
        )
        if columns.cluster:
            layout = with_labels(layout, schema, columns.cluster, columns.truth)
        return replace(
            layout,
            id=find_id(schema, columns.id) if columns.id else None,
            missing=tuple(marker_values(tuple(columns.missing or ()))),
            is_text=self.is_text,
        )
