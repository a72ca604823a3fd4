"""Renders a result as one HTML page, which runs no script and needs no network."""

from collections.abc import Mapping
from typing import Any

import jinja2

from cardume.charts.legend import Legend
from cardume.charts.view import ReportRows, ReportView
from cardume.methods.clustering import Clustering
from cardume.methods.registry import METHODS
from cardume.report import panels
from cardume.report.picture import draw_points
from cardume.report.profiles import profile_clusters
from cardume.report.sample import sample_rows

_HIDDEN_OPTIONS = {
    "config",
    "log_format",
    "verbose",
    "overwrite",
    "report",
    "save_model",
    "format",
    "column_prefix",
}


def make_report(
    summary: Mapping[str, Any],
    legend: Legend,
    rows: ReportRows | None,
    found: Clustering | None = None,
) -> str:
    """Return the report's HTML.

    Without `rows`, whose clusters are positions, the page has no picture and no profiles.
    `found` is the method's result, if the report is made in the same run.
    """
    parameters = summary["parameters"]
    command = summary["command"]
    method = None
    if command != "predict":
        method = METHODS["hierarchical" if command == "cut" else command]

    view = ReportView(summary, legend)
    picture = None
    profiles = []
    if rows and summary["rows"] > summary["invalid"] and rows.table.layout.names:
        extra = method.report_aggregation(rows, found) if method else None
        sample = sample_rows(rows, legend.featured, extra)
        view = view._replace(measured=sample.measured)
        picture = draw_points(sample, legend, parameters)
        profiles = profile_clusters(sample, legend, rows.table.layout.metric)

    own_panels = method.panels(view) if method else panels.drift(view)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cardume", "report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("page.html").render(
        method=method.title if method else "Prediction",
        summary=summary,
        features=_listed(parameters["features"] or summary.get("points", ["a graph"])),
        figures=panels.key_statistics(summary, method.headline if method else {}),
        picture=picture,
        profiles=profiles,
        panels=[
            *panels.sizes(legend),
            *panels.changes(summary),
            *(own_panels if "groups" not in summary else ()),  # which are those of a single fit
            *panels.graph_of_clusters(summary, legend),
        ],
        parameters={
            name.replace("_", "-"): _listed(value) if isinstance(value, list) else value
            for name, value in parameters.items()
            if name not in _HIDDEN_OPTIONS and value != []
        },
    )


def _listed(words: list[str]) -> str:
    """Join the first eight words with commas, and count the rest."""
    return ", ".join(words[:8]) + (f" and {len(words) - 8:,} more" if words[8:] else "")
