"""Cuts a stored tree again, and relabels the rows of its result by their leaves."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from cardume.data.blocks import LabelledBlock
from cardume.data.number_format import as_floats
from cardume.data.sources import Table
from cardume.errors import InputError
from cardume.methods.hierarchical.settings import CutSettings
from cardume.methods.trees.clustering import LeafClustering
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.methods.trees.leaves import cut_stored_tree
from cardume.numeric.arrays import Ints
from cardume.spelling import spell


def check_cut(tree: Dendrogram, settings: CutSettings) -> None:
    """Raise if the stored tree cannot be cut in this way."""
    leaves = len(tree.heights) + 1
    if tree.floor and (settings.k or 0) > leaves:
        raise InputError(
            f"this tree was divided into only {leaves:,} clusters; "
            f"run `cardume hierarchical` with a larger {spell('k')}"
        )
    tree.clusters_for(settings.k, settings.height, "leaves in its tree")


def cut_again(
    table: Table, tree: Dendrogram, settings: CutSettings, leaf_column: str, cluster_column: str
) -> LeafClustering:
    """Replace the two added columns of a result's rows with those of another cut.

    The table's `id` is the column of leaves.
    """
    leaves = len(tree.heights) + 1
    leaf_position = table.layout.id

    def leaves_of(block: Any) -> Ints:
        leaves = as_floats(block.batch.column(leaf_position))
        return (leaves if block.valid is None else leaves[block.valid]).astype(np.int32)

    counts = table.rows.blocks.map(lambda block: np.bincount(leaves_of(block), minlength=leaves))
    copies = counts.reduce(operator.add)
    labels, count = cut_stored_tree(tree, copies, settings.k, settings.height)

    def relabel(block: Any) -> LabelledBlock:
        leaves = leaves_of(block)
        return LabelledBlock(block, {"cluster": labels[leaves], "leaf": leaves})

    return LeafClustering(
        labelled=table.rows.blocks.map(relabel),
        count=count,
        statistics={"leaves": leaves, "floor": tree.floor},
        table=replace(table, replaced=(leaf_column, cluster_column)),
        labels=labels,
        outline=lambda: {"dendrogram": tree.crown(copies, labels)},
        tree=tree,
    )
