"""The options that add columns to the table of clusters."""

from cardume.options.kinds import SWITCH, texts
from cardume.options.option import Option

AGGREGATE = Option(
    "aggregate",
    texts("TERMS"),
    "add figures of other columns to the table of clusters, such as "
    "'mean(speed),count_distinct(ship)'; also sum, min and max",
)
OUTLINES = Option(
    "outlines", SWITCH, "add a polygon around each cluster to their table; for two features", False
)
