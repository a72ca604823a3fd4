"""Small input is clustered at the driver, where no step waits for a Spark job."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from cardume.data.array_blocks import to_columns
from cardume.data.blocks import Rows
from cardume.data.excerpts import Excerpt, Labels, Origin, label_in_place
from cardume.engine.threads import ThreadDataset
from cardume.errors import confirm_count
from cardume.methods.clustering import Clustering
from cardume.numeric.memory import free_bytes
from cardume.numeric.parallel import cores

C = TypeVar("C", bound=Clustering)

# Limits on the feature values, rows times dimensions, that the driver clusters itself.
SMALL_INPUT = 1_000_000
ROOMY_INPUT = 16_000_000  # where it has as many cores as all the executors
SPANNED_INPUT = 40_000_000  # likewise for a spanning tree, of which it holds every edge in any case
_SPANNED_BYTES = 150  # for each of those values
COSTLY_INPUT = 200_000_000  # likewise among many features, for a search in cells or a large k
_COSTLY_BYTES = 40
_MANY_FEATURES = 64
_ROOMY_ROWS = 250_000  # for other methods whose labels must be sent back


def gathered_if_small(rows: Rows, partitions: int | None, is_costly: bool = False) -> Rows:
    """Return small input as rows on the driver's threads, unless `partitions` is given.

    `is_costly` says that the method would move far more than the rows if it left them on Spark.
    """
    roomy = max(ROOMY_INPUT, _room_for_costly(rows) if is_costly else 0)
    return _gather(rows)[0] if _is_small(rows, partitions, roomy) else rows


def on_driver_if_small(
    rows: Rows,
    partitions: int | None,
    cluster: Callable[[Rows], C],
    spans: bool = False,
    recall: float | None = None,
) -> C:
    """Run `cluster`, at the driver if the rows are few. The result labels the rows where they lie.

    `spans` says that the method builds a spanning tree, and `recall` that its search may be approximate.
    """
    roomy = min(ROOMY_INPUT, _ROOMY_ROWS * rows.dimensions)
    if spans and rows.distributed:
        roomy = max(roomy, min(SPANNED_INPUT, free_bytes() // _SPANNED_BYTES))
    if recall:
        roomy = max(roomy, _room_for_costly(rows))
    if not _is_small(rows, partitions, roomy):
        return cluster(rows)
    gathered, origins = _gather(rows)
    found = cluster(gathered)
    labels = Labels(origins, to_columns(found.labelled, rows.count))
    return replace(found, labelled=label_in_place(rows, labels), at_driver=found.labelled)


def _room_for_costly(rows: Rows) -> int:
    has_many_features = rows.distributed and rows.dimensions > _MANY_FEATURES
    return min(COSTLY_INPUT, free_bytes() // _COSTLY_BYTES) if has_many_features else 0


def _is_small(rows: Rows, partitions: int | None, roomy: int) -> bool:
    limit = max(SMALL_INPUT, roomy) if rows.slots <= cores() else SMALL_INPUT
    return rows.distributed and partitions is None and 0 < rows.count * rows.dimensions <= limit


def _gather(rows: Rows) -> tuple[Rows, list[Origin]]:
    """Return all points as one block at the driver, and where they came from."""
    block, origins = Excerpt.stack(rows.blocks.map(Excerpt.of).collect(rows.size))
    confirm_count("rows", rows.count, len(block))
    gathered = Rows(
        ThreadDataset([block]), rows.count, 0, rows.dimensions, rows.size, cores(), False
    )
    return gathered, origins
