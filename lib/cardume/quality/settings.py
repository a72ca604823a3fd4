"""The settings of the scores."""

from dataclasses import dataclass

from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import SEED


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(MetricSettings):
    """The settings of the scores. The metric and scaling should be those of the clustering."""

    seed: int = setting(SEED)
