"""Spectral clustering's panel in the report: the eigenvalues."""

from collections.abc import Iterator

from cardume.charts.chart import ACCENT, ALERT, Axis, Chart, Panel
from cardume.charts.view import ReportView


def eigenvalues(view: ReportView) -> Iterator[Panel]:
    """Yield a chart of the smallest eigenvalues, in which those that were used stand out."""
    summary = view.summary
    values = summary["eigenvalues"]
    k = summary["clusters"]
    aside = summary["set_aside"]
    ranks = range(1, len(values) + 1)
    chart = Chart(Axis("eigenvalue", 0.5, len(values) + 0.5, whole=True), Axis("value"))
    chart.line(ranks, values)
    for rank in ranks[:: len(values) // 60 + 1]:
        value = values[rank - 1]
        colour = ALERT if rank <= k else ACCENT
        chart.dot(rank, value, colour, f"{rank}: {value:.6g}")
    chart.key = {"used": ALERT}
    note = f"The smallest of the {summary['parameters']['laplacian']} Laplacian."
    note += " A wide gap after the last one used means clear clusters."
    if aside["nodes"]:
        note += (
            f" {aside['components']:,} tiny components, with {aside['nodes']:,} nodes, "
            "were set aside as noise."
        )
    yield Panel("Eigenvalues", note, chart)
