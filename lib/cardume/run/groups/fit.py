"""Clusters each group of rows as a run on that group alone would, with any method that has a model.

A pass counts the groups. The small ones are packed into *batches*, and a task fits the groups of one
batch in turn. A group that is too large for one task is cut into *pieces*, and gets a distributed run of
its own. The labels then go back to the rows, where each group's clusters get their positions.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from cardume.data import tiling
from cardume.data.array_blocks import ArrayBlock
from cardume.data.blocks import Block, LabelledBlock, Place, Rows
from cardume.data.excerpts import Excerpt, Labels, Origin, receive_labels, to_parts
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import DRIVER, MAX_KEY, Dataset, Shuffle
from cardume.errors import InputError, confirm_count
from cardume.methods.cluster_table import ClusterValues, own_columns, with_columns
from cardume.methods.clustering import Clustering, FitContext
from cardume.methods.model import Model
from cardume.methods.spec import Method
from cardume.numeric.arrays import Floats, Ints, grouped
from cardume.options.settings import MethodSettings
from cardume.progress import Timer
from cardume.run.groups.census import Groups, count_groups
from cardume.run.groups.each import Fits, GroupFitter, pooled_statistics
from cardume.run.groups.model import (
    NO_GROUPS,
    GroupedModel,
    StoredGroups,
    grouped_table,
    unlabelled,
)

_ROWS_PER_FIT = 5_000  # about so many rows cost as much as starting a fit
_BATCHES_PER_SLOT = 2


@dataclass(frozen=True, kw_only=True)
class GroupedClustering(Clustering):
    """The clusters of all groups. The largest group's come first."""

    groups: Groups
    counts: Ints  # each group's number of clusters
    of_clusters: ClusterValues
    grouped_model: GroupedModel | None

    @property
    def values(self) -> ClusterValues:
        return self.of_clusters

    def model(self) -> GroupedModel | None:
        return self.grouped_model

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        with timer.phase("measure", "measuring the clusters"):
            page, keys = grouped_table(table, self.labelled, self.groups, self.counts, self.values)
            hashes = np.repeat(self.groups.keys, self.counts, axis=0)
            page = with_columns(page, own_columns(self.values, table, hashes) | keys)
        yield page


class _Plan(NamedTuple):
    """The shuffle keys of the groups: the pieces of each large one, and then the batches."""

    groups: Groups
    first_key: Ints  # (groups,)
    pieces: Ints  # (large groups,)

    def address(self, block: Block) -> Iterator[tuple[int, Excerpt]]:
        """Split a block's points among the keys. A large group's are dealt to its pieces in turn."""
        of_rows = self.groups.of_rows(block)
        keys = self.first_key[of_rows]
        if len(self.pieces):
            large = np.flatnonzero(of_rows < len(self.pieces))
            turns = np.arange(len(large)) + sum(block.place)
            keys[large] += turns % self.pieces[of_rows[large]]
        for key, positions in grouped(keys, self.keys):
            yield key, Excerpt.of(block, positions)

    @property
    def keys(self) -> int:
        """Return the number of keys."""
        return max(int(self.first_key[-1]) + 1, int(self.pieces.sum()))


@dataclass(eq=False)
class _Piece(ArrayBlock):
    """Some rows of a large group, which know where they came from."""

    origins: list[Origin] = field(default_factory=list)


def fit_groups(
    method: Method[Any],
    table: Table,
    settings: MethodSettings,
    context: FitContext,
    earlier: Model | None,
) -> GroupedClustering:
    """Fit every group. With the `earlier` model, a group that it has starts from its centres."""
    rows, timer = table.rows, context.timer
    if not rows.count:
        raise InputError("the input has no valid rows")
    with timer.phase("plan", f"counting the groups of {rows.count:,} rows"):
        groups, sizes = count_groups(rows)
        plan = _make_plan(rows, groups, sizes, settings.partitions)
    fitter = GroupFitter(
        method,
        settings,
        replace(table.layout, keys=(), key_kinds=()),
        groups,
        sizes,
        context.initial_centers,
        _centres_by_group(earlier, groups),
        context.keep_model,
    )
    with timer.phase("cluster", f"clustering {len(groups):,} group(s)"):
        all_fits, sent = _fit_all(fitter, rows, plan)

    counts = np.concatenate([fits.counts for fits in all_fits])
    confirm_count("groups", len(groups), len(counts))
    statistics = {"groups": len(groups)} | pooled_statistics(method, all_fits)
    weight = math.fsum(fits.statistics["weight"].sum() for fits in all_fits if fits.statistics)
    if "noise" in statistics:  # so are the rows of the groups that were too small to fit
        statistics["noise"] += rows.count - int(weight)
    model = None
    if context.keep_model:
        pieces = [fits.stored for fits in all_fits if fits.stored]
        stored = StoredGroups.stack(pieces) if pieces else NO_GROUPS
        space = Space(settings.distance, settings.scale)
        model = GroupedModel(method.name, space, rows.dimensions, rows.count, stored)

    types = {name: column.type for name, column in method.added.items()}
    firsts = (np.cumsum(counts) - counts).astype(np.int32)
    labelled = receive_labels(rows, sent, types, lambda _, received: received)
    return GroupedClustering(
        labelled=labelled.map(partial(_with_positions, groups, firsts)),
        count=int(counts.sum()),
        statistics=statistics,
        total_weight=weight,
        groups=groups,
        counts=counts,
        of_clusters=ClusterValues.stack([fits.values for fits in all_fits]),
        grouped_model=model,
    )


def _make_plan(rows: Rows, groups: Groups, sizes: Ints, partitions: int | None) -> _Plan:
    """Cut the large groups into pieces, and pack the others into batches of about equal work.

    A group is large if it does not fit a task, or if it alone would keep the other slots waiting.
    """
    tiles = sizes * (rows.size / rows.count / tiling.TILE_BYTES)
    is_large = (tiles > 1) | ((sizes * rows.slots > 1.5 * rows.count) & (tiles > 0.1))
    pieces = np.ceil(tiles[is_large] / rows.slots).astype(np.int64) * rows.slots
    if not rows.distributed:
        pieces[:] = 1  # the kernels share one piece among the threads

    work = sizes[len(pieces) :] + _ROWS_PER_FIT
    by_memory = math.ceil(tiles[len(pieces) :].sum() * 2)
    batches = partitions or max(_BATCHES_PER_SLOT * rows.slots, by_memory)
    # A batch takes its share of the work, but never more than its share of the rows.
    shares = work / max(int(work.sum()), 1) + (work - _ROWS_PER_FIT) / max(
        int(sizes[len(pieces) :].sum()), 1
    )
    of_small = ((np.cumsum(shares) - shares) * batches / 2).astype(np.int64)
    of_small = np.unique(of_small, return_inverse=True)[1] + pieces.sum()
    first_key = np.concatenate([np.cumsum(pieces) - pieces, of_small]).astype(np.int32)
    return _Plan(groups, first_key, pieces)


def _centres_by_group(earlier: Model | None, groups: Groups) -> dict[int, Floats]:
    """Return the earlier model's centres for each group that has some."""
    if not isinstance(earlier, GroupedModel) or earlier.values.centres is None:
        return {}
    centres = np.split(earlier.values.centres, np.cumsum(earlier.counts)[:-1])
    return dict(zip(groups.find(earlier.groups.keys).tolist(), centres, strict=True))


def _fit_all(fitter: GroupFitter, rows: Rows, plan: _Plan) -> tuple[list[Fits], Shuffle[Any]]:
    """Return the fits in the order of their groups, and the labels on their way to the rows."""
    if len(plan.pieces):  # then several runs read the shuffle
        _, routed = rows.blocks.cache_and_emit(lambda block: (None, plan.address(block)))
    else:
        routed = rows.blocks.emit(plan.address)
    all_fits, shuffles = [], []
    for group, count in enumerate(plan.pieces.tolist()):
        first = int(plan.first_key[group])
        pieces = routed.with_keys(range(first, first + count)).group_by_key(count)
        fits, sent = _fit_large(fitter, group, rows, pieces, count)
        all_fits.append(fits)
        shuffles.append(sent)

    def fit_batch(batch: tuple[int, list[Excerpt]]) -> tuple[None, list[tuple[int, Any]]]:
        labels, fits = fitter.fit_batch(Excerpt.stack(batch[1]))
        return None, [(DRIVER, fits), *to_parts(labels)]

    if keys := range(int(plan.pieces.sum()), plan.keys):
        _, emitted = routed.with_keys(keys).group_by_key(len(keys)).cache_and_emit(fit_batch)
        all_fits += sorted(emitted.collect(), key=lambda fits: fits.first)
        shuffles.append(emitted.with_keys(range(MAX_KEY)))
    return all_fits, _union(shuffles)


def _fit_large(
    fitter: GroupFitter, group: int, rows: Rows, pieces: Dataset[Any], count: int
) -> tuple[Fits, Shuffle[Labels]]:
    """Make a distributed run on one group, whose excerpts are in `count` pieces."""

    def assemble(key_and_excerpts: tuple[int, list[Excerpt]]) -> Block:
        key, excerpts = key_and_excerpts
        block, origins = Excerpt.stack(excerpts)
        return _Piece(
            block.features, block.row_weights, None, block.metric, place=Place(key), origins=origins
        )

    blocks = pieces.map(assemble).cache()
    size = int(fitter.sizes[group])
    own = replace(
        rows,
        blocks=blocks,
        count=size,
        invalid=0,
        size=rows.size * size // rows.count,
        join=lambda sent, _size: blocks.join(lambda block: block.place.part, sent, count),
        sample=(),
    )
    found, fit = fitter.fit(group, own)
    method = fitter.method
    if found is None:
        labelled = blocks.map(
            lambda block: LabelledBlock(block, unlabelled(method.name, len(block)))
        )
    else:
        labelled = found.labelled

    def send(part: LabelledBlock) -> Iterator[tuple[int, Labels]]:
        columns = {name: part.columns[name] for name in method.added}
        return to_parts(Labels(cast(_Piece, part.block).origins, columns))

    _, sent = labelled.cache_and_emit(lambda part: (None, send(part)))
    return fitter.in_arrays([fit]), sent


def _union(shuffles: Sequence[Shuffle[Any]]) -> Shuffle[Any]:
    """Return the records of one or more shuffles, joined in a tree so that the plan stays shallow."""
    if len(shuffles) == 1:
        return shuffles[0]
    half = len(shuffles) // 2
    return _union(shuffles[:half]).union(_union(shuffles[half:]))


def _with_positions(groups: Groups, firsts: Ints, part: LabelledBlock) -> LabelledBlock:
    """Return the block with each cluster's position in the whole run, and not within its group."""
    within = part.columns["cluster"]
    positions = np.where(within < 0, within, within + firsts[groups.of_rows(part.block)])
    return part._replace(columns=part.columns | {"cluster": positions})
