"""The report's panels for the methods with centres: their progress, and the choice of k."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from cardume.charts.chart import ALERT, Chart, Panel
from cardume.charts.common import curve_chart, has_moved, pluralise


def iterations_panel(
    summary: Mapping[str, Any], title: str, label: str, values: list[float]
) -> Iterator[Panel]:
    """Yield a chart of one value per iteration, with a mark at each repair, unless it is flat."""
    if not (has_moved(values) or summary["repairs"]):
        return
    chart = curve_chart("iteration", range(len(values)), label, values)
    repairs = summary["repairs"]
    for iteration, count in Counter(repair["iteration"] for repair in repairs).items():
        at = max(iteration - 1, 0)
        chart.dot(at, values[at], ALERT, f"{count:,} repaired")
    chart.key = {"clusters repaired": ALERT} if repairs else {}
    note = "Converged" if summary["converged"] else "Stopped"
    note += f" after {pluralise(summary['iterations'], 'iteration')}"
    note += f", with {pluralise(len(repairs), 'repair')}."
    yield Panel(f"{title} by iteration", note, chart)


def sweep_panels(
    summary: Mapping[str, Any], deciding: tuple[str, str], fit: tuple[str, str]
) -> Iterator[Panel]:
    """Yield two charts over k if the run was a sweep: the score that decided, and the fit.

    `deciding` and `fit` each hold a score's key in the sweep and the label of its axis.
    """
    if "sweep" in summary:
        yield Panel("The choice of k", f"{summary['choice']}.", _sweep_chart(summary, *deciding))
        yield Panel(
            "The fit by k",
            "It always improves; look for where it slows.",
            _sweep_chart(summary, *fit),
        )


def _sweep_chart(summary: Mapping[str, Any], score: str, label: str) -> Chart:
    """Return a chart of one score by k, with the picked k marked."""
    picked = summary["clusters"]
    values = {entry["k"]: entry[score] for entry in summary["sweep"] if entry[score] is not None}
    if not values:
        values = {picked: 0}
    chart = curve_chart("k", list(values), label, list(values.values()))
    chart.dot(picked, values[picked], ALERT, "picked")
    chart.key = {"picked": ALERT}
    return chart
