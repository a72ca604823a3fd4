"""Names for the clusters of a model, as one more column of the rows."""

from collections.abc import Mapping

import numpy as np

from cardume.data.added import AddedColumn
from cardume.data.blocks import LabelledBlock
from cardume.numeric.arrays import Ints

NAME_COLUMN = "cluster_name"


def name_column(names: Mapping[int, str]) -> dict[str, AddedColumn]:
    return {NAME_COLUMN: AddedColumn("int32", tuple(sorted(set(names.values()))) or ("",))}


def name_codes(names: Mapping[int, str], numbers: Ints) -> Ints:
    """Return where the name of each cluster, and last of noise, stands among the column's words."""
    index = {word: at for at, word in enumerate(name_column(names)[NAME_COLUMN].words)}
    numbers = np.append(numbers, -1)
    codes = np.full(len(numbers), -1, np.int32)
    named = np.flatnonzero(np.isin(numbers, list(names)))
    codes[named] = [index[names[number]] for number in numbers[named].tolist()]
    return codes


def with_names(codes: Ints, part: LabelledBlock) -> LabelledBlock:
    """Return the block with the column of names. Its clusters must still be positions."""
    return LabelledBlock(part.block, part.columns | {NAME_COLUMN: codes[part.columns["cluster"]]})
