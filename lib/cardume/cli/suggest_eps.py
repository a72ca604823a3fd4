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


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Propose an eps for INPUT, and return the text for standard output."""
    _, source = open_points(spark, arguments.input, arguments.values)
    settings = SuggestSettings.from_values(arguments.values)
    found = suggest_eps(source, settings, arguments[ON_INVALID], timer, arguments[MIN_ROWS])
    if arguments[JSON]:
        statistics = {
            "eps": found.eps,
            "min_points": settings.min_points,
            "rows": found.rows,
            "sampled": found.sampled,
        }
        curve = [distance if math.isfinite(distance) else None for distance in found.curve.tolist()]
        return json.dumps(
            statistics | {"prospects": [p._asdict() for p in found.prospects], "curve": curve}
        )
    lines = [f"{eps:>12}  {core:6.1%}  {noise:6.1%}" for eps, core, noise in found.prospects]
    advice = f"--eps {found.eps} is the knee for --min-points {settings.min_points}"
    advice += f", from {found.sampled:,} sampled points"
    return "\n".join([advice, f"{'eps':>12}  {'core':>6}  {'noise':>6}", *lines])
