"""The runs that measure rows and label none: scores, and the search for an eps."""

from dataclasses import replace

from cardume.data.places import settled
from cardume.data.sources import PointSource
from cardume.data.validation import refuse_invalid_rows
from cardume.engine.scope import cache_scope
from cardume.methods.dbscan.settings import SuggestSettings
from cardume.methods.dbscan.suggest import Suggestion, find_knee, try_each
from cardume.methods.gather import gathered_if_small
from cardume.options.inputs import ON_INVALID
from cardume.progress import Timer
from cardume.quality.crosstab import labelled_invalid_rows
from cardume.quality.scores import Scores, score_clusters
from cardume.quality.settings import ScoreSettings
from cardume.run.fit import read_points


def evaluate(
    source: PointSource,
    settings: ScoreSettings,
    on_invalid: str,
    timer: Timer | None = None,
    min_rows: int = 0,
) -> Scores:
    """Score the labels of a source. A row that has no label need not have valid features."""
    timer, on_invalid = timer or Timer(), ON_INVALID.check(on_invalid)
    with cache_scope():
        table = read_points(source, "keep", timer, min_rows)
        rows, settings = table.rows, settled(settings, table.layout.metric, table.layout.crs)
        if rows.invalid and on_invalid == "error":
            found = rows.blocks.flat_map(lambda block: labelled_invalid_rows(block).invalid_rows())
            refuse_invalid_rows(found.collect())
        gathered = replace(gathered_if_small(rows, settings.partitions), invalid=rows.invalid)
        return score_clusters(gathered, settings, timer)


def suggest_eps(
    source: PointSource,
    settings: SuggestSettings,
    on_invalid: str,
    timer: Timer | None = None,
    min_rows: int = 0,
) -> Suggestion:
    """Propose an eps for DBSCAN, from how far sampled rows must reach to be core."""
    timer = timer or Timer()
    with cache_scope():
        table = read_points(source, ON_INVALID.check(on_invalid), timer, min_rows)
        settings = settled(settings, table.layout.metric, table.layout.crs)
        with timer.phase("measure", f"measuring sampled rows against all {table.rows.count:,}"):
            rows = gathered_if_small(table.rows, settings.partitions)
            found = find_knee(rows, table.layout, settings)
        with timer.phase("cluster", f"trying {len(found.prospects)} value(s) of eps"):
            return replace(found, outcomes=try_each(rows, table.layout, settings, found))
