"""The params of each stage: its method's options, and those that name columns as MLlib does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from cardume.data.tables import as_matrix, as_table
from cardume.methods.kmeans.settings import INIT
from cardume.methods.registry import METHODS
from cardume.methods.spec import Method
from cardume.options.clusters import AGGREGATE, OUTLINES, REPRESENTATIVES
from cardume.options.inputs import (
    EDGES,
    FEATURES,
    ID,
    INITIAL_CENTERS,
    MIN_ROWS,
    ON_INVALID,
    PREVIOUS,
    TIME,
    WEIGHT,
)
from cardume.options.kinds import number, one_of, text, whole_number
from cardume.options.option import Kind, Option
from cardume.options.shared import MEANS_METRIC, SCRATCH, K


def _to_centres(value: Any) -> list[list[float]] | dict[str, list[float]]:
    """Return the centres in a form that can be saved. A table becomes its columns by name."""
    table = as_table(pa.table(value) if isinstance(value, dict) else value)
    matrix = as_matrix(value if table is None else table, "initialCenters")
    if table is None:
        return matrix.tolist()
    return dict(zip(table.names, matrix.T.tolist(), strict=True))


def to_init_mode(value: Any) -> str:
    """Return a way to start k-means as `initMode` spells it. Raise if there is no such way."""
    if value in ("k-means||", "kmeans-parallel"):
        return "k-means||"
    return INIT.kind.convert(value)


def _ignored(name: str, kind: Kind, default: Any) -> Option:
    """Declare a param that only MLlib uses, with MLlib's default."""
    return Option(name, kind, "accepted for MLlib programs; it has no effect", default)


def _name_or_names(value: Any) -> str | list[str]:
    return value if isinstance(value, str) else FEATURES.kind.convert(value)


FEATURES_COL = replace(
    FEATURES,
    name="features_col",
    kind=replace(FEATURES.kind, convert=_name_or_names),
    default="features",
)
WEIGHT_COL = replace(WEIGHT, name="weight_col")
TIME_COL = replace(TIME, name="time_col")
ID_COL = replace(ID, name="id_col")
EDGE_COLS = replace(EDGES, name="edge_cols")
CENTERS = Option(
    "initial_centers",
    Kind("a table of numbers", _to_centres, "CENTERS", "Any"),
    "the centres to start from, one per row",
)
# How a stage names what a method reads besides the features.
_INPUT_PARAMS = {WEIGHT: WEIGHT_COL, TIME: TIME_COL, ID: ID_COL, INITIAL_CENTERS: CENTERS}

PREDICTION_COL = Option("prediction_col", text("NAME"), "the column for the cluster", "prediction")
ROLE_COL = Option("role_col", text("NAME"), "the column for core, border or noise", "role")
DISTANCE_COL = Option("distance_col", text("NAME"), "a column for the distance to the centre")
_DISTANCE_TO_FIRST_COL = replace(
    DISTANCE_COL, help="with representatives, the column for the distance; default: distance"
)
RANK_COL = Option("rank_col", text("NAME"), "with representatives, the column for the rank", "rank")
_OF_CLUSTERS = (AGGREGATE, OUTLINES, REPRESENTATIVES)
LEAF_COL = Option("leaf_col", text("NAME"), "the column for the row's leaf of the tree", "leaf")
PROBABILITY_COL = Option(
    "probability_col",
    text("NAME"),
    "the column for how firmly the row is in its cluster",
    "probability",
)
PROBABILITIES_COL = replace(
    PROBABILITY_COL, help="the column for a vector of each component's probability; empty for none"
)

MLLIB_K = replace(K, default=2)
INIT_MODE = Option(
    "init_mode",
    Kind(f"k-means||, or {INIT.kind.description}", to_init_mode, "MODE", "str"),
    "MLlib's name for init",
    INIT.default,
)
DISTANCE_MEASURE = replace(MEANS_METRIC, name="distance_measure", help="MLlib's name for metric")
_STORAGE_LEVEL = _ignored("intermediate_storage_level", text("LEVEL"), "MEMORY_AND_DISK")


class StageSpec(NamedTuple):
    """What a stage runs, and the params that it has besides its method's."""

    method: Method[Any]
    outputs: Mapping[str, Option]  # for each added column, the param that names it
    others: Sequence[Option] = ()

    @property
    def ranked_outputs(self) -> Mapping[str, Option]:
        """Return the outputs with those that `representatives` adds."""
        distance = self.outputs.get("distance", _DISTANCE_TO_FIRST_COL)
        return {**self.outputs, "rank": RANK_COL, "distance": distance}

    @property
    def options(self) -> list[Option]:
        """Return every param of the stage."""
        settings = [
            MLLIB_K if option is K else option for option in self.method.settings_type.options()
        ]
        inputs = [_INPUT_PARAMS.get(option, option) for option in self.method.inputs]
        edges = (EDGE_COLS, *self.method.edge_options) if self.method.takes_edges else ()
        has_clusters_of_points = self.outputs and self.method.takes_points
        return [
            *settings,
            *([FEATURES_COL] if self.method.takes_points else []),
            *inputs,
            *edges,
            *([PREVIOUS] if self.method.has_model else []),
            *(_OF_CLUSTERS if has_clusters_of_points else ()),
            *(self.ranked_outputs if has_clusters_of_points else self.outputs).values(),
            ON_INVALID,
            MIN_ROWS,
            SCRATCH,
            *self.others,
        ]


_CLUSTER = {"cluster": PREDICTION_COL}
_WITH_DISTANCE = _CLUSTER | {"distance": DISTANCE_COL}
STAGES = {
    "DBSCAN": StageSpec(METHODS["dbscan"], _CLUSTER | {"role": ROLE_COL}),
    "KMeans": StageSpec(
        METHODS["kmeans"],
        _WITH_DISTANCE,
        [
            INIT_MODE,
            DISTANCE_MEASURE,
            _ignored("init_steps", whole_number(1), 2),
            _ignored("solver", one_of("auto", "row", "block"), "auto"),
            _ignored("max_block_size_in_MB", number(0), 0.0),
            _STORAGE_LEVEL,
        ],
    ),
    "BisectingKMeans": StageSpec(METHODS["bisecting"], _WITH_DISTANCE, [DISTANCE_MEASURE]),
    "KMedoids": StageSpec(METHODS["kmedoids"], _WITH_DISTANCE),
    "GaussianMixture": StageSpec(
        METHODS["mixture"],
        _CLUSTER | {"probabilities": PROBABILITIES_COL},
        [_ignored("aggregation_depth", whole_number(2), 2), _STORAGE_LEVEL],
    ),
    "Agglomerative": StageSpec(METHODS["hierarchical"], _CLUSTER | {"leaf": LEAF_COL}),
    "MSTClustering": StageSpec(METHODS["mst"], _CLUSTER),
    "HDBSCAN": StageSpec(METHODS["hdbscan"], _CLUSTER | {"probability": PROBABILITY_COL}),
    "SpectralClustering": StageSpec(METHODS["spectral"], _CLUSTER),
    "Communities": StageSpec(METHODS["communities"], _CLUSTER),
    "ConnectedComponents": StageSpec(METHODS["components"], _CLUSTER),
    "NeighborGraph": StageSpec(METHODS["graph"], {}),
}
