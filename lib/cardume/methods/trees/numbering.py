"""Gives the distinct points of all tiles numbers that depend on the points alone."""

from typing import Any

import numpy as np

from cardume.data.blocks import Rows
from cardume.engine.dataset import Dataset
from cardume.errors import confirm_count
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.tiles import DistinctTile, TileColumns, label_leaves
from cardume.numeric.arrays import Ints
from cardume.numeric.hashing import hash_rows
from cardume.numeric.sorting import lexicographic_order


def number_leaves(rows: Rows, tiles: Dataset[DistinctTile]) -> tuple[Leaves, dict[int, Ints]]:
    """Number the distinct points, and return them as leaves, with the node numbers of each tile.

    They are ordered by their first coordinate, which keeps neighbours near in memory.
    """
    reports = tiles.map(
        lambda tile: (tile.number, tile.points[:, 0].copy(), hash_rows(tile.points), tile.copies)
    ).collect(24 * rows.count)
    tile_numbers, first_coordinates, keys, copies = zip(*reports, strict=True)
    confirm_count("rows", rows.count, sum(int(own.sum()) for own in copies))
    order = lexicographic_order(
        np.column_stack([np.concatenate(first_coordinates), np.concatenate(keys)])
    )
    number = np.empty(len(order), np.int32)
    number[order] = np.arange(len(order))
    numbers = dict(
        zip(tile_numbers, np.split(number, np.cumsum(list(map(len, keys)))[:-1]), strict=True)
    )
    checksums = {
        tile_number: int(own.sum()) for tile_number, own in zip(tile_numbers, keys, strict=True)
    }

    def label(columns: dict[str, Any]) -> Any:
        by_tile = {
            tile: TileColumns(
                checksums[tile], {name: of_all[own] for name, of_all in columns.items()}
            )
            for tile, own in numbers.items()
        }
        return label_leaves(rows, tiles, by_tile)

    return Leaves(np.concatenate(copies)[order], np.concatenate(keys)[order], label), numbers
