"""HDBSCAN's panel in the report: the condensed tree."""

from collections.abc import Iterator

from cardume.charts.chart import MUTED, Axis, Chart, Panel
from cardume.charts.view import ReportView


def condensed_tree(view: ReportView) -> Iterator[Panel]:
    """Yield an icicle plot of the largest clusters in the condensed tree, if it has any."""
    summary, legend = view.summary, view.legend
    branches = summary["condensed"]
    if not branches:
        return
    lengths = [branch[end] for branch in branches for end in ("from", "to") if branch[end] > 0]
    foot = min(lengths) / 1.5
    rows = branches[0]["rows"]
    across = Axis("rows", 0, rows, whole=True)
    chart = Chart(across, Axis("distance", foot, max(lengths) * 1.2, logarithmic=True))
    next_start: dict[int | None, int] = {None: 0}  # by parent, where its next child's bar begins
    for at, branch in enumerate(branches):
        cluster = branch["cluster"]
        start = next_start[branch["parent"]]
        next_start[at] = start
        next_start[branch["parent"]] = start + branch["rows"]
        colour = MUTED if cluster is None else legend.colour(cluster)
        name = "" if cluster is None else f"{legend.title(cluster)}: "
        gap = min(branch["rows"] / 5, rows / 400)
        chart.bar(
            (start + gap, start + branch["rows"] - gap),
            (max(branch["to"], foot), branch["from"]),
            colour,
            f"{name}{branch['rows']:,} rows",
        )
    note = (
        "The largest clusters, each from where it parts from its parent to where it splits or ends."
    )
    yield Panel("The condensed tree", f"{note} The chosen ones are coloured.", chart)
