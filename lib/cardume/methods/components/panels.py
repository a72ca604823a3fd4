"""The report's panel for connected components."""

from collections.abc import Iterator

import numpy as np

from cardume.charts.chart import ACCENT, Axis, Chart, Panel
from cardume.charts.view import ReportView

_CLASSES = {"1": 1, "2": 2, "3–9": 3, "10–99": 10, "100–9,999": 100, "more": 10_000}  # least sizes


def nodes_by_size(view: ReportView) -> Iterator[Panel]:
    """Yield a chart of how many nodes are in components of each class of size."""
    sizes = view.legend.sizes
    classes = np.searchsorted(list(_CLASSES.values()), sizes, "right") - 1
    nodes = np.bincount(classes, sizes, len(_CLASSES)).astype(np.int64).tolist()
    counts = np.bincount(classes, minlength=len(_CLASSES)).tolist()
    across = Axis("size of the component", -0.6, len(nodes) - 0.4, named=tuple(enumerate(_CLASSES)))
    chart = Chart(across, Axis("nodes", 0, max(nodes) * 1.06, whole=True))
    for at, (count, total) in enumerate(zip(counts, nodes, strict=True)):
        chart.bar(
            (at - 0.4, at + 0.4), (0, total), ACCENT, f"{total:,} nodes in {count:,} components"
        )
    note = f"The largest component has {view.summary['largest'] / sum(nodes):.1%} of the nodes."
    if "threshold" in view.summary["parameters"]:
        note += (
            " If it is larger than you expect, chance matches have chained: tighten the threshold."
        )
    yield Panel("Nodes by the size of their component", note, chart)
