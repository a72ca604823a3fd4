"""`cardume suggest-eps`."""

import json
import math

from cardume.cli.arguments import Arguments
from cardume.cli.inputs import open_points
from cardume.cli.options import JSON
from cardume.engine.sessions import Session
from cardume.methods.dbscan.settings import SuggestSettings
from cardume.options.inputs import MIN_ROWS, ON_INVALID
from cardume.progress import Timer
from cardume.run.measure import suggest_eps

_COLUMNS = {"eps": "g", "core": ".1%", "noise": ".1%", "clusters": ",", "largest": ".1%"}


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Propose an eps for INPUT, and return the text for standard output."""
    settings = SuggestSettings.from_values(arguments.values)
    _, source = open_points(spark, arguments.input, arguments.values, settings)
    found = suggest_eps(source, settings, arguments[ON_INVALID], timer, arguments[MIN_ROWS])
    prospects = [prospect._asdict() for prospect in found.prospects]
    for prospect, outcome in zip(prospects, found.outcomes, strict=False):
        prospect |= outcome._asdict()
    if arguments[JSON]:
        statistics = {
            "eps": found.eps,
            "min_points": settings.min_points,
            "rows": found.rows,
            "sampled": found.sampled,
        }
        curve = [distance if math.isfinite(distance) else None for distance in found.curve.tolist()]
        return json.dumps(statistics | {"prospects": prospects, "curve": curve})

    shown = {name: spelling for name, spelling in _COLUMNS.items() if name in prospects[0]}
    lines = [
        f"--eps {found.eps} is the knee for --min-points {settings.min_points}, "
        f"from {found.sampled:,} sampled points",
        "".join(f"{name:>12}" for name in shown),
        *("".join(_cell(row[name], how) for name, how in shown.items()) for row in prospects),
    ]
    if not found.outcomes:
        lines.append("In so many dimensions each run takes long. To count clusters, give --eps.")
    return "\n".join(lines)


def _cell(value: float | str, how: str) -> str:
    return f"{value if isinstance(value, str) else format(value, how):>12}"
