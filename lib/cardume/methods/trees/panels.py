"""The report's panel for the methods that cut a dendrogram."""

from collections.abc import Iterator

from cardume.charts.chart import Axis, Chart, Panel
from cardume.charts.view import ReportView


def dendrogram(view: ReportView) -> Iterator[Panel]:
    """Yield a drawing of the tree's last merges and of the cut, if there is any merge."""
    summary, legend = view.summary, view.legend
    crown = summary["dendrogram"]
    joined = [height for _, _, height in crown["merges"] if height is not None]
    top = 1.3 * max(joined, default=0) or 1  # where merges of infinite height are drawn
    count = len(crown["rows"])
    merges = [
        (int(a), int(b), top if height is None else height) for a, b, height in crown["merges"]
    ]
    if not merges:
        return

    def branches(node: int) -> list[int]:
        """Return the branches below a node, from left to right."""
        if node < count:
            return [node]
        return [leaf for side in merges[node - count][:2] for leaf in branches(side)]

    places = {
        branch: (float(at), 0.0) for at, branch in enumerate(branches(count + len(merges) - 1))
    }
    chart = Chart(
        Axis("the last branches", -1, count, named=()),
        Axis("height", 0, 1.06 * merges[-1][2] or 1),
    )
    for branch, cluster in enumerate(crown["clusters"]):
        text = f"{crown['rows'][branch]:,} rows"
        if cluster >= 0:
            text += f" of {legend.title(cluster)}"
        chart.dot(*places[branch], legend.colour(cluster), text)
    for node, (a, b, height) in enumerate(merges, count):
        (left, foot_left), (right, foot_right) = places[a], places[b]
        chart.line([left, left, right, right], [foot_left, height, height, foot_right])
        places[node] = (left + right) / 2, height
    clusters = summary["clusters"]
    if 1 < clusters <= count:
        below = merges[-clusters][2] if clusters < count else 0
        chart.level((below + merges[1 - clusters][2]) / 2, "cut")
    note = f"The last {len(merges)} merges. Each dot has its cluster's colour."
    if "micro_clusters" in summary:
        note += f" The leaves are {summary['micro_clusters']:,} micro-clusters."
    if len(joined) < len(merges):
        note += " The top line gathers components that no path joins."
    yield Panel("Dendrogram", note, chart)
