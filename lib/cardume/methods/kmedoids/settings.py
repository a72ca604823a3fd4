"""The options and settings of k-medoids."""

from dataclasses import dataclass

from cardume.methods.centres.settings import CentreSettings
from cardume.options.settings import MetricSettings


@dataclass(frozen=True, kw_only=True)
class KMedoidsSettings(CentreSettings, MetricSettings):
    """The settings of k-medoids."""
