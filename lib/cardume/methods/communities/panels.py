"""The report's panel for communities."""

from collections.abc import Iterator

from cardume.charts.chart import Axis, Panel
from cardume.charts.common import bar_chart
from cardume.charts.view import ReportView


def cohesion(view: ReportView) -> Iterator[Panel]:
    """Yield a chart of how much of its edges' weight each of the largest communities keeps inside."""
    shares, legend = view.summary["inside"], view.legend
    chart = bar_chart("community", range(len(shares)), Axis("weight inside", 0, 100, unit="%"))
    for at, share in enumerate(shares):
        text = f"{legend.title(at)}: {share:.1%}"
        chart.bar((at - 0.4, at + 0.4), (0, 100 * share), legend.colour(at), text)
    note = "The share of each community's edges, by weight, that stay within it."
    if len(shares) < view.summary["clusters"]:
        note += f" These are the {len(shares)} largest."
    yield Panel("Cohesion", note, chart)
