"""Renders a result as one HTML page, which holds all that it needs and makes no request."""

from collections.abc import Mapping
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import pyarrow as pa

from cardume.charts.legend import Legend, largest_clusters
from cardume.charts.view import ReportRows, ReportView
from cardume.methods.clustering import Clustering
from cardume.methods.registry import METHODS
from cardume.report import panels
from cardume.report.map import make_map
from cardume.report.profiles import profile_clusters
from cardume.report.projection import project
from cardume.report.sample import sample_rows
from cardume.report.table import list_clusters

_HIDDEN_OPTIONS = {
    "config",
    "log_format",
    "verbose",
    "overwrite",
    "report",
    "save_model",
    "format",
    "column_prefix",
    "axis_order",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cardume", "report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def make_report(
    summary: Mapping[str, Any],
    legend: Legend,
    clusters: pa.Table,
    rows: ReportRows | None,
    found: Clustering | None = None,
) -> str:
    """Return the report's HTML. `clusters` is their table, or at least the rows of the largest.

    Without `rows`, whose clusters are positions, the page has no map and no profiles. `found` is the
    method's result, if the report is made in the same run.
    """
    parameters, command = summary["parameters"], summary["command"]
    method = (
        None if command == "predict" else METHODS["hierarchical" if command == "cut" else command]
    )
    listed = largest_clusters(clusters)

    view = ReportView(summary, legend)
    drawn = None
    profiles = []
    has_points = rows and rows.table.layout.names and not rows.table.rows.is_sparse
    if rows and has_points and summary["rows"] > summary["invalid"]:
        extra = method.report_aggregation(rows, found) if method else None
        sample = sample_rows(rows, legend.featured, extra)
        view = view._replace(measured=sample.measured)
        projection = project(sample, rows.table.layout, parameters["scale"] != "none")
        drawn = make_map(sample, projection, legend, listed, rows.table.layout)
        if not projection.is_of_places:  # where the map says it all
            profiles = profile_clusters(sample, legend)

    own_panels = method.panels(view) if method else panels.drift(view)
    shown = [
        *panels.changes(summary),
        *panels.sizes(legend),
        *(own_panels if "groups" not in summary else ()),  # which are those of a single fit
        *panels.graph_of_clusters(summary, legend),
    ]
    table = list_clusters(listed, legend, parameters["features"]) if len(listed) else None
    features = parameters["features"] or summary.get("points", ["a graph"])
    return _TEMPLATES.get_template("page.html").render(
        method=method.title if method else "Prediction",
        summary=summary,
        features=", ".join(features) if len(features) <= 4 else f"{len(features):,} features",
        finished=_date(summary["finished"]) if "finished" in summary else None,
        figures=panels.key_statistics(summary, method.headline if method else {}),
        map=drawn,
        profiles=profiles,
        panels=shown,
        data={
            "map": drawn and drawn.data,
            "table": table,
            "charts": [each.chart.figure() for each in shown],
        },
        script=Path(__file__).with_name("page.js").read_text("utf-8"),
        plotly=_plotly_script(),
        parameters=_shown_options(parameters),
    )


def _shown_options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that shaped the result, as the command spells them."""
    unused = {"scale", "metric", "neighbors"} if parameters.get("edges") else {"convert"}
    return {
        name.replace("_", "-"): _listed(value) if isinstance(value, list) else value
        for name, value in parameters.items()
        if name not in _HIDDEN_OPTIONS | unused and value not in ([], False)
    }


def _plotly_script() -> str:
    """Return plotly.js, without importing the Python package that holds it."""
    package: Any = find_spec("plotly")
    return (
        Path(package.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")
    )


def _date(moment: str) -> str:
    when = datetime.fromisoformat(moment)
    return f"{when.day} {when:%B %Y, %H:%M} UTC"


def _listed(words: list[str]) -> str:
    """Join the first eight words with commas, and count the rest."""
    return ", ".join(words[:8]) + (f" and {len(words) - 8:,} more" if words[8:] else "")
