"""The panels that belong to no one method: sizes, changes, drift, and the graph of clusters."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from cardume.charts.chart import ACCENT, MUTED, Axis, Chart, Panel, format_size, spelled
from cardume.charts.common import MAX_BARS, bar_chart
from cardume.charts.legend import Legend
from cardume.charts.view import ReportView

_MAX_LINKS = 24


def key_statistics(summary: Mapping[str, Any], headline: Mapping[str, str]) -> dict[str, str]:
    """Return the statistics at the top of the page, as text by label.

    `headline` maps the method's own summary keys to their labels.
    """
    valid = max(summary["rows"] - summary["invalid"], 1)
    statistics = {"rows": f"{summary['rows']:,}", "clusters": f"{summary['clusters']:,}"}
    if "isolated" in summary:
        statistics = {}
    statistics |= {
        key: f"{summary[key]:,}"
        for key in ("groups", "nodes", "edges", "isolated")
        if key in summary
    }
    if summary["invalid"]:
        statistics["invalid rows"] = f"{summary['invalid']:,}"
    if "drift" in summary:
        statistics["fit no cluster well"] = f"{summary['drift']['misfit_share']:.1%}"
    elif "noise" in summary:
        statistics["noise"] = f"{summary['noise'] / valid:.1%}"
    for key, name in headline.items():
        if isinstance(summary.get(key), int):
            statistics[name] = f"{summary[key]:,}"
        elif key in summary:
            statistics[name] = spelled(summary[key], abs(summary[key]) / 1000)
    return statistics | {"seconds": f"{summary['seconds']:,.1f}"}


def sizes(legend: Legend) -> Iterator[Panel]:
    """Yield the panel of cluster sizes: a bar for each, or for many a log-log curve by rank."""
    ordered = legend.sizes[legend.by_size][: np.count_nonzero(legend.sizes)]
    if len(ordered) < 2:
        return
    most, median, least = (
        format_size(size) for size in (ordered[0], np.median(ordered), ordered[-1])
    )
    note = f"From {least} to {most}" + (f"; the median is {median}." if len(ordered) > 2 else ".")
    if len(legend.sizes) <= MAX_BARS:
        up = Axis("size", 0, ordered[0] * 1.06, whole=ordered[0] > 5)
        chart = bar_chart("cluster", legend.numbers.tolist(), up)
        for cluster, size in enumerate(legend.sizes.tolist()):
            text = f"{legend.title(cluster)}: {size:,}"
            chart.bar((cluster - 0.4, cluster + 0.4), (0, size), legend.colour(cluster), text)
    else:
        ranks = np.unique(np.geomspace(1, len(ordered), 300).round().astype(np.int64))
        across = Axis("clusters, from the largest", 0.85, len(ordered) * 1.2, logarithmic=True)
        up = Axis("size", ordered[-1] / 2, ordered[0] * 2, logarithmic=True)
        chart = Chart(across, up).line(ranks, ordered[ranks - 1])
        for rank, cluster in enumerate(legend.featured.tolist()):
            chart.dot(rank + 1, ordered[rank], legend.colour(cluster), legend.title(cluster))
    yield Panel("Cluster sizes", note, chart)


def drift(view: ReportView) -> Iterator[Panel]:
    """Yield the panel that compares each cluster's share of the rows with its share in training."""
    summary = view.summary
    legend = view.legend
    measured = summary["drift"]
    moved = sorted(measured["clusters"], key=lambda row: -abs(row["share"] - row["training_share"]))
    shown = sorted(moved[: MAX_BARS // 2], key=lambda row: row["cluster"])
    if not shown:
        return
    top = 106 * max(max(row["share"], row["training_share"]) for row in shown) or 1
    up = Axis("share of the rows", 0, top, unit="%")
    chart = bar_chart("cluster", [row["cluster"] for row in shown], up)
    positions = legend.positions(np.array([row["cluster"] for row in shown]))
    for at, row in enumerate(shown):
        before = row["training_share"]
        now = row["share"]
        text = f"{legend.title(positions[at])}: {before:.1%}, now {now:.1%}"
        chart.bar((at - 0.4, at), (0, 100 * before), MUTED, text)
        chart.bar((at, at + 0.4), (0, 100 * now), ACCENT, text)
    chart.key = {"in training": MUTED, "now": ACCENT}
    note = (
        "The shares moved by {moved_share:.1%}. {misfit_share:.1%} of the rows fit no cluster well, "
        "against {training_misfit_share:.1%} in training."
    )
    if len(shown) < summary["clusters"]:
        note += f" These {len(shown)} clusters moved most."
    yield Panel("Drift", note.format(**measured), chart)


def changes(summary: Mapping[str, Any]) -> Iterator[Panel]:
    """Yield the panel of what has become of the previous run's clusters, if there was one."""
    counts = summary.get("changes", {})
    if not any(counts.values()):
        return
    across = Axis("event", -0.6, len(counts) - 0.4, named=tuple(enumerate(counts)))
    chart = Chart(across, Axis("clusters", 0, max(counts.values()) * 1.06, whole=True))
    for at, (event, count) in enumerate(counts.items()):
        colour = MUTED if event == "kept" else ACCENT
        chart.bar((at - 0.4, at + 0.4), (0, count), colour, f"{count:,} {event}")
    note = (
        "{kept:,} clusters go on under their numbers. {new:,} are new, and {split:,} came off earlier "
        "ones. Of those that have ended, {merged:,} merged into others, and {gone:,} are gone."
    )
    yield Panel("Changes since the previous run", note.format(**counts), chart)


def graph_of_clusters(summary: Mapping[str, Any], legend: Legend) -> Iterator[Panel]:
    """Yield a panel of the clusters on a ring, joined by lines that show the edges between them."""
    counts = summary.get("edges_between", [])
    if len(counts) < 2:
        return
    angles = 2 * np.pi * np.arange(len(counts)) / len(counts)
    x, y = -np.cos(angles), np.sin(angles)
    chart = Chart(Axis("", -1.9, 1.9, named=()), Axis("", -1.2, 1.3, named=()))
    links = sorted(
        ((counts[a][b], a, b) for a, b in combinations(range(len(counts)), 2) if counts[a][b]),
        reverse=True,
    )
    for count, a, b in links[:_MAX_LINKS]:
        chart.line(x[[a, b]], y[[a, b]], 0.4 + 5 * count / links[0][0])
    for cluster in range(len(counts)):
        colour = legend.colour(cluster)
        chart.dot(x[cluster], y[cluster], colour, legend.title(cluster), str(cluster))
    within = sum(row[at] for at, row in enumerate(counts))
    between = sum(link[0] for link in links)
    which = "the clusters"
    if len(counts) < summary["clusters"]:
        which = f"the {len(counts)} largest clusters"
    note = f"{within:,} edges lie within {which}, and {between:,} between them."
    if links:
        note += f" A line's width shows how many; the widest stands for {links[0][0]:,}."
    yield Panel("The graph of clusters", note, chart)
