"""The options that say more about each cluster."""

from cardume.options.kinds import SWITCH, texts, whole_number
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
REPRESENTATIVES = Option(
    "representatives",
    whole_number(1, 1_000),
    "rank so many of each cluster's most central rows, and give each row its distance to the first",
)
