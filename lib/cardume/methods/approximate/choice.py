"""When a search is approximate, and when an exact one is slow enough to say so."""

from typing import Any

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import Rows
from cardume.metrics import Metric
from cardume.progress import log
from cardume.spatial.distance import Radius
from cardume.spatial.neighbours import Search
from cardume.spatial.norms import EUCLIDEAN
from cardume.spelling import spell

# With fewer rows or features the exact search is as fast. A change to these changes labels.
LEAST_ROWS = 10_000
LEAST_AXES = 17
SLOW_SECONDS = 600
_SAMPLE_ROWS = 4_000
_MOST_PER_AXIS = 0.1  # nanoseconds for a pair; no screen costs more


def is_approximate(rows: Rows, metric: Metric, recall: float | None) -> bool:
    """Return whether a search for this recall is approximate. The engine has no say in that."""
    return recall is not None and recall < 1 and _suits_cells(rows, metric)


def _suits_cells(rows: Rows, metric: Metric) -> bool:
    is_large = rows.count >= LEAST_ROWS and metric.axes(rows.dimensions) >= LEAST_AXES
    return is_large and metric.norm == EUCLIDEAN


def exact_statistics(recall: float | None) -> dict[str, Any]:
    """Return what the summary says of an exact search, which is nothing unless a recall was asked."""
    return {} if recall is None else {"recall": 1.0}


def warn_if_slow(
    rows: Rows, metric: Metric, locate: tiling.Locate, radius: Radius, count: int, scans: float = 1
) -> None:
    """Warn if an exact search that looks at all pairs `scans` times would take long.

    A sample shows whether a tree can avoid most pairs, and if not, what each costs.
    """
    billions = scans * rows.count**2 / rows.slots / 1e9
    if not _suits_cells(rows, metric) or billions * radius.axes * _MOST_PER_AXIS < SLOW_SECONDS:
        return
    if len(radius.tolerances):  # times and keys keep most pairs apart
        return
    points = tiling.sample_points(rows, locate, _SAMPLE_ROWS).points
    points = np.unique(points, axis=0)
    cost = Search(points, points, radius, count).cost_of_pair
    if cost and billions * cost > SLOW_SECONDS:
        minutes = billions * cost / 60
        log.warning(
            "the exact search will take about %s; %s is far faster, and finds at least that share "
            "of the neighbours",
            f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours",
            spell("recall", 0.95),
        )
