"""The columns that a method adds to the rows."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class AddedColumn(NamedTuple):
    """The type of a column that a method adds."""

    type: Literal["int8", "int32", "float64"]
    words: tuple[str, ...] = ()  # if given, the values index these words, and -1 stands for null
    is_array: bool = False  # whether each row has a list of values
    is_positive: bool = False  # if so, 0 stands for null


CLUSTER_COLUMN = {"cluster": AddedColumn("int32")}
RANK_COLUMNS = {"rank": AddedColumn("int32", is_positive=True), "distance": AddedColumn("float64")}


def with_ranks(
    added: Mapping[str, AddedColumn], representatives: int | None
) -> Mapping[str, AddedColumn]:
    """Return a method's columns, with those of the representatives if any are wanted."""
    return {**added, **RANK_COLUMNS} if representatives else added
