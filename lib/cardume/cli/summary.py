"""What a command says of its run: in `summary.json`, and on standard output."""

from collections.abc import Mapping
from typing import Any

from cardume.cli.arguments import Arguments
from cardume.cli.options import COLUMN_PREFIX
from cardume.engine.sessions import Session
from cardume.run.result import Result
from cardume.run.summary import describe_run


def summarise(
    spark: Session, arguments: Arguments, result: Result, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the contents of `summary.json`."""
    statistics = result.summary  # which may take a phase to measure
    parameters = {**parameters, "column_prefix": arguments[COLUMN_PREFIX]}
    engine = "threads" if spark is None else "spark"
    return describe_run(result, arguments.command, arguments.input, parameters, engine) | statistics


def counts_line(summary: Mapping[str, Any], start: str, has_clusters: bool) -> str:
    """Return the start of the line for standard output."""
    invalid = f" ({summary['invalid']:,} invalid)" if summary["invalid"] else ""
    clusters = f", {summary['clusters']:,} clusters" if has_clusters else ""
    return f"{start}: {summary['rows']:,} rows{invalid}{clusters}"
