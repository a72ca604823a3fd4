"""Divides the cells among tiles, and sends each point to the tiles of the cells that it probes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.located import Located
from cardume.engine.dataset import Dataset
from cardume.methods.approximate.leaf_points import LeafPoints, Numbered
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.spatial.cells import Cells, nearest_slots
from cardume.spatial.codes import Coder
from cardume.spatial.sketch import principal_axes

# Of a tile's points as float64. Smaller tiles would each need nearly as many points from the others.
TILE_BYTES = 1200 * 2**20
_PLANNING_AXES = 32


class CellTile(NamedTuple):
    """The members of some cells, and all other points that probe those."""

    numbered: Numbered
    probes: Ints
    owns: Flags  # for each cell


def plan_cell_tiles(rows: Rows, points: LeafPoints, cells: Cells, probes: Ints) -> Ints:
    """Return each cell's tile, in as few tiles as fit their tasks. `probes` are those of a sample."""
    tiles = rows.slots if rows.distributed else 1
    while True:
        tile_of = divide_cells(cells, tiles)
        visited = np.sort(tile_of[probes], axis=1)
        copies = 1 + np.count_nonzero(np.diff(visited, axis=1)) / len(probes)
        size = 8 * points.columns * points.count * copies / tiles
        if not rows.distributed or size <= TILE_BYTES or tiles >= len(cells.sizes):
            return tile_of
        tiles = math.ceil(1.5 * tiles / rows.slots) * rows.slots


def divide_cells(cells: Cells, tiles: int) -> Ints:
    """Return a tile for each cell, so that tiles have about equally many points and are compact."""
    tile_of = np.zeros(len(cells.sizes), np.int32)

    def halve(centres: Floats, members: Ints, first: int, count: int) -> None:
        if count == 1 or len(members) < 2:
            tile_of[members] = first
            return
        members = members[np.argsort(centres[members] @ principal_axes(centres[members])[:, 0])]
        sizes, lower = np.cumsum(cells.sizes[members]), count // 2
        cut = np.searchsorted(sizes, sizes[-1] * lower / count)
        halve(centres, members[:cut], first, lower)
        halve(centres, members[cut:], first + lower, count - lower)

    if tiles > 1:
        centres = cells.centres / (abs(cells.centres).max() or 1)
        centres = centres @ principal_axes(centres)[:, :_PLANNING_AXES]
        halve(centres, np.arange(len(centres)), 0, tiles)
    return tile_of


def to_cell_tiles(
    points: LeafPoints, coder: Coder, cells: Cells, depth: int, tile_of: Ints
) -> Dataset[CellTile]:
    """Find every point's probes, and shuffle it to each tile that has one of those cells."""
    packs, tiles = cells.packs, int(tile_of.max()) + 1

    def address(piece: Numbered) -> Iterator[tuple[int, tuple[Numbered, Ints]]]:
        probes = nearest_slots(coder.encode(piece.located.points), packs, depth)
        if tiles == 1:
            yield 0, (piece, probes)
            return
        visits = np.zeros((tiles, len(probes)), np.bool_)
        for cells_at_rank in probes.T:
            visits[tile_of[cells_at_rank], np.arange(len(probes))] = True
        for tile, rows in enumerate(map(np.flatnonzero, visits)):
            if len(rows):
                yield tile, (piece.take(rows), probes[rows].astype(np.int16))

    def assemble(key_and_records: tuple[int, list[tuple[Numbered, Ints]]]) -> CellTile:
        tile, records = key_and_records
        leaves = np.concatenate([piece.leaves for piece, _ in records])
        probes = np.concatenate([own for _, own in records], dtype=np.int32)
        pieces = [piece.located for piece, _ in records]
        del records[:]  # or every piece would stay in memory beside the whole
        return CellTile(Numbered(Located.stack(pieces), leaves), probes, tile_of == tile)

    return points.pieces.emit(address).group_by_key(tiles).map(assemble)
