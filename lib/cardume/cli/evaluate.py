"""`cardume evaluate`."""

import json
from dataclasses import asdict

from cardume.cli.arguments import Arguments
from cardume.cli.inputs import open_points
from cardume.cli.options import JSON
from cardume.engine.sessions import Session
from cardume.options.inputs import MIN_ROWS, ON_INVALID, TRUTH
from cardume.progress import Timer
from cardume.quality.settings import ScoreSettings
from cardume.run.measure import evaluate


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Score the labels of INPUT, and return the text for standard output."""
    settings = ScoreSettings.from_values(arguments.values)
    _, source = open_points(spark, arguments.input, arguments.values, settings)
    scores = evaluate(
        source.without_other_columns(), settings, arguments[ON_INVALID], timer, arguments[MIN_ROWS]
    )
    if arguments[JSON]:
        return json.dumps(asdict(scores))
    margin = f" ± {scores.silhouette_margin:.2g}" if scores.silhouette_margin else ""
    meanings = {
        "silhouette": f"{margin}  (from -1 to 1; higher is better)",
        "davies_bouldin": "  (lower is better)",
        "calinski_harabasz": "  (higher is better)",
    }
    if arguments[TRUTH]:
        meanings |= {"ari": "  (1 is the truth; 0 is chance)", "nmi": "  (from 0 to 1)"}
    lines = [
        f"{scores.rows:,} rows: {scores.clusters:,} clusters, "
        f"{scores.noise:,} noise, {scores.unlabelled:,} unlabelled"
    ]
    for name, meaning in meanings.items():
        value = getattr(scores, name)
        lines.append(f"{name:<18} " + ("undefined" if value is None else f"{value:.6g}{meaning}"))
    return "\n".join(lines)
