"""What a command says of its run: in `summary.json`, and on standard output."""

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from cardume import __version__
from cardume.cli.arguments import Arguments
from cardume.cli.options import COLUMN_PREFIX
from cardume.data.layout import Layout
from cardume.engine.sessions import Session
from cardume.options.inputs import PREVIOUS
from cardume.options.shared import SCALE
from cardume.run.result import Result


def summarise(
    spark: Session, arguments: Arguments, result: Result, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the contents of `summary.json`."""
    # The parameters hold what a later command needs to read the rows, whatever its source.
    layout = result.table.layout
    parameters = {
        "scale": SCALE.default,
        **parameters,
        "column_prefix": arguments[COLUMN_PREFIX],
        "features": list(layout.names),
        "metric": layout.metric.name,
        "axis_order": _axis_order(layout),
        "master": None,  # a URL may hold a token
        "scratch": None,
        "previous": arguments[PREVIOUS] and _without_secrets(arguments[PREVIOUS]),
    }
    return {
        "cardume_version": __version__,
        "command": arguments.command,
        "input": _without_secrets(arguments.input),
        "finished": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "engine": "threads" if spark is None else "spark",
        "parameters": {name: value for name, value in parameters.items() if value is not None},
        "seconds": result.timer.seconds,
        "phases": result.timer.phases,
        **result.summary,
    }


def _axis_order(layout: Layout) -> str | None:
    """Return the order of the features as the layout lists them, if they are on the globe."""
    if not layout.metric.is_geographic:
        return None
    return "lon-lat" if layout.is_reversed else "lat-lon"


def _without_secrets(location: str) -> str:
    """Return a path as it is, and a URI without any password or query."""
    if "://" not in location:
        return location
    return re.sub(r"(?<=://)[^/@]*:.*@|\?[^/]*=.*", "", location)


def counts_line(summary: Mapping[str, Any], start: str, has_clusters: bool) -> str:
    """Return the start of the line for standard output."""
    invalid = f" ({summary['invalid']:,} invalid)" if summary["invalid"] else ""
    clusters = f", {summary['clusters']:,} clusters" if has_clusters else ""
    return f"{start}: {summary['rows']:,} rows{invalid}{clusters}"
