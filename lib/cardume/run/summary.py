"""What a summary says of the run itself, before the statistics of its result."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from cardume import __version__
from cardume.data.layout import Layout
from cardume.options.shared import SCALE
from cardume.run.result import Result


def describe_run(
    result: Result, command: str, source: str, parameters: Mapping[str, Any], engine: str
) -> dict[str, Any]:
    """Return what ran, on what, when, with which options and for how long."""
    # The parameters hold what a later command needs to read the rows, whatever its source.
    layout = result.table.layout
    previous = parameters.get("previous")
    parameters = {
        "scale": SCALE.default,
        **parameters,
        "features": list(layout.names),
        "metric": layout.metric.name,
        "axis_order": _axis_order(layout),
        "master": None,  # a URL may hold a token
        "scratch": None,
        "previous": previous and _without_secrets(previous),
    }
    return {
        "cardume_version": __version__,
        "command": command,
        "input": _without_secrets(source),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "engine": engine,
        "parameters": {name: value for name, value in parameters.items() if value is not None},
        "seconds": result.timer.seconds,
        "phases": result.timer.phases,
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
