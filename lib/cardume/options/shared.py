"""The options that several methods have. A method declares its own in its `spec.py`."""

from collections import ChainMap
from dataclasses import replace

from cardume import quantities
from cardume.metrics import METRICS
from cardume.options.kinds import (
    MAX_KS,
    SWITCH,
    count_or_range,
    number,
    one_of,
    one_of_keys,
    text,
    whole_number,
    with_unit,
)
from cardume.options.option import Kind, Option

AUTO = "auto"
METRIC = Option(
    "metric",
    one_of_keys(ChainMap[str, object](METRICS, {AUTO: None})),  # type: ignore[arg-type]
    "the distance between rows; auto is haversine for latitude and longitude, and otherwise euclidean",
    AUTO,
    for_points=True,
)
MEANS_METRIC = replace(
    METRIC,
    kind=one_of(
        AUTO, *(name for name, each in METRICS.items() if each.has_means or each.on_sphere)
    ),
)
AXIS_ORDER = Option(
    "axis_order",
    one_of("lat-lon", "lon-lat"),
    "which of two features is the latitude, where their names do not say",
    for_points=True,
)
SCALE = Option(
    "scale",
    one_of("none", "standard", "minmax", "robust"),
    "scale each feature by its mean and deviation, its range, or its median and quartiles",
    "none",
    for_points=True,
)
SEED = Option(
    "seed",
    whole_number(-(2**63), 2**63 - 1),
    "the seed for sampling and initialisation; the same seed gives the same labels",
    0,
)
PARTITIONS = Option(
    "partitions",
    whole_number(1, 100_000),
    "how many tiles or blocks to work in, instead of the planned number",
)
SCRATCH = Option(
    "scratch",
    text("DIR"),
    "a folder that the driver and the executors share, which takes the place of Spark's cache",
)
THREADS = Option("threads", whole_number(1, 4096), "how many cores to use; default: all")

# Squares of distances up to eps must neither overflow nor underflow.
EPS = Option(
    "eps",
    Kind(
        "a number from 1e-150 to 1e+150, or for places a length such as 250m, 70km or 2mi",
        with_unit(number(1e-150, 1e150), quantities.metres),
        "X",
        "float | str",
    ),
    "rows at most this far apart are neighbours; for places with m, km or mi; "
    "`cardume suggest-eps` proposes one",
    required=True,
    is_length=True,
)
K = Option(
    "k",
    Kind(
        f"a whole number from 1 to 1,000,000, or a range of up to {MAX_KS} such as 2..12",
        count_or_range,
        "N",
        "int | str | range",
    ),
    "the number of clusters; or a range such as 2..12, from which the best is picked",
)
MAX_ITER = Option("max_iter", whole_number(0), "stop after this many iterations", 300)
CUT_K = Option("k", whole_number(1), "cut the tree into this many clusters")
NEIGHBORS = Option(
    "neighbors",
    whole_number(1, 1_000),
    "join each point to this many of its nearest neighbours",
    10,
    for_points=True,
)
UNWEIGHTED_EDGES = Option(
    "unweighted", SWITCH, "give every edge between points the similarity 1", False, for_points=True
)
RESOLUTION = Option(
    "resolution",
    number(0, 1e12),
    "the γ of modularity; a higher one gives more and smaller communities",
    1.0,
)
RECALL = Option(
    "recall",
    number(0.5, 1),
    "search faster among many features, and find at least this share of the true neighbours, "
    "such as 0.95; default: an exact search",
    for_points=True,
)
